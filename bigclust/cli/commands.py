"""The commands. Each is a line here, and the rest follows from its options and its Python function."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import click

import bigclust
from bigclust.api import options as api
from bigclust.api.export_options import ExportOptions
from bigclust.app.options import ReviewOptions
from bigclust.cli.help import HeadedCommand
from bigclust.cli.parameters import parameter
from bigclust.cli.running import is_worth_a_cluster, working
from bigclust.data.locations import public_name
from bigclust.options import Deployment, Options, flag
from bigclust.text import counted, printable


@dataclass(frozen=True)
class Command:
    name: str
    options: type[Options]
    # When a Dask cluster is used: for data that is not small, only if an option asks for one, or never.
    cluster: Literal["large", "asked", "never"]
    # By default the function of `bigclust` with the same name is called, and its result printed.
    function: Callable[..., object] | None = None
    has_json: bool = True

    def as_click(self) -> click.Command:
        declared = [*self.options.declared(), *(Deployment.declared() if self.cluster != "never" else ())]
        parameters = [parameter(each) for each in declared]
        if self.has_json:
            parameters.append(_JSON)
        help = inspect.getdoc(self.options) or ""
        return HeadedCommand(
            self.name, callback=self.call, params=parameters, help=help, short_help=help.partition("\n")[0]
        )

    def call(self, as_json: bool = False, **typed: Any) -> None:
        names = {each.name.lower(): each.name for each in self.options.declared()}
        given = {names.get(name, name): value for name, value in typed.items() if value not in (None, ())}
        deployment = {each.name: given.pop(each.name) for each in Deployment.declared() if each.name in given}
        if deployment and self.options is ExportOptions and not ExportOptions(**given).is_for_workers:
            option = flag(min(deployment))
            raise click.UsageError(f"{option} applies only to a folder of Parquet files (-o rows/). Omit it.")
        data = given.get("X") or given.get("data")
        is_large = self.cluster == "large" and not given.get("dry_run") and is_worth_a_cluster(data)
        with working(deployment if deployment or is_large else None):
            result = (self.function or getattr(bigclust, self.name))(**given)
        if result is not None:
            click.echo(json.dumps(result, indent=1) if as_json else result)


def _label(run: str, files: Sequence[str] = (), **options: Any) -> object:
    return bigclust.label(run, *files, **options)


def _ingest(**options: Any) -> object:
    return bigclust.ingest_data(**options)


def _export(**options: Any) -> str:
    if "out" not in options:
        raise click.UsageError("Name the output with -o.")
    count, what = bigclust.export(**options), "line" if "count_by" in options else "row"
    return f"Wrote {counted(count, what)} to {printable(public_name(options['out']))}."


_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the summary as JSON, and nothing else.")

COMMANDS = [
    Command("run", api.RunOptions, "large"),
    Command("review", ReviewOptions, "never", has_json=False),
    Command("label", api.LabelOptions, "never", _label),
    Command("predict", api.PredictOptions, "asked"),
    Command("cut", api.CutOptions, "asked"),
    Command("export", ExportOptions, "asked", _export, has_json=False),
    Command("score", api.ScoreOptions, "large"),
    Command("ingest", api.IngestOptions, "asked", _ingest),
    Command("search", api.SearchOptions, "asked"),
    Command("compare", api.CompareOptions, "large"),
    Command("demo", api.DemoOptions, "large"),
]
