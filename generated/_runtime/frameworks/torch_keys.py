# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Random keys from PyTorch's generator, which a backward pass must find unchanged."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.fx import traceback
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils.checkpoint import CheckpointPolicy


def _new_key(device: torch.device | None) -> Tensor:
    # Inductor would replace the overload that takes no generator, and lose `traced_key`'s mark.
    return torch.randint(2**62, (), generator=None, device=device or "cpu")


class LazyTensorKey:
    """Leaves PyTorch's generator alone unless the call draws."""

    drawn: Tensor | None = None

    def __call__(self) -> int:
        return int(self.on(None))

    def on(self, device: torch.device | None) -> Tensor:
        self.drawn = _new_key(device)
        return self.drawn


def traced_key(device: torch.device | None) -> Tensor:
    """A key that is the same if a compiled backward pass draws it again.

    To meet a memory budget, the compiler may run any node twice. It restores the generator only for
    those marked to be recomputed, and refuses that mark in a graph without a backward pass.
    """
    mode = get_proxy_mode()
    if mode is None or not traceback.has_preserved_node_meta():
        return _new_key(device)
    inputs = mode.tracer.graph.find_nodes(op="placeholder")
    has_backward = any(node.name.startswith("tangents_") for node in inputs)
    policy = CheckpointPolicy.PREFER_RECOMPUTE if has_backward else CheckpointPolicy.MUST_SAVE
    meta = traceback.get_current_meta()
    before = meta.copy()
    meta["recompute"] = policy
    try:
        return _new_key(device)
    finally:
        meta.clear()
        meta.update(before)
