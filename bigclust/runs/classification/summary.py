"""What the summary says about the classes: their sizes, examples, held-out figures and suspect labels."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bigclust.classes import cross_validation
from bigclust.classes.classifier import LEAST_LABELS_TO_DOUBT, Training
from bigclust.classes.decisions import Decisions, codes_of, names_of
from bigclust.classes.labels import LabelledPoints
from bigclust.classes.subclusters import Located
from bigclust.classes.summary import Audit, Classification, ClassLine, HeldOut, SuspectLabel
from bigclust.images.duplicates import duplicate_groups
from bigclust.runs.classification.examples import EXAMPLES, best_examples
from bigclust.runs.classification.review_lists import ReviewLists
from bigclust.runs.classification.rows import ClassifiedRows
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.summaries.run_summary import ClassedCluster

_MOST_EXAMPLES = 1500  # of all classes together
_SUSPECT_CONFIDENCE = 0.8  # of another class, when the label is held out
_MOST_SUSPECTS = 100  # as long as the other review lists


def classification_of(lists: ReviewLists, with_baselines: bool = True) -> Classification:
    """The baselines take more time and memory than the rest, and only the report shows them."""
    run, classified = lists.run, lists.classified
    classes, serious, labels = run.decider.classes, run.decider.serious, _count_labels(run)
    predicted = classified.table(np.zeros(len(classified.rows), int), 1, len(classes))[0].round().astype(int)
    decided, kept = lists.of_kept, run.sketch.kept
    # The most typical of the rows whose class is not in doubt.
    keys = np.where(decided.confidence >= 0.9, 0, 1e6 * (1 - decided.confidence)) + kept.novelty
    examples = best_examples(
        run, keys, decided.classes, max(1, min(EXAMPLES, _MOST_EXAMPLES // len(classes)))
    )
    own, inherited = _own_and_inherited(run)
    held_out, audit, suspects = (None, None, []) if run.votes else _validated(run, decided, with_baselines)
    return Classification(
        labels=int(labels.sum()),
        from_expert=own,
        inherited=inherited,
        classes=[
            ClassLine(
                class_=name,
                serious=bool(serious[code]),
                labels=int(labels[code]),
                predicted=int(predicted[code]),
                examples=examples.get(code, []),
            )
            for code, name in enumerate(classes)
        ],
        unknown=int(predicted[-1]),
        serious_rows=int(predicted[:-1][serious].sum()) if serious.any() else None,
        exact=classified.is_exact,
        never_predicted=[name for code, name in enumerate(classes) if labels[code] and not predicted[code]],
        holdout_by=run.summary.holdout_by,
        held_out=held_out,
        audit=audit,
        suspects=suspects,
    )


def _names(points: LabelledPoints) -> list[str]:
    """The class of each act of naming that these points come from."""
    named = points[points.rows < 0]
    return [name for name, _ in set(zip(named.classes, named.times, strict=True))]


def _own_and_inherited(run: FinishedRun) -> tuple[int, int]:
    labels, inherited = run.labels, run.labels.inherited
    own = len(labels.given_by) + len({id(act) for act in labels.named_by.values()})
    return own, int((inherited.rows >= 0).sum()) + len(_names(inherited))


def _count_labels(run: FinishedRun) -> np.ndarray:
    """By class. A row has one label, and the name of a cluster is one."""
    labels, inherited, classes = run.labels, run.labels.inherited, run.decider.classes
    elsewhere = inherited.classes[(inherited.rows >= 0) & (inherited.data != run.summary.data_digest)]
    named = {id(act): labels.names[place] for place, act in labels.named_by.items()}
    given = codes_of([*labels.of_rows.values(), *elsewhere, *named.values(), *_names(inherited)], classes)
    replaced = run.truth(np.array(list(labels.of_rows), np.int64))
    of_truth = run.sketch.truth_counts - np.bincount(
        replaced[replaced >= 0], minlength=len(run.truth_classes)
    )
    counts = np.bincount(given[given >= 0], minlength=len(classes))
    np.add.at(counts, codes_of(run.truth_classes, classes), of_truth)
    return counts


def _validated(
    run: FinishedRun, of_kept: Decisions, with_baselines: bool
) -> tuple[HeldOut | None, Audit | None, list[SuspectLabel]]:
    points, origins, sketch = run.training.points, run.training.origins, run.sketch
    tested = ~points.is_name
    if len(np.unique(points.classes)) < 2 or tested.sum() < cross_validation.FOLDS:
        return None, None, []
    folds = np.full(len(points), -1)
    folds[tested] = cross_validation.assign_folds(
        _ties(origins[tested]), points.classes[tested], run.summary.settings.get("seed", 0)
    )
    if folds.max() == 0:
        return None, None, []

    def guess(seen: Training, rows: Located) -> Decisions:
        return run.decider_of(sketch.fit(seen, run.classes)).guess(rows)

    guesses = cross_validation.cross_predict(points, folds, guess)
    figures = cross_validation.held_out(
        points[tested],
        folds[tested],
        guesses[tested],
        run.classes,
        run.decider.serious,
        sketch.subclusters,
        sketch.sizes,
        with_baselines,
    )
    here = tested & (origins.data == run.summary.data_digest)
    suspects = _suspects(points[here], origins[here], guesses[here], run.classes, np.bincount(points.classes))
    return figures, _audit(run, of_kept, origins.rows[here], guesses.classes[here]), suspects


def _ties(origins: LabelledPoints) -> list[np.ndarray]:
    """Copies of a row, near duplicates of a picture and rows of one --holdout-by value must share a fold."""
    alone, hashed = np.arange(len(origins)), np.flatnonzero(origins.image_hashes != "")
    pictures = alone.copy()
    pictures[hashed] = hashed[duplicate_groups(origins.image_hashes[hashed])]
    values = len(origins) + np.unique(origins.holdout_values, return_inverse=True)[1]
    copies = np.unique(origins.coordinates, axis=0, return_inverse=True)[1].ravel()
    return [copies, pictures, np.where(origins.holdout_values == "", alone, values)]


def _audit(run: FinishedRun, of_kept: Decisions, trained: np.ndarray, held_out: np.ndarray) -> Audit | None:
    """A row that the classifier learnt from counts as it was classified when it was held out."""
    assert run.classifier
    rows, kept = run.sketch.audit, run.sketch.kept
    labels = of_kept.labels[kept.positions(rows)]
    if not (labels >= 0).any():
        return None
    guesses = run.decider_of(run.classifier).guess(kept.located[kept.positions(rows)]).classes
    _, among_rows, among_trained = np.intersect1d(rows, trained, return_indices=True)
    guesses[among_rows] = held_out[among_trained]
    return cross_validation.audit(labels >= 0, guesses == labels)


def _suspects(
    points: Training, origins: LabelledPoints, guesses: Decisions, classes: list[str], counts: np.ndarray
) -> list[SuspectLabel]:
    differs = (guesses.classes != points.classes) & (guesses.confidence >= _SUSPECT_CONFIDENCE)
    suspect = np.flatnonzero(differs & (counts[points.classes] >= LEAST_LABELS_TO_DOUBT))
    return [
        SuspectLabel(
            id=origins.ids[at],
            row=int(origins.rows[at]),
            label=origins.classes[at],
            likelier_class=classes[guesses.classes[at]],
            confidence=float(guesses.confidence[at]),
        )
        for at in suspect[np.argsort(-guesses.confidence[suspect], kind="stable")][:_MOST_SUSPECTS]
    ]


def classed_clusters(run: FinishedRun, classified: ClassifiedRows | None) -> list[ClassedCluster]:
    """The summary's lines, each with its commonest class and its mean seriousness."""
    is_run = "sweep" in run.summary
    lines = [
        replace(
            line,
            class_=None,
            purity=None,
            labels=None,
            name=None,
            seriousness=None,
            share=None if is_run else line.share,
        )
        for line in run.summary.clusters
    ]
    if classified is None:
        return lines
    k, classes = len(run.sketch.labels_by_cluster), run.decider.classes
    table = classified.table(classified.clusters, k, len(classes))
    sizes = np.maximum(table.sum(axis=1), 1e-9)
    commonest = names_of(np.where(table.any(axis=1), table.argmax(axis=1), -1), classes)
    purity = table.max(axis=1) / sizes
    # An unknown row's seriousness is only the base rate, which says nothing about its cluster.
    known = classified.stands_for * (classified.decisions.classes >= 0)
    totals = np.bincount(classified.clusters, known, k)
    seriousness = np.bincount(classified.clusters, known * classified.decisions.seriousness, k) / np.maximum(
        totals, 1e-9
    )
    names = _cluster_names(run)
    rows = np.array(list(run.labels.of_rows), np.int64)
    added = run.entries("cluster", rows[run.truth(rows) < 0])
    labels = run.sketch.labels_by_cluster + np.bincount(added[added >= 0], minlength=k)
    return [
        replace(
            line,
            class_=commonest[line.cluster],
            purity=float(purity[line.cluster]),
            share=float(purity[line.cluster]) if is_run else line.share,
            labels=int(labels[line.cluster]),
            name=names.get(line.cluster),
            seriousness=float(seriousness[line.cluster])
            if run.decider.serious.any() and totals[line.cluster]
            else None,
        )
        for line in lines
    ]


def _cluster_names(run: FinishedRun) -> dict[int, str]:
    """Of the clusters in which one name covers most of the rows."""
    clusters, covered = run.sketch.subclusters.clusters, Counter[tuple[int, str]]()
    for cluster, name, size in zip(
        clusters.tolist(), run.labels.names, run.sketch.sizes.tolist(), strict=False
    ):
        covered[cluster, name] += size
    sizes = np.bincount(clusters, run.sketch.sizes[: len(clusters)])
    return {cluster: name for (cluster, name), size in covered.items() if name and size > sizes[cluster] / 2}
