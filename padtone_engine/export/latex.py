"""Writes tables as LaTeX that pdflatex compiles, whatever their text holds."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

from padtone_engine.export.charts import Number, Table, cell_text
from padtone_engine.export.labels import shortened
from padtone_engine.wording.phrases import one_line

# A float cannot pass a page's end, and TeX cannot measure a box of more than about five metres.
_MOST_ROWS = 35
_MOST_CELL_LETTERS = 100
_MOST_CAPTION_LETTERS = 1500
_MATHEMATICS = r"""
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda μ\mu ν\nu ξ\xi π\pi ρ\rho
    ς\varsigma σ\sigma τ\tau υ\upsilon φ\varphi χ\chi ψ\psi ω\omega ϵ\epsilon ϑ\vartheta ϕ\phi οo
    Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega
    ≥\geq ≤\leq ≠\neq ≈\approx ≡\equiv ∼\sim ∝\propto −- ∞\infty ∇\nabla ∂\partial ∑\sum ∏\prod √\surd ∘\circ ℓ\ell
    →\rightarrow ←\leftarrow ↔\leftrightarrow ↑\uparrow ↓\downarrow ⇒\Rightarrow ⇐\Leftarrow ⇔\Leftrightarrow ↦\mapsto
    ∈\in ∉\notin ⊂\subset ⊃\supset ⊆\subseteq ⊇\supseteq ∩\cap ∪\cup ∅\emptyset ∀\forall ∃\exists ∧\wedge ∨\vee
    ⊕\oplus ⊗\otimes ⊥\perp ‖\Vert ⟨\langle ⟩\rangle
"""
_SPELLINGS = {
    **{entry[0]: f"${entry[1:]}$" for entry in _MATHEMATICS.split()},
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # after a line's end they would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "▁": r"\textvisiblespace{}",
}
# What LaTeX's default fonts have beyond ASCII.
_KNOWN = set("¡¢£¥§©®°±²³¹µ¶·¼½¾¿×÷ßÆæØøŒœŁłı–—‘’“”†‡•…€™ÀÁÂÃÄÅÇÈÉÊËÌÍÎÏÑÒÓÔÕÖÙÚÛÜÝàáâãäåçèéêëìíîïñòóôõöùúûüýÿ")
_KNOWN |= set("ĀāĂăĆćČčĎďĒēĖėĚěĞğĪīİĹĺĽľŃńŇňŌōŐőŔŕŘřŚśŞşŠšŢţŤťŪūŮůŰűŸŹźŻżŽžȘșȚț")


def latex(table: Table) -> str:
    """It needs the booktabs and graphicx packages. A long table goes on in further floats."""
    columns = list(zip(table.header, *table.rows, strict=True))
    sides = "".join("r" if any(isinstance(cell, Number) for cell in column) else "l" for column in columns)
    texts = [shortened([cell_text(cell) for cell in column], _fits_a_cell) for column in columns]
    header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in zip(*texts, strict=True))
    floats = []
    for start in range(0, max(len(rows), 1), _MOST_ROWS):
        title = f"{table.title}, continued" if start else table.title
        floats.append(_float(sides, header, rows[start : start + _MOST_ROWS], title, table.note))
    return "\\clearpage\n".join(floats)


def _float(sides: str, header: str, rows: Sequence[str], title: str, note: str) -> str:
    lines = [
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        _caption(title, note),
        "\\end{table*}\n",
    ]
    if any(r"\PadtoneText{" in line for line in lines):
        lines.insert(1, r"\providecommand{\PadtoneText}[2]{#1}")
    return "\n".join(lines)


def _caption(title: str, note: str) -> str:
    """LaTeX measures a caption as one line, so a long note stands below it."""
    (title,) = shortened([title], lambda text: _length(text) <= _MOST_CAPTION_LETTERS)
    whole = f"{title}. {one_line(note)}".strip()
    if _length(whole) <= _MOST_CAPTION_LETTERS:
        return rf"\caption{{{_escaped(whole)}}}"
    return rf"\caption{{{_escaped(title)}}}\raggedright\small {_escaped(one_line(note))}"


def _escaped(text: str) -> str:
    """Letters that pdflatex lacks print as their code points, and stay in the file for an engine that has them."""
    parts = []
    for can_print, group in groupby(unicodedata.normalize("NFC", text), _can_print):
        run = "".join(group)
        if can_print:
            parts.append(re.sub("-(?=-)", "-{}", run.translate(str.maketrans(_SPELLINGS))))  # or `--` is a dash
        else:
            codes = " ".join(f"U+{ord(letter):04X}" for letter in run)
            parts.append(rf"\PadtoneText{{[{codes}]}}{{{run}}}")
    return "".join(parts)


def _can_print(letter: str) -> bool:
    return letter.isascii() or letter in _KNOWN or letter in _SPELLINGS


def _length(text: str) -> int:
    return sum(1 if _can_print(letter) else len("U+0000 ") for letter in text)


def _fits_a_cell(text: str) -> bool:
    return _length(text) <= _MOST_CELL_LETTERS
