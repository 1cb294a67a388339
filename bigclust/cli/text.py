"""Summaries as text for people."""

from collections.abc import Sequence
from typing import Any

_MOST_CLUSTERS_SHOWN = 40


def printable(text: str) -> str:
    """Users' text must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def table(head: Sequence[str], lines: Sequence[Sequence[Any]]) -> str:
    cells = [[_cell(value) for value in line] for line in (head, *lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)) for line in cells
    )


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return _score(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else printable(str(value))


def _score(score: dict[str, Any]) -> str:
    low, value, high = score["low"], score["value"], score["high"]
    if score["kind"] == "undefined":
        return "undefined"
    if score["kind"] == "bounds":
        return f"[{low:.3g}, {'inf' if high is None else format(high, '.3g')}]"
    if score["kind"] == "estimate":
        return f"{value:.3f}±{max(high - value, value - low):.3f}"
    return "inf" if value is None else _cell(value)


def introduction(summary: dict[str, Any]) -> list[str]:
    lines = [f"{summary['rows']:,} rows by {summary['n_features']:,} features."]
    for group in summary.get("groups", ()):
        share = f", {group['share']:.0%} of the variance" if len(summary["groups"]) > 1 else ""
        lines.append(f"Group {group['name']}: {group['columns']:,} columns, scale {group['scale']}{share}.")
    return [printable(line) for line in (*lines, *summary["notes"])]


def _clusters(summary: dict[str, Any]) -> str:
    clusters = sorted(summary["clusters"], key=lambda line: -(line.get("seriousness") or 0))
    rest = len(clusters) - _MOST_CLUSTERS_SHOWN
    shown = table(list(clusters[0]), [list(each.values()) for each in clusters[:_MOST_CLUSTERS_SHOWN]])
    return shown + (f"\nand {rest:,} more clusters; --json lists them all." if rest > 0 else "")


def _findings(summary: dict[str, Any]) -> list[str]:
    return ["", *map(printable, summary["findings"])]


def _classes(summary: dict[str, Any]) -> list[str]:
    if not (results := summary["classification"]):
        return []
    head, held_out = ["class", "labels", "predicted"], results["held_out"]
    lines = results["classes"]
    if held_out:
        head += ["recall", "precision"]
        lines = [line | more for line, more in zip(lines, held_out["classes"], strict=True)]
    lines = sorted(lines, key=lambda line: -line["labels"])[:_MOST_CLUSTERS_SHOWN]
    return ["", table(head, [[line[name] for name in head] for line in lines])]


def of_labelling(summary: dict[str, Any]) -> str:
    added, notes = summary["labelling"]["added"], summary["labelling"]["notes"]
    opening = [f"Added {added:,} labels, and wrote report.html again.", *map(printable, notes)]
    return "\n".join([*opening, *_findings(summary), *_classes(summary)])


def of_run(summary: dict[str, Any]) -> str:
    names, sweep = list(summary["indices"]), summary["sweep"]
    lines = [
        [f"{'*' * (line['k'] == summary['k'])} {line['k']}", line["inertia"], *line["indices"].values()]
        for line in sweep
    ]
    kinds = {score["kind"] for line in sweep for score in line["indices"].values()}
    legend = ["± marks an estimate and its 95% interval."] * ("estimate" in kinds)
    legend += ["[low, high] are certain bounds."] * ("bounds" in kinds)
    others = f" Runners-up: {', '.join(map(str, summary['runners_up']))}." if summary["runners_up"] else ""
    verdict = " ".join([f"* k = {summary['k']}: {summary['rule']}.{others}", *legend])
    opening = [
        *introduction(summary),
        *_findings(summary),
        "The whole report is report.html.",
        *_classes(summary),
    ]
    return "\n".join([*opening, "", _clusters(summary), "", verdict, table(["k", "inertia", *names], lines)])


def of_scores(summary: dict[str, Any]) -> str:
    scores = summary["indices"]
    head, *lines = table(
        ["index", "value", "kind"], [[name, s, s["kind"]] for name, s in scores.items()]
    ).splitlines()
    noted = [f"{line}  {score['note']}".rstrip() for line, score in zip(lines, scores.values(), strict=True)]
    return "\n".join([*introduction(summary), "", _clusters(summary), "", head, *noted])


def of_prediction(summary: dict[str, Any]) -> str:
    return "\n".join([*introduction(summary), *_findings(summary), "", _clusters(summary)])


def of_store(summary: dict[str, Any]) -> str:
    return "\n".join([f"Wrote {printable(summary['store'])}.", *introduction(summary)])
