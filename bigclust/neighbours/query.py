"""`bigclust.neighbors`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bigclust.data.block import Block
from bigclust.data.inputs import open_features
from bigclust.data.locations import output_location, public_name
from bigclust.data.preparation import Preparation, distance_from_squared, working_dtype
from bigclust.data.source import InMemory
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow, Reduction, joined
from bigclust.errors import InputError, whole_number
from bigclust.neighbours.exact import NOT_A_ROW, Found, Nearest
from bigclust.neighbours.graph import Recall, all_neighbours
from bigclust.neighbours.scan import Points, Scan

FORMAT_VERSION = 1
MOST_NEIGHBOURS = 4096  # Each find is inserted into a sorted list, which is slow for long ones.
_MOST_RESULT_BYTES = 2 << 30  # A larger graph belongs in a store.
_ENTRIES_PER_READ = 1 << 20  # queries times neighbours, which every task holds


@dataclass(frozen=True)
class Neighbours:
    """Unpacks as `distances, rows`: one line for each query, nearest first."""

    distances: Any
    rows: Any
    recall: Recall | None = None
    """How many of the true neighbours an approximate search found; None after an exact one."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.distances, self.rows))


def neighbors(
    X: Any,
    n_neighbors: int = 10,
    *,
    queries: Any = None,
    out: str | os.PathLike[str] | None = None,
    exact: bool | None = None,
    recall: float = 0.95,
    metric: str = "euclidean",
    random_state: int = 0,
) -> Neighbours:
    """The nearest rows of X to each of its rows, itself left out, or to each row of `queries`.

    Parameters
    ----------
    X : the rows: an array, a DataFrame, a Dask array or a Zarr store.
    n_neighbors : how many to find for each query.
    queries : rows to search for, in place of X's own. They are always answered exactly.
    out : a path at which the workers write a Zarr group. The result then holds Dask arrays.
    exact : None is exact up to 20,000 rows; True is always exact; False is approximate wherever it can be.
    recall : the share of the true neighbours that an approximate search aims at.
    metric : "euclidean" or "cosine".
    random_state : the seed of an approximate search.

    Returns
    -------
    `distances` and `rows`, nearest first, and the `recall` that an approximate search measured.

    Examples
    --------
    >>> bigclust.neighbors([[0], [1], [10], [12]], 1).rows.ravel().tolist()
    [1, 0, 3, 2]

    References
    ----------
    Jegou, Douze and Schmid (2011), Product quantization for nearest neighbor search, for inverted lists.
    """
    source, asked = open_features(X), None if queries is None else open_features(queries)
    count = check_count(n_neighbors)
    if count > (available := source.n_rows - (asked is None)):
        raise InputError(f"n_neighbors is {count}, but a query has only {available} rows to choose from.")
    dtype = np.result_type(*(working_dtype(each.dtype) for each in (source, asked or source)))
    rows = Rows(source, Preparation(dtype, metric, names=source.names))
    if asked is not None:
        if out is not None or exact is False:
            raise InputError(
                "Queries are answered exactly and in memory: `out` and `exact=False` do not apply."
            )
        if asked.n_columns != source.n_columns or (asked.names or source.names) != (
            source.names or asked.names
        ):
            raise InputError(f"The queries' {asked.n_columns} columns are not the {source.n_columns} of X.")
        (values,) = Rows(asked, rows.preparation, keep=False).reduce("reading queries", [PerRow(_values)])
        found = nearest_to(
            rows, Points(values, np.full(len(values), NOT_A_ROW), np.empty((len(values), 0))), count
        )
        return Neighbours(distance_from_squared(found.squares, metric), found.rows)
    search = partial(
        all_neighbours, recall=recall, exact=exact, seed=whole_number("random_state", random_state, 0)
    )
    if out is not None:
        return _into_store(rows, count, output_location(out), search)
    if not isinstance(source, InMemory) and 16 * count * source.n_rows > _MOST_RESULT_BYTES:
        raise InputError(f"The neighbours of {source.n_rows:,} rows need over 2 GB. Pass out='graph.zarr'.")
    found, measured = search(rows, count, _as_found, _InMemory())
    return Neighbours(distance_from_squared(found.squares, metric), found.rows, measured)


def check_count(n_neighbors: int) -> int:
    if whole_number("n_neighbors", n_neighbors, 1) > MOST_NEIGHBOURS:
        raise InputError(f"n_neighbors is {n_neighbors:,} and the limit is {MOST_NEIGHBOURS:,}.")
    return int(n_neighbors)


def nearest_to(rows: Rows, queries: Points, count: int, labellings: Sequence[Any] = ()) -> Found:
    """The exact neighbours of given rows, in as few reads as bounded memory allows."""
    size = max(1, _ENTRIES_PER_READ // count)
    batches = (
        queries.take(np.arange(len(queries))[first : first + size]) for first in range(0, len(queries), size)
    )
    scans = (Scan(Nearest(count), batch, labellings, rows.metric) for batch in batches)
    return joined([rows.reduce("searching", [scan])[0] for scan in scans])


class _InMemory(Reduction[list[Found]]):
    def finish(self, whole: list[Found]) -> Found:
        return joined(whole)


def _values(block: Block) -> np.ndarray:
    return block.values


def _as_found(_: Block, found: Found) -> list[Found]:
    return [found]


def _into_store(rows: Rows, count: int, place: str, search: Any) -> Neighbours:
    import dask.array
    import zarr

    from bigclust.data import files
    from bigclust.engine.output import Output

    if files.names_in(place) or Path(place).is_file():
        raise InputError(f"{public_name(place)} exists. Remove it or choose another path.")
    group = zarr.create_group(place, zarr_format=3)
    columns = {"distances": (rows.dtype, "neighbour", count), "rows": (np.int64, "neighbour", count)}
    output = Output(group, rows.n_rows, columns)
    _, measured = search(rows, count, partial(_write, output, rows.metric), output)
    record = {
        "format_version": FORMAT_VERSION,
        "metric": rows.metric,
        "recall": measured and asdict(measured),
    }
    files.sync_all(place)
    group.update_attributes({"bigclust_neighbours": record})  # Last, so that it marks a finished graph.
    distances, numbers = (dask.array.from_zarr(output.arrays[name]) for name in columns)
    return Neighbours(distances, numbers, measured)


def _write(output: Any, metric: str, piece: Block, found: Found) -> Any:
    from bigclust.engine.output import Stretch

    distances = distance_from_squared(found.squares, metric)
    return output.write(Stretch(piece.start, {"distances": distances, "rows": found.rows}))
