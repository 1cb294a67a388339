"""A comparison's figures as SVG, in which the names of classes and groups stay plain text."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bigclust",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_COLOURS, _PANELS_ACROSS, _LONGEST_NAME = 10, 3, 48


def draw(summary: dict[str, Any]) -> dict[str, bytes]:
    """Each file's name and content."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not")  # The viewer sets the text.
        files = {}
        for name, figure in figures(summary):
            figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
            files[name] = buffer.getvalue()
        return files


def figures(summary: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    yield "accuracy.svg", _bars(summary)
    levels, rounds = summary["recall_levels"], np.arange(1, summary["rounds"] + 1)
    yield "precision_recall.svg", _curves(summary, levels, "recall", "precision", "precision_at_recall")
    across, up = f"rounds of {summary['results']} results", "recall (dotted: without feedback)"
    yield "feedback.svg", _curves(summary, rounds, across, up, "recall", "recall_without_feedback")


def _bars(summary: dict[str, Any]) -> Figure:
    sets = sorted((summary["groups"] | summary["combinations"]).items(), key=lambda s: len(s[1]["groups"]))
    figure = Figure((11, 1.2 + 0.25 * len(sets)), layout="constrained")
    titles = {
        "accuracy": "nearest-neighbour accuracy",
        "precision": f"precision of the first {summary['results']}",
    }
    colours = ["0.7" if figures["significantly_worse"] else "C0" for _, figures in sets]
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        values, errors = [each[key] for _, each in sets], [each["errors"][key] for _, each in sets]
        axes.bar_label(axes.barh(range(len(sets)), values, xerr=errors, color=colours), fmt="%.3f", padding=3)
        axes.set(xlim=(0, 1.12), ylim=(len(sets) - 0.4, -0.6), xlabel=title)
        axes.set_yticks(range(len(sets)), [_shown(name) for name, _ in sets])
    figure.suptitle("Grey: significantly less accurate than all the groups together")
    return figure


def _curves(summary: dict[str, Any], x: Any, across: str, up: str, solid: str, dotted: str = "") -> Figure:
    """A panel of classes for each group and for all, and one of every set's mean."""
    groups = summary["groups"]
    count = len(groups) + 1
    down = -(-count // _PANELS_ACROSS)
    figure = Figure((4.6 * _PANELS_ACROSS, 3.8 * down), layout="constrained")
    *panels, last = (figure.add_subplot(down, _PANELS_ACROSS, i + 1) for i in range(count))
    for axes, (title, figures) in zip(panels, groups.items(), strict=True):
        marks = {figures["easiest"]: " (easiest)", figures["hardest"]: " (hardest)"}
        few, named = len(figures["classes"]) <= _COLOURS, list[tuple[Any, str]]()
        for number, (name, own) in enumerate(figures["classes"].items()):
            if own["average_precision"] is None:
                continue
            colour = f"C{number}" if few else f"C{len(named)}" if name in marks else "0.8"
            style: Any = {"color": colour, "zorder": 3 if name in marks else 2}
            (line,) = axes.plot(x, own[solid], linewidth=2.4 if name in marks else 1.1, **style)
            if few or name in marks:
                named.append((line, _shown(name) + marks.get(name, "")))
                if dotted:
                    axes.plot(x, own[dotted], ":", linewidth=1, **style)
        _finish(axes, named, title, across, up)
    others = [
        last.plot(x, each[solid], color="0.8", linewidth=0.8)[0] for each in summary["combinations"].values()
    ]
    named = [(last.plot(x, each[solid])[0], _shown(name)) for name, each in groups.items()]
    named += [(line, "other combinations") for line in others[:1]]
    _finish(last, named, "mean over all classes", across, up.partition(" (")[0])
    return figure


def _finish(axes: Any, named: list[tuple[Any, str]], title: str, across: str, up: str) -> None:
    axes.set(title=_shown(title), xlabel=across, ylabel=up, ylim=(0, 1.02))
    # The names go in afterwards, because a legend drops those that begin with an underscore.
    legend = axes.legend([line for line, _ in named], ["name"] * len(named), fontsize=8)
    for text, (_, name) in zip(legend.get_texts(), named, strict=True):
        text.set_text(name)


def _shown(name: str) -> str:
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
