"""The page's figures, as data URLs. None holds users' text: that stays in the page, where it is escaped."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

PALETTE = (
    *("#2a6fb0", "#e8862a", "#3a9a5b", "#cf4446", "#8566b5", "#8c5f4d", "#d670b0", "#a8a82c", "#21a8b8"),
    *("#5b6470", "#9cc3e6", "#f5c089", "#9bd3a5", "#f0a3a0", "#c5b3de", "#c9a99b", "#efb9da", "#d6d687"),
)
NO_COLOUR, _INK, _ACCENT = "#c4c9d0", "#4a5563", "#cf4446"
_MAP_ROWS, _MOST_NUMBERS, _BRANCHES = 4000, 30, 40
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bigclust",
    "svg.image_inline": True,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color", "text.color"), _INK),
}


def styled() -> Any:
    return rc_context(_STYLE)


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)] if number >= 0 else NO_COLOUR


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _url(figure: Figure, kind: str = "svg") -> str:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return data_url(content.getvalue(), "svg+xml" if kind == "svg" else kind)


def _axes(width: float, height: float, left: float, bottom: float) -> tuple[Figure, Any]:
    """Margins are fixed, in inches, because fitting them takes longer than drawing."""
    figure = Figure((width, height))
    return figure, figure.add_axes(
        (left / width, bottom / height, 1 - (left + 0.12) / width, 1 - (bottom + 0.1) / height)
    )


def by_k(ks: Sequence[int], scores: Sequence[dict[str, Any]], chosen: int) -> str:
    figure, axes = _axes(2.45, 1.5, 0.55, 0.25)
    value, low, high = (
        np.array([score[part] for score in scores], float) for part in ("value", "low", "high")
    )
    axes.axvline(chosen, color=_ACCENT, linewidth=1, linestyle=":")
    if (high > low).any():
        axes.vlines(ks, low, high, color=PALETTE[10], linewidth=4)
    axes.plot(ks, value, color=PALETTE[0], marker="o", markersize=3, linewidth=1.2)
    axes.set_xticks(
        [k for k in MaxNLocator(5, integer=True).tick_values(ks[0], ks[-1]) if ks[0] <= k <= ks[-1]]
    )
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter("{x:.4g}")
    return _url(figure)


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


def scatter(points: np.ndarray, groups: np.ndarray, numbered: bool) -> str:
    figure, axes = _axes(5.6, 4.0, 0.12, 0.1)
    axes.set_axis_off()
    palette = np.array([[int(c[at : at + 2], 16) / 255 for at in (1, 3, 5)] for c in (*PALETTE, NO_COLOUR)])
    colours = palette[np.where(groups < 0, -1, groups % len(PALETTE))]
    axes.scatter(*points.T, c=colours, s=np.clip(400 / len(points) ** 0.5, 5, 24), linewidths=0, alpha=0.75)
    # A few wild rows must not squeeze the rest into a corner.
    for limit, column in zip((axes.set_xlim, axes.set_ylim), points.T, strict=True):
        low, high = np.quantile(column, [0.005, 0.995])
        if high > low:
            low, high = max(column.min(), low - (high - low) / 4), min(column.max(), high + (high - low) / 4)
            limit(low - (high - low) / 40, high + (high - low) / 40)
    if numbered and len(distinct := np.unique(groups)) <= _MOST_NUMBERS:
        for group in distinct:
            box = {
                "boxstyle": "round,pad=0.25",
                "facecolor": "white",
                "edgecolor": colour(group),
                "alpha": 0.9,
            }
            x, y = np.median(points[groups == group], axis=0)
            axes.text(x, y, str(group), ha="center", va="center", bbox=box, clip_on=True)
    return _url(figure, "png")


def precision_recall(curve: dict[str, Any]) -> str:
    figure, axes = _axes(5.9, 3.4, 0.6, 0.45)
    axes.axhline(curve["share"], color=_INK, linewidth=1, linestyle=":")
    axes.step([0, *curve["recall"]], [curve["precision"][0], *curve["precision"]], color=_ACCENT, where="pre")
    axes.set(
        xlim=(0, 1),
        ylim=(0, 1.02),
        xlabel="Recall: serious rows found",
        ylabel="Precision: flagged rows that are serious",
    )
    return _url(figure)


def dendrogram(linkage: np.ndarray, k: int) -> str:
    """The last merges, and the cut that leaves k clusters."""
    from scipy.cluster import hierarchy

    figure, axes = _axes(10, 2.8, 0.7, 0.1)
    tree = hierarchy.dendrogram(linkage.astype(float), _BRANCHES, "lastp", no_plot=True)
    for xs, ys in zip(tree["icoord"], tree["dcoord"], strict=True):
        axes.plot(xs, ys, color=PALETTE[0], linewidth=1.2)
    if 1 < k <= min(_BRANCHES, len(linkage)):
        axes.axhline(linkage[[-k, 1 - k], 2].mean(), color=_ACCENT, linewidth=1, linestyle=":")
    axes.set(xticks=[], ylabel="Merge height", ylim=(0, None))
    return _url(figure)
