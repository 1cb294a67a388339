"""Each cluster by the values of a text column, such as the coil or the camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.classes.subclusters import members
from bigclust.classes.survey import text_of
from bigclust.data.block import Block, Labelling
from bigclust.data.source import Stored
from bigclust.engine.statistic import Statistic

MOST_VALUES = 65_536
_SHOWN, _LEAST_LIFT, _FALSE_ALARMS = 4, 1.5, 0.01


@dataclass
class Tally:
    """The filled cells of a table of clusters by values."""

    names: np.ndarray
    values: np.ndarray
    clusters: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Breakdown(Statistic[Tally | None]):
    """For each cluster, its commonest and its over-represented values. None if the values are too many."""

    labelling: Labelling
    column: Stored

    def measure(self, block: Block) -> Tally | None:
        import pandas as pd

        values, names = pd.factorize(text_of(self.column, block))
        cells, counts = np.unique(values << 20 | self.labelling.labels(block), return_counts=True)
        return self.merge([Tally(names, cells >> 20, cells & 0xFFFFF, counts)])

    def merge(self, parts: Sequence[Tally | None]) -> Tally | None:
        import pandas as pd

        tallies = [part for part in parts if part]
        if len(tallies) < len(parts):
            return None
        codes, names = pd.factorize(np.concatenate([each.names for each in tallies]))
        if len(names) > MOST_VALUES:
            return None
        own = np.split(codes, np.cumsum([len(each.names) for each in tallies])[:-1])
        keys = [new[each.values] << 20 | each.clusters for new, each in zip(own, tallies, strict=True)]
        cells, where = np.unique(np.concatenate(keys), return_inverse=True)
        counts = np.bincount(where, np.concatenate([each.counts for each in tallies])).astype(np.int64)
        return Tally(names, cells >> 20, cells & 0xFFFFF, counts)

    def finish(self, whole: Tally | None) -> list[list[dict[str, Any]]] | None:
        if whole is None:
            return None
        counts, k = whole.counts, self.labelling.n_clusters
        sizes, totals = (np.bincount(side, counts)[side] for side in (whole.clusters, whole.values))
        shares, overall = counts / sizes, totals / counts.sum()
        # Chernoff's bound on the chance of so many rows, held against the number of cells looked at.
        surprise = counts * np.log(shares / overall) - counts + sizes * overall
        over = (shares >= _LEAST_LIFT * overall) & (surprise > np.log(k * len(whole.names) / _FALSE_ALARMS))
        return [
            [
                {
                    "value": whole.names[whole.values[at]],
                    "rows": int(counts[at]),
                    "share": float(shares[at]),
                    "overall": float(overall[at]),
                    "over_represented": bool(over[at]),
                }
                for at in own[np.lexsort((-counts[own], -surprise[own] * over[own]))[:_SHOWN]]
            ]
            for own in members(whole.clusters, k)
        ]
