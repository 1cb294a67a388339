"""The options that say how to read a file, where the file cannot."""

from dataclasses import dataclass
from typing import Annotated

from bigclust.options import Option, Options


@dataclass(frozen=True, kw_only=True, eq=False)
class FileFormat(Options):
    heading = "Files"

    header: Annotated[
        bool | None,
        Option("Whether a table names its columns.", default="detected", flags=("--header/--no-header",)),
    ] = None
    decimal: Annotated[
        str | None, Option("The decimal mark of a text file.", default="detected", choices=(".", ","))
    ] = None
    encoding: Annotated[str, Option("The encoding of a text file.", "NAME")] = "utf-8"
    key: Annotated[
        str | None, Option("The sheet, array or group to read, in a file that has several.", "NAME")
    ] = None
    table: Annotated[str | None, Option("The table or view of a database.", "NAME", "the only table")] = None
    query: Annotated[str | None, Option("A SELECT that gives the rows of a database.", "SQL")] = None
    allow_absent_chunks: Annotated[
        bool, Option("Read absent Zarr chunks as the fill value, for a sparse store.")
    ] = False
