"""What a run will take, worked out before it starts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigclust.api.options import RunOptions
from bigclust.classes.embedding import coordinate_bytes
from bigclust.data.feature_store import Layout
from bigclust.data.locations import public_name
from bigclust.data.source import InMemory, Source
from bigclust.data.zarr_source import ZarrArray
from bigclust.engine import worker_checks
from bigclust.engine.memory import LIBRARIES, Need, cache_room, keeps_blocks
from bigclust.engine.progress import Stage
from bigclust.engine.rows import Rows
from bigclust.errors import MAX_CLUSTERS, InputError
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.ingest.pipeline import are_images
from bigclust.kmeans.fit import coreset_size
from bigclust.methods import method_named
from bigclust.neighbours.graph import EXACT_UP_TO
from bigclust.preprocessing.context import names_a_place, set_context_aside
from bigclust.preprocessing.options import Distances
from bigclust.preprocessing.scaling import needs_a_read, scales_of, unscaled
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.inputs import as_source, open_data
from bigclust.runs.summaries.plan import Disk, Memory, Plan
from bigclust.selection.sweep import possible, values_of_k
from bigclust.text import listed
from bigclust.validity.indices import INDICES, chosen_indices

_BYTES_OF_LABELS = 13  # cluster, subcluster, novelty and unfamiliar
_BYTES_OF_AN_ID = 8  # compressed
_COORDINATE_READS = 1  # The labelling goes through the coordinates that it wrote, which are not the data.
LABELLING_READS = 1 + _COORDINATE_READS
_NAMES_IN_A_PLAN = {
    Stage.OPENING: "sentinels",
    Stage.SCALING: "scaling",
    Stage.CLUSTERING: "clustering",
    Stage.SCORING: "scoring",
    Stage.LABELLING: "writing rows",
}


class _MustIngest(Exception):
    """The input is not a store, so its rows cannot be counted without reading them all."""


def ks_for(options: RunOptions, n_rows: int = MAX_CLUSTERS) -> list[int]:
    """The values of k to fit to this many rows. There are none if the method is to choose."""
    return possible(values_of_k(options.k), n_rows) if options.k else []


def preflight(rows: Rows, ks: Sequence[int], folder: JobFolder | None = None) -> None:
    """Refuse a job that cannot fit, and name any worker that cannot reach the data or the folder."""
    need = _need(rows, ks)
    for machine in rows.executor.machines():
        need.check(machine)
    if folder:
        folder.require_workers()
    worker_checks.require_data([rows.source, *rows.columns.values()])


def plan(options: RunOptions, settings: Mapping[str, object]) -> Plan:
    """The columns' roles and the predicted reads, memory and disk of a run. Nothing is written."""
    reading, ks, method = options.part(Reading), ks_for(options), str(options.method)
    remarks = []
    if options.overwrite:
        remarks.append(f"The run would replace what bigclust wrote in {public_name(str(options.out))}.")
    if options.row_isolation:
        remarks.append("The figures leave out --row-isolation, which finds every row's neighbours.")
    outline = Plan(
        method=method, k=ks, rows=None, n_features=None, layout=None, notes=remarks, settings=settings
    )
    try:
        dataset = open_data(options.X, reading, options.seed, _refuse_to_ingest, dry_run=True).with_groups(
            options.groups
        )
        dataset = set_context_aside(dataset)
        layout, counted = dataset.layout, True
        ks, has_truth = ks_for(options, dataset.source.n_rows), "truth" in dataset.columns
    except _MustIngest:
        (layout, notes), counted, has_truth = _preview(options.X, reading), False, reading.truth is not None
        if layout is None:
            return replace(outline, notes=[*notes, *remarks])
        dataset = _stand_in(layout, notes, reading.sample, options)
    rows = Rows(dataset.source, unscaled(dataset, options))
    has_ids = bool(dataset.ids or reading.id)
    per_row = _BYTES_OF_LABELS + rows.dtype.itemsize + 4 * has_truth + _BYTES_OF_AN_ID * has_ids
    per_row += coordinate_bytes(rows.n_columns)
    if not counted or isinstance(dataset.source, InMemory):  # The features are stored too.
        per_row += rows.row_bytes
    size = rows.n_rows * rows.row_bytes
    return replace(
        outline,
        k=ks,
        rows=rows.n_rows if counted else None,
        n_features=rows.n_columns,
        layout=layout,
        scales=_scales(options, dataset),
        indices=chosen_indices(options.indices, has_truth),
        all_pairs=counted and rows.n_rows <= EXACT_UP_TO if options.exact is None else options.exact,
        bytes=size if counted else None,
        blocks=rows.n_blocks if counted else None,
        reads=_of_the_data(_reads(options, dataset, has_truth)),
        memory=_memory(rows, ks, size),
        disk=Disk(per_row, per_row * rows.n_rows if counted else None),
        notes=[*dataset.notes, *remarks],
    )


def reads_by_stage(options: RunOptions, dataset: Dataset) -> dict[Stage, int | None]:
    """The reads of all the rows that are still to come once the data is open."""
    return _reads(options, dataset, "truth" in dataset.columns) | {Stage.OPENING: 0}


def _scales(options: RunOptions, dataset: Dataset) -> dict[str, str]:
    given = replace(options, scale="none") if options.from_run else options  # A refit has its scaling.
    scales = scales_of(dataset.groups, given, method_named(str(options.method)).chooses_k)
    return {group.name: scale for group, scale in zip(dataset.groups, scales, strict=True)}


def _reads(options: RunOptions, dataset: Dataset, has_truth: bool) -> dict[Stage, int | None]:
    method, scales = method_named(str(options.method)), list(_scales(options, dataset).values())
    indices = chosen_indices(options.indices, has_truth)
    knows_means = method.chooses_k and unscaled(dataset, options).dtype == np.float32  # from its leaves
    return {
        Stage.OPENING: round(dataset.reads),
        Stage.SCALING: int(needs_a_read(scales, options) and not dataset.reads),  # Else it shares that read.
        Stage.CLUSTERING: method.reads,
        Stage.SCORING: int(not knows_means) + max((INDICES[name].reads for name in indices), default=1),
        Stage.LABELLING: LABELLING_READS,
        Stage.REPORTING: 0,
    }


def _of_the_data(reads: Mapping[Stage, int | None]) -> dict[str, int | None]:
    own = {**reads, Stage.LABELLING: LABELLING_READS - _COORDINATE_READS}
    return {name: own[stage] for stage, name in _NAMES_IN_A_PLAN.items()}


def _refuse_to_ingest() -> str:
    raise _MustIngest


def _preview(data: Any, reading: Reading) -> tuple[Layout | None, list[str]]:
    if are_images(data):
        return None, ["These are images. Run `bigclust ingest` first, and plan the run on its store."]
    from bigclust.ingest.pipeline import preview

    reading.refuse(reading.given() & {"masks"}, "tables")
    found = preview(as_source(data), **{name: getattr(reading, name) for name in reading.given()})
    notes = list(found.notes)
    if not found.layout.roles.features_are_named and (
        places := list(filter(names_a_place, found.layout.columns))
    ):
        notes.append(
            f"The run will keep {listed(places)} as context, and perhaps more once it has seen the rows."
        )
    return found.layout, notes


def _stand_in(layout: Layout, notes: list[str], sample: int | None, space: Distances) -> Dataset:
    """A table with these columns, so long that more rows would need no more memory."""
    wanted = ",".join([space.groups] if isinstance(space.groups, str) else space.groups).split(",")
    groups = [g for g in layout.groups if g.name in map(str.strip, wanted)] or layout.groups
    shape = (sample or 10**7, sum(len(group.columns) for group in groups))
    dataset = Dataset(Source(shape, np.dtype(layout.dtype), None), tuple(groups))
    return replace(dataset, notes=tuple(notes))


def _need(rows: Rows, ks: Sequence[int]) -> Need:
    chunks, whole = rows.source.chunk_edges(), getattr(rows.source, "whole", rows.source)
    width = whole.array.chunks[1] if isinstance(whole, ZarrArray) else whole.n_columns
    chunk = 0 if chunks is None else int(np.diff(chunks).max()) * width * whole.dtype.itemsize
    sample_rows = coreset_size(rows, max(ks)) if ks else 0
    return Need.of(rows.edges, rows.row_bytes, chunk, sample_rows, list(ks))


def _memory(rows: Rows, ks: Sequence[int], size: int) -> Memory:
    """For the worker with the least room. `kept` is data and labels that stay in memory between reads."""
    need, machines = _need(rows, ks), rows.executor.machines()
    if not machines:
        raise InputError("The scheduler has no workers, so memory cannot be planned. Start them first.")
    tightest = min(machines, key=lambda machine: (machine.limit or math.inf) - need.on(machine.threads))
    keeps = keeps_blocks(size, spare := rows.executor.spare_memory())
    labels = min(2 * rows.n_rows * max(1, len(ks)), int(cache_room(spare, size)))
    try:
        need.check(tightest)
        problem = None
    except InputError as error:
        problem = str(error)
    return Memory(
        workers=len(machines),
        threads=tightest.threads,
        limit=tightest.limit,
        keeps_data=keeps,
        needed=need.on(tightest.threads),
        libraries=LIBRARIES,
        each_thread=need.blocks + need.sums,
        sample=need.sample,
        kept=(size * keeps + labels) // len(machines),
        problem=problem,
    )
