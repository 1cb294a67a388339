"""The tables of the results, which the terminal and notebooks both show."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from bigclust.report.kinds import Kind, classes_of
from bigclust.retrieval.figures import Figures
from bigclust.runs.summaries.retrieval_summary import ComparisonSummary, SearchSummary
from bigclust.runs.summaries.run_summary import FolderSummary
from bigclust.selection.summary import SweepLine
from bigclust.text import figure, percent, printable
from bigclust.validity.score import ClusterLine, Score

ROUND_SHOWN = 15  # of feedback
_FIGURES = ("accuracy", "precision", "avg precision", "recall", "no feedback")


class ResultTable(NamedTuple):
    head: Sequence[str]
    lines: Sequence[Sequence[object]]
    left: Collection[str] = ()  # the columns that are aligned to the left


def cell(value: object) -> str:
    if isinstance(value, float):
        return figure(value, 4)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else printable(str(value))


def _of_columns(columns: Mapping[str, Sequence[object]], left: Collection[str] = ()) -> ResultTable:
    """Without the columns that are empty."""
    filled = {name: cells for name, cells in columns.items() if any(each is not None for each in cells)}
    return ResultTable(list(filled), list(zip(*filled.values(), strict=True)), left)


def _percent(share: float | None) -> str | None:
    return None if share is None else percent(share)


def of_kinds(kinds: Sequence[Kind]) -> ResultTable:
    columns: dict[str, Sequence[object]] = {
        "cluster": [kind.cluster for kind in kinds],
        "rows": [kind.size for kind in kinds],
        "class": [kind.name for kind in kinds],
        "serious": [_percent(kind.seriousness) for kind in kinds],
    }
    return _of_columns(columns, ["class"])


def of_classes(summary: FolderSummary) -> ResultTable:
    """The serious ones first, and then the largest."""
    assert summary.classification
    kinds, held = classes_of(summary), summary.classification.held_out
    labels = {line.class_: line.labels for line in summary.classification.classes}
    by_name = {line.class_: line for line in held.classes} if held else {}
    scores = [by_name.get(kind.name or "") for kind in kinds]
    columns: dict[str, Sequence[object]] = {
        "class": [kind.name for kind in kinds],
        "labels": [labels[kind.name or ""] for kind in kinds],
        "predicted": [kind.size for kind in kinds],
        "recall": [score and percent(score.recall) for score in scores],
        "precision": [score and percent(score.precision) for score in scores],
    }
    return _of_columns(columns, ["class"])


def of_clusters(lines: Sequence[ClusterLine]) -> ResultTable:
    return _of_columns({name: [getattr(line, name) for line in lines] for name in vars(lines[0])})


def of_indices(indices: Mapping[str, Score]) -> ResultTable:
    lines = [[name, score, score.kind] for name, score in indices.items()]
    return ResultTable(["index", "value", "kind"], lines, ["index", "kind"])


def of_sweep(lines: Sequence[SweepLine], chosen: int, names: Sequence[str]) -> ResultTable:
    cells = [
        [f"* {line.k}" if line.k == chosen else line.k, line.inertia, *(line.indices[name] for name in names)]
        for line in lines
    ]
    return ResultTable(["k", "inertia", *names], cells)


def of_hits(summary: SearchSummary) -> ResultTable:
    def one_line(value: object) -> object:
        """Row numbers go without separators, so that they can be pasted after --like."""
        return value if value is None or isinstance(value, float) else str(value).replace("\n", "\\n")

    hits, twin = summary["results"], "row" if summary.id_column else "id"
    head = [name for name in (hits[0] if hits else ()) if name != twin]
    return ResultTable(head, [[one_line(hit[name]) for name in head] for hit in hits])


def of_feature_sets(summary: ComparisonSummary) -> ResultTable:
    sets = sorted((summary.groups | summary.combinations).items(), key=lambda pair: len(pair[1].groups))
    lines = [
        [
            f"* {name}" if list(own.groups) == summary.smallest_sufficient else name,
            *_figures(own, own.errors),
            own.easiest,
            own.hardest,
        ]
        for name, own in sets
    ]
    return ResultTable(["groups", *_FIGURES, "easiest", "hardest"], lines)


def of_retrieved_classes(summary: ComparisonSummary) -> ResultTable:
    """With all the feature groups, the hardest class first."""
    classes = sorted(
        summary.groups["all"].classes.items(),
        key=lambda pair: 0 if math.isnan(pair[1].average_precision) else pair[1].average_precision,
    )
    return ResultTable(
        ["class", "rows", *_FIGURES], [[name, own.rows, *_figures(own)] for name, own in classes]
    )


def _figures(figures: Figures, errors: Figures | None = None) -> list[str]:
    def shown(own: Figures) -> list[float]:
        recalls = own.recall[ROUND_SHOWN - 1], own.recall_without_feedback[ROUND_SHOWN - 1]
        return [own.accuracy, own.precision, own.average_precision, *recalls]

    return [
        "-" if math.isnan(value) else f"{value:.3f}±{error:.3f}" if error > 0 else f"{value:.3f}"
        for value, error in zip(shown(figures), shown(errors) if errors else [0] * len(_FIGURES), strict=True)
    ]
