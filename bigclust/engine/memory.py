"""How much memory a job needs on a worker. docs/cluster.md derives the terms."""

import ctypes
import itertools
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from dask.system import CPU_COUNT
from dask.utils import format_bytes

from bigclust.data.block import SLICE_BYTES
from bigclust.errors import InputError

LIBRARIES = 420 << 20  # Python with NumPy, Numba, Arrow and Dask loaded
USUAL_THREAD = 100 << 20  # what a thread needs for a block of the usual size
USUAL_SAMPLE = 176 << 20  # the rows that the indices draw, which outweigh the coreset of a usual k
GATHERED_WHOLE = 144 << 20  # Up to this size, the search for the Dunn index takes all the rows.
_COPIES_OF_A_BLOCK = 2  # decoded and prepared; each chunk is also there as stored
_BYTES_PER_ROW = 64  # a slice's row numbers, random keys and distances
_BYTES_PER_ROW_AND_K = 16  # labels and squared distances for each k of a sweep
_COPIES_OF_A_SAMPLE = 3  # in pieces, joined, and the part that a search is on
_COPIES_OF_GATHERED = 2.25  # in pieces and joined, and a quarter for their labels, numbers and radii
_COPIES_OF_SUMS = 16  # partial results that wait to be merged
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_BLOCKS_SHARE = 0.6  # of the spare memory; the rest is for the block caches
_M_ARENA_MAX = -8  # from malloc.h


def use_one_malloc_arena() -> None:
    """What one thread has freed is then of use to the others. glibc would give each an arena of its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def threads_within(limit: int) -> int:
    """One for each core, as far as this many bytes of memory go."""
    return max(1, min(CPU_COUNT, (limit - LIBRARIES - USUAL_SAMPLE) // USUAL_THREAD))


def keeps_blocks(size: int, spare: int) -> bool:
    """Whether prepared rows of this many bytes stay in memory between reads."""
    return size <= _BLOCKS_SHARE * spare


def cache_room(spare: int, size: int) -> float:
    """The bytes for all the block caches, which hold labels and distance bounds, beside rows of this size."""
    return (1 - _BLOCKS_SHARE) * spare if keeps_blocks(size, spare) else spare


@dataclass(frozen=True)
class Machine:
    """A worker, or this process if there is no cluster. `limit` is None if it is not known."""

    name: str
    threads: int
    limit: int | None

    @property
    def spare(self) -> int:
        """Bytes that may hold blocks between reads. Dask starts to spill at 60% of the limit."""
        limit, reserve = self.limit or 0, LIBRARIES + USUAL_SAMPLE + self.threads * USUAL_THREAD
        return int(max(0, min(0.8 * (limit - reserve), 0.6 * limit)))


def this_machine(threads: int) -> Machine:
    return Machine("this machine", threads, own_limit())


def own_limit() -> int:
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control groups and their parents. Dask's own function reads only the root."""
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # A container hides its parents, and "max" is no limit.
                yield int((_CGROUPS / controllers / group / name).read_text())


def _slurm_limits() -> Iterator[int]:
    """SLURM may enforce a job's memory by polling, without a control group. Zero means the whole node."""
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if mebibytes := per_node or per_cpu * cpus:
        yield mebibytes << 20


@dataclass(frozen=True)
class Need:
    """Bytes that a worker needs even if it keeps no block between reads."""

    blocks: int  # for each thread
    sums: int  # for each thread
    sample: int

    @classmethod
    def of(cls, edges: list[int], row_bytes: int, chunk: int, sample_rows: int, ks: list[int]) -> "Need":
        """`chunk` is the size of the largest chunk, which is read whole even for a part of it."""
        block_rows = max(stop - start for start, stop in itertools.pairwise(edges))
        per_row = _BYTES_PER_ROW + _BYTES_PER_ROW_AND_K * len(ks)
        slice_rows = min(block_rows, SLICE_BYTES // row_bytes)
        blocks = _COPIES_OF_A_BLOCK * max(block_rows * row_bytes, chunk) + chunk + slice_rows * per_row
        coreset, everything = (_COPIES_OF_A_SAMPLE * n * (row_bytes + 24) for n in (sample_rows, edges[-1]))
        size = edges[-1] * row_bytes
        gathered = int(_COPIES_OF_GATHERED * size) if size <= GATHERED_WHOLE else 0
        sample = max(coreset, min(USUAL_SAMPLE, everything), gathered)
        return cls(blocks, _COPIES_OF_SUMS * 2 * sum(ks) * row_bytes, sample)

    def on(self, threads: int) -> int:
        return LIBRARIES + self.sample + threads * (self.blocks + self.sums)

    def check(self, machine: Machine) -> None:
        if machine.limit is None or self.on(machine.threads) <= machine.limit:
            return
        remedies = [f"give it {format_bytes(self.on(machine.threads))} (--memory, or the cluster's file)"]
        if (threads := (machine.limit - self.on(0)) // (self.blocks + self.sums)) > 0:
            remedies.append(f"use at most {threads} threads on it (--workers)")
        if self.blocks > USUAL_THREAD:
            remedies.append("store the data in chunks of about 16 MB (bigclust ingest)")
        if self.sample > _COPIES_OF_GATHERED * GATHERED_WHOLE or self.sums > self.blocks:
            remedies.append("lower k")
        raise InputError(
            f"The job needs about {format_bytes(self.on(machine.threads))} of memory on {machine.name}, "
            f"which has {format_bytes(machine.limit)}. To make it fit, {', or '.join(remedies)}."
        )
