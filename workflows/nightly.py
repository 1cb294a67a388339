"""Assign each night's new defects to the clusters of a finished run.

    python workflows/nightly.py RUN INBOX OUT

Every table in INBOX gets a folder in OUT, with a rows.csv. Tables that are done are left alone, so cron
can call this as often as it likes.
"""

import sys
from pathlib import Path

import bigclust

run, inbox, out = map(Path, sys.argv[1:])

for table in sorted([*inbox.glob("*.csv"), *inbox.glob("*.parquet")]):
    night = out / table.name.replace(".", "-")
    if not (night / "rows.csv").exists():
        summary = bigclust.predict(run, table, night)
        bigclust.export(night, night / "rows.csv")
        print(f"{table.name}: {summary['rows']:,} defects, {summary['rows_skipped']:,} set aside.")
