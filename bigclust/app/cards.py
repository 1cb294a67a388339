"""Rows as the page shows them: small in a grid, and one in detail."""

from dataclasses import dataclass

import numpy as np

from bigclust.app.measurements import Measurement, Measurements
from bigclust.app.overview import title_of
from bigclust.app.pictures import Pictures
from bigclust.app.requests import GroupKey
from bigclust.classes.arrays import nearest
from bigclust.classes.decisions import names_of
from bigclust.classes.subclusters import Located
from bigclust.images.views import has_frame
from bigclust.runs.finished_run import FinishedRun

_NEIGHBOURS = 12


@dataclass(frozen=True)
class Decision:
    """What a row's card says of its class. It changes with the labels, and the rest of the card does not."""

    row: int
    label: str | None
    class_: str | None
    confidence: float
    is_excluded: bool


@dataclass(frozen=True)
class Card:
    row: int
    id: str
    family: int  # or -1, if the row was skipped
    has_picture: bool
    is_unfamiliar: bool
    measurements: list[Measurement]  # if it has no picture
    decision: Decision


@dataclass(frozen=True)
class Detail:
    card: Card
    group: str
    has_frame: bool
    labelled_by: str
    context: dict[str, str]
    measurements: list[Measurement]
    neighbours: list[Card]  # among the kept rows


def decisions_of(run: FinishedRun, rows: np.ndarray, located: Located) -> list[Decision]:
    decided, classes = run.decider.decide(rows, located, run.truth(rows)), run.decider.classes
    labels, predicted = (names_of(codes, classes, None) for codes in (decided.labels, decided.classes))
    return [
        Decision(row, labels[at], predicted[at], decided.confidence[at], row in run.labels.excluded)
        for at, row in enumerate(rows.tolist())
    ]


def cards_of(
    run: FinishedRun, rows: np.ndarray, measurements: Measurements, pictures: Pictures
) -> list[Card]:
    if not len(rows):
        return []
    located, has_picture = run.located(rows), np.array(pictures.references(rows), object) != ""
    families = np.append(run.sketch.subclusters.families, -1)[located.subclusters]
    bare = located[~has_picture]
    measured = iter(measurements.of_rows(bare.coordinates, bare.subclusters))
    ids, decisions = run.ids(rows), decisions_of(run, rows, located)
    return [
        Card(
            row=row,
            id=ids[at],
            family=families[at],
            has_picture=has_picture[at],
            is_unfamiliar=located.novelty[at] > 1,
            measurements=[] if has_picture[at] else next(measured),
            decision=decisions[at],
        )
        for at, row in enumerate(rows.tolist())
    ]


def detail_of(run: FinishedRun, rows: np.ndarray, measurements: Measurements, pictures: Pictures) -> Detail:
    """Of the one row in `rows`."""
    kept, located, row = run.sketch.kept, run.located(rows), int(rows[0])
    near = np.zeros(0, np.int64)
    if located.subclusters[0] >= 0 and located.coordinates.size:
        near = kept.rows[nearest(located.coordinates, kept.coordinates, _NEIGHBOURS + 1)[0][0]]
    card, *neighbours = cards_of(
        run, np.append(rows, near[near != row][:_NEIGHBOURS]), measurements, pictures
    )
    titles = [title for name, title in run.columns.titles.items() if name != run.image_column]
    context = run.columns.take(rows, titles).to_pylist()[0] if titles else {}
    act = run.labels.given_by.get(row)
    return Detail(
        card=card,
        group=title_of(run, GroupKey(card.family)) if card.family >= 0 else "",
        has_frame=has_frame(pictures.references(rows)[0]),
        labelled_by=(act.by or act.source) if act else "",
        context={title: str(value) for title, value in context.items() if value not in (None, "")},
        measurements=measurements.in_detail(row),
        neighbours=neighbours,
    )
