"""The libraries' private names still do what Padtone takes them to do, and no other file uses any."""

import ast
import re
from pathlib import Path

import diffusers
import pytest
import torch
from torch.nn import functional

from padtone_engine.models import private_names

ROOT = Path(__file__).parents[2]
SOURCES = [path for package in ("padtone_engine", "padtone_gui") for path in (ROOT / package).rglob("*.py")]
# Public in spite of their underscores.
PUBLIC = {"_replace", "_asdict", "_fields", "_make", "_exit"}


def test_no_other_file_uses_a_name_that_it_does_not_define():
    found = []
    for path in (path for path in SOURCES if path.name != "private_names.py"):
        for node in ast.walk(tree := ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = [*(node.module or "").split("."), *(alias.name for alias in node.names)]
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
                names = [node.attr]
            else:
                continue
            for name in set(names) - PUBLIC:
                is_private = name.startswith("_") and not name.startswith("__")
                if is_private and not re.search(rf"(def |self\.|\n +){name}\b", ast.unparse(tree)):
                    found.append(f"{path.name}: {name}")
    assert found == []


def test_fluxs_patches_are_rows_in_reading_order():
    latents = torch.randn(1, 3, 4, 6)
    packed = private_names.pack_latents(latents)
    assert packed.equal(functional.unfold(latents, 2, stride=2).mT)
    assert private_names.unpack_latents(packed, 32, 48, 8).equal(latents)
    ids = private_names.latent_image_ids(2, 3, "cpu", torch.float32)
    assert ids.tolist() == [[0, y, x] for y in range(2) for x in range(3)]


def test_kleins_positions_and_patches():
    latents = torch.randn(1, 8, 2, 3)
    text, image = private_names.klein_ids(torch.zeros(1, 2, 5), latents)
    assert text.tolist() == [[[0, 0, 0, 0], [0, 0, 0, 1]]]
    assert image.tolist() == [[[0, y, x, 0] for y in range(2) for x in range(3)]]
    assert private_names.klein_unpatchify(latents).equal(functional.pixel_shuffle(latents, 2))


def test_a_pipeline_takes_its_device_from_the_name_that_is_pinned():
    assert isinstance(diffusers.DiffusionPipeline._execution_device, property)
    assert private_names.pinned_to(diffusers.FluxPipeline, torch.device("meta"))._execution_device.type == "meta"


def test_a_module_moves_without_its_children():
    parent = torch.nn.Linear(1, 1)
    parent.child = torch.nn.Linear(1, 1)
    private_names.move_own_tensors(parent, torch.device("meta"))
    assert (parent.weight.device.type, parent.child.weight.device.type) == ("meta", "cpu")


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednns_product():
    inputs = torch.randn(2, 5, 8), torch.randn(3, 8), torch.randn(3)
    torch.testing.assert_close(private_names.onednn_linear(*inputs), functional.linear(*inputs))


def test_a_modules_hooks_are_seen():
    module = torch.nn.Identity()
    for register in (module.register_forward_hook, module.register_forward_pre_hook):
        with register(print):
            assert private_names.has_hooks(module)
    assert not private_names.has_hooks(module)


@pytest.mark.parametrize("own_folder", [None, "chosen"])
def test_inductor_takes_every_option_and_keeps_its_code_in_the_folder(monkeypatch, tmp_path, own_folder):
    from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / own_folder) if own_folder else default_cache_dir())
    monkeypatch.setattr("torch._dynamo.lookup_backend", lambda _: lambda *_, config_patches: config_patches)
    assert len(private_names.compile_graph("inductor", None, [], tmp_path / "ours")) == 3
    assert Path(cache_dir()) == tmp_path / (own_folder or "ours")


def test_the_fused_kernel_gives_torchs_output_and_the_true_totals():
    query, key, value = torch.randn(3, 2, 4, 9, 8)
    output, totals = private_names.fused_attention(query, key, value, 0.3)
    assert output.equal(functional.scaled_dot_product_attention(query, key, value, scale=0.3))
    torch.testing.assert_close(totals, (0.3 * query @ key.mT).logsumexp(-1))
