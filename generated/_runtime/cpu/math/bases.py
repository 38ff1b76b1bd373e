# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The exponential to base 2, and logarithms to bases 2 and 10. They are exact at whole powers."""

from __future__ import annotations

import math

from ..llvm.values import Value, fma, where
from .exponential import LN2, binary_steps, expm1_near_zero
from .floats import at_least, at_most, exponent_bias, shifted, smallest_normal, unless_outside
from .logarithmic import log, normalising_shift, shift_times


def exp2(x: Value) -> Value:
    """Two powers of two scale it, since no one float spans subnormals to overflow."""
    reach = 1.5 * exponent_bias(x)
    x = at_most(at_least(x, -reach), reach)
    half, first = binary_steps(x, 0, 2.0)
    rest, second = binary_steps(x - half, 0, 1.0)
    return (1.0 + expm1_near_zero((x - half - rest) * LN2)) * first * second


def _logarithm(x: Value, of_two: float) -> Value:
    """To the base in which 2 has this logarithm."""
    short = round(of_two * 2**12) / 2**12  # so that its multiples are exact

    def of_normal(x: Value, raised: int) -> Value:
        shift = normalising_shift(x)
        count, unit = shift_times(shift, 1.0)
        k = fma(count, unit, -raised)
        return fma(k, short, fma(log(shifted(x, shift)), of_two / LN2, k * (of_two - short)))

    def of_unusual() -> Value:
        return where((x > 0.0) & (x < 1.0), of_normal(x * 2.0**64, 64), log(x))

    return unless_outside(of_normal(x, 0), x, smallest_normal(x), math.inf, of_unusual)


def log2(x: Value) -> Value:
    return _logarithm(x, 1.0)


def log10(x: Value) -> Value:
    return _logarithm(x, math.log10(2))
