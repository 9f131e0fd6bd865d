"""After any sequence of work, deletion, damage and changed inputs, a workspace agrees with a fresh one."""

import shutil
from functools import cache
from itertools import count

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from padtone_engine import Engine, Options, PadtoneError, reports, run_study
from padtone_engine.core.resources import RESOURCES
from padtone_engine.planning.study import derived_seed
from padtone_engine.studies.pool import WorkerPool
from padtone_engine.workspace import upkeep
from padtone_engine.workspace.ledger import Ledger
from tests.support.changes import DAMAGES, scale_in_place
from tests.support.images import gap
from tests.support.studies import PROMPTS, images_in, numbers, query, small_study

INPUTS = ("model", "scorer", "mean")
STUDIES = st.sampled_from([("short", 1), ("long", 3)])


def close_to(figures):
    """An image that is made in another batch may round otherwise."""
    return pytest.approx(figures, rel=0.02, abs=2e-3)


class Lab:
    """A model, a scorer and a mean's prompts, each of which has two states, and a workspace with one loaded model."""

    def __init__(self, folder, model):
        self.folder, self.changed = folder, frozenset()
        shutil.copytree(model, folder / "model")
        shutil.copytree(RESOURCES / "models/mini-clip", folder / "scorer")
        (folder / "mean.txt").write_text("a red boat")
        self.engine = Engine(folder / "workspace")
        self.workspace, self.pool = self.engine.workspace, WorkerPool(self.engine.models)
        self.mean = {"replace": "1:4", "fill": "mean", "mean_of": str(folder / "mean.txt")}
        self.settings = {"model": str(folder / "model"), "steps": 1, "size": "16"}

    def change(self, name):
        self.changed ^= {name}
        if name == "mean":
            (self.folder / "mean.txt").write_text("a big house" if name in self.changed else "a red boat")
        else:
            (file,) = self.folder.glob("model/unet/*.safetensors" if name == "model" else "scorer/*.safetensors")
            scale_in_place(file, 2 if name in self.changed else 0.5)

    def generate(self, prompt, is_patched):
        asked = {"prompt": prompt, "seed": derived_seed(0, prompt, 0)} | (self.mean if is_patched else {})
        return self.engine.generate(Options(**self.settings, **asked))

    def study(self, name, seeds, on_progress=print):
        scorers = dict.fromkeys(("scorer", "kid_features"), str(self.folder / "scorer"))
        conditions = [self.mean, {"keep": "pads"}]
        study = small_study(name=name, seeds=seeds, conditions=conditions, **self.settings, **scorers)
        return run_study(study, self.workspace.folder, on_progress, self.pool)


def test_any_sequence_ends_with_a_fresh_workspaces_images_and_numbers(tiny, tmp_path):
    folders, right_images = (tmp_path / str(number) for number in count()), {}

    @cache
    def fresh_reports(changed):
        lab = Lab(next(folders), tiny("sd1"))
        for name in changed:
            lab.change(name)
        found = {name: numbers(lab.study(name, seeds)) for name, seeds in (("long", 3), ("short", 1))}
        right_images.update({name[:-4]: lab.workspace.image(name[:-4]) for name in images_in(lab.workspace.folder)})
        return found

    class Sequence(RuleBasedStateMachine):
        @initialize(study=STUDIES)
        def begin(self, study):
            self.lab = Lab(next(folders), tiny("sd1"))
            self.workspace, self.states = self.lab.workspace, {self.lab.changed}
            self.lab.study(*study)

        @rule(prompt=st.sampled_from(PROMPTS[:2]), is_patched=st.booleans())
        def generate(self, prompt, is_patched):
            self.lab.generate(prompt, is_patched)

        @rule(study=STUDIES)
        def run_or_resume(self, study):
            name = self.lab.study(*study).name
            ledger = Ledger(self.workspace, name)
            assert all(map(self.workspace.image, ledger.keys(ledger.record.variants[0])))

        @rule(study=STUDIES, place=st.integers(0, 99), damage=st.sampled_from(list(DAMAGES)))
        def damage_and_resume(self, study, place, damage):
            self.run_or_resume(study)
            self.damage(place, damage)
            self.run_or_resume(study)

        @rule(after=st.integers(1, 4))
        def interrupt(self, after):
            def stop():
                raise KeyboardInterrupt

            with pytest.raises(KeyboardInterrupt):
                self.study_anew(after, stop)

        @rule(after=st.integers(1, 4))
        def change_the_model_midway(self, after):
            with pytest.raises(PadtoneError, match="changed while the model was running"):
                self.study_anew(after, lambda: self.change("model"))

        @rule(after=st.integers(1, 4))
        def change_the_mean_midway(self, after):
            expected = close_to(fresh_reports(self.lab.changed)["long"])
            assert numbers(self.study_anew(after, lambda: self.change("mean"))) == expected

        def study_anew(self, after, act):
            """Acts while its first images are being made."""
            for report in reports(self.workspace.folder):
                upkeep.delete_study(self.workspace, report.name)
            self.lab.engine.models.release()  # or its kept runs might leave too few blocks to run
            blocks = count()
            return self.lab.study(
                "long", 3, lambda step: step.stage == "Generating" and next(blocks) == after and act()
            )

        @rule(name=st.sampled_from(INPUTS))
        def change(self, name):
            self.lab.change(name)
            self.states.add(self.lab.changed)

        @precondition(lambda self: images_in(self.workspace.folder))
        @rule(place=st.integers(0, 99), damage=st.sampled_from(list(DAMAGES)))
        def damage(self, place, damage):
            ordered = query(self.workspace.folder, "SELECT key FROM results ORDER BY rowid")
            if self.workspace.image(key := ordered[place % len(ordered)][0]):
                DAMAGES[damage](self.workspace.image_path(key))

        @precondition(lambda self: self.workspace.history())
        @rule(place=st.integers(0, 9))
        def delete_entry(self, place):
            entries, files = self.workspace.history(), images_in(self.workspace.folder).keys()
            doomed = entries.pop(place % len(entries))
            upkeep.delete_history(self.workspace, doomed)
            assert self.workspace.history() == entries
            assert files - images_in(self.workspace.folder).keys() <= {f"{doomed.key}.png"}

        @precondition(lambda self: reports(self.workspace.folder))
        @rule(place=st.integers(0, 9))
        def delete_study(self, place):
            others, history = reports(self.workspace.folder), self.workspace.history()
            upkeep.delete_study(self.workspace, others.pop(place % len(others)).name)
            assert (reports(self.workspace.folder), self.workspace.history()) == (others, history)

        def teardown(self):
            if not hasattr(self, "lab"):
                return
            stored = reports(self.workspace.folder)
            with self.workspace.index() as index:
                index.execute("DELETE FROM summaries")
            for report, afresh in zip(stored, reports(self.workspace.folder), strict=True):
                assert numbers(report) == pytest.approx(numbers(afresh))
            for name, seeds in (("short", 1), ("long", 3)):
                assert numbers(self.lab.study(name, seeds)) == close_to(fresh_reports(self.lab.changed)[name])
            for state in self.states:
                fresh_reports(state)
            for (key,) in query(self.workspace.folder, "SELECT key FROM results"):
                assert (image := self.workspace.image(key)) is None or gap(image, right_images[key]) <= 1

    # Shrinking a failure would take many minutes.
    limits = settings(max_examples=5, stateful_step_count=12, phases=[Phase.generate])
    run_state_machine_as_test(Sequence, settings=limits)
