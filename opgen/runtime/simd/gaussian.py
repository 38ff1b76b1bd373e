"""The error function and its complement, each by one formula over the whole range."""

from __future__ import annotations

import math

from . import coefficients
from .exponential import (
    binary_steps,
    expm1_moderate,
    expm1_near_zero,
    headroom,
    remainder,
    vanishing_point,
)
from .floats import at_most, by_type, flip_sign, leading_bits, polynomial, sign_bit
from .values import Value, fma, where


def erf(x: Value) -> Value:
    size = at_most(abs(x), by_type(x, 4.5, 6.25))
    # In both forms, errors in `growing` fade as the result nears 1.
    terms = by_type(x, coefficients.ERF, coefficients.ERF_BY_LOG)[x.dtype]
    growing = fma(size, polynomial(size, terms), size)
    if x.dtype == "float32":  # erf / erfc
        return flip_sign(growing / (growing + 1.0), sign_bit(x))
    return flip_sign(abs(expm1_moderate(-growing)), sign_bit(x))  # -log(erfc)


def erfc(x: Value) -> Value:
    size = at_most(abs(x), math.sqrt(-vanishing_point(x)))
    head = leading_bits(size, by_type(x, 12, 26))
    n, power = binary_steps(-size * size, headroom(x))
    r = remainder(-head * head, n, (head - size) * (head + size))
    lowered = 2.0 ** -headroom(x)
    gaussian = fma(expm1_near_zero(r), lowered, lowered)
    # exp(-x**2) / erfc(x) is sqrt(pi) x plus a term that falls from 1 to 0. Most of the slope
    # comes last, as an exact doubling.
    bounded = size / (size + 3.0)
    falling = polynomial(bounded, (1.0, *coefficients.ERFC[x.dtype]))
    divisor = fma(size, 2.0, fma(size, coefficients.SQRT_PI_LESS_TWO, falling))
    upper_tail = gaussian / divisor * power
    return where(x.reinterpret() < 0, 2.0 - upper_tail, upper_tail)
