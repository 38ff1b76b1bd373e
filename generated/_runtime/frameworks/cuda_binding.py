# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Calls on CuPy's arrays, on the current stream and with CuPy's memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import cupy
import numpy as np

from ..calls.arguments import is_python_number
from ..cuda import backend
from ..cuda.device import DeviceArray, Place
from .binding import Binding, binding_of, bound
from .gpu import on_gpu


def _empty(_: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
    array = cupy.empty(shape, dtype)
    return array, array.data.ptr


def _device_of(binding: Binding, inputs: Sequence[Any]) -> Any:
    devices = {}
    for spec, each in zip(binding.operator.tensors, inputs, strict=True):
        if isinstance(each, cupy.ndarray):
            devices[spec.name] = each.device
        elif not (each is None or is_python_number(each) or isinstance(each, np.generic)):
            raise TypeError(
                f"{binding.name}: {spec.name} must be a CuPy array or a number,"
                f" but is a {type(each).__name__}"
            )
    if not devices:
        raise TypeError(f"{binding.name}: at least one input must be a CuPy array")
    (first, device), *others = devices.items()
    for name, each in others:
        if each.id != device.id:
            raise TypeError(
                f"{binding.name}: {name} is on GPU {each.id}, but {first} is on GPU {device.id}"
            )
    return device


def _run(
    binding: Binding,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    wanted: tuple[str, ...],
    key: Any = None,
) -> dict[str, Any]:
    with (device := _device_of(binding, inputs)):
        place = Place(backend.gpu(device.id), cupy.cuda.get_current_stream().ptr, _empty)
        arrays = [
            DeviceArray(place, x.data.ptr, x.dtype, x.shape, x.strides)
            if isinstance(x, cupy.ndarray)
            else x
            for x in inputs
        ]
        return on_gpu(binding.operator).run(arrays, attrs, wanted, key)


def _written(binding: Binding, outputs: Mapping[str, Any], out: Any) -> dict[str, Any]:
    names, outs = binding.operator.visible, out if isinstance(out, tuple) else (out,)
    if len(outs) != len(names):
        raise TypeError(f"{binding.name}: out must have an item for each of {', '.join(names)}")
    chosen = {name: each for name, each in zip(names, outs, strict=True) if each is not None}
    for name, each in chosen.items():
        shape, dtype = outputs[name].shape, outputs[name].dtype
        if not isinstance(each, cupy.ndarray) or (each.shape, each.dtype) != (shape, dtype):
            raise TypeError(
                f"{binding.name}: out for {name} must be a CuPy array of the shape {shape}"
                f" and the dtype {dtype}"
            )
    for name, each in chosen.items():
        each[...] = outputs[name]
    return {**outputs, **chosen}


def call(
    package: str,
    name: str,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    out: Any = None,
    wrt: Collection[str] | None = None,
) -> Any:
    """What each function of the package's `cuda` module does."""
    binding = binding_of(package, name)
    outputs = _run(binding, inputs, attrs, binding.wanted(wrt))
    return binding.operator.package(outputs if out is None else _written(binding, outputs, out))


def forward(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Every output of a call, the intermediate ones too, as a named tuple of CuPy arrays."""
    binding, inputs, attrs = bound(op, args, kwargs)
    outputs = _run(binding, inputs, attrs, binding.outputs)
    return binding.operator.everything._make(map(outputs.get, binding.outputs))


def vjp(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    """The result of a call and its pullback, which holds copies of the inputs that it will read."""
    binding, inputs, attrs = bound(op, args, kwargs)
    operator, grad = binding.operator, binding.grad
    attrs, key = operator.checked_attrs(attrs), operator.lazy_key()
    outputs = _run(binding, inputs, attrs, binding.outputs, key)
    reads = operator.maker.reads if operator.maker else ()
    inputs = [
        each.copy() if isinstance(each, cupy.ndarray) and spec.name in reads else each
        for spec, each in zip(operator.tensors, inputs, strict=True)
    ]
    if operator.incoming:  # the caller could change its saved outputs too
        inputs[len(operator.schema.inputs) :] = [None] * len(operator.schema.saved)
    kept = {name: outputs[name] for name in binding.kept if name not in binding.spare}

    def pullback(*gradients: Any, wrt: Collection[str] | None = None) -> Any:
        arrays = binding.grad_inputs(inputs, kept, binding.incoming(gradients))
        return grad.operator.package(_run(grad, arrays, attrs, grad.wanted(wrt), key))

    return operator.package(outputs), pullback
