"""Progress with its time left, and problems with what to do about them."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QStatusBar

from padtone_gui.common.widgets import Card, Line, button, label
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller, Notice
from padtone_gui.experiment.remarks import settings_in_words


class StatusBar(QStatusBar):
    def __init__(self, controller: Controller, background: Mapping[str, JobHandle[Any, Any]]) -> None:
        super().__init__(sizeGripEnabled=False)
        self._controller, self._background = controller, background
        self.state = Line("muted")
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(200)
        self.cancel = button("Cancel (Esc)", "Stop generating", controller.cancel_by_user)
        self.setFixedHeight(self.cancel.sizeHint().height() + 8)
        self.addWidget(self.state, 1)
        self.addPermanentWidget(self.bar)
        self.addPermanentWidget(self.cancel)
        controller.activity_changed.connect(self._refresh)
        controller.changed.connect(self._refresh)
        for handle in background.values():
            handle.activity_changed.connect(self._refresh)

    def _refresh(self) -> None:
        controller, activity = self._controller, self._controller.activity
        self.bar.setVisible(activity is not None)
        self.cancel.setVisible(activity is not None)
        others = [f"{name}: {handle.activity.text}" for name, handle in self._background.items() if handle.activity]
        others += [f"Loading the plug-in {path.name}… (Esc gives up)" for path in controller.plugins.loading]
        # Only a menu holds these, and history or a figure may set them.
        facts = ["Ready", settings_in_words(controller.experiment, ("device", "dtype", "quantize"))]
        if controller.offline:
            facts.append("offline")
        ready = " · ".join([*filter(None, facts), f"results are kept in {controller.workspace}"])
        self.state.say(" | ".join([activity.text, *others] if activity else others) or ready)
        if activity:
            self.bar.setRange(0, 0 if activity.done is None else 1000)
            self.bar.setValue(round(1000 * (activity.done or 0)))


class NoticeBar(Card):
    def __init__(self, controller: Controller) -> None:
        super().__init__("notice")
        self._controller = controller
        self.message = label(wrap=True)
        self.message.setMinimumWidth(100)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.action = button("", "", self._act)
        layout = QHBoxLayout(self)
        layout.addWidget(self.message, 1)
        layout.addWidget(self.action)
        controller.notice_changed.connect(self._refresh)

    def _act(self) -> None:
        notice = self._controller.notice
        if notice and notice.act:
            notice.act()
        else:
            self._controller.dismiss()

    def _refresh(self) -> None:
        notice, remark = self._controller.notice or Notice(""), self._controller.remark
        self.setVisible(bool(notice.message or remark))
        self.message.setText("\n".join(filter(None, [notice.message[:600], remark])))
        self.action.setText(notice.action or "Dismiss")
        # A wrong setting stays on show until it is put right.
        self.action.setVisible(bool(remark) or notice.message != self._controller.board.error)
