"""`rows.zarr`: what a job found out about each row."""

from functools import partial

import numpy as np
import zarr

from bigclust.data.block import Block
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import Stored
from bigclust.engine.output import WriteRows
from bigclust.engine.rows import Rows
from bigclust.kmeans.centres import Centres
from bigclust.pipeline.dataset import Dataset
from bigclust.pipeline.folder import FORMAT_VERSION, Folder
from bigclust.pipeline.job import ROWS


def create_rows(folder: Folder, dataset: Dataset) -> zarr.Group:
    record = {"format_version": FORMAT_VERSION, "id": dataset.ids and dataset.ids[0]}
    return zarr.create_group(folder.claim(ROWS), overwrite=True, attributes={"bigclust_rows": record})


def write_clusters(group: zarr.Group, rows: Rows, dataset: Dataset, labelling: Centres) -> WriteRows:
    """The statistic that writes each row's cluster, its distance from that cluster's centre, and its id."""
    ids = dataset.ids[1] if dataset.ids else None
    columns = {"cluster": np.int32, "distance": rows.dtype} | ({"id": str} if ids else {})
    return WriteRows(group, rows.n_rows, columns, partial(_entries, labelling, rows.metric, ids))


def _entries(labelling: Centres, metric: str, ids: Stored | None, block: Block) -> dict[str, np.ndarray]:
    labels, squares = labelling.nearest(block)
    entries = {
        "cluster": block.spread(labels, -1),
        "distance": block.spread(distance_from_squared(squares, metric), np.nan),
    }
    return entries | ({"id": ids.read(block.start, block.stop)} if ids else {})
