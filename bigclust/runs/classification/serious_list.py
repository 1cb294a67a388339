"""The unlabelled rows that are likeliest to be serious, with a share for each serious class."""

from dataclasses import replace

import numpy as np

from bigclust.classes.decisions import Decisions
from bigclust.classes.subclusters import Located
from bigclust.data.members import members
from bigclust.engine.sampling import bottom_k
from bigclust.engine.statistic import joined
from bigclust.runs.classification.rows import ClassifiedRows, rows_in
from bigclust.runs.finished_run import FinishedRun

_LEAST_SERIOUSNESS = 0.01  # Below this, a hundred rows would not hold one.
_PROMISING = 0.2  # the chance of a class at some point of a subcluster, which makes it worth a search


def likeliest_serious(run: FinishedRun, classified: ClassifiedRows, count: int) -> np.ndarray:
    """The classes take turns, so that a common one does not crowd out a rare one.

    Where only a sample was classified and it has few rows of a class, the other rows are searched for more.
    """
    rows, decisions, serious = classified.rows, classified.decisions, run.decider.serious
    found = np.bincount(decisions.classes[decisions.labels < 0] + 1, minlength=len(serious) + 1)[1:]
    is_rare = serious & (found < count / serious.sum())
    if is_rare.any() and run.classifier and not classified.is_exact:
        more = np.setdiff1d(rows_in(run, _promising_subclusters(run, is_rare)), rows)
        rows, decisions = np.append(rows, more), joined([decisions, run.decide(more)])
    return rows[_in_turns(decisions, serious, count)]


def _promising_subclusters(run: FinishedRun, classes: np.ndarray) -> np.ndarray:
    """Those whose centre, kept rows or labelled rows may be of these classes, the likeliest first."""
    assert run.classifier
    subclusters, points = run.sketch.subclusters, run.classifier.points
    centres = Located(subclusters.centres, np.arange(len(subclusters)), np.zeros(len(subclusters)))
    probes = joined([centres, subclusters.locate(points), run.sketch.kept.located])
    guesses = replace(run.decider_of(run.classifier), serious=classes).guess(probes)
    chances = np.zeros(len(subclusters))
    np.maximum.at(chances, probes.subclusters, np.where(guesses.classes >= 0, guesses.seriousness, 0))
    order = np.argsort(-chances, kind="stable")
    return order[(chances[order] >= _PROMISING) & (run.sketch.sizes[order] > 0)]


def _in_turns(decisions: Decisions, serious: np.ndarray, count: int) -> np.ndarray:
    """The best of each serious class, the second best of each, and so on; then rows of other classes."""
    is_open = (decisions.labels < 0) & (decisions.seriousness >= _LEAST_SERIOUSNESS)
    keys = np.where(is_open, -decisions.seriousness, np.inf)
    turns = np.full(len(keys), count)
    by_class = members(decisions.classes + 1, len(serious) + 1)[1:]
    for code in np.flatnonzero(serious):
        best = by_class[code][bottom_k(keys[by_class[code]], count)]
        turns[best] = np.arange(len(best))
    return bottom_k(2 * turns + keys, count)  # A turn outweighs any difference in seriousness.
