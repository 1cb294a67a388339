"""`bigclust run` with all indices and the report, in plain reads of its zstd store. Linux only.

    python benchmarks/whole_run.py default|sweep [ROWS] [--memory 1GB] [--stages]

The store is written once, to benchmarks/data. The run is a process of its own, timed from start to exit.
"""

import argparse
import os

import scale
from timing import table_head, table_row

COLUMNS = 24
PARTS = {"default": ([], 15), "sweep": (["-k", "2:20"], 30)}  # the options, and the target in plain reads


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("rows", type=int, nargs="?", default=30_000_000)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--stages", action="store_true", help="Show the time of each stage.")
    parser.add_argument("--warm", action="store_true", help="The kernels are compiled already.")
    given = parser.parse_args()
    options, target = PARTS[given.part]
    options = [*options, "--workers", 2, "--memory", given.memory]
    path = scale.store(given.rows, COLUMNS)
    if not given.warm:
        scale.command_run(scale.store(4 * scale.CHUNK_ROWS, COLUMNS), *options)
    if given.stages:
        os.environ["BIGCLUST_SHOW_LOG"] = "1"
    read = min(scale.plain_read(path) for _ in range(7))  # A slow read would flatter the run.
    seconds, size, summary = scale.command_run(path, *options)
    print(f"{given.rows:,} x {COLUMNS}, --memory {given.memory}. A plain read takes {read:.2f} s.")
    table_head("run", "k", "passes", "seconds", "plain reads", "target", "peak memory")
    figures = f"{summary['passes']:.1f}", f"{seconds:.1f}", f"{seconds / read:.1f}"
    table_row(given.part, summary["k"], *figures, target, scale.gb(size))


if __name__ == "__main__":
    main()
