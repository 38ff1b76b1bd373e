# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Logarithms. Each writes its argument as 2**k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).

Then log(1 + f) = 2 atanh(s) for s = f / (2 + f), whose series is short.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..llvm.control import unless_rare
from ..llvm.values import Value, align, fma, where
from . import coefficients
from .exponential import LN2, exp_nonpositive
from .floats import (
    at_least,
    bits_of,
    exponent_bias,
    fraction_bits,
    polynomial,
    shifted,
    smallest_normal,
    unless_outside,
)


def normalising_shift(x: Value) -> Value:
    """-k in the exponent field: adding it to the bits of a float divides that by 2**k."""
    unit = 1 << fraction_bits(x)
    return (bits_of(math.sqrt(0.5), x) + unit - 1 - x.reinterpret()) & -unit


def shift_times(shift: Value, factor: float) -> tuple[Value, float]:
    """Two factors whose exact product is k * factor."""
    if shift.dtype == "int32":
        return shift.to("float32"), -factor * 2.0**-23
    # Many CPUs cannot convert int64 lanes, so move the field to the low end of the float 2**52.
    placed = (shift >> 52) ^ (0x433 << 52 | 2048)
    return placed.reinterpret() - (2.0**52 + 2048), -factor


def _log1p_series(f: Value, two_plus_f: Value, terms: Sequence[float]) -> Value:
    s = f / two_plus_f
    square = s * s
    # 2s = f - fs, which leaves the rounding of s in a small term only.
    return fma(s, fma(square, polynomial(square, terms), -f), f)


def _log_normal(x: Value) -> Value:
    shift = normalising_shift(x)
    m = shifted(x, shift)
    series = _log1p_series(m - 1.0, m + 1.0, coefficients.LOG[x.dtype])
    return fma(*shift_times(shift, LN2), series)


def _log_unusual(x: Value) -> Value:
    """For all but positive normal numbers. Zeros and negatives cost a few vector selects."""

    def of_subnormal() -> Value:
        # The bits count units of the smallest subnormal. Multiplying x itself would stall.
        whole = 2.0 ** fraction_bits(x)
        count = (x.reinterpret() | bits_of(whole, x)).reinterpret() - whole
        return _log_normal(count) - (exponent_bias(x) + fraction_bits(x) - 1) * LN2

    special = where(x == 0.0, -math.inf, where(x < 0.0, math.nan, x))
    return unless_rare(special, (x > 0.0) & (x < smallest_normal(x)), of_subnormal)


def log(x: Value) -> Value:
    return unless_outside(_log_normal(x), x, smallest_normal(x), math.inf, lambda: _log_unusual(x))


def log1p(x: Value) -> Value:
    rounded = x + 1.0
    shift = normalising_shift(rounded)
    scale = (shift + bits_of(1.0, x)).reinterpret()
    # f comes from x, not from the rounded sum. The negation keeps the sign of -0.0.
    f = fma(x, scale, -(1.0 - scale))
    usual = fma(*shift_times(shift, LN2), _log1p_series(f, f + 2.0, coefficients.LOG[x.dtype]))
    huge = 2.0 ** (exponent_bias(x) - 2)
    return unless_outside(usual, rounded, smallest_normal(x), huge, lambda: log(rounded))


def _log1p_up_to_one(f: Value) -> Value:
    return _log1p_series(f, f + 2.0, coefficients.LOG_TO_TWO[f.dtype])


def softplus(x: Value) -> Value:
    return softplus_from(x, exp_nonpositive(-abs(x)))


def softplus_from(x: Value, decay: Value) -> Value:
    """For a decay of exp(-|x|)."""
    return at_least(x, 0.0) + _log1p_up_to_one(decay)


def logaddexp(a: Value, b: Value) -> Value:
    a, b = align(a, b)
    larger, smaller = where(a > b, a, b), where(b < a, b, a)
    gap = where(a == b, 0.0, smaller - larger)  # Equal infinities would differ by NaN.
    # What the subtraction rounded off matters when `larger` is near 0. Infinities make it NaN.
    lost = (smaller - gap) - larger
    return larger + _log1p_up_to_one(exp_nonpositive(gap, where(abs(lost) < 0.01, lost, 0.0)))
