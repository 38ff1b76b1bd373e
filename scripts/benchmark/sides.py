"""How each side runs a job.

A side returns a call without arguments. That gives the first output and then, if a gradient
comes in, a gradient of its own for each differentiated input.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import torch

import opgen as og
from opgen.project import loading

from .case import Array, Case, Function, Job
from .options import ROOT

Call = Callable[[], Sequence[Any]]


def library(binding: str = "") -> Any:
    return importlib.import_module(f"generated.{binding}" if binding else "generated")


@cache
def _gallery(operator: str) -> Any:
    return og.compile(loading.select(loading.load(ROOT / "examples" / "gallery"), [operator]))


def package_of(case: Case) -> Any:
    return _gallery(case.operator) if case.in_gallery else library()


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def gradient_arguments(job: Job, ops: Any) -> tuple[tuple[str, ...], list[None]]:
    """A pullback's `wrt`, and its incoming gradients after the first."""
    schema = ops.schema(getattr(ops, job.case.operator))
    wrt = tuple(schema.inputs[n].name for n in job.differentiated)
    return wrt, [None] * (sum(each.grad for each in schema.outputs) - 1)


def opgen_side(job: Job, incoming: Array | None, package: Any = None) -> Call:
    ops, arrays, attrs = package or package_of(job.case), job.arrays, job.case.attrs
    operator = getattr(ops, job.case.operator)
    if incoming is None:
        return lambda: [first(operator(*arrays, **attrs))]
    wrt, others = gradient_arguments(job, ops)

    def call() -> Sequence[Any]:
        out, pullback = ops.vjp(operator, *arrays, **attrs)
        gradients = pullback(incoming, *others, wrt=wrt)
        return [first(out), *(each for each in gradients if each is not None)]

    return call


def _forward_only(field: str, job: Job, incoming: Array | None) -> Call | None:
    function, arrays, attrs = getattr(job.case, field), job.arrays, job.case.attrs
    is_offered = function and incoming is None
    return (lambda: [first(function(*arrays, **attrs))]) if is_offered else None


def torch_call(function: Function, job: Job, incoming: Array | None) -> Call:
    tensors, attrs = [torch.tensor(array) for array in job.arrays], job.case.attrs
    if incoming is None:
        return lambda: [first(function(*tensors, **attrs))]
    leaves = [tensors[n].requires_grad_() for n in job.differentiated]
    gradient = torch.tensor(incoming)

    def call() -> Sequence[Any]:
        out = first(function(*tensors, **attrs))
        out.backward(gradient)
        results = [out.detach(), *(leaf.grad for leaf in leaves)]
        for leaf in leaves:
            leaf.grad = None
        return results

    return call


def torch_side(job: Job, incoming: Array | None) -> Call:
    return torch_call(job.case.torch, job, incoming)


def compile_side(job: Job, incoming: Array | None) -> Call | None:
    if not job.case.compiles:
        return None
    # Otherwise each call would first try the guards of earlier jobs.
    torch.compiler.reset()
    compiled = job.case.compiled or torch.compile(job.case.torch, fullgraph=True, dynamic=False)
    return torch_call(compiled, job, incoming)


def jax_call(function: Function, job: Job, incoming: Array | None) -> Call:
    double = any(array.dtype == "float64" for array in job.arrays)
    jax.config.update("jax_enable_x64", double)  # type: ignore[no-untyped-call]
    function = partial(function, **job.case.attrs)

    def forward(arrays: list[Any], key: dict[str, Any]) -> Any:
        results = function(*arrays, **key)
        # Or else XLA would leave out the work for the other results.
        return (
            [*results] if isinstance(results, tuple) and job.case.in_gallery else [first(results)]
        )

    def both(arrays: list[Any], key: dict[str, Any], gradient: Any) -> Any:
        def of_leaves(*leaves: Any) -> Any:
            given = dict(zip(job.differentiated, leaves, strict=True))
            return forward([given.get(n, array) for n, array in enumerate(arrays)], key)[0]

        out, pullback = jax.vjp(of_leaves, *(arrays[n] for n in job.differentiated))
        return [out, *pullback(gradient)]

    arguments = [
        [jax.numpy.array(array) for array in job.arrays],
        {"key": jax.random.key(0)} if job.case.random else {},
        *([] if incoming is None else [jax.numpy.array(incoming)]),
    ]
    jitted: Function = jax.jit(forward) if incoming is None else jax.jit(both)
    return lambda: [each.block_until_ready() for each in jitted(*arguments)][
        : 1 if incoming is None else None
    ]


def jax_side(job: Job, incoming: Array | None) -> Call:
    return jax_call(job.case.jax, job, incoming)


def halide_side(job: Job, incoming: Array | None) -> Call | None:
    if not job.case.in_gallery or incoming is not None:
        return None
    from .cases.gallery.with_halide import PIPELINES, compiled

    if job.case.operator not in PIPELINES:
        return None
    return compiled(job, opgen_side(job, None)()[0].shape)


def keops_side(job: Job, incoming: Array | None) -> Call | None:
    if not job.case.in_gallery:
        return None
    from .cases.gallery.with_keops import REDUCTIONS

    function = REDUCTIONS.get(job.case.operator)
    return function and torch_call(function, job, incoming)


SIDES: dict[str, Callable[[Job, Array | None], Call | None]] = {
    "opgen": opgen_side,
    "torch": torch_side,
    "compile": compile_side,
    "jax": jax_side,
    "numpy": partial(_forward_only, "numpy"),
    "numba": partial(_forward_only, "numba"),
    "halide": halide_side,
    "keops": keops_side,
}
