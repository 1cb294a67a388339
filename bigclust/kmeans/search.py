"""Escaping local optima by breathing (Fritzke 2020): add centres where the error is high, drop the idlest."""

import numpy as np

from bigclust.engine.rows import Rows
from bigclust.kernels.tile import squared_distances
from bigclust.kmeans.coreset import Sample
from bigclust.kmeans.lloyd import Descent, descend, to_unit_length

STRIDE = 1.8


def breathe(
    sample: Sample, rows: Rows, start: np.ndarray, spherical: bool, breaths: int, random: np.random.Generator
) -> Descent:
    """The best centres found on the sample, of which `rows` is the view in blocks."""

    def settled(points: np.ndarray) -> Descent:
        descent = Descent(points, spherical)
        descend(rows, [descent], 8, 1e-3, STRIDE)
        return descent

    best, k = settled(start), len(start)
    depth = min(k, max(4, k // 12), len(sample) - k) if k > 1 else 0
    for _ in range(breaths):
        if depth <= 0 or best.inertia <= 0:
            break
        trial = settled(_without_idlest(sample, settled(_with_more(sample, best, depth, random)), depth))
        if trial.inertia > best.inertia * (1 - 1e-3):
            depth = depth - 1 if depth <= 4 else depth // 2
        best = min(best, trial, key=lambda descent: descent.inertia)
    return best


def _with_more(sample: Sample, descent: Descent, count: int, random: np.random.Generator) -> np.ndarray:
    """Each of the worst clusters gains a twin, a little way towards one of its far rows."""
    points = descent.points
    labels, squares = descent.centres.nearest(sample.as_block())
    errors = squares * sample.weights
    totals = np.bincount(labels, errors, len(points))
    worst = np.argsort(-totals * random.uniform(0.75, 1.25, len(points)), kind="stable")[:count]
    order = np.argsort(labels, kind="stable")
    marks = (np.cumsum(totals) - totals * random.random(len(points)))[worst]
    towards = order[np.searchsorted(np.cumsum(errors[order]), marks).clip(max=len(order) - 1)]
    twins = points[worst] + 0.2 * (sample.values[towards] - points[worst])
    return np.concatenate([points, to_unit_length(twins, points[worst]) if descent.spherical else twins])


def _without_idlest(sample: Sample, descent: Descent, count: int) -> np.ndarray:
    """Drop the centres whose rows lose least by going elsewhere, but never two that rely on each other."""
    points = descent.points
    labels, squares = descent.centres.nearest(sample.as_block())
    losses = (descent.centres.runners_up(sample.values, labels) - squares) * sample.weights
    idlest = np.argsort(np.bincount(labels, losses, len(points)), kind="stable")[: 2 * count]
    apart = squared_distances(points[idlest], points)
    apart[np.arange(len(idlest)), idlest] = np.inf
    dropped: list[int] = []
    needed = set()
    for centre, neighbour in zip(idlest, apart.argmin(axis=1), strict=True):
        if centre not in needed and len(dropped) < count:
            dropped.append(centre)
            needed.add(neighbour)
    return np.delete(points, dropped, axis=0)
