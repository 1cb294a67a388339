"""What the search for causes needs of the context, in bounded memory, from the read that writes the rows.

It is a sample stratified by cluster, which keeps rare clusters whole, and the exact count of each cluster
at each value of the text and whole-number columns, since a sample says little about one coil among thousands.
"""

import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.feature_store import Roles
from bigclust.data.source import Stored
from bigclust.engine.crosstab import CrossTable
from bigclust.engine.statistic import Statistic
from bigclust.errors import InputError

FORMAT_VERSION = 1
SAMPLE_ROWS = 100_000  # Thousands of rows for each of a dozen kinds, and a search of under a second.
MOST_VALUES = 1 << 18  # Decades of coils. A column with more is an id or free text.
MOST_COLUMNS = 32  # Keeps a partial result under about 30 MB.
_OF_THE_DEFECT = ("box_width", "box_height")  # Kept with boxes, but they say what it is, not where.
NAMES_THE_KIND = re.compile(r"(.*[_ ])?label|(defect[_ ]?)?(class|kind|type|category)", re.IGNORECASE)
_NEVER, _ALWAYS = np.iinfo(np.int64).max, np.iinfo(np.int64).min + 1


def read_context(column: Stored, block: Block) -> np.ndarray:
    """The column's entries from the block's start to its stop, decoded once for all statistics."""
    return block.once(("context", id(column)), lambda: column.read(block.start, block.stop))


@dataclass(frozen=True)
class ValueCounts:
    """The rows of each value and cluster. A value's code is its position in `names`."""

    names: np.ndarray
    table: CrossTable


@dataclass(frozen=True)
class Column:
    """A context column at the sample's rows. Text is held as positions in `counted.names`."""

    values: np.ndarray
    counted: ValueCounts | None

    @property
    def is_text(self) -> bool:
        return self.counted is not None and self.counted.names.dtype == object


@dataclass(frozen=True)
class ContextSample:
    rows: np.ndarray
    clusters: np.ndarray
    subclusters: np.ndarray
    keys: np.ndarray  # random, in (0, 1]
    sizes: np.ndarray  # of the clusters, in all rows
    seen: np.ndarray  # each cluster's first and last time, in microseconds
    columns: dict[str, Column]
    by: Sequence[str] = ()
    time: str | None = None
    position: Sequence[str] = ()
    left_out: Sequence[str] = ()

    @property
    def weights(self) -> np.ndarray:
        """How many rows each sampled row stands for."""
        return self.sizes[self.clusters] / np.bincount(self.clusters)[self.clusters]

    def to_bytes(self) -> bytes:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        texts = {}
        for at, (name, column) in enumerate(self.columns.items()):
            arrays[f"values_{at}"] = column.values
            if column.counted:
                table = column.counted.table
                arrays |= {
                    f"names_{at}": column.counted.names,
                    f"cells_{at}": np.array([*table.codes, table.counts]),
                }
            if column.is_text:
                texts[name] = arrays.pop(f"names_{at}").tolist()
        roles = {"by": self.by, "time": self.time, "position": self.position, "left_out": self.left_out}
        record = {"format_version": FORMAT_VERSION, "columns": [*self.columns], "texts": texts, **roles}
        file = io.BytesIO()
        np.savez(file, record=np.frombuffer(json.dumps(record).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "ContextSample":
        saved = dict(np.load(io.BytesIO(content)))
        saved |= json.loads(saved["record"].tobytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError("This run's context was written by a newer bigclust. Upgrade to read it.")
        columns = {}
        for at, name in enumerate(saved["columns"]):
            if name in saved["texts"]:
                saved[f"names_{at}"] = np.array(saved["texts"][name], object)
            counted = None
            if f"cells_{at}" in saved:
                codes, clusters, counts = saved[f"cells_{at}"]
                counted = ValueCounts(saved[f"names_{at}"], CrossTable((codes, clusters), counts))
            columns[name] = Column(saved[f"values_{at}"], counted)
        saved["columns"] = columns
        return cls(*(saved[part.name] for part in fields(cls)))


def sampling_rates(sizes: np.ndarray, budget: int) -> np.ndarray:
    """Equal allocation: each cluster gives the same number of rows, or all that it has.

    No rate grows as rows are added, so thinning each partial sample gives the sample of the whole.
    """
    ordered = np.sort(sizes)
    caps = (budget - (np.cumsum(ordered) - ordered)) / np.arange(len(sizes), 0, -1)
    return np.minimum(1, caps.max() / np.maximum(sizes, 1))


@dataclass(frozen=True, eq=False)
class SampleContext(Statistic[ContextSample]):
    """`subclusters` gives a code for each row of a block, from which its class can be told later.

    Times of the columns in `zones` are taken on that zone's clock, on which shifts change.
    """

    context: Mapping[str, Stored]
    roles: Roles
    labelling: Labelling
    subclusters: Callable[[Block], np.ndarray]
    seed: int = 0
    zones: Mapping[str, str] = field(default_factory=dict)
    budget: int = SAMPLE_ROWS

    def names(self) -> list[str]:
        """The columns that may tell of causes, those that the user named first."""
        roles = self.roles
        passed_over = [roles.image, *_OF_THE_DEFECT]
        passed_over += [
            name for name in self.context if NAMES_THE_KIND.fullmatch(name) and name not in roles.by
        ]
        names = dict.fromkeys([roles.time, *roles.position, *roles.by, *self.context])
        return [name for name in names if name and name in self.context and name not in passed_over]

    def measure(self, block: Block) -> ContextSample:
        clusters, k = self.labelling.labels(block), self.labelling.n_clusters
        columns = {name: _column(self._read(name, block), clusters) for name in self.names()[:MOST_COLUMNS]}
        seen = np.tile([_NEVER, _ALWAYS], (k, 1))
        if self.roles.time in columns:
            times = columns[self.roles.time].values
            known = ~np.isnat(times) if times.dtype.kind == "M" else np.zeros(len(times), bool)
            np.minimum.at(seen[:, 0], clusters[known], times[known].view(np.int64))
            np.maximum.at(seen[:, 1], clusters[known], times[known].view(np.int64))
        keys, sizes = block.uniform(self.seed, "context sample"), np.bincount(clusters, minlength=k)
        whole = ContextSample(block.rows, clusters, self.subclusters(block), keys, sizes, seen, columns)
        return self.merge([whole]) if len(block) > self.budget else whole

    def _read(self, name: str, block: Block) -> np.ndarray:
        import pandas as pd

        values = block.pick(read_context(self.context[name], block))
        if name in self.zones:
            values = pd.DatetimeIndex(values, tz="UTC").tz_convert(self.zones[name]).tz_localize(None).values
        return values.astype("datetime64[us]") if values.dtype.kind == "M" else values

    def merge(self, parts: Sequence[ContextSample]) -> ContextSample:
        sizes = np.sum([part.sizes for part in parts], axis=0)
        rates = sampling_rates(sizes, self.budget)
        kept = [np.flatnonzero(part.keys <= rates[part.clusters]) for part in parts]
        arrays = [
            np.concatenate([getattr(part, name)[own] for part, own in zip(parts, kept, strict=True)])
            for name in ("rows", "clusters", "subclusters", "keys")
        ]
        seen = np.array([part.seen for part in parts])
        columns = {}
        for name in parts[0].columns:
            pieces = [part.columns[name] for part in parts if name in part.columns]
            if len(pieces) == len(parts) and (column := _merged(pieces, kept)):
                columns[name] = column
        ends = np.c_[seen[..., 0].min(axis=0), seen[..., 1].max(axis=0)]
        return ContextSample(arrays[0], arrays[1], arrays[2], arrays[3], sizes, ends, columns)

    def finish(self, whole: ContextSample) -> ContextSample:
        # Text of too many values is an id, whose absence is no news unless the user asked for it.
        names, roles = self.names(), self.roles
        too_varied = [name for name in names[:MOST_COLUMNS] if name in roles.by and name not in whole.columns]
        left_out = [*too_varied, *names[MOST_COLUMNS:]]
        return replace(whole, by=[*roles.by], time=roles.time, position=[*roles.position], left_out=left_out)


def _column(values: np.ndarray, clusters: np.ndarray) -> Column:
    import pandas as pd

    if values.dtype.kind == "b":
        values = np.array(["false", "true"], object)[values.astype(int)]
    is_text = values.dtype.kind in "OUT"
    is_fractional = values.dtype.kind == "f" and ((values != np.rint(values)) & ~np.isnan(values)).any()
    if values.dtype.kind == "M" or is_fractional:
        return Column(values, None)
    codes, names = pd.factorize(values.astype(object) if is_text else values, use_na_sentinel=False)
    counted = ValueCounts(names, CrossTable.of(codes, clusters))
    return Column(codes.astype(np.int32) if is_text else values, counted)


def _merged(pieces: Sequence[Column], kept: Sequence[np.ndarray]) -> Column | None:
    """None for text of too many values."""
    import pandas as pd

    values = [piece.values[own] for piece, own in zip(pieces, kept, strict=True)]
    tables = [piece.counted for piece in pieces if piece.counted]
    if len(tables) < len(pieces):
        return Column(np.concatenate(values), None)
    codes, names = pd.factorize(np.concatenate([table.names for table in tables]), use_na_sentinel=False)
    if len(names) > MOST_VALUES:
        return None if pieces[0].is_text else Column(np.concatenate(values), None)
    recoded = np.split(codes.astype(np.int32), np.cumsum([len(table.names) for table in tables])[:-1])
    if pieces[0].is_text:
        values = [new[old] for new, old in zip(recoded, values, strict=True)]
    cells = [
        CrossTable((new[old.table.codes[0]], old.table.codes[1]), old.table.counts)
        for new, old in zip(recoded, tables, strict=True)
    ]
    return Column(np.concatenate(values), ValueCounts(names, CrossTable.merged(cells)))
