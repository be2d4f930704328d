"""Control over the machine code of hot loops, for which numba has no option."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

define_intrinsic = cast(Callable[[Any], Callable], intrinsic)  # Callers do not pass the first argument.


@define_intrinsic
def allocate_locals(_context: Any, template: Any) -> Any:
    """Return a pointer to a zeroed integer for each item of the tuple `template`. LLVM can keep these in registers."""

    def generate_code(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        array_type = ir.ArrayType(ir.IntType(64), len(template))
        return builder.bitcast(cgutils.alloca_once_value(builder, array_type(None)), ir.IntType(64).as_pointer())

    return types.CPointer(types.int64)(template), generate_code


@define_intrinsic
def select_value(_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false` for integers, without a branch that the CPU could mispredict."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        selection = builder.select(*arguments)
        selection.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selection

    return types.int64(types.boolean, types.int64, types.int64), generate_code


@define_intrinsic
def prevent_inlining(_context: Any) -> Any:
    """Keep the calling function separate. Inlined in a large kernel, its loop would reload pointers from the stack."""

    def generate_code(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("noinline")

    return types.void(), generate_code
