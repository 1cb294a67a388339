"""The options that say where the work runs."""

import click
from click import option

from bigclust.cli.options import together

cluster = together(
    option("--scheduler", metavar="ADDRESS", help="An existing Dask scheduler.  [default: this machine]"),
    option(
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Threads on this machine.  [default: its cores]",
    ),
    option("--memory", metavar="SIZE", help="Memory in total on this machine, like 4GB.  [default: all]"),
)
CLUSTER_OPTIONS = ("scheduler", "workers", "memory")
