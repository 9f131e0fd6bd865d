"""Shows the workspace's size on disk, and deletes results."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QListWidget, QVBoxLayout, QWidget

from padtone_engine.jobs.stored import DeleteHistory, DeleteStudies, ListStudies, MeasureDiskUse
from padtone_engine.wording.phrases import amount
from padtone_gui.common.widgets import button, confirm, in_a_row, label, named
from padtone_gui.engine.job_handle import JobHandle
from padtone_gui.experiment.controller import Controller


class StorageDialog(QDialog):
    def __init__(self, controller: Controller, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Disk use")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(520, 360)
        self._workspace = controller.workspace
        self.use, self.problem = label("Measuring…", wrap=True), label(style="note", wrap=True)
        self.studies = named(QListWidget(), "Studies, audits and causal maps")
        self.studies.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self._measuring = JobHandle(controller.analyst, self, self._show_use)
        self._listing = JobHandle(controller.analyst, self, self._show_studies)
        self._deleting = JobHandle(controller.analyst, self, self._read_again)
        for handle in (self._measuring, self._listing, self._deleting):
            handle.failed.connect(self.problem.setText)
        self.delete = button(
            "Delete chosen…", "Delete these with the images that nothing else has", self._delete_studies
        )
        self.clear = button("Clear the history…", "Delete the images made outside studies", self._clear_history)
        layout = QVBoxLayout(self)
        for part in (self.use, label("STUDIES, AUDITS AND CAUSAL MAPS", "heading"), self.studies, self.problem):
            layout.addWidget(part)
        layout.addLayout(in_a_row(self.delete, self.clear, None, button("Close", "Close", self.reject)))
        self._read()

    def _read(self) -> None:
        self.problem.setText("")
        self._listing.start(ListStudies(self._workspace))
        self._measuring.start(MeasureDiskUse(self._workspace))

    def _read_again(self, _deleted: None) -> None:
        self._read()

    def _show_use(self, use: dict[str, int]) -> None:
        parts = ", ".join(f"{name} {amount(size)}" for name, size in use.items())
        self.use.setText(f"{self._workspace} takes {amount(sum(use.values()))}: {parts}.")

    def _show_studies(self, names: list[str]) -> None:
        self.studies.clear()
        self.studies.addItems(names[::-1])

    def _delete_studies(self) -> None:
        names = [item.text() for item in self.studies.selectedItems()]
        if not names:
            self.problem.setText("Choose in the list what to delete.")
        elif confirm(self, f"Delete {', '.join(names):.300} for good, with the images?", "Delete"):
            self._deleting.start(DeleteStudies(self._workspace, tuple(names)))

    def _clear_history(self) -> None:
        if confirm(self, "Delete every image in the history for good? Studies keep theirs.", "Delete"):
            self._deleting.start(DeleteHistory(self._workspace, None))
