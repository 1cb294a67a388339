"""A summary in plain sentences: the kinds, what is serious and new, the causes, and how far to trust it."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bigclust.causes.drift import ColumnShift
from bigclust.causes.sample import NAMES_THE_KIND
from bigclust.causes.summary import Cause
from bigclust.causes.words import to_the_minute
from bigclust.classes.summary import Baselines
from bigclust.classes.vote import UNKNOWN
from bigclust.report.traits import plain_traits
from bigclust.runs.summaries.run_summary import (
    ClassedCluster,
    ClusterMove,
    FolderSummary,
    PredictionSummary,
    RunSummary,
)
from bigclust.text import and_more, counted, figure, percent

WELL_APART, TOUCHING = 0.01, 0.05  # of two clusters' rows on the wrong side
UNSTABLE = 0.6  # Hennig (2007) does not trust a cluster whose mean Jaccard index is lower.
_CLEAR_SILHOUETTE = 0.5  # A lower one says little: in many columns it is low whatever the gaps.
_LARGE_MOVE = 0.25  # of a cluster's spread
_COVERED = 0.9  # of the rows. An accuracy that speaks for fewer must say so.
_LEADS = 3


@dataclass(frozen=True)
class Statement:
    section: str  # It links to the report's section of this name, if there is one.
    text: str


def findings_of(summary: FolderSummary) -> list[Statement]:
    parts: list[tuple[str, Callable[[FolderSummary], Iterator[str]]]] = [
        ("kinds", _kinds),
        ("classes", _classes),
        ("serious", _serious),
        ("new", _new),
        ("causes", _causes),
        ("new", _changes),
        ("trust", _accuracy),
        ("labels", _unused_labels),
        ("", next_step),
    ]
    return [Statement(section, text) for section, part in parts for text in part(summary)]


def of_run(summary: FolderSummary) -> list[str]:
    return [finding.text for finding in findings_of(summary)]


def named_baselines(baselines: Baselines) -> dict[str, float]:
    shares = {
        "an SVM": baselines.svm,
        "the nearest labelled row": baselines.nearest_neighbour,
        "each cluster's commonest label": baselines.majority_vote,
        "always the largest class": baselines.largest_class,
    }
    return {name: share for name, share in shares.items() if share is not None}


def name_of(line: ClassedCluster) -> str | None:
    return line.name or (None if line.class_ == UNKNOWN else line.class_)


def _cluster(line: ClassedCluster) -> str:
    name = name_of(line)
    return f"cluster {line.cluster}" + (f" ({name})" if name else "")


def _kinds(summary: FolderSummary) -> Iterator[str]:
    sizes = [line.size for line in summary.clusters if line.size]
    rows, clusters = counted(sum(sizes), "row"), counted(len(sizes), "cluster")
    if not isinstance(summary, RunSummary):
        some = "" if len(sizes) == summary.k else f"{len(sizes):,} of "
        verb = "falls" if sum(sizes) == 1 else "fall"
        yield f"{rows} {verb} into {some}the run's {counted(summary.k, 'cluster')}."
    elif len(sizes) == 1:
        yield f"Found {clusters} in {rows}."
    else:
        each = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
        yield f"Found {clusters} in {rows}, of {each} rows each.{_apart(summary)}"


def _classes(summary: FolderSummary) -> Iterator[str]:
    if summary.classification:
        classes = sorted(summary.classification.classes, key=lambda line: -line.predicted)
        if counts := [f"{line.class_} ({line.predicted:,})" for line in classes if line.predicted]:
            yield f"Predicted classes: {and_more(counts, 5)}."


def _apart(summary: RunSummary) -> str:
    if summary.has_structure is False:
        return " They are slices of one cloud, not kinds."
    if pairs := [line for line in summary.separation if line.nearest is not None and line.overlap >= 0]:
        worst = max(pairs, key=lambda line: line.overlap)
        close = {end for line in pairs if line.overlap >= WELL_APART for end in (line.cluster, line.nearest)}
        apart = len(pairs) - len(close)
        unstable = sum(line.stability < UNSTABLE for line in pairs)
        if unstable == len(pairs):
            return " None is stable, so take them for a rough sorting and not for kinds."
        if worst.overlap < WELL_APART:
            return f" All are well apart{f', but {unstable:,} may be due to chance' if unstable else ''}."
        verb = "touches" if worst.overlap < TOUCHING else "overlaps"
        others = f" {apart:,} of them {'is' if apart == 1 else 'are'} well apart; at" if apart > 0 else " At"
        pair = f"cluster {worst.cluster} {verb} cluster {worst.nearest}"
        return f"{others} the closest, {pair} ({percent(worst.overlap)} of their rows)."
    if (score := summary.indices.get("silhouette")) and score.kind != "undefined":
        if score.value > _CLEAR_SILHOUETTE:
            return f" They are well apart (silhouette {score.value:.2f})."
        return f" Their silhouette is {score.value:.2f}."
    return ""


def _serious(summary: FolderSummary) -> Iterator[str]:
    results = summary.classification
    if not results or results.serious_rows is None:
        return
    classes = [f"{line.class_} ({line.predicted:,})" for line in results.classes if line.serious]
    about = "" if results.exact else "about "
    yield f"Serious: {about}{counted(results.serious_rows, 'row')}, of {and_more(classes, 5)}."


def _new(summary: FolderSummary) -> Iterator[str]:
    lines = {line.cluster: line for line in summary.clusters}
    arrivals = [
        f"{_cluster(lines[cause.cluster])}, since {to_the_minute(cause.start)}"
        for cause in summary.causes
        if cause.shape == "new" and cause.cluster in lines and cause.start
    ]
    if arrivals:
        yield f"New: {and_more(arrivals, 3)}."
    if isinstance(summary, RunSummary) and summary.far_groups:
        row = "" if summary.id else "row "
        groups = [f"{group.size:,} rows such as {row}{group.members[0].id}" for group in summary.far_groups]
        yield f"Far from all others, without a cluster of their own: {and_more(groups, 2)}."
    if isinstance(summary, PredictionSummary):
        for group in summary.new_groups[:3]:
            traits = ", ".join(trait.words for trait in plain_traits(group.traits)[:2])
            name = f" ({group.name})" if group.name else ""
            rows = counted(group.size, "similar row")
            leads = [cause.lead for cause in summary.new_group_causes if cause.new_group == group.new_group]
            lead = f" It {leads[0]}." if leads else ""
            yield f"New group {group.new_group}{name}: {rows}{f' ({traits})' if traits else ''}.{lead}"
        share = summary.unfamiliar / max(1, summary.rows - summary.rows_skipped)
        yield f"Unlike anything in the run: {counted(summary.unfamiliar, 'row')} ({percent(share)})."


def _causes(summary: FolderSummary) -> Iterator[str]:
    leads = [cause for cause in summary.causes if cause.same_as_cluster is None and cause.shape != "new"]
    # One sentence for a kind, and a period before the rest, since that names a roll.
    firsts: dict[tuple[int | None, str | None], Cause] = {}
    for cause in leads:
        if (kind := (cause.cluster, cause.class_)) not in firsts or (
            cause.period and not firsts[kind].period
        ):
            firsts[kind] = cause
    lines = {line.cluster: line for line in summary.clusters}
    for cause in list(firsts.values())[:_LEADS]:
        subject = f"class {cause.class_}" if cause.cluster is None else _cluster(lines[cause.cluster])
        shares = f"{percent(cause.share)} of it, {percent(cause.others)} of the rest"
        yield f"Lead: {subject} {cause.lead} ({shares})."


def _changes(summary: FolderSummary) -> Iterator[str]:
    if isinstance(summary, PredictionSummary):
        yield from _shifts(summary.clusters, summary.columns, summary)
    if not isinstance(summary, RunSummary) or not (moves := summary.moves):
        return
    yield f"The earlier run would put about {percent(moves.reassigned)} of these rows in another cluster."
    far = sorted(
        (line for line in moves.clusters if (line.moved or 0) > _LARGE_MOVE),
        key=lambda line: -(line.moved or 0),
    )
    moved = [f"cluster {c.cluster} by {c.moved:.1f} times its spread, mostly in {c.mostly_in}" for c in far]
    yield (
        f"Centres that moved: {and_more(moved, 5)}."
        if far
        else "No centre moved by over a quarter of its cluster's spread."
    )
    if changes := moves.classes:
        yield (
            f"Of the earlier run's {counted(changes.rows, 'row')}, {'' if changes.exact else 'about '}"
            f"{changes.changed:,} now have another class: {changes.became_serious:,} became serious, and "
            f"{changes.ceased_to_be_serious:,} ceased to be."
        )
    yield from _shifts(moves.clusters, moves.columns, summary)


def _shifts(
    clusters: Sequence[ClassedCluster | ClusterMove], columns: Sequence[ColumnShift], summary: FolderSummary
) -> Iterator[str]:
    shifted = sorted(
        (c for c in clusters if c.shifted), key=lambda c: -abs((c.share or 0) - (c.share_before or 0))
    )
    names = {line.cluster: name_of(line) for line in summary.clusters}
    uses = Counter(names.values())
    names = {cluster: name for cluster, name in names.items() if name and uses[name] == 1}
    shares = [
        f"{names.get(c.cluster, f'cluster {c.cluster}')} from {percent(c.share_before)} to {percent(c.share)}"
        for c in shifted
    ]
    verdict = "No cluster's share has clearly shifted."
    if shares:
        verdict = f"Shares that shifted: {and_more(shares, 5)}."
    if not (changed := [line for line in columns if line.shifted]):
        yield f"{verdict} No column has clearly shifted."
        return
    yield verdict
    for line in changed[:5]:
        now, then = (
            "{1} (90% from {0} to {2})".format(*map(figure, when)) for when in (line.after, line.before)
        )
        yield f"The distribution of {line.column} has shifted: its median is {now}, and was {then}."
    if changed[5:]:
        yield f"These columns have shifted too: {and_more([line.column for line in changed[5:]], 20)}."
    yield "If a column's unit or sensor has changed, do not trust these results."


def _accuracy(summary: FolderSummary) -> Iterator[str]:
    if isinstance(summary, RunSummary) and summary.k > 1:
        unstable = [f"cluster {line.cluster}" for line in summary.separation if line.stability < UNSTABLE]
        if unstable:
            yield f"Another sample of the rows would group these differently: {and_more(unstable, 5)}."
    if not (results := summary.classification):
        return
    labels = counted(results.labels, "label")
    if audit := results.audit:
        low, high = map(percent, audit.interval)
        rows = f"{counted(audit.rows, 'row')} checked at random"
        yield f"The classes are right for {percent(audit.accuracy)} ({low} to {high}) of {rows}."
    if held := results.held_out:
        apart = f", with each {results.holdout_by} on one side" if results.holdout_by else ""
        name, share = max(named_baselines(held.baselines).items(), key=lambda pair: pair[1])
        tested = counted(held.rows, "held-out row") if held.rows else "held-out rows"
        text = (
            f"The class is right for {percent(held.accuracy)} of {tested}{apart} ({name}: {percent(share)})."
        )
        if held.coverage < _COVERED:
            text += f" They speak for only {percent(held.coverage)} of all rows"
            random = summary.other_reviews.get("audit")
            text += f"; label {random.file} to learn the accuracy on all." if random and random.rows else "."
        yield text
    elif len(results.classes) > 1:
        too_few = f"values of {results.holdout_by}" if results.holdout_by else "rows"
        yield f"The classes come from {labels}. Too few {too_few} are labelled to measure the accuracy."
    if results.never_predicted and isinstance(summary, RunSummary):  # One night may well lack a class.
        yield f"These classes are never predicted: {and_more(results.never_predicted, 12)}."
    if results.unknown:
        yield f"The class of {counted(results.unknown, 'row')} is unknown, as none like them has a label."
    if results.suspects:
        yield f"These rows' labels look wrong: {and_more([each.id for each in results.suspects], 3)}."


def _unused_labels(summary: FolderSummary) -> Iterator[str]:
    if isinstance(summary, RunSummary) and summary.layout and not summary.classification:
        for name in filter(NAMES_THE_KIND.fullmatch, summary.layout.kept):
            if name not in summary.layout.roles.by:
                yield f"To name the clusters from the column {name}, run with --truth {shlex.quote(name)}."
                return


def next_step(summary: FolderSummary, folder: str = "OUT") -> Iterator[str]:
    app = f"'bigclust review {folder}'"
    if isinstance(summary, PredictionSummary) and any(not group.name for group in summary.new_groups):
        yield f"Next: name the new groups with {app}."
    elif isinstance(summary, RunSummary) and all(line.name for line in summary.clusters if line.size):
        yield f"Next: classify new rows with 'bigclust predict {folder} DATA -o NEW'."
    elif (review := summary.review) and review.rows:
        task = "check the classes" if summary.classification else "name the clusters"
        yield f"Next: {task} with {app}, or in {review.file}."
