"""The options that say which rows and columns there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from bigclust.images.options import ImageOptions
from bigclust.options import Names, Option, Options

_COLUMNS = "Columns, by name, glob or, without a header, position such as 28:34"


def _named_columns(entries: Sequence[str]) -> dict[str, str]:
    if any("=" not in entry for entry in entries):
        raise ValueError("write NAME=COLUMNS, as in shape=area,perimeter.")
    return dict(entry.split("=", 1) for entry in entries)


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


@dataclass(frozen=True, kw_only=True, eq=False)
class NewRows(FileFormat, ImageOptions):
    """How to read rows whose features an earlier run has chosen."""

    heading = _COLUMNS

    id: Annotated[str | None, Option("The column of ids.", "COLUMN")] = None
    na_values: Annotated[Names, Option("What else stands for a missing value, like -999.", "TEXT")] = ()
    keep_sentinels: Annotated[
        bool, Option("Use values like -9999 as they are, though they lie far outside their column.")
    ] = False
    time: Annotated[
        str | None, Option("When each defect was seen.", "COLUMN", "the only date-time column")
    ] = None
    position: Annotated[
        Names, Option("Where it was seen: along and across a strip, or x and y on a part.", "ALONG,ACROSS")
    ] = ()
    image: Annotated[
        str | None,
        Option(
            "Each row's picture: a path, relative to the table, or bytes.",
            "COLUMN",
            "the only column of image paths",
        ),
    ] = None
    where: Annotated[
        str | None,
        Option(
            "Keep the rows for which an SQL condition holds, like \"line = 'L2'\".", "EXPRESSION", "all rows"
        ),
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ColumnChoices(Options):
    heading = _COLUMNS

    truth: Annotated[
        Any,
        Option(
            "Known classes, for some or all rows: a column, one-hot columns or a file. For images, 'folder'.",
            "COLUMN|PATH",
        ),
    ] = None
    unlabelled: Annotated[
        Names, Option("A value of --truth that means no label, such as -1.", "VALUE", "blank and null")
    ] = ()
    by: Annotated[
        Names, Option("Columns that are no features, to break the clusters down by.", "COLUMNS")
    ] = ()
    drop: Annotated[Names, Option("Columns to ignore.", "COLUMNS")] = ()
    features: Annotated[Names, Option("The features.", "COLUMNS", "the other numbers")] = ()
    group: Annotated[
        Mapping[str, Names] | None,
        Option(
            "Make a feature group, like shape=area,perimeter. May be repeated.",
            "NAME=COLUMNS",
            parse=_named_columns,
            repeated=True,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading(ColumnChoices, NewRows):
    """All that decides a dataset."""

    heading = "Rows"

    sample: Annotated[int | None, Option("Use only N rows, drawn from all the data.", "N", least=1)] = None


def as_tuple(given: Names | float | None) -> tuple[str, ...]:
    """The distinct entries of an option that may be repeated. In Python it may be a number."""
    entries = () if given is None else [given] if isinstance(given, str | int | float) else given
    return tuple(dict.fromkeys(str(entry).strip() for entry in entries))
