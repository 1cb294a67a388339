"""The commands. Each is a line here, and the rest follows from its options and its Python function."""

import inspect
import json
from dataclasses import dataclass
from typing import Any, Literal

import click

import bigclust
from bigclust.api import options as api
from bigclust.api.export_options import ExportOptions
from bigclust.cli.help import HeadedCommand
from bigclust.cli.parameters import parameter
from bigclust.cli.running import is_worth_a_cluster, working
from bigclust.data.locations import public_name
from bigclust.options import Deployment, Options
from bigclust.text import printable


@dataclass(frozen=True)
class Command:
    name: str
    options: type[Options]
    # When a Dask cluster is used: for data that is not small, only if an option asks for one, or never.
    cluster: Literal["large", "asked", "never"]
    function: str = ""  # of `bigclust`, if it has another name

    def as_click(self) -> click.Command:
        declared = [*self.options.declared(), *(Deployment.declared() if self.cluster != "never" else ())]
        parameters = [parameter(each) for each in declared]
        if self.name != "export":
            parameters.append(_JSON)
        help = inspect.getdoc(self.options) or ""
        return HeadedCommand(
            self.name, callback=self.call, params=parameters, help=help, short_help=help.partition("\n")[0]
        )

    def call(self, as_json: bool = False, **typed: Any) -> None:
        names = {each.name.lower(): each.name for each in self.options.declared()}
        given = {names.get(name, name): value for name, value in typed.items() if value not in (None, ())}
        deployment = {each.name: given.pop(each.name) for each in Deployment.declared() if each.name in given}
        data = given.get("X") or given.get("data")
        is_large = self.cluster == "large" and not given.get("dry_run") and is_worth_a_cluster(data)
        with working(deployment if deployment or is_large else None):
            result = self._result(given)
        click.echo(json.dumps(result, indent=1) if as_json else result)

    def _result(self, given: dict[str, Any]) -> Any:
        function = getattr(bigclust, self.function or self.name)
        if self.name == "label":
            return function(given.pop("run"), *given.pop("files", ()), **given)
        if self.name == "export":
            return f"Wrote {function(**given):,} rows to {printable(public_name(given['out']))}."
        return function(**given)


_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the summary as JSON, and nothing else.")

COMMANDS = [
    Command("run", api.RunOptions, "large"),
    Command("label", api.LabelOptions, "never"),
    Command("predict", api.PredictOptions, "asked"),
    Command("cut", api.CutOptions, "asked"),
    Command("export", ExportOptions, "never"),
    Command("score", api.ScoreOptions, "large"),
    Command("ingest", api.IngestOptions, "asked", "ingest_data"),
    Command("search", api.SearchOptions, "asked"),
    Command("compare", api.CompareOptions, "large"),
    Command("demo", api.DemoOptions, "large"),
]
