"""Each option, defined once. Those that are not given are not passed on, so the library's defaults hold."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from bigclust.cli.help import Option

Decorator = Callable[[Any], Any]
option = partial(click.option, cls=Option)


def under(heading: str) -> Callable[..., Decorator]:
    """Makes options that the help lists under this heading."""
    return partial(option, heading=heading)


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


def seed(help: str = "The seed of all random choices.") -> Decorator:
    return option("--seed", type=click.IntRange(0), metavar="N", help=f"{help}  [default: 0]")


as_json = option("--json", "as_json", is_flag=True, help="Print the summary as JSON, and nothing else.")

_column = under("Columns, by name, glob or, without a header, position such as 28:34")
ids = _column("--id", metavar="COLUMN", help="The column of ids.")


def columns(
    by: str = "Columns of a run's breakdowns. Here they are only kept out of the features.",
) -> Decorator:
    return together(
        ids,
        _column(
            "--truth",
            metavar="COLUMN|PATH",
            help="Known classes, for some or all rows: a column, one-hot columns or a file. "
            "For images, 'folder'.",
        ),
        _column("--by", metavar="COLUMNS", multiple=True, help=by),
        _column("--drop", metavar="COLUMNS", multiple=True, help="Columns to ignore."),
        _column(
            "--features", metavar="COLUMNS", multiple=True, help="The features.  [default: the other numbers]"
        ),
        _column(
            "--group",
            metavar="NAME=COLUMNS",
            multiple=True,
            callback=_named_columns,
            help="Make a feature group, like shape=area,perimeter. May be repeated.",
        ),
    )


_file = under("Reading")
file_format = together(
    _file(
        "--na-values", metavar="TEXT", multiple=True, help="What else stands for a missing value, like -999."
    ),
    _file(
        "--header/--no-header", default=None, help="Whether a table names its columns.  [default: detected]"
    ),
    _file("--decimal", type=choice(".", ","), help="The decimal mark of a text file.  [default: detected]"),
    _file("--encoding", metavar="NAME", help="The encoding of a text file.  [default: utf-8]"),
    _file("--key", metavar="NAME", help="The sheet, array or group to read, in a file that has several."),
    _file(
        "--allow-absent-chunks",
        is_flag=True,
        default=None,
        help="Read absent Zarr chunks as the fill value, for a sparse store.",
    ),
    _file("--masks", metavar="PATH", help="For images: a folder or zip of their defects' masks."),
)
reading = together(
    _file("--sample", type=click.IntRange(1), metavar="N", help="Use only N rows, drawn from all the data."),
    file_format,
)
gaps = together(
    _file(
        "--missing",
        type=choice("skip", "mean", "error"),
        help="Set rows with gaps aside, fill in the column's mean, or stop.  [default: skip]",
    ),
    _file(
        "--max-skipped",
        metavar="SHARE",
        callback=_share,
        help="Stop if more rows are skipped.  [default: 5%]",
    ),
)

_space = under("Distances")
space = together(
    _space(
        "--scale",
        type=choice("standard", "robust", "none"),
        help="Scale each column by its standard deviation, by its quartiles, or not at all.  "
        "[default: standard for a table, else none]",
    ),
    _space(
        "--metric",
        type=choice("euclidean", "cosine"),
        help="Cosine goes by the rows' directions alone.  [default: euclidean]",
    ),
    _space("--groups", metavar="NAMES", multiple=True, help="The feature groups to use.  [default: all]"),
    _space(
        "--weights",
        metavar="GROUP=W,...",
        callback=_weights,
        help="The groups' shares of the variance, like texture=2,shape=1.  [default: equal]",
    ),
)

_index = under("Indices")
scoring = together(
    _index(
        "--indices",
        metavar="NAMES",
        help="Some of davies_bouldin, dunn, c_index, isolation, silhouette, calinski_harabasz, "
        "generalized_dunn and, with --truth, majority_vote, adjusted_rand, normalized_mutual_info; "
        "separated by commas.  [default: all]",
    ),
    _index("--exact", is_flag=True, default=None, help="No estimates or approximations, whatever it costs."),
    _index(
        "--precision",
        type=float,
        metavar="WIDTH",
        help="The half-width of the 95% intervals, for the estimates above 20,000 rows.",
    ),
    _index(
        "--n-neighbors", type=click.IntRange(1), metavar="N", help="Isolation's neighbours.  [default: 10]"
    ),
)
row_isolation = _index(
    "--row-isolation", is_flag=True, default=None, help="Also write each row's own Isolation to rows.zarr."
)

_method = under("Clustering")
clustering = together(
    _method(
        "-k",
        metavar="K",
        help="How many clusters: a value (8), a range (2:20) or a list (4,8,16).  [default: 2:20]",
    ),
    _method(
        "--method",
        type=choice("kmeans", "minibatch", "fuzzy", "ward", "single"),
        help="k-means, mini-batch k-means, fuzzy c-means, Ward's method or single link.  [default: kmeans]",
    ),
    _method(
        "--m", type=float, metavar="M", help="For --method fuzzy: the fuzzifier, above 1.  [default: 2.0]"
    ),
    _method(
        "--min-cluster-size",
        type=int,
        metavar="N",
        help="For --method single: the fewest rows of a cluster.  [default: 1]",
    ),
    _method(
        "--from",
        "from_run",
        metavar="RUN",
        help="Start from that run's centres and scaling; keep its numbers.",
    ),
)
