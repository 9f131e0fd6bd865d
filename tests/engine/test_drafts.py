"""Drafts of causal maps, against plain hooks on the stock pipeline."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from diffusers import FluxPipeline
from scipy import stats
from typer.testing import CliRunner

from padtone_engine import Engine, Options, PadtoneError, Workspace, sweep
from padtone_engine.cli.main import app
from padtone_engine.core.result import ignore
from padtone_engine.generation import model_cache
from padtone_engine.generation.runs import Run
from padtone_engine.models.schedulers import new_scheduler, predicted_original
from padtone_engine.planning.sweep import FIRST_CELL, Sweep
from padtone_engine.statistics.effects import read_map
from padtone_engine.studies.sweep_plans import plan_for
from padtone_engine.studies.sweeping import SweepRun
from padtone_engine.workspace.ledger import study_names
from padtone_engine.workspace.upkeep import delete_study
from tests.support.pipelines import MINI_FLUX
from tests.support.studies import images_in, query

BASE = {"model": "mini-flux", "prompt": "a red house on grass at night", "seed": 3, "steps": 3}


def stock_originals(pipe, prompt, site=None, donor=None):
    """Each step's predicted final latents, and the text that entered each block. `site` is a step, block and rows."""
    originals, texts = [], {}

    def before(block, _, args, kwargs):
        texts[len(originals), block] = text = kwargs["encoder_hidden_states"].clone()
        if site and site[:2] == (len(originals), block):
            text[:, site[2]] = donor[site[:2]][:, site[2]]
        return args, kwargs | {"encoder_hidden_states": text}

    def after(_, args, kwargs, output):
        originals.append(kwargs["hidden_states"] - kwargs["timestep"] * output[0])

    blocks = [*pipe.transformer.transformer_blocks, *pipe.transformer.single_transformer_blocks]
    hooks = [one.register_forward_pre_hook(partial(before, at), with_kwargs=True) for at, one in enumerate(blocks)]
    hooks.append(pipe.transformer.register_forward_hook(after, with_kwargs=True))
    settings = {"num_inference_steps": 3, "width": 64, "height": 64, "max_sequence_length": 32, "output_type": "latent"}
    pipe(prompt, generator=torch.Generator().manual_seed(3), **settings)
    for hook in hooks:
        hook.remove()
    return originals, texts


@pytest.mark.parametrize("direction", ["replace", "keep"])
def test_a_draft_is_the_first_patched_call_of_the_stock_pipeline(tmp_path, direction):
    found = sweep(Options(**BASE, **{direction: "1:12"}), "blocks,steps", tmp_path, draft=True)
    pipe = FluxPipeline.from_pretrained(MINI_FLUX, dtype=torch.float32)
    pipe.set_progress_bar_config(disable=True)
    prompts = (BASE["prompt"], "")[:: 1 if direction == "replace" else -1]
    (base, _), (donor, texts) = (stock_originals(pipe, prompt) for prompt in prompts)
    for block, step in np.ndindex(6, 3):
        own = stock_originals(pipe, prompts[0], (step, block, slice(1, 12)), texts)[0][step]
        wanted = (own - base[step]).abs().mean() / (donor[step] - base[step]).abs().mean()
        assert found.drafts[block, step] == pytest.approx(float(wanted), abs=2e-4, rel=1e-2)
    assert found.drafts.max() > 0.3 and not images_in(tmp_path) and np.isnan(found.effects("pixels")).all()


@pytest.mark.parametrize(
    ("name", "over", "options"),
    [
        ("sd1", "blocks,steps", {"replace": "prompt", "blocks": "0:2", "sampler": "heun"}),
        ("sdxl", "tokens", {"keep": "1:4,pooled", "swap": "a tree"}),
        ("sd3", "blocks,steps", {"replace": "1:5", "fill": "zeros"}),
        ("sd3", "tokens,blocks", {"replace": "1:3", "fill": "mask"}),
        ("flux-dev", "tokens", {"keep": "0:3", "fill": "zeros", "level": "diffusion"}),
        ("flux-dev", "tokens", {"replace": "0:3", "level": "input"}),
        ("klein-base", "blocks,steps", {"keep": "pads"}),
        ("pixart", "tokens,steps", {"replace": "0:2", "fill": "mean"}),
    ],
)
def test_in_every_family_a_draft_is_its_whole_runs_first_patched_call(tiny, tmp_path, monkeypatch, name, over, options):
    base = {"model": str(tiny(name)), "prompt": "a red boat", "steps": 2, "size": "32"}
    level = {"level": "diffusion"} if over != "tokens" else {}
    if options.get("fill") == "mean":
        (tmp_path / "few.txt").write_text("a tree\na blue car")
        options = options | {"mean_of": str(tmp_path / "few.txt")}
    found, calls = sweep(Options(**base, **level | options), over, tmp_path, draft=True), {}
    advance = Run.advance

    def remember(run, prediction):
        original = predicted_original(run._scheduler, run.calls_done, run.model_input(), prediction)
        calls.setdefault(run, []).append((run.step, original))
        advance(run, prediction)

    def whole_run(arm):
        calls.clear()
        engine.generate(found.options_of(arm), store=False)
        return list(calls.values())[-1]

    monkeypatch.setattr(Run, "advance", remember)
    engine = Engine(tmp_path)
    base_run, donor_run = map(whole_run, (0, 1) if "replace" in options else (1, 0))
    for cell in found.plan.cells:
        own, during = whole_run(found.arm_of(cell)), found.options_of(found.arm_of(cell)).during
        call = [step for step, _ in own].index(int(during or 0))
        change, gap = ((run[call][1] - base_run[call][1]).abs().mean() for run in (own, donor_run))
        assert found.drafts[cell] == pytest.approx(float(change / gap), abs=1e-3, rel=1e-2)
    assert np.ptp(found.drafts) > 0.01


@pytest.mark.parametrize("sampler", ["ddim", "euler"])
@pytest.mark.parametrize("kind", ["epsilon", "v_prediction"])
def test_the_predicted_latents_are_the_schedulers_own(sampler, kind):
    from diffusers import DDIMScheduler

    scheduler, noise = new_scheduler(DDIMScheduler(prediction_type=kind), sampler), torch.Generator().manual_seed(0)
    scheduler.set_timesteps(4)
    latents = torch.randn(1, 4, 2, 2, generator=noise)
    for call, timestep in enumerate(scheduler.timesteps):
        prediction, scaled = torch.randn(1, 4, 2, 2, generator=noise), scheduler.scale_model_input(latents, timestep)
        output = scheduler.step(prediction, timestep, latents)
        wanted, latents = output.pred_original_sample, output.prev_sample
        torch.testing.assert_close(
            predicted_original(scheduler, call, scaled, prediction), wanted, rtol=1e-3, atol=1e-3
        )


def test_exact_cells_follow_the_draft_strongest_first_and_an_interruption_loses_nothing(tmp_path, monkeypatch):
    plan = plan_for(Sweep.asked_for(Options(**BASE), "tokens,blocks", tokens="words", scorer="none", seeds=2))
    run, seen = SweepRun(plan, Workspace(tmp_path), stages="draft, then exact"), []

    def stop_twice(progress):
        if progress.stage in ("Drafting", "Generating") and progress.done > 0.3 and progress.stage not in seen:
            seen.append(progress.stage)
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run.go(stop_twice)
        found = read_map(run.ledger, plan)
        assert not np.isnan(found.drafts).all() and found.is_drafted == (len(seen) == 2)
    is_exact = ~np.isnan(found.effects("pixels"))
    assert 8 <= is_exact.sum() < is_exact.size and found.drafts[is_exact].min() >= found.drafts[~is_exact].max()
    found = read_map(run.go(ignore), plan)
    wanted = stats.spearmanr(found.drafts.ravel(), np.abs(found.effects("pixels")).ravel()).statistic
    assert found.agreement("pixels") == pytest.approx((wanted, len(plan.cells))) and wanted > 0.8
    assert len(images_in(tmp_path)) == 2 * (FIRST_CELL + len(plan.cells))
    monkeypatch.delattr(model_cache, "load_model")
    again = read_map(SweepRun(plan, Workspace(tmp_path), stages="draft, then exact").go(), plan)
    assert np.array_equal(again.drafts, found.drafts)
    delete_study(Workspace(tmp_path), *study_names(Workspace(tmp_path), ("sweep",)))
    assert query(tmp_path, "SELECT count(*) FROM drafts") == [(0,)]


def test_a_cumulative_map_over_steps_has_no_draft(tmp_path):
    with pytest.raises(PadtoneError, match="has no draft"):
        sweep(Options(**BASE), "steps", tmp_path, draft=True, cumulative=True)
    plan = plan_for(Sweep.asked_for(Options(**BASE), "steps", cumulative=True, scorer="none"))
    found = read_map(SweepRun(plan, Workspace(tmp_path), stages="draft, then exact").go(), plan)
    assert found.is_finished and np.isnan(found.drafts).all()


def test_the_command_marks_a_draft_over_prompts_as_one(tmp_path):
    (prompts := tmp_path / "prompts.csv").write_text("prompt,colour\na red boat,red\na blue car,blue\na tree,\n")
    arguments = ["sweep", "--model", "mini-flux", "--prompts", prompts, "--over", "tokens", "--tokens", "words"]
    arguments += ["--draft", "--out", tmp_path / "map", "--workspace", tmp_path]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    summary = json.loads((tmp_path / "map/sweep.json").read_text())
    drafts = dict(zip(summary["axes"]["tokens"], (cell["draft"] for cell in summary["cells"]), strict=True))
    assert max(drafts, key=drafts.get) == "{colour}" and summary["measure"] == "draft"
    assert {(cell["effect"], cell["image"]) for cell in summary["cells"]} == {(None, None)}
    assert "Draft: 3 prompts" in (tmp_path / "map/sweep.svg").read_text() and not images_in(tmp_path)
