"""Greedy k-means++ on a weighted sample."""

import itertools
from collections.abc import Iterator

import numpy as np

from bigclust.engine.sampling import Sample
from bigclust.kernels.distances.tile import TILE_ROWS, fill, lane_count, pack
from bigclust.kernels.kmeans.seeding import pick_seeds


def draw(amounts: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Positions drawn in proportion to their amounts."""
    cumulative = np.cumsum(amounts)
    return np.searchsorted(cumulative, (1 - random.random(count)) * cumulative[-1])


def seed_centres(sample: Sample, k: int, random: np.random.Generator) -> np.ndarray:
    return sample.values[[row for row, _ in itertools.islice(seeds(sample, k, random), k)]]


def seeds(sample: Sample, k: int, random: np.random.Generator) -> Iterator[tuple[int, float]]:
    """Without end: a row, and the rows' mean squared distance from the nearest so far.

    Each round tries one panel of candidates and keeps the best or, if about `k` are many, the best few.
    """
    values, width = sample.values, lane_count(sample.values.dtype)
    shares = sample.weights / sample.weights.sum()
    narrow_shares, rows = shares.astype(values.dtype), np.arange(len(values))
    distances, at_once = (
        np.empty((len(values) + TILE_ROWS, width), values.dtype),
        min(1 + k // 64, width // 4),
    )
    picks, errors = np.empty(at_once, np.intp), np.empty(at_once)
    first = draw(shares, 1, random)
    fill(values, rows, pack(values[first]), distances, False)
    nearest = distances[: len(values), 0].copy()
    yield first[0], (shares * nearest).sum()
    while True:
        candidates = draw(shares * nearest, width, random)
        fill(values, rows, pack(values[candidates]), distances, False)
        pick_seeds(distances, nearest, narrow_shares, picks, errors)
        yield from zip(candidates[picks].tolist(), errors.tolist(), strict=True)
