# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The angles, sides and ratios of a right triangle. Every angle comes from one arctangent."""

from __future__ import annotations

import math

from ..llvm.values import Operand, Value, align, fma, where
from . import coefficients
from .arithmetic import isinf, sign, sqrt
from .floats import by_type, flip_sign, polynomial, sign_bit, smallest_normal, unless_outside


def atan2(y: Operand, x: Operand) -> Value:
    y, x = align(y, x)
    is_steep = abs(y) > abs(x)
    short, long = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    t = where(short == long, sign(long), short / long)  # two zeros or infinities would give NaN
    angle = fma(t * (t * t), polynomial(t * t, coefficients.ATAN[t.dtype]), t)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return flip_sign(where(x.reinterpret() < 0, math.pi - angle, angle), sign_bit(y))


def atan(x: Value) -> Value:
    return atan2(x, 1.0)


def one_minus_square(x: Value) -> Value:
    return (1.0 - x) * (1.0 + x)


def asin(x: Value) -> Value:
    return atan2(x, sqrt(one_minus_square(x)))


def acos(x: Value) -> Value:
    return atan2(sqrt(one_minus_square(x)), x)


def _far(x: Value) -> float:
    """A sum of squares below its reciprocal may have lost digits. Scaling by it mends that."""
    return by_type(x, 2.0**100, 2.0**800)


def hypot(a: Operand, b: Operand) -> Value:
    x, y = align(a, b)
    total, far = fma(x, x, y * y), _far(x)

    def rescaled() -> Value:
        scale = where(total < 1.0, align(far, x)[0], 1 / far)
        p, q = x * scale, y * scale
        return where(isinf(x) | isinf(y), math.inf, sqrt(fma(p, p, q * q)) / scale)

    return unless_outside(sqrt(total), total, 1 / far, math.inf, rescaled)


def hypot_slope(a: Operand, b: Operand) -> Value:
    """a / hypot(a, b), also where the divisor is out of range. It is 0 at the origin."""
    x, y = align(a, b)
    length = hypot(x, y)

    def rescaled() -> Value:
        scale = where(length < 1.0, 2.0**64, where(isinf(x) | isinf(y), 0.0, align(0.5, x)[0]))
        p, q = (where(isinf(side), sign(side), side * scale) for side in (x, y))
        return where(length == 0.0, 0.0, p / hypot(p, q))

    return unless_outside(x / length, length, smallest_normal(x), math.inf, rescaled)


def atan2_slope(a: Operand, b: Operand) -> Value:
    """b / (a**2 + b**2), also where the squares are out of range. It is 0 at the origin."""
    y, x = align(a, b)
    total = fma(x, x, y * y)

    def in_two_steps() -> Value:
        length = hypot(x, y)
        return where(length == 0.0, 0.0, hypot_slope(x, y) / length)

    return unless_outside(x / total, total, 1 / _far(x), math.inf, in_two_steps)
