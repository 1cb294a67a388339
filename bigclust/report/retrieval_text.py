"""The results of `search` and `compare` as text for people."""

import math
from typing import Any

from bigclust.report import text
from bigclust.retrieval.figures import Figures
from bigclust.runs.summaries.retrieval_summary import ComparisonSummary, SearchSummary
from bigclust.text import counted, printable

_ROUND_SHOWN, _MOST_CLASSES_SHOWN = 15, 40
_HEAD = ("accuracy", "precision", "average precision", "recall", "without feedback")


def of_search(summary: SearchSummary) -> str:
    lines = [{name: _one_line(value) for name, value in line.items()} for line in summary["results"]]
    head = [name for name in (lines[0] if lines else ()) if name != ("row" if summary.id_column else "id")]
    table = (
        text.table(head, [[line[name] for name in head] for line in lines]) if lines else "No row is left."
    )
    return "\n".join([*text.introduction(summary, summary.groups), "", table])


def _one_line(value: Any) -> Any:
    """Row numbers go without separators, so that they can be pasted after --like."""
    return value if value is None or isinstance(value, float) else str(value).replace("\n", "\\n")


def of_comparison(summary: ComparisonSummary) -> str:
    smallest = summary.smallest_sufficient
    sets = sorted((summary.groups | summary.combinations).items(), key=lambda pair: len(pair[1].groups))
    by_set = [
        [
            f"* {name}" if list(own.groups) == smallest else name,
            *_cells(own, own.errors),
            own.easiest,
            own.hardest,
        ]
        for name, own in sets
    ]
    classes = sorted(
        summary.groups["all"].classes.items(),
        key=lambda pair: 0 if math.isnan(pair[1].average_precision) else pair[1].average_precision,
    )
    by_class = [[name, own.rows, *_cells(own)] for name, own in classes[:_MOST_CLASSES_SHOWN]]
    lines = [
        *text.introduction(summary, summary.scaling),
        "",
        f"Accuracy is that of the nearest other row, and precision that of the first {summary.results}. "
        f"Recall is after {_ROUND_SHOWN} rounds of {summary.results}. ± is a 95% interval.",
        text.table(["groups", *_HEAD, "easiest", "hardest"], by_set),
        f"* The smallest set that is not significantly less accurate than all: {', '.join(smallest)}.",
        "",
        "With all the groups, hardest class first:",
        text.table(["class", "rows", *_HEAD], by_class),
    ]
    if len(classes) > len(by_class):
        lines.append(f"--json lists all {counted(len(classes), 'class', 'classes')}.")
    lines += ["", f"Plots: {', '.join(summary.plots)}." if summary.plots else "Pass -o FOLDER for the plots."]
    return printable("\n".join(lines))


def _cells(figures: Figures, errors: Figures | None = None) -> list[str]:
    def shown(own: Figures) -> list[float]:
        rounds = (own.recall, own.recall_without_feedback)
        return [
            own.accuracy,
            own.precision,
            own.average_precision,
            *(each[_ROUND_SHOWN - 1] for each in rounds),
        ]

    return [
        "-" if math.isnan(value) else f"{value:.3f}±{error:.3f}" if error > 0 else f"{value:.3f}"
        for value, error in zip(shown(figures), shown(errors) if errors else [0] * len(_HEAD), strict=True)
    ]
