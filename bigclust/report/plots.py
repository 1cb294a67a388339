"""The page's figures, as lines and dots in pixels, which `templates/parts.html` writes as SVG.

None holds users' text. Matplotlib is too slow to import and to draw with for a small run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

PALETTE = (
    *("#2a6fb0", "#e8862a", "#3a9a5b", "#cf4446", "#8566b5", "#8c5f4d", "#d670b0", "#a8a82c", "#21a8b8"),
    *("#5b6470", "#9cc3e6", "#f5c089", "#9bd3a5", "#f0a3a0", "#c5b3de", "#c9a99b", "#efb9da", "#d6d687"),
)
NO_COLOUR, _INK, _ACCENT = "#c4c9d0", "#4a5563", "#cf4446"
_MAP_ROWS, _MOST_NUMBERS, _BRANCHES = 4000, 30, 40
_MARGIN = 8
_DOTS_A_LAYER = 250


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
        self.strokes: list[dict[str, Any]] = []
        self.numbers: list[tuple[float, float, int]] = []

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


def _around(values: Any, room: float = 0.05) -> tuple[float, float]:
    """A range that is never empty, and a little wider than that of the values other than NaN."""
    known = np.asarray(values, float)[~np.isnan(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    span = high - low if high - low > 1e-5 * abs(high) else abs(high) or 1
    return low - room * span, high + room * span


def by_k(ks: Sequence[int], scores: Sequence[dict[str, Any]], chosen: int) -> Plot:
    value, low, high = (
        np.array([score[part] for score in scores], float) for part in ("value", "low", "high")
    )
    x = Axis(*_around(ks), 52, 235 - _MARGIN, most_ticks=5, least_step=1)
    y = Axis(*_around([value, low, high]), 120, _MARGIN, most_ticks=5)
    plot = Plot(235, 144, x, y)
    plot.lines(chosen, [[y.low, y.high]], _ACCENT, kind="dotted")
    plot.lines(np.c_[ks][high > low], np.c_[low, high][high > low], PALETTE[10], 5, "flat")
    plot.lines(np.c_[ks[:-1], ks[1:]], np.c_[value[:-1], value[1:]], PALETTE[0])
    plot.dots(ks, value, PALETTE[0], 5)
    return plot


def projected(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Some rows' positions, their first two principal components, and the share of the variance in these."""
    shown = np.random.default_rng(0).permutation(len(values))[:_MAP_ROWS]
    centred = values[shown] - values[shown].mean(axis=0, dtype=float)
    centred /= np.abs(centred).max() or 1
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], min(8, centred.shape[1])))
    for _ in range(8):  # Subspace iteration, since a full decomposition of wide rows would take seconds.
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    left, lengths, _ = np.linalg.svd(centred @ basis, full_matrices=False)
    points = np.pad(left * lengths, ((0, 0), (0, 1)))[:, :2]
    return shown, points, float(np.square(points).sum() / (np.square(centred).sum() or 1))


def scatter(points: np.ndarray, groups: np.ndarray, numbered: bool) -> Plot:
    # A few wild rows must not squeeze the rest into a corner.
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    slack = np.where(high > low, (high - low) / 4, np.inf)
    across, up = map(_around, points.clip(low - slack, high + slack).T)
    plot = Plot(540, 385, Axis(*across, 0, 540), Axis(*up, 385, 0))
    shades = np.where(groups < 0, -1, groups % len(PALETTE))
    width = float(np.clip(27 / len(points) ** 0.25, 3, 6.5).round(1))
    for start in range(0, len(points), _DOTS_A_LAYER):  # In layers, so that no colour hides the others.
        layer = slice(start, start + _DOTS_A_LAYER)
        for shade in np.unique(shades[layer]):
            xs, ys = points[layer][shades[layer] == shade].T
            plot.dots(xs, ys, colour(shade), width, "faint")
    if numbered and len(distinct := np.unique(groups)) <= _MOST_NUMBERS:
        for group in distinct.tolist():
            x, y = np.median(points[groups == group], axis=0)
            plot.numbers.append((plot.x.pixels(x).item(), plot.y.pixels(y).item(), group))
    return plot


def precision_recall(curve: dict[str, Any]) -> Plot:
    x = Axis(0, 1, 56, 565 - _MARGIN, "Recall: serious rows found", 5)
    y = Axis(0, 1, 282, _MARGIN, "Precision: flagged rows that are serious", 5)
    plot = Plot(565, 326, x, y)
    plot.level(curve["share"], _INK)
    plot.lines([np.repeat([0, *curve["recall"]], 2)[1:-1]], [np.repeat(curve["precision"], 2)], _ACCENT, 2)
    return plot


def dendrogram(linkage: np.ndarray, k: int) -> Plot:
    """The last merges, and the cut that leaves k clusters."""
    from scipy.cluster import hierarchy

    tree = hierarchy.dendrogram(linkage.astype(float), _BRANCHES, "lastp", no_plot=True)
    x = Axis(*_around(tree["icoord"], 0.02), 72, 1120)
    y = Axis(0, _around(np.append(tree["dcoord"], 0))[1], 290, _MARGIN, "Merge height", 6)
    plot = Plot(1120, 300, x, y)
    plot.lines(tree["icoord"], tree["dcoord"], PALETTE[0])
    if 1 < k <= min(_BRANCHES, len(linkage)):
        plot.level(linkage[[-k, 1 - k], 2].mean(), _ACCENT)
    return plot
