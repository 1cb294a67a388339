"""The commands that score labels and move rows in and out."""

from typing import Any

import click

from bigclust.cli import functions, options, text
from bigclust.cli.cluster_options import CLUSTER_OPTIONS, cluster
from bigclust.cli.help import Command
from bigclust.cli.running import is_worth_a_cluster, show, working


@click.command(cls=Command, short_help="Say how good a labelling from any source is.")
@click.argument("data")
@click.option(
    "--labels",
    metavar="COLUMN|PATH",
    required=True,
    help="A column, an array, a table of ids and labels, or a run's folder. For images, 'folder'.",
)
@options.columns()
@options.reading
@options.gaps
@options.space
@options.scoring
@options.seed()
@cluster
@options.as_json
def score(data: str, as_json: bool, **given: Any) -> None:
    """Say how good a labelling of DATA is."""
    with working(given, is_worth_a_cluster(data)) as settings:
        summary = functions.score(data, **settings)
    show(summary, as_json, str)


@click.command(short_help="Write a run's rows and their clusters as CSV or Parquet.")
@click.argument("run")
@click.option("-o", "--out", metavar="FILE", required=True, help="A name that ends in .csv or .parquet.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def export(run: str, **given: Any) -> None:
    """Write one line for each row of RUN's input, with its id, cluster and distance."""
    with working(given, on_cluster=False) as settings:
        from bigclust.commands.export import export

        click.echo(f"Wrote {export(run, **settings):,} rows to {text.printable(settings['out'])}.")


@click.command(cls=Command, short_help="Read tables, arrays or images into a feature store.")
@click.argument("sources", nargs=-1, required=True)
@options.out("The feature store to write.")
@click.option("--append", is_flag=True, default=None, help="Add the rows to the store.")
@options.columns(by="Columns for later runs to break the clusters down by.")
@options.reading
@options.seed("The seed of --sample.")
@cluster
@options.as_json
def ingest(sources: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Read tables, arrays or images into a feature store.

    The other commands read a store where it lies, and inherit its columns' roles. Only images are read on a
    cluster.
    """
    if name := next((name for name in CLUSTER_OPTIONS if given[name]), None):
        from bigclust.pipeline.intake import are_images

        if not are_images(sources):
            raise click.UsageError(
                f"--{name.replace('_', '-')} is for images: this process streams any table itself. Omit it."
            )
    with working(given, on_cluster=False) as settings:
        summary = functions.ingest_data(list(sources), **settings)
    show(summary, as_json, str)


COMMANDS = [score, export, ingest]
