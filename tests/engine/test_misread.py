"""What 0.2.1 stored wrongly is withdrawn or corrected, and all else keeps its key."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch

from padtone_engine import Engine, Options, Workspace, reports, run_study
from padtone_engine.models.checkpoints import checkpoint, lora_files
from padtone_engine.models.checkpoints.checkpoint import open_checkpoint
from padtone_engine.models.checkpoints.lora_files import find_lora
from padtone_engine.workspace.misread import was_misread
from tests.support import lora_formats
from tests.support import original_formats as original
from tests.support.replicas import stock_pipeline
from tests.support.studies import PROMPTS, images_in, numbers, small_study

T5, PROJECTION = "text_encoders.t5xxl.", "text_encoders.clip_l.transformer.text_projection.weight"


def as_format_2(folder, *statements):
    with Workspace(folder).index() as index:
        later = "DROP TABLE measurements", "DROP TABLE drafts", "ALTER TABLE results DROP withdrawn"
        index.executescript(";".join([*statements, *later, "PRAGMA user_version = 2"]))


def earlier_fingerprint(model):
    files = sorted(open_checkpoint(model)._files)
    lines = (f"{hashlib.sha256(file.path.read_bytes()).hexdigest()} {name}\n" for name, file in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def test_only_files_with_a_t5_or_their_own_projection_get_new_keys(replica, tmp_path):
    base = replica("sd3-medium")
    whole = original.publisher_tensors(stock_pipeline(base))
    clips = {name: tensor for name, tensor in whole.items() if not name.startswith(T5)}
    files = [whole, clips, original.without(PROJECTION, clips), clips | {PROJECTION: torch.eye(16).half()}]
    models = [f"{original.save(one, tmp_path / f'{n}.safetensors')}@{base}" for n, one in enumerate(files)]
    is_kept = [open_checkpoint(model).fingerprint == earlier_fingerprint(model) for model in (*models, str(base))]
    assert is_kept == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("name", "write"),
    [("sd-1.5", lora_formats.kohya), ("sdxl", lora_formats.kohya), ("flux-dev", lora_formats.diffusers_format)],
)
def test_loras_that_loaded_whole_keep_their_hashes(replica, tmp_path, name, write):
    write(lora := lora_formats.Lora(stock_pipeline(replica(name))))
    file = lora_formats.save(lora, tmp_path / "lora.safetensors")
    assert find_lora(str(file))[0].digest == hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.mark.parametrize(("changed", "is_kept"), [("attn2_to_v", False), ("resnets", True), ("lora_te", True)])
def test_a_lora_whose_attention_layers_differ_in_alpha_gets_a_new_hash(replica, tmp_path, changed, is_kept):
    lora_formats.kohya(lora := lora_formats.Lora(stock_pipeline(replica("sd-1.5"))))
    for key in (key for key in lora.tensors if key.endswith(".alpha")):
        lora.tensors[key] = torch.tensor(2 if changed in key else 1, dtype=torch.bfloat16)
    file = lora_formats.save(lora, tmp_path / "lora.safetensors")
    assert (find_lora(str(file))[0].digest == hashlib.sha256(file.read_bytes()).hexdigest()) == is_kept
    assert was_misread("sd-1.5", json.dumps([f"{file}:1.0"])) != is_kept


@pytest.mark.parametrize("misread", ["model", "lora"])
def test_images_of_a_misread_file_are_never_served_again(replica, tmp_path, monkeypatch, misread):
    pipe, folder = stock_pipeline(replica("flux-schnell")), tmp_path / "workspace"
    right = {"model": str(replica("flux-schnell")), "size": "32", "length": 16, "steps": 1}
    if misread == "model":
        file = original.save(original.comfy_tensors(pipe), tmp_path / "me@lab.safetensors")
        wrong = right | {"model": f"{file}@{right['model']}"}
    else:
        lora = lora_formats.Lora(pipe)
        lora.add(pipe.transformer, "transformer.{}".format, (".lora_down.weight", ".lora_up.weight"), alpha=1.0)
        wrong = right | {"lora": (str(lora_formats.save(lora, tmp_path / "lora.safetensors")),)}
    study = small_study(prompts=PROMPTS[:2], seeds=1, conditions=[], scorer="none")
    with monkeypatch.context() as earlier:
        earlier.setattr(checkpoint, "checkpoint_was_misread", lambda _: False)
        earlier.setattr(lora_files, "lora_was_misread", lambda *_: False)
        for name, settings in (("right", right), ("wrong", wrong)):
            Engine(folder).generate(Options(prompt="a cat", **settings))
            run_study(study.model_validate(study.model_dump() | settings | {"name": name}), folder)
    checkpoint._cached_checkpoint.cache_clear()
    lora_files._digest.cache_clear()
    as_format_2(folder)

    files, engine = images_in(folder), Engine(folder)
    entries = engine.workspace.history()
    served = [(bool(engine.workspace.find(entry.key, entry.options)), bool(entry.thumbnail)) for entry in entries]
    assert served == [(False, False), (True, True)] and images_in(folder) == files
    assert [(report.rows[0].n, report.rows[0].failed) for report in reports(folder)] == [(2, 0), (0, 2)]
    remade, kept = (engine.generate(entry.options) for entry in entries)
    assert (remade.reused, remade.request.key == entries[0].key, kept.reused) == (False, False, True)


def test_a_summary_that_was_stored_wrongly_is_corrected_on_opening(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/workspace-2-repaired", tmp_path / "old")
    assert b'"n":3' in (folder / "padtone.sqlite").read_bytes()
    (report,) = reports(folder)
    assert [(row.n, row.failed) for row in report.rows] == [(4, 0), (4, 0)]
    fresh = run_study(small_study(seeds=1, size="16", conditions=[{"keep": "pads"}]), tmp_path / "fresh")
    assert numbers(report) == pytest.approx(numbers(fresh), abs=0.02)


def test_a_condition_that_mixed_two_means_is_run_again(tmp_path):
    study = small_study(seeds=1, conditions=[{"replace": "all", "fill": "mean"}])
    first = run_study(study, tmp_path)
    Engine(tmp_path).generate(Options(model="mini-sd", prompt="a", replace="all", fill="mean", mean_of="padtone-500"))
    as_format_2(tmp_path, "UPDATE items SET key = (SELECT key FROM history) WHERE id = (SELECT max(id) FROM items)")
    assert [(row.n, row.failed) for row in reports(tmp_path)[0].rows] == [(4, 0), (0, 4)]
    assert numbers(run_study(study, tmp_path)) == pytest.approx(numbers(first), abs=1e-5)
