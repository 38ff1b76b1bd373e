# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The error function and its complement, each by one formula over the whole range."""

from __future__ import annotations

import math

from . import coefficients
from .exponential import binary_steps, expm1_near_zero, headroom, remainder, vanishing_point
from .floats import at_least, at_most, by_type, leading_bits, polynomial
from .values import Value, fma, intrinsic, where


def erf(x: Value) -> Value:
    x = at_most(at_least(x, -8.0), 8.0)
    # Errors in y fade as the result nears 1, which it cannot pass.
    y = fma(x, polynomial(x * x, coefficients.ERF[x.dtype]), x)
    return y / intrinsic("sqrt", fma(y, y, 1.0))


def erfc(x: Value) -> Value:
    size = at_most(abs(x), math.sqrt(-vanishing_point(x)))
    head = leading_bits(size, by_type(x, 12, 26))
    n, power = binary_steps(-size * size, headroom(x))
    r = remainder(-head * head, n, (head - size) * (head + size))
    lowered = 2.0 ** -headroom(x)
    gaussian = fma(expm1_near_zero(r), lowered, lowered)
    # exp(-x**2) / erfc(x) is sqrt(pi) x plus a term that falls from 1 to 0. Most of the slope
    # comes last, as an exact doubling.
    bounded = size / (size + 2.5)
    falling = fma(bounded, polynomial(bounded - 0.5, coefficients.ERFC[x.dtype]), 1.0)
    divisor = fma(size, 2.0, fma(size, coefficients.SQRT_PI_LESS_TWO, falling))
    upper_tail = gaussian / divisor * power
    return where(x.reinterpret() < 0, 2.0 - upper_tail, upper_tail)
