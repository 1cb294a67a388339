"""Opening a command's input, which may be a finished run, so that part of that can be looked into."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigclust.data import transaction
from bigclust.data.database import Database
from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.data.locations import public_name, reaching
from bigclust.data.source import absolute, is_path
from bigclust.engine import worker_checks
from bigclust.ingest.dataset import Dataset, open_dataset
from bigclust.ingest.options import Reading
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.feature_store import open_store
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import Field, ReadOptions, Table
from bigclust.preprocessing.context import set_context_aside
from bigclust.preprocessing.options import Preprocessing
from bigclust.preprocessing.scaling import Scaled, decide_scaling, survey_for
from bigclust.runs.features import features_of
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import FEATURES, holds_run


def open_data(data: Any, *arguments: Any, **keywords: Any) -> Dataset:
    """As `open_dataset`, and `data` may be the folder of a run or a prediction."""
    return open_dataset(as_source(data), *arguments, **keywords)


def as_source(data: Any) -> Any:
    """A finished run becomes the table of its rows. Any other data stays as it is."""
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [as_source(each) for each in data]
    return _table_of(FinishedRun.open(data)) if is_run(data) else data


def is_run(data: Any) -> bool:
    """A database or a web server holds none, and is not asked."""
    if not is_path(data) or Database.at(data) or str(data).startswith(("http://", "https://")):
        return False
    with reaching(location := absolute(data)):
        transaction.settle(location)
        return holds_run(location)


def _table_of(run: FinishedRun) -> Table:
    """Its columns keep the roles that they had, and --where sees those of `export` too."""
    location, layout, columns = features_of(run), run.summary.layout, run.columns
    if is_feature_store(location):
        table = open_store(FeatureStore.open(location))
    else:
        table = open_table(location, ReadOptions(allow_absent_chunks=run.allows_absent_chunks))
    if layout:
        has_roles = {role: getattr(layout.roles, role) for role in ("features_are_named", "keeps_sentinels")}
        table = replace(
            table, context=table.context.union(layout.kept), roles=replace(table.roles, **has_roles)
        )
    own = {run.id_name, *(name for name, title in columns.titles.items() if name == title)}
    results = [name for name in columns.names if name not in own]
    table = replace(table, name=public_name(run.location), more_names=results, more=columns.take)
    return _with_labels(table, run) if "label" in results else table


def _with_labels(table: Table, run: FinishedRun) -> Table:
    """Its truth is all the labels that the run's rows have by now."""
    is_taken = any(each.name.casefold() == "label" for each in table.fields)
    name = table.roles.truth[0] if table.roles.truth else "given label" if is_taken else "label"

    def labelled(batch: pa.RecordBatch, start: int) -> pa.RecordBatch:
        labels = run.columns.take(np.arange(start, start + len(batch)), ["label"])["label"]
        return batch.append_column(name, labels.combine_chunks())

    def batches(numbers: Collection[int]) -> Iterator[pa.RecordBatch]:
        for cells in BatchReader.of(table, table.batches(numbers)):
            yield labelled(cells.batch, int(cells.rows[0]))

    fields = [*(each for each in table.fields if each.name != name), Field(name, table.head.num_columns)]
    roles = replace(table.roles, truth=(name,))
    return replace(table, fields=fields, head=labelled(table.head, 0), batches=batches, roles=roles)


def open_with_scratch(
    data: Any, reading: Reading, seed: int, scratch: str, labels: Any = None, **more: Any
) -> Dataset:
    """As `open_data`, for a job that has no folder: a table or images go to a store in `scratch`."""
    dataset = open_data(data, reading, seed, lambda: f"{scratch}/{FEATURES}", labels, **more)
    require_workers_to_read(dataset)
    return dataset


def open_for_retrieval(data: Any, options: Preprocessing, seed: int, scratch: str) -> tuple[Dataset, Scaled]:
    """The chosen feature groups, and their scaling."""
    survey = partial(survey_for, options=options, seed=seed, whiten=False)
    dataset = open_with_scratch(data, options.part(Reading), seed, scratch, alongside=survey)
    dataset = set_context_aside(dataset.with_groups(options.groups))
    return dataset, decide_scaling(dataset, options, seed, whiten=False)


def require_workers_to_read(dataset: Dataset) -> None:
    """Within `supervised`, name any worker that cannot."""
    worker_checks.require_data([dataset.source, *dataset.columns.values()])
