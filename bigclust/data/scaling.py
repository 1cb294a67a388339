"""The map from a column's own units to those in which rows are compared, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigclust.kernels.features.columns import rescaled
from bigclust.kernels.features.projection import project


@dataclass(frozen=True)
class Tails:
    """Some columns become asinh((value - centre) / width): linear near the centre, then a logarithm."""

    columns: np.ndarray
    centres: np.ndarray
    widths: np.ndarray

    @property
    def are_logs(self) -> np.ndarray:
        return self.centres == 0

    def apply(self, values: np.ndarray) -> np.ndarray:
        tamed = np.array(values, order="C")
        tamed[..., self.columns] = np.arcsinh((values[..., self.columns] - self.centres) / self.widths)
        return tamed

    def undo(self, tamed: np.ndarray) -> np.ndarray:
        values = tamed.copy()
        values[..., self.columns] = np.sinh(tamed[..., self.columns]) * self.widths + self.centres
        return values


@dataclass(frozen=True)
class Whitening:
    """Rows are multiplied by a gain along each of some orthonormal axes, and left alone across them."""

    axes: np.ndarray  # columns by axes
    gains: np.ndarray
    normalised: np.ndarray  # the columns, if any, that are then brought to one length together
    length: np.ndarray  # one number

    def apply(self, values: np.ndarray) -> np.ndarray:
        whitened = self._stretched(values, self.gains)
        if len(self.normalised):
            own = np.zeros(len(self.axes))
            own[self.normalised] = 1
            lengths = np.sqrt(np.einsum("ij,ij,j->i", whitened, whitened, own))
            factors = self.length[0] / np.where(lengths > 0, lengths, 1)
            np.multiply(whitened, factors[:, None], out=whitened, where=own > 0)
        return whitened.astype(values.dtype, copy=False)

    def undo(self, values: np.ndarray) -> np.ndarray:
        """A row's own length is lost, and it comes back at the usual one."""
        return self._stretched(np.atleast_2d(values), 1 / self.gains).reshape(values.shape)

    def _stretched(self, values: np.ndarray, gains: np.ndarray) -> np.ndarray:
        along = project(values, np.zeros(len(self.axes)), self.axes) * (gains - 1)
        stretched = project(along, np.zeros(len(gains)), self.axes.T)
        stretched += values
        return stretched


@dataclass(frozen=True)
class Scaling:
    """Tails are tamed, each column becomes (value - offset) * factor, and rows are whitened.

    The columns stay the source's, and every step can be undone.
    """

    offset: np.ndarray
    factor: np.ndarray
    tails: Tails | None = None
    whitening: Whitening | None = None

    @property
    def is_linear(self) -> bool:
        """Whether `offset` and `factor` are all that there is to it."""
        return self.tails is None and self.whitening is None

    def apply(self, values: np.ndarray) -> np.ndarray:
        scaled = rescaled(self.tails.apply(values) if self.tails else values, self.offset, self.factor)
        return self.whitening.apply(scaled) if self.whitening else scaled

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Rows or centres in the columns' own units. A centre comes back as a typical value, not a mean."""
        values = np.asarray(values, float)
        values = (self.whitening.undo(values) if self.whitening else values) / self.factor + self.offset
        return self.tails.undo(values) if self.tails else values

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"offset": self.offset, "factor": self.factor}
        for prefix, step in (("tail", self.tails), ("whitening", self.whitening)):
            if step:
                arrays |= {f"{prefix}_{name}": array for name, array in vars(step).items()}
        return arrays

    @classmethod
    def taken_from(cls, arrays: dict[str, np.ndarray]) -> Self:
        """From what `arrays()` gave, which is removed from the dictionary."""
        tails = whitening = None
        if "tail_columns" in arrays:
            tails = Tails(arrays.pop("tail_columns"), arrays.pop("tail_centres"), arrays.pop("tail_widths"))
        if "whitening_axes" in arrays:
            whitening = Whitening(
                *(arrays.pop(f"whitening_{name}") for name in ("axes", "gains", "normalised", "length"))
            )
        return cls(arrays.pop("offset"), arrays.pop("factor"), tails, whitening)
