"""The workspace's results, newest first, whichever program stored them."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QIcon, QKeySequence, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout

from padtone_engine.core.conditions import Condition
from padtone_engine.jobs.stored import ReadHistory
from padtone_engine.wording.descriptions import subtitle, title
from padtone_engine.wording.names import model_label
from padtone_engine.workspace.store import HistoryEntry
from padtone_gui.common.widgets import Card, label, tooltip
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.workspace_watch import WorkspaceWatch

_PAGE = 50


class HistoryPanel(Card):
    opened = Signal(object)
    discarded = Signal(object)

    def __init__(self, controller: Controller, watch: WorkspaceWatch) -> None:
        super().__init__()
        self._controller = controller
        self.entries: list[HistoryEntry] = []
        self._limit = _PAGE
        self.list = QListWidget()
        self.list.setAccessibleName("History")
        self.list.setIconSize(QSize(46, 46))
        self.list.setObjectName("plain")
        self.list.setMinimumHeight(44)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.itemClicked.connect(self._open)
        self.list.itemActivated.connect(self._open)
        self.list.verticalScrollBar().valueChanged.connect(self._extend_at_end)
        self._empty = label("Every image that you make is kept here.", "muted", wrap=True)
        layout = QVBoxLayout(self)
        for part in (label("HISTORY", "heading"), self._empty, self.list):
            layout.addWidget(part)

        delete = QAction("Delete these images", self.list, shortcut=QKeySequence(QKeySequence.StandardKey.Delete))
        delete.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        delete.triggered.connect(self._discard)
        self.list.addAction(delete)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        watch.changed.connect(self.reload)
        self._reading = JobHandle(controller.reader, self, self._show)
        self._reading.failed.connect(self._show_problem)

    def reload(self) -> None:
        self._reading.start(ReadHistory(self._controller.workspace, self._limit))

    def _extend_at_end(self, value: int) -> None:
        if value == self.list.verticalScrollBar().maximum() and len(self.entries) == self._limit:
            self._limit += _PAGE
            self.reload()

    def _open(self, item: QListWidgetItem) -> None:
        self.opened.emit(self.entries[self.list.row(item)])

    def _discard(self) -> None:
        if self.list.selectedItems():
            self.discarded.emit(self.entries[self.list.currentRow()])

    def _show_problem(self, message: str) -> None:
        self._controller.show_problem(message)
        self._show([])

    def _show(self, entries: list[HistoryEntry]) -> None:
        # Rows that stay are left alone, which keeps the scroll position and the chosen row.
        fresh = set(entries)
        for row in reversed(range(len(self.entries))):
            if self.entries[row] not in fresh:
                self.list.takeItem(row)
        kept = set(self.entries)
        for row, entry in enumerate(entries):
            if entry not in kept:
                self.list.insertItem(row, _item(entry))
        self.entries = entries
        self._empty.setVisible(not entries)


def _item(entry: HistoryEntry) -> QListWidgetItem:
    options, thumbnail = entry.options, QPixmap()
    thumbnail.loadFromData(entry.thumbnail)
    icon = QIcon(thumbnail)
    icon.addPixmap(thumbnail, QIcon.Mode.Selected)  # untinted
    lines = (title(options), f"{subtitle(options)} · {model_label(options.model)}", options.prompt)
    item = QListWidgetItem(icon, "\n".join(" ".join(line.split())[:200] for line in lines))
    item.setSizeHint(QSize(100, 52))
    chosen = options.model_dump(exclude_defaults=True, exclude={"prompt", "seed", *Condition.model_fields})
    settings = ", ".join(f"{name} {value}" for name, value in chosen.items())
    seeds = ", ".join(map(str, entry.seeds[:20]))
    item.setToolTip(tooltip(f"{lines[0]} · {lines[1]}\n{options.prompt[:500]}\n{settings}\nseeds {seeds}"))
    return item
