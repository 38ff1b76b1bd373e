"""The sections on memory, and on how work grows with the job."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .agreement import check_agreement
from .case import Array, Case, Job, aligned
from .options import Options
from .results import BOTH, FORWARD, Row
from .sides import Call, opgen_side, package_of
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


def _tenfold(job: Job) -> Job:
    """The first axis of the first input repeated, in every input that starts with that axis."""
    ops, length = package_of(job.case), len(job.arrays[0])
    axes = [each.pattern.split()[0] for each in ops.schema(getattr(ops, job.case.operator)).inputs]

    def grown(array: Array, axis: str) -> Array:
        if axis == axes[0]:
            return np.concatenate(10 * [array])
        are_offsets = array.dtype.kind == "i" and array.ndim == 1 and array[0] < array[-1] == length
        return 10 * array if are_offsets else array

    return replace(job, arrays=list(map(grown, job.arrays, axes)))


def backward_memory(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    """The peak of a call with its backward pass, beside all its inputs, results and gradients."""
    for case in options.chosen(cases):
        plain = Job.of(case, 2**20)
        for name, job in [(case.name, plain), (f"{case.name}, ten times", _tenfold(plain))]:
            for mode, incoming in passes(job, replace(options, modes=[BOTH])):
                peak, results = _bytes(opgen_side(job, incoming))
                given = sum(each.nbytes for each in [*job.arrays, incoming] if each is not None)
                values = {"peak bytes": float(peak + given), "array bytes": results + given}
                yield Row(section, name, mode, options.threads, values, job.shape)


def in_place(
    section: str, options: Options, cases: Sequence[tuple[Case, list[int]]]
) -> Iterator[Row]:
    """`out=` as the inputs at the given positions, and as buffers of their own."""
    for case, positions in cases:
        if not options.wants(case.operator):
            continue
        job = Job.of(case, 2**22)
        operator = partial(getattr(package_of(case), case.operator), **case.attrs)
        own = [aligned(array) for array in job.arrays]
        targets = {
            "opgen": (own, [own[n] for n in positions]),
            "separate": (job.arrays, [aligned(own[n]) for n in positions]),
        }
        calls = {
            side: partial(operator, *arrays, out=tuple(out) if out[1:] else out[0])
            for side, (arrays, out) in targets.items()
        }
        for call in calls.values():
            call()
        check_agreement({side: out for side, (_, out) in targets.items()})
        values = race(calls, options.rounds) | {"peak bytes": _bytes(calls["opgen"])[0]}
        yield Row(section, case.name, FORWARD, options.threads, values, job.shape)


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
