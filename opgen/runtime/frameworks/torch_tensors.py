"""Between PyTorch's tensors and NumPy's arrays, with no copy."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..arguments import Array
from ..shapes import Shape
from .binding import Binding, Result

_NUMBERS = (numbers.Real, torch.SymFloat, torch.SymInt)


@cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(str(dtype).removeprefix("torch."))


def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)  # type: ignore[no-any-return]


def to_array(tensor: Tensor) -> Array:
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(numpy_dtype(tensor.dtype))
    return (tensor.detach() if tensor.requires_grad else tensor).numpy()


def to_tensor(array: Array) -> Tensor:
    if not array.size:  # NumPy gives it other strides than PyTorch expects
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype), device="cpu")
    if array.itemsize == 2 and array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_tensors(binding: Binding, inputs: Sequence[Any]) -> list[Tensor | None]:
    """Check the inputs. A Python number takes the float type of the tensors."""
    specs = binding.operator.tensors
    for spec, each in zip(specs, inputs, strict=True):
        subject = f"{binding.name}: {spec.name}"
        if not isinstance(each, Tensor):
            if not (isinstance(each, _NUMBERS) or (each is None and spec.optional)):
                raise TypeError(f"{subject} must be a tensor, but is a {type(each).__name__}")
        elif each.device.type != "cpu":
            raise TypeError(f"{subject} must be on the CPU, but is on {each.device}")
        elif each.layout != torch.strided or each.is_nested:
            kind = "nested" if each.is_nested else each.layout
            raise TypeError(f"{subject} must be a dense tensor, but is {kind}")
    floating = binding.operator.float_type(
        [np.zeros((), numpy_dtype(x.dtype)) if isinstance(x, Tensor) else None for x in inputs]
    )
    return [
        torch.full(
            (), x, dtype=torch_dtype(floating) if spec.dtype is float else None, device="cpu"
        )
        if isinstance(x, _NUMBERS)
        else x
        for spec, x in zip(specs, inputs, strict=True)
    ]


def named_shapes(inputs: Sequence[Tensor | None]) -> tuple[Shape | None, ...]:
    """The shapes, with a name for each size that is symbolic."""
    return tuple(
        None if each is None else tuple(d if isinstance(d, int) else str(d) for d in each.shape)
        for each in inputs
    )


def results_of(
    binding: Binding, inputs: Sequence[Tensor | None], attrs: Sequence[Any]
) -> dict[str, Result]:
    """Check a call and say what it gives, leaving as many sizes symbolic as inference can follow."""
    dtypes = [None if each is None else numpy_dtype(each.dtype) for each in inputs]
    tensors = [each for each in inputs if each is not None]
    # The last is the first to be fixed, so that a batch size is the likeliest to stay symbolic.
    symbols = {
        str(size): size
        for place in range(max((each.ndim for each in tensors), default=0))
        for each in tensors
        if place < each.ndim and not isinstance(size := each.shape[place], int)
    }
    shapes = named_shapes(inputs)
    while True:
        results = binding.results(shapes, dtypes, attrs)
        if all(None not in result.shape for result in results.values()):
            return {
                name: Result(tuple(symbols.get(d, d) for d in shape), dtype)
                for name, (shape, dtype) in results.items()
            }
        fixed, size = symbols.popitem()
        shapes = tuple(s and tuple(int(size) if d == fixed else d for d in s) for s in shapes)
