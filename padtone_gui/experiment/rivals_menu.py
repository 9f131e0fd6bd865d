"""The menu that adds rival columns to the grid."""

from functools import partial

from PySide6.QtWidgets import QInputDialog, QMenu, QWidget

from padtone_engine.core.conditions import Condition
from padtone_gui.experiment.controller import Controller
from padtone_gui.experiment.state import Experiment


def comparisons_menu(controller: Controller, parent: QWidget) -> QMenu:
    def shorten(padding: str) -> None:
        controller.apply(lambda experiment: experiment.pinning(Condition(padding=padding)))

    def ask_padding() -> None:
        pads, accepted = QInputDialog.getInt(parent, "Shorter padding", "Keep at most this many pads:", 8, 0, 512)
        if accepted:
            shorten(str(pads))

    menu = QMenu("Co&mpare", parent)
    menu.addAction("&Rival ablations: zeros, mean, mask, input", partial(controller.apply, Experiment.with_rivals))
    menu.addAction("Random &control of the same size", partial(controller.apply, Experiment.with_control))
    menu.addSeparator()
    menu.addAction("&Half the padding", partial(shorten, "50%"))
    menu.addAction("&No padding", partial(shorten, "0"))
    menu.addAction("&Shorter padding…", ask_padding)
    menu.addSeparator()
    menu.addAction("C&ombine with the next selection", partial(controller.apply, Experiment.combining))
    menu.addAction("&Unpin all columns", partial(controller.change, pinned=()))
    return menu
