"""The page's figures, as lines and dots in pixels, which `templates/plot.html` writes as SVG.

None holds users' text. Matplotlib is too slow to import and to draw with for a small run.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.classes.summary import PrecisionRecall
from bigclust.text import counted
from bigclust.validity.score import Score

PALETTE = (
    *("#2a6fb0", "#e8862a", "#3a9a5b", "#cf4446", "#8566b5", "#8c5f4d", "#d670b0", "#a8a82c", "#21a8b8"),
    *("#5b6470", "#9cc3e6", "#f5c089", "#9bd3a5", "#f0a3a0", "#c5b3de", "#c9a99b", "#efb9da", "#d6d687"),
)
NO_COLOUR, INK = "#c4c9d0", "#4a5563"  # In a report a colour means a cluster, so all else is grey.
_MARGIN, _LINE = 8, 23


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)] if number >= 0 else NO_COLOUR


@dataclass
class Axis:
    """Values from `low` to `high` lie on the pixels from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float
    title: str = ""
    most_ticks: int = 0
    least_step: float = 0

    def pixels(self, values: Any) -> np.ndarray:
        shares = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return (self.start + shares.clip(-1, 2) * (self.stop - self.start)).round(1)

    def ticks(self) -> list[tuple[float, str]]:
        """The pixels and texts of round values."""
        if not self.most_ticks:
            return []
        least = max((self.high - self.low) / self.most_ticks, self.least_step)
        unit = 10.0 ** math.floor(math.log10(least))
        step = unit * next(factor for factor in (1, 2, 5, 10) if factor * unit >= least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.pixels(value).item(), f"{value:.6g}") for value in values]


class Plot:
    def __init__(self, width: int, height: int, x: Axis, y: Axis) -> None:
        self.width, self.height, self.x, self.y = width, height, x, y
        self.strokes: list[dict[str, str | float | None]] = []
        self.numbers: list[tuple[float, float, int]] = []  # of clusters, which link to their cards
        self.captions: list[tuple[float, float, str]] = []  # each ends at its place

    def lines(self, xs: Any, ys: Any, colour: str, width: float = 1.6, kind: str = "") -> None:
        """A line along each row of `xs` and `ys`, less those with a NaN."""
        points = np.stack(np.broadcast_arrays(self.x.pixels(xs), self.y.pixels(ys)), axis=-1)
        lines = points[~np.isnan(points).any(axis=(1, 2))].tolist()
        # With round ends, a line of no length is a dot.
        path = "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in line) + "h0" for line in lines)
        self.strokes.append({"d": path, "stroke": colour, "stroke-width": width, "class": kind or None})

    def dots(self, xs: Any, ys: Any, colour: str, width: float, kind: str = "") -> None:
        self.lines(np.c_[xs], np.c_[ys], colour, width, kind)

    def level(self, value: float, colour: str) -> None:
        self.lines([[self.x.low, self.x.high]], value, colour, kind="dotted")


def around(values: Any, room: float = 0.05) -> tuple[float, float]:
    """A range that is never empty, and a little wider than that of the values other than NaN."""
    known = np.asarray(values, float)[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    span = high - low if high - low > 1e-5 * abs(high) else abs(high) or 1
    return low - room * span, high + room * span


def by_k(ks: Sequence[int], scores: Sequence[Score], chosen: int) -> Plot:
    figures = np.array([[score.value, score.low, score.high] for score in scores])
    value, low, high = np.where(np.isfinite(figures), figures, np.nan).T
    x = Axis(*around(ks), 52, 235 - _MARGIN, most_ticks=5, least_step=1)
    plot = _small_plot(x, [value, low, high])
    plot.lines(chosen, [[plot.y.low, plot.y.high]], INK, kind="dotted")
    plot.lines(np.c_[ks][high > low], np.c_[low, high][high > low], NO_COLOUR, 5, "flat")
    plot.lines(np.c_[ks[:-1], ks[1:]], np.c_[value[:-1], value[1:]], INK)
    plot.dots(ks, value, INK, 5)
    return plot


def by_rank(distances: Sequence[float]) -> Plot:
    ranks = np.arange(1, len(distances) + 1)
    plot = _small_plot(Axis(*around(ranks), 52, 235 - _MARGIN, most_ticks=5, least_step=1), [0, *distances])
    plot.dots(ranks, distances, INK, 5)
    return plot


def by_cluster(values: Sequence[float]) -> Plot:
    """A bar for each cluster, in their order."""
    places = np.arange(len(values))
    plot = _small_plot(Axis(-0.6, len(values) - 0.4, 52, 235 - _MARGIN), [0, *values])
    thickness = round(min(130 / len(values), 24), 1)
    plot.lines(np.c_[places, places], np.c_[0 * places, values], PALETTE[0], thickness, "flat")
    return plot


def _small_plot(x: Axis, values: Any) -> Plot:
    return Plot(235, 144, x, Axis(*around(values), 120, _MARGIN, most_ticks=5))


def bars(counts: Sequence[int], colour: str) -> Plot:
    """A sparkline of counts over time."""
    width, steps = 300, np.arange(len(counts))
    plot = Plot(width, 36, Axis(-0.5, len(counts) - 0.5, 0, width), Axis(0, max(*counts, 1), 35, 1))
    plot.lines([[plot.x.low, plot.x.high]], 0, NO_COLOUR, 1)
    thickness = round(min(0.75 * width / len(counts), 24), 1)
    plot.lines(np.c_[steps, steps], np.c_[0 * steps, counts], colour, thickness, "flat")
    return plot


def precision_recall(curve: PrecisionRecall) -> Plot:
    x = Axis(0, 1, 56, 380 - _MARGIN, "Recall: serious rows found", 5)
    y = Axis(0, 1, 216, _MARGIN, "Precision: flags that are right", 5)
    plot = Plot(380, 260, x, y)
    plot.level(curve.share, INK)
    plot.lines([np.repeat([0, *curve.recall], 2)[1:-1]], [np.repeat(curve.precision, 2)], INK, 2)
    return plot


def dendrogram(linkage: np.ndarray, leaves: Mapping[int, int], sizes: Mapping[int, int]) -> Plot:
    """How the clusters join, one to a line. `leaves` maps one leaf of each cluster to its number."""
    members = {leaf: [leaf] for leaf in leaves}
    forks, tops = [], {leaf: leaf for leaf in leaves}  # `tops` passes over merges that join no two clusters
    for node, (left, right, height, _) in enumerate(linkage.tolist(), len(linkage) + 1):
        sides = [tops[side] for side in (int(left), int(right)) if side in tops]
        if len(sides) == 2:
            members[node] = members[sides[0]] + members[sides[1]]
            forks.append((node, *sides, height))
        if sides:
            tops[node] = node if len(sides) == 2 else sides[0]
    order = max(members.values(), key=len)
    places = {leaf: (0.0, float(at)) for at, leaf in enumerate(order)}
    bottom = _LINE * len(order)
    x = Axis(0, max((fork[3] for fork in forks), default=0) * 1.02 or 1, 150, 380 - _MARGIN, "Unlikeness", 4)
    plot = Plot(380, bottom + 40, x, Axis(len(order) - 0.5, -0.5, bottom, 0))
    for node, first, second, height in forks:
        places[node] = height, (places[first][1] + places[second][1]) / 2
        for side in (first, second):
            (start, level), shade = places[side], colour(leaves[side]) if side in leaves else INK
            plot.lines([[start, height, height]], [[level, level, places[node][1]]], shade, 2)
    for leaf in order:
        level = plot.y.pixels(places[leaf][1]).item()
        plot.numbers.append((20, level, leaves[leaf]))
        plot.captions.append((140, level, counted(sizes[leaves[leaf]], "row")))
    return plot
