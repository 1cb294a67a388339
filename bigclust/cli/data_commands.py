"""The commands that score labels and move rows in and out."""

from typing import Any

import click

from bigclust.cli import options, text
from bigclust.cli.cluster_options import cluster
from bigclust.cli.running import show, working


@click.command()
@click.argument("data")
@click.option("--labels", metavar="COLUMN|PATH", required=True, help="A column, an array, a table or a run.")
@options.columns
@options.space
@options.gaps
@options.scoring
@options.seed
@cluster
@options.as_json
def score(data: str, as_json: bool, **given: Any) -> None:
    """Say how good a labelling of DATA is."""
    with working(given) as settings:
        from bigclust.pipeline.score import score

        summary = score(data, **settings)
    show(summary, as_json, text.of_scores)


@click.command()
@click.argument("run")
@click.option("-o", "--out", metavar="FILE", required=True, help="A name that ends in .csv or .parquet.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def export(run: str, **given: Any) -> None:
    """Write one line for each row of RUN's input, with its id, cluster and distance."""
    with working(given, on_cluster=False) as settings:
        from bigclust.pipeline.export import export

        click.echo(f"Wrote {export(run, **settings):,} rows to {settings['out']}.")


@click.command()
@click.argument("sources", nargs=-1, required=True)
@options.out("The feature store to write.")
@click.option("--append", is_flag=True, default=None, help="Add the rows to the store.")
@options.columns
@options.seed
@cluster
@options.as_json
def ingest(sources: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Read tables, arrays or images into a feature store."""
    with working(given, on_cluster=False) as settings:
        from bigclust.pipeline.ingest import ingest

        summary = ingest(list(sources), **settings)
    show(summary, as_json, text.of_store)


COMMANDS = [score, export, ingest]
