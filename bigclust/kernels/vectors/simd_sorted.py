"""Short sorted lists of (squared distance, int32 number), changed without a branch.

Both operations take `PLACES` places, so the arrays need that many spare elements at their ends.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from bigclust.kernels.jit import inlined
from bigclust.kernels.vectors.simd import (
    Vector,
    address,
    element,
    lanes,
    load,
    lower,
    operation,
    plus,
    repeat,
    smallest,
    splat,
    where_less,
)

PLACES = 16
_WORD = ir.IntType(32)


def _first_lanes(builder: Any, count: Any, width: int) -> Any:
    numbers = ir.VectorType(_WORD, width)(list(range(width)))
    return builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(count, _WORD), width))


def _shifted(builder: Any, vector: Any, entering: Any) -> Any:
    width = vector.type.count
    order = ir.VectorType(_WORD, width)([width, *range(width - 1)])
    return builder.shuffle_vector(vector, entering, order)


@operation
def holds(numbers: Any, position: Any, count: Any, number: Any) -> Any:
    """Whether the number is in one of the first `count` places."""
    vector = Vector(types.int32, PLACES)

    def emit(context: Any, builder: Any, a: Any, i: Any, n: Any, x: Any) -> Any:
        held = builder.load(address(context, builder, numbers, a, i, vector), align=1)
        sought = repeat(builder, context.cast(builder, x, number, types.int32), vector.lanes)
        equal = builder.and_(builder.icmp_signed("==", held, sought), _first_lanes(builder, n, vector.lanes))
        return builder.icmp_signed("!=", builder.bitcast(equal, mask := ir.IntType(vector.lanes)), mask(0))

    return types.boolean, emit


@operation
def insert_sorted(squares: Any, numbers: Any, position: Any, count: Any, square: Any, number: Any) -> Any:
    """Insert into the first `count` places, whose last drops out. Ties go to the lower number."""
    width = PLACES

    def emit(context: Any, builder: Any, a: Any, b: Any, i: Any, n: Any, x: Any, y: Any) -> Any:
        places = [
            address(context, builder, kind, array, i, Vector(kind.dtype, width))
            for kind, array in ((squares, a), (numbers, b))
        ]
        olds = [builder.load(place, align=1) for place in places]
        x, y = context.cast(builder, x, square, squares.dtype), context.cast(builder, y, number, types.int32)
        news = repeat(builder, x, width), repeat(builder, y, width)
        tie = builder.fcmp_ordered("==", news[0], olds[0])
        wins_tie = builder.and_(tie, builder.icmp_signed("<", news[1], olds[1]))
        beaten = builder.or_(builder.fcmp_ordered("<", news[0], olds[0]), wins_tie)
        bits = builder.bitcast(beaten, mask := ir.IntType(width))
        after_beaten = builder.bitcast(builder.shl(bits, mask(1)), beaten.type)
        changed = builder.and_(beaten, _first_lanes(builder, n, width))
        for place, old, new in zip(places, olds, news, strict=True):
            entering = builder.select(after_beaten, _shifted(builder, old, new), new)
            builder.store(builder.select(changed, entering, old), place, align=1)
        return context.get_dummy_value()

    return types.none, emit


@inlined
def nth_smallest(values: np.ndarray, position: int, rank: int) -> Any:
    """Of two vectors' worth of values, the least that has more than `rank` at or below it."""
    first, second = load(values, position), load(values, position + lanes(values))
    zero, one = splat(values, 0), splat(values, 1)
    ranks = second_ranks = zero
    for at in range(position, position + 2 * lanes(values)):
        other = splat(values, element(values, at))
        ranks = plus(ranks, where_less(first, other, zero, one))
        second_ranks = plus(second_ranks, where_less(second, other, zero, one))
    enough, never = splat(values, rank + 1), splat(values, np.inf)
    return smallest(
        lower(where_less(ranks, enough, never, first), where_less(second_ranks, enough, never, second))
    )
