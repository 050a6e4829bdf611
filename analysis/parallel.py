"""Work on several cores with results that do not depend on how many there are."""

import gc
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
WORKERS = min(_usable or 1, 8)


def collect_garbage_rarely() -> None:
    """For our own processes. Imports and plots make many objects, which Python keeps rescanning."""
    gc.set_threshold(100_000, 20, 50)


@contextmanager
def thread_pool(workers: int = WORKERS) -> Iterator[ThreadPoolExecutor]:
    """After a failure or Ctrl-C, it starts nothing more."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads. It reads few items ahead, so a stream stays within memory."""
    pending: deque[Future[Result]] = deque()
    with thread_pool() as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            # The spare items keep the workers busy while the caller uses a result.
            if len(pending) > WORKERS + 2:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


@cache
def _native_pools() -> Any:
    import sklearn.cluster  # noqa: F401  (loads the OpenMP runtime, so that the controller sees it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_threaded() -> Any:
    """Hold BLAS and OpenMP to one thread: their sums change in the last bits with the thread count."""
    return _native_pools().limit(limits=1)


def fit_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Several numerical jobs side by side, each on one thread."""
    with single_threaded(), ThreadPoolExecutor(WORKERS, initializer=single_threaded) as pool:
        return list(pool.map(work, items))


def side_by_side(**jobs: Callable[[], Any]) -> dict[str, Any]:
    """Each job's result, by its name. They start in this order, so the longest should come first."""
    return dict(zip(jobs, fit_each(lambda job: job(), jobs.values())))
