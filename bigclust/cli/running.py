"""What every command does around its library call.

The exit status is 0 on success, 2 for bad input or usage, and 1 otherwise.
"""

import glob
import itertools
import json
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import click

from bigclust.cli import text
from bigclust.cli.cluster_options import CLUSTER_OPTIONS
from bigclust.data.locations import public_name
from bigclust.errors import InputError

_SMALL_BYTES = 4 << 20


def is_worth_a_cluster(data: str) -> bool:
    """A job on small files is over before anyone could open a dashboard."""
    path = Path(data).expanduser()
    if not path.exists():
        return "://" in data or glob.has_magic(data)
    sizes = (file.stat().st_size for file in itertools.chain([path], path.rglob("*")) if file.is_file())
    return any(total > _SMALL_BYTES for total in itertools.accumulate(sizes))


@contextmanager
def working(given: dict[str, Any], on_cluster: bool = True) -> Iterator[dict[str, Any]]:
    """Show progress, start or join the cluster, and turn errors into messages. Yields the other options."""
    from bigclust.cli.terminal import Terminal
    from bigclust.cluster.connect import connected
    from bigclust.engine.progress import watched_by

    given = {name: value for name, value in given.items() if value not in (None, ())}
    where = {name: given.pop(name) for name in CLUSTER_OPTIONS if name in given}
    try:
        with (
            _ending_on_sigterm(),
            Terminal() as terminal,
            watched_by(terminal),
            connected(**where) if on_cluster or where else nullcontext(),
        ):
            yield given
    except (InputError, OSError) as error:
        click.echo(f"Error: {text.printable(public_name(str(error)))}", err=True)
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


def show(summary: dict[str, Any], as_json: bool, for_people: Callable[[dict[str, Any]], str]) -> None:
    click.echo(json.dumps(summary, indent=1) if as_json else for_people(summary))
