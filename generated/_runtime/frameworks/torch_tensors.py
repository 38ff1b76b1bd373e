# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Between PyTorch's tensors and NumPy's arrays, with no copy."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from ..cpu import threads
from ..spec.dtypes import Array
from .binding import Binding

_NUMBERS = (float, numbers.Real, torch.SymFloat, torch.SymInt)
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_TYPES: dict[torch.dtype, np.dtype[Any]] = {
    getattr(torch, name): np.dtype(name)
    for name in ("float16", "float32", "float64", *_INTEGERS, "bool")
}
with suppress(ImportError):  # without it, bfloat16 reaches the kernels as float32
    import ml_dtypes

    NUMPY_TYPES[torch.bfloat16] = np.dtype(ml_dtypes.bfloat16)


def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)  # type: ignore[no-any-return]


class _Lent:
    """A tensor for `np.from_dlpack`, without the slow checks of `Tensor.__dlpack__`."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **_: Any) -> Any:
        return to_dlpack(self.tensor)


def check_storage(tensor: Tensor) -> None:
    if not tensor.data_ptr() and tensor.numel():
        raise RuntimeError("a tensor has elements, but its storage has been freed")


def to_array(tensor: Tensor) -> Array:
    """Unlike `Tensor.numpy`, it leaves the storage resizable, as sharded parameters need."""
    check_storage(tensor)
    if tensor.dtype is torch.bfloat16:
        return to_array(tensor.view(torch.int16)).view(NUMPY_TYPES[torch.bfloat16])
    return np.from_dlpack(_Lent(tensor))


def to_tensor(array: Array) -> Tensor:
    if not array.size:  # NumPy gives it other strides than PyTorch expects
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype), device="cpu")
    if array.itemsize == 2 and array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def gpu_of(binding: Binding, inputs: Sequence[Any]) -> torch.device | None:
    """The GPU that the inputs are on. As in PyTorch, a scalar beside them may be on the CPU."""
    for first in inputs:
        if getattr(first, "is_cuda", False):
            break
    else:
        return None
    pairs = [*zip(binding.operator.tensors, inputs, strict=True)]
    for spec, each in pairs:
        if (
            isinstance(each, Tensor)
            and each.device != first.device
            and (each.ndim or not each.is_cpu)
        ):
            name = next(other.name for other, tensor in pairs if tensor is first)
            raise TypeError(
                f"{binding.name}: {spec.name} is on {each.device}, but {name} is on {first.device}"
            )
    return first.device  # type: ignore[no-any-return]


def run_on_cpu(
    binding: Binding, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any
) -> dict[str, Tensor]:
    arrays = [None if each is None else to_array(each) for each in inputs]
    number = key if key is None or callable(key) else int(key)
    threads.follow(torch.get_num_threads())
    try:
        outputs = binding.operator.run(arrays, attrs, wanted, number)
    finally:
        threads.follow(None)
    for name, array in outputs.items():
        outputs[name] = to_tensor(array)
    return outputs


def _fault(value: Any) -> str | None:
    if not isinstance(value, Tensor):
        return f"must be a tensor, but is a {type(value).__name__}"
    if not (value.is_cpu or value.is_cuda):
        return f"must be on the CPU or an NVIDIA GPU, but is on {value.device}"
    if value.layout != torch.strided or value.is_nested:
        return f"must be a dense tensor, but is {'nested' if value.is_nested else value.layout}"
    if value.dtype not in NUMPY_TYPES and value.dtype != torch.bfloat16:
        return f"must hold real numbers of a NumPy type or bfloat16, but its dtype is {value.dtype}"
    return None


def check_inputs(binding: Binding, inputs: Sequence[Any]) -> None:
    for spec, each in zip(binding.operator.tensors, inputs, strict=True):
        if each is None and not spec.optional:
            raise TypeError(f"{binding.name}: {spec.name} is required, but is None")
        if each is not None and not isinstance(each, _NUMBERS) and (fault := _fault(each)):
            raise TypeError(f"{binding.name}: {spec.name} {fault}")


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
        if not isinstance(each, Tensor) or each.device != result.device:
            place = "the CPU" if result.is_cpu else result.device
            raise TypeError(f"{label} must be a tensor on {place}")
        if each.dtype != result.dtype:
            raise TypeError(f"{label} must have the dtype {result.dtype}, but has {each.dtype}")
        if each.shape != result.shape:
            shape = tuple(result.shape)
            raise ValueError(f"{label} must have the shape {shape}, but has {tuple(each.shape)}")
        if result.requires_grad:
            raise ValueError(f"{label} cannot be used while an input requires a gradient")
    return {**outputs, **{name: each.copy_(outputs[name]) for name, each in chosen.items()}}
