"""Options in, one library call, text out. Nothing heavy is imported until a command runs."""

import atexit
import gc

import click

from bigclust import __version__
from bigclust.cli.commands import COMMANDS
from bigclust.cli.help import CommandGroup


@click.group(
    cls=CommandGroup,
    commands=[command.as_click() for command in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="bigclust")
def main() -> None:
    """Find the kinds of defect in a table or a folder of images. Start with: bigclust run DATA -o OUT"""


def launch() -> None:
    """The process's entry. Importing the libraries makes millions of lasting objects, and collecting
    among them, on the way in and out, would cost a second."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()
