"""Send a call from PyTorch to the back end for its tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .binding import Binding
from .devices import gpu_module
from .torch_tensors import gpu_of, run_on_cpu


def run_kernels(
    binding: Binding, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any
) -> dict[str, Tensor]:
    """`key` is a tensor, a `LazyTensorKey`, or None."""
    if (device := gpu_of(binding, inputs)) is None:
        return run_on_cpu(binding, inputs, attrs, wanted, key)
    run = gpu_module("torch_cuda").run_on_gpu
    return run(binding, device, inputs, attrs, wanted, key)  # type: ignore[no-any-return]
