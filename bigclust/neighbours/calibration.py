"""Fitting the inverted lists, and finding from exact queries how many of them a row must join."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.randomness import generator
from bigclust.engine.executor import threads_here
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Collection, Statistic, joined
from bigclust.errors import InputError
from bigclust.neighbours.exact import Found, Nearest
from bigclust.neighbours.quantiser import Quantiser
from bigclust.neighbours.scan import Points, scan_block

_QUERIES = 1200  # They measure the recall to about 0.01.
_MOST_PLACES = 16  # of a query's neighbours, which are enough to stand for more
_LIST_ROWS = 100  # that are nearest to a centre. Shorter lists save pairs, but a row must join more of them.
_WIDE, _WIDE_LIST_ROWS = 128, 80  # columns and rows. Where pairs are dear, shorter lists pay.
_SAMPLE_PER_LIST, _FEWEST_PER_LIST = 5, 3  # rows. Even random centres need only a fifth more pairs.
_SAMPLE_BYTES = 64 << 20
_MOST_JOINED = 32  # lists. If a row needs more, longer lists serve better.
_USUALLY_JOINED = 6  # lists, by which their lengths are foreseen


@dataclass(frozen=True)
class Recall:
    """The share of true neighbours that were found, with a 95% interval, from this many exact queries.

    A k-d tree needs none: it misses no neighbour, and only leaves ties open.
    """

    value: float
    low: float
    high: float
    queries: int

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class Assignment:
    """Which inverted lists each row joins."""

    quantiser: Quantiser
    spill: float  # See `Quantiser.ranked`.
    lengths: np.ndarray  # of the lists, in a small sample
    reserve: Points  # sampled rows, for the places that a row's lists are too short to fill
    reserve_lists: np.ndarray  # those that they join, as `lists_joined` gives them

    def lists_joined(self, values: np.ndarray) -> np.ndarray:
        """Rows by lists, filled up with -1."""
        lists, spills = self.quantiser.ranked(values, int(self.spill))
        return np.where(spills <= self.spill, lists, np.int32(-1))


@dataclass(frozen=True)
class _Fitted:
    quantiser: Quantiser
    lengths: np.ndarray
    queries: Points
    in_sample: Found  # the queries' nearest, which bound the distances of the true ones


class _FitLists(Collection[Points]):
    def __init__(
        self, n_lists: int, rate: float, count: int, labellings: Sequence[Labelling], seed: int
    ) -> None:
        self.n_lists, self.rate, self.count, self.labellings, self.seed = (
            n_lists,
            rate,
            count,
            labellings,
            seed,
        )

    def pick(self, block: Block) -> Points:
        random = generator(self.seed, "inverted lists", block.start)
        size = min(len(block), int(self.rate * len(block) + random.random()))
        chosen = np.sort(random.choice(len(block), size, replace=False, shuffle=False))
        columns = {name: column[chosen] for name, column in block.columns.items()}
        drawn = Block(
            block.start, block.stop, block.values[chosen], columns, block.rows[chosen] - block.start
        )
        return Points.of(drawn, self.labellings)

    def finish(self, whole: list[Points]) -> _Fitted:
        sample, random, pool = joined(whole), generator(self.seed, "centres"), threads_here()
        if len(sample) <= self.count:
            raise InputError(
                f"Too few rows are usable for {self.count} approximate neighbours. Ask for exact ones."
            )
        order = random.permutation(len(sample))
        queries = sample.take(np.sort(order[: max(_QUERIES, self.count + 1)]))
        # From the other end, since a row that helped to place a centre would flatter the recall.
        training = sample.values[order[_QUERIES:][-_SAMPLE_PER_LIST * self.n_lists :]]
        if len(training) < self.n_lists:
            training = sample.values[order]
        quantiser = Quantiser.fit(training, self.n_lists, pool)
        few = training[: 2 * self.n_lists]
        lists = quantiser.nearest(few, _USUALLY_JOINED).numbers
        lengths = np.bincount(lists[lists >= 0], minlength=len(quantiser))
        (in_sample,) = scan_block([Nearest(self.count)], queries, sample, "euclidean", [None])
        return _Fitted(quantiser, lengths, queries, in_sample)


class _TrueNeighbours(Statistic[Found]):
    def __init__(self, queries: Points, bounds: Found) -> None:
        self.queries, self.bounds, self.nearest = queries, bounds, Nearest(bounds.rows.shape[1])

    def measure(self, block: Block) -> Found:
        return scan_block([self.nearest], self.queries, Points.of(block, []), "euclidean", [self.bounds])[0]

    def merge(self, parts: Sequence[Found]) -> Found:
        return self.nearest.combine(parts)


@dataclass
class _Ranked:
    lists: np.ndarray
    spills: np.ndarray


class _RankLists(Collection[_Ranked]):
    """For the rows with these rising numbers."""

    def __init__(self, quantiser: Quantiser, rows: np.ndarray) -> None:
        self.quantiser, self.rows = quantiser, rows

    def pick(self, block: Block) -> _Ranked:
        here = self.rows[slice(*np.searchsorted(self.rows, [block.start, block.stop]))]
        return _Ranked(*self.quantiser.ranked(block.values[np.searchsorted(block.rows, here)], _MOST_JOINED))


def calibrated(
    rows: Rows, count: int, recall: float, seed: int, labellings: Sequence[Labelling]
) -> tuple[Assignment, Recall] | None:
    """None if no lists reach that recall."""
    most_sampled = max(_QUERIES, _SAMPLE_BYTES // rows.row_bytes)
    list_rows = _LIST_ROWS if rows.n_columns < _WIDE else _WIDE_LIST_ROWS
    n_lists = max(2, min(rows.n_rows // max(list_rows, 2 * count), most_sampled // _FEWEST_PER_LIST))
    rate = (min(_SAMPLE_PER_LIST * n_lists, most_sampled) + _QUERIES + 4 * count) / rows.n_rows
    pairs = None
    while n_lists > 1:
        (fitted,) = rows.reduce("inverted lists", [_FitLists(n_lists, rate, count, labellings, seed)])
        if pairs is None:
            (truth,) = rows.reduce("exact queries", [_TrueNeighbours(fitted.queries, fitted.in_sample)])
            pairs = np.column_stack([fitted.queries.rows, _some_places(truth.rows, seed)])
        numbers, where = np.unique(pairs, return_inverse=True)
        (ranked,) = rows.reduce("measuring recall", [_RankLists(fitted.quantiser, numbers)])
        lists, spills = ranked.lists[where.reshape(pairs.shape)], ranked.spills[where.reshape(pairs.shape)]
        needed = _spills_needed(lists, spills)
        # Three standard errors above the aim, so that the true recall hardly ever falls short of it.
        error = _measured(needed, np.quantile(needed, recall, method="higher"))[1]
        spill = float(np.quantile(needed, min(1, recall + 3 * error), method="higher"))
        if spill <= _MOST_JOINED:
            value, error = _measured(needed, spill)
            half = 1.96 * float(np.hypot(error, 1.5 / len(needed)))  # Some misses may have gone unseen.
            measured = Recall(value, max(0.0, value - half), min(1.0, value + half), len(needed))
            joined_lists = np.where(spills[:, 0] <= spill, lists[:, 0], -1)
            return Assignment(fitted.quantiser, spill, fitted.lengths, fitted.queries, joined_lists), measured
        n_lists //= 4
    return None


def _some_places(neighbours: np.ndarray, seed: int) -> np.ndarray:
    """Evenly spaced from a random start, so that every place has the same chance."""
    n_queries, count = neighbours.shape
    taken, starts = min(count, _MOST_PLACES), generator(seed, "places").integers(count, size=(n_queries, 1))
    return np.take_along_axis(neighbours, (starts + count * np.arange(taken)) // taken, axis=1)


def _spills_needed(lists: np.ndarray, spills: np.ndarray) -> np.ndarray:
    """Each line has a query and then its neighbours. One is found exactly when the two share a list."""
    of_query = np.where(lists[:, :1, :, None] < 0, -2, lists[:, :1, :, None])  # Empty places do not match.
    query, place, own, other = np.nonzero(of_query == lists[:, 1:, None, :])
    needed = np.full((len(lists), lists.shape[1] - 1), np.inf, np.float32)
    np.minimum.at(needed, (query, place), np.maximum(spills[query, 0, own], spills[query, place + 1, other]))
    return needed


def _measured(needed: np.ndarray, spill: float) -> tuple[float, float]:
    """The recall and its standard error."""
    shares = (needed <= spill).mean(axis=1)
    return float(shares.mean()), float(shares.std() / len(shares) ** 0.5)
