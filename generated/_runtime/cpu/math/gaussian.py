# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The error function and its complement."""

from __future__ import annotations

import math

from ..llvm.control import unless_rare
from ..llvm.values import Value, fma, intrinsic, where
from . import coefficients
from .exponential import binary_steps, headroom, vanishing_point
from .floats import at_least, at_most, polynomial
from .tabulated import ERFC_REACH, has_tables, near_erfc


def erf(x: Value) -> Value:
    x = at_most(at_least(x, -8.0), 8.0)
    # Errors in y fade as the result nears 1, which it cannot pass.
    y = fma(x, polynomial(x * x, coefficients.ERF[x.dtype]), x)
    return y / intrinsic("sqrt", fma(y, y, 1.0))


def _upper_tail(x: Value) -> Value:
    size = at_most(abs(x), math.sqrt(-vanishing_point(x)))
    n, power = binary_steps(-(size * size), headroom(x))
    high, low = coefficients.LN2_PARTS[x.dtype]
    # The square is not rounded before most of it cancels.
    r = fma(n, -low, intrinsic("fma", -size, size, n * -high))
    lowered = 2.0 ** -headroom(x)
    gaussian = polynomial(r, [lowered * term for term in (1, 1, *coefficients.EXPM1[x.dtype])])
    above = polynomial(size, coefficients.ERFC_ABOVE[x.dtype])
    below = polynomial(size, coefficients.ERFC_BELOW[x.dtype])
    return above / below * gaussian * power


def erfc(x: Value) -> Value:
    if has_tables(x):
        near = near_erfc(at_most(abs(x), ERFC_REACH))
        tail = unless_rare(near, x > ERFC_REACH, lambda: _upper_tail(x))
    else:
        tail = _upper_tail(x)
    return where(x.reinterpret() < 0, 2.0 - tail, tail)
