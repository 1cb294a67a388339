"""From the defect database to tonight's results in it.

    python workflows/database.py RUN DATABASE QUERY OUT
    python workflows/database.py out postgresql://host/mill \\
        "SELECT * FROM defects WHERE seen >= current_date - 1 AND seen < current_date" nights/$(date +%F)

The query's rows are assigned to the clusters and classes of the finished RUN, with a report in OUT. The
tables `tonight` and `tonight_counts` are then replaced, each in one transaction. It is safe to repeat.
"""

import sys

import bigclust

run, database, query, out = sys.argv[1:]

summary = bigclust.predict(run, database, out, query=query, overwrite=True)
bigclust.export(out, database, table="tonight", overwrite=True)
bigclust.export(out, database, table="tonight_counts", count_by="unfamiliar", overwrite=True)
print(f"{summary['rows']:,} defects, {summary['unfamiliar']:,} of them unfamiliar. See {out}/report.html.")
