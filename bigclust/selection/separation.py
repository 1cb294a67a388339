"""How distinct each cluster is from its nearest."""

from dataclasses import replace

import numpy as np

from bigclust.data.axes import serial_blas
from bigclust.data.model import Model
from bigclust.engine.executor import Held
from bigclust.engine.rows import Rows
from bigclust.methods.auto.labelling import Leaves
from bigclust.methods.auto.levels import stability_of
from bigclust.methods.auto.sampling import SAMPLE_ROWS
from bigclust.methods.auto.subspace import Subspace
from bigclust.methods.auto.valley import discriminant_scores
from bigclust.methods.hierarchy.gather import on_a_worker
from bigclust.selection.summary import Separation
from bigclust.validity.sampling import DrawByCluster, StratifiedSample
from bigclust.validity.validation import Validation

_MOST_ROWS = 1000  # of a cluster: an overlap of 1% is then known to about 0.2%
_CANDIDATES = 6  # The nearest cluster is sought among so many with the nearest means.


def draw_for_separation(validation: Validation, number: int) -> DrawByCluster:
    """About equally many rows from each cluster of that labelling."""
    labelling, moments = validation.labellings[number], validation.moments[number]
    alone = replace(validation, labellings=[labelling], moments=[moments])
    return DrawByCluster(alone, "strata", 0, min(_MOST_ROWS, SAMPLE_ROWS // labelling.n_clusters))


def separation_of(rows: Rows, model: Model, sample: Held) -> list[Separation]:
    """For the clusters of the method auto, from that sample of each."""
    subspace = Leaves.from_arrays(model.arrays).subspace
    return on_a_worker(rows, "comparing clusters", _separations, sample, subspace, stability_of(model))


def _separations(sample: StratifiedSample, subspace: Subspace, stability: np.ndarray) -> list[Separation]:
    """A line for each cluster. One that is alone, or has under two rows, has no nearest."""
    points = subspace.coordinates(sample.values)
    members = {c: own for c in range(len(stability)) if len(own := points[sample.labels[:, 0] == c]) > 1}
    means = {c: own.mean(axis=0) for c, own in members.items()}
    lines = [Separation(cluster=c, stability=float(each)) for c, each in enumerate(stability)]
    with serial_blas():
        for cluster, own in members.items():
            others = sorted(
                members.keys() - {cluster}, key=lambda c: np.square(means[c] - means[cluster]).sum()
            )
            if rivals := [(*_apart(own, members[other]), other) for other in others[:_CANDIDATES]]:
                separation, overlap, nearest = min(rivals)
                lines[cluster] = replace(
                    lines[cluster], nearest=nearest, separation=separation, overlap=overlap
                )
    return lines


def _apart(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The gap between the means in pooled standard deviations, and the overlap at the best threshold."""
    left, right = discriminant_scores(first, second)
    gap, spread = max(0.0, right.mean() - left.mean()), np.sqrt((left.var() + right.var()) / 2)
    steps = np.r_[np.full(len(left), -1 / len(left)), np.full(len(right), 1 / len(right))]
    errors = 1 + np.cumsum(steps[np.argsort(np.r_[left, right], kind="stable")])
    return float(gap / max(spread, 1e-6 * gap, 1e-300)), round(float(errors.min()) / 2, 6) + 0.0
