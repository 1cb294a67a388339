"""From stored values to the floats that are clustered: type, missing values, scaling, unit length."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bigclust.data.block import Block
from bigclust.data.scaling import Scaling
from bigclust.errors import InputError
from bigclust.kernels.features.columns import converted
from bigclust.kernels.features.screen import sum_of_squares

METRICS = ("euclidean", "cosine")


def working_dtype(stored: np.dtype) -> np.dtype:
    """float32 where it holds every stored value exactly."""
    return np.dtype(np.float32 if np.can_cast(stored, np.float32) else np.float64)


def largest_value(dtype: np.dtype, n_columns: int) -> np.floating:
    """Beyond this, a squared distance could overflow. In float64, so could the sums over rows."""
    return dtype.type(np.sqrt(min(float(np.finfo(dtype).max), 1e280) / (8 * n_columns)))


def distance_from_squared(squared: Any, metric: str) -> Any:
    """Rows have unit length under the cosine metric, so one minus the cosine is half the square."""
    return squared / 2 if metric == "cosine" else np.sqrt(squared)


@dataclass(frozen=True)
class Preparation:
    dtype: np.dtype
    metric: str = "euclidean"
    missing: Literal["error", "skip", "mean", "keep"] = "error"
    scaling: Scaling | None = None
    means: np.ndarray | None = None  # what `missing="mean"` fills in
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise InputError(f"The metric is {self.metric!r}; choose one of {', '.join(METRICS)}.")

    def arrays(self) -> dict[str, np.ndarray]:
        """What was learnt from the data, for storing."""
        return (self.scaling.arrays() if self.scaling else {}) | (
            {} if self.means is None else {"means": self.means}
        )

    def taking(self, arrays: dict[str, np.ndarray]) -> "Preparation":
        """With what `arrays()` gave, which is removed from the dictionary."""
        scaling = Scaling.taken_from(arrays) if "offset" in arrays else None
        return replace(self, scaling=scaling, means=arrays.pop("means", None))

    def apply(self, start: int, stored: np.ndarray, columns: dict[str, np.ndarray]) -> Block:
        block = Block(start, start + len(stored), converted(stored, self.dtype), columns)
        limit = largest_value(self.dtype, stored.shape[1])
        size = sum_of_squares(block.values) if stored.dtype.kind == "f" else 1
        if not size <= limit * limit:
            self._mend(block, limit)
        elif size < 1e6 * np.finfo(self.dtype).tiny and len(block) > 1 and block.values.any():
            raise InputError(
                f"Rows {start} to {block.stop - 1} hold nothing above {np.abs(block.values).max():.0e}, "
                f"whose square vanishes in {self.dtype}. Store the values in larger units."
            )
        if self.scaling:
            block.values = self.scaling.apply(block.values)
        if self.metric == "cosine":
            self._normalise(block)
        block.columns = {name: block.pick(column) for name, column in columns.items()}
        if "weight" in columns:
            block.columns["weight"] = _checked_weights(block)
        return block

    def _mend(self, block: Block, limit: np.floating) -> None:
        missing = ~np.isfinite(block.values)
        if (huge := (np.abs(block.values) > limit) & ~missing).any():
            raise InputError(
                f"{self._describe(block, huge)}, and distances in {self.dtype} overflow beyond {limit:.1e}. "
                "If it stands for a missing value, replace it with NaN or name it in --na-values."
            )
        if not missing.any():
            return
        block.faults = missing.sum(axis=0)
        if self.missing == "error":
            raise InputError(
                f"{self._describe(block, missing)}. Remove or fill in values that are NaN or infinity."
            )
        if self.missing == "mean":
            assert self.means is not None
            block.values = np.where(missing, self.means.astype(self.dtype), block.values)
        elif self.missing == "skip":
            _leave_out(block, missing.any(axis=1))

    def _describe(self, block: Block, marked: np.ndarray) -> str:
        row, column = np.unravel_index(marked.argmax(), marked.shape)
        name = repr(self.names[column]) if self.names else column
        value = block.values[row, column]
        return f"Row {block.start + row}, column {name} holds {'NaN' if np.isnan(value) else value}"

    def _normalise(self, block: Block) -> None:
        lengths = np.sqrt(np.einsum("ij,ij->i", block.values, block.values))
        if (zero := lengths == 0).any():
            if self.missing == "error":
                raise InputError(
                    f"Row {block.start + zero.argmax()} is all zeros, so it has no direction and counts as "
                    "missing under the cosine metric. Remove such rows."
                )
            _leave_out(block, zero)
            lengths = lengths[~zero]
        block.values = block.values / lengths[:, None]


def _leave_out(block: Block, marked: np.ndarray) -> None:
    block.usable = block.pick(np.arange(block.stop - block.start))[~marked]
    block.values = block.values[~marked]


def _checked_weights(block: Block) -> np.ndarray:
    weights = np.require(block.columns["weight"], np.float64, ["C", "W"])
    if not (good := np.isfinite(weights) & (weights >= 0)).all():
        row = good.argmin()
        raise InputError(f"The weight of row {block.rows[row]} is {weights[row]}. Weights are 0 or more.")
    return weights
