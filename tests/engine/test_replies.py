"""A judge's answers are stored under all that they depend on."""

import threading

import pytest

from padtone_engine import Options, PadtoneError, Workspace
from padtone_engine.core.result import ignore
from padtone_engine.core.scorers import Source
from padtone_engine.measures.judge import Judge
from padtone_engine.measures.replies import Replier
from tests.support.judges import tiny_judge


def test_stored_answers_need_no_weights_and_serve_no_other_question(engine, tmp_path):
    key = engine.generate(Options(model="mini-flux", steps=1, prompt="a red house")).request.key
    workspace, folder = Workspace(tmp_path / "workspace"), tiny_judge(tmp_path / "judge")

    def asked(judge=folder, question="What color?", region=None):
        replier = Replier(str(judge), ignore)
        parts = list(replier.replies(workspace, [key], question, region, "cpu", ignore))
        return parts[-1][key], replier.device is not None

    first, was_loaded = asked()
    assert was_loaded
    assert asked() == (first, False)
    other_judge = tiny_judge(tmp_path / "other", seed=1)
    for reply, was_loaded in (asked(question="What shape?"), asked(region=(0, 0, 0.5, 1)), asked(other_judge)):
        assert was_loaded
        assert reply != first
    workspace.image_path(key).unlink()
    with pytest.raises(PadtoneError, match="no longer has 1 of these images"):
        asked(question="What size?")


def test_a_download_outlasts_an_interruption(tmp_path, monkeypatch):
    arrived, fetches = threading.Event(), []

    def slow_fetch(judge, on_progress):
        fetches.append(judge)
        arrived.wait(60)
        return Source(id="whole")

    def interrupt(progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(Judge, "fetch", slow_fetch)
    replier = Replier(str(tiny_judge(tmp_path / "judge")), ignore)
    with pytest.raises(KeyboardInterrupt):
        replier.source(interrupt)
    arrived.set()
    assert (replier.source(ignore).id, len(fetches), replier.is_spoilt) == ("whole", 1, False)
