"""Worker processes, each of which imports the numerical libraries once and runs many jobs.

Snakemake would either start a process for each job, at over a second each, or run jobs in threads, which share the
GIL and cannot be interrupted. Workers also keep the libraries' signal handlers out of a parent workflow's process.
"""

import gc
import importlib.util
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, LifoQueue
from typing import TYPE_CHECKING, cast

from slopewise.utils import progress
from slopewise.utils.errors import SlopewiseError, SystemFaultError
from slopewise.utils.threads import get_cpu_count

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_IDLE_WORKER_TIMEOUT_SECONDS = 0.25  # after this, a job starts another worker
_STATUS_INTERVAL_SECONDS = 0.1
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# The arguments of glibc's `mallopt`. By default it unmaps each block's arrays, and the next block faults every page in
# again. With one arena, all threads reuse the same free memory.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC_OPTIONS = {_M_TRIM_THRESHOLD: 64 << 20, _M_MMAP_THRESHOLD: 32 << 20, _M_ARENA_MAX: 1}


class PoolStoppedError(Exception):
    """The run was interrupted."""


class _Worker:
    """An executor of one process, so that a job that runs out of memory fails no other job."""

    def __init__(self, thread_count: int, preload_report: bool, forks: bool) -> None:
        environment = {"POLARS_MAX_THREADS": str(thread_count)} | os.environ
        environment |= dict.fromkeys(_BLAS_THREAD_VARIABLES, "1")
        environment["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # searching for them takes 15 ms
        environment["MPLBACKEND"] = "agg"  # a notebook's backend may not be installed
        environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e18"  # loky would restart a worker that caches a wide model
        if forks:
            os.environ.update(environment)
        from multiprocessing import Pipe, get_context

        from loky import ProcessPoolExecutor

        self._status, self._status_lock = "", threading.Lock()
        self._connection, worker_connection = Pipe()
        self.executor = ProcessPoolExecutor(
            max_workers=1,
            context=get_context("fork") if forks else None,
            initializer=_initialize_worker,
            initargs=(worker_connection, self._connection if forks else None, preload_report),
            env=environment,
        )
        with _block_sigint():
            self.startup = self.executor.submit(os.getpid)

    def read_status(self) -> str:
        with self._status_lock:
            while self._connection.poll():
                self._status = self._connection.recv()
            return self._status


def _is_fork_safe() -> bool:
    """Return whether this process has one thread. NumPy's and Polars' native threads are not in `active_count`."""
    return sys.platform == "linux" and threading.active_count() == 1 and not {"numpy", "polars"} & sys.modules.keys()


@contextmanager
def _block_sigint() -> Iterator[None]:
    """A new process inherits the signal mask, so Ctrl-C during its startup prints no traceback."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        yield


class WorkerPool:
    """Starts workers on demand, up to one for each CPU."""

    def __init__(self, thread_count: int, preload_report: bool) -> None:
        """`thread_count` sizes Polars' thread pool. With `preload_report`, workers import matplotlib at startup."""
        self.thread_count, self._preload_report = thread_count, preload_report
        self.is_stopped = False
        self._workers: list[_Worker] = []
        self._idle_workers: LifoQueue[_Worker] = LifoQueue()
        self._lock = threading.RLock()
        self._caller_ids: set[int] = set()

    def start(self, worker_count: int = 1, may_fork: bool = False) -> None:
        """Start workers until there are `worker_count`.

        A fork saves the start of an interpreter, 0.14 s. With `may_fork`, this process must hold no file lock.
        """
        with self._lock:
            while len(self._workers) < min(worker_count, get_cpu_count()) and not self.is_stopped:
                worker = _Worker(self.thread_count, self._preload_report, may_fork and _is_fork_safe())
                worker.startup.add_done_callback(lambda _, worker=worker: self._idle_workers.put(worker))
                self._workers.append(worker)

    def call[Result](self, function: Callable[[], Result]) -> Result:
        """Return `function()`, evaluated in a worker."""
        self._caller_ids.add(threading.get_ident())
        try:
            worker = self._wait_for_worker()
            return self._submit(worker, function)
        except Exception:
            if self.is_stopped:
                raise PoolStoppedError from None
            raise
        finally:
            self._caller_ids.remove(threading.get_ident())

    def _wait_for_worker(self) -> _Worker:
        self.start()
        while not self.is_stopped:
            with suppress(Empty):
                return self._idle_workers.get(timeout=_IDLE_WORKER_TIMEOUT_SECONDS)
            with self._lock:
                if not self._workers or any(worker.startup.done() for worker in self._workers):
                    self.start(min(len(self._workers) + 1, len(self._caller_ids)))
        raise PoolStoppedError

    def _submit[Result](self, worker: _Worker, function: Callable[[], Result]) -> Result:
        try:
            return cast(Result, worker.executor.submit(_call_in_worker, function).result())
        except BrokenExecutor as error:
            with self._lock, suppress(ValueError):
                self._workers.remove(worker)
            raise SystemFaultError("its worker process was killed, as happens when memory runs out.") from error
        finally:
            if worker in self._workers:
                self._idle_workers.put(worker)

    def get_status(self) -> str:
        return "; ".join(filter(None, (worker.read_status() for worker in list(self._workers))))

    def stop(self) -> None:
        """Kill the workers. They write only to the cache, and Snakemake discards an unfinished job's output."""
        self.is_stopped = True
        with self._lock:
            while self._workers:
                self._workers.pop().executor.shutdown(kill_workers=True)


def _initialize_worker(connection: "Connection", parent_connection: "Connection | None", preload_report: bool) -> None:
    gc.disable()  # imports create many objects and no garbage
    if parent_connection:  # a fork's copy would keep the pipe open after the parent has ended
        parent_connection.close()
    _configure_malloc()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills its workers
    threading.Thread(target=_send_statuses, args=[connection], daemon=True).start()
    _defer_numpy_tools()
    import slopewise.pipeline.analysis
    import slopewise.pipeline.stages

    if preload_report:
        import slopewise.pipeline.report_data.builders  # noqa: F401
    gc.freeze()
    gc.enable()


def _defer_numpy_tools() -> None:
    """Import NumPy's Fortran and test tools on first use: SciPy's `from numpy import *` spends 0.08 s on them."""
    import numpy

    for name in ("f2py", "testing"):
        if (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader and spec.name not in sys.modules:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def _configure_malloc() -> None:
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):  # musl has none
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)


def _send_statuses(connection: "Connection") -> None:
    """Send each change of the progress status, and terminate this process once the parent is gone."""
    previous_status = ""
    with suppress(OSError):
        while not connection.poll(_STATUS_INTERVAL_SECONDS):  # the parent sends nothing, so input means end of file
            if (status := progress.get_status()) != previous_status:
                connection.send(previous_status := status)
    signal.raise_signal(signal.SIGTERM)


def _call_in_worker[Result](function: Callable[[], Result]) -> Result:
    try:
        return function()
    except (SlopewiseError, OSError):
        raise
    except BaseException as error:  # a library's exception class may not be picklable
        replacement = RuntimeError(repr(error))
        replacement.add_note(traceback.format_exc())
        raise replacement from None
