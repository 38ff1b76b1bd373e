"""Run checks on all cores. Formulas cannot be pickled, so the workers are forks."""

from __future__ import annotations

import gc
import multiprocessing
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from opgen.runtime.cpu import cores

_T = TypeVar("_T")
_jobs: list[Callable[[], Any]] = []


def available() -> int:
    """The system libraries of macOS do not survive a fork, and Windows has none."""
    return cores.count() if sys.platform == "linux" else 1


def _start(jobs: Sequence[Callable[[], Any]]) -> None:
    _jobs[:] = jobs
    gc.freeze()  # the compiler makes many objects, and collections would take a tenth of its time
    gc.set_threshold(100_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends the workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _run(number: int) -> Any:
    return _jobs[number]()


def results_of(jobs: Sequence[Callable[[], _T]], workers: int) -> Generator[_T, None, None]:
    """In the order of the jobs. Closing it stops those that are left."""
    if min(workers, len(jobs)) < 2:
        yield from (job() for job in jobs)
        return
    others, fork = set(multiprocessing.active_children()), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(min(workers, len(jobs)), fork, _start, (jobs,)) as pool:
        try:
            for future in [pool.submit(_run, number) for number in range(len(jobs))]:
                yield future.result()
        except BaseException:
            for each in set(multiprocessing.active_children()) - others:
                each.terminate()
            raise
