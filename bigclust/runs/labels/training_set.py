"""A folder's labels as points: those that it inherited, those of --truth, and those of its acts."""

from dataclasses import dataclass

import numpy as np

from bigclust.classes.arrays import evenly
from bigclust.classes.classifier import MOST_POINTS, Training
from bigclust.classes.decisions import codes_of
from bigclust.classes.labels import TRUTH, Act, LabelledPoints
from bigclust.data.randomness import generator
from bigclust.engine.sampling import bottom_k, bottom_k_by_group
from bigclust.engine.statistic import joined
from bigclust.images.duplicates import HASH_COLUMN
from bigclust.runs.contents.reader import RunContents

POINTS_OF_A_NAME = 12  # trace a cluster's shape, without drowning the labels of rows


@dataclass(frozen=True)
class TrainingSet:
    """The same points, as the classifier takes them and as people gave them."""

    points: Training
    origins: LabelledPoints


def training_set(run: RunContents) -> TrainingSet:
    origins = labelled_points(run, MOST_POINTS)
    located = run.sketch.subclusters.locate(origins.coordinates)
    points = Training(
        **vars(located), classes=codes_of(origins.classes, run.classes), is_name=origins.rows < 0
    )
    return TrainingSet(points, origins)


def labelled_points(run: RunContents, most: int | None) -> LabelledPoints:
    """All, or at `most` so many."""
    inherited, own = _inherited(run), _own_rows(run)
    points = joined([inherited, own, _named(run)])
    unread = np.arange(len(inherited), len(inherited) + len(own))
    chosen = thinned(points, most or len(points))
    unread = np.intersect1d(unread, chosen)
    rows = points.rows[unread]
    located = run.located(rows)
    points.coordinates[unread] = located.coordinates
    for column, values in (
        (run.summary.holdout_by, points.holdout_values),
        (HASH_COLUMN, points.image_hashes),
    ):
        if column in run.context:
            values[unread] = run.context_entries(column, rows).astype(str)
        elif column and values is points.holdout_values and run.is_first_release:
            values[unread] = run.entries("lot", rows).astype(str)
    return points[np.setdiff1d(chosen, unread[located.subclusters < 0])]  # A skipped row teaches nothing.


def thinned(points: LabelledPoints, most: int) -> np.ndarray:
    """The positions of some of every class, then of those that people added, then of those of --truth."""
    if len(points) <= most:
        return np.arange(len(points))
    classes = np.unique(points.classes, return_inverse=True)[1]
    keys = generator(0, "training points").random(len(points)) + (points.sources == TRUTH)
    keys[bottom_k_by_group(keys, classes, max(1, most // (4 * (classes.max() + 1))))] = -1
    return np.sort(bottom_k(keys, most))


def _inherited(run: RunContents) -> LabelledPoints:
    """Without those that this folder's acts have replaced."""
    labels, points = run.labels, run.labels.inherited
    replaced = (points.data == run.summary.data_digest) & np.isin(
        points.rows, [*labels.given_by, *labels.excluded]
    )
    names = np.flatnonzero(points.rows < 0)
    places = run.sketch.subclusters.locate(points.coordinates[names]).subclusters
    replaced[names] = np.isin(places, list(labels.named_by))
    return points[~replaced]


def _own_rows(run: RunContents) -> LabelledPoints:
    """Their coordinates are still to be read."""
    labels, kept, truth = run.labels, run.sketch.kept, Act(kind="rows", source=TRUTH)
    known = kept[(kept.truth >= 0) & ~np.isin(kept.rows, list(labels.of_rows))]
    rows = sorted(labels.given_by)
    classes = [*np.array(run.truth_classes, object)[known.truth], *(labels.of_rows[row] for row in rows)]
    acts = [truth] * len(known) + [labels.given_by[row] for row in rows]
    points = _points(run, np.array([*known.rows, *rows], np.int64), classes, acts)
    ids: dict[int, str] = {}
    for act in run.acts:
        if act.rows and act.ids and act.data == run.summary.data_digest:
            ids.update(zip(act.rows, act.ids, strict=True))
    points.ids[:] = [*known.ids, *(ids.get(row, "") for row in rows)]
    return points


def _named(run: RunContents) -> LabelledPoints:
    labels, by_act = run.labels, dict[int, list[int]]()
    for place, act in sorted(labels.named_by.items()):
        by_act.setdefault(id(act), []).append(place)
    places = [own[at] for own in by_act.values() for at in evenly(len(own), POINTS_OF_A_NAME)]
    acts = [labels.named_by[place] for place in places]
    points = _points(run, np.full(len(places), -1), labels.names[places].tolist(), acts)
    points.coordinates[:] = run.sketch.subclusters.centres[places]
    return points


def _points(run: RunContents, rows: np.ndarray, classes: list[str], acts: list[Act]) -> LabelledPoints:
    def text(value: str) -> np.ndarray:
        return np.full(len(rows), value, object)

    return LabelledPoints(
        coordinates=np.zeros((len(rows), run.sketch.embedding.width), np.float32),
        classes=np.array(classes, object),
        data=text(run.summary.data_digest),
        rows=rows,
        ids=text(""),
        sources=np.array([act.source for act in acts], object),
        by=np.array([act.by for act in acts], object),
        times=np.array([act.time for act in acts], object),
        holdout_values=text(""),
        image_hashes=text(""),
    )
