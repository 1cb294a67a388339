"""Options in, one library call, text out. Nothing heavy is imported until a command runs."""

import atexit
import gc
import os

import click

from bigclust import __version__
from bigclust.cli.commands import COMMANDS
from bigclust.cli.help import CommandGroup

_OBJECTS_OF_THE_IMPORTS = 200_000  # a little fewer than a run's libraries make
_BLAS_SPIN = "20"  # 2 ** 20 cycles. By default each idle thread of OpenBLAS keeps a core busy for 0.1 s.


@click.group(
    cls=CommandGroup,
    commands=[command.as_click() for command in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="bigclust")
def main() -> None:
    """Find the kinds of defect in a table or a folder of images. Start with: bigclust run DATA -o OUT"""


def launch() -> None:
    """The process's entry.

    Importing the libraries makes many lasting objects. Looking for garbage among them, on the way in and
    out, would add a third to a small run.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _BLAS_SPIN)
    gc.set_threshold(_OBJECTS_OF_THE_IMPORTS)
    gc.callbacks.append(_spare_the_imports)
    atexit.register(gc.freeze)
    main()


def _spare_the_imports(*_: object) -> None:
    """In place of the first collection."""
    gc.callbacks.remove(_spare_the_imports)
    gc.freeze()
