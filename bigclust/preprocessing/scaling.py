"""Deciding how a dataset's columns are scaled and weighted, and what is done about missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigclust.data.feature_store import FeatureGroup
from bigclust.data.preparation import Preparation, Scaling, working_dtype
from bigclust.data.source import Source
from bigclust.engine.census import SkipLimit, name_columns
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.ingest.dataset import Dataset
from bigclust.preprocessing.options import Preprocessing
from bigclust.preprocessing.profile import Profile, ProfileColumns, Quartiles

_QUARTILE_BYTES = 64 << 20
_FEW_ROWS = 5


@dataclass(frozen=True)
class GroupScaling:
    name: str
    columns: int
    scale: str
    share: float  # of the variance


@dataclass(frozen=True)
class Scaled:
    preparation: Preparation
    groups: list[GroupScaling]
    notes: list[str]
    reads: float = 0.0


def unscaled(dataset: Dataset, options: Preprocessing) -> Preparation:
    return Preparation(
        working_dtype(dataset.source.dtype), options.metric, options.missing, names=dataset.source.names
    )


def decide_scaling(dataset: Dataset, options: Preprocessing, seed: int) -> Scaled:
    source, groups, preparation = dataset.source, dataset.groups, unscaled(dataset, options)
    scales = [options.scale or ("standard" if group.has_own_units else "none") for group in groups]
    weights = _weights(groups, options.weights or {})
    if scales == ["none"] and options.missing != "mean":
        return Scaled(preparation, [_describe(groups[0], "none", 1.0)], [])
    raw = Rows(
        source,
        replace(
            preparation, metric="euclidean", missing="keep" if options.missing == "mean" else options.missing
        ),
        keep=False,
        limit=SkipLimit(options.max_skipped),
    )
    size = min(200_000, _QUARTILE_BYTES // raw.row_bytes)
    wanted: list[Any] = [
        ProfileColumns(),
        *[Quartiles(size, source.n_rows, seed)] * (options.scale == "robust"),
    ]
    profile, *quartiles = raw.reduce("column statistics", wanted)
    notes = _column_notes(source, profile)
    offset, factor, variances = np.zeros(source.n_columns), np.ones(source.n_columns), profile.variances
    for group, scale in zip(groups, scales, strict=True):
        at = list(group.columns)
        if scale != "none":
            offset[at], spread = profile.means[at], np.sqrt(variances[at])
            if scale == "robust":
                low, offset[at], high = quartiles[0][:, at]
                spread = np.where(high > low, high - low, spread)
            factor[at] = 1 / np.where(spread > 0, spread, 1)
    totals = np.array([(variances * factor**2)[list(group.columns)].sum() for group in groups])
    shares = weights * (totals > 0) / ((weights * (totals > 0)).sum() or 1)
    for group, share, total in zip(groups, shares, totals, strict=True):
        if total > 0 and len(groups) > 1:
            factor[list(group.columns)] *= (share * totals.sum() / total) ** 0.5
    if quartiles and size < source.n_rows:
        notes.append(
            f"The quartiles are estimated from about {size:,} rows, to within {1 / size**0.5:.1%} in rank."
        )
    scaling = None if scales == ["none"] else Scaling(offset, factor)
    described = [_describe(*each) for each in zip(groups, scales, shares.tolist(), strict=True)]
    return Scaled(replace(preparation, scaling=scaling, means=profile.means), described, notes, raw.reads)


def _describe(group: FeatureGroup, scale: str, share: float) -> GroupScaling:
    return GroupScaling(group.name, len(group.columns), scale, share)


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


def _column_notes(source: Source, profile: Profile) -> list[str]:
    few = (profile.rows_behind_variance < _FEW_ROWS) & (profile.counts > 20 * _FEW_ROWS)
    findings = {
        "These columns are constant and have no effect: {}.": profile.variances == 0,
        "The variance of {} comes from a few rows. Check them, or try --scale robust.": few,
    }
    return [
        text.format(name_columns(source, np.flatnonzero(marked)))
        for text, marked in findings.items()
        if marked.any()
    ]
