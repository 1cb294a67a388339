"""The validity indices, each declared once. The command line reads this, so it imports nothing heavy."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from bigclust.errors import InputError


@dataclass(frozen=True)
class Index:
    """One validity index.

    Attributes
    ----------
    function : "module:name" in this package, of the generator that computes it (see `validation.py`).
    title, meaning : its name for people, and a sentence on what it tells them.
    better : which values are the good ones.
    reads : how often it usually reads the rows, after the clusters' means. All indices share their reads.
    needs_truth : it compares with known classes, so it has no say in the choice of k.
    precision : if it is estimated on large data, the default half-width of its 95% interval.
    vote : its place among the indices that choose k, or None if it drifts with k or hangs on a few rows.
    """

    function: str
    title: str
    meaning: str
    _: KW_ONLY
    better: Literal["higher", "lower"] = "higher"
    reads: int = 1
    needs_truth: bool = False
    precision: float | None = None
    vote: int | None = None


INDICES = {
    "davies_bouldin": Index(
        "centroid:davies_bouldin",
        "Davies-Bouldin",
        "How wide clusters are for their distance from the most similar one. Below 1 they are well apart.",
        better="lower",
        vote=2,
    ),
    "dunn": Index(
        "dunn:dunn",
        "Dunn",
        "The smallest gap between clusters over the widest cluster. One stray row can bring it near 0.",
        reads=2,
    ),
    "c_index": Index(
        "c_index:c_index",
        "C index",
        "0 if the pairs of rows that share a cluster are the closest pairs of all, and 1 if the farthest.",
        better="lower",
        precision=0.002,
    ),
    "isolation": Index(
        "isolation:isolation",
        "Isolation",
        "The share of a row's nearest neighbours that are in its own cluster.",
        reads=2,
        precision=0.01,
    ),
    "silhouette": Index(
        "silhouette:silhouette",
        "Silhouette",
        "How much closer rows are to their own cluster than to the next: 1 is far closer, 0 is no closer.",
        reads=2,
        precision=0.005,
        vote=1,
    ),
    "calinski_harabasz": Index(
        "centroid:calinski_harabasz",
        "Calinski-Harabasz",
        "The variance between clusters over that within them. Compare it only on the same rows.",
        vote=3,
    ),
    "generalized_dunn": Index(
        "centroid:generalized_dunn",
        "Generalized Dunn",
        "The distance between the two closest centres over the widest cluster. Stray rows hardly move it.",
    ),
    "majority_vote": Index(
        "agreement:majority_vote",
        "Majority vote",
        "The share of labelled rows that have the commonest class of their cluster.",
        needs_truth=True,
    ),
    "adjusted_rand": Index(
        "agreement:adjusted_rand",
        "Adjusted Rand",
        "How well the clusters match the known classes: 1 is exactly, 0 is no better than chance.",
        needs_truth=True,
    ),
    "normalized_mutual_info": Index(
        "agreement:normalized_mutual_info",
        "Mutual information",
        "How much a row's cluster tells about its known class, from 0 (nothing) to 1.",
        needs_truth=True,
    ),
}
INTERNAL = [name for name, index in INDICES.items() if not index.needs_truth]
EXTERNAL = [name for name, index in INDICES.items() if index.needs_truth]
ESTIMATED = [name for name, index in INDICES.items() if index.precision]
VOTERS = sorted((name for name in INDICES if INDICES[name].vote), key=lambda name: INDICES[name].vote or 0)


def chosen_indices(indices: str | Iterable[str] | None, has_truth: bool) -> list[str]:
    """The names that the user gave, checked, or by default all that apply."""
    if indices is None:
        return list(INDICES if has_truth else INTERNAL)
    given = indices.split(",") if isinstance(indices, str) else indices
    names = list(dict.fromkeys(name.strip().lower().replace("-", "_") for name in given))
    for name in names:
        if name not in INDICES:
            raise InputError(f"There is no index {name!r}. Choose from {', '.join(INDICES)}.")
        if name in EXTERNAL and not has_truth:
            raise InputError(f"The index {name} compares with known classes. Give the truth too.")
    return names
