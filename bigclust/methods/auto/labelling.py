"""A row goes to the cluster of its likeliest component, and within that to the nearest leaf."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.data.block import Block
from bigclust.data.model import Model
from bigclust.kernels.distances.point_groups import CACHED_ROWS, PointGroups, narrowed
from bigclust.methods.auto.gaps import NO_GAPS
from bigclust.methods.auto.mixture import Mixture
from bigclust.methods.auto.subspace import Subspace
from bigclust.methods.hierarchy.labelling import Cut


@dataclass(frozen=True, eq=False)
class Leaves:
    """The finest level of the tree, as a labelling."""

    subspace: Subspace
    mixture: Mixture
    component_clusters: np.ndarray
    leaf_points: np.ndarray  # in the subspace
    leaf_clusters: np.ndarray  # at the level that was chosen

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "subspace_origin": self.subspace.origin,
            "subspace_axes": self.subspace.axes,
            **({"subspace_gaps": self.subspace.gaps} if len(self.subspace.gaps) else {}),
            "component_means": self.mixture.means,
            "component_whiteners": self.mixture.whiteners,
            "component_shares": self.mixture.shares,
            "component_clusters": self.component_clusters,
            "leaf_points": self.leaf_points,
            "leaf_clusters": self.leaf_clusters,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Leaves":
        return cls(
            Subspace(
                arrays["subspace_origin"], arrays["subspace_axes"], arrays.get("subspace_gaps", NO_GAPS)
            ),
            Mixture(arrays["component_means"], arrays["component_whiteners"], arrays["component_shares"]),
            arrays["component_clusters"],
            arrays["leaf_points"],
            arrays["leaf_clusters"],
        )

    def renumbered(self, numbers: np.ndarray) -> "Leaves":
        """With each cluster under its entry of `numbers`."""
        return replace(
            self,
            component_clusters=numbers[self.component_clusters],
            leaf_clusters=numbers[self.leaf_clusters],
        )

    @property
    def n_clusters(self) -> int:
        return len(self.leaf_points)

    @cached_property
    def _digest(self) -> bytes:
        """It outlasts `renumbered`, and so do the labels that blocks remember."""
        together = self.component_clusters[:, None] == self.leaf_clusters
        arrays = self.arrays() | {"component_clusters": together, "leaf_clusters": together}
        return hashlib.blake2b(b"".join(array.tobytes() for array in arrays.values())).digest()

    @cached_property
    def _by_cluster(self) -> PointGroups:
        return PointGroups.of(self.leaf_points, self.leaf_clusters)

    def labels(self, block: Block) -> np.ndarray:
        def find() -> np.ndarray:
            short = block.cache.take(key := (self._digest, block.start))
            if short is None:
                short = np.empty(len(block), np.min_scalar_type(self.n_clusters - 1))
                for start in range(0, len(block), CACHED_ROWS):
                    points = self.subspace.coordinates(block.values[start : start + CACHED_ROWS])
                    short[start : start + CACHED_ROWS] = self.of_points(points)
            block.cache.keep(key, short, short.nbytes)
            return short.astype(np.int32)

        return block.once(self._digest, find)

    def of_points(self, points: np.ndarray) -> np.ndarray:
        points = narrowed(points)
        return self._by_cluster.nearest(
            points, self.component_clusters.take(self.mixture.forms.lowest(points))
        )


def cuts_of(models: Sequence[Model], dtype: np.dtype) -> list[Cut]:
    """The labellings of levels of one tree. They share the search for each row's leaf."""
    leaves = Leaves.from_arrays(models[0].arrays)
    return [Cut(leaves, model.arrays["clusters"], model.centres.astype(dtype)) for model in models]
