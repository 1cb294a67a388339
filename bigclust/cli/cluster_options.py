"""The options that say where the work runs."""

import click

from bigclust.cli.options import together, under

option = under("Where the work runs")
cluster = together(
    option(
        "--scheduler",
        "--scheduler-file",
        "scheduler",
        metavar="ADDRESS|FILE",
        help="An existing Dask scheduler, or its scheduler file.  [default: this machine]",
    ),
    option("--tls-ca-file", metavar="FILE", help="The authority that signed the scheduler's certificate."),
    option("--tls-cert", metavar="FILE", help="Your certificate for that scheduler."),
    option("--tls-key", metavar="FILE", help="Its key, unless that is in the certificate's file."),
    option(
        "--cluster",
        metavar="FILE",
        help="Start the cluster that this YAML file describes: local, over SSH or on SLURM.",
    ),
    option(
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Threads on this machine.  [default: its cores]",
    ),
    option("--memory", metavar="SIZE", help="Memory in total on this machine, like 4GB.  [default: all]"),
)
CLUSTER_OPTIONS = ("scheduler", "tls_ca_file", "tls_cert", "tls_key", "cluster", "workers", "memory")
