"""The commands that make a run or build on one."""

from typing import Any

import click

from bigclust.cli import functions, options, triage_options
from bigclust.cli.cluster_options import cluster
from bigclust.cli.help import Command
from bigclust.cli.running import is_worth_a_cluster, show, working


@click.command(cls=Command, short_help="The main job: cluster, score, choose k, label every row, and report.")
@click.argument("data")
@options.out("The folder for the results. The same command again resumes an interrupted run.", required=False)
@options.flag("--dry-run", "Only print the columns' roles and the reads, memory and disk that the run needs.")
@options.clustering
@options.columns(by="Columns to break the clusters down by.")
@triage_options.voting
@options.reading
@options.gaps
@options.space
@options.scoring
@options.row_isolation
@options.seed()
@cluster
@options.as_json
def run(data: str, as_json: bool, **given: Any) -> None:
    """Cluster DATA for each k, score the clusterings, choose one, label every row, and report.

    DATA is a table (CSV, Parquet, Excel, HDF5), a matrix (Zarr, .npy), a feature store, or a folder or zip
    of images. For example:

    \b
      bigclust run features.zarr -k 2:20 -o out
      bigclust run defects.csv -o out --id defect --truth class
    """
    if not (given["out"] or given["dry_run"]):
        raise click.UsageError("Name the folder for the results with -o, or pass --dry-run.")
    with working(given, not given["dry_run"] and is_worth_a_cluster(data)) as settings:
        summary = functions.run(data, **settings)
    show(summary, as_json, str)


@click.command(cls=Command, short_help="Try the main job on generated data.")
@options.out("The folder for the results.", default="demo-run", show_default=True)
@options.option("--rows", type=click.IntRange(100), metavar="N", help="How many defects.  [default: 200000]")
@options.seed()
@cluster
@options.as_json
def demo(as_json: bool, **given: Any) -> None:
    """The main job on a generated defect database."""
    with working(given) as settings:
        summary = functions.demo(**settings)
    show(summary, as_json, str)


@click.command(cls=Command, short_help="Assign new rows to a run's clusters.")
@click.argument("run")
@click.argument("data")
@options.out("The folder for the new rows' results.")
@options.ids
@options.file_format
@options.gaps
@cluster
@options.as_json
def predict(run: str, data: str, as_json: bool, **given: Any) -> None:
    """Assign the rows of DATA to the clusters of the finished RUN.

    Columns are matched by name and scaled as in the run, whose id column and --missing also hold.
    """
    with working(given, on_cluster=False) as settings:
        summary = functions.predict(run, data, **settings)
    show(summary, as_json, str)


@click.command(cls=Command, short_help="Add an expert's labels to a run.")
@click.argument("run")
@click.argument("files", nargs=-1)
@triage_options.labelling
@options.as_json
def label(run: str, files: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Add the labels in FILES, such as a filled-in review.csv, to the finished RUN, and vote again."""
    if not files and (given["correct"] or given["encoding"]):
        raise click.UsageError("--correct and --encoding are for files of labels. Name one, or omit them.")
    with working(given, on_cluster=False) as settings:
        summary = functions.label(run, *files, **settings)
    show(summary, as_json, str)


COMMANDS = [run, demo, predict, label]
