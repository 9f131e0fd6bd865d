"""Remakes the manual's screenshots: `xvfb-run -s "-screen 0 1600x1000x24" python -m docs.screenshots`.

Give it a folder to keep its images and values for the next time.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from padtone_engine.core.tokens import Position
from tests.benchmarks.screen import Screen

IMAGES = Path(__file__).parent / "images"


def main(workspace: Path) -> None:
    user = Screen(workspace, light=False)
    window, centre = user.window, user.window.centre
    window.resize(1440, 900)

    def shoot(name: str) -> None:
        user.rest(1.5)
        window.status.state.say("Ready")  # in place of a temporary folder's name
        window.grab().save(str(IMAGES / f"{name}.png"))

    user.settle()
    user.controller.change(level="diffusion", span='"red house"', seeds=(0, 1))
    user.settle()
    centre.images.run_examples()
    user.wait(lambda: not centre.images.running.activity and len(centre.scoring.scores) == 10)
    user.rest(1)
    window.selection.strip.hovered.emit(Position("t5", 7))
    shoot("window")

    user.controller.change(span='"boat"')
    window.grid.choose(0, 0)
    window.selection.strip.hovered.emit(None)
    user.open_tab("attention")
    shoot("attention")

    user.controller.change(span="")
    causal = user.open_tab("causal")
    user.pick(causal.over, ("tokens", "blocks"))
    causal.run()
    user.wait(lambda: not causal.running.activity)
    shoot("causal-map")
    follow_the_hypothesis(user, shoot)
    window.close()


def follow_the_hypothesis(user: Screen, shoot: Callable[[str], None]) -> None:
    """The tutorial's second half, with the real judge. It takes about 25 minutes on two cores."""
    study = user.open_tab("study")
    user.click(study.new)
    dialog = study.dialog
    user.type(dialog.name, "colours", enter=False)
    user.pick(dialog.prompts.source, "scene-pairs")
    dialog.prompts.first.setValue(50)
    dialog.seeds.setValue(1)
    for row, name, span in ((1, "early pads", "pads[1:3]"), (2, "later pads", "pads[3:7]")):
        cells = dialog.conditions.cells(row)
        user.pick(cells["level"], "diffusion")
        for key, text in (("name", name), ("span", span), ("blocks", "1")):
            user.type(cells[key], text, enter=False)
    dialog.conditions.cells(2)["name"].setFocus()
    dialog.conditions.setCurrentCell(2, 0)
    user.click(dialog.add_control)
    user.wait(dialog.start.isEnabled)
    for _ in range(2):
        user.click(dialog.measures.add)
    user.wait(dialog.start.isEnabled)
    user.rest(1.5)
    dialog.grab().save(str(IMAGES / "study-dialog.png"))
    with user.timing("the study"):
        user.click(dialog.start)
        user.wait(lambda: study.report and study.report.name == "colours" and study.job.verb == "Finished")
    user.pick(study.statistics.comparing.against, "clean")
    shoot("compare")

    causal = user.open_tab("causal")
    user.controller.change(span="pads[0:8]", direction="keep", level="diffusion", blocks="0:3")
    user.settle()
    user.wait(lambda: "Prompts of colours" in map(causal.source.picker.itemText, range(causal.source.picker.count())))
    user.pick(causal.source.picker, "colours")
    user.pick(causal.grouping, "single")
    causal.within.setChecked(True)
    user.wait(lambda: not causal.source.is_reading)
    with user.timing("the map"):
        causal.run()
        user.wait(lambda: not causal.running.activity)
    shoot("pads-map")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1] if sys.argv[1:] else folder) / "workspace")
