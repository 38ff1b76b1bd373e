# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The logarithm of the gamma function, and its first three derivatives.

Far from 0 each is a series in 1 / x. Nearer, `lgamma` and `digamma` are their zeros times a
polynomial. Negative arguments are reflected.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ..llvm.control import unless_rare
from ..llvm.values import Value, fma, where
from . import arithmetic, coefficients
from .floats import polynomial
from .logarithmic import log
from .trigonometric import sin

_NEAR, _MIDDLE, _FAR = 0.5, 1.5, 4.5  # the range of the polynomials, and its geometric mean
_STEPS = 4  # of the recurrence, after which the series hold for any positive x


def _central(x: Value, table: dict[str, tuple[float, ...]]) -> Value:
    return polynomial((x - _MIDDLE) / (x + _MIDDLE), table[x.dtype])


def _series(t: Value, table: dict[str, tuple[float, ...]]) -> Value:
    return polynomial(t * t, table[t.dtype])


def _reflected(
    x: Value, direct: Callable[[Value], Value], reflect: Callable[[Value, Value, Value], Value]
) -> Value:
    """`direct(x)`, or for a negative x, `reflect` of direct(1 - x), sin(pi x) and cot(pi x)."""
    is_negative = x < -_NEAR
    value = direct(where(is_negative, 1.0 - x, x))

    def of_negative() -> Value:
        offset = x - arithmetic.round(x)
        sine = sin(math.pi * offset)
        return reflect(value, sine, sin(math.pi * (0.5 - abs(offset))) / sine)

    return unless_rare(value, is_negative, of_negative)


def _lgamma(x: Value) -> Value:
    is_small, logarithm, t = x < _NEAR, log(abs(x)), 1.0 / x
    zeros = (x - 1.0) * where(is_small, x, x - 2.0)
    near = zeros * _central(where(is_small, x + 1.0, x), coefficients.LGAMMA)
    rest = fma(t, _series(t, coefficients.LGAMMA_FAR), (math.log(2 * math.pi) - 1) / 2)
    far = fma(x - 0.5, logarithm - 1.0, rest)
    return where(x > _FAR, far, where(is_small, near - logarithm, near + 0.0))  # not -0.0 at 1


def lgamma(x: Value) -> Value:
    def reflect(value: Value, sine: Value, _: Value) -> Value:
        return where(abs(sine) > 0.0, log(math.pi / abs(sine)) - value, math.inf)

    return _reflected(x, _lgamma, reflect)


def _digamma(x: Value) -> Value:
    is_small, t = x < _NEAR, 1.0 / x
    raised, (high, low) = where(is_small, x + 1.0, x), coefficients.DIGAMMA_ZERO_PARTS[x.dtype]
    near = (raised - high - low) * _central(raised, coefficients.DIGAMMA)
    far = fma(-t, fma(t, _series(t, coefficients.DIGAMMA_FAR), 0.5), log(abs(x)))
    return where(x > _FAR, far, where(is_small, near - t, near))


def digamma(x: Value) -> Value:
    return _reflected(
        x, _digamma, lambda value, sine, cot: where(sine == 0.0, math.nan, value - math.pi * cot)
    )


def _trigamma(x: Value) -> Value:
    t = 1.0 / (x + _STEPS)
    total = fma(t * t, fma(t, _series(t, coefficients.TRIGAMMA_FAR), 0.5), t)
    for step in reversed(range(_STEPS)):
        t = 1.0 / (x + step)
        total = fma(t, t, total)
    return total


def trigamma(x: Value) -> Value:
    return _reflected(x, _trigamma, lambda value, sine, _: math.pi**2 / (sine * sine) - value)


def _tetragamma(x: Value) -> Value:
    t = 1.0 / (x + _STEPS)
    total = t * fma(t * t, fma(t, _series(t, coefficients.TETRAGAMMA_FAR), 1.0), t)
    for step in reversed(range(_STEPS)):
        t = 1.0 / (x + step)
        total = fma(2.0 * t, t * t, total)
    return -total


def tetragamma(x: Value) -> Value:
    return _reflected(
        x, _tetragamma, lambda value, sine, cot: value - 2 * math.pi**3 * cot / (sine * sine)
    )
