import numpy as np
import pytest

from padtone_engine import Options, PadtoneError
from padtone_engine.export.grid import draw_grid


def results(engine, prompt="a red house", **options):
    return [
        engine.generate(Options(model="mini-flux", prompt=prompt, seed=seed, steps=2, **options)) for seed in (0, 1)
    ]


def corner_of(sheet, image):
    """Where the sheet holds the image, enlarged four times with no blending."""
    pixels, cell = np.asarray(sheet), np.asarray(image).repeat(4, 0).repeat(4, 1)
    starts = np.argwhere((pixels == cell[0, 0]).all(-1))
    (found,) = [(x, y) for y, x in starts if np.array_equal(pixels[y : y + 256, x : x + 256], cell)]
    return found


def test_conditions_are_columns_and_seeds_are_rows(engine):
    prompt = r"a red house $\bad{ & $5 <b>x</b> " + "and a boat " * 12
    columns = [results(engine, prompt), results(engine, prompt, replace='"red"'), results(engine, prompt, keep="none")]
    sheet = draw_grid(columns)
    corners = np.array([[corner_of(sheet, result.image) for result in column] for column in columns])
    assert (np.diff(corners, axis=0) == [264, 0]).all()
    assert (np.diff(corners, axis=1) == [0, 264]).all()


def test_a_column_is_labelled_with_its_own_wording(engine):
    by_word, by_index = (draw_grid([results(engine, replace=span)]) for span in ('"red"', "1"))
    assert by_word.size == by_index.size
    assert by_word.tobytes() != by_index.tobytes()


def test_unlike_results_make_no_grid(engine):
    with pytest.raises(PadtoneError, match="different"):
        draw_grid([results(engine), results(engine, "a blue boat")])
