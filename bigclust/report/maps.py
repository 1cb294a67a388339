"""The map of the rows by likeness, and the maps of where on the strip or part each cluster lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.causes.context import Context
from bigclust.causes.sample import ContextSample, sampling_rates
from bigclust.neighbours.neighbour_map import MOST_ROWS, NeighbourMap
from bigclust.report.plots import PALETTE, Axis, Plot, around, colour

_WIDTH, _HEIGHT = 720, 520
_MOST_NUMBERS = 60
_NUMBER_SIDES = (30, 22)  # of the room that a cluster's number takes, in pixels
_DOTS_A_LAYER = 250
_MOST_PLACES, _PLACE_ROWS = 24, 400  # small maps, and dots on each


@dataclass(frozen=True)
class Shown:
    """Rows for the map. `classes` are positions in the summary's classes, or -1."""

    values: np.ndarray
    clusters: np.ndarray
    classes: np.ndarray | None
    ids: np.ndarray
    unfamiliar: np.ndarray


@dataclass(frozen=True)
class Map:
    plot: Plot
    rows: list[tuple[float, float, int, int, str, bool]]  # x, y, cluster, class, id, unfamiliar
    is_plain: bool  # the rows' own one or two columns


def map_of(shown: Shown) -> Map:
    # Equal shares of the dots, as far as they go, so that rare clusters can be seen.
    random = np.random.default_rng(0)
    rates = sampling_rates(np.bincount(shown.clusters), MOST_ROWS)
    rows = random.permutation(np.flatnonzero(random.random(len(shown.clusters)) < rates[shown.clusters]))
    points, clusters = NeighbourMap.fit(shown.values[rows]).points, shown.clusters[rows]
    plot = Plot(
        _WIDTH, _HEIGHT, Axis(*_extent(points[:, 0]), 0, _WIDTH), Axis(*_extent(points[:, 1]), _HEIGHT, 0)
    )
    shades, width = clusters % len(PALETTE), float(np.clip(32 / len(points) ** 0.25, 4, 8).round(1))
    for start in range(0, len(points), _DOTS_A_LAYER):  # In layers, so that no colour hides the others.
        layer = slice(start, start + _DOTS_A_LAYER)
        for shade in np.unique(shades[layer]):
            xs, ys = points[layer][shades[layer] == shade].T
            plot.dots(xs, ys, colour(shade), width, "faint")
    pixels = np.c_[plot.x.pixels(points[:, 0]), plot.y.pixels(points[:, 1])]
    _number(plot, pixels, clusters)
    classes = np.full(len(rows), -1) if shown.classes is None else shown.classes[rows]
    columns = (*pixels.T, clusters, classes, shown.ids[rows].astype(object), shown.unfamiliar[rows])
    lines = [
        (x, y, a, b, str(id), c) for x, y, a, b, id, c in zip(*(c.tolist() for c in columns), strict=True)
    ]
    return Map(plot, lines, shown.values.shape[1] <= 2)


def _extent(values: np.ndarray) -> tuple[float, float]:
    """A few wild rows must not squeeze the rest into a corner."""
    low, high = np.quantile(values, [0.005, 0.995])
    slack = (high - low) / 4 if high > low else np.inf
    return around(values.clip(low - slack, high + slack))


def _number(plot: Plot, pixels: np.ndarray, clusters: np.ndarray) -> None:
    """Each number at its cluster's medoid, or beside a cluster that it would hide. None covers another."""
    sizes, room = np.bincount(clusters), np.array(_NUMBER_SIDES)
    for cluster in np.argsort(-sizes, kind="stable")[: min(_MOST_NUMBERS, np.count_nonzero(sizes))].tolist():
        own = pixels[clusters == cluster]
        gaps = np.abs(own - np.median(own, axis=0))
        middle, is_small = own[gaps.sum(axis=1).argmin()], (np.median(gaps, axis=0) < room / 3).all()
        for shift in [(0, 0), (0, -1), (0, 1), (1, 0), (-1, 0)][int(is_small) :]:
            x, y = (middle + room * shift).clip(room, (_WIDTH, _HEIGHT) - room).round(1).tolist()
            if all(abs(x - a) >= room[0] or abs(y - b) >= room[1] - 0.2 for a, b, _ in plot.numbers):
                plot.numbers.append((x, y, cluster))
                break


@dataclass(frozen=True)
class Places:
    columns: tuple[str, ...]
    is_part: bool
    plots: dict[int, Plot]  # by cluster


def places_of(sample: ContextSample, clusters: Sequence[int]) -> Places | None:
    """All on the same axes. A strip runs from left to right."""
    context = Context.of(sample)
    if not context.plane:
        return None
    xs, ys = (context.positions[name] for name in context.plane)
    known = np.flatnonzero(~np.isnan(xs + ys))
    if not len(known):
        return None
    known = known[np.argsort(sample.keys[known])]
    height = 220 if context.is_part else 130
    x, y = (
        Axis(*_extent(xs[known]), 46, 264, most_ticks=4),
        Axis(*_extent(ys[known]), height + 2, 4, most_ticks=4),
    )
    plots = {}
    for cluster in clusters[:_MOST_PLACES]:
        own = known[sample.clusters[known] == cluster][:_PLACE_ROWS]
        plots[cluster] = Plot(280, height + 24, x, y)
        plots[cluster].dots(xs[own], ys[own], colour(cluster), 3, "faint")
    return Places(context.plane, context.is_part, plots)
