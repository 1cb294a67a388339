"""The commands that make a run or build on one."""

from typing import Any

import click

from bigclust.cli import options, plan_text, text, triage_options
from bigclust.cli.cluster_options import cluster
from bigclust.cli.running import show, working


@click.command()
@click.argument("data")
@options.out("The folder for the results.", required=False)
@options.clustering
@triage_options.starting
@options.columns
@triage_options.voting
@options.space
@options.gaps
@options.scoring
@options.seed
@cluster
@options.as_json
def run(data: str, as_json: bool, **given: Any) -> None:
    """Cluster DATA for each k, score the clusterings, choose one, label every row, and report."""
    if not (given["out"] or given["dry_run"]):
        raise click.UsageError("Name the folder for the results with -o, or pass --dry-run.")
    with working(given, on_cluster=not given["dry_run"]) as settings:
        from bigclust.pipeline.run import run

        summary = run(data, **settings)
    show(summary, as_json, plan_text.of_plan if given["dry_run"] else text.of_run)


@click.command()
@options.out("The folder for the results.", default="demo-run", show_default=True)
@click.option("--rows", type=click.IntRange(100), help="How many defects to generate.  [default: 200000]")
@options.seed
@cluster
@options.as_json
def demo(as_json: bool, **given: Any) -> None:
    """The main job on a generated defect database."""
    with working(given) as settings:
        from bigclust.pipeline.demo import demo

        summary = demo(**settings)
    show(summary, as_json, text.of_run)


@click.command()
@click.argument("run")
@click.argument("data")
@options.out("The folder for the new rows' results.")
@options.file_format
@options.gaps
@cluster
@options.as_json
def predict(run: str, data: str, as_json: bool, **given: Any) -> None:
    """Assign the rows of DATA to the clusters of the finished RUN."""
    with working(given, on_cluster=False) as settings:
        from bigclust.pipeline.predict import predict

        summary = predict(run, data, **settings)
    show(summary, as_json, text.of_prediction)


@click.command()
@click.argument("run")
@click.argument("files", nargs=-1)
@triage_options.labelling
@options.as_json
def label(run: str, files: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Add the labels in FILES, such as a filled-in review.csv, to the finished RUN, and vote again."""
    with working(given, on_cluster=False) as settings:
        from bigclust.pipeline.label import label

        summary = label(run, *files, **settings)
    show(summary, as_json, text.of_labelling)


COMMANDS = [run, demo, predict, label]
