"""Rows to show to people, with their present classes."""

import numpy as np

from bigclust.classes.decisions import names_of
from bigclust.classes.summary import Example
from bigclust.engine.sampling import bottom_k_by_group
from bigclust.runs.finished_run import FinishedRun

EXAMPLES = 3  # of each sort, which fill a line of the report


def examples_of(run: FinishedRun, rows: np.ndarray) -> list[Example]:
    """These rows, with their present classes."""
    decided, classes = run.decide(rows), run.decider.classes
    ids, images = run.ids(rows), run.images(rows)
    clusters, distances = (run.entries(name, rows).tolist() for name in ("cluster", "distance"))
    labels, predicted = names_of(decided.labels, classes, None), names_of(decided.classes, classes)
    return [
        Example(
            id=ids[at],
            row=row,
            cluster=clusters[at],
            distance=distances[at],
            file=images[at] or None,
            label=labels[at],
            predicted_class=predicted[at] if run.decider else None,
            confidence=float(decided.confidence[at]) if decided.classes[at] >= 0 else None,
            seriousness=float(decided.seriousness[at]) if run.decider.serious.any() else None,
        )
        for at, row in enumerate(rows.tolist())
    ]


def best_examples(
    run: FinishedRun, keys: np.ndarray, groups: np.ndarray, count: int
) -> dict[int, list[Example]]:
    """For each group of the kept rows, those with the lowest finite keys. Rows with a picture come first."""
    kept = run.sketch.kept
    has_none = run.images(kept.rows) == ""
    ranks = np.argsort(np.argsort(keys, kind="stable"), kind="stable") + len(keys) * has_none
    chosen = bottom_k_by_group(
        np.where(np.isfinite(keys) & (groups >= 0), ranks, np.inf), groups.clip(0), count
    )
    found: dict[int, list[Example]] = {}
    for group, example in zip(groups[chosen].tolist(), examples_of(run, kept.rows[chosen]), strict=True):
        found.setdefault(group, []).append(example)
    return found
