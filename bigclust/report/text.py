"""Summaries as text for people."""

import math
import shutil
from collections.abc import Sequence
from typing import Any

from bigclust.data.locations import public_name
from bigclust.text import printable

_MOST_CLUSTERS_SHOWN = 40
_ENDLESS = 1_000_000  # the width of a file or pipe


def table(head: Sequence[str], lines: Sequence[Sequence[Any]]) -> str:
    """A table wider than the terminal goes on below, with its first column again."""
    cells = [[_cell(value) for value in line] for line in (head, *lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room, parts = shutil.get_terminal_size(fallback=(_ENDLESS, 0)).columns, [[0]]
    for at in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[each] + 2 for each in parts[-1]) + widths[at] > room:
            parts.append([0])
        parts[-1].append(at)
    return "\n\n".join(
        "\n".join("  ".join(line[at].rjust(widths[at]) for at in part) for line in cells) for part in parts
    )


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return _score(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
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
        error = max(high - value, value - low)
        digits = min(max(3, -math.floor(math.log10(error))), 6) if error else 3
        return f"{value:.{digits}f}±{error:.{digits}f}"
    return "inf" if value is None else _cell(value)


def introduction(summary: dict[str, Any]) -> list[str]:
    size, groups = (
        f"{summary['rows']:,} rows by {summary['n_features']:,} features",
        summary.get("groups", ()),
    )
    if len(groups) == 1 and groups[0]["name"] in ("scalars", "features"):  # Nobody chose these names.
        size, groups = f"{size}, scale {groups[0]['scale']}", ()
    lines = [f"{size}."]
    for group in groups:
        share = f", {group['share']:.0%} of the variance" if len(groups) > 1 else ""
        lines.append(f"Group {group['name']}: {group['columns']:,} columns, scale {group['scale']}{share}.")
    return [printable(line) for line in (*lines, *summary["notes"])]


def _clusters(summary: dict[str, Any]) -> str:
    clusters = sorted(summary["clusters"], key=lambda line: -(line.get("seriousness") or 0))
    rest = len(clusters) - _MOST_CLUSTERS_SHOWN
    head = list(clusters[0])
    shown = table(head, [[each.get(name) for name in head] for each in clusters[:_MOST_CLUSTERS_SHOWN]])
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


def of_run(summary: dict[str, Any], out: Any) -> str:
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
        printable(f"The whole report is {public_name(str(out)).rstrip('/')}/report.html."),
        *_classes(summary),
    ]
    return "\n".join([*opening, "", _clusters(summary), "", verdict, table(["k", "inertia", *names], lines)])


def of_scores(summary: dict[str, Any]) -> str:
    scores = summary["indices"]
    shown = table(["index", "value", "kind"], [[name, s, s["kind"]] for name, s in scores.items()])
    notes = [f"{name}: {score['note']}" for name, score in scores.items() if score["note"]]
    return "\n".join([*introduction(summary), "", _clusters(summary), "", shown, *notes])


def of_prediction(summary: dict[str, Any]) -> str:
    return "\n".join([*introduction(summary), *_findings(summary), "", _clusters(summary)])


def of_store(summary: dict[str, Any]) -> str:
    return "\n".join([f"Wrote {printable(summary['store'])}.", *introduction(summary)])
