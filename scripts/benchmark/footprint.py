"""The sections on memory, and on how work grows with the job."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .case import Case, Job
from .options import Options
from .results import BOTH, FORWARD, Row
from .sides import Call, opgen_side
from .speed import passes
from .timing import race


def _bytes(call: Call) -> tuple[int, int]:
    """The peak of a call, and its results. All buffers but a thread's scratch come from NumPy."""
    call()
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, sum(array.nbytes for array in results)


def memory(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    for case in options.chosen(cases):
        job = Job.of(case, 2**24)
        peak, outputs = _bytes(opgen_side(job, None))
        values: dict[str, float] = {"peak bytes": peak, "output bytes": outputs}
        yield Row(section, case.name, FORWARD, options.threads, values, job.shape)


def backward_memory(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    """The peak of a call with its backward pass, beside all its inputs, results and gradients."""
    for case in options.chosen(cases):
        job = Job.of(case, 2**20)
        for mode, incoming in passes(job, replace(options, modes=[BOTH])):
            peak, results = _bytes(opgen_side(job, incoming))
            given = sum(each.nbytes for each in [*job.arrays, incoming] if each is not None)
            values: dict[str, float] = {"peak bytes": peak + given, "array bytes": results + given}
            yield Row(section, case.name, mode, options.threads, values, job.shape)


def growth(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    for case in options.chosen(cases):
        small, large = Job.of(case, 2**20), Job.of(case, 10 * 2**20)
        for (mode, few), (_, many) in zip(
            passes(small, options), passes(large, options), strict=True
        ):
            calls = {"small": opgen_side(small, few), "large": opgen_side(large, many)}
            row = Row(section, case.name, mode, options.threads, {}, large.shape)
            sizes = {}
            for size, call in calls.items():
                peak, outputs = _bytes(call)
                sizes[f"{size} buffer bytes"] = peak - outputs
            yield replace(row, values=race(calls, options.rounds) | sizes)
