"""Compile functions with numba and cache the machine code until the source changes."""

import inspect
import pickle
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba import njit

# Inlined helpers allocate nothing, so they can skip the reference counting otherwise done at every node.
compile_inline = njit(forceinline=True, _nrt=False, error_model="numpy")  # type: ignore[call-overload]
#: Inside a kernel, `int()` does not convert an unsigned integer to a signed one.
to_signed = cast(Callable[[Any], int], np.int64)


def compile_kernel[Function: Callable](function: Function) -> Function:
    """Compile `function` on first use. It releases the GIL, so threads can run it in parallel.

    Numba invalidates its cache only when the function's own file changes, although it inlines helpers from other files.
    The cache key includes the function's name, so a checksum of the sibling modules is appended to that name.
    """
    function.__qualname__ += f"_{_compute_checksum(Path(inspect.getfile(function)).parent):08x}"
    try:
        dispatcher = njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # Numba found no writable cache directory, so each process compiles the function.
        return cast(Function, njit(nogil=True, error_model="numpy")(function))
    dispatcher.compile = partial(_compile_signature, dispatcher, dispatcher.compile)  # type: ignore[method-assign]
    return cast(Function, dispatcher)


def _compile_signature(dispatcher: Any, load_or_compile: Callable, signature: Any) -> Any:
    try:
        return load_or_compile(signature)
    except EOFError, pickle.UnpicklingError:  # A cache file is truncated. `recompile` empties the cache's index.
        dispatcher.recompile()
        return load_or_compile(signature)


@cache
def _compute_checksum(directory: Path) -> int:
    sources = [Path(__file__), *sorted(directory.glob("*.py"))]
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))
