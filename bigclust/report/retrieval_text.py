"""The results of `search` and `compare` as text for people."""

from typing import Any

from bigclust.report import text
from bigclust.text import printable

_ROUND_SHOWN, _MOST_CLASSES_SHOWN = 15, 40


def of_search(summary: dict[str, Any]) -> str:
    lines = [{name: _one_line(value) for name, value in line.items()} for line in summary["results"]]
    head = [name for name in (lines[0] if lines else ()) if name != ("row" if summary["id_column"] else "id")]
    table = (
        text.table(head, [[line[name] for name in head] for line in lines]) if lines else "No row is left."
    )
    return "\n".join([*text.introduction(summary), "", table])


def _one_line(value: Any) -> Any:
    """Row numbers go without separators, so that they can be pasted after --like."""
    return value if value is None or isinstance(value, float) else str(value).replace("\n", "\\n")


def of_comparison(summary: dict[str, Any]) -> str:
    whole, smallest = summary["groups"]["all"], summary["smallest_sufficient"]
    sets = sorted((summary["groups"] | summary["combinations"]).items(), key=lambda s: len(s[1]["groups"]))
    head = ["accuracy", "precision", "average precision", "recall", "without feedback"]
    by_set = [
        [f"{'*' * (own['groups'] == smallest)} {name}", *_figures(own), own["easiest"], own["hardest"]]
        for name, own in sets
    ]
    classes = sorted(whole["classes"].items(), key=lambda entry: entry[1]["average_precision"] or 0)
    by_class = [[name, own["rows"], *_figures(own)] for name, own in classes[:_MOST_CLASSES_SHOWN]]
    rest = len(classes) - len(by_class)
    lines = [
        *text.introduction(summary | {"groups": summary["scaling"]}),
        "",
        f"Accuracy is that of the nearest other row, and precision that of the first {summary['results']}. "
        f"Recall is after {_ROUND_SHOWN} rounds of {summary['results']}. ± is a 95% interval.",
        text.table(["groups", *head, "easiest", "hardest"], by_set),
        f"* The smallest set that is not significantly less accurate than all: {', '.join(smallest)}.",
        "",
        "With all the groups, hardest class first:",
        text.table(["class", "rows", *head], by_class),
        *[f"and {rest:,} more classes; --json lists them all."] * (rest > 0),
        "",
        f"Plots: {', '.join(summary['plots'])}." if "plots" in summary else "Pass -o FOLDER for the plots.",
    ]
    return printable("\n".join(lines))


def _figures(own: dict[str, Any]) -> list[str]:
    def cell(name: str) -> str:
        value, error = (
            figure[_ROUND_SHOWN - 1] if isinstance(figure, list) else figure
            for figure in (own[name], own.get("errors", {}).get(name))
        )
        return "-" if value is None else f"{value:.3f}" + (f"±{error:.3f}" if error else "")

    return list(
        map(cell, ["accuracy", "precision", "average_precision", "recall", "recall_without_feedback"])
    )
