"""Run an operator on PyTorch's CUDA tensors, on the current stream and with PyTorch's memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cuda import backend
from ..cuda.device import DeviceArray, Place
from .binding import Binding
from .gpu import on_gpu
from .torch_tensors import NUMPY_TYPES, check_storage, to_array, torch_dtype


def _empty(
    device: torch.device, _: str, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[Tensor, int]:
    tensor = torch.empty(shape, dtype=torch_dtype(dtype), device=device)
    return tensor, tensor.data_ptr()


def _place_of(device: torch.device) -> Place:
    stream = torch.cuda.current_stream(device).cuda_stream
    return Place(backend.gpu(device.index), stream, partial(_empty, device))


def _described(place: Place, tensor: Tensor) -> DeviceArray:
    check_storage(tensor)
    dtype = NUMPY_TYPES[tensor.dtype]
    strides = tuple([step * dtype.itemsize for step in tensor.stride()])
    return DeviceArray(place, tensor.data_ptr(), dtype, tuple(tensor.shape), strides)


def run_on_gpu(
    binding: Binding,
    device: torch.device,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    wanted: tuple[str, ...],
    key: Any,
) -> dict[str, Tensor]:
    """A key stays on the GPU, so that each replay of a CUDA graph draws afresh."""
    place = _place_of(device)
    arrays = [
        x if x is None else _described(place, x) if x.device == device else to_array(x)
        for x in inputs
    ]

    def drawn() -> DeviceArray:
        return _described(place, key if isinstance(key, Tensor) else key.on(device))

    return on_gpu(binding.operator).run(arrays, attrs, wanted, None if key is None else drawn)
