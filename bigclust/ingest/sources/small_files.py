"""Finds the runs of small text files among the sources, which may be read as one."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from bigclust.ingest.sources.discovery import Source

_SUFFIXES = (".csv", ".tsv", ".txt")
_SMALL_BYTES = 1 << 20  # A larger file takes about as long to parse as to examine.
_GROUP_BYTES = 8 << 20  # as much as one batch
# Fewer save next to nothing. One odd file has all of its group read one by one, so groups are kept short.
FEWEST_FILES, MOST_FILES = 4, 128


def grouped(sources: Sequence[Source]) -> Iterator[tuple[Sequence[Source], Path | None]]:
    """The sources in order, in groups. One of small files comes with its largest, which shows the most."""
    sized = ((source, _size_if_small(source)) for source in sources)
    others: list[Source] = []
    for is_small, run in groupby(sized, lambda each: each[1] > 0):
        for group in _bounded(run):
            paths = [source for source, _ in group]
            if is_small and len(group) >= FEWEST_FILES:
                yield others, None
                yield paths, max(group, key=lambda each: each[1])[0]
                others = []
            else:
                others += paths
    yield others, None


def _bounded(files: Iterator[tuple[Source, int]]) -> Iterator[list[tuple[Source, int]]]:
    group, total = [], 0
    for source, size in files:
        group.append((source, size))
        if (total := total + size) >= _GROUP_BYTES or len(group) == MOST_FILES:
            yield group
            group, total = [], 0
    yield group


def _size_if_small(source: Source) -> int:
    """The bytes of a small text file on this machine, and else 0."""
    if not (isinstance(source, Path) and source.suffix.lower() in _SUFFIXES and source.is_file()):
        return 0
    return size if (size := source.stat().st_size) <= _SMALL_BYTES else 0
