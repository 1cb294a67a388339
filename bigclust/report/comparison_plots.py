"""A comparison's figures as SVG files, in which the names of classes and groups stay plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bigclust.report.markup import environment
from bigclust.report.plots import NO_COLOUR, PALETTE, Axis, Plot, colour
from bigclust.retrieval.curves import LEVELS, RESULTS, ROUNDS
from bigclust.retrieval.figures import Figures, SetFigures

_COLOURS = 10  # More classes than the palette's strong colours cannot be told apart.
_PANELS_ACROSS = 2
_LONGEST_NAME = 32  # characters that fit beside a plot
_WIDTH, _HEIGHT, _NAMES_WIDTH, _LINE = 400, 300, 270, 20  # pixels

Curve = Callable[[Figures], Sequence[float]]


@dataclass
class _Panel:
    title: str
    plot: Plot
    legend: list[tuple[str, str]] = field(default_factory=list)  # each line's name and colour


def draw(groups: Mapping[str, SetFigures], combinations: Mapping[str, SetFigures]) -> dict[str, bytes]:
    """Each file's name and content."""
    recalls = Axis(0, 1, 56, _WIDTH - 10, "recall", 5), np.arange(1, LEVELS + 1) / LEVELS
    rounds = Axis(0, ROUNDS, 56, _WIDTH - 10, f"rounds of {RESULTS} results", 5), np.arange(1, ROUNDS + 1)
    return {
        "accuracy.svg": _bars({**groups, **combinations}),
        "precision_recall.svg": _curves(
            groups, combinations, *recalls, "precision", lambda own: own.precision_at_recall
        ),
        "feedback.svg": _curves(
            groups,
            combinations,
            *rounds,
            "recall",
            lambda own: own.recall,
            lambda own: own.recall_without_feedback,
        ),
    }


def _bars(sets: Mapping[str, SetFigures]) -> bytes:
    names = sorted(sets, key=lambda name: len(sets[name].groups))
    titles = {"accuracy": "nearest-neighbour accuracy", "precision": f"precision of the first {RESULTS}"}
    bottom, panels = _LINE * len(names), []
    for figure, title in titles.items():
        x, y = Axis(0, 1, 10, _WIDTH - 10, title, 5), Axis(0, len(names), bottom, 0)
        panel = _Panel("", Plot(_WIDTH, bottom + 44, x, y))
        for line, name in enumerate(names):
            own, height = sets[name], len(names) - line - 0.5
            value, error = getattr(own, figure), getattr(own.errors, figure)
            shade = NO_COLOUR if own.significantly_worse else PALETTE[0]
            panel.plot.lines([[0, value]], height, shade, 0.7 * _LINE, "flat")
            panel.plot.lines([[value - error, min(1, value + error)]], height, "black", 1.5, "flat")
            panel.legend.append((f"{value:.3f} {_shown(name)}", shade))
        panels.append(panel)
    return _sheet("Grey: significantly less accurate than all the groups together", panels)


def _curves(
    groups: Mapping[str, SetFigures],
    combinations: Mapping[str, SetFigures],
    x: Axis,
    xs: np.ndarray,
    measure: str,
    solid: Curve,
    dotted: Curve | None = None,
) -> bytes:
    """A panel of classes for each group and for all, and one of every set's mean."""

    def blank(title: str) -> _Panel:
        return _Panel(_shown(title), Plot(_WIDTH, _HEIGHT, x, Axis(0, 1, _HEIGHT - 44, 8, measure, 5)))

    panels = []
    for title, figures in groups.items():
        panels.append(panel := blank(title))
        marks = {figures.easiest: " (easiest)", figures.hardest: " (hardest)"}
        classes = {name: own for name, own in figures.classes.items() if own.rows > 1}
        named = [name for name in classes if len(classes) <= _COLOURS or name in marks]
        for name in classes:
            if name not in named:
                panel.plot.lines([xs], [solid(classes[name])], NO_COLOUR, 1)
        for number, name in enumerate(named):
            panel.plot.lines([xs], [solid(classes[name])], colour(number), 3 if name in marks else 1.4)
            if dotted:
                panel.plot.lines([xs], [dotted(classes[name])], colour(number), kind="dotted")
            panel.legend.append((_shown(name) + marks.get(name, ""), colour(number)))
    panels.append(means := blank("mean over all classes"))
    if combinations:
        means.plot.lines([xs], [solid(own) for own in combinations.values()], NO_COLOUR, 1)
        means.legend.append(("other combinations", NO_COLOUR))
    for number, (name, own) in enumerate(groups.items()):
        means.plot.lines([xs], [solid(own)], colour(number), 2)
        means.legend.append((_shown(name), colour(number)))
    return _sheet("Dotted: without feedback" if dotted else "Precision against recall", panels)


def _sheet(title: str, panels: Sequence[_Panel]) -> bytes:
    """The panels in a grid, each with its legend on the right."""
    height = 2 * _LINE + max(max(panel.plot.height, _LINE * len(panel.legend)) for panel in panels)
    template = environment().get_template("comparison.svg")
    return template.render(
        title=title,
        panels=panels,
        across=_PANELS_ACROSS,
        width=_WIDTH + _NAMES_WIDTH,
        height=height,
        line=_LINE,
    ).encode()


def _shown(name: str) -> str:
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
