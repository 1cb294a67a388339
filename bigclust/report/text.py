"""Summaries as text for a terminal. That of a run fits one screen, and begins with what was found."""

import shlex
import shutil
import unicodedata
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any, Protocol

from bigclust.data.locations import public_name
from bigclust.preprocessing.scaling import GroupScaling
from bigclust.report.findings import next_step
from bigclust.report.kinds import kinds_of
from bigclust.runs.summaries.run_summary import FolderSummary, RunSummary
from bigclust.runs.summaries.summary import ScoreSummary, StoreSummary
from bigclust.text import and_more, counted, figure, percent, printable
from bigclust.validity.indices import INDICES
from bigclust.validity.score import Score

_SCREEN_LINES, _SCREEN_WIDTH = 40, 100  # a laptop's terminal
_MOST_KINDS, _LEAST_KINDS, _MOST_KS = 16, 6, 5  # lines that leave room for the findings
_FIRST_INDICES = ("davies_bouldin", "dunn", "c_index", "isolation")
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


def _kinds(summary: FolderSummary, most: int) -> str:
    """A line for each cluster. The words at its end are cut to the terminal's width."""
    kinds = kinds_of(summary)
    shown = kinds[:most]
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
    if _width(text) <= room:
        return text
    return text[: sum(end < room for end in accumulate(map(_width, text)))] + "…"


def _findings(summary: FolderSummary, out: Any) -> list[str]:
    """The stored ones cannot name the folder, as it may move. Here the next step does."""
    found = [line for line in summary.findings if not line.startswith("Next: ")]
    return [printable(line) for line in (*found, *next_step(summary, shlex.quote(public_name(str(out)))))]


def _one_screen(
    summary: FolderSummary, out: Any, groups: Sequence[GroupScaling], ending: Sequence[str]
) -> str:
    """If it is too long, the longest notes are cut to a line, and then fewer clusters are listed."""
    width = min(_room(), _SCREEN_WIDTH)
    first, *rest = _findings(summary, out) or [""]
    size, *notes = introduction(summary, groups)
    report = printable(f"The whole report is {public_name(str(out)).rstrip('/')}/report.html.")

    def joined(most: int) -> str:
        return "\n".join([first, "", _kinds(summary, most), "", *rest, report, "", size, *notes, *ending])

    def surplus() -> int:
        lines = joined(_MOST_KINDS).split("\n")
        return sum(max(1, -(-_width(line) // width)) for line in lines) - _SCREEN_LINES

    if surplus() <= 0:
        return joined(_MOST_KINDS)
    report += " It has the notes in full."
    for at in sorted(range(len(notes)), key=lambda at: -len(notes[at])):
        notes[at] = _cut(notes[at], width)
        if surplus() <= 0:
            return joined(_MOST_KINDS)
    listed = min(_MOST_KINDS, sum(line.size > 0 for line in summary.clusters))
    return joined(max(_LEAST_KINDS, listed - surplus() - 1))  # One more line says how many are left.


def _choice(summary: RunSummary) -> list[str]:
    """Four indices. A sweep has them for its best values of k."""
    names = sorted(summary.indices, key=lambda name: name not in _FIRST_INDICES)[: len(_FIRST_INDICES)]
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


def of_run(summary: RunSummary, out: Any) -> str:
    return _one_screen(summary, out, summary.groups, _choice(summary))


def of_prediction(summary: FolderSummary, out: Any) -> str:
    return _one_screen(summary, out, (), ())


def of_labelling(summary: FolderSummary, out: Any) -> str:
    done = summary.labelling
    opening = [f"Added {done.added:,} labels, and wrote report.html again.", *done.notes] if done else []
    return "\n".join([*map(printable, opening), "", *_findings(summary, out), *_classes(summary)])


def _classes(summary: FolderSummary) -> list[str]:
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
