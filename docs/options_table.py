"""Writes the table of options in reference.md from their declarations: `make reference`."""

import re
from collections import defaultdict
from pathlib import Path

import click

from bigclust.cli import main

HEAD = "| Option | Commands | Meaning | Default |\n|---|---|---|---|\n"


def table():
    commands = defaultdict(list)
    for name, command in main.commands.items():
        for option in (each for each in command.params if isinstance(each, click.Option)):
            choices = getattr(option.type, "choices", ())
            value = option.metavar or "|".join(choices)
            flags = ", ".join([*option.opts, *option.secondary_opts])
            meaning, _, default = option.help.partition("  [default: ")
            commands[f"`{flags} {value}`".replace(" `", "`"), meaning, default.removesuffix("]")].append(name)
    lines = (
        [option, ", ".join(names), meaning, default] for (option, meaning, default), names in commands.items()
    )
    return HEAD + "".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines
    )


if __name__ == "__main__":
    page = Path(__file__).with_name("reference.md")
    page.write_text(re.sub(rf"{re.escape(HEAD)}(\|.*\n)*", lambda _: table(), page.read_text()))
