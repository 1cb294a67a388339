"""A finished run in the place of data, so that part of it can be looked into."""

from dataclasses import replace
from typing import Any

from bigclust.data import files, transaction
from bigclust.data.database import Database
from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.data.locations import public_name, reaching
from bigclust.data.source import absolute, is_path
from bigclust.ingest.dataset import Dataset, open_dataset
from bigclust.ingest.sources import open_table
from bigclust.ingest.stored import StoredTable, open_store
from bigclust.ingest.table import ReadOptions
from bigclust.runs.finished import FinishedRun
from bigclust.runs.origin import features_of
from bigclust.runs.record import RECORD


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
        return files.is_file(f"{location}/{RECORD}")


def _table_of(run: FinishedRun) -> StoredTable:
    """Its columns keep the roles that they had, and --where sees those of `export` too."""
    location, layout, columns = features_of(run), run.summary.layout, run.columns
    if is_feature_store(location):
        table = open_store(FeatureStore.open(location))
    else:
        options = ReadOptions(allow_absent_chunks=bool(run.summary.settings.get("allow_absent_chunks")))
        table = StoredTable(**vars(open_table(location, options)))
    if layout:
        has_roles = {role: getattr(layout.roles, role) for role in ("features_are_named", "keeps_sentinels")}
        table = replace(
            table, context=table.context.union(layout.kept), roles=replace(table.roles, **has_roles)
        )
    own = {run.id_name, *(name for name, title in columns.titles.items() if name == title)}
    results = [name for name in columns.names if name not in own]
    return replace(table, name=public_name(run.location), more_names=results, more=columns.take)
