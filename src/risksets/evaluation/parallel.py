"""Runs the repetitions of a resampling experiment in threads, where that is faster."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

#: With fewer cases, a repetition is mostly Python code, which holds the GIL.
MIN_THREADED_CASE_COUNT = 100_000
THREAD_COUNT = 2


def map_repetitions[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], case_count: int
) -> list[Result]:
    """`function` of each item, in order. It must have no side effect, such as drawing from a shared generator."""
    if case_count < MIN_THREADED_CASE_COUNT:
        return list(map(function, items))
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return list(pool.map(function, items, buffersize=2 * THREAD_COUNT))
