# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The float types of a call from PyTorch: under autocast, and beside Python numbers.

A custom op sees only tensors, whose types promote. Where a result must be narrower than that, it is
computed in the wider type and rounded once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .binding import Binding
from .torch_tensors import NUMPY_TYPES, gpu_of, torch_dtype


class _Types(NamedTuple):
    inputs: tuple[torch.dtype | None, ...]  # as the kernels take them
    number: torch.dtype
    results: Mapping[str, torch.dtype]


def converted(
    binding: Binding, inputs: Sequence[Any]
) -> tuple[list[Tensor | None], Mapping[str, torch.dtype]]:
    """Checked inputs as tensors for the kernels, and the types that the results must be given."""
    kind = "cuda" if gpu_of(binding, inputs) else "cpu"
    types = _types(
        binding,
        tuple([each.dtype if isinstance(each, Tensor) else None for each in inputs]),
        tuple([isinstance(each, Tensor) and not each.ndim for each in inputs]),
        torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None,
    )
    tensors = []
    for spec, each, dtype in zip(binding.operator.tensors, inputs, types.inputs, strict=True):
        if dtype is not None:
            each = _cast(each, dtype)
        elif each is not None and spec.dtype is float:
            each = _scalar(float(each) if type(each) is int else each, types.number)
        elif each is not None:
            each = torch.full((), each, device="cpu")
        tensors.append(each)
    return tensors, types.results


def rounded(outputs: Mapping[str, Tensor], types: Mapping[str, torch.dtype]) -> dict[str, Tensor]:
    return {name: _cast(each, types.get(name, each.dtype)) for name, each in outputs.items()}


def _scalar(number: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(number, float) and abs(number) > 1e38:  # `full` refuses to overflow
        return torch.full((), number, dtype=torch.float64, device="cpu").to(dtype)
    return torch.full((), number, dtype=dtype, device="cpu")


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)  # a tracer records any `to`


@cache
def _types(
    binding: Binding,
    given: tuple[torch.dtype | None, ...],
    is_scalar: tuple[bool, ...],
    lower: torch.dtype | None,
) -> _Types:
    operator = binding.operator
    policy = operator.schema.autocast if lower and not operator.incoming else None
    taken, floats = list(given), {}
    for place, dtype in enumerate(given):
        if dtype is None or not dtype.is_floating_point:
            continue
        if lower and policy in ("float32", "lower") and dtype != torch.float64:
            dtype = lower if policy == "lower" else torch.float32
        floats[place] = dtype
        # A scalar may be a Python number from a traced graph, so it is not rounded.
        if not is_scalar[place]:
            taken[place] = dtype
        if taken[place] not in NUMPY_TYPES or (policy == "float32" and dtype == torch.float32):
            taken[place] = torch.float32
    samples = [None if dtype is None else np.zeros((), NUMPY_TYPES[dtype]) for dtype in taken]
    number = torch.promote_types(torch_dtype(operator.float_type(samples)), torch.float32)
    if not floats:
        return _Types(tuple(taken), number, {})

    widest = chosen = reduce(torch.promote_types, floats.values())
    if policy == "first":
        chosen = next(iter(floats.values()))
    elif policy == "promote" and (sized := [d for n, d in floats.items() if not is_scalar[n]]):
        chosen = reduce(torch.promote_types, sized)
    own = {operator.tensors[place].name: dtype for place, dtype in floats.items()}
    results = {
        # An output without a gradient, such as a running mean, keeps its precision.
        spec.name: own.get(operator.gradient_of.get(spec.name, ""), chosen if spec.grad else widest)
        for spec in operator.schema.outputs
        if spec.dtype is float and not spec.intermediate
    }
    return _Types(tuple(taken), number, results)
