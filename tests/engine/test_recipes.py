"""Every recipe that was written opens, and its commands make the same images."""

import base64
import json
import re
import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from padtone_engine import Options, PadtoneError, Workspace
from padtone_engine.export.recipe import read_recipe
from padtone_engine.export.saving import figure_bytes
from padtone_engine.wording.commands import command

DATA = Path(__file__).parents[1] / "data"
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def png_with(text, **how):
    info, file = PngInfo(), BytesIO()
    info.add_text("Description", text, **how)
    Image.new("RGB", (1, 1)).save(file, "PNG", pnginfo=info)
    return file.getvalue()


def changed(**fields):
    recipe = read_recipe(DATA / "recipe-1.png")
    return recipe.model_copy(update=fields | {"options": recipe.options.model_copy(update=fields.get("options", {}))})


@pytest.mark.parametrize(("name", "span"), [("recipe-1.png", None), ("recipe-1.pdf", "pads")])
def test_files_of_an_earlier_release_open(name, span):
    """In the PNG, the chunk's checksum starts with a letter of base64."""
    recipe = read_recipe(DATA / name)
    assert (recipe.rows, recipe.conditions[0].keep, recipe.options.steps) == ((("a red boat", 22),), span, 2)


def test_a_png_opens_whatever_its_checksum(tmp_path):
    for seed in range(200):
        recipe = changed(rows=(("a" * (seed % 3), seed),))
        (file := tmp_path / "x.png").write_bytes(png_with(recipe.text, zip=seed % 10 == 0))
        assert read_recipe(file) == recipe


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg"])
def test_a_long_recipe_opens_under_any_name_and_only_metadata_counts(tmp_path, suffix):
    recipe = changed(rows=tuple((f"({seed}) \\ 舟 " * 100, seed) for seed in range(1024)))
    figure = Figure(figsize=(1, 1))
    figure.text(0, 0, "padtone-recipe:2:e30=")
    (file := tmp_path / "figure.dat").write_bytes(figure_bytes([figure], suffix, recipe.text)[0])
    assert read_recipe(file) == recipe
    file.write_bytes(figure_bytes([figure], suffix)[0])
    with pytest.raises(PadtoneError, match="no recipe"):
        read_recipe(file)


def packed(fields):
    return png_with(f"padtone-recipe:1:{base64.urlsafe_b64encode(json.dumps(fields).encode()).decode()}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *((start, "no recipe") for start in (b"", b"\x89PNG", b"%PDF-1.4\n", b"<svg", b"\xff\xd8")),
        (png_with("padtone-recipe:2:e30="), "newer"),
        (png_with("padtone-recipe:1:e30"), "damaged"),
        (packed({"options": {"modle": "x"}}), "damaged"),
    ],
    ids=range(8),
)
def test_a_file_without_a_good_recipe_says_so(tmp_path, content, message):
    (tmp_path / "x.png").write_bytes(content)
    with pytest.raises(PadtoneError, match=message):
        read_recipe(tmp_path / "x.png")


def test_each_local_file_is_asked_for_under_a_name_of_its_own(tmp_path):
    weights = read_recipe(DATA / "recipe-1.png").weights.model_copy(update={"loras": (("aa", 1), ("bb", 0.5))})
    options = {"model": "a@b.safetensors@base", "lora": ("lora.safetensors:1.0", "lora.safetensors:0.5")}
    located, missing = changed(options=options, weights=weights, is_local=True).located(Workspace(tmp_path))
    assert missing == ["a@b.safetensors", "base", "lora.safetensors #1", "lora.safetensors #2"]
    assert located.lora == ("lora.safetensors #1:1.0", "lora.safetensors #2:0.5")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")
@settings(max_examples=60)
@given(st.text(st.sampled_from("a7 '\"\\$`!\n\r\t\x1b\x01\x7f\x9bβ🙂")))
@example("\x1b]0;title\x07 it's \\033\n")
def test_a_printed_command_has_no_control_character_and_gives_the_prompt_exactly(prompt):
    line = command(Options(model="mini-sd", prompt=prompt))
    assert not CONTROL.search(line)
    script = f"padtone() {{ printf '%s\\0' \"$@\"; }}; {line}"
    words = subprocess.run(["bash"], input=script.encode(), capture_output=True, check=True).stdout.decode().split("\0")
    assert words[words.index("--prompt") + 1] == prompt


def test_a_prompt_that_no_command_can_hold_is_refused():
    with pytest.raises(PadtoneError, match="NUL"):
        command(Options(model="mini-sd", prompt="a\0b"))
