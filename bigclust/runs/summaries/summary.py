"""The parts of which the commands' results, and so `summary.json`, are made."""

import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bigclust import __version__
from bigclust.data import feature_store
from bigclust.data.feature_store import Layout
from bigclust.data.locations import public_name
from bigclust.data.source import absolute, is_path
from bigclust.ingest.dataset import Dataset
from bigclust.preprocessing.scaling import GroupScaling
from bigclust.records import Result, plain
from bigclust.validity.score import ClusterLine, Score

FORMAT_VERSION = 1  # of the summaries of all commands but `run` and `predict`


def _versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "dask", "zarr")}
    return {"bigclust": __version__, "python": platform.python_version(), **libraries}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shape:
    """The input's size and, for a table or images, its columns and their roles."""

    rows: int
    n_features: int
    layout: Layout | None

    @staticmethod
    def of(dataset: Dataset) -> "Shape":
        return Shape(rows=dataset.source.n_rows, n_features=dataset.source.n_columns, layout=dataset.layout)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Provenance:
    """What a folder of results was made from."""

    data: str | None
    settings: Mapping[str, Any]

    @staticmethod
    def of_job(data: Any, settings: Mapping[str, Any]) -> "Provenance":
        return Provenance(
            data=public_name(absolute(data)) if is_path(data) else None, settings=plain(settings)
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary(Result, Shape):
    """What every command that reads features reports."""

    format_version: int = FORMAT_VERSION
    rows_skipped: int
    notes: list[str]
    passes: float  # feature values decoded, over the size of the matrix
    versions: dict[str, str] = field(default_factory=_versions)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ScoreSummary(Summary):
    rows_left_out: int
    groups: list[GroupScaling]
    k: int
    indices: dict[str, Score]
    clusters: list[ClusterLine]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StoreSummary(Result):
    format_version: int = feature_store.FORMAT_VERSION
    store: str
    rows: int
    n_features: int
    layout: Layout
    notes: tuple[str, ...]
