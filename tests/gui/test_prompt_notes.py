"""The window shows a prompt file's notes where the file is chosen."""

from padtone_gui.experiment import prompt_set

NOTE = "cases.csv: Left out, since its prompt is empty: line 4."


def test_a_chosen_file_shows_its_notes_or_its_problem(user, tmp_path, monkeypatch):
    (cases := tmp_path / "cases.csv").write_text("case_number,prompt\n0,a red boat\n1,a tree\n2,\n")
    (options := tmp_path / "options.txt").write_text('--prompt "a green kite" --steps 20\n')
    pickers = user.window.findChildren(prompt_set.PromptSetPicker)
    picker = next(one for one in pickers if one.accessibleName() == "Prompts")
    for file, expected in ((options, "options.txt: Line 1 holds command-line options"), (cases, NOTE)):
        monkeypatch.setattr(prompt_set, "ask_prompt_file", lambda _, file=file: file)
        user.pick(picker, "?file")
        user.wait(lambda expected=expected: expected in user.notice)
    user.settle()
    assert (user.notice, user.controller.experiment.prompt_set) == (NOTE, str(cases))

    user.drop(cases)
    dialog = user.window.centre.study.dialog
    user.pick(dialog.preset, "diffusion")
    user.wait(dialog.start.isEnabled)
    assert dialog.notes.isVisible()
    assert NOTE in dialog.notes.text()
