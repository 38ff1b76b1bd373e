# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Sine and cosine, both as the sine of an angle within a quarter turn of zero."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..llvm.control import each_lane
from ..llvm.values import Value, fma, intrinsic
from . import coefficients
from .floats import (
    at_least,
    at_most,
    by_type,
    flip_sign,
    polynomial,
    round_product,
    sign_bit,
    unless_outside,
)


def _sine_after(size: Value, half_turns: Value, parity: Value) -> Value:
    """sin(size - half_turns * pi), negated where `parity` is odd."""
    r = size
    for part in coefficients.PI_PARTS[size.dtype]:
        r = fma(half_turns, -part, r)
    square = r * r
    sine = fma(r * square, polynomial(square, coefficients.SIN[size.dtype]), r)
    return flip_sign(at_most(at_least(sine, -1.0), 1.0), parity << by_type(size, 31, 63))


def _unless_huge(usual: Value, x: Value, function: Callable[[Value], Value], name: str) -> Value:
    """Past the limit, multiples of the parts of pi are no longer exact."""

    def of_huge() -> Value:
        if x.dtype == "float32":
            return function(x.to("float64")).to("float32")
        return each_lane(lambda lane: intrinsic(name, lane), x)

    return unless_outside(usual, abs(x), 0.0, by_type(x, 2.0**12, 2.0**24), of_huge)


def sin(x: Value) -> Value:
    size = abs(x)
    n, parity = round_product(size, 1 / math.pi)
    return _unless_huge(flip_sign(_sine_after(size, n, parity), sign_bit(x)), x, sin, "sin")


def cos(x: Value) -> Value:
    size = abs(x)
    n, parity = round_product(size + math.pi / 2, 1 / math.pi)
    return _unless_huge(_sine_after(size, n - 0.5, parity), x, cos, "cos")


def tan(x: Value) -> Value:
    return sin(x) / cos(x)
