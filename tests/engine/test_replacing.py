"""An export replaces the earlier one as a set, and touches no other file."""

import json
import os
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from padtone_engine import PadtoneError, run_study
from padtone_engine.export.recipe import read_recipe
from padtone_engine.export.writing import write_folder, write_pages
from padtone_engine.jobs.exporting import SaveImage, SaveReport
from tests.support.exports import drawings_in, files_in, run
from tests.support.studies import small_study

BOAT = "--model mini-sd --prompt 'a red boat' --steps 1 --size 16x16 --workspace ../w"
FOUR_PAGES = f"grid {BOAT} --seeds 10 --width one-column " + " ".join(f"--column '--replace {n}'" for n in range(6))
PLAIN_REPORT = {"report.html", "results.csv", "results.tex", "examples.png", "examples.pdf", "examples.svg"}
LIST = ".padtone-report.json"


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A workspace with the studies A and B, their reports, a sweep, and a grid of four pages."""
    root = tmp_path_factory.mktemp("earlier")
    shared = {"seeds": 1, "steps": 1, "size": "16x16", "scorer": "none", "conditions": []}
    run_study(small_study(name="A", prompts=[{"prompt": "a car", "category": "x"}], **shared), root / "w")
    run_study(small_study(name="B", prompts=["a tree"], **shared), root / "w")
    (root / "out").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root / "out")
        run("report ../w --out both")
        run(f"sweep {BOAT} --over tokens --replace 0:3 --measure pixels --out map")
        run(f"{FOUR_PAGES} --out g.png")
    shutil.copytree(root / "out/both/1-A", root / "out/a")
    files = {root / "out/a" / name: content for name, content in files_in(root / "out/a").items()}
    write_folder(root / "out/a", "report", files, force=True)
    return root


@pytest.fixture
def out(earlier, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(earlier, tmp_path / "copy") / "out")
    return Path()


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "by content"])
@pytest.mark.parametrize("folder", ["a", "both"])
def test_a_report_replaces_the_earlier_one_and_nothing_else(out, folder, is_listed):
    if not is_listed:
        (out / folder / LIST).unlink()
    shutil.copytree("both/1-A", out / folder / "3-mine")
    Figure().savefig(out / folder / "kid.png")
    (out / folder / "audit.csv").write_text("my,own\n")
    before = files_in(out / folder)
    mine = {name for name in before if name.startswith(("3-mine", "kid", "audit"))}
    with pytest.raises(PadtoneError, match="--force"):
        run(f"report ../w --study B --out {folder}")
    assert files_in(out / folder) == before
    run(f"report ../w --study B --out {folder} --force")
    after = files_in(out / folder)
    assert after.keys() == PLAIN_REPORT | mine | {LIST} and all(after[name] == before[name] for name in mine)
    assert not (out / folder / "1-A").exists()


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "by content"])
def test_a_file_that_was_edited_is_never_lost(out, is_listed):
    if not is_listed:
        (out / "a" / LIST).unlink()
    for file in (out / "a/by-category.tex", out / "a/results.tex"):
        file.write_text(file.read_text() + "% mine\n")
        os.utime(file, (0, (out / "a/report.html").stat().st_mtime + 600))
    before = files_in(out / "a")
    with pytest.raises(PadtoneError, match=r"results\.tex is in the way"):
        run("report ../w --study B --out a --force")
    assert files_in(out / "a") == before
    (out / "a/results.tex").unlink()
    said = run("report ../w --study B --out a --force").stderr
    assert files_in(out / "a").keys() == PLAIN_REPORT | {LIST, "by-category.tex"}
    assert ("by-category.tex" in said) == is_listed


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "by content"])
def test_a_sweep_replaces_the_earlier_ones_images(out, is_listed):
    if not is_listed:
        (out / "map/.padtone-sweep.json").unlink()
    shutil.copy("map/images/0.png", "map/images/7.png")
    run(f"sweep {BOAT} --over tokens --replace 1 --measure pixels --out map --force")
    assert files_in(out / "map/images").keys() == {"full.png", "other.png", "0.png", "7.png"}


@pytest.mark.parametrize("command", [f"grid {BOAT} --column ''", f"generate {BOAT}"])
def test_one_page_replaces_four(out, command):
    assert {path.name for path in out.glob("g*")} == {"g.png", "g-2.png", "g-3.png", "g-4.png"}
    shutil.copy("g.png", "g-5.png")
    run(f"{command} --out g.png --force")
    assert {path.name for path in out.glob("g*")} == {"g.png", "g-5.png"}


def test_unmarked_pages_are_told_by_their_recipe_and_time(out):
    info = PngInfo()
    info.add_text("Description", read_recipe(out / "g.png").text)
    for shade, (name, time) in enumerate({"h.png": 0, "h-2.png": 1, "h-3.png": 1, "h-4.png": 30}.items()):
        Image.new("L", (1, 1), shade).save(name, pnginfo=info)
        os.utime(name, (time, time))
    write_pages(out / "h.png", [b"new"], force=True)
    assert {path.name for path in out.glob("h*")} == {"h.png", "h-4.png"}


def test_a_page_takes_no_other_files_place(tmp_path):
    (tmp_path / "g-2.png").write_text("mine")
    with pytest.raises(PadtoneError, match=r"g-2\.png is in the way"):
        write_pages(tmp_path / "g.png", [b"1", b"2"], force=True)
    assert files_in(tmp_path) == {"g-2.png": b"mine"}


def test_the_window_replaces_pages_only_with_the_file_that_the_user_agreed_to(out, engine):
    result = engine.generate(read_recipe(out / "g.png").options)
    (out / "g.png").rename("moved.png")
    with pytest.raises(PadtoneError, match="page of an earlier figure"):
        SaveImage(result, out / "g.png").reply()
    (out / "moved.png").rename("g.png")
    SaveImage(result, out / "g.png").reply()
    assert [path.name for path in out.glob("g*")] == ["g.png"]


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "by content"])
def test_the_window_puts_no_page_among_another_reports_tables(out, is_listed):
    if not is_listed:
        (out / "a" / LIST).unlink()
    before = files_in(out / "a")
    with pytest.raises(PadtoneError, match="of an earlier report"):
        SaveReport(Path("../w"), "B", out / "a/report.html").reply()
    assert files_in(out / "a") == before
    for study in "AB":
        SaveReport(Path("../w"), study, out / "report.html").reply()
    assert "<h1>B</h1>" in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("failing", range(10))
def test_a_failure_at_any_move_leaves_the_earlier_export(tmp_path, monkeypatch, failing):
    write_folder(tmp_path, "report", {tmp_path / name: b"old" for name in ("a.csv", "b.csv", "x/c.csv")}, force=False)
    before, moves, replace = files_in(tmp_path), iter(range(100)), Path.replace

    def replace_or_fail(path, target):
        if next(moves) == failing:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(PadtoneError, match=r"Cannot write .*\.(csv|json): No space"):
        write_folder(tmp_path, "report", {tmp_path / name: b"new" for name in ("a.csv", "d.csv")}, force=True)
    assert files_in(tmp_path) == before


def test_a_list_reaches_no_file_outside_its_folder(tmp_path):
    folder = tmp_path / "r"
    write_folder(folder, "report", {folder / "a.csv": b"1"}, force=False)
    (folder / "a.csv").rename(mine := tmp_path / "a.csv")
    (digest,) = json.loads((folder / LIST).read_text()).values()
    (folder / LIST).write_text(json.dumps({"../a.csv": digest, str(mine): digest}))
    write_folder(folder, "report", {folder / "b.csv": b"2"}, force=False)
    assert mine.read_bytes() == b"1"
    (folder / LIST).write_text("[")
    with pytest.raises(PadtoneError, match="damaged"):
        write_folder(folder, "report", {folder / "b.csv": b"3"}, force=True)


def test_a_report_holds_every_page_of_its_examples(out):
    """One column is so wide that a page has room for one row."""
    assert {"examples.svg"} == {name for name in files_in(out / "a") if name.endswith(".svg")}
    study = small_study(name="C", prompts=["a car", "a tree"], seeds=1, steps=1, scorer="none", conditions=[])
    run_study(study, "../w")
    run("report ../w --study C --out c")
    files = files_in(out / "c")
    assert drawings_in(files["report.html"]) == [files["examples.svg"], files["examples-page-2.svg"]]
    assert "examples-page-2.png" in files
