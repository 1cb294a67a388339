"""What `run --dry-run` predicts. Sizes are in bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bigclust.data.feature_store import Layout
from bigclust.records import Result
from bigclust.runs.summaries.summary import FORMAT_VERSION


@dataclass(frozen=True, kw_only=True)
class Memory:
    """On the worker with the least room."""

    workers: int
    threads: int
    limit: int | None
    needed: int
    libraries: int
    sample: int
    each_thread: int
    keeps_data: bool
    kept: int  # data and labels that stay in memory between reads
    problem: str | None


@dataclass(frozen=True)
class Disk:
    bytes_per_row: int
    bytes: int | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(Result):
    """The rows of a table or of images are not counted, so `rows` is None, and so is what depends on it."""

    format_version: int = FORMAT_VERSION
    method: str
    k: list[int]
    rows: int | None
    n_features: int | None
    layout: Layout | None
    scales: dict[str, str] | None = None
    indices: list[str] | None = None
    all_pairs: bool | None = None
    bytes: int | None = None
    blocks: int | None = None
    reads: dict[str, int | None] | None = None  # by stage; None where it depends on the data
    memory: Memory | None = None
    disk: Disk | None = None
    notes: list[str]
    settings: Mapping[str, Any]
