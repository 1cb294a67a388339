"""What follows from the labels: the votes, the rows to review next, and the report."""

import hashlib
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bigclust.api.options import RunOptions
from bigclust.classes.holdout import YARDSTICK_ROWS, cross_validate, yardsticks
from bigclust.classes.picks import Drawn
from bigclust.classes.review import worth_labelling
from bigclust.classes.serious import serious_classes
from bigclust.classes.subclusters import divide
from bigclust.classes.survey import Ballots
from bigclust.classes.vote import FOLDS, chances, deal, supported_vote, vote
from bigclust.data import storage
from bigclust.data.locations import public_name
from bigclust.data.model import Model
from bigclust.data.source import is_path
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import joined
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.methods.catalogue import labelling_of
from bigclust.options import Names
from bigclust.records import parse, plain
from bigclust.report.findings import of_run
from bigclust.retrieval.lookup import entries_at
from bigclust.runs import expert
from bigclust.runs.evidence import TRIAGE, Evidence, row_column
from bigclust.runs.folder import Folder
from bigclust.runs.job import FEATURES, MODEL, ROWS
from bigclust.runs.previous import PreviousRun
from bigclust.runs.row_isolation import write_row_isolation
from bigclust.runs.rows_store import writing_rows
from bigclust.runs.run_summary import Clustered, RunSummary
from bigclust.runs.surveying import Voting, column_names, survey_of, write_and_survey
from bigclust.runs.votes import VOTES, Decisions
from bigclust.validity.evaluate import EXTERNAL, study_options

REPORT = "report.html"
OUTPUTS = (ROWS, MODEL, FEATURES, TRIAGE, VOTES, REPORT)
MOST_CELLS = 1 << 20  # subclusters times classes
MOST_CLASSES = 1000
_BY_VOTE = ("class", "share", "labels", "seriousness")
# Only the chosen k's clusters are kept, so a sweep's indices cannot follow later labels.
_TRUTH_ALONE = "on the labels of --truth alone, without those that `bigclust label` added or corrected"


def most_classes(evidence: Evidence) -> int:
    return min(MOST_CLASSES, MOST_CELLS // len(evidence.sizes))


def keeping_holdout_column(options: RunOptions) -> RunOptions:
    return replace(
        options,
        by=Voting(holdout_by=options.holdout_by).keeping_its_column(options.part(Reading), options.X).by,
    )


def conclude_run(
    folder: Folder,
    options: RunOptions,
    dataset: Dataset,
    rows: Rows,
    model: Model,
    sample: Drawn,
    rate: float,
    clustered: Clustered,
    previous: PreviousRun | None,
) -> RunSummary:
    """The run's last read, which writes its rows, and all that follows from it."""
    voting, seed = options.part(Voting), options.seed
    truth, holdout_by = voting.truth(rows), voting.column(dataset)
    labelling = labelling_of(model, rows.dtype)
    parts = divide(sample.values, labelling.labels(sample.as_block()), model.centres, seed)
    survey = survey_of(rows, labelling, parts, seed=seed, truth=truth, holdout_by=holdout_by)
    study = study_options(options.exact, options.n_neighbors, seed, options.precision)
    with writing_rows(folder, dataset) as group:
        evidence, found = write_and_survey(group, rows, dataset, survey, rate)
        extras = write_row_isolation(group, rows, labelling, study) if options.row_isolation else {}
    model.save(folder.claim(MODEL))
    evidence.save(folder.claim(TRIAGE))
    id = dataset.ids and dataset.ids[0]
    same_rows = [folder.identity["data"], dataset.source.n_rows, id, options.key, options.sample and seed]
    summary = {
        **clustered,
        "name": Path(public_name(str(options.X))).name if is_path(options.X) else None,
        "id": id,
        "data_digest": hashlib.sha256(json.dumps(same_rows).encode()).hexdigest(),
        "serious": options.serious or (previous.summary.serious if previous else ()),
        "holdout_by": options.holdout_by,
        **found,
        **extras,
        "moves": previous and previous.moves(model, evidence, column_names(rows)),
        "notes": [*clustered.notes, *found["notes"]],
        "passes": clustered.passes + rows.reads,
    }
    if holdout_by is not None and truth is None:
        summary["notes"].append("No row has a class yet, so --holdout-by is kept for `bigclust label`.")
    summary, files = conclude(folder, summary, evidence, model)
    for name, content in files.items():
        storage.write_bytes(folder.claim(name), content)
    return parse(RunSummary, summary)


@dataclass(frozen=True)
class _Poll:
    """The truth's ballots with the expert's, which replace them where a row has both."""

    classes: list[str]
    ballots: Ballots
    kept_classes: np.ndarray
    by_expert: np.ndarray  # which kept rows

    @classmethod
    def of(cls, folder: Folder, evidence: Evidence, labels: Mapping[int, expert.Label]) -> "_Poll":
        known, kept = evidence.classes.tolist(), evidence.kept
        classes = [*known, *sorted({each.label for each in labels.values()} - set(known))]
        ballots, kept_classes = [evidence.ballots], kept.classes.copy()
        rows = np.array(sorted(labels), np.int64)
        if labels:
            codes = {name: code for code, name in enumerate(classes)}
            new = np.array([codes[labels[row].label] for row in rows])
            places, lots = (entries_at(row_column(folder, name), rows) for name in ("subcluster", "lot"))
            old = entries_at(row_column(folder, "known_class"), rows) if known else np.full(len(rows), -1)
            for own, count in ((new, 1), (old, -1)):
                cast = (places >= 0) & (own >= 0)
                ballots.append(Ballots(places[cast], own[cast], lots[cast], np.full(cast.sum(), count)))
            kept_classes[np.isin(kept.rows, rows)] = new[np.isin(rows, kept.rows)]
        return cls(classes, joined(ballots), kept_classes, np.isin(kept.rows, rows))


def conclude(
    folder: Folder,
    summary: dict[str, Any],
    evidence: Evidence,
    model: Model,
    is_untouched: Callable[[str], bool] = lambda name: False,
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The summary with the votes' results, and the files that go with it. A review file that is in the
    folder is replaced only if it `is_untouched`."""
    from bigclust.report.page import render

    rounds = expert.read_rounds(folder / expert.LABELS)
    labels = expert.in_force(rounds, summary["data_digest"])
    poll, files = _Poll.of(folder, evidence, labels), {}
    n_places, n_classes = len(evidence.sizes), len(poll.classes)
    clusters = [{name: line[name] for name in line if name not in _BY_VOTE} for line in summary["clusters"]]
    counts, decisions, results, remarks = np.zeros((n_places, 1), np.int64), None, None, []
    if n_classes > most_classes(evidence):
        remarks.append(
            f"There are no votes: {n_classes:,} classes are more than the limit of "
            f"{most_classes(evidence):,}."
        )
    elif poll.ballots.counts.sum():
        counts, decisions, results = _classify(evidence, poll, summary["serious"], clusters)
        results |= {"from_expert": len(labels), "holdout_by": summary["holdout_by"]}
        files[VOTES] = decisions.to_bytes()
    if absent := serious_classes(summary["serious"], poll.classes)[1]:
        remarks.append(
            f"No row is labelled {', '.join(map(repr, absent))} yet, so --serious cannot count it."
        )
    if rounds and not labels:
        remarks.append(
            f"{expert.LABELS} holds labels that were given for other data. If the ids mean the same rows, "
            f"pass that file to `bigclust label`."
        )
    if labels and (scored := [name for name in summary["indices"] if name in EXTERNAL]):
        remarks.append(f"The indices that use known classes are computed {_TRUTH_ALONE}.")
        noted = {name: summary["indices"][name] | {"note": _TRUTH_ALONE} for name in scored}
        summary = summary | {"indices": summary["indices"] | noted}
    content, count = _review(evidence, poll, counts, decisions, summary["id"])
    names = itertools.chain(["review.csv"], (f"review-{number}.csv" for number in itertools.count(2)))
    name = next(
        n for n in names if not folder.has(n) or is_untouched(n) or storage.read_bytes(folder / n) == content
    )
    summary = summary | {
        "clusters": clusters,
        "classification": results,
        "review": {"file": name, "rows": count},
    }
    summary = plain(summary)
    summary["findings"] = [*of_run(summary), *remarks]
    decided = decisions.winners[evidence.sample.subclusters] if decisions else None
    page = render(summary, evidence.sample, decided, model.arrays.get("linkage"))
    return summary, files | {name: content, REPORT: page.encode()}


def _classify(
    evidence: Evidence, poll: _Poll, wanted: Names, clusters: list[dict[str, Any]]
) -> tuple[np.ndarray, Decisions, dict[str, Any]]:
    """Also adds each cluster's own vote to its line."""
    ballots, classes, levels, sizes = poll.ballots, poll.classes, evidence.subclusters.levels, evidence.sizes
    fold_of_lot = deal(ballots.lots, ballots.counts)
    folds = np.zeros((FOLDS, len(sizes), len(classes)), np.int64)
    np.add.at(folds, (fold_of_lot[ballots.lots], ballots.subclusters, ballots.classes), ballots.counts)
    named = serious_classes(wanted, classes)[0]
    counts, serious = folds.sum(axis=0), np.array([name in named for name in classes])
    votes, whole = supported_vote(folds, levels), vote(counts, levels[:1])
    seriousness = chances(counts, levels[: votes.level + 1], serious) if named else None
    first, labelled = np.searchsorted(levels[0], np.arange(levels[0, -1] + 1)), counts.sum(axis=1)
    decisions = Decisions(classes, votes.winners, votes.shares, seriousness)
    names = Decisions(classes, whole.winners, whole.shares, None).names()
    decisions.describe(clusters, levels[0], sizes)
    in_cluster = np.bincount(levels[0], labelled).astype(int)
    for line in clusters:
        at = first[line["cluster"]]
        line |= {"labels": in_cluster[line["cluster"]], "class": names[at], "share": whole.shares[at]}
    held_out = cross_validate(folds, levels, classes, serious)
    if held_out:
        usable = np.flatnonzero((poll.kept_classes >= 0) & (evidence.by_chance | poll.by_expert))
        usable = usable[np.linspace(0, len(usable) - 1, min(len(usable), YARDSTICK_ROWS)).astype(int)]
        kept = evidence.kept[usable]
        held_out["yardsticks"] |= yardsticks(kept.values, poll.kept_classes[usable], fold_of_lot[kept.lots])
    predicted = decisions.predicted(sizes)
    results = {
        "labels": counts.sum(),
        "subclusters": levels[votes.level, -1] + 1,
        "classes": [
            {"class": name, "serious": is_serious, "labels": count, "predicted": rows}
            for name, is_serious, count, rows in zip(
                classes, serious, counts.sum(axis=0), predicted, strict=False
            )
        ],
        "unknown": predicted[-1],
        "never_predicted": [
            name
            for name, rows, n in zip(classes, predicted, counts.sum(axis=0), strict=False)
            if n and not rows
        ],
        "held_out": held_out,
    }
    return counts, decisions, results


def _review(
    evidence: Evidence, poll: _Poll, counts: np.ndarray, decisions: Decisions | None, id_name: str | None
) -> tuple[bytes, int]:
    unlabelled = evidence.kept[poll.kept_classes < 0]
    picks, stands_for = worth_labelling(unlabelled, evidence.subclusters, evidence.sizes, counts)
    places = np.searchsorted(evidence.kept.rows, picks.rows)
    columns: dict[str, Any] = {"cluster": picks.clusters, "stands_for": stands_for}
    if decisions:
        columns["predicted_class"] = decisions.names()[picks.subclusters].tolist()
    if len(evidence.files):
        columns["image"] = evidence.files[places].tolist()
    return expert.review_file(id_name, picks.rows, evidence.ids[places].tolist(), columns), len(picks)
