# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The exponential and the functions that are quotients of it.

Each writes its argument as n ln 2 + r, approximates on the small r, and builds 2**n from bits.
"""

from __future__ import annotations

import math

from ..llvm.control import Variable, unless_rare, when
from ..llvm.values import Value, constant, fma, lift, where
from . import coefficients
from .floats import (
    any_beyond,
    at_least,
    at_most,
    by_type,
    exponent_bias,
    flip_sign,
    fraction_bits,
    has_ldexp,
    ldexp,
    polynomial,
    round_product,
    shifted,
    sign_bit,
)

LN2 = math.log(2)


def headroom(x: Value) -> int:
    """How far to raise n so that 2**n is a normal number wherever the result is not zero."""
    return fraction_bits(x) + 2


def vanishing_point(x: Value) -> float:
    """Here the raised 2**n has the bits of 0.0, so a result of zero needs no underflow."""
    return -(exponent_bias(x) + headroom(x)) * LN2


def _clamp(x: Value, high: float) -> Value:
    return at_most(at_least(x, vanishing_point(x)), high)


def _overflow_point(x: Value) -> float:
    return (exponent_bias(x) + 1.25) * LN2


def binary_steps(x: Value, raised: int, step: float = LN2) -> tuple[Value, Value]:
    """The integer n nearest x / step, and 2**(n + raised)."""
    n, bits = round_product(x, 1 / step, exponent_bias(x) + raised)
    return n, (bits << fraction_bits(x)).reinterpret()


def remainder(x: Value, n: Value, tail: Value | None = None) -> Value:
    """x + tail - n ln 2."""
    high, low = coefficients.LN2_PARTS[x.dtype]
    exact = fma(n, -high, x)
    return fma(n, -low, exact) if tail is None else exact + fma(n, -low, tail)


def expm1_near_zero(r: Value) -> Value:
    return fma(r * r, polynomial(r, coefficients.EXPM1[r.dtype]), r)


def _scaled_coth(r: Value) -> Value:
    """r coth(r / 2), which makes exp(r) the quotient of this plus r and this minus r."""
    return polynomial(r * r, (2.0, *coefficients.COTH[r.dtype]))


def _exp_near_zero(r: Value, factor: float = 1.0) -> Value:
    """factor * exp(r), for a power of two that folds into the constants."""
    if r.dtype == "float32":
        return polynomial(r, [factor * term for term in (1.0, *coefficients.EXP[r.dtype])])
    # The division saves five multiplications.
    return fma(r / (_scaled_coth(r) - r), 2 * factor, factor)


def _scale(near_one: Value, n: Value, raised_power: Value, x: Value) -> Value:
    """Multiply by 2**n in two steps, since no one float spans subnormals to overflow."""
    if has_ldexp(x):
        return ldexp(near_one, n)
    # The sign bit selects directly, with no comparison.
    first = where(x.reinterpret() < 0, constant(2.0 ** -headroom(x), x.dtype), 2.0)
    rest = raised_power.reinterpret() - first.reinterpret()
    return near_one * first * rest.reinterpret()


def exp(x: Value) -> Value:
    """Unless a result may be beyond the normal numbers, 2**n is just added to its exponent."""
    is_wide = lift(True) if has_ldexp(x) else any_beyond(x, by_type(x, 64.0, 512.0))
    clamped = Variable(x)
    with when(is_wide, likely=False):
        clamped.set(_clamp(x, _overflow_point(x)))
    x = clamped.get()
    n, power = binary_steps(x, -exponent_bias(x))
    near_one = _exp_near_zero(remainder(x, n))
    result = Variable(shifted(near_one, power.reinterpret()))
    with when(is_wide, likely=False):
        result.set(_scale(near_one, n, binary_steps(x, exponent_bias(x))[1], x))
    return result.get()


def exp_of_sum(head: Value, tail: Value) -> Value:
    """exp(head + tail), where `tail` holds the bits that do not fit in `head`."""
    x = _clamp(head, _overflow_point(head))
    n, power = binary_steps(x, exponent_bias(x))
    return _scale(1.0 + expm1_near_zero(remainder(x, n, where(x == head, tail, 0.0))), n, power, x)


def exp_nonpositive(x: Value, tail: Value | None = None) -> Value:
    """The bits of `exp` in fewer instructions, for x <= 0 or NaN only."""
    x = at_least(x, vanishing_point(x))
    n, power = binary_steps(x, headroom(x))
    if has_ldexp(x):
        return ldexp(_exp_near_zero(remainder(x, n, tail)), n)
    return _exp_near_zero(remainder(x, n, tail), 2.0 ** -headroom(x)) * power


def exp_of_gap(x: Value, may_rise: Value) -> Value:
    """exp(x), where x is positive only in the rare lanes that `may_rise` names."""
    return unless_rare(exp_nonpositive(x), may_rise, lambda: exp(x))


def expm1(x: Value) -> Value:
    clamped = at_most(at_least(x, -40.0), _overflow_point(x))
    # 2**n overflows just before the result does, so work on half of it.
    n, half_power = binary_steps(clamped, -1)
    half = fma(half_power, expm1_near_zero(remainder(clamped, n)), half_power - 0.5)
    return where(abs(x) < 2.0**-60, x, half + half)


def tanh(x: Value) -> Value:
    size = at_most(abs(x), by_type(x, 10.0, 20.0))
    n, power = binary_steps(size, 0, LN2 / 2)
    # One part of ln 2 is enough: the curve flattens faster than the error grows.
    r = fma(n, -LN2 / 2, size)
    square = r * r
    small = fma(r * square, polynomial(square, coefficients.TANH[x.dtype]), r)
    # The addition formula, with tanh(n ln 2 / 2) = below / above.
    below, above = power - 1.0, power + 1.0
    return flip_sign(fma(small, above, below) / fma(small, below, above), sign_bit(x))


def sigmoid(x: Value) -> Value:
    x = _clamp(x, 40.0)
    n, power = binary_steps(x, headroom(x))
    r = remainder(x, n)
    # The division of exp(r) merges with the one that is needed anyway.
    even = _scaled_coth(r)
    numerator = (even + r) * power
    return numerator / fma(even - r, 2.0 ** headroom(x), numerator)


def sigmoid_slope(x: Value, factor: float = 1.0) -> Value:
    """factor * e / (1 + e)**2 for e = exp(-|x|), which is a quotient here too."""
    x = at_least(-abs(x), vanishing_point(x))
    n, power = binary_steps(x, headroom(x))
    r = remainder(x, n)
    even = _scaled_coth(r)
    above, below = (even + r) * power, even - r
    total = fma(below, 2.0 ** headroom(x), above)
    return above * (below * (factor * 2.0 ** headroom(x))) / (total * total)


def tanh_slope(x: Value) -> Value:
    return sigmoid_slope(x + x, 4.0)


def sigmoid_from(x: Value, decay: Value) -> Value:
    """top / (1 + decay), for a decay of exp(-|x|). The sum is rounded in a small term only."""
    top = where(x.reinterpret() < 0, decay, 1.0)
    return fma(-top, decay / (decay + 1.0), top)
