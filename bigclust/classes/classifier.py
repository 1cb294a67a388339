"""The classifier: kernel ridge regression on the labelled points, with a temperature for its probabilities.

It is the mean of a Gaussian process, whose leave-one-out predictions have a closed form (Rasmussen and
Williams 2006, section 5.4.2). They show which labels are probably wrong, and set the temperature.
"""

from dataclasses import dataclass

import numpy as np

from bigclust.classes.similarity import Similarity, of_rows, rows_share
from bigclust.classes.subclusters import Located, Subclusters
from bigclust.data.axes import serial_blas

MOST_POINTS = 2500  # The fit takes their cube, and each row is compared with them all.
_NOISE = 0.03  # the ridge; accuracy is flat from 0.01 to 0.05
_NOISE_OF_A_NAME = 0.3  # A cluster's name is less sure of any one place than a row's label is.
_NOISE_OF_A_SUSPECT = 3.0  # leaves a label that the others contradict almost no say
_SUSPECT_MARGIN = 0.6  # by which another class leads, when the label is left out
LEAST_LABELS_TO_DOUBT = 4  # A class with fewer is hardly known without the label in question.
_REACH = 2.5  # In an unlabelled cluster, a row is unknown beyond so many times its cluster's squared width.
_USUAL_WIDTH = 0.75  # the quantile that is the least width, as a tight cluster is often part of a class
_FAR = 3.0  # the novelty beyond which a row's cluster no longer vouches for it

# The temperature's prior and discount were chosen on the first five sets of `benchmarks/triage.py`.
_SHARPNESS_GRID = np.geomspace(2, 40, 32)
_USUAL_SHARPNESS, _GROWTH_WITH_CLASSES, _PRIOR_WIDTH = 7.0, 0.2, 0.1  # at ten classes; a power; in logarithms
# Where classes overlap, errors pass for wrong labels, so the sharpness is cut by this much of the error rate.
# The cut starts twice as large, since the first labels are of typical rows, which are easier than the rest.
_DISCOUNT, _FADING_LABELS = 0.3, 200
_WRONG_LABELS = 0.02  # are expected, and must not make every row look doubtful


@dataclass
class Training(Located):
    """`classes` are positions in a list. A point that `is_name` is a named subcluster's centre."""

    classes: np.ndarray
    is_name: np.ndarray


@dataclass(frozen=True, eq=False)
class Classifier:
    """A row's scores are its similarities to the points times `coefficients`, plus `offsets`."""

    classes: list[str]
    points: np.ndarray
    places: np.ndarray  # the points' subclusters
    whitening: np.ndarray
    city_block_scale: float
    rows_share: float
    coefficients: np.ndarray
    offsets: np.ndarray
    sharpness: float  # one over the temperature
    reach: np.ndarray  # by subcluster: the squared distance from the nearest point at which a row is unknown
    has_labels: np.ndarray  # by subcluster: whether its cluster has
    majority: np.ndarray  # by subcluster: the class of most of its labelled rows, if two agree, or -1
    shares: np.ndarray  # of the classes among the points
    coverage: float  # the chance that a cluster without labels is of a class that has some

    @classmethod
    def fit(
        cls, training: Training, classes: list[str], subclusters: Subclusters, similarity: Similarity
    ) -> "Classifier":
        majority = _majority(training[~training.is_name], len(subclusters), len(classes))
        overruled = majority[training.subclusters]
        training = training[~(training.is_name & (overruled >= 0) & (overruled != training.classes))]
        points, places, families = training.coordinates, training.subclusters, subclusters.families
        n_labels = int((~training.is_name).sum())
        share, whitening, scale = rows_share(n_labels), similarity.whitening, similarity.city_block_scale
        with serial_blas(with_scipy=True):
            by_subcluster = similarity.of_subclusters(np.arange(len(subclusters)), places, families, n_labels)
            gram = of_rows(points, points, whitening, scale, share)[0] + by_subcluster[places]
            coefficients, left_out = _robust_ridge(gram, training, len(classes))
            offsets = by_subcluster @ coefficients
        counts = np.bincount(training.classes, minlength=len(classes))
        telling = ~training.is_name & (counts[training.classes] > 1)
        sharpness = _sharpness(left_out[telling], training.classes[telling], int(np.count_nonzero(counts)))
        spreads = np.maximum(similarity.spreads, np.quantile(similarity.spreads, _USUAL_WIDTH))
        widest, has_labels = spreads.max(), np.isin(families, families[places])
        # A cluster that stands apart, or a new group, is unknown until it has a label.
        spreads[similarity.stands_apart(subclusters.clusters, has_labels)] = 0
        spreads = np.append(spreads, np.zeros(len(subclusters) - len(subclusters.clusters)))
        return cls(
            classes,
            points,
            places,
            whitening,
            scale,
            share,
            coefficients,
            offsets,
            sharpness,
            _REACH * np.where(has_labels, widest, spreads[families]),
            has_labels,
            majority,
            counts / counts.sum(),
            _coverage(families[places], training.classes),
        )

    def scores(self, rows: Located) -> tuple[np.ndarray, np.ndarray]:
        """Near 1 for a row's class and near 0 for others; and its squared distance from any point."""
        scales = self.whitening, self.city_block_scale, self.rows_share
        similar, least = of_rows(rows.coordinates, self.points, *scales)
        return similar @ self.coefficients + self.offsets[rows.subclusters], least

    def probabilities(self, rows: Located) -> tuple[np.ndarray, np.ndarray]:
        """Each row's chance of each class, and whether the row is like nothing labelled.

        What the chances lack to 1 is that of a class which has no label yet.
        """
        scores, least = self.scores(rows)
        is_vouched_for = self.has_labels[rows.subclusters] & (rows.novelty <= _FAR)
        chances = _softmax(scores, self.sharpness)
        chances[:, self.shares == 0] = 0
        bare = np.flatnonzero(~self.has_labels[rows.subclusters])
        chances[bare] *= self.coverage / np.maximum(chances[bare].max(axis=1, keepdims=True), self.coverage)
        return chances, ~is_vouched_for & (least > self.reach[rows.subclusters])


def _softmax(scores: np.ndarray, sharpness: float) -> np.ndarray:
    """Beside one more class, whose score is 0."""
    best = scores.max(axis=1, keepdims=True, initial=0)
    powers = np.exp(np.maximum(sharpness * (scores - best), -30))
    return powers / (powers.sum(axis=1, keepdims=True) + np.exp(-sharpness * best))


def _coverage(clusters: np.ndarray, classes: np.ndarray) -> float:
    """Good and Turing's estimate: while each labelled cluster brings a new class, the next one will too."""
    commonest = [np.bincount(classes[clusters == cluster]).argmax() for cluster in np.unique(clusters)]
    return 1 - np.count_nonzero(np.bincount(commonest) == 1) / (len(commonest) + 1)


def _majority(rows: Training, n_subclusters: int, n_classes: int) -> np.ndarray:
    counts = np.bincount(
        rows.subclusters * np.int64(n_classes) + rows.classes, minlength=n_subclusters * n_classes
    )
    counts = counts.reshape(n_subclusters, n_classes)
    most = counts.max(axis=1)
    return np.where((most >= 2) & (2 * most > counts.sum(axis=1)), counts.argmax(axis=1), -1)


def _robust_ridge(gram: np.ndarray, training: Training, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and each point's scores when it is left out. Suspect labels are then trusted less."""
    each, classes = np.arange(len(training)), training.classes
    targets = np.zeros((len(training), n_classes), np.float32)
    targets[each, classes] = 1
    noise = np.where(training.is_name, _NOISE_OF_A_NAME, _NOISE)
    coefficients, left_out = _ridge(gram, targets, noise)
    is_suspect = left_out.max(axis=1) - left_out[each, classes] > _SUSPECT_MARGIN
    is_suspect &= (np.bincount(classes)[classes] >= LEAST_LABELS_TO_DOUBT) & ~training.is_name
    if is_suspect.any():
        coefficients = _ridge(gram, targets, np.where(is_suspect, _NOISE_OF_A_SUSPECT, noise))[0]
    return coefficients, left_out


def _ridge(gram: np.ndarray, targets: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg import cho_solve, cholesky
    from scipy.linalg.lapack import strtri

    factor = cholesky(
        gram + np.diag(noise.astype(np.float32)), lower=True, overwrite_a=True, check_finite=False
    )
    coefficients = cho_solve((factor, True), targets, check_finite=False)
    inverse = strtri(factor, lower=True, overwrite_c=True)[0]
    return coefficients, targets - coefficients / np.einsum("ij,ij->j", inverse, inverse)[:, None]


def _sharpness(scores: np.ndarray, classes: np.ndarray, n_classes: int) -> float:
    """Temperature scaling (Guo et al. 2017) on left-out scores: the posterior mean, as labels may be few."""
    usual = _USUAL_SHARPNESS * (max(n_classes, 5) / 10) ** _GROWTH_WITH_CLASSES
    if not len(scores):
        return usual
    each, width = np.arange(len(scores)), _PRIOR_WIDTH * np.sqrt(1 + len(scores) / _FADING_LABELS)
    chances = np.array([_softmax(scores, sharpness)[each, classes] for sharpness in _SHARPNESS_GRID.tolist()])
    evidence = np.log((1 - _WRONG_LABELS) * chances + _WRONG_LABELS / n_classes).sum(axis=1, dtype=float)
    evidence -= np.square(np.log(_SHARPNESS_GRID / usual) / width) / 2
    fitted = np.exp(np.average(np.log(_SHARPNESS_GRID), weights=np.exp(evidence - evidence.max())))
    errors = min(0.5, float((scores.argmax(axis=1) != classes).mean()))
    fading = 1 / (1 + np.square(len(scores) / _FADING_LABELS))
    return float(fitted * (1 - _DISCOUNT * (1 + fading) * errors))
