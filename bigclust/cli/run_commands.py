"""The commands that make a run or build on one."""

from typing import Any

import click

from bigclust.cli import options, text
from bigclust.cli.cluster_options import cluster
from bigclust.cli.running import show, working


@click.command()
@click.argument("data")
@options.out("The folder for the results.")
@options.clustering
@options.columns
@options.space
@options.gaps
@options.scoring
@options.seed
@cluster
@options.as_json
def run(data: str, as_json: bool, **given: Any) -> None:
    """Cluster DATA for each k, score the clusterings, choose one, and label every row."""
    with working(given) as settings:
        from bigclust.pipeline.run import run

        summary = run(data, **settings)
    show(summary, as_json, text.of_run)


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


COMMANDS = [run, demo, predict]
