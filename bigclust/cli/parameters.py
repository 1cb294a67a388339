"""Declared options as Click's parameters. Those that are not given are not passed on."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING
from functools import partial
from types import NoneType
from typing import Any, get_args

import click

from bigclust.cli.help import HeadedOption
from bigclust.options import Argument, Declared, Option


def parameter(declared: Declared) -> click.Parameter:
    how, required = declared.how, declared.default is MISSING
    if isinstance(how, Argument):
        return click.Argument(
            [declared.name.lower()], required, metavar=how.metavar, nargs=-1 if how.many else 1
        )
    return HeadedOption(
        [*declared.flags, declared.name],
        heading=declared.heading,
        help=declared.help,
        metavar=how.metavar,
        callback=partial(_parsed, how.parse) if how.parse else None,
        **{"required": True} if required else {"default": None},
        **_kind(declared.kind, how),
    )


def _kind(annotation: Any, how: Option) -> dict[str, Any]:
    kinds = set(get_args(annotation) or [annotation]) - {NoneType}
    if how.choices:
        return {"type": click.Choice(how.choices, case_sensitive=False)}
    if how.repeated or Sequence[str] in kinds:
        return {"multiple": True}
    if bool in kinds:
        return {"is_flag": True}
    if kinds == {int}:
        return {"type": click.IntRange(how.least)}
    return {"type": float} if float in kinds and not how.parse else {}


def _parsed(parse: Callable[[Any], Any], _: click.Context, __: click.Parameter, text: Any) -> Any:
    try:
        return parse(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
