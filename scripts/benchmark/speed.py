"""The sections that time calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numba
import numpy as np
import torch

from .agreement import Disagreement, check_agreement
from .case import Array, Case, Floats, Function, Job, aligned
from .cases import pick
from .options import Options
from .results import BOTH, FORWARD, Row
from .sides import SIDES, Call, jax_call, library, opgen_side, torch_call, torch_side
from .timing import LONG_RACE, race

_CHAIN_LENGTH = 8
_LOOP = 1000


def passes(job: Job, options: Options) -> Iterator[tuple[str, Array | None]]:
    """Each mode, with its incoming gradient."""
    if FORWARD in options.modes:
        yield FORWARD, None
    if BOTH in options.modes and job.case.differentiable:
        (out,) = opgen_side(job, None)()
        yield BOTH, aligned(Floats(out.shape).draw(np.random.default_rng(1), out.dtype))


def _timed(section: str, job: Job, mode: str, calls: Mapping[str, Call], options: Options) -> Row:
    row = Row(section, job.case.name, mode, options.threads, {}, job.shape, job.case.blas)
    try:
        check_agreement({side: call() for side, call in calls.items()}, job.case.random)
    except Disagreement as error:
        raise Disagreement(f"{row.label}: {error}") from None
    return replace(row, values=race(calls, options.rounds))


def against_peers(
    section: str, options: Options, cases: Sequence[Case], elements: int, dtype: str = "float32"
) -> Iterator[Row]:
    for case in options.chosen(cases):
        job = Job.of(case, elements, dtype)
        for mode, incoming in passes(job, options):
            calls = {side: SIDES[side](job, incoming) for side in ["opgen", *options.peers]}
            offered = {side: call for side, call in calls.items() if call}
            yield _timed(section, job, mode, offered, options)


def overhead(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    yield from against_peers(section, replace(options, peers=["torch"]), cases, 16)


def chains(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    """Separate calls that each read the last one's result, wherever that has left it."""

    def repeated(function: Function, value: Any) -> Sequence[Any]:
        for _ in range(_CHAIN_LENGTH):
            value = function(value)
        return [jax.block_until_ready(value) if isinstance(value, jax.Array) else value]

    jax.config.update("jax_enable_x64", False)
    for case in options.chosen(cases):
        job = Job.of(case, 2**20)
        (x,) = job.arrays
        assert case.numpy
        ours, eager, jitted, plain = (
            partial(function, **case.attrs)
            for function in (getattr(library(), case.operator), case.torch, case.jax, case.numpy)
        )
        torch.compiler.reset()
        calls = {
            "opgen": partial(repeated, ours, x),
            "torch": partial(repeated, eager, torch.tensor(x)),
            "compile": partial(repeated, torch.compile(eager, dynamic=False), torch.tensor(x)),
            "jax": partial(repeated, jax.jit(jitted), jax.numpy.array(x)),
            "numpy": partial(repeated, plain, x),
        }
        yield _timed(section, job, FORWARD, calls, options)


def bandwidth(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    """The time of a plain copy is scaled to the bytes that the operator reads and writes."""
    source = aligned(np.ones(2**24, np.float32))
    target = aligned(source)
    copies: dict[str, Function] = {
        "numpy": partial(np.copyto, target, source),
        "torch": partial(torch.from_numpy(target).copy_, torch.from_numpy(source)),
    }
    for case in options.chosen(cases):
        job = Job.of(case, source.size)
        (expected,) = torch_side(job, None)()
        out = aligned(np.zeros(expected.shape, np.float32))
        call = partial(getattr(library(), case.operator), *job.arrays, **case.attrs, out=out)
        call()
        check_agreement({"torch": [expected], case.name: [out]})
        times = race({"opgen": call, **copies}, options.rounds)
        moved = sum(array.nbytes for array in [*job.arrays, out])
        copy = min(times[side] for side in copies) * moved / (2 * source.nbytes)
        values = {"opgen": times["opgen"], "copy": copy}
        yield Row(section, case.name, FORWARD, options.threads, values, job.shape)


def scaling(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    def on(threads: int, call: Call) -> Sequence[Array]:
        library().set_num_threads(threads)
        return call()

    for case in options.chosen(cases):
        job = Job.of(case, 2**20)
        for mode, incoming in passes(job, options):
            call = opgen_side(job, incoming)
            calls = {"opgen": partial(on, 2, call), "one thread": partial(on, 1, call)}
            # Both cores are seldom quiet at once.
            longer = replace(options, rounds=LONG_RACE * options.rounds)
            row = _timed(section, job, mode, calls, longer)
            library().set_num_threads(options.threads)
            yield replace(row, threads=2)


def layouts(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    """A map through PyTorch on a permuted tensor, against the same map on a contiguous one."""

    def call(function: Function, tensors: list[Any], gradient: Any) -> Sequence[Any]:
        with torch.set_grad_enabled(gradient is not None):
            out = function(*tensors)
        slopes = [] if gradient is None else torch.autograd.grad(out, tensors, gradient)
        return [out.detach(), *slopes]

    for case in options.chosen(cases):
        function = partial(getattr(library("torch"), case.operator), **case.attrs)
        job = Job.of(case, 2**20)
        for variant, shape, order in [
            ("channels last", (16, 64, 32, 32), (0, 3, 1, 2)),
            ("transposed", (1024, 1024), (1, 0)),
        ]:
            stored = [shape[axis] for axis in np.argsort(order)]
            permuted = [torch.tensor(each).view(stored).permute(order) for each in job.arrays]
            given = {"opgen": permuted, "contiguous": [each.contiguous() for each in permuted]}
            for mode in options.modes:
                calls = {
                    side: partial(
                        call,
                        function,
                        [each.requires_grad_() for each in tensors],
                        tensors[0].detach().clone() if mode == BOTH else None,
                    )
                    for side, tensors in given.items()
                }
                if any(each.stride() != permuted[0].stride() for each in calls["opgen"]()):
                    raise Disagreement(f"{case.name}, {variant}: a result has another layout")
                row = _timed(section, job, mode, calls, options)
                yield replace(row, name=f"{case.name}, {variant}", shape="×".join(map(str, shape)))


def binding_cost(section: str, options: Options) -> Iterator[Row]:
    """A call on 16 elements through each binding, and the framework's own operator."""
    for case in options.chosen(pick("mish")):
        job = Job.of(case, 16)
        for mode, incoming in passes(job, options):
            calls = {
                "opgen": opgen_side(job, incoming),
                "generated.torch": torch_call(library("torch").mish, job, incoming),
                "PyTorch": torch_side(job, incoming),
                "generated.jax": jax_call(library("jax").mish, job, incoming),
                "jax.jit": jax_call(case.jax, job, incoming),
            }
            if incoming is None and case.numpy:
                calls["generated.dask"] = _dask_call(library("dask").mish, job)
                calls["Dask"] = _dask_call(case.numpy, job)
            row = _timed(section, job, mode, calls, options)
            if incoming is None:
                loops = race(_numba_loops(*job.arrays), options.rounds)
                row.values.update({side: seconds / _LOOP for side, seconds in loops.items()})
            yield row


def _numba_loops(x: Array) -> dict[str, Call]:
    """Many calls each, so that entering the compiled function does not count."""
    mish = library().mish

    def fresh(x: Array, _: Array) -> None:
        for _call in range(_LOOP):
            mish(x)

    def given(x: Array, out: Array) -> None:
        for _call in range(_LOOP):
            mish(x, out=out)

    loops = {"inside @njit": fresh, "inside @njit, with out=": given}
    return {side: partial(numba.njit(loop), x, x.copy()) for side, loop in loops.items()}


def _dask_call(function: Function, job: Job) -> Call:
    import dask.array

    arrays = [dask.array.from_array(array) for array in job.arrays]  # type: ignore[no-untyped-call]
    return lambda: [function(*arrays).compute(scheduler="synchronous")]


def torch_binding(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    for case in options.chosen(cases):
        job = Job.of(case, 2**20)
        for mode, incoming in passes(job, replace(options, modes=[BOTH])):
            bound = torch_call(getattr(library("torch"), case.operator), job, incoming)
            calls = {"opgen": bound, "torch": torch_side(job, incoming)}
            yield _timed(section, job, mode, calls, options)
