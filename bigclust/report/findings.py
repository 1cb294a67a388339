"""What a summary amounts to, in plain words."""

from collections.abc import Iterator, Sequence
from typing import Any

from bigclust.classes.subclusters import UNFAMILIAR_SHARE
from bigclust.text import and_more, counted, figure, percent

Summary = dict[str, Any]
_YARDSTICKS = {
    "svm": "an SVM",
    "nearest_neighbour": "the nearest neighbour",
    "largest_class": "always the largest class",
}
_LARGE_MOVE = 0.25  # of a cluster's spread


def of_run(summary: Summary) -> list[str]:
    parts = (_clusters, _classes, _seriousness, _moves, _strays, _next_step)
    return [sentence for part in parts for sentence in part(summary)]


def _clusters(summary: Summary) -> Iterator[str]:
    sizes = [line["size"] for line in summary["clusters"]]
    text = f"The {sum(sizes):,} rows form {counted(len(sizes), 'cluster')}"
    text += f", with {min(sizes):,} to {max(sizes):,} rows each." if len(sizes) > 1 else "."
    if (value := summary["indices"].get("silhouette", {}).get("value")) is not None:
        verdict = "are well apart" if value > 0.5 else "touch" if value > 0.25 else "overlap a good deal"
        text += f" They {verdict} (silhouette {value:.2f})."
    yield text


def _classes(summary: Summary) -> Iterator[str]:
    if not (results := summary["classification"]):
        return
    labels = counted(results["labels"], "labelled row")
    votes, column = f"The {labels}", results["holdout_by"]
    if held := results["held_out"]:
        known = held["baselines"]
        others = [f"{name} {percent(known[key])}" for key, name in _YARDSTICKS.items() if key in known]
        apart = f", with each {column} on one side" if column else ""
        yield (
            f"{votes} get {percent(held['accuracy'])} of held-out rows right{apart}. "
            f"For comparison: {', '.join(others)}."
        )
        if results["from_expert"] > results["labels"] / 2:
            yield "Reviewed rows are no random sample, so the accuracy on all rows may differ from this."
    else:
        cause = f"values of {column}" if column else "rows"
        yield f"{votes} give the classes. Too few {cause} are labelled to measure the accuracy."
    if never := results["never_predicted"]:
        yield f"These classes win no vote, and are never predicted: {and_more(never, 12)}."
    if unknown := results["unknown"]:
        yield f"The class of {counted(unknown, 'row')} is unknown, because their cluster has no label."


def _seriousness(summary: Summary) -> Iterator[str]:
    clusters = [line for line in summary["clusters"] if line.get("seriousness") is not None]
    if clusters:
        clusters.sort(key=lambda line: -line["seriousness"])
        worst = [f"cluster {line['cluster']} ({percent(line['seriousness'])})" for line in clusters[:3]]
        expected = sum(line["seriousness"] * line["size"] for line in clusters)
        yield f"About {expected:,.0f} rows are serious. The chance is highest in {', '.join(worst)}."


def _moves(summary: Summary) -> Iterator[str]:
    if not (moves := summary["moves"]):
        return
    far = sorted(
        (line for line in moves["clusters"] if (line.get("moved") or 0) > _LARGE_MOVE),
        key=lambda line: -line["moved"],
    )
    reassigned = percent(moves["reassigned"])
    yield f"The earlier run's centres would put about {reassigned} of these rows in another cluster."
    lines = [
        f"cluster {line['cluster']} by {line['moved']:.1f} times its spread, mostly in {line['mostly_in']}"
        for line in far
    ]
    yield (
        f"Centres that moved: {and_more(lines, 5)}."
        if far
        else "No centre moved by over a quarter of its cluster's spread."
    )
    yield from _shifts(moves["clusters"], moves["columns"])


def _shifts(clusters: Sequence[Summary], columns: Sequence[Summary]) -> Iterator[str]:
    shifted = sorted(
        (c for c in clusters if c["shifted"]), key=lambda c: -abs(c["share"] - c["share_before"])
    )
    shares = [
        f"cluster {c['cluster']} from {percent(c['share_before'])} to {percent(c['share'])}" for c in shifted
    ]
    yield (
        f"Shares that shifted: {and_more(shares, 5)}."
        if shares
        else "No cluster's share has clearly shifted."
    )
    changed = [line for line in columns if line["shifted"]]
    for line in changed[:5]:
        now, then = (
            "{1} (90% from {0} to {2})".format(*map(figure, line[when])) for when in ("after", "before")
        )
        yield f"The distribution of {line['column']} has shifted: its median is {now}, and was {then}."
    if changed[5:]:
        yield f"These columns have shifted too: {and_more([line['column'] for line in changed[5:]], 20)}."
    yield (
        "If a column's unit or sensor has changed, do not trust these results."
        if changed
        else "No column has clearly shifted."
    )


def _strays(summary: Summary) -> Iterator[str]:
    if groups := summary["far_groups"]:
        lines = [f"{group['size']:,} rows such as {group['members'][0]['id']}" for group in groups]
        yield f"Small groups that lie far away, without a cluster of their own: {and_more(lines, 3)}."


def _next_step(summary: Summary) -> Iterator[str]:
    if count := summary["review"]["rows"]:
        rows, file = counted(count, "row"), summary["review"]["file"]
        yield f"Next: fill in the labels of the {rows} in {file}, and pass it to 'bigclust label'."


def of_prediction(summary: Summary) -> list[str]:
    count, usable = summary["unfamiliar"], max(1, summary["rows"] - summary["rows_skipped"])
    sentences = [
        f"Unlike anything in their cluster: {counted(count, 'row')} ({percent(count / usable)}). "
        f"Among rows like the run's, expect about {UNFAMILIAR_SHARE:.0%}."
    ]
    if classes := sorted(summary.get("classes", ()), key=lambda line: -line["predicted"]):
        sentences.append(
            "Predicted classes: "
            + and_more([f"{c['class']} ({c['predicted']:,})" for c in classes], 10)
            + "."
        )
    return [*sentences, *_seriousness(summary), *_shifts(summary["clusters"], summary["columns"])]
