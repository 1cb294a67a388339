"""The last read of the features, which writes the rows, and the read of their coordinates that follows it.

Subclusters and new groups are found between the two, from the sample that the first read draws.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigclust.causes.sample import ContextSample, SampleContext
from bigclust.classes.sampling import Picks, Ranked, Sampler, united
from bigclust.classes.similarity import Similarity
from bigclust.classes.subclusters import Located, Subclusters
from bigclust.data.block import Block
from bigclust.data.preparation import Preparation
from bigclust.data.zarr_source import from_array
from bigclust.engine.crosstab import CrossTabulate
from bigclust.engine.output import WriteRows
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.ingest.dataset import Dataset
from bigclust.retrieval.lookup import entries_at
from bigclust.runs.contents.rows_store import kept_context, write_clusters, write_context
from bigclust.runs.contents.sketch import KeptRows, Sketch

FindSubclusters = Callable[[Picks, np.ndarray], Subclusters]
"""From the priority sample, and how many rows each of its rows stands for."""


@dataclass(frozen=True)
class LastRead:
    sketch: Sketch
    picked: dict[str, Picks]  # by the names of `Sampler.statistics`
    unfamiliar: np.ndarray  # rows by cluster
    sizes: np.ndarray  # of the clusters
    context: ContextSample | None
    alongside: list[Any]


def write_and_gather(
    group: zarr.Group,
    rows: Rows,
    dataset: Dataset,
    sampler: Sampler,
    find_subclusters: FindSubclusters,
    truth_classes: list[str],
    similarity: Similarity | None = None,
    alongside: tuple[Statistic[Any], ...] = (),
) -> LastRead:
    """Fill `rows.zarr`. A prediction passes its run's `similarity`. Statistics `alongside` share the read."""
    picking, k = sampler.statistics(), sampler.centres.n_clusters
    wanted: dict[str, Statistic[Any]] = {**picking, **_writers(group, rows, dataset, sampler)}
    wanted["labels"] = CrossTabulate(sampler.labelling.labels, partial(_truth, sampler))
    if dataset.context:
        # Its rows' subclusters are not known yet, and are filled in by the second read.
        labelling = sampler.labelling
        wanted["causes"] = SampleContext(
            dataset.context, dataset.roles, labelling, labelling.labels, sampler.seed, dataset.zones
        )
    results = rows.reduce("writing rows", [*wanted.values(), *alongside])
    found = dict(zip(wanted, results, strict=False))
    ranked: Mapping[str, Ranked] = {name: _in_single_precision(found[name]) for name in picking}
    sample, stands_for = sampler.weighed(ranked["sample"])
    subclusters = find_subclusters(sample, stands_for)

    context: ContextSample | None = found.get("causes")
    sizes, by_cluster, places = _locate_all(
        group, subclusters, k, context.rows if context else np.zeros(0, int)
    )
    picked = {name: each.picks for name, each in ranked.items()}
    kept = _kept(united(list(picked.values())), subclusters, dataset)
    kept.stands_for[kept.positions(sample.rows)] = stands_for
    labels, in_sample = found["labels"], kept[kept.stands_for > 0]
    sketch = Sketch(
        sampler.embedding,
        subclusters,
        similarity or Similarity.fit(in_sample.coordinates, in_sample.subclusters, subclusters),
        sizes,
        kept,
        {name: _plain(entries_at(column, kept.rows)) for name, column in kept_context(dataset).items()},
        picked["audit"].rows,
        truth_classes,
        np.bincount(labels.codes[1], labels.counts, len(truth_classes)).astype(np.int64),
        np.bincount(labels.codes[0], labels.counts, k).astype(np.int64),
    )
    context = replace(context, subclusters=places) if context else None
    return LastRead(sketch, picked, by_cluster[:, 1], by_cluster.sum(axis=1), context, results[len(wanted) :])


def _writers(group: zarr.Group, rows: Rows, dataset: Dataset, sampler: Sampler) -> dict[str, WriteRows]:
    shape = {"coordinates": (sampler.embedding.stored_as, "coordinate", sampler.embedding.width)}
    writers = {
        "clusters": write_clusters(group, rows, dataset, sampler.labelling),
        "coordinates": WriteRows(group, rows.n_rows, shape, partial(_coordinates, sampler)),
    }
    if sampler.truth:
        writers["truth"] = WriteRows(
            group, rows.n_rows, {"known_class": np.int32}, partial(_known_class, sampler)
        )
    if dataset.context:
        writers["context"] = write_context(group, dataset)
    return writers


def _coordinates(sampler: Sampler, block: Block) -> dict[str, np.ndarray]:
    return {"coordinates": block.spread(sampler.stored_coordinates(block), np.nan)}


def _truth(sampler: Sampler, block: Block) -> np.ndarray:
    return sampler.describe(block).truth


def _known_class(sampler: Sampler, block: Block) -> dict[str, np.ndarray]:
    return {"known_class": block.spread(_truth(sampler, block), -1)}


def _in_single_precision(ranked: Ranked) -> Ranked:
    return replace(
        ranked, picks=replace(ranked.picks, coordinates=ranked.picks.coordinates.astype(np.float32))
    )


def _plain(values: np.ndarray) -> np.ndarray:
    return values.astype(object) if values.dtype.kind in "UT" else values


def _kept(picks: Picks, subclusters: Subclusters, dataset: Dataset) -> KeptRows:
    located = subclusters.locate(picks.coordinates, picks.clusters)
    ids = entries_at(dataset.ids[1], picks.rows) if dataset.ids else picks.rows.astype(str)
    return KeptRows(
        **vars(picks),
        subclusters=located.subclusters,
        novelty=located.novelty,
        stands_for=np.zeros(len(picks)),
        ids=_plain(ids),
    )


@dataclass(frozen=True, eq=False)
class _Locator:
    """For blocks of coordinates, with their clusters beside them."""

    subclusters: Subclusters

    def locate(self, block: Block) -> Located:
        return block.once(self, lambda: self.subclusters.locate(block.values, self.clusters(block)))

    def clusters(self, block: Block) -> np.ndarray:
        return block.columns["cluster"]

    def places(self, block: Block) -> np.ndarray:
        return self.locate(block).subclusters

    def unfamiliar(self, block: Block) -> np.ndarray:
        return (self.locate(block).novelty > 1).astype(np.int32)

    def entries(self, names: list[str], block: Block) -> dict[str, np.ndarray]:
        places, novelty = (
            block.spread(self.places(block), -1),
            block.spread(self.locate(block).novelty, np.nan),
        )
        entries = {"subcluster": places, "novelty": novelty, "unfamiliar": novelty > 1}
        return entries | ({"new_group": self.subclusters.new_groups(places)} if "new_group" in names else {})


def _locate_all(
    group: zarr.Group, subclusters: Subclusters, k: int, sampled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The subclusters' sizes, each cluster's familiar and unfamiliar rows, and the `sampled` rows' places."""
    arrays: Any = group
    coordinates, clusters = (from_array(arrays[name], False) for name in ("coordinates", "cluster"))
    rows = Rows(
        coordinates, Preparation(np.dtype(np.float32), missing="skip"), {"cluster": clusters}, keep=False
    )
    columns: dict[str, object] = {"subcluster": np.int32, "novelty": np.float32, "unfamiliar": bool}
    if subclusters.n_new is not None:
        columns["new_group"] = np.int32
    locator = _Locator(subclusters)
    sizes, by_cluster, _ = rows.reduce(
        "finding subclusters",
        [
            CrossTabulate(locator.places),
            CrossTabulate(locator.clusters, locator.unfamiliar),
            WriteRows(group, rows.n_rows, columns, partial(locator.entries, list(columns))),
        ],
    )
    places = entries_at(from_array(arrays["subcluster"], False), sampled)
    return sizes.dense(len(subclusters)), by_cluster.dense(k, 2), places
