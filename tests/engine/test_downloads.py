"""Downloads from a hub on loopback, into a cache of their own."""

import errno
import shutil

import diffusers
import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

from padtone_engine import Options, PadtoneError, tokenize
from padtone_engine.core.result import Phase
from padtone_engine.models.checkpoints import hub as downloads
from tests.support.commands import padtone
from tests.support.hub import serving
from tests.support.images import gap

ASKED = Options(model="lab/sd", prompt="a cat", steps=1, size="16")


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """This process has read the hub's address already, so it is told too."""
    with serving({"lab/sd": tiny("sd1")}, tmp_path / "home", monkeypatch) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "home/hub"))
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        monkeypatch.setattr(downloads, "_SECONDS_BEFORE_RETRIES", (0, 0, 0))
        yield server


def weights_fetched(hub):
    return [path for verb, path in hub.requests if verb == "GET" and path.endswith(".safetensors")]


def test_without_symbolic_links_each_weight_is_stored_once(hub, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", "1")
    done = padtone("generate", "--model", "lab/sd", "--prompt", "a", "--steps", 1, "--out", tmp_path / "a.png")
    assert done.returncode == 0, done.stderr
    stored = [file for file in (tmp_path / "home").rglob("*") if file.is_file()]
    assert not any(file.is_symlink() for file in stored)
    for weights in tiny("sd1").rglob("*.safetensors"):
        assert sum(file.read_bytes() == weights.read_bytes() for file in stored) == 1


def test_a_cache_that_diffusers_left_without_a_scheduler_is_completed(hub, tiny, engine, tmp_path):
    diffusers.DiffusionPipeline.download("lab/sd", scheduler=diffusers.DDIMScheduler(), cache_dir=tmp_path / "home/hub")
    for folder in (tmp_path / "home").glob("hub/*/snapshots/*/scheduler"):
        shutil.rmtree(folder)
    hub.requests.clear()
    local = engine.generate(ASKED.model_copy(update={"model": str(tiny("sd1"))}))
    assert gap(engine.generate(ASKED).image, local.image) == 0
    assert any(path.endswith("scheduler_config.json") for _, path in hub.requests)
    assert weights_fetched(hub) == []


def test_a_busy_hub_is_asked_again_and_then_named_as_the_cause(hub, engine):
    hub.errors += [503] * 4
    with pytest.raises(PadtoneError, match="error 503") as failure:
        engine.generate(ASKED)
    assert "licence" not in str(failure.value) and not hub.errors
    hub.errors += [503, 500]
    assert engine.generate(ASKED).image.size == (16, 16)
    assert len(weights_fetched(hub)) == 4 + 2 + 3


def test_free_space_is_checked_before_any_weights_are_fetched(hub, engine, monkeypatch, tmp_path):
    tokenize("lab/sd", "a")
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(PadtoneError, match=r"The download needs .* Make room in .*home"):
        engine.generate(ASKED)
    assert weights_fetched(hub) == []


def test_a_disk_that_fills_up_is_named_as_the_cause(hub, engine, monkeypatch):
    def fill(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    tokenize("lab/sd", "a")
    monkeypatch.setattr(file_download, "http_get", fill)
    with pytest.raises(PadtoneError, match="The disk filled up"):
        engine.generate(ASKED)


def test_progress_only_grows_and_a_cancel_keeps_the_whole_files(hub, engine):
    shares = []

    def cancel_in_the_last_file(progress):
        if progress.phase is Phase.DOWNLOADING:
            shares.append(progress.done)
            if len(weights_fetched(hub)) == 3:
                raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        engine.generate(ASKED, cancel_in_the_last_file)
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    engine.generate(ASKED)
    assert len(weights_fetched(hub)) == 4
