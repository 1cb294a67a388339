"""Help that lists a command's options under headings."""

from collections import defaultdict
from typing import Any

import click

_FIRST = "Options"


class Option(click.Option):
    def __init__(self, *names: Any, heading: str = _FIRST, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading

    def get_help_extra(self, ctx: click.Context) -> Any:
        """Without Click's "[x>=1]", which the error for a wrong value tells well enough."""
        return {name: text for name, text in super().get_help_extra(ctx).items() if name != "range"}


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, {_FIRST: []})
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "heading", _FIRST)].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)
