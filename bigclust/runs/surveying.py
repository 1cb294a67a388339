"""A run's last read: it writes the rows, and gathers the ballots, examples and breakdowns on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigclust.causes.breakdown import MOST_VALUES, Breakdown
from bigclust.classes.holdout import YARDSTICK_ROWS
from bigclust.classes.options import ClassOptions
from bigclust.classes.picks import Picks, united
from bigclust.classes.serious import check_serious
from bigclust.classes.subclusters import Subclusters
from bigclust.classes.survey import CountBallots, Headcount, Sampled, Survey
from bigclust.classes.traits import far_groups, traits
from bigclust.data.feature_store import FeatureStore, column_named, is_feature_store
from bigclust.data.source import Stored, is_path
from bigclust.engine.output import WriteRows
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.outcome import Clustering
from bigclust.retrieval.lookup import entries_at
from bigclust.runs.evidence import Evidence
from bigclust.runs.rows_store import write_clusters
from bigclust.validity.evaluate import truth_of

_EXAMPLES, _MOST_EXAMPLES, _FARTHEST = 3, 6000, 400
_COLUMNS = {"subcluster": np.int32, "unfamiliar": bool, "lot": np.uint8, "known_class": np.int32}


@dataclass(frozen=True, kw_only=True, eq=False)
class Voting(ClassOptions):
    def keeping_its_column(self, reading: Reading, data: Any) -> Reading:
        """The column that groups the held-out rows is text, and no feature."""
        by = [reading.by] if isinstance(reading.by, str) else list(reading.by)
        if self.holdout_by is None:
            return reading
        if is_path(data) and is_feature_store(data):
            store = FeatureStore.open(data)
            if not reading.given() - {"truth"} and column_named(store.layout.kept, self.holdout_by):
                return reading
            by = by or list(store.roles.by)
        return replace(reading, by=(*by, self.holdout_by))

    def truth(self, rows: Rows) -> Any:
        """The known classes as a labelling, or None if no row has one."""
        if not (classes := class_names(truth := truth_of(rows))):
            return None
        check_serious(self.serious, classes)
        return truth

    def column(self, dataset: Dataset) -> Stored | None:
        if self.holdout_by is None:
            return None
        store = dataset.store
        # The option may have named the column by its position, and it was then the last of `by`.
        name = store and (column_named(store.layout.kept, self.holdout_by) or "".join(store.roles.by[-1:]))
        if not store or not name or "," in self.holdout_by.replace(name, ""):
            raise InputError(f"--holdout-by is {self.holdout_by!r}. Name one column of a table.")
        return dataset.text(store.kept[name])


def column_names(rows: Rows) -> Sequence[str]:
    return rows.source.names or [f"column {at + 1}" for at in range(rows.n_columns)]


def survey_of(rows: Rows, labelling: Clustering, subclusters: Subclusters, **more: Any) -> Survey:
    subclusters = replace(subclusters, centres=subclusters.centres.astype(rows.dtype))
    return Survey(
        labelling, Centres.at(labelling.points.astype(rows.dtype)), subclusters, rows.metric, **more
    )


def writers(
    group: zarr.Group, rows: Rows, dataset: Dataset, survey: Survey, names: Sequence[str]
) -> list[Any]:
    """The statistics that fill rows.zarr, with these columns beside the cluster, the distance and the id."""
    columns = {name: _COLUMNS[name] for name in names}
    return [
        write_clusters(group, rows, dataset, survey.labelling),
        WriteRows(group, rows.n_rows, columns, partial(survey.entries, names)),
    ]


def write_and_survey(
    group: zarr.Group, rows: Rows, dataset: Dataset, survey: Survey, rate: float
) -> tuple[Evidence, dict[str, Any]]:
    """Also returns the summary's `profiles`, `far_groups`, `unfamiliar` and `notes`."""
    store, k = dataset.store, survey.labelling.n_clusters
    by = {name: dataset.text(store.kept[name]) for name in store.roles.by} if store else {}
    examples = survey.examples(max(1, min(_EXAMPLES, _MOST_EXAMPLES // k)))
    wanted: dict[Any, Any] = {
        "sample": Sampled(survey, rate),
        "headcount": Headcount(survey),
        "ballots": CountBallots(survey),
        "farthest": survey.farthest(_FARTHEST),
        **({"labelled": survey.labelled(YARDSTICK_ROWS)} if survey.truth else {}),
        **examples,
        **{("by", name): Breakdown(survey.labelling, column) for name, column in by.items()},
    }
    writing = writers(group, rows, dataset, survey, list(_COLUMNS)[: 4 if survey.truth else 3])
    found = dict(zip(wanted, rows.reduce("writing rows", [*wanted.values(), *writing]), strict=False))
    sample, drawn = found["sample"], united([found[name] for name in ("sample", "labelled") if name in found])
    far = far_groups(found["farthest"], sample, survey.centres.points)
    kept = united([drawn, *(found[kind] for kind in examples), *(picks for picks, _ in far)])
    has_images = store is not None and "unreadable" in store.kept and "file" in store.kept
    evidence = Evidence(
        survey.subclusters,
        kept,
        found["ballots"],
        found["headcount"][0],
        np.isin(kept.rows, sample.rows),
        np.isin(kept.rows, drawn.rows),
        entries_at(dataset.ids[1], kept.rows) if dataset.ids else kept.rows,
        entries_at(dataset.text(store.kept["file"]), kept.rows) if store and has_images else np.zeros(0),
        np.array(class_names(survey.truth), object),
    )
    sizes, unfamiliar = (
        np.bincount(survey.subclusters.levels[0], line).astype(int) for line in found["headcount"]
    )
    assert rows.preparation
    apart = traits(survey.centres.points, sizes, sample.values, rows.preparation, column_names(rows))
    tables = {name: found["by", name] for name in by if found["by", name] is not None}
    shown = {kind: _by_cluster(_listed(evidence, found[kind]), found[kind].clusters, k) for kind in examples}
    profiles = [
        {
            "cluster": cluster,
            "unfamiliar": unfamiliar[cluster],
            "traits": apart[cluster],
            "examples": {kind: own[cluster] for kind, own in shown.items()},
            "by": {name: table[cluster] for name, table in tables.items()},
        }
        for cluster in np.flatnonzero(sizes)
    ]
    groups = [
        {
            "size": len(picks),
            "gap": gap,
            "cluster": np.bincount(picks.clusters).argmax(),
            "members": _listed(evidence, picks),
        }
        for picks, gap in far
    ]
    notes = [
        f"{name!r} has over {MOST_VALUES:,} values, so the clusters are not broken down by it."
        for name in by
        if name not in tables
    ]
    return evidence, {
        "profiles": profiles,
        "far_groups": groups,
        "unfamiliar": unfamiliar.sum(),
        "notes": notes,
    }


def _listed(evidence: Evidence, picks: Picks) -> list[dict[str, Any]]:
    places = np.searchsorted(evidence.kept.rows, picks.rows)
    return [
        {"id": str(evidence.ids[at]), "row": row, "distance": distance}
        | ({"file": evidence.files[at]} if len(evidence.files) else {})
        for at, row, distance in zip(places, picks.rows, picks.distances, strict=True)
    ]


def _by_cluster(lines: list[dict[str, Any]], clusters: np.ndarray, k: int) -> list[list[dict[str, Any]]]:
    edges = np.searchsorted(clusters, np.arange(k + 1))
    return [lines[edges[cluster] : edges[cluster + 1]] for cluster in range(k)]


def class_names(truth: Any) -> list[str]:
    """A whole number is one class whether it was stored as 2 or as 2.0."""
    names = truth.names.tolist() if truth else []
    return [str(int(name) if isinstance(name, float) and name.is_integer() else name) for name in names]
