"""The page's requests and their answers. Each public method of `Service` is an endpoint."""

import itertools
import threading
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from bigclust.app.acts import HistoryLine, acts_for, described, history
from bigclust.app.cards import Card, Decision, Detail, cards_of, decisions_of, detail_of
from bigclust.app.grid import PAGE_ROWS, meets_classes, meets_context, page_of
from bigclust.app.measurements import Measurements
from bigclust.app.overview import Overview, overview_of
from bigclust.app.pictures import Pictures
from bigclust.app.requests import ActRequest, Cursor, Filter, GroupKey, existing
from bigclust.app.search import BackgroundSearch, Progress
from bigclust.app.session import Session
from bigclust.app.state import About, State, about, state_of
from bigclust.classes.arrays import evenly
from bigclust.engine.sampling import bottom_k
from bigclust.errors import InputError
from bigclust.neighbours.neighbour_map import MOST_ROWS, NeighbourMap
from bigclust.text import and_more

_QUEUE_ROWS = 40  # Then the next are chosen with what these have taught.
_SEARCHES = 4  # at once, from all tabs
_PROGRESS_SECONDS = 0.25
_MOST_ROWS_ASKED = 2000  # far more than a screen shows
_ALL_ROWS, _START = Filter(), Cursor()


@dataclass(frozen=True)
class Cards:
    cards: list[Card]
    next: Cursor | None = None
    searched: float = 1


@dataclass(frozen=True)
class Saved:
    numbers: list[int]
    rows: list[int]  # that were labelled or excluded
    text: str
    state: State


@dataclass(frozen=True)
class MapPoints:
    """Of the kept rows. `classes` are positions in `names`, or -1."""

    rows: np.ndarray
    points: np.ndarray
    families: np.ndarray
    names: list[str]
    classes: np.ndarray
    confidence: np.ndarray
    meets_filter: np.ndarray


class Service:
    """Its methods are called from several threads."""

    def __init__(self, session: Session) -> None:
        self._session, self._measurements = session, Measurements(session.run)
        self.pictures = Pictures(session.run)
        self._searches: dict[int, BackgroundSearch] = {}
        self._search_numbers, self._searches_lock = itertools.count(), threading.Lock()

    def about(self) -> About:
        return about(self._session.run)

    def state(self) -> State:
        self._session.catch_up()
        return state_of(self._session)

    def groups(self, offset: int = 0, of: GroupKey | None = None) -> Overview:
        return overview_of(self._session.run, offset, of, self._measurements)

    def grid(self, filter: Filter = _ALL_ROWS, odd_first: bool = False, cursor: Cursor = _START) -> Cards:
        rows, after, searched = page_of(self._session.run, filter, odd_first, cursor)
        return Cards(self._cards(rows), after, searched)

    def cards(self, rows: list[int]) -> Cards:
        return Cards(self._cards(self._rows(rows)))

    def decisions(self, rows: list[int]) -> list[Decision]:
        run, numbers = self._session.run, self._rows(rows)
        return decisions_of(run, numbers, run.located(numbers))

    def detail(self, number: int) -> Detail:
        return detail_of(self._session.run, self._rows([number]), self._measurements, self.pictures)

    def queue(self, purpose: Literal["teach", "doubt", "serious", "new", "audit", "suspects"]) -> Cards:
        lists, learnt = self._session.lists, self._session.classification
        if purpose == "suspects":
            rows = np.array([each.row for each in learnt.suspects] if learnt else [], np.int64)
        elif purpose == "doubt":
            keys = np.where(lists.of_kept.labels < 0, np.nan_to_num(lists.of_kept.confidence), np.inf)
            rows = lists.run.sketch.kept.rows[bottom_k(keys, PAGE_ROWS)]
        else:
            rows = lists.of(purpose, _QUEUE_ROWS).rows
        return Cards(self._cards(rows))

    def search(
        self, liked: list[int], unliked: list[int] | None = None, outside: str | None = None
    ) -> dict[str, int]:
        search = BackgroundSearch(self._session.run, liked, unliked or [], outside)
        with self._searches_lock:
            self._searches[number := next(self._search_numbers)] = search
            if oldest := self._searches.pop(number - _SEARCHES, None):
                oldest.cancel()
        return {"number": number}

    def progress(self, number: int) -> Progress:
        if not (search := self._searches.get(number)):
            raise InputError("Later searches have taken this one's place. Search again.")
        return search.progress(_PROGRESS_SECONDS)

    def cancel(self, number: int) -> None:
        """The page has left this search, which in a large run would slow the next."""
        if search := self._searches.get(number):
            search.cancel()

    def map(self, request: Filter) -> MapPoints:
        run = self._session.run
        kept, decided = run.sketch.kept, run.decide(run.sketch.kept.rows)
        meets = meets_context(run, kept.rows, request) & meets_classes(run, kept.rows, request)
        return MapPoints(
            rows=kept.rows,
            points=self._points,
            families=run.sketch.subclusters.families[kept.subclusters],
            names=run.decider.classes,
            classes=decided.classes,
            confidence=np.nan_to_num(decided.confidence).round(2),
            meets_filter=meets,
        )

    def history(self, number: int) -> list[HistoryLine]:
        """After the latest `number` acts."""
        return history(self._session.run, max(0, number))

    def act(self, request: ActRequest) -> Saved:
        numbers = self._session.append(partial(acts_for, request), request.by.strip() or None)
        run = self._session.run
        acts = [run.acts[number] for number in numbers]
        rows, texts = [row for act in acts for row in act.rows or ()], [described(run, act) for act in acts]
        return Saved(list(numbers), rows, and_more(texts, 2), state_of(self._session))

    @cached_property
    def _points(self) -> np.ndarray:
        """Within the unit square."""
        coordinates = self._session.run.sketch.kept.coordinates
        fitted = evenly(len(coordinates), MOST_ROWS)
        drawn = NeighbourMap.fit(coordinates[fitted])
        points = drawn.place(coordinates) if len(fitted) < len(coordinates) else drawn.points
        points[fitted] = drawn.points
        return ((points - points.min(axis=0)) / (np.ptp(points, axis=0).max() or 1)).round(5)

    def _rows(self, rows: list[int]) -> np.ndarray:
        if len(rows) > _MOST_ROWS_ASKED:
            raise InputError(f"Ask for {_MOST_ROWS_ASKED:,} rows at most.")
        return existing(self._session.run, rows)

    def _cards(self, rows: np.ndarray) -> list[Card]:
        return cards_of(self._session.run, rows, self._measurements, self.pictures)


ENDPOINTS = [name for name in vars(Service) if not name.startswith("_")]
