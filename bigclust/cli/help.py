"""Click's commands, with options that take lists and help that lists them under headings."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from bigclust.data.locations import public_name

_FIRST = "Options"


@contextmanager
def _without_passwords() -> Iterator[None]:
    """Click repeats an argument that it does not expect, and that may be a database's URL."""
    try:
        yield
    except click.UsageError as error:
        if (message := error.format_message()) == public_name(message):
            raise
        raise click.UsageError(public_name(message), error.ctx) from None


class CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they are used, and not by the alphabet."""
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        with _without_passwords():
            return super().resolve_command(ctx, args)


class HeadedOption(click.Option):
    def __init__(self, *names: Any, heading: str = _FIRST, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading

    def get_help_extra(self, ctx: click.Context) -> Any:
        """Without Click's "[x>=1]", which the error for a wrong value tells well enough."""
        return {name: text for name, text in super().get_help_extra(ctx).items() if name != "range"}


class HeadedCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reads `--like a b` as `--like a --like b`. Click's own options take a fixed number of values."""
        lists = {name for each in self.params if (each.metavar or "").endswith("...") for name in each.opts}
        spelt: list[str] = []
        listing = None
        for word in args:
            if spelt and spelt[-1] == listing:
                pass  # The option's first value, even if it begins with a dash.
            elif word.startswith("-"):
                name = word.partition("=")[0]
                listing = name if name in lists else None
            elif listing:
                spelt.append(listing)
            spelt.append(word)
        with _without_passwords():
            return super().parse_args(ctx, spelt)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, {_FIRST: []})
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "heading", _FIRST)].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)
