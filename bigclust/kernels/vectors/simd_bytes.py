"""Vectors of bytes, and their dot products in 32-bit integers, which are exact on any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from bigclust.kernels.vectors.simd import Vector, address, cpu_has, operation, repeat, shuffle

WORDS = Vector(types.int32)  # each holds four bytes, or the sum of their products


def multiplies_bytes() -> bool:
    """Whether this CPU has an instruction for it. Without, bytes are little faster than floats."""
    return any(cpu_has(cpu_target.target_context, feature) for feature in ("avx512vnni", "avxvnni"))


def _by_instruction(builder: Any, *vectors: Any) -> Any:
    kind = vectors[0].type
    name = f"llvm.x86.avx512.vpdpbusd.{32 * kind.count}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
    return builder.call(function, vectors)


def _by_halves(builder: Any, *vectors: Any) -> Any:
    halves = [[shuffle(builder, vector, range(first, first + 8)) for vector in vectors] for first in (0, 8)]
    order = ir.VectorType(ir.IntType(32), 16)(list(range(16)))
    return builder.shuffle_vector(*(_by_instruction(builder, *half) for half in halves), order)


def _by_widening(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """The even bytes and then the odd ones as 16-bit numbers, in the form that LLVM turns into pmaddwd."""
    short, long = (ir.VectorType(ir.IntType(bits), 32) for bits in (16, 32))
    eight = short([8] * 32)
    odd = builder.bitcast(unsigned, short), builder.bitcast(signed, short)
    for left, right in ([builder.shl(pairs, eight) for pairs in odd], odd):
        left, right = builder.lshr(left, eight), builder.ashr(right, eight)
        products = builder.mul(builder.sext(left, long), builder.sext(right, long))
        pairs = (shuffle(builder, products, range(first, 32, 2)) for first in (0, 1))
        sums = builder.add(sums, builder.add(*pairs))
    return sums


@operation
def add_products(sums: Any, unsigned: Any, signed: Any) -> Any:
    """To each word of `sums`, the four products of the bytes in the same word of the others."""

    def emit(context: Any, builder: Any, *vectors: Any) -> Any:
        if cpu_has(context, "avx512vnni"):
            return _by_instruction(builder, *vectors)
        return (_by_halves if cpu_has(context, "avxvnni") else _by_widening)(builder, *vectors)

    return WORDS, emit


@operation
def load_words(array: Any, position: Any) -> Any:
    return WORDS, lambda context, builder, a, i: builder.load(
        address(context, builder, array, a, i, WORDS), align=1
    )


@operation
def repeat_word(array: Any, position: Any) -> Any:
    """Four bytes of the array, in every word."""
    return WORDS, lambda context, builder, a, i: repeat(
        builder, builder.load(address(context, builder, array, a, i, types.int32), align=1), WORDS.lanes
    )


@operation
def as_floats(words: Any) -> Any:
    floats = Vector(types.float32)
    return floats, lambda context, builder, v: builder.sitofp(v, context.get_value_type(floats))


@operation
def store_bytes(array: Any, position: Any, vector: Any) -> Any:
    """Floats that are whole numbers from -127 to 127, as a byte each."""
    narrow = Vector(types.int8, vector.lanes)

    def emit(context: Any, builder: Any, a: Any, i: Any, v: Any) -> Any:
        stored = builder.fptosi(v, context.get_value_type(narrow))
        builder.store(stored, address(context, builder, array, a, i, narrow), align=1)
        return context.get_dummy_value()

    return types.none, emit
