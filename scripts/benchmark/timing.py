"""Time several calls against each other in one process."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable, Mapping

TURN_SECONDS = 0.02
BATCH_SECONDS = 0.001
HOPELESS = 5  # a side this many times slower than two others gets no further turn


def _wait_for_quiet() -> None:
    """Thread pools spin for a while after their work, and would slow down the next side."""
    for _ in range(100):
        others = time.process_time() - time.thread_time()
        time.sleep(0.005)
        if time.process_time() - time.thread_time() - others < 0.0005:
            return


def _turn(call: Callable[[], object]) -> float:
    """The best mean of batches of calls. The first call warms caches and wakes threads."""
    _wait_for_quiet()
    timer = timeit.Timer(call)
    best = timer.timeit(1)
    deadline = time.perf_counter() + TURN_SECONDS
    while True:
        count = max(1, int(BATCH_SECONDS / best))
        best = min(best, timer.timeit(count) / count)
        if time.perf_counter() > deadline:
            return best


def race(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The best seconds for each call. They take turns, in an order that rotates."""
    best: dict[str, float] = {}
    running = list(calls)
    for _ in range(rounds):
        for name in running:
            best[name] = min(_turn(calls[name]), best.get(name, float("inf")))
        runner_up = sorted(best.values())[:2][-1]
        running = [name for name in running[1:] + running[:1] if best[name] < HOPELESS * runner_up]
    return {name: best[name] for name in calls}
