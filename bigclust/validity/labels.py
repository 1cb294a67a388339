"""Labels from any source, as a labelling: numbers with gaps, strings, blanks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bigclust.data.block import Block
from bigclust.data.source import Source
from bigclust.engine.executor import Executor
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.errors import MAX_CLUSTERS, InputError


@dataclass(frozen=True, eq=False)
class StoredLabels:
    """A column of the rows. The cluster numbered i has the label `names[i]`."""

    column: str
    names: np.ndarray

    @classmethod
    def read(
        cls, column: str, source: Source, executor: Executor, none: Sequence[Any] = ()
    ) -> "StoredLabels":
        """Reads only the labels. Blank, null and those in `none` belong to no cluster."""
        (names,) = Rows(source, None, executor=executor, keep=False).reduce(
            f"listing {column}", [_Distinct(column)]
        )
        kept = [name for name in names[~pd.isna(names)] if name not in ("", *none)]
        kept.sort(key=_natural_order)
        return cls(column, np.array(kept, names.dtype))

    @property
    def n_clusters(self) -> int:
        return len(self.names)

    def labels(self, block: Block) -> np.ndarray:
        def encode() -> np.ndarray:
            codes, distinct = pd.factorize(_hashable(block.columns[self.column]))
            return np.append(pd.Index(self.names).get_indexer(distinct), -1).astype(np.int32)[codes]

        return block.once(self, encode)


def _natural_order(name: Any) -> tuple[bool, Any]:
    """Numbers by value, also when they come as text, and then the rest."""
    try:
        return False, (float(name), str(name))
    except (TypeError, ValueError):
        return True, str(name)


def _hashable(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        values = np.char.decode(values)
    if values.dtype.kind in "UT":
        return values.astype(object)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


class _Distinct(Statistic[np.ndarray]):
    def __init__(self, column: str) -> None:
        self.column = column

    def measure(self, block: Block) -> np.ndarray:
        return self.merge([_hashable(block.values)])

    def merge(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        distinct = pd.unique(np.concatenate(parts))
        if len(distinct) > MAX_CLUSTERS:
            raise InputError(
                f"There are over {MAX_CLUSTERS:,} different values in the {self.column}, which is the limit. "
                "Check that they are classes rather than ids or measurements."
            )
        return distinct
