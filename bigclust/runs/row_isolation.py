"""Each row's own Isolation, from the graph of all rows' neighbours."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigclust.data.block import Block, Labelling
from bigclust.engine.output import Output, Stretch
from bigclust.engine.rows import Rows
from bigclust.neighbours.exact import Found
from bigclust.neighbours.graph import all_neighbours
from bigclust.validity.isolation import own_shares

_RECALL = 0.95


def write_row_isolation(
    group: zarr.Group, rows: Rows, labelling: Labelling, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns what the summary should say about it."""
    output = Output(group, rows.n_rows, {"isolation": np.float32})
    deliver = partial(_write, output, labelling)
    exact, seed = options["exact"], options["seed"]
    _, recall = all_neighbours(
        rows, options["n_neighbors"], deliver, output, _RECALL, exact, seed, [labelling]
    )
    return {"row_isolation": {"kind": "estimate" if recall else "exact", "recall": recall and asdict(recall)}}


def _write(output: Output, labelling: Labelling, piece: Block, found: Found) -> list[Stretch]:
    shares = own_shares(labelling.labels(piece)[:, None], found)[:, 0]
    return output.write(Stretch(piece.start, {"isolation": piece.spread(shares, np.nan)}))
