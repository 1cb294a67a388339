"""Each row's own Isolation, from the graph of all rows' neighbours."""

from functools import partial

import numpy as np
import zarr

from bigclust.data.block import Block, Labelling
from bigclust.engine.output import Output, Stretch
from bigclust.engine.rows import Rows
from bigclust.neighbours.exact import Found
from bigclust.neighbours.graph import all_neighbours
from bigclust.runs.summaries.run_summary import RowIsolation
from bigclust.validity.isolation_estimate import own_shares
from bigclust.validity.validation import IndexOptions

_RECALL = 0.95  # Missed neighbours are replaced by the next nearest, which mostly share their cluster.


def write_row_isolation(
    group: zarr.Group, rows: Rows, labelling: Labelling, options: IndexOptions
) -> RowIsolation:
    output = Output(group, rows.n_rows, {"isolation": np.float32})
    deliver = partial(_write, output, labelling)
    _, recall = all_neighbours(
        rows, options.n_neighbors, deliver, output, _RECALL, options.exact, options.seed, [labelling]
    )
    return RowIsolation(kind="estimate" if recall else "exact", recall=recall)


def _write(output: Output, labelling: Labelling, piece: Block, found: Found) -> list[Stretch]:
    shares = own_shares(labelling.labels(piece)[:, None], found)[:, 0]
    return output.write(Stretch(piece.start, {"isolation": piece.spread(shares, np.nan)}))
