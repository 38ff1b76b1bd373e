"""Between PyTorch's tensors and NumPy's arrays, with no copy."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import optimization_hint

from ..arguments import FLOATS, Array
from ..shapes import Shape
from .binding import Binding, Result

_NUMBERS = (float, numbers.Real, torch.SymFloat, torch.SymInt)
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REAL_TYPES = frozenset(getattr(torch, name) for name in (*FLOATS, *_INTEGERS, "bool"))


@cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)  # type: ignore[no-any-return]
    return np.dtype(str(dtype).removeprefix("torch."))


def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)  # type: ignore[no-any-return]


def to_array(tensor: Tensor) -> Array:
    """Autograd must be off, or the tensor must need no gradient."""
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(numpy_dtype(tensor.dtype))
    return tensor.numpy()


def to_tensor(array: Array) -> Tensor:
    if not array.size:  # NumPy gives it other strides than PyTorch expects
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype), device="cpu")
    if array.itemsize == 2 and array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def run_kernels(
    binding: Binding, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any
) -> dict[str, Tensor]:
    """`key` is a tensor, a function that draws one, or None."""
    arrays = [None if each is None else to_array(each) for each in inputs]
    number = key if key is None or callable(key) else int(key)
    outputs = binding.operator.run(arrays, attrs, wanted, number)
    for name, array in outputs.items():
        outputs[name] = to_tensor(array)
    return outputs


def _fault(value: Any) -> str | None:
    if not isinstance(value, Tensor):
        return f"must be a tensor, but is a {type(value).__name__}"
    if not value.is_cpu:
        return f"must be on the CPU, but is on {value.device}"
    if value.layout != torch.strided or value.is_nested:
        return f"must be a dense tensor, but is {'nested' if value.is_nested else value.layout}"
    if value.dtype not in REAL_TYPES:
        return f"must hold real numbers of a NumPy type or bfloat16, but its dtype is {value.dtype}"
    return None


@cache
def _float_type(binding: Binding, dtypes: tuple[torch.dtype | None, ...]) -> torch.dtype:
    samples = [None if dtype is None else np.zeros((), numpy_dtype(dtype)) for dtype in dtypes]
    return torch_dtype(binding.operator.float_type(samples))


def as_tensors(binding: Binding, inputs: Sequence[Any]) -> list[Tensor | None]:
    """Check the inputs. A Python number takes the float type of the tensors."""
    tensors, weak = list(inputs), {}
    for place, (spec, each) in enumerate(zip(binding.operator.tensors, inputs, strict=True)):
        if isinstance(each, _NUMBERS):
            tensors[place], weak[place] = None, spec.dtype is float
        elif not (each is None and spec.optional) and (fault := _fault(each)):
            fault = "is required, but is None" if each is None else fault
            raise TypeError(f"{binding.name}: {spec.name} {fault}")
    if weak:
        floating = _float_type(binding, tuple([None if x is None else x.dtype for x in tensors]))
        for place, is_float in weak.items():
            dtype = floating if is_float else None
            tensors[place] = torch.full((), inputs[place], dtype=dtype, device="cpu")
    return tensors


def example_shapes(inputs: Sequence[Tensor | None]) -> tuple[Shape | None, ...]:
    """The shapes that are being traced, without tying the graph to them."""
    return tuple(None if x is None else tuple(map(optimization_hint, x.shape)) for x in inputs)


def _named_shapes(inputs: Sequence[Tensor | None]) -> tuple[Shape | None, ...]:
    """The shapes, with a name for each size that is symbolic."""
    return tuple(
        None if each is None else tuple(d if isinstance(d, int) else str(d) for d in each.shape)
        for each in inputs
    )


def results_of(
    binding: Binding, inputs: Sequence[Tensor | None], attrs: Sequence[Any]
) -> dict[str, Result]:
    """Check a call and say what it gives, keeping sizes symbolic where inference can."""
    dtypes = [None if each is None else numpy_dtype(each.dtype) for each in inputs]
    tensors = [each for each in inputs if each is not None]
    # The last is the first to be fixed, so that a batch size is the likeliest to stay symbolic.
    symbols = {
        str(size): size
        for place in range(max((each.ndim for each in tensors), default=0))
        for each in tensors
        if place < each.ndim and not isinstance(size := each.shape[place], int)
    }
    shapes = _named_shapes(inputs)
    while True:
        results = binding.results(shapes, dtypes, attrs)
        if all(None not in result.shape for result in results.values()):
            return {
                name: Result(tuple(symbols.get(d, d) for d in shape), dtype)
                for name, (shape, dtype) in results.items()
            }
        fixed, size = symbols.popitem()
        shapes = tuple(s and tuple(int(size) if d == fixed else d for d in s) for s in shapes)


def write_out(binding: Binding, outputs: Mapping[str, Tensor], out: Any) -> dict[str, Tensor]:
    """Copy the outputs to the destinations that a caller gave, once all are known to fit."""
    names = binding.operator.visible
    outs = out if isinstance(out, tuple) else (out,)
    if len(outs) != len(names):
        raise TypeError(
            f"{binding.name}: out must be a tuple of {len(names)} for {', '.join(names)},"
            f" but has {len(outs)}"
        )
    chosen = {name: each for name, each in zip(names, outs, strict=True) if each is not None}
    for name, each in chosen.items():
        label, result = f"{binding.name}: out" + f" for {name}" * (len(names) > 1), outputs[name]
        if not isinstance(each, Tensor) or each.device.type != "cpu":
            raise TypeError(f"{label} must be a tensor on the CPU")
        if each.dtype != result.dtype:
            raise TypeError(f"{label} must have the dtype {result.dtype}, but has {each.dtype}")
        if each.shape != result.shape:
            shape = tuple(result.shape)
            raise ValueError(f"{label} must have the shape {shape}, but has {tuple(each.shape)}")
        if result.requires_grad:
            raise ValueError(f"{label} cannot be used while an input requires a gradient")
    return {**outputs, **{name: each.copy_(outputs[name]) for name, each in chosen.items()}}
