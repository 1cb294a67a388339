"""The few coordinates that a folder keeps of each row, so that classifying never needs the data again."""

from dataclasses import dataclass

import numpy as np

from bigclust.classes.arrays import evenly
from bigclust.data.axes import principal_axes, serial_blas
from bigclust.kernels.features.columns import converted, rescaled

MOST_COORDINATES = 48  # at two bytes each; further axes did not make the classes more accurate
_FEW = 16  # So few coordinates can afford four bytes each.
_ROWS_FOR_AXES = 4000
_LARGEST = 6e4  # fits float16, and its square is far from the limit of float32


def coordinate_bytes(n_columns: int) -> int:
    """Of one row, on disk."""
    return min(n_columns, MOST_COORDINATES) * (4 if n_columns <= _FEW else 2)


@dataclass(frozen=True, eq=False)
class Embedding:
    """Prepared features, centred and divided by `unit`.

    Wide ones are projected on their principal `axes`. The length of what that leaves out is then the last
    coordinate, so that a row which is odd in a new direction is still odd.
    """

    origin: np.ndarray
    unit: float
    axes: np.ndarray | None
    stored_as: str

    @classmethod
    def fit(cls, sample: np.ndarray) -> "Embedding":
        sample = sample[evenly(len(sample), _ROWS_FOR_AXES)]
        origin, is_wide = np.median(sample, axis=0), sample.shape[1] > MOST_COORDINATES
        lengths = np.linalg.norm((sample - origin).astype(float), axis=1)
        unit = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        axes = None
        if is_wide:
            with serial_blas():
                axes = principal_axes((sample - origin).astype(float) / unit, MOST_COORDINATES - 1)[1]
            axes = axes.astype(np.float32)
        return cls(origin, unit, axes, "float32" if sample.shape[1] <= _FEW else "float16")

    @property
    def width(self) -> int:
        return len(self.origin) if self.axes is None else self.axes.shape[1] + 1

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The coordinates as they are stored."""
        centred = rescaled(values, self.origin, np.full(len(self.origin), 1 / self.unit))
        centred = np.clip(centred, -_LARGEST, _LARGEST, out=centred).astype(np.float32, copy=False)
        if self.axes is not None:
            along = centred @ self.axes
            left_out = np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", along, along)
            centred = np.column_stack([along, np.sqrt(np.maximum(left_out, 0))]).clip(-_LARGEST, _LARGEST)
        return converted(centred, np.dtype(self.stored_as))

    def undo(self, coordinates: np.ndarray) -> np.ndarray:
        """Prepared features, without what the projection left out."""
        centred = coordinates if self.axes is None else coordinates[..., :-1] @ self.axes.T
        return centred * self.unit + self.origin

    def is_like(self, other: "Embedding") -> bool:
        return self.unit == other.unit and np.array_equal(self.origin, other.origin)
