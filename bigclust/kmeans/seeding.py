"""Greedy k-means++ on a weighted sample."""

import numpy as np

from bigclust.engine.sampling import Sample
from bigclust.kernels.seeding import gains
from bigclust.kernels.tile import TILE_ROWS, fill, lane_count, pack


def draw(amounts: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Positions drawn in proportion to their amounts."""
    cumulative = np.cumsum(amounts)
    return np.searchsorted(cumulative, (1 - random.random(count)) * cumulative[-1])


def seed_centres(sample: Sample, k: int, random: np.random.Generator) -> np.ndarray:
    """Each round tries one panel of candidates and keeps the best, or for large k the best few."""
    values, width = sample.values, lane_count(sample.values.dtype)
    shares = sample.weights / sample.weights.sum()
    narrow_shares, rows = shares.astype(values.dtype), np.arange(len(values))
    distances, gain = np.empty((len(values) + TILE_ROWS, width), values.dtype), np.empty(width, values.dtype)
    chosen = list(draw(shares, 1, random))
    fill(values, rows, pack(values[chosen]), distances, False)
    nearest = distances[: len(values), 0].copy()
    while len(chosen) < k:
        candidates = draw(shares * nearest, width, random)
        fill(values, rows, pack(values[candidates]), distances, False)
        for _ in range(min(1 + k // 64, width // 4, k - len(chosen))):
            gains(distances, nearest, narrow_shares, gain)
            best = gain.argmax()
            chosen.append(candidates[best])
            np.minimum(nearest, distances[: len(values), best], out=nearest)
    return values[chosen]
