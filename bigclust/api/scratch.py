"""Data for a job that has no folder of its own, so that a table or images go to a temporary store."""

from typing import Any

from bigclust.engine import worker_checks
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.runs.as_data import open_data
from bigclust.runs.record import FEATURES


def open_with_scratch(data: Any, reading: Reading, seed: int, scratch: str, labels: Any = None) -> Dataset:
    dataset = open_data(data, reading, seed, lambda: f"{scratch}/{FEATURES}", labels)
    require_workers_to_read(dataset)
    return dataset


def require_workers_to_read(dataset: Dataset) -> None:
    """Within `supervised`, name any worker that cannot."""
    worker_checks.require_data([dataset.source, *dataset.columns.values()])
