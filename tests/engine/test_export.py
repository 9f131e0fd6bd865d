"""Figures hold every pixel and real text, and the user's text stays text."""

import csv
import re
from base64 import urlsafe_b64decode
from html.parser import HTMLParser
from io import BytesIO, StringIO

import numpy as np
import pytest
from PIL import Image, ImageOps
from pypdf import PdfReader

from padtone_engine import Focus, Options, PadtoneError, Workspace, run_study
from padtone_engine.core.resources import RESOURCES
from padtone_engine.export import of_attention
from padtone_engine.export.charts import Number, Table
from padtone_engine.export.grid import Grid, grid_bytes
from padtone_engine.export.latex import latex
from padtone_engine.export.pages import part_bytes, report_files
from padtone_engine.export.recipe import Recipe, image_bytes, read_recipe
from padtone_engine.export.tables import delimited
from padtone_engine.statistics.attention import AttentionView
from padtone_engine.statistics.scores import Scores
from padtone_engine.workspace.ledger import Ledger
from tests.support.exports import svg_text
from tests.support.loras import save_lora
from tests.support.studies import small_study
from tests.support.subjects import Subject

NASTY = ["=1+1", "$5 & 10%", "<b>x</b>", "../x", r"$\bad{ _a^b$ #1 \input{x}"]


def results(engine, prompt="a red house", seeds=(0, 1), **options):
    return [
        engine.generate(
            Options(**{"model": "mini-flux", "steps": 2} | options, prompt=prompt, seed=seed), attention=Focus()
        )
        for seed in seeds
    ]


def corner_of(png, image):
    """Where the figure holds the image, enlarged four times with no blending."""
    pixels, cell = np.asarray(Image.open(BytesIO(png)).convert("RGB")), np.asarray(image).repeat(4, 0).repeat(4, 1)
    starts = np.argwhere((pixels == cell[0, 0]).all(-1))
    (found,) = [(x, y) for y, x in starts if np.array_equal(pixels[y : y + len(cell), x : x + cell.shape[1]], cell)]
    return found


@pytest.mark.parametrize(("width", "inches"), [("full", None), ("one-column", 3.25), ("two-column", 6.75)])
def test_conditions_are_columns_and_seeds_are_rows_at_full_resolution(engine, width, inches):
    prompt = f"a red house {' '.join(NASTY)} " + "and a boat " * 12
    columns = [results(engine, prompt, size="64x48", **how) for how in ({}, {"replace": '"red"'}, {"keep": "none"})]
    grid = Grid(columns, width=width)
    ((png,), (pdf,), (svg,)) = (grid_bytes(grid, suffix) for suffix in (".png", ".pdf", ".svg"))
    corners = np.array([[corner_of(png, result.image) for result in column] for column in columns])
    assert (np.diff(corners, axis=0)[..., 0] > 256).all() and not np.diff(corners, axis=0)[..., 1].any()
    assert (np.diff(corners, axis=1)[..., 1] > 192).all() and not np.diff(corners, axis=1)[..., 0].any()
    (page,) = PdfReader(BytesIO(pdf)).pages
    assert inches is None or float(page.mediabox.width) == pytest.approx(72 * inches, abs=0.01)
    assert {ImageOps.flip(image.image).convert("RGB").tobytes() for image in page.images} == {
        one.image.tobytes() for column in columns for one in column
    }
    for text in (" ".join(page.extract_text().split()), svg_text(svg)):
        assert all(piece in text for piece in [*" ".join(NASTY).split(), "Clean", "seed 1"])


def test_labels_scores_and_overlays(engine):
    columns = [results(engine), results(engine, keep="pads")]
    scores = {result.request.key: Scores(0.25, 0.5) for column in columns for result in column}
    (svg,) = grid_bytes(
        Grid(columns, ["Ours", "Ψ Я"], "Heading", scores=scores, scorer="my-clip", overlay='"red"'), ".svg"
    )
    top = max(result.attention.maps[1].max() for column in columns for result in column)
    assert all(
        piece in svg_text(svg)
        for piece in ("Ours", "Ψ Я", "Heading", "CLIP 0.25", "to full 0.50", "my-clip", f"{top:.3g}")
    )


def test_a_huge_grid_is_split_into_pages_that_hold_every_image(engine):
    columns = [results(engine, seeds=range(9), steps=1, replace=str(row)) for row in range(6)]
    pages = PdfReader(BytesIO(grid_bytes(Grid(columns, width="one-column"), ".pdf")[0])).pages
    assert (len(pages), sum(page.get_contents().get_data().count(b" Do") for page in pages)) == (4, 54)
    assert max(page.mediabox.height for page in pages) < 9 * 72
    assert len(grid_bytes(Grid(columns, width="one-column"), ".png")) == 4


def test_a_grid_of_several_prompts_says_which_row_has_no_pads(engine):
    column = [one for prompt in ("a boat", "red " * 40) for one in results(engine, prompt, [0], keep="pads")]
    assert "Row 2: The span pads selects nothing" in svg_text(grid_bytes(Grid([column]), ".svg")[0])


def test_unlike_results_make_no_grid(engine):
    for other in (results(engine, "a blue boat"), results(engine, steps=1), results(engine, seeds=(1, 0))):
        with pytest.raises(PadtoneError, match="different"):
            grid_bytes(Grid([results(engine), other]), ".png")


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg"])
def test_every_format_carries_its_recipe(engine, tmp_path, suffix):
    columns = [
        results(engine, NASTY[4], seeds=(4, 9), **how)
        for how in ({}, {"replace": "1", "swap": "(x)", "level": "diffusion"})
    ]
    (file := tmp_path / f"figure{suffix}").write_bytes(grid_bytes(Grid(columns), suffix)[0])
    recipe = read_recipe(file)
    options, missing = recipe.located(Workspace(tmp_path / "elsewhere"))
    again = [
        engine.generate(options.under(one).model_copy(update={"seed": seed}))
        for one in recipe.conditions
        for _, seed in recipe.rows
    ]
    assert ([result.request for result in again], missing) == (
        [one.request for column in columns for one in column],
        [],
    )


def test_a_recipe_holds_no_folder_and_finds_its_files_by_their_hashes(engine, tmp_path):
    model = RESOURCES / "models" / "mini-sd"
    lora = save_lora(Subject(model, tmp_path), tmp_path / "secret")
    (result,) = results(engine, seeds=[0], model=str(model), lora=[f"{lora}:0.5"])
    (file := tmp_path / "image.png").write_bytes(image_bytes(result))
    assert b"/" not in urlsafe_b64decode(Recipe.of([[result]]).text.split(":")[-1])
    assert read_recipe(file).located(Workspace(tmp_path / "new"))[1] == ["mini-sd", lora.name]  # not the built-in one
    options, missing = read_recipe(file).located(engine.workspace)
    assert (engine.generate(options).request, missing) == (result.request, [])


def test_attention_figures_in_every_format(engine):
    first, second = (
        AttentionView(one, one.attention)
        for how in ({}, {"keep": "pads"})
        for one in results(engine, " ".join(NASTY[:3]), [0], **how)
    )
    charts = [
        of_attention.sheet(first, "words"),
        of_attention.share_bars(first),
        of_attention.site_shares(first),
        *of_attention.side_by_side(first, second, [1], "own"),
    ]
    assert all("$5 & 10% <b>x</b>" in svg_text(part_bytes(chart, ".svg")[0]) for chart in charts)
    assert Image.open(BytesIO(part_bytes(charts[0], ".png", "one-column")[0])).width == 975
    assert "pads" in PdfReader(BytesIO(part_bytes(charts[2], ".pdf")[0])).pages[0].extract_text()


def test_tables_keep_text_as_text_and_numbers_whole():
    table = Table(
        title="50% of $",
        header=["@name", "KID"],
        rows=[[text, Number(-0.123456789, "-0.123 [-0.2, 0.1]", -0.2, 0.1)] for text in NASTY],
    )
    header, *rows = csv.reader(StringIO(delimited(table, ",")))
    assert (header, rows[0], rows[2][0]) == (
        ["'@name", "KID", "KID low", "KID high"],
        ["'=1+1", "-0.123456789", "-0.2", "0.1"],
        NASTY[2],
    )
    text = latex(table)
    assert r"\$5 \& 10\% &" in text and r"\textless{}b\textgreater{}" in text and r"\caption{50\% of \$" in text
    assert r"\bad" not in text and r"\input" not in text


def test_a_report_is_self_contained_and_its_text_is_inert(tmp_path):
    prompts = [{"prompt": text, "category": text} for text in NASTY]
    study = small_study(
        name="<script>x</script>",
        prompts=prompts,
        seeds=1,
        conditions=[{"name": name, "keep": "pads"} for name in ("=1+1", "_<i>$a$")],
    )
    run_study(study, tmp_path)
    files = report_files(Ledger(Workspace(tmp_path), study.name), tmp_path / "out")
    assert {path.parent for path in files} == {tmp_path / "out"}
    page, tags = files[tmp_path / "out/report.html"].decode(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {tag for tag, _ in tags} & {"script", "b", "i", "link", "a"}
    assert {attributes["src"][:5] for tag, attributes in tags if tag == "img"} == {"data:"}
    assert re.search("Method.*steps 2", page, re.DOTALL) and str(tmp_path) not in page
    assert "_<i>$a$" in svg_text(files[tmp_path / "out/kid.svg"])
    cells = [cell for row in csv.reader(StringIO(files[tmp_path / "out/by-category.csv"].decode())) for cell in row]
    assert "'=1+1" in cells and "=1+1" not in cells
