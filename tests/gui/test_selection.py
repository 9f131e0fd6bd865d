"""A selection keeps its meaning wherever the window takes it, and no setting changes unseen."""

import json
import shutil

import pytest
from PySide6.QtWidgets import QFileDialog

from padtone_engine import Options, select
from padtone_engine.core.conditions import Condition
from padtone_gui.experiment.state import MAX_PINNED, Experiment
from padtone_gui.studies.examples import examples_study


@pytest.fixture
def idle(open_window):
    """A user whose window makes no image unasked."""
    user = open_window(experiment=Experiment(seeds=(0,)).model_dump_json(), live=False)
    user.settle()
    return user


def grid_in_study_dialog(user):
    dialog = user.window.centre.study.dialog
    dialog.start_new()
    user.click(dialog.use_grid)
    user.wait(dialog.start.isEnabled)
    return dialog


def test_three_dragged_pads_have_no_effect_in_the_examples(open_window):
    user = open_window(experiment=Experiment(seeds=(0,), steps=2).model_dump_json(), live=False)
    user.settle()
    tab = user.window.centre.images
    user.drag(13, 15)
    assert user.controller.experiment.span == "pads[0:3]"
    user.click(tab.examples.button)
    user.wait(lambda: (report := tab.statistics.report) and report.finished == report.record.images)
    full, *_, dragged = tab.statistics.report.rows
    assert (dragged.n, dragged.skipped) == (full.n, 0)
    assert dragged.clip_text.value == pytest.approx(full.clip_text.value, abs=0.005)
    assert not tab.range_warning.isVisible()


def test_a_drag_travels_to_pins_prompts_models_lengths_and_studies(idle, open_window):
    user, window, strip = idle, idle.window, idle.window.selection.strip
    user.drag(13, 15)
    user.click(window.selection.pin)
    user.drag(11, 14)
    window.prompt_bar.examples.menu().aboutToShow.emit()
    window.prompt_bar.examples.menu().actions()[1].trigger()
    for changes in ({"prompt": "a tree at night"}, {"length": 12}, {"model": "mini-sd"}):
        user.controller.change(**changes)
        user.settle()
        (lane,) = strip.tokens.lanes
        assert [strip.tokens.row_labels[row] for row in lane.rows_in(strip.marks.selected)] == [
            *("night", "EOS", "pad", "pad")
        ]
        assert lane.rows_in(select(user.controller.board.columns[4].patch.rows, strip.tokens)) == [*lane.pads[:3]]
        assert not window.selection.notes.isVisible()

    dialog = grid_in_study_dialog(user)
    assert [one.replace for one in dialog.study().conditions[4:]] == ["pads[0:3]", '"night",eos,pads[0:2]']
    assert not dialog.notes.isVisible()
    window.close()
    assert open_window().controller.experiment.conditions == user.controller.experiment.conditions


def test_a_dragged_word_that_is_repeated_stays_that_word_on_another_model(idle):
    user, strip = idle, idle.window.selection.strip
    user.drag(5, 5)
    assert user.controller.experiment.span == '"a"[1]'
    user.controller.change(model="mini-ldm")
    user.settle()
    assert strip.tokens.lanes[0].rows_in(strip.marks.selected) == [6]
    assert strip.tokens.row_labels[5:8] == ["of", "a", "blue"]


def test_row_numbers_are_warned_of_before_the_examples_and_a_study(idle):
    user, selection, tab = idle, idle.window.selection, idle.window.centre.images
    user.type(selection.span, "13:16")
    assert "pads in rows 13:16" in selection.notes.text()
    user.click(tab.examples.button)
    assert tab.running.activity is None
    user.wait(lambda: tab.running.activity)
    assert tab.range_warning.isVisible()
    assert "prompt has pads there" in tab.range_warning.text() and "varying words in 11" in tab.range_warning.text()
    user.click(tab.examples.button)

    user.type(selection.span, "5")
    user.click(selection.pin)
    user.wait(lambda: "row 5" in tab.range_warning.text())
    assert "prompt has “a” there" in tab.range_warning.text() and "13:16" not in tab.range_warning.text()
    dialog = grid_in_study_dialog(user)
    assert dialog.notes.isVisible() and "row 5" in dialog.notes.text() and "“a”" in dialog.notes.text()

    user.controller.change(prompt="a red house left of boat")
    user.settle()
    assert "“boat” in row 5" in selection.notes.text()
    user.controller.change(pinned=())
    assert not tab.range_warning.isVisible() and not selection.notes.isVisible()


def test_a_saved_experiment_keeps_its_row_numbers_and_is_warned_of(open_window):
    pin = {"replace": "13:16", "level": "diffusion", "blocks": "1:2"}
    user = open_window(experiment=json.dumps({"span": "t5/5", "pinned": [pin], "seeds": [0]}), live=False)
    warning = user.window.centre.images.range_warning
    user.wait(lambda: "rows 13:16" in warning.text() and "row t5/5" in warning.text())
    assert user.controller.experiment.conditions[4:] == [Condition(**pin), Condition(replace="t5/5")]


def test_the_examples_find_quoted_words_as_a_span_does():
    def prompts(span):
        return examples_study(Experiment(span=span)).read_prompts()

    assert prompts('"Red   house"') == prompts('"red house"') != prompts("pads")


def test_the_examples_follow_an_edit_of_their_prompt_file(tmp_path):
    file = tmp_path / "prompts.txt"
    experiment = Experiment(prompt_set=str(file))
    for prompts in (["a red boat", "a tree"], ["a blue car at night"]):
        file.write_text("\n".join(prompts))
        assert [one.prompt for one in examples_study(experiment).read_prompts()] == prompts


def test_a_change_of_model_keeps_the_experiment_and_names_what_it_clears(idle):
    user, controller, controls = idle, idle.controller, idle.window.controls
    controller.change(level="diffusion", blocks="1:2", during="0:2", span="pads")
    before = controller.experiment
    for model in ("mini-ldm", "mini-flux"):
        controller.change(model=model)
        user.settle()
        assert (controls.windows["blocks"].field.text(), user.notice) == ("1:2", "")
    assert controller.experiment == before

    controller.change(blocks="4:6", steps=3, size="128", length=40, sampler="unipc", lora=("/loras/ink.pt:0.5",))
    for model in ("mini-ldm", "mini-sd"):
        controller.change(model=model)
        user.settle()
        assert "mini-flux: steps 3, size 128, length 40, sampler unipc, LoRA ink.pt:0.5." in user.notice
    assert "there are 4 blocks" in user.window.selection.notes.text()
    user.click(user.window.notice.action)
    assert user.notice == ""

    controller.change(negative="blue", dtype="bfloat16")
    controller.change(model="mini-flux")
    user.settle()
    assert controls.model_settings.negative.isVisible() and controls.model_settings.negative.isEnabled()
    assert "negative prompt was not used" in user.window.selection.notes.text()
    assert "dtype bfloat16" in user.window.status.state.text()


def test_dialogs_history_and_maps_change_no_setting_unseen(idle, engine, monkeypatch):
    user, controller, centre = idle, idle.controller, idle.window.centre
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: ("", ""))
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_, **__: ([], ""))
    controller.change(fill="mean", mean_of="padtone-500", steps=0, size="128", dtype="float16", lora=("ink.pt",))
    user.pick(user.window.controls.stand_in.mean_of, "?file")
    assert controller.experiment.mean_of == "padtone-500"
    dialog = centre.study.dialog
    dialog.start_new()
    dialog.loras.menu().actions()[0].trigger()
    user.wait(lambda: "Invalid steps" in dialog.problem.text())
    assert dialog.fields["steps"].text() == "0"
    dialog.fields["steps"].clear()
    assert (dialog.study().size, dialog.study().lora, dialog.carried.text()) == ("128", ("ink.pt",), "dtype float16")
    dialog.close()

    controller.become(Experiment(blocks="1:3", span='"red"').combining())
    tab = user.open_tab("causal")
    user.pick(tab.over, ("steps",))
    assert "diffusion · blocks 1:3" in tab.departures.text() and "combined" in tab.departures.text()

    controller.become(Experiment(pinned=tuple(Condition(padding=str(pads + 1)) for pads in range(MAX_PINNED))))
    options = Options(model="mini-flux", prompt="a tree", replace="pads[0:3]", control=0, steps=1)
    engine.generate(options)
    controller.use_workspace(engine.workspace.folder)
    centre.open_entry(engine.workspace.history()[0])
    assert controller.experiment.pinned[-1] == options.condition
    assert "At most 1 pads" in user.notice


def test_the_bars_say_whose_they_are(open_window):
    experiment = Experiment(seeds=(0,), steps=2, direction="keep", level="diffusion", span="pads[3:7]", scorer="none")
    user = open_window(experiment=experiment.model_dump_json())
    selection = user.window.selection
    user.settle()
    user.window.grid.choose(4, 0)
    user.click(selection.control)
    user.click(selection.pin)
    user.settle()
    user.wait(lambda: selection.strip.overlay.bars)
    assert (selection.strip.marks.selected, user.window.inspector.result.options.control) == (frozenset(), 0)
    assert (
        selection.legend.isVisible() and "Control 0 for keep pads[3:7] (diffusion), seed 0" in selection.legend.text()
    )
    user.window.grid.choose(0, 0)
    user.wait(lambda: "Full, seed 0" in selection.legend.text())


def test_the_strip_names_a_missing_chat_template(idle, tiny, tmp_path):
    folder = shutil.copytree(tiny("klein"), tmp_path / "klein")
    (folder / "tokenizer/chat_template.jinja").unlink()
    idle.controller.change(model=str(folder))
    idle.settle()
    assert idle.notice.startswith("The tokenizer lacks its chat_template.jinja")
    assert idle.window.selection.strip.placeholder == idle.notice
