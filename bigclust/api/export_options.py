"""What `export` takes."""

import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from bigclust.api.options import RUN, output
from bigclust.data.locations import is_remote, output_location
from bigclust.options import Location, Names, Option, Options


@dataclass(frozen=True, eq=False)
class ExportOptions(Options):
    """Write one line for each row of RUN's input, with its id, cluster, class and kept columns.

    For example:

    \b
      bigclust export out -o rows.csv
      bigclust export out -o serious.xlsx --where "seriousness > 0.5"
      bigclust export out -o daily.csv --count-by day
      bigclust export out -o postgresql://host/mill --table results
    """

    run: Annotated[Location, RUN]
    out: Annotated[
        Location | None,
        output("A .csv, .parquet or .xlsx file; a folder for Parquet files, ending in /; or a database."),
    ] = None
    _: KW_ONLY
    table: Annotated[str | None, Option("The table to write in that database.", "NAME")] = None
    where: Annotated[
        str | None, Option("Only the rows for which this SQL condition holds.", "EXPRESSION", "all rows")
    ] = None
    count_by: Annotated[
        Names,
        Option(
            "In place of the rows, count those of each class by these columns, or by hour, day, week or "
            "month.",
            "COLUMNS",
        ),
    ] = ()
    append: Annotated[
        bool, Option("Add the rows to that table. With --overwrite, replace its lines for the same rows.")
    ] = False
    overwrite: Annotated[bool, Option("Replace the file, folder or table if it exists.")] = False

    @property
    def is_for_workers(self) -> bool:
        """Whether the output is a folder of Parquet files. Any other is written by this process alone."""
        out = os.fspath(self.out or "")
        if out.endswith(("/", os.sep)):
            return True
        return bool(out) and not is_remote(out) and Path(output_location(out)).is_dir()
