"""Deciding how a dataset's columns are scaled and weighted, and what is done about missing values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.feature_store import FeatureGroup
from bigclust.data.preparation import Preparation, working_dtype
from bigclust.data.scaling import Scaling, Tails
from bigclust.data.source import Source
from bigclust.engine.missingness import SkipLimit, name_columns
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.ingest.dataset import Dataset
from bigclust.preprocessing.options import Preprocessing
from bigclust.preprocessing.profile import PowerSums, Survey, SurveyColumns
from bigclust.preprocessing.tails import find_tails, present, spread_of
from bigclust.preprocessing.whitening import WIDE, find_whitening
from bigclust.text import listed

_WHITENED = ("embedding", "auto")  # a kind of group, and its scale
_SAMPLE_ROWS = {"auto": 50_000, "robust": 200_000}  # They give a quantile to 0.5% and 0.2% in rank.
_SAMPLE_BYTES = 64 << 20
_LEAST_VARIANCE = 1e-300
_FEW_ROWS = 5
_MOST_CONSTANTS_NAMED = 20  # More are the empty bins of descriptors, whose names tell nobody anything.


@dataclass(frozen=True)
class GroupScaling:
    name: str
    columns: int
    scale: str
    share: float  # of the variance
    log: list[str] | None = None  # the columns whose logarithms were taken
    asinh: list[str] | None = None  # those whose tails were pulled in on both sides


@dataclass(frozen=True)
class Scaled:
    preparation: Preparation
    groups: list[GroupScaling]
    notes: list[str]
    reads: float = 0.0
    sample: np.ndarray | None = None  # uniform, and not yet scaled


def unscaled(dataset: Dataset, options: Preprocessing) -> Preparation:
    return Preparation(
        working_dtype(dataset.source.dtype), options.metric, options.missing, names=dataset.source.names
    )


def scales_of(
    groups: Sequence[FeatureGroup], options: Preprocessing, tame_matrices: bool = False, whiten: bool = True
) -> list[str]:
    """Each group's scale. Without `--scale`, a bare matrix is scaled only to `tame_matrices`, and a wide
    embedding only to `whiten` it, and not under the cosine metric, which asks for its own directions."""

    def scale_of(group: FeatureGroup) -> str:
        if group.kind != "embedding":
            return options.scale or ("auto" if group.has_own_units or tame_matrices else "none")
        scale = options.scale or ("auto" if whiten and options.metric != "cosine" else "none")
        return "none" if scale == "auto" and len(group.columns) < WIDE else scale

    return [scale_of(group) for group in groups]


def needs_a_read(scales: Sequence[str], options: Preprocessing) -> bool:
    return list(scales) != ["none"] or options.missing == "mean"


def survey_for(
    dataset: Dataset, options: Preprocessing, seed: int, tame_matrices: bool = False, whiten: bool = True
) -> list[SurveyColumns]:
    """The statistic that `decide_scaling` needs, if any. Opening the data can take it in its own read."""
    scales, source = scales_of(dataset.groups, options, tame_matrices, whiten), dataset.source
    if not needs_a_read(scales, options):
        return []
    missing = "keep" if options.missing == "mean" else options.missing
    as_stored = replace(unscaled(dataset, options), metric="euclidean", missing=missing)
    row_bytes = source.n_columns * as_stored.dtype.itemsize
    size = min(max(_SAMPLE_ROWS.get(scale, 0) for scale in scales), _SAMPLE_BYTES // row_bytes)
    return [SurveyColumns(as_stored, size / source.n_rows, seed)]


def _surveyed(dataset: Dataset, statistic: SurveyColumns) -> tuple[Survey, float]:
    """And the reads that it took: none, if opening the data has seen these very columns."""
    source, results = dataset.surveyed or (None, [])
    if source is dataset.source and results and results[0]:
        return results[0], 0.0
    rows = Rows(dataset.source, None, keep=False)
    return rows.reduce("column statistics", [replace(statistic, strict=True)])[0], rows.reads


def decide_scaling(
    dataset: Dataset, options: Preprocessing, seed: int, tame_matrices: bool = False, whiten: bool = True
) -> Scaled:
    """In at most one read. The last two arguments are those of `scales_of`."""
    source, groups, preparation = dataset.source, dataset.groups, unscaled(dataset, options)
    scales = scales_of(groups, options, tame_matrices, whiten)
    weights = _weights(groups, options.weights or {})
    if not (wanted := survey_for(dataset, options, seed, tame_matrices, whiten)):
        return Scaled(preparation, [GroupScaling(groups[0].name, len(groups[0].columns), "none", 1.0)], [])
    survey, reads = _surveyed(dataset, *wanted)
    SkipLimit(options.max_skipped).check(survey.missingness, source)
    profile, sample, size = survey.sums, survey.sample, round(wanted[0].rate * source.n_rows)

    if (tiny := (profile.variances < _LEAST_VARIANCE) & (profile.powers[1] != 0)).any():
        raise InputError(
            f"The values of {name_columns(source, np.flatnonzero(tiny))} differ by so little that their "
            "squares vanish. Store them in larger units, or use --drop."
        )
    scaling, variances = _by_group(groups, scales, profile, sample)
    totals = np.array([variances[list(group.columns)].sum() for group in groups])
    shares = weights * (totals > 0) / ((weights * (totals > 0)).sum() or 1)
    for group, share, total in zip(groups, shares, totals, strict=True):
        if total > 0 and len(groups) > 1:
            scaling.factor[list(group.columns)] *= (share * totals.sum() / total) ** 0.5
    if scaling.whitening and len(normalised := scaling.whitening.normalised):
        scaling.whitening.length[:] *= scaling.factor[normalised[0]]

    notes = _column_notes(dataset, profile, scaling.tails)
    if scaling.whitening:
        names = [g.name for g, scale in zip(groups, scales, strict=True) if (g.kind, scale) == _WHITENED]
        notes.append(
            f"The strongest patterns in {listed(names)} are evened out (half whitened), so that none "
            "drowns the others."
        )
    if "robust" in scales and size < source.n_rows:
        notes.append(
            f"The quartiles are estimated from about {size:,} rows, to within {1 / size**0.5:.1%} in rank."
        )
    described = [
        GroupScaling(group.name, len(group.columns), scale, share, **_tamed(source, scaling.tails, group))
        for group, scale, share in zip(groups, scales, shares.tolist(), strict=True)
    ]
    preparation = replace(preparation, scaling=None if scales == ["none"] else scaling, means=profile.means)
    return Scaled(preparation, described, notes, reads, sample if size and tame_matrices else None)


def _by_group(
    groups: Sequence[FeatureGroup], scales: Sequence[str], profile: PowerSums, sample: np.ndarray
) -> tuple[Scaling, np.ndarray]:
    """The scaling before the groups are weighted, and the variances that it leaves."""
    by_scale, embeddings = defaultdict[str, list[int]](list), []
    for group, scale in zip(groups, scales, strict=True):
        if (group.kind, scale) == _WHITENED:
            embeddings.append(list(group.columns))
        else:
            by_scale[scale] += group.columns
    scaling, variances = _by_column(by_scale, profile, sample)
    if not embeddings:
        return scaling, variances
    whitening, whitened = find_whitening(sample - profile.means.astype(sample.dtype), embeddings)
    for columns in embeddings:
        scaling.factor[columns] = 1
        variances[columns] = (whitened if whitening else profile.variances)[columns]
    return replace(scaling, whitening=whitening), variances


def _by_column(
    by_scale: Mapping[str, list[int]], profile: PowerSums, sample: np.ndarray
) -> tuple[Scaling, np.ndarray]:
    """The scaling of each column on its own, and the variances that it leaves."""
    offset, spread, variances = profile.means, np.sqrt(profile.variances), profile.variances
    tails = find_tails(sample, by_scale["auto"], spread)
    if tails:
        sample = tails.apply(sample)
        for at in tails.columns:
            values = present(sample[:, at])
            offset[at], spread[at], variances[at] = values.mean(), values.std(), values.var()
    for at in by_scale["auto"]:
        if len(values := present(sample[:, at])):
            spread[at] = spread_of(values, spread[at])
    for at in by_scale["robust"]:
        if len(values := present(sample[:, at])):
            low, offset[at], high = np.quantile(values, [0.25, 0.5, 0.75])
            spread[at] = high - low or spread[at]
    offset[by_scale["none"]], spread[by_scale["none"]] = 0, 1
    factor = 1 / np.where(spread > 0, spread, 1)
    return Scaling(offset, factor, tails), variances * factor**2


def _tamed(source: Source, tails: Tails | None, group: FeatureGroup) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for at, is_log in zip(tails.columns, tails.are_logs, strict=True) if tails else ():
        if at in group.columns:
            name = source.names[at] if source.names else f"column {at + 1}"
            found.setdefault("log" if is_log else "asinh", []).append(name)
    return found


def _weights(groups: Sequence[FeatureGroup], given: Mapping[str, float]) -> np.ndarray:
    names = [group.name for group in groups]
    if given and len(names) == 1:
        raise InputError(
            f"--weights shares the variance among feature groups, and there is only {names[0]!r}. "
            "Name others with --group NAME=COLUMNS, or omit it."
        )
    for name, weight in given.items():
        if name not in names or not 0 < weight < np.inf:
            raise InputError(f"--weights has {name}={weight}. Give a number above 0 for any of {names}.")
    return np.array([given.get(name, 1.0) for name in names])


def _column_notes(dataset: Dataset, profile: PowerSums, tails: Tails | None) -> list[str]:
    source = dataset.source
    few = (profile.rows_behind_variance < _FEW_ROWS) & (profile.counts > 20 * _FEW_ROWS)
    # Nobody can check one column of an embedding.
    few[[at for group in dataset.groups if group.kind == "embedding" for at in group.columns]] = False
    logs, both_sides = np.zeros((2, source.n_columns), bool)
    if tails:
        logs[tails.columns], both_sides[tails.columns] = tails.are_logs, ~tails.are_logs
        few[tails.columns] = False
    is_constant = profile.variances == 0
    are_many = is_constant.sum() > _MOST_CONSTANTS_NAMED
    findings = {
        "These columns are skewed, so their logarithms are used: {}.": logs,
        "These columns have heavy tails, which are pulled in by asinh: {}.": both_sides,
        "These columns are constant and have no effect: {}.": is_constant & ~are_many,
        "The variance of {} comes from a few rows. Check them, or try --scale robust.": few,
    }
    notes = [
        text.format(name_columns(source, np.flatnonzero(marked)))
        for text, marked in findings.items()
        if marked.any()
    ]
    if are_many:
        notes.append(f"{is_constant.sum():,} columns are constant and have no effect.")
    return notes
