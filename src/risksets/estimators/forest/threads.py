"""Distribute a forest's trees over threads. The kernels release the GIL, so the threads run in parallel."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from joblib import effective_n_jobs


def map_in_threads[Result](
    function: Callable[[slice], Result], count: int, max_slice_size: int, n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function` of near-equal slices of `range(count)`, in order, each of at most `max_slice_size` items."""
    n_threads = effective_n_jobs(n_jobs)
    n_tasks = min(count, n_threads * -(-count // (max_slice_size * n_threads)))
    slices = [slice(*bounds) for bounds in pairwise(count * task // n_tasks for task in range(n_tasks + 1))]
    with ThreadPoolExecutor(n_threads) as executor:
        yield from executor.map(function, slices)
