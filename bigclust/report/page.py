"""`report.html`. Its size depends on the clusters and classes, up to a limit, and not on the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust import __version__
from bigclust.causes.sample import ContextSample
from bigclust.classes.summary import Classification, Example
from bigclust.images.views import data_url
from bigclust.methods.auto.levels import by_size
from bigclust.methods.auto.tree import branches
from bigclust.report import findings, plots
from bigclust.report.kinds import Kind, classes_of, kinds_of
from bigclust.report.maps import Shown, map_of, places_of
from bigclust.report.markup import environment
from bigclust.report.traits import plain_traits
from bigclust.runs.summaries.run_summary import FolderSummary, PredictionSummary, RunSummary
from bigclust.validity.indices import INDICES, Index
from bigclust.validity.score import Score

__all__ = ["Shown", "render"]

_MOST_CLUSTERS, _MOST_BRANCHES, _MOST_SERIOUS = 2000, 60, 18


def render(
    summary: FolderSummary,
    shown: Shown,
    context: ContextSample | None,
    arrays: Mapping[str, np.ndarray],
    thumbnails: Mapping[str, bytes],
) -> str:
    """The page of a run or a prediction. `arrays` are the model's, and `thumbnails` the examples' JPEGs."""
    run = summary if isinstance(summary, RunSummary) else None
    kinds, classes, results = kinds_of(summary)[:_MOST_CLUSTERS], classes_of(summary), summary.classification
    held = results.held_out if results else None
    cards = [kind.cluster for kind in kinds if kind.cluster is not None]
    template = environment().get_template("report.html")
    return template.render(
        summary=summary,
        run=run,
        prediction=summary if isinstance(summary, PredictionSummary) else None,
        usable=max(1, summary.rows - summary.rows_skipped),
        findings=findings.findings_of(summary),
        kinds=kinds,
        by_cluster=dict(zip(cards, kinds, strict=True)),
        classes=classes,
        by_class={kind.name: kind for kind in classes},
        leads=[cause for cause in summary.causes if cause.same_as_cluster is None],
        arrivals=[kind for kind in kinds if kind.course in ("new", "rising")],
        serious_rows=_most_serious_rows([*kinds, *classes], results),
        separation={line.cluster: line for line in run.separation} if run else {},
        results=results,
        held=held,
        baselines=findings.named_baselines(held.baselines) if held else {},
        mix_ups=_mix_ups(results) if results else {},
        curve=plots.precision_recall(held.serious) if held and held.serious else None,
        indices=_indices(run) if run else [],
        tree=_tree(run, arrays) if run else None,
        map=map_of(shown) if len(shown.values) else None,
        places=places_of(context, cards) if context and len(context.rows) else None,
        has_context=bool(context and context.columns),
        pictures={file: data_url(jpeg) for file, jpeg in thumbnails.items()},
        unfamiliar={profile.cluster: profile.unfamiliar for profile in summary.profiles},
        plain_traits=plain_traits,
        bars=plots.bars,
        ink=plots.INK,
        limits=findings,
        version=__version__,
    )


def _most_serious_rows(kinds: Sequence[Kind], results: Classification | None) -> list[Example]:
    """Class by class in turn, so that a common serious class does not crowd out a rare one."""
    serious = {line.class_ for line in results.classes if line.serious} if results else set()
    examples = {each.row: each for kind in kinds for own in kind.examples.values() for each in own}
    ordered = sorted(examples.values(), key=lambda each: -(each.seriousness or 0))
    turns = [
        (turn, each)
        for name in sorted(serious)
        for turn, each in enumerate(each for each in ordered if each.predicted_class == name)
    ]
    return [each for _, each in sorted(turns, key=lambda pair: pair[0])[:_MOST_SERIOUS]]


def _mix_ups(results: Classification) -> dict[str, list[tuple[str, int]]]:
    """For each class, all that its held-out rows were wrongly taken for, the commonest first."""
    if not (held := results.held_out):
        return {}
    names = [*(line.class_ for line in held.classes), "unknown"]
    return {
        names[true]: [
            (names[at], line[at])
            for at in np.argsort(np.negative(line), kind="stable")[: np.count_nonzero(line)]
            if at != true
        ]
        for true, line in enumerate(held.confusion)
    }


@dataclass(frozen=True)
class _IndexLine:
    name: str
    index: Index | None  # None for a method's own figure
    score: Score
    plot: plots.Plot | None


def _indices(run: RunSummary) -> list[_IndexLine]:
    ks = [line.k for line in run.sweep]
    return [
        _IndexLine(
            name,
            INDICES.get(name),
            score,
            plots.by_k(ks, [line.indices[name] for line in run.sweep], run.k) if len(ks) > 1 else None,
        )
        for name, score in run.indices.items()
    ]


def _tree(run: RunSummary, arrays: Mapping[str, np.ndarray]) -> plots.Plot | None:
    sizes = {line.cluster: line.size for line in run.clusters if line.size}
    if "linkage" not in arrays or len(sizes) < 2 or len(arrays["linkage"]) + 1 < len(sizes):
        return None
    linkage, weights, clusters = arrays["linkage"], arrays["leaf_sizes"], arrays["clusters"]
    leaves_are_points = "leaf_means" in arrays or ("rows" in arrays and len(clusters) == len(weights))
    if not leaves_are_points:  # Such a tree's clusters are numbered by size.
        clusters = branches(linkage, len(sizes))
        clusters = by_size(clusters, weights)[clusters]
    largest = sorted(sizes, key=lambda cluster: -sizes[cluster])[:_MOST_BRANCHES]
    leaves = {int(np.where(clusters == c, weights, -1).argmax()): c for c in largest if (clusters == c).any()}
    return plots.dendrogram(linkage, leaves, sizes)
