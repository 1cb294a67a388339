"""A weighted sample in which small clusters and far rows are whole, and crowds are thinned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.data.source import in_memory
from bigclust.engine.executor import Executor, Held
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawUniform, Sample
from bigclust.engine.statistic import Statistic, added, joined
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Coreset, DrawCoreset
from bigclust.kmeans.fit import SAMPLE_BYTES, require_rows
from bigclust.kmeans.lloyd import Descent, descend
from bigclust.kmeans.outcome import Clustering
from bigclust.kmeans.seeding import seed_centres
from bigclust.methods.hierarchy.gather import on_a_worker

SAMPLE_ROWS = 16_000  # The neighbour graph costs its square. A hundred equal clusters still get 100 each.
_FEWEST_ROWS = 4000  # however wide they are
_CELLS = 64
_PILOT_ROWS = 4096
_BIN_SHIFT = 19  # Of a float32, this leaves the exponent and four bits: 16 bins to an octave.
_BINS = 1 << (31 - _BIN_SHIFT)


@dataclass
class Stratified(Sample):
    """Rows of a sample. Each one's weight is its own over its chance of being drawn."""

    rows: np.ndarray
    labels: np.ndarray


@dataclass
class _Candidates(Stratified):
    keys: np.ndarray
    bins: np.ndarray  # of the distance from the centre

    def where(self, are_kept: np.ndarray) -> "_Candidates":
        if are_kept.all():
            return self
        positions = np.flatnonzero(are_kept)
        return _Candidates(**{name: array.take(positions, axis=0) for name, array in vars(self).items()})


@dataclass
class _Counts:
    by_label: np.ndarray
    by_bin: np.ndarray


@dataclass
class _Partial:
    candidates: _Candidates
    counts: _Counts


@dataclass
class DrawStratified(Statistic[_Partial]):
    """About `per_cluster` rows of each cluster, or all that it has, and at least the share `rate` of all.

    The `farthest` rows from their centres are kept too, and the r-th farthest with a chance of `farthest`
    over r. Chances only fall as blocks merge, so a row that is dropped early would be dropped in the end.
    """

    clustering: Clustering
    per_cluster: int
    seed: int
    rate: float = 0.0
    farthest: int = 0

    def measure(self, block: Block) -> _Partial:
        labels, squares = self.clustering.nearest(block)
        bins = squares.clip(0, 1e38).astype(np.float32, copy=False).view(np.int32) >> _BIN_SHIFT
        weights = block.weigh(np.ones(len(block)))
        rows = _Candidates(
            block.values, weights, block.rows, labels, block.uniform(self.seed, "strata"), bins
        )
        if not block.weights.all():
            rows = rows.where(weights != 0)
        counts = _Counts(
            np.bincount(rows.labels, minlength=self.clustering.n_clusters),
            np.bincount(rows.bins, minlength=_BINS),
        )
        return _Partial(self._thinned(rows, counts), counts)

    def merge(self, parts: Sequence[_Partial]) -> _Partial:
        counts = added([part.counts for part in parts])
        return _Partial(joined([self._thinned(part.candidates, counts) for part in parts]), counts)

    def finish(self, whole: _Partial) -> Stratified:
        kept = whole.candidates
        return Stratified(
            kept.values, kept.weights / self._chances(kept, whole.counts), kept.rows, kept.labels
        )

    def _thinned(self, rows: _Candidates, counts: _Counts) -> _Candidates:
        return rows.where(rows.keys <= self._chances(rows, counts))

    def _chances(self, rows: _Candidates, counts: _Counts) -> np.ndarray:
        ranks = np.cumsum(counts.by_bin[::-1])[::-1]
        by_label, by_bin = self.per_cluster / counts.by_label.clip(1), self.farthest / ranks.clip(1)
        return np.maximum(by_label.clip(self.rate, 1).take(rows.labels), by_bin.clip(max=1).take(rows.bins))


def draw_sample(rows: Rows, seed: int, uniform: np.ndarray | None = None) -> Held:
    """A `Stratified` sample of about `SAMPLE_ROWS`, or all the rows, in one read.

    Its strata come from a pilot sample. That takes one more read, unless a `uniform` sample of the rows as
    they are stored is at hand.
    """
    size = max(_FEWEST_ROWS, min(SAMPLE_ROWS, SAMPLE_BYTES // rows.row_bytes))
    if rows.n_rows <= size:
        return rows.hold("sampling", [DrawUniform(size, rows.n_rows, seed)])[0]
    among = rows
    if uniform is not None and len(uniform) >= _PILOT_ROWS and rows.metric == "euclidean":
        among = Rows(in_memory(uniform), rows.preparation, executor=Executor())
    (pilot,) = among.hold("pilot sample", [DrawCoreset(min(size, _PILOT_ROWS), among.n_rows, seed)])
    cells = Centres.at(on_a_worker(among, "placing", _rough_centres, pilot, seed))
    # The three rules overlap, and so come to about `size` rows together.
    draw = DrawStratified(
        cells, size // (2 * _CELLS), seed, rate=0.7 * size / rows.n_rows, farthest=size // 32
    )
    return rows.hold("sampling", [draw])[0]


def _rough_centres(pilot: Coreset, seed: int) -> np.ndarray:
    require_rows(pilot)
    descent = Descent(seed_centres(pilot, min(_CELLS, len(pilot)), generator(seed, "cells")), spherical=False)
    descend(pilot.as_rows(Executor()), [descent], 4, 1e-3)
    return descent.points
