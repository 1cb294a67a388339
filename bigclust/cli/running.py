"""What every command does around its library call.

The exit status is 0 on success, 2 for bad input or usage, and 1 otherwise.
"""

import glob
import itertools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click

from bigclust.data.locations import public_name
from bigclust.errors import InputError
from bigclust.text import printable

_SMALL_BYTES = 64 << 20  # A table of this size takes under ten seconds, to which a cluster would add two.


def is_worth_a_cluster(data: str | None) -> bool:
    """A job on small files is over before anyone could open a dashboard."""
    if data is None:
        return False
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path's own raises for an unknown user)
    if not path.exists():
        return "://" in data or glob.has_magic(data)
    sizes = (file.stat().st_size for file in itertools.chain([path], path.rglob("*")) if file.is_file())
    return any(total > _SMALL_BYTES for total in itertools.accumulate(sizes))


@contextmanager
def working(deployment: Mapping[str, Any] | None) -> Iterator[None]:
    """Show progress, start or join the cluster if there is to be one, and turn errors into messages."""
    from bigclust.cli.terminal import Terminal
    from bigclust.deploy.connect import connected
    from bigclust.engine.progress import watched_by

    try:
        with (
            _ending_on_sigterm(),
            Terminal() as terminal,
            watched_by(terminal),
            nullcontext() if deployment is None else connected(**deployment),
        ):
            yield
    except (InputError, OSError) as error:
        click.echo(f"Error: {printable(public_name(str(error)))}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except (click.ClickException, click.Abort):
        raise
    except Exception:  # Python's own report would show any credentials in a URL.
        click.echo(public_name(traceback.format_exc()), err=True)
        sys.exit(1)


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """Batch systems send SIGTERM first. Treated like Ctrl-C, it ends worker jobs and frees the lock."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
