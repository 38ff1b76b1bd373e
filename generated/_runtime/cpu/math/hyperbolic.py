# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The hyperbolic functions from the exponential, and their inverses from `log1p`."""

from __future__ import annotations

import math

from ..llvm.control import unless_rare
from ..llvm.values import Value, align, fma, where
from . import coefficients
from .arithmetic import sqrt
from .exponential import LN2, exp, exp_of_sum, expm1
from .floats import by_type, flip_sign, sign_bit
from .logarithmic import log1p

_HUGE = 2.0**60  # 1 is lost beside it, and its square is still finite


def _unless_far(usual: Value, size: Value) -> Value:
    """Far out, both functions are exp(size) / 2, which overflows later than exp(size)."""
    high, low = coefficients.LN2_PARTS[size.dtype]
    is_far = size > by_type(size, 64.0, 512.0)
    return unless_rare(usual, is_far, lambda: exp_of_sum(*align(size - high, -low)))


def sinh(x: Value) -> Value:
    rise = expm1(abs(x))
    return flip_sign(_unless_far(0.5 * (rise + rise / (rise + 1.0)), abs(x)), sign_bit(x))


def cosh(x: Value) -> Value:
    growth = exp(abs(x))
    return _unless_far(fma(growth, 0.5, 0.5 / growth), abs(x))


def _log1p_or_doubled(excess: Value, x: Value) -> Value:
    """log1p(excess), or log(2 x) for an x so large that `excess` may have overflowed."""
    logarithm = log1p(where(x > _HUGE, x, excess))
    return where(x > _HUGE, logarithm + LN2, logarithm)


def asinh(x: Value) -> Value:
    excess = abs(x) + x * x / (1.0 + sqrt(fma(x, x, 1.0)))
    return flip_sign(_log1p_or_doubled(excess, abs(x)), sign_bit(x))


def acosh(x: Value) -> Value:
    gap = where(x < 1.0, math.nan, x - 1.0)
    return _log1p_or_doubled(gap + sqrt(fma(gap, gap, gap + gap)), x)


def atanh(x: Value) -> Value:
    return flip_sign(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), sign_bit(x))
