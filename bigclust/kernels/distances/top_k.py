"""For each row, a short sorted list of its nearest."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    element,
    put,
)
from bigclust.kernels.vectors.simd_sorted import PLACES, holds, insert_sorted


class TopK(NamedTuple):
    """For each row, its nearest so far, nearest first. An empty place is infinitely far."""

    squares: np.ndarray
    numbers: np.ndarray  # int32


def empty_top_k(n_rows: int, count: int, dtype: np.dtype) -> TopK:
    shape = n_rows + -(-PLACES // count), count  # A vector may run on past the last row.
    return TopK(np.full(shape, np.inf, dtype)[:n_rows], np.full(shape, -1, np.int32)[:n_rows])


@inlined
def insert(best: TopK, row: int, square: Any, number: int) -> None:
    squares, numbers, count = best.squares, best.numbers, best.squares.shape[1]
    at, end = row * count, (row + 1) * count
    while at + PLACES < end:  # What drops out of one vector goes into the next.
        last = at + PLACES - 1
        held, its_number = element(squares, last), element(numbers, last)
        if square < held or (square == held and number < its_number):
            insert_sorted(squares, numbers, at, PLACES, square, number)
            square, number = held, its_number
        at = last + 1
    insert_sorted(squares, numbers, at, end - at, square, number)


@inlined
def has(best: TopK, row: int, number: int) -> bool:
    at, end = row * best.numbers.shape[1], (row + 1) * best.numbers.shape[1]
    while at + PLACES < end:
        if holds(best.numbers, at, PLACES, number):
            return True
        at += PLACES
    return holds(best.numbers, at, end - at, number)


@inlined
def farthest(best: TopK, row: int) -> Any:
    return element(best.squares, (row + 1) * best.squares.shape[1] - 1)


@kernel
def merge_lines(
    owners: np.ndarray, squares: np.ndarray, rows: np.ndarray, chosen: np.ndarray, before: np.ndarray
) -> None:
    """For each owner, the flat positions of the nearest distinct rows in its sorted lines. They start at 0,
    in a first line that is empty."""
    count = squares.shape[1]
    for line in range(1, len(owners)):
        at, old, new = element(owners, line) * count, 0, line * count
        if element(chosen, at) == 0:
            for place in range(count):
                put(chosen, at + place, new + place)
            continue
        for place in range(count):
            put(before, place, element(chosen, at + place))
        for place in range(count):
            held = element(before, old)
            square, row = element(squares, new), element(rows, new)
            tie = square == element(squares, held)
            wins = (square < element(squares, held)) | (tie & (row < element(rows, held)))
            put(chosen, at + place, new if wins else held)
            old, new = old + (not wins), new + (wins | (row == element(rows, held)))
