"""How many rows of each class there are for each coil, day or other value."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import column_named
from bigclust.errors import InputError
from bigclust.text import listed
from bigclust.writers.batches import Batches

PERIODS = ("hour", "day", "week", "month")
_MOST_LINES = 5_000_000  # They are held in memory. A year of days on 100 lines with 50 classes is 2 million.


@dataclass(frozen=True)
class Key:
    title: str
    column: str
    period: str | None = None

    def of(self, table: pa.Table) -> pa.ChunkedArray:
        """Days begin at midnight in the column's own zone, and weeks on Monday."""
        values = table[self.column]
        if self.period is None:
            return values
        starts = pc.floor_temporal(pc.local_timestamp(values), unit=self.period)
        return starts.cast(pa.timestamp("s") if self.period == "hour" else pa.date32())


def keys_named(wanted: Sequence[str], names: Sequence[str], time: str | None) -> list[Key]:
    """The wanted keys, and last the class or, where no row has one, the cluster. Or none at all."""
    if not wanted:
        return []
    keys = []
    for name in [*wanted, "predicted_class" if "predicted_class" in names else "cluster"]:
        if column := column_named(names, name):
            keys.append(Key(column, column))
        elif name.lower() not in PERIODS:
            raise InputError(
                f"--count-by: there is no column {name!r}. Choose from {listed([*names, *PERIODS], 40)}."
            )
        elif time is None:
            raise InputError(f"--count-by {name} needs a column of times. Make the run with --time COLUMN.")
        else:
            keys.append(Key(name.lower(), time, name.lower()))
    return list(dict.fromkeys(keys))


def count_rows(batches: Batches, keys: Sequence[Key]) -> pa.Table:
    """A line for each combination that occurs, in order, with its `count`."""
    places = [f"key{number}" for number in range(len(keys))]  # Arrow gives some names a meaning.

    def tally(table: pa.Table) -> pa.Table:
        values = pa.table([key.of(table) for key in keys], names=places)
        return values.group_by(places).aggregate([([], "count_all")]).select([*places, "count_all"])

    total = tally(batches.schema.empty_table())
    for counts in batches.map(tally):
        summed = pa.concat_tables([total, counts]).group_by(places).aggregate([("count_all", "sum")])
        total = summed.select([*places, "count_all_sum"]).rename_columns(total.column_names)
        if len(total) > _MOST_LINES:
            raise InputError(
                f"--count-by gives over {_MOST_LINES:,} lines. Choose columns with fewer values."
            )
    titles = [key.title for key in keys]
    total = total.sort_by([(place, "ascending") for place in places])
    return total.rename_columns([*titles, "row_count" if "count" in titles else "count"])
