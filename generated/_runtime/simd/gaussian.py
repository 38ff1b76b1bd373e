# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The error function and its complement, each by one formula over the whole range."""

from __future__ import annotations

import math

from . import coefficients
from .exponential import binary_steps, headroom, vanishing_point
from .floats import at_least, at_most, polynomial
from .values import Value, fma, intrinsic, where


def erf(x: Value) -> Value:
    x = at_most(at_least(x, -8.0), 8.0)
    # Errors in y fade as the result nears 1, which it cannot pass.
    y = fma(x, polynomial(x * x, coefficients.ERF[x.dtype]), x)
    return y / intrinsic("sqrt", fma(y, y, 1.0))


def erfc(x: Value) -> Value:
    size = at_most(abs(x), math.sqrt(-vanishing_point(x)))
    n, power = binary_steps(-(size * size), headroom(x))
    high, low = coefficients.LN2_PARTS[x.dtype]
    # The square is not rounded before most of it cancels.
    r = fma(n, -low, intrinsic("fma", -size, size, n * -high))
    lowered = 2.0 ** -headroom(x)
    gaussian = polynomial(r, [lowered * term for term in (1, 1, *coefficients.EXPM1[x.dtype])])
    above = polynomial(size, coefficients.ERFC_ABOVE[x.dtype])
    below = polynomial(size, coefficients.ERFC_BELOW[x.dtype])
    upper_tail = above / below * gaussian * power
    return where(x.reinterpret() < 0, 2.0 - upper_tail, upper_tail)
