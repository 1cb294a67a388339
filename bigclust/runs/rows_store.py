"""`rows.zarr`: what a job found out about each row."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigclust.data.block import Block
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import Stored
from bigclust.engine.output import WriteRows
from bigclust.engine.rows import Rows
from bigclust.ingest.dataset import Dataset
from bigclust.kmeans.fuzzy import FuzzyCentres
from bigclust.kmeans.outcome import Clustering
from bigclust.runs.folder import FORMAT_VERSION, Folder
from bigclust.runs.job import ROWS


@contextmanager
def writing_rows(folder: Folder, dataset: Dataset) -> Iterator[zarr.Group]:
    record = {"format_version": FORMAT_VERSION, "id": dataset.ids and dataset.ids[0]}
    with folder.writing(ROWS) as location:
        yield zarr.open_group(location, mode="a", zarr_format=3, attributes={"bigclust_rows": record})


def write_clusters(group: zarr.Group, rows: Rows, dataset: Dataset, labelling: Clustering) -> WriteRows:
    """The statistic that writes each row's cluster, its distance from that cluster's centre, and its id.

    Fuzzy centres add the row's `membership` of each cluster.
    """
    ids = dataset.ids[1] if dataset.ids else None
    columns: dict[str, Any] = {"cluster": np.int32, "distance": rows.dtype} | ({"id": str} if ids else {})
    if isinstance(labelling, FuzzyCentres):
        # The dimension cannot be "cluster": xarray would take the array of that name for its coordinate.
        columns["membership"] = (rows.dtype, "centre", labelling.n_clusters)
    return WriteRows(group, rows.n_rows, columns, partial(_entries, labelling, rows.metric, ids))


def _entries(labelling: Clustering, metric: str, ids: Stored | None, block: Block) -> dict[str, np.ndarray]:
    labels, squares = labelling.nearest(block)
    entries = {
        "cluster": block.spread(labels, -1),
        "distance": block.spread(distance_from_squared(squares, metric), np.nan),
    }
    if isinstance(labelling, FuzzyCentres):
        entries["membership"] = block.spread(labelling.memberships(block), np.nan)
    return entries | ({"id": ids.read(block.start, block.stop)} if ids else {})
