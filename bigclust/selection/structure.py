"""Whether a clustering found anything that featureless noise would not show too.

k-means cuts any cloud into tidy pieces. So a sample of the rows is compared with uniform noise of
the same size and principal variances, cut into as many.
"""

import numpy as np

from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor
from bigclust.kmeans.coreset import Sample
from bigclust.kmeans.lloyd import Descent, descend
from bigclust.kmeans.seeding import seed_centres

SAMPLE_ROWS = 1500
_CLEARLY_BETTER = 0.1


def has_structure(sample: Sample, centres: np.ndarray, seed: int) -> bool:
    if len(sample) <= 2 * len(centres):
        return True  # Too few rows to tell.
    random, centred = generator(seed, "noise"), sample.values - sample.values.mean(axis=0, dtype=float)
    gram = centred.T @ centred if centred.shape[1] <= len(centred) else centred @ centred.T
    deviations = np.sqrt(np.linalg.eigvalsh(gram).clip(0) / len(centred))
    values = random.uniform(-(3**0.5), 3**0.5, (len(sample), len(deviations))) * deviations
    noise = Sample(values.astype(sample.values.dtype), np.ones(len(values)))
    own, chance = _separation(sample, centres), _separation(noise, seed_centres(noise, len(centres), random))
    return own > chance + _CLEARLY_BETTER * (1 - chance)


def _separation(sample: Sample, start: np.ndarray) -> float:
    """One minus a row's distance from its centre over that from the next, on average, once settled."""
    descent = Descent(start, spherical=False)
    descend(sample.as_rows(Executor()), [descent], 20, 1e-4)
    labels, squares = descent.centres.nearest(sample.as_block())
    others = descent.centres.runners_up(sample.values, labels)
    return 1 - float(np.sqrt(np.divide(squares, others, out=np.ones_like(squares), where=others > 0)).mean())
