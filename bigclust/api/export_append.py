"""What `export --append` knows a run's rows by: their ids, or else a hash of their values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bigclust.api.export_options import ExportOptions
from bigclust.data import storage
from bigclust.data.inputs import open_features
from bigclust.data.source import SomeColumns, Stored
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import to_text
from bigclust.ingest.store.hashes import hashes, mixed, row_hashes
from bigclust.runs.export_columns import RunColumns
from bigclust.runs.features import features_of
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import ROWS, Manifest, digest
from bigclust.writers.append import Append, AppendCounts, AppendWithoutIds
from bigclust.writers.counts import Key

_DIGITS = 16  # 64 bits, which no two batches of a table share by chance
_VALUES_AT_ONCE = 1 << 22  # 32 MB, however wide the features are


@dataclass(frozen=True)
class Fingerprints:
    """Of the features as they were given, so that neither the scaling nor the clusters change them."""

    features: Stored
    columns: RunColumns
    context: Sequence[str]

    @classmethod
    def of(cls, run: FinishedRun) -> "Fingerprints":
        try:
            features = open_features(features_of(run), run.allows_absent_chunks)
        except InputError as error:
            raise InputError(f"--append knows rows without ids by their features. {error}") from None
        assert isinstance(features, Stored)
        if not (layout := run.summary.layout):
            return cls(features, run.columns, [])
        names, roles = features.names or (), layout.roles
        features = SomeColumns.of(features, [names.index(name) for name in sorted(layout.columns)])
        titles = map(run.columns.titles.get, {roles.time or "", *roles.position, *roles.by})
        return cls(features, run.columns, sorted(filter(None, titles)))

    def read(self, start: int, stop: int) -> pa.Array:
        """A row with neither a feature nor a time has none, as it would equal every other blank row."""
        step, parts, is_blank = max(1, _VALUES_AT_ONCE // self.features.n_columns), [], []
        for first in range(start, stop, step) or [start]:
            with np.errstate(over="ignore"):  # One night may be stored in single precision, and one not.
                values = self.features.read(first, min(first + step, stop)).astype(np.float32)
            parts.append(row_hashes(values))
            is_blank.append(np.isnan(values).all(axis=1))
        found, mask = np.concatenate(parts), np.concatenate(is_blank)
        context = self.columns.read(start, stop, self.context)
        if self.columns.time in self.context:
            mask &= context[self.columns.time].is_null().to_numpy()
        for column in context.columns:
            if pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
            cells = column.combine_chunks()
            # One blank makes floats of a night's coil numbers, which Arrow writes with an exponent from 1e10.
            found = mixed(found, hashes(to_text(cells) if pa.types.is_floating(cells.type) else cells))
        return pa.array(found.view(np.int64), mask=mask)


def plan_append(
    options: ExportOptions, run: FinishedRun, manifest: Manifest, keys: Sequence[Key]
) -> tuple[Append, Fingerprints | None]:
    """The batch goes by the rows' content, so a file that was saved again gives the same one."""
    # A defect's class may have changed since it was counted.
    titles = tuple(key.title for key in keys if key.title not in ("predicted_class", "cluster"))
    rows = manifest.entries.get(ROWS) or run.summary.data_digest
    batch = _digest(rows, options.where, titles)
    columns, layout = run.columns, run.summary.layout
    if keys:
        return AppendCounts(batch, titles), None
    if layout and layout.roles.id:  # Ids may be used again.
        by = map(columns.titles.get, layout.roles.by)
        return Append(batch, tuple(filter(None, (columns.id, columns.time, *by)))), None
    fingerprints = Fingerprints.of(run)
    prefix = _digest(fingerprints.features.names or fingerprints.features.n_columns, fingerprints.context)
    times = (columns.time,) if columns.time else ()
    return AppendWithoutIds(prefix + batch, times, prefix=prefix), fingerprints


def _digest(*parts: object) -> str:
    return digest(storage.to_json(parts))[:_DIGITS]
