"""No export names a folder of its author's."""

import shutil
from pathlib import Path

import pytest

from padtone_engine import PadtoneError, Study, Workspace
from padtone_engine.core.resources import RESOURCES
from padtone_engine.jobs.exporting import SaveReport, SaveStudy
from padtone_engine.planning.study_files import read_study
from padtone_engine.wording.names import model_label
from tests.support.exports import all_text, files_in, run
from tests.support.loras import save_lora
from tests.support.subjects import Subject

MARK = "Zqprivate"
# Typed as relative paths, and with an @ in a folder's name.
HOME = f"me@{MARK}"
MODEL = f"--model {HOME}/sd --lora {HOME}/pytorch_lora_weights.safetensors:0.5 --steps 1 --size 16x16 --workspace w"
MEAN = f"--fill mean --mean-of {HOME}/m.txt"
IMAGE = f"{MODEL} --prompt 'a red boat' --replace 1 {MEAN}"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp(MARK)
    shutil.copytree(RESOURCES / "models/mini-sd", root / HOME / "sd")
    save_lora(Subject(RESOURCES / "models/mini-sd", root), root / HOME)
    shutil.copytree(RESOURCES / "models/mini-clip", root / HOME / "clip")
    (root / HOME / "broken").mkdir()
    (root / HOME / "m.txt").write_text("a red car\na blue tree\na green boat\n")
    return root


@pytest.fixture
def out(root, tmp_path, monkeypatch):
    monkeypatch.chdir(root)
    return tmp_path


def check(out, *named):
    texts = {name: all_text(content) for name, content in files_in(out).items()}
    assert [name for name, text in texts.items() if MARK in name + text] == []
    assert all(name in "".join(texts.values()) for name in named)


def test_images_grids_and_attention(out):
    run(f"generate {IMAGE} --out {out}/image.png")
    check(out, "pytorch_lora_weights.safetensors", "m.txt")
    for suffix in ("png", "pdf", "svg"):
        scored = f"--scores --scorer {HOME}/clip"
        run(f"grid {MODEL} --prompt boat --column '--replace 1 {MEAN}' {scored} --out {out}/grid.{suffix}")
    for suffix in ("npz", "svg"):
        run(f"attention {IMAGE} --view shares --out {out}/attention.{suffix}")
    check(out, "meanofm.txt", "clip,rawcosine")


def test_a_single_file_on_a_local_base(out):
    (weights,) = (RESOURCES / "models/mini-flux/transformer").glob("*.safetensors")
    shutil.copy(weights, f"{HOME}/tuned.safetensors")
    shutil.copytree(RESOURCES / "models/mini-flux", f"{HOME}/flux")
    asked = f"--model {HOME}/tuned.safetensors@{HOME}/flux --prompt boat --steps 1 --size 16x16 --workspace w"
    run(f"grid {asked} --column '' --out {out}/grid.svg")
    check(out, "tuned.safetensors@flux")


@pytest.mark.parametrize(("scorer", "said"), [("clip", '"scorer":"clip"'), ("broken", "couldnotbeloaded")])
def test_sweeps(out, scorer, said):
    run(f"sweep {IMAGE} --over tokens --measure clip_image --scorer {HOME}/{scorer} --out {out}")
    check(out, "m.txt", said)


def test_reports_with_a_scorer_that_failed(out):
    condition = 'conditions = [{replace = "1", fill = "mean", mean_of = "m.txt"}]'
    Path(HOME, "s.toml").write_text(f'prompts = "m.txt"\nscorer = "clip"\nkid_features = "broken"\n{condition}\n')
    with pytest.raises(PadtoneError, match="Cannot load the scorer"):
        run(f"study {HOME}/s.toml {MODEL} --seeds 1 --first 1")
    (out / "rows.json").write_text(run(f"report w --json --out {out}").stdout)
    SaveReport(Workspace("w").folder, "s (sd)", out / "from-the-window.html").reply()
    check(out, "m.txt", "brokendidnotload", "LoRApytorch_lora_weights.safetensors0.5")


@pytest.mark.parametrize(("folder", "start"), [(".", "./"), ("elsewhere", "~/")])
def test_a_saved_study_leaves_out_the_home_folder_and_reads_back_the_same(root, monkeypatch, folder, start):
    home = root / HOME
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    (home / "mini-sd").mkdir(exist_ok=True)
    (home / "a.safetensors").touch()
    study = Study(
        name="mine",
        model=[f"{home}/mini-sd", "mini-sd", "owner/name", f"{home}/a.safetensors@{home}/sd"],
        prompts=f"{home}/m.txt",
        lora=f"{home}/pytorch_lora_weights.safetensors:0.5",
        scorer=f"{home}/clip",
        kid_features=f"{home}/clip",
        conditions=[{"replace": "1", "fill": "mean", "mean_of": f"{home}/m.txt"}],
    )
    file = SaveStudy(study, home / folder / "saved.toml").reply()
    assert MARK not in file.read_text() and f'"{start}m.txt"' in file.read_text()
    assert read_study(file) == study


def test_audits(out):
    (out / "a.json").write_text(
        run(f"audit {MODEL} --prompts {HOME}/m.txt --scorer {HOME}/clip --json --out {out}").stdout
    )
    check(out, "auditofsd", "m.txt")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("/home/me/a.safetensors@/home/me/base", "a.safetensors@base"),
        ("/home/me@corp/models/a@2.safetensors@owner/base", "a@2.safetensors@owner/base"),
        ("/home/me@corp/models/gone", "gone"),
        ("models/a.safetensors@~/base/", "a.safetensors@base"),
        ("../me/sd", "sd"),
        ("C:\\Users\\me\\a.safetensors@sd15", "a.safetensors@sd15"),
        ("owner/bridge/t5_unet@/home/me/t5@owner/sd", "owner/bridge/t5_unet@t5@owner/sd"),
        (f"{HOME}/bridge@/gone/t5@mini-sd", "bridge@t5@mini-sd"),
        ("owner/name", "owner/name"),
    ],
)
def test_a_models_label_has_no_folder(out, model, name):
    assert model_label(model) == name
