"""Summaries as text for a terminal. That of a run fits one screen, and begins with what was found."""

import shutil
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, Protocol

from bigclust.data.locations import public_name
from bigclust.preprocessing.scaling import GroupScaling
from bigclust.report.kinds import kinds_of
from bigclust.runs.run_summary import Concluded, RunSummary
from bigclust.runs.summary import ScoreSummary, StoreSummary
from bigclust.text import and_more, counted, figure, percent, printable
from bigclust.validity.indices import INDICES, VOTERS
from bigclust.validity.score import Score

_MOST_KINDS, _MOST_KS, _MOST_INDICES = 16, 5, 4  # lines and columns that leave room for the findings
_MOST_SCORED = 40
_ENDLESS = 1_000_000  # the width of a file or pipe


def _room() -> int:
    return shutil.get_terminal_size(fallback=(_ENDLESS, 0)).columns


def _width(text: str) -> int:
    """In a terminal's cells: two for a Chinese character, none for an accent."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def table(head: Sequence[str], lines: Sequence[Sequence[Any]], left: Collection[str] = ()) -> str:
    """Columns in `left` are set to the left. A table too wide goes on below, with its first column again."""
    cells = [[_cell(value) for value in line] for line in (head, *lines)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    parts = [[0]]
    for at in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[each] + 2 for each in parts[-1]) + widths[at] > _room():
            parts.append([0])
        parts[-1].append(at)

    def padded(text: str, at: int) -> str:
        gap = " " * (widths[at] - _width(text))
        return text + gap if head[at] in left else gap + text

    return "\n\n".join(
        "\n".join("  ".join(padded(line[at], at) for at in part).rstrip() for line in cells) for part in parts
    )


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return figure(value, 4)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else printable(str(value))


class _Input(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def notes(self) -> Sequence[str]: ...


def introduction(summary: _Input, groups: Sequence[GroupScaling] = ()) -> list[str]:
    size = f"{summary.rows:,} rows by {summary.n_features:,} features"
    if len(groups) == 1 and groups[0].name in ("scalars", "features"):  # Nobody chose these names.
        size += f", scale {groups[0].scale}"
    elif groups:
        each = [
            f"{g.name} ({g.columns:,} columns, scale {g.scale}, {g.share:.0%} of the variance)"
            for g in groups
        ]
        size += f": {and_more(each)}"
    return [printable(line) for line in (f"{size}.", *summary.notes)]


def _kinds(summary: Concluded) -> str:
    """A line for each cluster. The words at its end are cut to the terminal's width."""
    kinds = kinds_of(summary)
    shown = kinds[:_MOST_KINDS]
    columns: dict[str, list[Any]] = {"cluster": [k.cluster for k in shown], "rows": [k.size for k in shown]}
    if any(kind.name for kind in shown):
        columns["class"] = [kind.name for kind in shown]
    if any(kind.seriousness is not None for kind in shown):
        columns["serious"] = [percent(kind.seriousness) for kind in shown]
    words = ["stands out by; leading cause" if summary.causes else "stands out by"]
    for kind in shown:
        traits = ", ".join(trait.words for trait in kind.traits[: 1 if kind.causes else 3])
        words.append("; ".join(filter(None, [traits, *(cause.lead for cause in kind.causes[:1])])))
    figures = table(list(columns), list(zip(*columns.values(), strict=True)), left=["class"]).split("\n")
    indent = max(map(_width, figures)) + 2
    lines = [
        (line + " " * (indent - _width(line)) + _cut(printable(text), _room() - indent)).rstrip()
        for line, text in zip(figures, [*words, *[""] * len(figures)], strict=False)
    ]
    if rest := len(kinds) - len(shown):
        lines.append(f"and {counted(rest, 'more cluster')}; the report and --json have them all.")
    return "\n".join(lines)


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[: max(room - 1, 0)] + "…"


def _found(summary: Concluded) -> list[str]:
    first, *rest = map(printable, summary.findings or [""])
    return [first, "", _kinds(summary), "", *rest]


def _choice(summary: RunSummary) -> list[str]:
    """A sweep ends with its best values of k and the indices that chose among them."""
    names = sorted(summary.indices, key=lambda name: name not in VOTERS)[:_MOST_INDICES]
    names = [name for name in summary.indices if name in names]
    if len(summary.sweep) == 1 or summary.separation:
        scores = [
            f"{INDICES[name].title if name in INDICES else name} {summary.indices[name]}" for name in names
        ]
        return [", ".join(scores) + "."] if scores else []
    best = (summary.k, *summary.runners_up)
    shown = [line for line in summary.sweep if len(summary.sweep) <= _MOST_KS or line.k in best]
    lines = [
        [
            f"* {line.k}" if line.k == summary.k else line.k,
            line.inertia,
            *(line.indices[name] for name in names),
        ]
        for line in shown
    ]
    verdict = f"* k = {summary.k}: {summary.rule}."
    if len(shown) < len(summary.sweep):
        verdict += f" The report has all {len(summary.sweep)} values of k."
    return [
        "",
        " ".join([verdict, *_legend([line.indices[name] for line in shown for name in names])]),
        table(["k", "inertia", *names], lines),
    ]


def _legend(scores: Sequence[Score]) -> list[str]:
    meanings = {
        "estimate": "± marks an estimate and its 95% interval.",
        "bounds": "A range is certain bounds.",
    }
    return [text for kind, text in meanings.items() if any(score.kind == kind for score in scores)]


def _report_in(out: Any) -> str:
    return printable(f"The whole report is {public_name(str(out)).rstrip('/')}/report.html.")


def of_run(summary: RunSummary, out: Any) -> str:
    return "\n".join(
        [*_found(summary), _report_in(out), "", *introduction(summary, summary.groups), *_choice(summary)]
    )


def of_prediction(summary: Concluded, out: Any) -> str:
    return "\n".join([*_found(summary), _report_in(out), "", *introduction(summary)])


def of_labelling(summary: Concluded) -> str:
    done = summary.labelling
    opening = [f"Added {done.added:,} labels, and wrote report.html again.", *done.notes] if done else []
    return "\n".join([*map(printable, [*opening, "", *summary.findings]), *_classes(summary)])


def _classes(summary: Concluded) -> list[str]:
    if not (results := summary.classification):
        return []
    scores = {line.class_: line for line in results.held_out.classes} if results.held_out else {}
    head = ["class", "labels", "predicted", *(["recall", "precision"] if scores else [])]
    lines = []
    for line in sorted(results.classes, key=lambda line: (not line.serious, -line.predicted))[:_MOST_KINDS]:
        score = scores.get(line.class_)
        shares = [percent(score.recall), percent(score.precision)] if score else [None, None]
        lines.append([line.class_, line.labels, line.predicted, *shares][: len(head)])
    rest = len(results.classes) - len(lines)
    more = [f"and {counted(rest, 'more class', 'more classes')}."] if rest else []
    return ["", table(head, lines, left=["class"]), *more]


def of_scores(summary: ScoreSummary) -> str:
    head = [name for name, value in vars(summary.clusters[0]).items() if value is not None]
    clusters = table(
        head, [[getattr(line, name) for name in head] for line in summary.clusters[:_MOST_SCORED]]
    )
    if (rest := len(summary.clusters) - _MOST_SCORED) > 0:
        clusters += f"\nand {counted(rest, 'more cluster')}; --json lists them all."
    scores = table(["index", "value", "kind"], [[name, s, s.kind] for name, s in summary.indices.items()])
    notes = [f"{name}: {score.note}" for name, score in summary.indices.items() if score.note]
    return "\n".join([*introduction(summary, summary.groups), "", clusters, "", scores, *notes])


def of_store(summary: StoreSummary) -> str:
    return "\n".join([f"Wrote {printable(summary.store)}.", *introduction(summary)])
