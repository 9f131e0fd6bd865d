import pytest
from PySide6.QtCore import QPointF, Qt

from padtone_engine import select, tokenize
from padtone_engine.core.spans import readable_span
from padtone_engine.core.tokens import POOLED, Position
from padtone_gui.strip.painting import Marks
from padtone_gui.strip.widget import TokenStrip
from tests.support.driver import LEFT, drag

CTRL, SHIFT, Key = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier, Qt.Key
TOKENS = tokenize("mini-flux", "a red house left of a blue boat", 512)


@pytest.fixture
def strip(qtbot):
    strip = TokenStrip()
    qtbot.addWidget(strip)
    strip.resize(1240, 80)
    strip.show_tokens(TOKENS, Marks())
    strip.chosen.connect(lambda selection: strip.show_tokens(TOKENS, Marks(selection, selection)))
    strip.show()
    return strip


def span(strip):
    return readable_span(strip.marks.selected, TOKENS)


def test_drag_add_remove_and_extend(qtbot, strip):
    drag(qtbot, strip, 2, 1)
    assert span(strip) == '"red house"'
    drag(qtbot, strip, 6, 7, CTRL)
    assert span(strip) == '"red house","blue boat"'
    drag(qtbot, strip, 300, 300, SHIFT)
    assert span(strip) == '"red house","blue boat",eos,pads[0:292]'
    drag(qtbot, strip, 1, 1, CTRL)
    drag(qtbot, strip, POOLED, POOLED)
    assert span(strip) == '"house","blue boat",eos,pads[0:292],pooled'
    drag(qtbot, strip, 9, QPointF(5000, -50))
    assert span(strip) == "pads"


def test_an_edge_resizes_only_its_own_range(qtbot, strip):
    strip.chosen.emit(select("1:3,100:200", TOKENS))
    edges = strip.lanes[0].edges

    def at(edge):
        return QPointF(strip.origin() + edges[edge], 30)

    drag(qtbot, strip, at(3) + QPointF(2, 0), at(3) + QPointF(2, 0))
    assert span(strip) == '"red house",pads[91:191]'
    drag(qtbot, strip, at(3), at(5))
    drag(qtbot, strip, at(1), at(2))
    assert span(strip) == '"house left of",pads[91:191]'


def test_everything_works_by_keyboard(qtbot, strip):
    def press(*keys, held=Qt.KeyboardModifier.NoModifier):
        for key in keys:
            qtbot.keyClick(strip, key, held)
        return span(strip)

    press(Key.Key_Right)
    assert press(Key.Key_Right, Key.Key_Right, Key.Key_Left, held=SHIFT) == '"red house"'
    assert press(Key.Key_End, Key.Key_Right, Key.Key_Space) == '"red house",pooled'
    press(Key.Key_Home, Key.Key_Right, Key.Key_Right)
    assert press(Key.Key_Left, held=SHIFT) == '"red",pooled'
    assert press(Key.Key_Right, Key.Key_Return) == '"house"'
    assert press(Key.Key_A, held=CTRL) == "all"
    assert press(Key.Key_Escape) == "none"


def test_escape_gives_up_a_drag(qtbot, strip):
    drag(qtbot, strip, 1, 1)
    qtbot.mousePress(strip.viewport(), LEFT, pos=strip.point_of(Position("t5", 6)).toPoint())
    qtbot.keyClick(strip, Key.Key_Escape)
    qtbot.mouseRelease(strip.viewport(), LEFT)
    assert span(strip) == '"red"'


def test_hundreds_of_pads_fit_and_zoom_to_chips(qtbot, strip):
    assert strip.horizontalScrollBar().maximum() == 0
    qtbot.keyClick(strip, Key.Key_End)
    for _ in range(10):
        qtbot.keyClick(strip, Key.Key_Plus)
    assert strip.lanes[0].pad_width >= 30
    drag(qtbot, strip, 505, 507)
    assert span(strip) == "pads[496:499]"


def test_the_strip_tells_what_each_row_is_replaced_with(strip):
    assert [strip.explain(Position("t5", row))[-3:] for row in (0, 1)] == ["EOS", "pad"]
    strip.show_tokens(TOKENS, Marks(clean="all-pads"))
    assert strip.explain(Position("t5", 0)).endswith("pad")
