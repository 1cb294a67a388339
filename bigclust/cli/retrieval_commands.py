"""The commands that find similar rows, and say which features find them best."""

from typing import Any

import click

from bigclust.cli import functions, options
from bigclust.cli.cluster_options import cluster
from bigclust.cli.help import Command
from bigclust.cli.running import is_worth_a_cluster, show, working


class _WithLists(Command):
    """Reads `--like a b` as `--like a --like b`. Click's own options take a fixed number of values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt: list[str] = []
        listing = None
        for word in args:
            if spelt and spelt[-1] == listing:
                pass  # The option's first value, even if it begins with a dash.
            elif word.startswith("-"):
                name = word.partition("=")[0]
                listing = name if name in ("--like", "--unlike") else None
            elif listing:
                spelt.append(listing)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


@click.command(cls=_WithLists, options_metavar="", short_help="Show the rows most like some examples.")
@click.argument("data", metavar="DATA --like ID... [OPTIONS]")
@options.option(
    "--like", metavar="ID...", multiple=True, required=True, help="Ids, row numbers or new images."
)
@options.option("--unlike", metavar="ID...", multiple=True, help="Examples of what you do not want.")
@options.option("-n", type=click.IntRange(1), metavar="N", help="How many rows to show.  [default: 20]")
@options.columns()
@options.reading
@options.gaps
@options.space
@options.seed("The seed of --sample and of --scale robust.")
@cluster
@options.as_json
def search(data: str, as_json: bool, **given: Any) -> None:
    """Show the rows of DATA that are most like some examples."""
    with working(given, on_cluster=False) as settings:
        summary = functions.search(data, **settings)
    show(summary, as_json, str)


@click.command(cls=Command, short_help="Say which feature groups classify and retrieve best.")
@click.argument("data")
@options.out("A folder for the plots and the summary.  [default: no plots]", required=False)
@options.option(
    "--queries",
    type=click.IntRange(1),
    metavar="N",
    help="Queries for accuracy and precision.  [default: all up to 5000 rows, else 2000]",
)
@options.option("--trials", type=click.IntRange(1), metavar="N", help="Searches to simulate.  [default: 300]")
@options.columns()
@options.reading
@options.gaps
@options.space
@options.seed()
@cluster
@options.as_json
def compare(data: str, as_json: bool, **given: Any) -> None:
    """Say which feature groups of DATA classify and retrieve its known classes best."""
    with working(given, is_worth_a_cluster(data)) as settings:
        summary = functions.compare(data, **settings)
    show(summary, as_json, str)


COMMANDS = [search, compare]
