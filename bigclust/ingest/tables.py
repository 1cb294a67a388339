"""Streams tables and arrays into a feature store."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import SOURCE_ROW, FeatureStore, Layout, Location, is_feature_store
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.ingest.convert import Converter, LateNumbers, Rows
from bigclust.ingest.names import Finder, as_tuple
from bigclust.ingest.plan import Choices, Plan, inherit, plan_columns
from bigclust.ingest.sources import Source, expand, open_table
from bigclust.ingest.table import Reading, Table
from bigclust.ingest.truth import Spellings, open_labels
from bigclust.ingest.writer import StoreWriter, check_destination, write_store
from bigclust.options import Names
from bigclust.text import listed

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The keywords of `ingest` and `preview`; docs/input-files.md describes them.

    Names are given as on the command line ("a,b", "edge_*", "28:34") or as sequences.
    """

    id: str | None = None
    truth: Any = None  # columns, the path of a table or array of labels, or such an object
    by: Names = ()
    drop: Names = ()
    features: Names = ()
    groups: Mapping[str, Names] | None = None
    na_values: Names = ()
    like: Layout | None = None  # take exactly these features, and inherit the roles that the source has
    columns: Sequence[str] = ()  # take exactly these features, in this order
    sample: int | None = None
    seed: int = 0
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    key: str | None = None
    allow_absent_chunks: bool = False


def preview(sources: Source | list[Source], **options: Any) -> Plan:
    """The roles that `ingest` would give the columns, from the first rows alone. Nothing is written."""
    job = _Job(sources, Options(**options))
    plan = job.plan()
    return replace(plan, notes=(*plan.notes, *job.first.notes))


def ingest(
    sources: Source | list[Source],
    out: Location,
    *,
    append: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> FeatureStore:
    """Write the sources' rows, in order, to the store `out`. The other keywords are those of `Options`.

    The notes of the result are about this call; those of a store opened later are about all the calls that
    added rows to it.
    """
    path = check_destination(out, append=append, overwrite=overwrite)
    job = _Job(sources, Options(**options))
    if any(isinstance(source, Path) and source.resolve().is_relative_to(path) for source in job.sources):
        raise InputError(f"{path} is both a source and the output. Choose another output path.")
    old = FeatureStore.open(path) if append and is_feature_store(path) else None
    numeric: list[str] = []
    while True:
        plan = job.plan_append(old) if old else job.plan(numeric)
        try:
            with write_store(path, plan.layout, append=append, overwrite=overwrite) as writer:
                notes = [*plan.notes, *job.copy(plan, writer)]
                if not old or writer.rows > old.rows:
                    writer.notes += notes
            return replace(FeatureStore.open(path), notes=tuple(notes))
        except LateNumbers as late:
            numeric += late.names


class _Job:
    def __init__(self, sources: Source | list[Source], options: Options) -> None:
        if options.sample is not None and (options.sample < 1 or options.seed < 0):
            raise InputError(
                f"--sample is {options.sample} and --seed {options.seed}. Give at least 1 and 0."
            )
        if (options.like or options.columns) and (options.features or options.groups):
            raise InputError("The features are those of the earlier data, so omit --features and groups.")
        self.options, self.sources = options, expand(sources)
        truth = options.truth
        is_names = truth is None or isinstance(truth, str | list | tuple)
        self.choices = Choices(
            id=options.id,
            truth=as_tuple(truth) if is_names else (),
            by=as_tuple(options.by),
            drop=as_tuple(options.drop),
            features=as_tuple(options.features),
            groups=options.groups or {},
            na_values=tuple(value.strip() for value in as_tuple(options.na_values)),
        )
        typed = [*as_tuple(options.id), *self.choices.truth, *self.choices.by, *self.choices.drop]
        expected = tuple(name.strip() for entry in typed for name in entry.split(","))
        self.reading = Reading(
            options.header,
            options.decimal,
            options.encoding,
            options.key,
            expected,
            options.allow_absent_chunks,
        )
        opened = (open_table(source, self.reading) for source in self.sources)
        at, first = next(((at, table) for at, table in enumerate(opened) if len(table.head)), (0, None))
        if first is None:
            raise InputError(f"There are no rows of data in {self._describe_sources()}. Export it again.")
        self.first, self._rest = first, self.sources[at + 1 :]
        if isinstance(truth, str) and not Finder(first).named(truth) and _is_path(truth):
            is_names, self.choices = False, replace(self.choices, truth=())
        self.labels = None if is_names else truth

    def plan(self, numeric: Sequence[str] = ()) -> Plan:
        like, choices = self.options.like, self.choices
        if like:
            choices = inherit(self.first, choices, like.roles)
        plan = plan_columns(self.first, choices, like.columns if like else self.options.columns, numeric)
        layout = replace(plan.layout, groups=like.groups) if like else plan.layout
        if self.labels is not None:
            roles = layout.roles
            drop = (*roles.drop, *roles.truth)
            layout = replace(
                layout, roles=replace(roles, truth=("truth",), truth_is_external=True, drop=drop)
            )
        if self.options.sample and SOURCE_ROW not in layout.kept:
            layout = replace(layout, kept=(*layout.kept, SOURCE_ROW))
        return replace(plan, layout=layout)

    def plan_append(self, old: FeatureStore) -> Plan:
        """The store's own layout. Options may be repeated, so that one command serves every day."""
        if self.options.sample:
            raise InputError(
                "--sample cannot be used with --append. Ingest the sample to a store of its own."
            )
        if self.labels is not None and not old.roles.truth:
            raise InputError(f"--truth: {old.path} has no truth. Ingest all the data again, with --truth.")
        given = self.choices
        chooses_features = given.features or given.groups or self.options.like or self.options.columns
        if chooses_features:
            self.choices = inherit(self.first, given, old.roles)
            new = self.plan(old.columns).layout
        else:
            new = plan_columns(self.first, inherit(self.first, given, old.roles), old.columns).layout
        for option, is_given, now, before in [
            ("--id", given.id, as_tuple(new.roles.id), as_tuple(old.roles.id)),
            ("--truth", given.truth, new.roles.truth, old.roles.truth),
            ("--by", given.by, new.roles.by, old.roles.by),
            ("--features", chooses_features, new.columns, old.columns),
            ("groups", given.groups, _members(new), _members(old.layout)),
        ]:
            if is_given and {name.casefold() for name in now} != {name.casefold() for name in before}:
                raise InputError(
                    f"{option} is {listed(now)}, but {old.path} was made with {listed(before) or 'none'}. "
                    "Omit the option, or ingest to a new store."
                )
        return Plan(old.layout, ())

    def copy(self, plan: Plan, writer: StoreWriter) -> list[str]:
        """Read, convert and write, each in its own thread. Returns notes for the user."""
        layout, notes, done = plan.layout, [], 0
        na_values = (*layout.roles.na_values, *self.choices.na_values)
        labels = None
        if self.labels is not None:
            labels = open_labels(self.labels, layout.roles.id, na_values, self.options.encoding)
        spellings, sample = Spellings(writer.classes), self._draw_sample()
        if sample is not None:
            layout = replace(layout, kept=tuple(name for name in layout.kept if name != SOURCE_ROW))
        for table in self._tables():
            converter = Converter(table, layout, na_values, plan.empty)
            notes += converter.notes
            with (
                closing(_ahead(table.batches({each.column for each in converter.features}))) as batches,
                closing(_ahead(converter.convert(batches))) as stream,
            ):
                for rows in stream:
                    count = len(rows.features)
                    truth = labels.take(count, rows.ids) if labels else rows.truth
                    rows.truth = None if truth is None else spellings.unify(truth)
                    rows = rows if sample is None else _sampled(rows, sample, done)
                    writer.write(rows.features, ids=rows.ids, truth=rows.truth, kept=rows.kept)
                    done += count
                    watcher().counted("reading rows", done)
            if held := writer.end_part():
                notes.append(f"{table.name}: {held:,} row(s) are already in the store, and were passed over.")
        if sample is not None:
            notes.append(f"A random sample of {len(sample):,} of the {done:,} rows.")
        return [*notes, *spellings.notes(), *(labels.finish() if labels else []), *writer.check_ids()]

    def _tables(self) -> Iterator[Table]:
        yield self.first
        opened = (open_table(source, self.reading) for source in self._rest)
        yield from (table for table in opened if len(table.head))

    def _draw_sample(self) -> np.ndarray | None:
        if self.options.sample is None:
            return None
        total = sum(table.rows or sum(map(len, table.batches(()))) for table in self._tables())
        random = np.random.default_rng(self.options.seed)
        return np.sort(random.choice(total, min(total, self.options.sample), replace=False))

    def _describe_sources(self) -> str:
        return ", ".join(
            str(each) if isinstance(each, str | Path) else "the table" for each in self.sources[:3]
        )


def _is_path(text: str) -> bool:
    return os.path.exists(text) or os.sep in text and "," not in text  # noqa: PTH110, RUF021


def _members(layout: Layout) -> list[str]:
    return [f"{group.name}: {layout.columns[at]}" for group in layout.groups for at in group.columns]


def _sampled(rows: Rows, sample: np.ndarray, start: int) -> Rows:
    chosen = sample[slice(*np.searchsorted(sample, [start, start + len(rows.features)]))]
    local = chosen - start
    ids, truth = (None if text is None else text.take(local) for text in (rows.ids, rows.truth))
    kept = {name: text.take(local) for name, text in rows.kept.items()}
    return Rows(rows.features[local], ids, truth, kept | {SOURCE_ROW: pa.array(chosen).cast(pa.string())})


def _ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The same items, each made in another thread while the two before it are being used."""
    with ThreadPoolExecutor(1) as thread:
        coming = [thread.submit(next, items, None) for _ in range(2)]
        while (item := coming.pop(0).result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
