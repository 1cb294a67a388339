"""scikit-learn's `SVC` with C = 1, to within its tolerance, because importing that would slow a small run.

A machine is fitted for each pair of classes, by sequential minimal optimisation, and the machines vote.
"""

import numpy as np

from bigclust.kernels.jit import kernel

_TOLERANCE = 1e-3


def predict(gram: np.ndarray, classes: np.ndarray, seen: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The classes of the rows `held`, learnt from the rows `seen`. `gram` is the kernel between all rows."""
    seen = seen[np.argsort(classes[seen], kind="stable")]
    names, starts = np.unique(classes[seen], return_index=True)
    votes, edges = np.zeros((len(held), len(names)), np.int64), np.append(starts, len(seen))
    _vote(gram, seen, edges, held, np.empty_like(seen), np.empty((3, len(seen))), votes)
    return names[votes.argmax(axis=1)]


@kernel
def _vote(
    gram: np.ndarray,
    seen: np.ndarray,
    edges: np.ndarray,
    held: np.ndarray,
    pair: np.ndarray,
    scratch: np.ndarray,
    votes: np.ndarray,
) -> None:
    """A row's weight lies between 0 and its sign: 1 in the first class of the pair, and -1 in the second."""
    weights, errors, tops = scratch[0], scratch[1], scratch[2]
    for second in range(len(edges) - 1):
        for first in range(second):
            split = edges[first + 1] - edges[first]
            size = split + edges[second + 1] - edges[second]
            for at in range(size):
                pair[at] = seen[edges[first] + at if at < split else edges[second] + at - split]
                tops[at] = 1.0 if at < split else 0.0
                weights[at], errors[at] = 0.0, 2 * tops[at] - 1
            while True:
                rising, falling, highest, lowest = 0, 0, -np.inf, np.inf
                for at in range(size):
                    if errors[at] > highest and weights[at] < tops[at]:
                        rising, highest = at, errors[at]
                    if errors[at] < lowest and weights[at] > tops[at] - 1:
                        falling, lowest = at, errors[at]
                if not highest - lowest > _TOLERANCE:
                    break
                up, down = pair[rising], pair[falling]
                step = (highest - lowest) / max(gram[up, up] + gram[down, down] - 2 * gram[up, down], 1e-12)
                step = min(step, min(tops[rising] - weights[rising], weights[falling] - (tops[falling] - 1)))
                weights[rising] += step
                weights[falling] -= step
                for at in range(size):
                    errors[at] -= step * (gram[up, pair[at]] - gram[down, pair[at]])
            for line in range(len(held)):
                score = (highest + lowest) / 2
                for at in range(size):
                    score += weights[at] * gram[held[line], pair[at]]
                votes[line, first if score > 0 else second] += 1
