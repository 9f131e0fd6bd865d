"""A study's or an audit's report: one self-contained HTML page, and each table and figure as a file."""

import html
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

from padtone_engine.core.measures import on_one_scale
from padtone_engine.core.settings import parse_lora
from padtone_engine.export import of_audit, of_measures, of_study
from padtone_engine.export.charts import Chart, Table, cell_text
from padtone_engine.export.grid import Grid, grid_bytes
from padtone_engine.export.labels import file_names
from padtone_engine.export.recipe import conditions_without_folders
from padtone_engine.export.saving import FIGURE_SUFFIXES
from padtone_engine.export.tables import TABLE_SUFFIXES, table_bytes
from padtone_engine.statistics.audit import read_audit
from padtone_engine.statistics.comparisons import Comparison
from padtone_engine.statistics.report import Report, read_report, scores_by_prompt
from padtone_engine.wording.descriptions import label, title
from padtone_engine.wording.names import model_label
from padtone_engine.wording.phrases import one_line
from padtone_engine.workspace.ledger import Ledger

Part = Table | Chart | Grid
_METHOD = (
    "Two runs share one starting noise: the full run has the prompt, and the clean run has clean pads. “Replace” "
    "copies a span's rows from the clean run into the full run; “keep” copies them from the full run into the clean "
    "one. That is done once on the text encoder's output, or at the diffusion level before each block at each step. "
    "A result shows what is recoverable from rows, which need not be what their words mean. The method is that of "
    "“Padding Tone” (Toker et al., arXiv 2501.06751).",
    "Each prompt and replicate has its own seed, which all conditions share. CLIP values are raw cosines, against the "
    "prompt and against the full run's image. Means weigh prompts equally, and their intervals are t intervals over "
    "prompts. KID uses the kernel (x·y/d + 1)³ over pairs from different prompts, with a jackknife over prompts; "
    "standard KID is torchmetrics' estimator, which pairing biases low; prompt-aware KID weighs each pair by "
    "how alike its prompts are. An image that failed or lacks its full run is "
    "left out, as is a prompt that lacks what a span names.",
)
_STYLE = """
body { font: 15px/1.45 sans-serif; color: #202124; background: white; max-width: 70em; margin: 2em auto; padding: 1em }
table { border-collapse: collapse; font-size: 13px }
th, td { padding: .25em .6em; text-align: left; border-bottom: 1px solid #ddd; white-space: pre }
div { overflow-x: auto }
img { width: 100%; max-width: 56em; display: block }
small { color: #5F6368 }
"""


def report_parts(ledger: Ledger, report: Report) -> Iterator[tuple[str, Part]]:
    """Each with the name of its files."""
    optional: dict[str, Part | None]
    if ledger.record.kind == "audit":
        audit = read_audit(ledger)
        optional = {
            "audit": of_audit.audit_table(audit),
            "recovered": of_audit.audit_bars(audit),
            "results": of_study.results_table(report),
        }
    else:
        is_scored = any(summary.sources.clip.id for summary in report.summaries)
        optional = {
            "results": of_study.results_table(report),
            "measures": of_measures.measures_table(report),
            "beside-the-paper": of_study.paper_table(report),
            "clip-scores": of_study.score_bars(report) if is_scored else None,
            "lora-scales": of_study.scale_lines(report) if is_scored else None,
            "by-category": of_study.category_table(report),
        }
    arms = report.record.study.arms
    for place, summary in enumerate(report.summaries):
        end = f"-{place + 1}" if len(report.summaries) > 1 else ""
        for names in on_one_scale(report.record.study.measures):
            number = of_measures.measure_names(report).index(names[0]) + 1
            for kind, changes in (("measure", False), ("change", True)) if len(arms) > 1 else (("measure", False),):
                optional[f"{kind}-{number}{end}"] = of_measures.measure_intervals(report, place, names, changes=changes)
        if any(summary.kid_curves[1:]):
            optional[f"kid{end}"] = of_study.kid_lines(report, place)
        if summary.sources.clip.id:
            optional[f"prompts{end}"] = of_study.prompt_dots(report, place, scores_by_prompt(ledger, place))
        if columns := of_audit.example_columns(ledger, place):
            optional[f"examples{end}"] = Grid(
                columns,
                titles=[arms[arm].name or title(arms[arm]) for arm in of_audit.example_arms(ledger)],
                heading=(
                    f"The first prompts, in {len(columns)} of {len(summary.rows)} conditions: {summary.rows[0].model}"
                ),
                width="two-column",
            )
    return ((name, part) for name, part in optional.items() if part)


def report_files(
    ledger: Ledger, folder: Path, width: str = "two-column", comparison: Comparison | None = None
) -> dict[Path, bytes]:
    report = read_report(ledger, comparison)
    parts = dict(report_parts(ledger, report))
    pages = {
        (name, suffix): part_bytes(part, suffix, width)
        for name, part in parts.items()
        for suffix in (TABLE_SUFFIXES if isinstance(part, Table) else FIGURE_SUFFIXES)
    }
    files = {
        folder / (f"{name}{suffix}" if number == 1 else f"{name}-page-{number}{suffix}"): content
        for (name, suffix), contents in pages.items()
        for number, content in enumerate(contents, 1)
    }
    drawn = [(part, pages.get((name, ".svg"), [])) for name, part in parts.items()]
    return files | {folder / "report.html": _page(report, drawn)}


def report_page(ledger: Ledger, comparison: Comparison | None = None) -> bytes:
    report = read_report(ledger, comparison)
    return _page(
        report,
        [
            (part, [] if isinstance(part, Table) else part_bytes(part, ".svg"))
            for _, part in report_parts(ledger, report)
        ],
    )


def part_bytes(part: Part, suffix: str, width: str = "two-column") -> list[bytes]:
    if isinstance(part, Table):
        return [table_bytes(part, suffix)]
    from padtone_engine.export.plotting import chart_bytes

    return grid_bytes(part, suffix) if isinstance(part, Grid) else [chart_bytes(part, suffix, width)]


def _page(report: Report, parts: list[tuple[Part, list[bytes]]]) -> bytes:
    body = [_table(part) if isinstance(part, Table) else _figure(part, pages) for part, pages in parts]
    if any(summary.sources.problems for summary in report.summaries):
        body.insert(0, "<p><b>A scorer could not be loaded, so some measures are missing.</b></p>")
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f"<title>{_escaped(report.name)}</title><style>{_STYLE}</style></head><body><h1>{_escaped(report.name)}</h1>",
        *body,
        "<h2>Method</h2>",
        *(f"<p>{_escaped(paragraph)}</p>" for paragraph in _METHOD),
        *map(_table, _settings(report)),
        "</body></html>\n",
    ]
    return "\n".join(lines).encode()


def _settings(report: Report) -> list[Table]:
    record, arms, rows = report.record, report.record.study.arms, []
    for variant in record.variants:
        facts = variant.settings.model_dump(exclude={"prompt", "seed", "lengths"}, exclude_none=True)
        facts |= {"length": variant.options.length or " + ".join(map(str, variant.settings.lengths))}
        facts |= variant.weights.model_dump(exclude={"fingerprint", "loras"}, exclude_none=True)
        loras = [parse_lora(lora) for lora in variant.options.lora]
        names = file_names(path for path, _ in loras)
        settings = [*facts.items(), *((f"LoRA {names[path]}", scale) for path, scale in loras)]
        rows.append(
            [
                variant.label,
                model_label(variant.options.model),
                variant.weights.fingerprint[:16],
                ", ".join(f"{name} {value}" for name, value in settings),
            ]
        )
    note = f"{record.sample}. The prompts are from {record.prompt_set}, and the seeds from {record.study.seed}."
    return [
        Table(title="Settings", header=["Name", "Model", "Weights' hash", "Settings"], rows=rows, note=note),
        Table(
            title="Conditions",
            header=["Name", "Intervention"],
            rows=[[arm.label, label(one)] for arm, one in zip(arms, conditions_without_folders(arms), strict=True)],
        ),
    ]


def _figure(part: Chart | Grid, pages: list[bytes]) -> str:
    name = _escaped(part.heading or "" if isinstance(part, Grid) else part.title)
    return "\n".join(
        f'<p><img alt="{name}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}"></p>' for svg in pages
    )


def _table(table: Table) -> str:
    lines = [("th", table.header), *(("td", row) for row in table.rows)]
    rows = "\n".join(
        "<tr>" + "".join(f"<{tag}>{_escaped(cell_text(cell))}</{tag}>" for cell in row) + "</tr>" for tag, row in lines
    )
    heading, note = _escaped(table.title), _escaped(table.note)
    return f"<h2>{heading}</h2><div><table>\n{rows}\n</table></div><p><small>{note}</small></p>"


def _escaped(text: str) -> str:
    return html.escape(one_line(text))
