"""Handing labels on from one folder to a prediction, a refit, another cut or a part of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigclust.classes.arrays import evenly
from bigclust.classes.labels import TRUTH, Inheritance, LabelledPoints
from bigclust.classes.subclusters import Regions, Subclusters
from bigclust.engine.statistic import joined
from bigclust.retrieval.lookup import rows_with
from bigclust.runs.contents.reader import RunContents
from bigclust.runs.labels.training_set import POINTS_OF_A_NAME, labelled_points, thinned

_MOST_HANDED_ON = 50_000  # labels, beside those on the folder's own rows; the classifier takes far fewer


def named_groups(run: RunContents) -> Regions:
    """The new groups of this folder and its ancestors that have a name, or rows with labels."""
    return joined([run.inheritance.groups, run.sketch.subclusters.regions[_named_new_groups(run)]])


def _named_new_groups(run: RunContents) -> np.ndarray:
    labels, subclusters = run.labels, run.sketch.subclusters
    labelled = run.entries("subcluster", np.array(list(labels.of_rows), np.int64))
    new = np.arange(subclusters.first_new, len(subclusters))
    return new[(labels.names[new] != "") | np.isin(new, labelled)]


def handed_on(parent: RunContents, subclusters: Subclusters) -> Inheritance:
    """To a folder that has the same embedding, and these subclusters."""
    labels, start, theirs = parent.labels, parent.inheritance, parent.sketch.subclusters
    # Groups that came from another folder after the rows were written are no subclusters here.
    known = np.arange(len(theirs.clusters), theirs.first_new)
    late = [labels.renamed.get(name, name) for name in start.group_names[len(known) :]]
    times, new, places = labels.named_at, _named_new_groups(parent), _places_in(theirs, subclusters)
    return Inheritance(
        points=_points_of(parent),
        groups=named_groups(parent),
        group_names=[*labels.names[known], *late, *labels.names[new]],
        groups_named_at=[*times[known], *start.groups_named_at[len(known) :], *times[new]],
        names=np.append(labels.names, "")[places].tolist(),
        named_at=np.append(times, "")[places].tolist(),
        renamed=labels.renamed,
        serious=parent.serious,
    )


def _points_of(run: RunContents) -> LabelledPoints:
    """The labels of its own rows all pass on, since they must stand wherever those rows turn up."""
    everything = labelled_points(run, None)
    is_own = (everything.data == run.summary.data_digest) | (everything.rows < 0)
    others = np.flatnonzero(~is_own)
    chosen = others[thinned(everything[others], _MOST_HANDED_ON)]
    return everything[np.union1d(np.flatnonzero(is_own), chosen)]


def _places_in(theirs: Subclusters, subclusters: Subclusters) -> np.ndarray:
    """For each of a run's own subclusters, the one of `theirs` in which its centre lies, or -1."""
    own = len(subclusters.clusters)
    if np.array_equal(subclusters.centres[:own], theirs.centres[: len(theirs.clusters)]):
        return np.arange(own)
    located = theirs.locate(subclusters.centres[:own])
    is_inside = (located.novelty <= 1) | (located.subclusters >= theirs.first_new)
    return np.where(is_inside, located.subclusters, -1)


def handed_to_part(whole: RunContents, part: RunContents) -> Inheritance:
    """To a run on some of its rows. That is scaled anew, so only what was said of those rows can pass."""
    points = _points_of(whole)
    own = points[(points.data == whole.summary.data_digest) & (points.rows >= 0)]
    own = replace(own, rows=_same_rows(whole, own.rows, part))
    own = own[own.rows >= 0]
    located = part.located(own.rows)
    own = replace(own, coordinates=located.coordinates)[located.subclusters >= 0]

    places, parts = _commonest_places(whole, part), [own]
    names = np.append(whole.labels.names, "")[places]
    for name in sorted(set(names) - {""}):
        named, given = (
            np.flatnonzero(names == name),
            np.flatnonzero((points.rows < 0) & (points.classes == name)),
        )
        named = named[evenly(len(named), POINTS_OF_A_NAME if len(given) else 0)]
        origins = points[np.repeat(given[-1:], len(named))]
        parts.append(replace(origins, coordinates=part.sketch.subclusters.centres[named]))
    points = joined(parts)
    points.data[:] = part.summary.data_digest
    return replace(
        Inheritance.none(part.sketch.embedding.width),
        points=recognised(part, points),
        names=names.tolist(),
        named_at=np.append(whole.labels.named_at, "")[places].tolist(),
        renamed=whole.labels.renamed,
        serious=whole.serious,
    )


def _commonest_places(whole: RunContents, part: RunContents) -> np.ndarray:
    """For each subcluster of the part, that of the whole which holds most of its kept rows, or -1."""
    places, kept = np.full(len(part.sketch.subclusters), -1), part.sketch.kept
    if any(whole.labels.names):
        rows = _same_rows(part, kept.rows, whole)
        pairs = zip(kept.subclusters[rows >= 0], whole.entries("subcluster", rows[rows >= 0]), strict=True)
        for (own, theirs), _ in reversed(Counter(pairs).most_common()):
            places[own] = theirs
    return places


def _same_rows(run: RunContents, rows: np.ndarray, other: RunContents) -> np.ndarray:
    """Where these rows are in the other folder, or -1. Row numbers serve where there are no ids."""
    ids = run.ids(rows)
    return np.where(_rows_with_ids(run, ids) == rows, _rows_with_ids(other, ids), -1)


def _rows_with_ids(run: RunContents, ids: np.ndarray) -> np.ndarray:
    """-1 where no row has the id, or several have."""
    if not run.id_name or not len(ids):
        return ids.astype(np.int64)
    found = rows_with(run.store["id"], set(ids))
    single = {id: rows[0] for id, rows in found.items() if len(rows) == 1}
    return np.array([single.get(id, -1) for id in ids], np.int64)


def reused_ids(run: RunContents, rows: np.ndarray, other: RunContents) -> list[str]:
    """Of these rows, those that a folder of the same embedding has for rows with other features."""
    theirs = _same_rows(run, rows, other)
    rows, theirs = rows[theirs >= 0], theirs[theirs >= 0]
    return run.ids(rows[run.differ_from(rows, other.located(theirs).coordinates)]).tolist()


def merged(run: RunContents, other: RunContents) -> Inheritance:
    """The folder's inheritance, with all that another folder of the same embedding knows by now."""
    mine, theirs = run.inheritance, handed_on(other, run.sketch.subclusters)

    def latest(keys: Sequence[object], names: Sequence[str], times: Sequence[str]) -> np.ndarray:
        """For each key, in order, the position of the name that holds. Mine come before theirs."""
        held: dict[object, int] = {}
        for at, key in enumerate(keys):
            old = held.setdefault(key, at)
            was_renamed_here = times[at] == times[old] and mine.renamed.get(names[at]) == names[old]
            if names[at] and times[at] >= times[old] and not was_renamed_here:
                held[key] = at
        return np.array(list(held.values()), int)

    def keys_of(points: LabelledPoints) -> list[object]:
        return [(id, each.tobytes()) for id, each in zip(points.ids, points.coordinates, strict=True)]

    # What the other folder has taken back of its own labels goes here too.
    given, acted_at = recognised(run, theirs.points), {act.time for act in other.acts if act.time}
    still_given = set(keys_of(given))
    pairs = zip(keys_of(mine.points), mine.points.times, strict=True)
    is_withdrawn = np.array([time in acted_at and key not in still_given for key, time in pairs], bool)
    points = joined([mine.points[~is_withdrawn], given])
    points = points[latest(keys_of(points), points.classes.tolist(), points.times.tolist())]

    # A group keeps its place, by which the folder's subclusters know it.
    groups = joined([mine.groups, theirs.groups])
    group_names = [*mine.group_names, *theirs.group_names]
    group_times = [*mine.groups_named_at, *theirs.groups_named_at]
    of_groups = latest([centre.tobytes() for centre in groups.centres], group_names, group_times)

    names, times = [*mine.names, *theirs.names], [*mine.named_at, *theirs.named_at]
    of_places = latest([*range(len(mine.names)), *range(len(theirs.names))], names, times)
    renamed, classes = mine.renamed | theirs.renamed, set(points.classes)
    serious = [name if name in classes else renamed.get(name, name) for name in mine.serious + theirs.serious]
    return replace(
        mine,
        points=points,
        groups=groups[of_groups],
        group_names=[group_names[at] for at in of_groups],
        groups_named_at=[group_times[at] for at in of_groups],
        names=[names[at] for at in of_places],
        named_at=[times[at] for at in of_places],
        renamed=renamed,
        serious=list(dict.fromkeys(serious)),
    )


def recognised(run: RunContents, points: LabelledPoints) -> LabelledPoints:
    """The points, with their numbers here if they are rows of this folder, so that their labels stand.

    Ids may be used again from night to night, so a row must have the point's coordinates too. Where it has
    a class from --truth, that replaces the one from an earlier --truth.
    """
    data, points = run.summary.data_digest, points[np.arange(len(points))]
    foreign = np.flatnonzero((points.data != data) & (points.rows >= 0))
    if run.id_name and len(foreign):
        rows = _rows_with_ids(run, points.ids[foreign])
        foreign, rows = foreign[rows >= 0], rows[rows >= 0]
        same = ~run.differ_from(rows, points.coordinates[foreign]) & (run.entries("cluster", rows) >= 0)
        points.data[foreign[same]], points.rows[foreign[same]] = data, rows[same]
    earlier_truth = np.flatnonzero((points.data == data) & (points.sources == TRUTH))
    replaced = earlier_truth[run.truth(points.rows[earlier_truth]) >= 0]
    return points[np.setdiff1d(np.arange(len(points)), replaced)]
