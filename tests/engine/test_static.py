"""Replayed and compiled blocks give the plain executor's images and maps, whatever is patched."""

from dataclasses import replace
from itertools import combinations
from random import Random
from statistics import median

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters

from padtone_engine import Focus, Options
from padtone_engine.core.result import ignore
from padtone_engine.generation.caching import Execution
from padtone_engine.generation.denoising import Fast, denoise
from padtone_engine.generation.drafts import draft
from padtone_engine.generation.graphs import Graphs, signature
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.generation.plain import PlainExecutor
from padtone_engine.generation.static import Static, is_hooked, obstacle, stages_of
from tests.support.devices import LateStream, Tape, TapeRecorder
from tests.support.images import gap

SPANS = ["pads", "prompt", '"red"', "all", "2:9"]


class Model:
    def __init__(self, folder, engine, backend=None):
        self.engine, self._fixed = engine, {"model": str(folder), "prompt": "a red house left of a red boat"}
        self._fixed |= {"steps": 2, "size": "32x16", "guidance": 2.3, "device": "cpu"}
        self.loaded = engine.models.get(ImageJob.of(self.options(), ignore).spec, ignore)
        self.graphs, self.stages = graphs_at_once(), stages_of(self.loaded.model)
        self.fast = Fast(static=Static(self.stages, self.graphs, backend), decoding=LateStream())

    def options(self, **changes):
        return Options(**self._fixed | changes)

    def plan(self, **changes):
        return self.loaded.spec.checkpoint.plan(self.options(**changes))

    def make(self, *asked, report=ignore, **how):
        plans = [self.plan(**one) for one in asked]
        return self.loaded.executor.generate(plans, report, Execution(fast=self.fast, **how))

    def plain(self, asked, focus=None):
        return self.engine.generate(self.options(**asked), attention=focus, store=False)


def graphs_at_once(most=1000):
    graphs = Graphs(TapeRecorder, most)
    graphs.patience = 0
    return graphs


def random_request(rng):
    window = {"blocks": rng.choice([None, "1:", "2", ":2"]), "during": rng.choice([None, "1", "0"])}
    source = rng.choice([{}, {"fill": "zeros"}, {"swap": "a red tree"}, {"fill": "mask"}])
    span = {"replace": '"red"'} if source == {"fill": "mask"} else {rng.choice(["keep", "replace"]): rng.choice(SPANS)}
    return {"seed": rng.choice([1, 2]), "level": "diffusion"} | span | window | source


def assert_plain(model, asked, focus):
    (output,), plain = model.make(asked, focus=focus), model.plain(asked, focus)
    assert gap(output.image, plain.image) == 0
    if focus:
        assert output.attention.heads == plain.attention.heads
        np.testing.assert_array_equal(output.attention.maps, plain.attention.maps)
        np.testing.assert_array_equal(output.attention.shares, plain.attention.shares)
    return output.image


@pytest.mark.parametrize("name", ["sd3.5", "klein-base", "sdxl", "pixart"])
def test_replays_give_the_plain_bits(tiny, engine, name):
    model, rng = Model(tiny(name), engine), Random(name)
    images = [assert_plain(model, random_request(rng), focus) for focus in (None, Focus())]
    images.append(assert_plain(model, {"replace": '"red"', "fill": "mask"}, Focus(head=1, block=1)))
    assert median(gap(*pair) for pair in combinations(images, 2)) >= 5
    assert len(model.graphs) > len(model.stages) and not model.graphs.is_stopped


@pytest.mark.parametrize(("name", "backend"), [("flux-dev", "eager"), ("sd1", "aot_eager")])
def test_no_request_compiles_again_or_breaks_the_graph(tiny, engine, name, backend):
    model, rng = Model(tiny(name), engine, backend), Random(name)
    model.make({}), model.make({"seed": 3}, {"seed": 4}, batch=2)  # a batch of one has code of its own
    compiled = counters["stats"]["unique_graphs"]
    assert compiled and not counters["graph_break"]
    for focus in (None, Focus(), Focus(head=1, steps=(1, 2))):
        assert_plain(model, random_request(rng), focus)
        assert_plain(model, random_request(rng) | {"size": "32x48", "length": 20}, None)
    asked = [random_request(rng) for _ in range(3)]
    for one, output in zip(asked, model.make(*asked, batch=3), strict=True):
        assert gap(output.image, model.plain(one).image) <= 1
    assert counters["stats"]["unique_graphs"] == compiled and not model.graphs.is_stopped


@pytest.mark.parametrize("name", ["flux-dev", "sdxl"])
def test_a_step_reads_nothing_back_and_a_new_span_records_nothing(tiny, engine, name):
    model = Model(tiny(name), engine)

    def step(span, hidden):
        plan = model.plan(replace=span, level="diffusion", fill="zeros", also=[{"replace": hidden, "fill": "mask"}])
        run = PlainExecutor(model.loaded.model, model.loaded.spec.checkpoint, plan, ignore).base
        run.record(Focus())
        if not run.is_joint:  # its scheduler reads tensors that it keeps on the host, which look alike here
            run.advance = run.predictions.append
        with torch.no_grad(), Tape() as tape:
            denoise([run], model.loaded.model.blocks(plan.tokens.rows), lambda: None, fast=model.fast)
        return tape

    step("1", "2")
    recorded = len(model.graphs)
    assert step("3:6", "1:3").waits == [] and len(model.graphs) == recorded > 0


def test_a_cancel_leaves_the_model_as_it_was_and_drafts_are_the_plain_ones(tiny, engine):
    model, asked = Model(tiny("flux-dev"), engine), {"replace": "all", "level": "diffusion", "blocks": "1:"}
    ticks = iter(range(9))
    with pytest.raises(StopIteration):
        model.make(asked, focus=Focus(), report=lambda _: next(ticks))
    assert not is_hooked(model.stages)
    assert_plain(model, asked, None)
    ends, cells = (model.plan(), model.plan(keep="none")), [model.plan(**asked | {"blocks": one}) for one in "012"]
    drafts = [
        list(draft(model.loaded.executor, ends, cells, ignore, Execution(fast=one))) for one in (model.fast, Fast())
    ]
    assert drafts[0] == drafts[1] and all(one.change > 0 for (one,) in drafts[0])


def test_an_image_is_decoded_while_the_next_is_denoised(tiny, engine):
    model, started = Model(tiny("sd1"), engine), set()
    model.fast = replace(model.fast, static=None)
    asked = [{"seed": seed} for seed in range(3)]
    outputs = model.make(*asked, report=lambda _: started.add(model.fast.decoding.started))
    assert started == {0, 1, 2}
    assert [gap(output.image, model.plain(one).image) for output, one in zip(outputs, asked, strict=True)] == [0] * 3


def test_a_later_replay_changes_no_earlier_output_and_graphs_go_all_at_once():
    graphs = graphs_at_once(most=2)
    outputs = [
        graphs.run(factor, lambda x, by=factor: x * by, torch.ones(2) * x) for x in (1, 2, 3) for factor in (2, 5)
    ]
    assert ([int(one[0]) for one in outputs], len(graphs)) == ([2, 5, 4, 10, 6, 15], 2)
    assert graphs.run("third", torch.neg, torch.ones(2)).tolist() == [-1, -1]
    assert len(graphs) == 0 and graphs.patience > 0


def test_a_graph_that_was_recorded_in_inference_mode_replays_outside_it():
    graphs = graphs_at_once()
    with torch.inference_mode():
        graphs.run("key", lambda x: x, torch.ones(2))
    assert graphs.run("key", lambda x: x, torch.zeros(2)).tolist() == [0, 0] and len(graphs) == 1


@pytest.mark.parametrize("function", [lambda x: x * float(x.sum()), lambda x: x + torch.rand(2)])
def test_what_a_graph_cannot_repeat_is_not_replayed(function):
    graphs = graphs_at_once()
    graphs.run("key", function, torch.ones(2))
    assert graphs.failure and graphs.is_stopped and len(graphs) == 0
    assert graphs.run("key", torch.neg, torch.ones(2)).tolist() == [-1, -1]


def test_what_a_replay_would_pass_over_is_an_obstacle(tiny, engine):
    model, cpu = Model(tiny("sd1"), engine), torch.device("cpu")
    assert (obstacle(model.stages, cpu), is_hooked(model.stages)) == (None, False)
    assert "offloaded" in obstacle(model.stages, torch.device("meta"))
    with model.stages[0].module.ff.register_forward_hook(lambda *_: None):
        assert is_hooked(model.stages)
    model.loaded.model.denoiser.enable_layerwise_casting(torch.float8_e4m3fn, torch.float32)
    assert "quantised" in obstacle(model.stages, cpu)
    with pytest.raises(TypeError, match="cannot follow"):
        signature({"cache": object()})
