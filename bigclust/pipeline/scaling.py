"""Deciding how a dataset's columns are scaled and weighted, and what is done about missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigclust.data.feature_store import FeatureGroup
from bigclust.data.preparation import Preparation, Scaling, working_dtype
from bigclust.data.source import Source
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.pipeline.dataset import Dataset
from bigclust.pipeline.options import Gaps, Space
from bigclust.pipeline.profile import Census, Profile, ProfileColumns, Quartiles, TakeCensus

_QUARTILE_BYTES = 64 << 20
_FEW_ROWS = 5


@dataclass(frozen=True)
class Scaled:
    preparation: Preparation
    groups: list[dict[str, Any]]  # each group's name, columns, scale and share of the variance
    notes: list[str]
    reads: float = 0.0


def unscaled(dataset: Dataset, space: Space, gaps: Gaps) -> Preparation:
    return Preparation(
        working_dtype(dataset.source.dtype), space.metric, gaps.missing, names=dataset.source.names
    )


def decide_scaling(dataset: Dataset, space: Space, gaps: Gaps, seed: int) -> Scaled:
    source, groups, preparation = dataset.source, dataset.groups, unscaled(dataset, space, gaps)
    scales = [space.scale or ("standard" if group.has_own_units else "none") for group in groups]
    weights = _weights(groups, space.weights or {})
    if scales == ["none"] and gaps.missing != "mean":
        return Scaled(preparation, [_describe(groups[0], "none", 1.0)], [])
    raw = Rows(
        source,
        replace(preparation, metric="euclidean", missing="keep" if gaps.missing == "mean" else gaps.missing),
        keep=False,
    )
    size = min(200_000, _QUARTILE_BYTES // raw.row_bytes)
    wanted: list[Any] = [
        TakeCensus(),
        ProfileColumns(),
        *[Quartiles(size, source.n_rows, seed)] * (space.scale == "robust"),
    ]
    census, profile, *quartiles = raw.reduce("column statistics", wanted)
    notes = _column_notes(source, profile, census, gaps)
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


def _describe(group: FeatureGroup, scale: str, share: float) -> dict[str, Any]:
    return {"name": group.name, "columns": len(group.columns), "scale": scale, "share": share}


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


def column_name(source: Source, position: int) -> str:
    return repr(source.names[position]) if source.names else f"column {position + 1}"


def _column_notes(source: Source, profile: Profile, census: Census, gaps: Gaps) -> list[str]:
    check_census(census, source, gaps)
    few = (profile.rows_behind_variance < _FEW_ROWS) & (profile.counts > 20 * _FEW_ROWS)
    findings = {
        "These columns are constant and have no effect: {}.": profile.variances == 0,
        "The variance of {} comes from a few rows. Check them, or try --scale robust.": few,
    }
    return [
        text.format(_listed(source, np.flatnonzero(marked)))
        for text, marked in findings.items()
        if marked.any()
    ]


def _listed(source: Source, positions: np.ndarray, counts: np.ndarray | None = None) -> str:
    shown = [
        column_name(source, at) + ("" if counts is None else f" ({counts[at]:,})") for at in positions[:10]
    ]
    return ", ".join(shown) + (f" and {len(positions) - 10:,} more" if len(positions) > 10 else "")


def check_census(census: Census, source: Source, gaps: Gaps) -> list[str]:
    """Stop if too many rows were skipped. Otherwise, what to tell the user."""
    worst = np.argsort(-census.faults, kind="stable")[: np.count_nonzero(census.faults)]
    cause = f"missing values in {_listed(source, worst, census.faults)}" if len(worst) else "being all zeros"
    if census.skipped > gaps.max_skipped * source.n_rows or census.skipped == source.n_rows:
        raise InputError(
            f"{census.skipped:,} of {source.n_rows:,} rows would be skipped for {cause}, and the limit is "
            f"{100 * gaps.max_skipped:g}%. Use --drop on those columns, --missing mean, or a higher "
            "--max-skipped."
        )
    if census.skipped:
        return [f"{census.skipped:,} of {source.n_rows:,} rows were set aside (cluster -1) for {cause}."]
    return [f"The column's mean stands in for {cause}."] if len(worst) else []


class Tallied:
    """Counts the skipped rows during the next read, and stops the job there if they are too many."""

    def __init__(self, rows: Rows, gaps: Gaps, least: int = 1) -> None:
        self.skipped, self.notes = 0, list[str]()

        def receive(census: Census) -> None:
            self.skipped, self.notes = census.skipped, check_census(census, rows.source, gaps)
            if (usable := rows.n_rows - census.skipped) < least:
                raise InputError(f"Cannot make {least:,} clusters from {usable:,} usable rows. Lower k.")

        rows.on_next_read(TakeCensus(), receive)
