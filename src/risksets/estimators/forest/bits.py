"""Row sets as bitmasks of 64 rows per word, and the bit intrinsics that numba lacks.

The intrinsics are portable LLVM IR, which compiles to the vector instructions that the CPU supports.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from risksets.estimators.forest.intrinsics import define_intrinsic

WORD_BITS = 64


def round_up_to_words(row_count: int) -> int:
    """Round `row_count` up to a multiple of `WORD_BITS`."""
    return -(-row_count // WORD_BITS) * WORD_BITS


def pack_bits(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack `flags` into 64-bit words along the last axis."""
    padded = np.zeros((*flags.shape[:-1], round_up_to_words(flags.shape[-1])), bool)
    padded[..., : flags.shape[-1]] = flags
    return np.packbits(padded, axis=-1, bitorder="little").view("<u8")


@define_intrinsic
def mask_below(_context: Any, values: Any, word_index: Any, limit: Any) -> Any:
    """`mask_below(values, word_index, limit)`: bit i is set if `values[64 * word_index + i] < limit`.

    `values` must be unsigned, contiguous and padded to whole words, and `limit` must fit its dtype.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type, pointer = _get_word_pointer(context, builder, values, *arguments[:2])
        first_lane = builder.insert_element(vector_type(None), arguments[2], ir.IntType(32)(0))
        limits = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), WORD_BITS)(None))
        return builder.bitcast(
            builder.icmp_unsigned("<", builder.load(pointer, align=1), limits), ir.IntType(WORD_BITS)
        )

    return types.uint64(values, types.uint64, values.dtype), generate_code


@define_intrinsic
def add_bits(_context: Any, counts: Any, word_index: Any, bits: Any) -> Any:
    """`add_bits(counts, word_index, bits)`: add bit i to `counts[64 * word_index + i]`."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector_type, pointer = _get_word_pointer(context, builder, counts, *arguments[:2])
        increments = builder.zext(builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), WORD_BITS)), vector_type)
        builder.store(builder.add(builder.load(pointer, align=1), increments), pointer, align=1)

    return types.void(counts, types.uint64, types.uint64), generate_code


@define_intrinsic
def count_bits(_context: Any, word: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate_code


@define_intrinsic
def find_lowest_bit(_context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit. `word` must be nonzero."""

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.uint64(types.uint64), generate_code


def _get_word_pointer(context: Any, builder: Any, array_type: Any, array: Any, word_index: Any) -> tuple[Any, Any]:
    """Return the vector type of 64 elements of `array`, and a pointer to the vector at `word_index`."""
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), WORD_BITS)
    data_pointer = context.make_array(array_type)(context, builder, array).data
    return vector_type, builder.gep(builder.bitcast(data_pointer, vector_type.as_pointer()), [word_index])
