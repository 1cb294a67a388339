"""A 64-byte vector of floats for Numba. LLVM maps it onto whatever registers the CPU has.

Positions count elements from the start of a C-contiguous array.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

VECTOR_BYTES = 64  # a cache line. LLVM splits a vector on processors with narrower registers.


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def operation(typer: Callable[..., Any]) -> Any:
    """An intrinsic from a function of the argument types that returns (result type, code emitter)."""

    def define(_: Any, *arguments: Any) -> Any:
        result, emit = typer(*arguments)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, *cgutils.unpack_tuple(builder, values[0]))

        return result(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(define)


def address(context: Any, builder: Any, kind: Any, array: Any, position: Any, target: Any) -> Any:
    data = context.data_model_manager[kind].get(builder, array, "data")
    return builder.bitcast(builder.gep(data, [position]), context.get_value_type(target).as_pointer())


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    bits = 32 if isinstance(kind.element, ir.FloatType) else 64
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f{bits}")
    return builder.call(function, vectors)


def shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, order)


def repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, ir.IntType(32)(0))
    return shuffle(builder, first, [0] * count)


def _lower(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = range(half), range(half, 2 * half)
        vector = combine(shuffle(builder, vector, low), shuffle(builder, vector, high))
    return builder.extract_element(vector, ir.IntType(32)(0))


def cpu_has(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


@operation
def has_many_registers() -> Any:
    """Whether the CPU holds 32 whole vectors, as a constant. Others hold 8 at most."""
    return types.boolean, lambda context, _: context.get_constant(types.boolean, cpu_has(context, "avx512f"))


@operation
def lanes(array: Any) -> Any:
    """How many of the array's elements make a vector, as a constant."""
    return types.intp, lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@operation
def load(array: Any, position: Any) -> Any:
    vector = Vector(array.dtype)
    return vector, lambda context, builder, a, i: builder.load(
        address(context, builder, array, a, i, vector), align=1
    )


@operation
def load_some(array: Any, position: Any, count: Any, like: Any) -> Any:
    """Up to `count` elements, then zeros, widened to the type of the array `like`."""
    result = Vector(like.dtype)
    stored = Vector(array.dtype, result.lanes)

    def emit(context: Any, builder: Any, a: Any, i: Any, n: Any, _: Any) -> Any:
        word = ir.IntType(32)
        numbers = ir.Constant(ir.VectorType(word, result.lanes), list(range(result.lanes)))
        wanted = builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(n, word), result.lanes))
        zeros = context.get_value_type(stored)([0.0] * result.lanes)
        start = address(context, builder, array, a, i, stored)
        signature = ir.FunctionType(zeros.type, [start.type, word, wanted.type, zeros.type])
        name = f"llvm.masked.load.v{result.lanes}f{array.dtype.bitwidth}.p0"
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        values = builder.call(function, [start, word(1), wanted, zeros])
        return builder.fpext(values, context.get_value_type(result))

    return result, emit


@operation
def load_wide(array: Any, position: Any) -> Any:
    """Eight elements of either float type, as a vector of float64."""
    wide = Vector(types.float64)

    def emit(context: Any, builder: Any, a: Any, i: Any) -> Any:
        stored = builder.load(
            address(context, builder, array, a, i, Vector(array.dtype, wide.lanes)), align=1
        )
        return builder.fpext(stored, context.get_value_type(wide))

    return wide, emit


@operation
def store(array: Any, position: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, a: Any, i: Any, v: Any) -> Any:
        builder.store(v, address(context, builder, array, a, i, vector), align=1)
        return context.get_dummy_value()

    return types.none, emit


@operation
def element(array: Any, position: Any) -> Any:
    """Like indexing, without the test for a negative position that would slow a hot loop."""
    return array.dtype, lambda context, builder, a, i: builder.load(
        address(context, builder, array, a, i, array.dtype)
    )


@operation
def put(array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, a: Any, i: Any, x: Any) -> Any:
        target = address(context, builder, array, a, i, array.dtype)
        builder.store(context.cast(builder, x, value, array.dtype), target)
        return context.get_dummy_value()

    return types.none, emit


@operation
def prefetch(array: Any, position: Any) -> Any:
    """Start fetching a cache line. A position past the end is harmless."""

    def emit(context: Any, builder: Any, a: Any, i: Any) -> Any:
        line, word = address(context, builder, array, a, i, types.uint8), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [line.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [line, word(0), word(2), word(1)])  # to read, into L2, as data
        return context.get_dummy_value()

    return types.none, emit


@operation
def splat(array: Any, value: Any) -> Any:
    """A vector of the array's type with the value in every lane."""
    vector = Vector(array.dtype)
    return vector, lambda context, builder, _, x: repeat(
        builder, context.cast(builder, x, value, array.dtype), vector.lanes
    )


@operation
def plus(a: Any, b: Any) -> Any:
    return a, lambda _, builder, x, y: builder.fadd(x, y)


@operation
def minus(a: Any, b: Any) -> Any:
    return a, lambda _, builder, x, y: builder.fsub(x, y)


@operation
def times(a: Any, b: Any) -> Any:
    return a, lambda _, builder, x, y: builder.fmul(x, y)


@operation
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""
    return a, lambda _, builder, *vectors: _call(builder, "fmuladd", *vectors)


@operation
def root(vector: Any) -> Any:
    return vector, lambda _, builder, v: _call(builder, "sqrt", v)


@operation
def rounded(vector: Any) -> Any:
    return vector, lambda _, builder, v: _call(builder, "rint", v)


@operation
def lower(a: Any, b: Any) -> Any:
    return a, lambda _, builder, x, y: _lower(builder, x, y)


@operation
def higher(a: Any, b: Any) -> Any:
    return a, lambda _, builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)


@operation
def where_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return then, lambda _, builder, x, y, *choices: builder.select(builder.fcmp_ordered("<", x, y), *choices)


@operation
def transpose(array: Any, position: Any, stride: Any) -> Any:
    """In place, the square of vectors that starts there and has its lines `stride` apart."""
    vector = Vector(array.dtype)
    count, half = vector.lanes, vector.lanes // 2

    def emit(context: Any, builder: Any, a: Any, i: Any, step: Any) -> Any:
        places = [
            address(context, builder, array, a, builder.add(i, builder.mul(step, i.type(n))), vector)
            for n in range(count)
        ]
        lines = [builder.load(place, align=1) for place in places]
        zips = [[first + lane // 2 + lane % 2 * count for lane in range(count)] for first in (0, half)]
        orders = [ir.VectorType(ir.IntType(32), count)(order) for order in zips]
        # Each perfect shuffle moves a bit from the line's number to the lane's.
        for _ in range(half.bit_length()):
            lines = [
                builder.shuffle_vector(lines[n], lines[n + half], order)
                for n in range(half)
                for order in orders
            ]
        for line, place in zip(lines, places, strict=True):
            builder.store(line, place, align=1)
        return context.get_dummy_value()

    return types.none, emit


@operation
def smallest(vector: Any) -> Any:
    return vector.dtype, lambda _, builder, v: _fold(builder, v, lambda a, b: _lower(builder, a, b))


@operation
def total(vector: Any) -> Any:
    return vector.dtype, lambda _, builder, v: _fold(builder, v, builder.fadd)


@operation
def at_most(a: Any, b: Any) -> Any:
    """A mask with a bit set for each lane where a <= b."""
    return types.intp, lambda context, builder, x, y: builder.zext(
        builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(a.lanes)),
        context.get_value_type(types.intp),
    )


@operation
def first_lane(mask: Any) -> Any:
    return mask, lambda _, builder, bits: builder.cttz(bits, ir.IntType(1)(0))
