# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""a ** b as exp(b log a), with the logarithm carried well past the precision of the result."""

from __future__ import annotations

import math
from functools import partial

from ..llvm.control import each_lane, unless_rare
from ..llvm.values import Value, align, fma, intrinsic, target, where
from . import coefficients, tabulated
from .exponential import binary_steps, exp_of_sum
from .floats import (
    at_least,
    at_most,
    leading_bits,
    polynomial,
    shifted,
    smallest_normal,
    unless_outside,
)
from .logarithmic import normalising_shift, shift_times

# Beyond these, pairs of float32 lose accuracy, or the result may not be a normal number.
_MODEST_EXPONENT, _MODEST_LOG = 16.0, 80.0
_LIBM_POWER = partial(intrinsic, "pow")


def _single_power(a: Value, b: Value) -> Value:
    shift = normalising_shift(a)
    m = shifted(a, shift).to("float64")
    count, unit = shift_times(shift, 1.0)
    s = (m - 1.0) / (m + 1.0)
    log2 = fma(s, polynomial(s * s, coefficients.WIDE_LOG2["float64"]), (count * unit).to(m.dtype))
    exponent = at_most(at_least(log2 * b.to("float64"), -200.0), 200.0)
    n, scale = binary_steps(exponent, 0, 1.0)
    near_one = polynomial(exponent - n, (1.0, *coefficients.WIDE_EXP2["float64"]))
    return (near_one * scale).to("float32")


def _log_in_two_parts(a: Value) -> tuple[Value, Value]:
    """A head of 26 bits and a tail, whose sum is log(a) to about 63 bits."""
    shift = normalising_shift(a)
    f = shifted(a, shift) - 1.0
    # atanh(f / (2 + f)) = atanh(s) + atanh(rest), with s short enough to cube exactly.
    s, f_head = leading_bits(f / (f + 2.0), 17), leading_bits(f, 32)
    residual = fma(-s, f - f_head, fma(-s, f_head, f - (s + s)))
    rest = residual / fma(-s, f, f + 2.0)
    square = s * s
    cube = square * s
    cubic = cube * (2 / 3)
    cubic_error = (fma(cube - cubic, 2.0, -cubic)) * (1 / 3)
    high, low = coefficients.LN2_PARTS["float64"]
    count, unit = shift_times(shift, 1.0)
    small = fma(rest, fma(rest * rest, 2 / 3, 2.0), fma(count, unit * low, cubic_error))
    small = fma(cube * square, polynomial(square, coefficients.LOG_TAIL["float64"]), small)
    whole = count * (unit * high)
    head = leading_bits(whole + (s + s) + cubic + small, 26)
    return head, whole - head + (s + s) + cubic + small


def _double_power(a: Value, b: Value) -> Value:
    head, tail = _log_in_two_parts(a)
    b_head = leading_bits(b, 26)
    return exp_of_sum(b_head * head, fma(b - b_head, head, b * tail))


def _modest_power(a: Value, b: Value) -> tuple[Value, Value]:
    """In pairs of float32, which needs FMA. Also gives the logarithm of the result."""
    shift = normalising_shift(a)
    f = shifted(a, shift) - 1.0
    s = f / (f + 2.0)
    square, residual = s * s, fma(-s, f, fma(s, -2.0, f))
    series = polynomial(square, [2 / odd for odd in range(3, 13, 2)])
    high, low = coefficients.LN2_PARTS["float32"]
    count, unit = shift_times(shift, 1.0)
    small = fma(s * square, series, fma(count, unit * low, fma(square - s, residual, residual)))
    whole = count * (unit * high)
    log = fma(s, 2.0, whole + small)
    log_tail = fma(s, 2.0, whole - log) + small
    head = b * log
    n, scale = binary_steps(head, 0)
    r, r_tail = fma(n, -high, head), fma(n, -low, fma(b, log_tail, fma(b, log, -head)))
    near, rounded = 1.0 + r, r + r_tail
    curve = polynomial(rounded, coefficients.EXPM1["float32"])
    return (near + fma(rounded * rounded, curve, (1.0 - near) + r + r_tail)) * scale, head


def _of_any_sign(result: Value, a: Value, b: Value) -> Value:
    """a ** b from abs(a) ** b."""
    of_zero = where(b > 0.0, 0.0, where(b < 0.0, math.inf, align(1.0, b)[0]))
    result = where(a == 0.0, of_zero, result)
    is_integer = intrinsic("trunc", b) == b
    is_odd = is_integer & (intrinsic("trunc", b * 0.5) != b * 0.5)
    result = where(is_odd, intrinsic("copysign", result, a), result)
    return where((a < 0.0) & ~is_integer, math.nan, result)


def _any_power(a: Value, b: Value) -> Value:
    result = (_single_power if a.dtype == "float32" else _double_power)(a, b)
    # b - b is NaN unless b is finite, so one test covers both operands.
    return unless_outside(
        result, a + (b - b), smallest_normal(a), math.inf, lambda: each_lane(_LIBM_POWER, a, b)
    )


def power(a: Value, b: Value) -> Value:
    """As C's pow."""
    a, b = align(a, b)
    size = unless_rare(a, a <= 0.0, lambda: where(a == 0.0, 1.0, -a))
    if a.dtype == "float32" and target().machine.has_fma:
        quick, log = (tabulated.modest_power if tabulated.has_tables(a) else _modest_power)(size, b)
        is_normal = (size >= smallest_normal(a)) & (size < math.inf)
        is_modest = is_normal & (abs(b) <= _MODEST_EXPONENT) & (abs(log) < _MODEST_LOG)
        result = unless_rare(quick, ~is_modest, lambda: _any_power(size, b))
    else:
        result = _any_power(size, b)

    def signed() -> Value:
        # A base of -inf has a power for any exponent, and an exponent of NaN gives NaN.
        fixed = _of_any_sign(result, a, b)
        return where(b != b, b, where((a == -math.inf) & (fixed != fixed), result, fixed))

    return unless_rare(result, a <= 0.0, signed)
