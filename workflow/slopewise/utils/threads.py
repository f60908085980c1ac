"""A thread pool with ordered results, and BLAS thread limits, so that output does not depend on the core count."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import Any

MAX_THREADS = 4


_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_limit_lock = threading.Lock()


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, which a scheduler or `taskset` can restrict."""
    return os.process_cpu_count() or 1


def get_thread_count() -> int:
    """Return the number of threads that `map_ordered` uses in this context."""
    return _threads.get() or min(MAX_THREADS, get_cpu_count())


@cache
def _get_blas_controller(_with_scipy: bool) -> Any:
    """Return a controller of the loaded BLAS libraries. SciPy loads a second one, so `_with_scipy` is the cache key."""
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_threads(threads: int | None = None) -> Iterator[None]:
    """Limit `map_ordered` to `threads` threads and BLAS to one, and restore the caller's limits on exit.

    A threaded BLAS would round differently on each core count.
    """
    with ExitStack() as stack:
        stack.callback(_threads.reset, _threads.set(threads or get_thread_count()))
        loaded = _get_blas_controller("scipy.linalg" in sys.modules)
        with _limit_lock:  # a limit that another thread has set is restored by that thread
            if threaded := [blas.filepath for blas in loaded.lib_controllers if blas.num_threads != 1]:
                stack.enter_context(loaded.select(filepath=threaded).limit(limits=1))
        yield


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_threads: int = MAX_THREADS
) -> Iterator[Result]:
    """Like `map`, on up to `max_threads` threads. At most one item more than the thread count is in memory."""
    threads, is_limited = min(max_threads, get_thread_count()), _threads.get() is not None
    rest = iter(items)
    first = list(islice(rest, 2)) if threads > 1 else []
    if len(first) < 2:  # one thread, or one item, needs no pool
        yield from map(function, chain(first, rest))
        return
    items = chain(iter(first), rest)
    del first  # otherwise these two items stay in memory until the end

    def call_limited(item: Item) -> Result:
        with limit_threads(1):  # MKL's limit holds only in the thread that sets it
            return function(item)

    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(call_limited if is_limited else function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def run_each[Item](function: Callable[[Item], None], items: Iterable[Item], max_threads: int = MAX_THREADS) -> None:
    """Call `function` on each of `items` for its side effect, on up to `max_threads` threads."""
    deque(map_ordered(function, items, max_threads), maxlen=0)
