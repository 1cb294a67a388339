"""`bigclust.sweep`: every k shares each read, the coreset and the sampled rows."""

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from bigclust.data.inputs import open_column, open_rows_input
from bigclust.data.model import Model
from bigclust.data.preparation import Preparation, working_dtype
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.errors import ClusteringWarning, InputError, whole_number
from bigclust.kmeans.fit import check_k
from bigclust.kmeans.fuzzy import Fuzziness, FuzzyCentres, MeasureFuzziness
from bigclust.kmeans.outcome import Clustering, Inertia, Outcome
from bigclust.methods import method_named
from bigclust.methods.auto.levels import levels_of
from bigclust.methods.hierarchy.gather import on_a_worker
from bigclust.methods.method import labellings_of
from bigclust.selection.choice import Choice, choose, with_a_voter
from bigclust.selection.separation import draw_for_separation, separation_of
from bigclust.selection.structure import count_groups, draw_for_verdict, structure_notes
from bigclust.selection.summary import Separation, SweepLine, SweepSummary
from bigclust.validity.evaluate import index_options, score_labellings, truth_of
from bigclust.validity.indices import chosen_indices
from bigclust.validity.moments import MeasureMoments, Moments
from bigclust.validity.score import Scores, exactly, undefined
from bigclust.validity.validation import IndexOptions, Validation

if TYPE_CHECKING:
    import pandas

MOST_VALUES_OF_K = 256  # A block holds a label for each row and k.
_BY_VALLEYS = "the level at which a valley in the density parts every two clusters"


@dataclass(frozen=True)
class Sweep:
    fitted: dict[int, Model]
    scores: dict[int, Scores]
    choice: Choice
    levels: list[int]
    has_structure: bool | None
    separation: list[Separation]

    @property
    def best_k(self) -> int:
        return self.choice.k

    @property
    def runners_up(self) -> tuple[int, ...]:
        return self.choice.runners_up

    @property
    def notes(self) -> tuple[str, ...]:
        return self.choice.notes

    @cached_property
    def models(self) -> dict[int, Any]:
        """A fitted estimator for each k."""
        from bigclust.estimators.loading import estimator_for

        return {k: estimator_for(model) for k, model in self.fitted.items()}

    def summary(self) -> SweepSummary:
        lines = {
            k: SweepLine(k=k, inertia=self.fitted[k].inertia, indices=own.indices)
            for k, own in self.scores.items()
        }
        return SweepSummary(
            **vars(lines[self.best_k]),
            runners_up=self.runners_up,
            rule=self.choice.rule,
            sweep=list(lines.values()),
            clusters=self.scores[self.best_k].cluster_lines(),
            notes=list(self.notes),
            levels=self.levels,
            has_structure=self.has_structure,
            separation=self.separation,
        )

    def to_frame(self) -> "pandas.DataFrame":
        """The inertia and the indices' values, by k."""
        import pandas

        lines = {
            k: {"inertia": self.fitted[k].inertia} | {n: s.value for n, s in own.items()}
            for k, own in self.scores.items()
        }
        return pandas.DataFrame.from_dict(lines, orient="index").rename_axis("k")

    def __repr__(self) -> str:
        return "\n".join(
            [
                self.to_frame().to_string(),
                f"Best k: {self.best_k}; runners-up: {list(self.runners_up)}",
                *self.notes,
            ]
        )

    def _repr_html_(self) -> str:
        return resolve_name("bigclust.report.notebook:html_of")(self)  # by name, as it is a higher layer


def sweep(
    X: Any,
    k: int | Iterable[int] = range(2, 21),
    *,
    method: str = "kmeans",
    indices: str | Iterable[str] | None = None,
    truth: Any = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    exact: bool | None = None,
    n_neighbors: int = 10,
    precision: float | Mapping[str, float] | None = None,
    random_state: int = 0,
    **method_options: Any,
) -> Sweep:
    """Cluster X for each k, score each clustering, and choose. Weights shape the fit, not the indices.

    The method "fuzzy" takes the fuzzifier `m`, and "single" takes `min_cluster_size`.
    """
    fit = method_named(method).with_options(exact, **method_options)
    source, columns = open_rows_input(X, sample_weight)
    if truth is not None:
        columns["truth"] = open_column(truth, source.n_rows, "truth")
    names = chosen_indices(indices, truth is not None)
    options = index_options(exact, n_neighbors, random_state, precision)
    rows = Rows(source, Preparation(working_dtype(source.dtype), metric, names=source.names), columns)
    models = fit(rows, possible(values_of_k(k), source.n_rows), random_state)
    result, _ = judge(rows, models, names, options)
    for note in result.notes:
        warnings.warn(note, ClusteringWarning, stacklevel=2)
    return result


def values_of_k(k: int | str | Iterable[int]) -> list[int]:
    """From a number, numbers, or text such as "8", "2:20" and "4,8,16"."""
    values: Any = _parsed(k) if isinstance(k, str) else k if isinstance(k, Iterable) else [k]
    first = [value for _, value in zip(range(MOST_VALUES_OF_K + 1), values, strict=False)]
    if not 1 <= len(first) <= MOST_VALUES_OF_K:
        raise InputError(
            f"k is {k!r}. Give from 1 to {MOST_VALUES_OF_K} values, the smaller end of a range first."
        )
    ks = sorted({whole_number("k", value, 1) for value in first})
    check_k(ks[-1], ks[-1])
    return ks


def _parsed(text: str) -> Iterable[int]:
    try:
        ends = [[int(end) for end in part.split(":", 1)] for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"k is {text!r}. Give a number like 8, a range like 2:20, or a list like 4,8,16."
        ) from None
    return (k for part in ends for k in range(part[0], part[-1] + 1))


def possible(ks: Sequence[int], n_rows: int) -> list[int]:
    """A range may reach past the number of rows, but not lie wholly beyond it."""
    check_k(min(ks, default=1), n_rows)
    return [k for k in ks if k <= n_rows]


def judge(
    rows: Rows,
    models: Sequence[Model],
    indices: Sequence[str],
    options: IndexOptions,
    alongside: Sequence[Statistic[Any]] = (),
) -> tuple[Sweep, list[Any]]:
    """Measure the models' inertia, score them, and choose. Those `alongside` share the first read."""
    labellings, seed, first = labellings_of(models, rows.dtype), options.seed, models[0]
    ks, is_tree = [len(model.centres) for model in models], method_named(first.method).chooses_k
    groups = first.settings["chosen_k"] if is_tree else None
    settled = groups if groups in ks else ks[0] if len(ks) == 1 else None  # a k that needs no vote
    validation = Validation(rows, labellings, _moments(rows, models, labellings), truth_of(rows), options)
    weighted = [Inertia(each, rows.metric) for each in labellings if "weight" in rows.columns]
    fuzzy = [MeasureFuzziness(each) for each in labellings if isinstance(each, FuzzyCentres)]
    draws: list[Statistic[Any]] = []
    if is_tree and settled:
        draws = [draw_for_separation(validation, ks.index(settled))]
    elif not settled and not is_tree:
        draws = [draw_for_verdict(rows, max(ks), seed)]
    wanted: list[Sequence[Any]] = [weighted, fuzzy, alongside]
    found, held = score_labellings(
        validation, indices if settled else with_a_voter(indices), [*itertools.chain(*wanted), *draws]
    )
    results = iter(held)
    outcomes, fuzziness, others = (rows.executor.fetch([next(results) for _ in each]) for each in wanted)
    outcomes = outcomes or _outcomes(validation, labellings)

    fitted = {k: replace(m, inertia=o.inertia) for k, m, o in zip(ks, models, outcomes, strict=True)}
    scores = dict(zip(ks, found, strict=True))
    choice = Choice(groups, rule=_BY_VALLEYS) if groups in fitted else choose(scores)
    for k, own in zip(ks, fuzziness, strict=False):
        fitted[k], scores[k] = _with_fuzziness(fitted[k], scores[k], own)
    best, at = fitted[choice.k], ks.index(choice.k)
    notes = [*best.settings.get("notes", ()), *choice.notes, *filter(None, [outcomes[at].complaint()])]
    separation = []
    if is_tree:
        (sample,) = results if draws else rows.hold("separation", [draw_for_separation(validation, at)])
        separation = separation_of(rows, best, sample)
    elif choice.runners_up:
        groups = on_a_worker(rows, "seeking valleys", count_groups, next(results), seed)
    if groups:
        notes += structure_notes(groups, choice.k, is_tree)
    sweep = Sweep(
        dict(sorted(fitted.items())),
        dict(sorted(scores.items())),
        replace(choice, notes=tuple(notes)),
        levels_of(best) if is_tree else sorted(ks),
        None if groups is None else groups > 1,
        separation,
    )
    return sweep, others


def _moments(rows: Rows, models: Sequence[Model], labellings: Sequence[Clustering]) -> list[Moments]:
    """From a read, unless the fit has measured its leaves. Their means are precise enough for float32."""
    if method_named(models[0].method).chooses_k and rows.dtype == np.float32 and "weight" not in rows.columns:
        parts = ("clusters", "leaf_sizes", "leaf_means")
        return [Moments.of_parts(*(model.arrays[name] for name in parts)) for model in models]
    return rows.reduce("cluster means", [MeasureMoments(labellings)])[0]


def _outcomes(validation: Validation, labellings: Sequence[Clustering]) -> list[Outcome]:
    """Without weights, the squares about a centre are those about the mean, plus the mean's own."""
    outcomes, factor = [], 0.5 if validation.rows.metric == "cosine" else 1.0
    for labelling, moments, spread in zip(labellings, validation.moments, validation.spreads, strict=True):
        squares = spread.squares + moments.sizes * moments.squares_of_centres(labelling.points)
        outcomes.append(Outcome(factor * float(squares.sum()), moments.sizes.astype(float)))
    return outcomes


def _with_fuzziness(model: Model, scores: Scores, found: Fuzziness) -> tuple[Model, Scores]:
    own = {
        "partition_coefficient": exactly(found.partition_coefficient, f"with m = {model.settings['m']:g}"),
        "xie_beni": exactly(found.xie_beni) if len(model.centres) > 1 else undefined("there is one cluster"),
    }
    settings = model.settings | found.figures() | {"notes": [found.complaint] if found.complaint else []}
    return replace(model, settings=settings), replace(scores, indices=scores.indices | own)
