"""Results with values that files and databases tend to spoil."""

from datetime import datetime, timedelta

import pyarrow as pa

from bigclust import InputError
from bigclust.writers.batches import Batches

_TIMES = [datetime(2024, 3, 30, 11, 30) + timedelta(hours=12 * number) for number in range(4)] + [None]
ROWS = pa.table(
    {
        'the "id"': ["007", "=1+1", "-A0", "<r><t>x</t></r>", "x'); DROP TABLE t; --"],
        "number": [2**62 + 1, -5, 0, None, 3],
        "cluster": pa.array([0, 1, -1, 0, 1], pa.int32()),
        "distance": pa.array([0.1, None, float("inf"), 2, 3], pa.float32()),
        "unfamiliar": [True, False, False, False, True],
        "seen": pa.array(_TIMES, pa.timestamp("ns")).cast(pa.timestamp("ns", "Europe/Berlin")),
        "wall clock": pa.array(_TIMES, pa.timestamp("us")),
    }
)


def in_batches(table=ROWS):
    return Batches.of(table)


def failing(row, table=ROWS):
    def read(start, stop):
        if stop > row:
            raise InputError("A chunk is lost.")
        return table[start:stop]

    return Batches(table.schema, len(table), read)
