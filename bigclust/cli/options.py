"""Each option, defined once. Those that are not given are not passed on, so the library's defaults hold."""

from collections.abc import Callable
from typing import Any

import click
from click import option

Decorator = Callable[[Any], Any]


def together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def flag(name: str, help: str) -> Decorator:
    return option(name, is_flag=True, default=None, help=help)


def choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def _share(_: Any, __: Any, text: str | None) -> float | None:
    try:
        return None if text is None else float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a share such as 0.2 or 20%.") from None


def _named_columns(_: Any, __: Any, entries: tuple[str, ...]) -> dict[str, str] | None:
    if any("=" not in entry for entry in entries):
        raise click.BadParameter("write NAME=COLUMNS, as in shape=area,perimeter.")
    return dict(entry.split("=", 1) for entry in entries) or None


def _weights(_: Any, __: Any, text: str | None) -> dict[str, float] | None:
    try:
        pairs = [entry.rsplit("=", 1) for entry in text.split(",")] if text else []
        return {name.strip(): float(weight) for name, weight in pairs} or None
    except ValueError:
        raise click.BadParameter("write GROUP=WEIGHT, as in texture=2,shape=1.") from None


def out(help: str, **settings: Any) -> Decorator:
    return together(
        option("-o", "--out", metavar="PATH", help=help, **(settings or {"required": True})),
        flag("--overwrite", "Replace what bigclust wrote there before, unless someone has edited it."),
    )


seed = option("--seed", type=click.IntRange(0), help="The seed of all random choices.  [default: 0]")
as_json = option("--json", "as_json", is_flag=True, help="Print the summary as JSON, and nothing else.")

file_format = together(
    option("--id", metavar="COLUMN", help="The column of ids."),
    option(
        "--na-values", metavar="TEXT", multiple=True, help="What else stands for a missing value, like -999."
    ),
    option(
        "--header/--no-header", default=None, help="Whether a table names its columns.  [default: detected]"
    ),
    option("--decimal", type=choice(".", ","), help="The decimal mark.  [default: detected]"),
    option("--encoding", metavar="NAME", help="The encoding of a text file.  [default: utf-8]"),
    option("--key", metavar="NAME", help="The sheet, array or group to read, in a file that has several."),
    flag("--allow-absent-chunks", "Read absent Zarr chunks as the fill value, for a sparse store."),
    option("--masks", metavar="PATH", help="For images: a folder or zip of their defects' masks."),
)
columns = together(
    file_format,
    option(
        "--truth", metavar="COLUMN|PATH", help="Known classes, for some or all rows; for images, 'folder'."
    ),
    option("--by", metavar="COLUMNS", multiple=True, help="Columns to break the clusters down by."),
    option("--drop", metavar="COLUMNS", multiple=True, help="Columns to ignore."),
    option(
        "--features", metavar="COLUMNS", multiple=True, help="By name, glob or, without a header, position."
    ),
    option(
        "--group",
        metavar="NAME=COLUMNS",
        multiple=True,
        callback=_named_columns,
        help="Name a feature group.",
    ),
    option("--sample", type=click.IntRange(1), metavar="N", help="Use only N rows, drawn from all the data."),
)
gaps = together(
    option("--missing", type=choice("skip", "mean", "error"), help="For rows with gaps.  [default: skip]"),
    option(
        "--max-skipped",
        metavar="SHARE",
        callback=_share,
        help="Stop if more rows are skipped.  [default: 5%]",
    ),
)
space = together(
    option(
        "--scale",
        type=choice("standard", "robust", "none"),
        help="[default: standard for a table, else none]",
    ),
    option("--metric", type=choice("euclidean", "cosine"), help="[default: euclidean]"),
    option("--groups", metavar="NAMES", multiple=True, help="The feature groups to use.  [default: all]"),
    option("--weights", metavar="GROUP=W,...", callback=_weights, help="Groups' shares of the variance."),
)
scoring = together(
    option("--indices", metavar="NAMES", help="Which indices, separated by commas.  [default: all]"),
    flag("--exact", "No estimates or bounds, whatever it costs."),
    option("--precision", type=float, help="The half-width of the estimates' 95% intervals."),
    option(
        "--n-neighbors", type=click.IntRange(1), metavar="N", help="Isolation's neighbours.  [default: 10]"
    ),
)
clustering = together(
    option("-k", metavar="K", help="A value (8), a range (2:20) or a list (4,8,16).  [default: 2:20]"),
    option(
        "--method", type=choice("kmeans", "minibatch", "fuzzy", "ward", "single"), help="[default: kmeans]"
    ),
    flag("--row-isolation", "Also write each row's own Isolation to rows.zarr."),
)
