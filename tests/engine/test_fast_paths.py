"""No fast path runs before its self-test has passed, a failure costs no work, and no comparison mixes two roundings."""

import logging
import os
import signal
import time
from itertools import accumulate, cycle, takewhile

import pytest
import torch

from padtone_engine import Engine, Focus, Options, PadtoneError, Study, run_study
from padtone_engine.core.result import ignore
from padtone_engine.generation import compiling, fast_paths, matrix_library, roundings, self_test, verdicts
from padtone_engine.generation.graphs import mapped
from padtone_engine.generation.image_jobs import ImageJob
from padtone_engine.generation.isolated import Ending, Isolated
from padtone_engine.generation.verdicts import Verdict, Verdicts
from padtone_engine.sites import onednn
from padtone_engine.wording.settings import settings_summary
from padtone_engine.workspace.store import Workspace
from tests.support.devices import LateStream, Tape, TapeRecorder
from tests.support.images import gap
from tests.support.loras import save_lora
from tests.support.subjects import Subject

PASSED = Verdict(is_equal=True, is_faster=True, reason="planted")
SLOWER = Verdict(is_equal=True, reason="planted")
PATCH = {"replace": "all", "level": "diffusion", "blocks": "1:"}


class Rehearsed:
    status = 0

    def __init__(self, *_):
        pass

    def ending(self):
        return None if self.status is None else Ending(self.status, "its last words")

    def stop(self):
        pass


class Machine:
    """A CPU that passes for a GPU, with a clock by which every candidate takes `cost` of the usual time."""

    def __init__(self, folder, root, monkeypatch):
        self.set, self._root, self.compiled_calls = monkeypatch.setattr, root, []
        self.run = {"model": str(folder), "steps": 2, "size": "32x16", "guidance": 2.3, "device": "cpu"}
        monkeypatch.delenv(roundings.VARIABLE, raising=False)
        self.set(verdicts, "user_cache_path", lambda *_, **__: root / "cache")
        self.set(roundings, "STATIC_DEVICES", ("cpu",))
        self.set(roundings, "_onednn_is_on", lambda dtype: matrix_library.onednn_verdict(dtype).is_on)
        self.set(matrix_library, "_WIDTH", 64)
        self.set(self_test, "_ROUNDS", 1)
        stand_ins = {"CudaRecorder": TapeRecorder, "SideStream": LateStream, "Isolated": Rehearsed}
        for name, value in (stand_ins | {"_BACKEND": "eager", "_ROOM_FOR_TESTS": 0}).items():
            self.set(fast_paths, name, value)
        self.costs(0.5)
        self.restart()

    def costs(self, cost):
        self.set(verdicts, "perf_counter", accumulate(cycle([0, 1, 0, cost])).__next__)

    def restart(self):
        self.set(roundings, "_compiles", {})
        self.engine = Engine(self._root / "workspace")

    def is_large(self, factor=1.0, **stored):
        """Its compiled blocks' outputs are multiplied by `factor`."""
        self.set(roundings, "_SMALL_PARAMETERS", 0)

        def run(*args, **arguments):
            self.compiled_calls.append(1)
            return mapped(RUN_COMPILED(*args, **arguments), lambda output: output * factor)

        self.set(compiling, "run_compiled", run)
        self.store(**stored)

    def store(self, **stored):
        for path, verdict in stored.items():
            self.verdicts.put(path, verdict)

    @property
    def spec(self):
        return ImageJob.of(self.options(), ignore).spec

    @property
    def verdicts(self):
        return roundings.verdicts_for(self.spec.weights, self.spec.device)

    @property
    def paths(self):
        return self.engine.models.get(self.spec, ignore).paths

    def options(self, **changes):
        return Options(**{"prompt": "a red house left of a red boat"} | self.run | changes)

    def generate(self, on_progress=ignore, **changes):
        return self.engine.generate(self.options(**changes), on_progress)

    def plain(self, **changes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(roundings.VARIABLE, "off")
            return self.engine.generate(self.options(**changes), store=False).image

    def fast(self):
        with self.paths.running(self.spec.weights.rounding, ignore) as fast:
            return fast


RUN_COMPILED = compiling.run_compiled


@pytest.fixture
def machine(tiny, tmp_path, monkeypatch):
    return Machine(tiny("pixart"), tmp_path, monkeypatch)


def ended(process):
    while (ending := process.ending()) is None:
        time.sleep(0.02)
    return ending


def test_a_cpu_tries_nothing_and_a_small_model_keeps_torchs_products(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr(roundings, "_onednn_is_on", lambda _: True)
    for model in ("mini-flux", "mini-sd", "mini-ldm"):
        spec = ImageJob.of(Options(model=model, prompt="a", device="cpu"), ignore).spec
        assert spec.weights.rounding is None and "rounding" not in spec.weights.model_dump_json()
    assert engine.models.get(spec, ignore).paths.test_all(ignore) == {} and not (tmp_path / "cache").exists()


def test_paths_turn_on_between_jobs_but_a_new_rounding_waits_for_the_next_start(machine):
    machine.is_large()
    machine.set(Rehearsed, "status", None)
    results = [machine.generate(seed=seed) for seed in range(4)]
    assert machine.fast().static is None  # and no job has waited for the rehearsal
    machine.set(Rehearsed, "status", 0)
    results += [machine.generate(seed=seed) for seed in range(4, 8)]
    assert all(map(machine.verdicts.is_on, ("graphs", "overlap", "compiled")))
    fast = machine.fast()
    assert fast.decoding and fast.static.graphs is not None and fast.static.backend is None
    assert {
        (one.request.weights.rounding, gap(one.image, machine.plain(seed=one.options.seed))) for one in results
    } == {(None, 0)}
    machine.restart()
    assert "compiled blocks" in settings_summary(result := machine.generate(seed=9, **PATCH))
    machine.restart()
    assert machine.generate(seed=9, **PATCH).request == result.request and machine.engine.models._loaded is None


class Stale(TapeRecorder):
    """Its graphs are right once, and then no longer read their inputs."""

    def record(self, work):
        with Tape() as tape:
            work()
        tape.operations = list(takewhile(lambda one: one[0] is torch.ops.aten.copy_.default, tape.operations[::-1]))
        return tape.replay


class Raising(TapeRecorder):
    def record(self, work):
        raise RuntimeError("operation failed during capture")


class Unjoined(LateStream):
    def join(self):
        pass


@pytest.mark.parametrize(
    ("path", "plant", "reason"),
    [
        ("graphs", lambda machine: machine.set(fast_paths, "CudaRecorder", Stale), "an image differs"),
        ("graphs", lambda machine: machine.set(fast_paths, "CudaRecorder", Raising), "failed during capture"),
        ("graphs", lambda machine: machine.costs(0.99), "1.01 times as fast"),
        ("graphs", lambda machine: machine.set(Rehearsed, "status", -11), "its last words"),
        ("graphs", lambda machine: machine.set(self_test, "_LEAST_EFFECT", 255), "too little"),
        ("overlap", lambda machine: machine.set(fast_paths, "SideStream", Unjoined), "NaN"),
        ("compiled", lambda machine: machine.is_large(1.01), "is off by"),
        ("compiled", lambda machine: (machine.is_large(1.3), machine.set(compiling, "_LEAST_TOLERANCE", 9)), "differs"),
        ("compiled", lambda machine: (machine.is_large(), machine.set(fast_paths, "_BACKEND", "none")), "none"),
    ],
)
def test_a_wrong_slower_or_raising_path_stays_off_and_is_logged(machine, caplog, path, plant, reason):
    machine.store(**{other: SLOWER for other in ("graphs", "overlap") if other != path})
    plant(machine)
    with caplog.at_level("INFO", "padtone_engine"):
        logging.getLogger("padtone_engine.generation").addHandler(caplog.handler)
        verdict = machine.paths.test_all(ignore)[path]
        logging.getLogger("padtone_engine.generation").removeHandler(caplog.handler)
    assert not verdict.is_on and reason in verdict.reason and f"{path!r} is off" in caplog.text
    assert machine.fast() == fast_paths.Fast()
    result = machine.generate(**PATCH)
    assert (result.request.weights.rounding, gap(result.image, machine.plain(**PATCH))) == (None, 0)


def test_a_cancel_during_a_test_is_passed_on_and_is_no_verdict(machine):
    with pytest.raises(ZeroDivisionError):
        machine.paths.test_all(lambda _: 1 / 0)
    assert machine.verdicts.get("graphs") is None


@pytest.mark.parametrize("fault", ["wrong", "hooked"])
def test_compiled_blocks_that_fail_later_give_a_plain_image_under_the_plain_key(machine, fault):
    machine.is_large(1.01 if fault == "wrong" else 1, graphs=SLOWER, overlap=SLOWER, compiled=PASSED)
    machine.restart()
    assert machine.spec.weights.rounding == "compiled"
    if fault == "hooked":
        block = machine.engine.models.get(machine.spec, ignore).model.blocks(1)[0]
        block.module.to_q.register_forward_hook(lambda *_: None)
    result = machine.generate(**PATCH)
    assert (result.request.weights.rounding, gap(result.image, machine.plain(**PATCH))) == (None, 0)
    assert machine.verdicts.is_on("compiled") == (fault == "hooked")


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), torch.AcceleratorError("illegal")])
def test_graphs_give_way_when_memory_runs_out_and_are_not_tried_again_after_a_fault(machine, error):
    def replay():
        raise error

    machine.store(graphs=PASSED, overlap=SLOWER)
    machine.generate(steps=6)
    graphs = machine.fast().static.graphs._graphs
    graphs.update({key: graph._replace(replay=replay) for key, graph in graphs.items()})
    if isinstance(error, torch.AcceleratorError):
        with pytest.raises(RuntimeError, match="illegal"):
            machine.generate()
        machine.restart()
    assert gap(machine.generate().image, machine.plain()) == 0
    assert machine.verdicts.is_on("graphs") == isinstance(error, torch.OutOfMemoryError)


def test_a_new_lora_scale_reaches_the_graphs_and_is_never_compiled(tiny, tmp_path, monkeypatch):
    machine, lora = (
        Machine(tiny("sd1"), tmp_path, monkeypatch),
        save_lora(Subject(tiny("sd1"), tmp_path), tmp_path / "l"),
    )
    machine.run |= {"lora": [str(lora)], "steps": 6}
    machine.costs(2)  # or oneDNN would be on
    machine.is_large(graphs=PASSED, overlap=SLOWER, compiled=PASSED)
    first, second = machine.generate(), machine.generate(lora=[f"{lora}:0.2"])
    assert len(machine.engine.models._loaded.paths._graphs) and second.request.weights.rounding is None
    assert gap(second.image, machine.plain(lora=[f"{lora}:0.2"])) == 0 < gap(first.image, second.image)


def test_a_comparison_stays_on_the_path_of_its_stored_images(machine, monkeypatch):
    machine.is_large(graphs=SLOWER, overlap=SLOWER)
    full = machine.generate()
    machine.store(compiled=PASSED)
    machine.restart()
    assert machine.generate().reused
    grid = [machine.options(seed=seed, **patch) for seed in (5, 0) for patch in ({}, PATCH)]
    results = [machine.engine.generate_together([cell], among=grid)[0] for cell in grid]
    assert {one.request.weights for one in results} == {full.request.weights} and not machine.compiled_calls
    assert machine.engine.attention_of(full.options, full.request.key, Focus(head=0), ignore).maps.any()
    for changes in ({}, {"edit": "rounding_noise"}):
        machine.compiled_calls.clear()
        assert machine.generate(seed=6, **changes).request.weights.rounding == "compiled" and machine.compiled_calls
    monkeypatch.setenv(roundings.VARIABLE, "exact")
    assert machine.generate(seed=6).request.weights.rounding is None
    monkeypatch.setenv(roundings.VARIABLE, "no")
    with pytest.raises(PadtoneError, match="must be all, exact or off"):
        machine.generate()


@pytest.mark.parametrize(
    ("first", "then", "rounding", "made"),
    [(SLOWER, PASSED, None, 2), (PASSED, SLOWER, "compiled", 2), (PASSED, Verdict(is_equal=False, reason=""), None, 4)],
)
def test_a_resumed_study_keeps_its_path_unless_that_has_failed(machine, first, then, rounding, made):
    def run(verdict, seeds):
        machine.store(compiled=verdict)
        machine.restart()
        study = Study(name="s", prompts=["a red boat"], seeds=seeds, scorer="none", conditions=[PATCH], **machine.run)
        report = run_study(study, folder := machine.engine.workspace.folder)
        with Workspace(folder).index() as index:
            return report.record.variants[0].weights, index.execute("SELECT count(*) FROM results").fetchone()[0]

    machine.is_large(graphs=SLOWER, overlap=SLOWER)
    (_, before), (weights, after) = run(first, 1), run(then, 2)
    assert (weights.rounding, after - before) == (rounding, made)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    ("cost", "product", "rounding"),
    [
        (0.5, None, "onednn"),
        (0.9, None, None),
        (0.5, lambda rows, weight: rows @ weight.T * 1.01, None),
        (0.5, lambda *_: 1 / 0, None),
    ],
)
def test_the_matrix_library_is_chosen_by_a_stored_test(machine, cost, product, rounding):
    machine.set(roundings, "STATIC_DEVICES", ("cuda",))
    machine.set(roundings, "_SMALL_PARAMETERS", 0)
    machine.costs(cost)
    if product:
        machine.set(onednn, "onednn_linear", product)
    assert machine.spec.weights.rounding == rounding
    machine.costs(1 / cost)
    assert machine.spec.uses_onednn == machine.fast().onednn == bool(rounding)
    assert ("oneDNN products" in settings_summary(machine.generate())) == bool(rounding)


def test_only_processes_that_died_count_against_a_path(machine):
    own = Verdicts({"device": "any"})
    own.put("graphs", PASSED)
    with own.attempting("graphs"), own.attempting("graphs"), own.attempting("graphs"):
        marks = list(own.folder.glob("*.attempt"))
        assert own.is_on("graphs")
    assert [file.name for file in own.folder.iterdir()] == ["graphs.json"]
    for mark in marks[:2]:
        mark.touch()
    with own.attempting("graphs"):
        pass
    for mark in marks:
        assert own.is_on("graphs") and not mark.exists()
        mark.touch()
    assert not own.get("graphs").is_equal
    (own.folder / "overlap.json").write_text("{")
    assert own.get("overlap") is None


def test_a_crash_or_a_hang_ends_only_its_own_process():
    crashed, hung = Isolated(60, signal.raise_signal, signal.SIGTERM), Isolated(0.1, time.sleep, 600)
    assert ended(crashed).status != 0 and "Timeout" in ended(hung).output
    assert ended(Isolated(60, os.getpid)).status == 0


def test_a_real_rehearsal_compiles_and_records_from_shapes_alone(machine):
    machine.is_large(graphs=SLOWER, overlap=SLOWER)
    machine.set(fast_paths, "Isolated", Isolated)
    assert machine.paths.test_all(ignore)["compiled"].is_on
    assert machine.generate().request.weights.rounding == "compiled"
