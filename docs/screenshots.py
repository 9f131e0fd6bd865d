"""Remakes the manual's screenshots: `xvfb-run -s "-screen 0 1600x1000x24" python -m docs.screenshots`."""

import tempfile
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
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "workspace")
