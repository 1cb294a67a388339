"""Handing labels on from one folder to a prediction, a refit or another cut of it."""

from dataclasses import replace

import numpy as np

from bigclust.classes.labels import TRUTH, Inheritance, LabelledPoints
from bigclust.classes.subclusters import Regions, Subclusters
from bigclust.engine.statistic import joined
from bigclust.retrieval.lookup import TextColumn
from bigclust.runs.finished import FinishedRun
from bigclust.runs.training import labelled_points

_MOST_HANDED_ON = 50_000  # labels; the classifier takes far fewer
_SAME_ROW = 0.01  # Coordinates that differ by less differ by rounding.


def named_groups(run: FinishedRun) -> tuple[Regions, list[str]]:
    """The new groups of this folder and its ancestors that have a name, or rows with labels."""
    labels, subclusters, start = run.labels, run.sketch.subclusters, run.inheritance
    names = [labels.renamed.get(name, name) for name in start.group_names]
    inherited = labels.names[len(subclusters.clusters) : subclusters.first_new]
    names[: len(inherited)] = inherited
    labelled = run.entries("subcluster", np.array(list(labels.of_rows), np.int64))
    new = [
        place
        for place in range(subclusters.first_new, len(subclusters))
        if labels.names[place] or place in labelled
    ]
    return joined([start.groups, subclusters.regions[np.array(new, int)]]), [*names, *labels.names[new]]


def handed_on(parent: FinishedRun, subclusters: Subclusters) -> Inheritance:
    """To a folder that has the same embedding, and these subclusters."""
    groups, group_names = named_groups(parent)
    points = labelled_points(parent, _MOST_HANDED_ON)
    names = _names_at(parent, subclusters).tolist()
    return Inheritance(points, groups, group_names, names, parent.labels.renamed, parent.serious)


def _names_at(parent: FinishedRun, subclusters: Subclusters) -> np.ndarray:
    """A subcluster takes the name of the parent's subcluster in which its centre lies."""
    own, theirs = len(subclusters.clusters), parent.sketch.subclusters
    if np.array_equal(subclusters.centres[:own], theirs.centres[: len(theirs.clusters)]):
        return parent.labels.names[:own]
    located = theirs.locate(subclusters.centres[:own])
    is_inside = (located.novelty <= 1) | (located.subclusters >= theirs.first_new)
    return np.where(is_inside, parent.labels.names[located.subclusters], "")


def merged(run: FinishedRun, other: FinishedRun) -> Inheritance:
    """The folder's inheritance, with all that another folder of the same embedding knows by now."""
    mine, theirs = run.inheritance, handed_on(other, run.sketch.subclusters)
    points = joined(
        [mine.points[mine.points.data != other.summary.data_digest], recognised(run, theirs.points)]
    )
    latest = {
        (points.ids[at], points.coordinates[at].tobytes()): at
        for at in np.argsort(points.times, kind="stable")
    }
    groups = joined([mine.groups, theirs.groups])
    # A group keeps its place, by which the folder's subclusters know it, and takes its latest name.
    places = {centre.tobytes(): at for at, centre in reversed(list(enumerate(groups.centres)))}
    group_names = dict.fromkeys(sorted(places.values()), "")
    for centre, name in zip(groups.centres, [*mine.group_names, *theirs.group_names], strict=True):
        group_names[places[centre.tobytes()]] = name or group_names[places[centre.tobytes()]]
    names = [new or old for new, old in zip(theirs.names, mine.names or theirs.names, strict=True)]
    return replace(
        mine,
        points=points[np.array(sorted(latest.values()), int)],
        groups=groups[np.array(list(group_names), int)],
        group_names=list(group_names.values()),
        names=names,
        serious=list(dict.fromkeys([*mine.serious, *theirs.serious])),
    )


def recognised(run: FinishedRun, points: LabelledPoints) -> LabelledPoints:
    """The points, with their numbers here if they are rows of this folder, so that their labels stand.

    Ids may be used again from night to night, so a row must have the point's coordinates too. Where it has
    a class from --truth, that replaces the one from an earlier --truth.
    """
    data, points = run.summary.data_digest, points[np.arange(len(points))]
    foreign = np.flatnonzero((points.data != data) & (points.rows >= 0))
    if run.id_name and len(foreign):
        found = TextColumn(run.store["id"], f"{run.store.location}/id").find(set(points.ids[foreign]))
        foreign = np.array([at for at in foreign if len(found.get(points.ids[at], ())) == 1], int)
        rows = np.array([found[points.ids[at]][0] for at in foreign], np.int64)
        gaps = np.abs(run.located(rows).coordinates - points.coordinates[foreign]).max(axis=1, initial=0)
        same = gaps <= _SAME_ROW
        points.data[foreign[same]], points.rows[foreign[same]] = data, rows[same]
    earlier_truth = np.flatnonzero((points.data == data) & (points.sources == TRUTH))
    replaced = earlier_truth[run.truth(points.rows[earlier_truth]) >= 0]
    return points[np.setdiff1d(np.arange(len(points)), replaced)]
