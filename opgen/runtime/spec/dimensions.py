"""Arithmetic on dimensions that may be unknown.

A dimension is a size, a name, or None for unknown. Only sizes can disagree.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]


def conflict(a: Dim, b: Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def product(dims: Iterable[Dim]) -> Dim:
    factors = [dim for dim in dims if dim != 1]
    sizes = [dim for dim in factors if isinstance(dim, int)]
    if 0 in sizes or len(sizes) == len(factors):
        return math.prod(sizes)
    return factors[0] if len(factors) == 1 else None


def _clearer(a: Dim, b: Dim) -> Dim:
    """The more telling of two descriptions of one dimension."""
    return b if a is None or isinstance(b, int) else a


def unify(a: Shape, b: Shape) -> Shape | None:
    """All that is known of a shape that is both `a` and `b`, or None if there is none."""
    if len(a) != len(b) or any(map(conflict, a, b)):
        return None
    return tuple(map(_clearer, a, b))


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_to(shape: Shape, target: Shape) -> Shape | None:
    """All that is known of `target` if `shape` broadcasts to it, or None if it cannot."""
    if len(shape) > len(target):
        return None
    # A dimension that is not known might be 1, so it says nothing about the target.
    telling = (dim if isinstance(dim, int) and dim != 1 else None for dim in shape)
    return unify(target, (None,) * (len(target) - len(shape)) + tuple(telling))


def broadcast(a: Shape, b: Shape) -> Shape | None:
    """The common shape as in NumPy, or None if there is none."""
    result = []
    for p, q in zip(_padded(a, len(b)), _padded(b, len(a)), strict=True):
        if p in (1, q):
            result.append(q)
        elif q == 1:
            result.append(p)
        elif conflict(p, q):
            return None
        else:
            result.append(next((dim for dim in (p, q) if isinstance(dim, int)), None))
    return tuple(result)
