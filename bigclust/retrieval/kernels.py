"""The compiled loops of a search. The real search and the simulated one rank rows with the same `choose`."""

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    element,
    first_lane,
    lanes,
    load,
    load_some,
    lower,
    minus,
    multiply_add,
    smallest,
    splat,
    times,
    total,
)

_MASK_BITS = 32


@kernel
def lower_to_example(values: np.ndarray, example: np.ndarray, factors: np.ndarray, least: np.ndarray) -> None:
    """Lower `least` to the squared distance from the example, scaling the columns on the way.

    `example` and `factors` are padded with zeros to whole vectors.
    """
    width, step = values.shape[1], lanes(values)
    whole = width - width % step
    for row in range(len(values)):
        sums = splat(values, 0)
        for at in range(0, whole, step):
            gap = times(minus(load(values, row * width + at), load(example, at)), load(factors, at))
            sums = multiply_add(gap, gap, sums)
        if whole < width:
            tail = load_some(values, row * width + whole, width - whole, values)
            gap = times(minus(tail, load(example, whole)), load(factors, whole))
            sums = multiply_add(gap, gap, sums)
        least[row] = min(element(least, row), total(sums))


@kernel
def least_of_tile(tile: np.ndarray, least: np.ndarray) -> None:
    width = tile.shape[1]
    for row in range(len(tile)):
        lowest = load(tile, row * width)
        for at in range(lanes(tile), width, lanes(tile)):
            lowest = lower(lowest, load(tile, row * width + at))
        least[row] = smallest(lowest)


@inlined
def _key(liked: np.ndarray, unliked: np.ndarray, position: int) -> float:
    key = float(np.float64(element(liked, position)))
    if len(unliked):
        other = element(unliked, position)
        return 1.0 if key == other else key / other
    return key


@kernel
def choose(liked: np.ndarray, unliked: np.ndarray, chosen: np.ndarray, keys: np.ndarray) -> int:
    """Fill `chosen` with the best positions, and return how many there are. A tie goes to the lower.

    `liked` and `unliked` are squared distances to the nearest such example; the key is their ratio.
    `unliked` is empty if there is no such example. `liked` is NaN for a row that may not be shown.
    """
    count, room, worst = 0, len(chosen), np.inf
    for start in range(0, len(liked), _MASK_BITS):
        hopeful = 0  # Without a branch, the compiler tests many positions at once.
        for bit in range(min(_MASK_BITS, len(liked) - start)):
            hopeful |= int(_key(liked, unliked, start + bit) <= worst) << bit
        while hopeful:
            position = start + first_lane(hopeful)
            hopeful &= hopeful - 1
            key = _key(liked, unliked, position)
            if key < worst or count < room:
                count = min(count + 1, room)
                place = count - 1
                while place and key < keys[place - 1]:
                    keys[place], chosen[place] = keys[place - 1], chosen[place - 1]
                    place -= 1
                keys[place], chosen[place] = key, position
                if count == room:
                    worst = keys[room - 1]
    return count


@kernel
def _lower(least: np.ndarray, squares: np.ndarray) -> None:
    for position in range(len(least)):
        old, new = least[position], squares[position]
        least[position] = new if new < old else old  # A NaN stays.


@kernel
def simulate_feedback(
    squares: np.ndarray,
    labels: np.ndarray,
    query: int,
    others: int,
    liked: np.ndarray,
    unliked: np.ndarray,
    chosen: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
) -> None:
    """How many of the `others` in the query's class are `found` by each round, if every result is marked.

    `squares` holds all the squared distances. `liked` and `unliked` come in infinite.
    """
    _lower(liked, squares[query])
    liked[query] = np.nan
    hits = misses = 0
    for turn in range(len(found)):
        for place in range(choose(liked, unliked[: len(unliked) if misses else 0], chosen, keys)):
            row = chosen[place]
            liked[row] = np.nan
            if labels[row] == labels[query]:
                hits += 1
                _lower(liked, squares[row])
            else:
                misses += 1
                _lower(unliked, squares[row])
        found[turn:] = hits
        if hits == others:
            break


@kernel
def trace_precision(
    orders: np.ndarray,
    first: int,
    labels: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    averages: np.ndarray,
    curves: np.ndarray,
) -> None:
    """Average precision, and precision at equal steps of recall, of the queries from `first` on.

    The `counts` rows of a class stand for its `sizes` rows in the whole data, so each has a weight.
    """
    levels = curves.shape[1]
    for query in range(first, first + len(orders)):
        label = labels[query]
        others, hits, wrong, level = counts[label] - 1, 0, 0.0, 0
        for row in orders[query - first]:
            if hits == others:
                break
            if labels[row] != label:
                wrong += weights[labels[row]]
            elif row != query:
                hits += 1
                right = hits * ((sizes[label] - 1) / others)
                precision = right / (right + wrong)
                averages[query] += precision
                while level < levels and hits * levels >= (level + 1) * others:
                    curves[query, level] = precision
                    level += 1
        averages[query] /= max(others, 1)
