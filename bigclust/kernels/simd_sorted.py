"""Short sorted lists of (squared distance, int32 number), changed without a branch.

Both operations take one vector's worth of places, so the arrays need that many spare elements at their ends.
"""

from typing import Any

from llvmlite import ir
from numba import types

from bigclust.kernels.simd import Vector, address, operation, repeat

_WORD = ir.IntType(32)


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.VectorType(_WORD, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(count, _WORD), lanes))


def _shifted(builder: Any, vector: Any, entering: Any) -> Any:
    lanes = vector.type.count
    order = ir.VectorType(_WORD, lanes)([lanes, *range(lanes - 1)])
    return builder.shuffle_vector(vector, entering, order)


@operation
def holds(numbers: Any, position: Any, count: Any, number: Any) -> Any:
    """Whether the number is in one of the first `count` of 16 places."""
    vector = Vector(types.int32)

    def emit(context: Any, builder: Any, a: Any, i: Any, n: Any, x: Any) -> Any:
        held = builder.load(address(context, builder, numbers, a, i, vector), align=1)
        sought = repeat(builder, context.cast(builder, x, number, types.int32), vector.lanes)
        equal = builder.and_(builder.icmp_signed("==", held, sought), _first_lanes(builder, n, vector.lanes))
        return builder.icmp_signed("!=", builder.bitcast(equal, mask := ir.IntType(vector.lanes)), mask(0))

    return types.boolean, emit


@operation
def insert_sorted(squares: Any, numbers: Any, position: Any, count: Any, square: Any, number: Any) -> Any:
    """Insert into the first `count` places of a vector, whose last drops out. Ties go to the lower number."""
    lanes = Vector(squares.dtype).lanes

    def emit(context: Any, builder: Any, a: Any, b: Any, i: Any, n: Any, x: Any, y: Any) -> Any:
        places = [
            address(context, builder, kind, array, i, Vector(kind.dtype, lanes))
            for kind, array in ((squares, a), (numbers, b))
        ]
        olds = [builder.load(place, align=1) for place in places]
        x, y = context.cast(builder, x, square, squares.dtype), context.cast(builder, y, number, types.int32)
        news = repeat(builder, x, lanes), repeat(builder, y, lanes)
        tie = builder.fcmp_ordered("==", news[0], olds[0])
        wins_tie = builder.and_(tie, builder.icmp_signed("<", news[1], olds[1]))
        beaten = builder.or_(builder.fcmp_ordered("<", news[0], olds[0]), wins_tie)
        bits = builder.bitcast(beaten, mask := ir.IntType(lanes))
        after_beaten = builder.bitcast(builder.shl(bits, mask(1)), beaten.type)
        changed = builder.and_(beaten, _first_lanes(builder, n, lanes))
        for place, old, new in zip(places, olds, news, strict=True):
            entering = builder.select(after_beaten, _shifted(builder, old, new), new)
            builder.store(builder.select(changed, entering, old), place, align=1)
        return context.get_dummy_value()

    return types.none, emit
