"""What the peers' code shares."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numba
import torch

from ...case import Case, Function, Inputs

# The loops are threaded and free to reorder their sums, as people write them.
by_hand: Any = partial(numba.njit, parallel=True, fastmath=True, error_model="numpy")
prange: Any = numba.prange


def fixed(*inputs: Any) -> Callable[[int], Inputs]:
    return lambda _: inputs


def in_both(operator: str, inputs: Callable[[int], Inputs], body: Function, **more: Any) -> Case:
    """A case whose code serves PyTorch and JAX alike, given either's namespace."""
    return Case(operator, inputs, partial(body, torch), partial(body, jnp), **more)
