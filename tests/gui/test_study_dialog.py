from PIL import Image
from PySide6.QtCore import Qt

from padtone_engine.core.scorers import SMALL_JUDGE
from padtone_engine.planning.study import NamedCondition, Study
from padtone_engine.planning.study_files import read_study
from padtone_gui.studies import measure_form

AWKWARD = {
    "name": " awkward ",
    "model": "mini-flux",
    "preset": "my own",
    "prompts": [
        {"prompt": "a red house", "colour": "red", "n": 3},
        {"prompt": "a boat", "colour": "", "n": 4},
    ],
    "seed": "{n}",
    "negative": "",
    "conditions": [{"name": "<b>no colour", "replace": '"{colour}"', "control": 0, "swap": "it's {{blue}}"}],
    "measures": [
        {"name": "q", "question": "Which? ", "answer": "red, dark", "against": ["a, b", 'a "c"'], "judge": "me/mine"},
        {"name": "caption", "text": "a {colour} thing", "against": "red, or blue", "region": [0.1234567, 0, 1, 0.9]},
        {"name": "far", "distance": "lpips", "region": [0, 0, 0.5, 1]},
        {"name": "mine", "function": "not_loaded"},
    ],
}


def check(user, dialog):
    """Waits for the verdict on what the dialog holds."""
    user.wait(lambda: dialog.cost.text() != "Checking…" and not dialog.prompts.is_reading)
    if dialog.start.isEnabled():
        user.wait(lambda: not dialog.preview.is_stale)
    return dialog.problem.text()


def said(dialog):
    return {one.name: one.text for one in (*dialog.preview.shown.conditions, *dialog.preview.shown.measures)}


def state_the_hypothesis(user, dialog):
    dialog.start_new()
    templates = dialog.prompts.templates
    user.click(dialog.prompts.template)
    user.type(templates.lists["second_thing"], "", enter=False)
    assert "{second_thing} is empty" in templates.problem.text() and not templates.use.isEnabled()
    user.type(templates.lists["second_thing"], "boat, car", enter=False)
    user.click(templates.use)
    for span in ("pads[3:7]", "pads[1:3]"):
        user.click(dialog.add_condition)
        cells = dialog.conditions.cells(dialog.conditions.currentRow())
        user.pick(cells["action"], "keep")
        user.pick(cells["level"], "diffusion")
        for name, text in (("name", span), ("span", span), ("blocks", "1")):
            user.type(cells[name], text, enter=False)
    dialog.activateWindow()
    user.wait(dialog.isActiveWindow)
    user.click(dialog.conditions.cells(0)["name"])
    user.click(dialog.add_control)
    assert "Click in a condition that has one" in dialog.problem.text()
    user.click(dialog.conditions.cells(5)["name"])
    user.click(dialog.add_control)
    assert not check(user, dialog)
    for _ in range(2):
        user.click(dialog.measures.add)
    assert not check(user, dialog)


def test_a_hypothesis_is_stated_previewed_and_survives_a_preset(open_window):
    user = open_window(live=False)
    dialog = user.window.centre.study.dialog
    state_the_hypothesis(user, dialog)
    study, kept = dialog.study(), {"level": "diffusion", "blocks": "1"}
    assert len(study.prompts) == 50
    assert study.conditions[4:] == (
        NamedCondition(name="pads[3:7]", keep="pads[3:7]", **kept),
        NamedCondition(name="pads[1:3]", keep="pads[1:3]", **kept),
        NamedCondition(name="pads[1:3] control", keep="pads[1:3]", control=0, **kept),
    )
    assert study.measures == read_study("binding", model="mini-flux").measures
    assert f"{SMALL_JUDGE} will be asked about each of 3,500 images" in dialog.cost.text()
    assert dialog.prompts.table.horizontalHeaderItem(1).text() == "{first_colour}"
    dialog.prompts.table.selectRow(7)
    assert dialog.preview.is_stale
    check(user, dialog)
    assert f"What color is the {study.prompts[7].fields['second_thing']}?" in said(dialog)["second colour"]
    assert "(4 pads) from the full run" in said(dialog)["pads[3:7]"]
    assert dialog.minimumSizeHint().width() <= dialog.width() <= 1280 and dialog.height() <= 760

    form = dialog.measures.form
    user.type(form.answer, "{second_t", enter=False)
    user.qtbot.keyClick(form.answer.offered.popup(), Qt.Key.Key_Return)
    assert dialog.study().measures[1].answer == "{second_thing}"
    user.type(form.answer, "{shade}", enter=False)
    assert "{shade}" in check(user, dialog) and dialog.prompts.table.rowCount() == 50

    user.click(dialog.measures.remove)
    user.pick(dialog.prompts.source, None)
    before = dialog.study()
    user.pick(dialog.preset, "binding")
    assert not check(user, dialog)
    assert (dialog.study().seeds, len(dialog.study().measures)) == (2, 2)
    assert "scene-pairs (for the built-in models)" in dialog.prompts.source.currentText()
    assert "counterfactual" in dialog.prompts.sample.fields and "colours swapped" in said(dialog)
    user.pick(dialog.preset, None)
    assert dialog.study() == before


def test_a_study_comes_back_unchanged_and_a_benchmark_brings_its_seeds(open_window, tmp_path, monkeypatch):
    user = open_window(live=False)
    dialog, study = user.window.centre.study.dialog, Study.model_validate(AWKWARD)
    dialog.edit(study)
    form = dialog.measures.form
    for row in (3, 2, 1, 0):
        dialog.measures.names.setCurrentRow(row)
    user.pick(form.kind, "distance")
    assert form.distance.isVisible() and not form.question.isVisible()
    user.pick(form.kind, "question")
    check(user, dialog)
    assert dialog.study() == study
    dialog.prompts.table.selectRow(1)
    user.wait(lambda: not dialog.preview.is_stale)
    assert said(dialog)["<b>no colour"] == "Skipped. This prompt's field 'colour' is empty."

    user.type(form.against, f"{form.against.text()}, green", enter=False)
    user.pick(form.region, "?drag")
    assert "no image to drag on" in form.problem.text() and form.region.value is None
    monkeypatch.setattr(form, "_image", lambda: Image.new("RGB", (8, 8)))  # a real one would need the generator
    monkeypatch.setattr(measure_form, "ask_region", lambda *_: (0, 0.25, 0.5, 1))
    user.pick(form.region, "?drag")
    changes = {"against": ("a, b", 'a "c"', "green"), "region": (0, 0.25, 0.5, 1)}
    assert dialog.study().measures[0] == study.measures[0].model_copy(update=changes)

    (file := tmp_path / "benchmark.csv").write_text("prompt,evaluation_seed\na red car,41\na blue boat,42\n")
    user.controller.change(negative="a {brace")
    dialog.start_new(file)
    user.wait(lambda: dialog.prompts.seed.currentText() == "{evaluation_seed}")
    assert not check(user, dialog)
    assert (dialog.study().seed, dialog.study().negative) == ("{evaluation_seed}", "a {{brace")
    assert dialog.fields["negative"].isVisible()
    user.pick(dialog.prompts.source, "scenes")
    user.wait(lambda: dialog.study().seed == 0)
