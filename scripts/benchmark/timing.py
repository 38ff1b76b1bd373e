"""Time several calls against each other in one process."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable, Mapping

TURN_SECONDS = 0.02
BATCH_SECONDS = 0.001
HOPELESS = 5  # a side this many times slower than two others gets no further turn
# Noise can decide between sides this close, so they get several times the turns.
CLOSE, LONG_RACE = 1.25, 4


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
    best = dict.fromkeys(calls, float("inf"))

    def run_round(names: list[str]) -> list[str]:
        for name in names:
            best[name] = min(_turn(calls[name]), best[name])
        return names[1:] + names[:1]

    running = list(calls)
    for _ in range(rounds):
        running = run_round(running)
        runner_up = sorted(best.values())[:2][-1]
        running = [name for name in running if best[name] < HOPELESS * runner_up]
    leaders = [name for name in running if best[name] < CLOSE * min(best.values())]
    for _ in range((LONG_RACE - 1) * rounds if leaders[1:] else 0):
        leaders = run_round(leaders)
    return best
