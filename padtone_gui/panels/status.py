"""Progress with its time left, and problems with what to do about them."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QStatusBar

from padtone_engine.spec.result import GENERATING
from padtone_gui.controller import Controller
from padtone_gui.widgets import Card, Line, button, label


class StatusBar(QStatusBar):
    def __init__(self, controller: Controller) -> None:
        super().__init__(sizeGripEnabled=False)
        self._controller = controller
        self.state = Line("muted")
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(200)
        self.cancel = button("Cancel (Esc)", "Stop generating", controller.cancel)
        self.setFixedHeight(self.cancel.sizeHint().height() + 8)
        self.addWidget(self.state, 1)
        self.addPermanentWidget(self.bar)
        self.addPermanentWidget(self.cancel)
        controller.activity_changed.connect(self._refresh)
        controller.changed.connect(self._refresh)

    def _refresh(self) -> None:
        activity = self._controller.activity
        self.bar.setVisible(activity is not None)
        self.cancel.setVisible(activity is not None)
        if activity is None:
            self.state.say(
                f"Ready{' · offline' * self._controller.offline} · results are kept in {self._controller.workspace}"
            )
        elif activity.done is None:
            self.bar.setRange(0, 0)
            self.state.say(f"{activity.progress.stage}…")
        else:
            self.bar.setRange(0, 1000)
            self.bar.setValue(round(1000 * activity.done))
            seconds = round(activity.seconds_left)
            left = f" · about {f'{seconds} s' if seconds < 90 else f'{round(seconds / 60)} min'} left" * (seconds > 0)
            count = f" · {activity.total - len(activity.missing)} of {activity.total} images"
            self.state.say(activity.progress.stage + count * (activity.progress.stage == GENERATING) + left)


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
            self._controller.notify(None)

    def _refresh(self) -> None:
        notice = self._controller.notice
        self.setVisible(notice is not None)
        if notice:
            self.message.setText(notice.message[:600])
            self.action.setText(notice.action or "Dismiss")
            # A wrong setting stays on show until it is put right.
            self.action.setVisible(notice.message != self._controller.board.error)
