# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The scalar functions that need no polynomial."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from ..llvm import choices
from ..llvm.control import Variable, branch, each_lane, unless_rare
from ..llvm.indexing import Ramp
from ..llvm.intervals import Interval
from ..llvm.values import (
    Operand,
    Value,
    align,
    constant,
    fma,
    intrinsic,
    lane_numbers,
    lift,
    opaque,
    target,
    where,
)

_INT32_RANGE = 2**31 - 1
_FAINT = 2.0**-80

floor = partial(intrinsic, "floor")
ceil = partial(intrinsic, "ceil")
round = partial(intrinsic, "rint")
sqrt = partial(intrinsic, "sqrt")


def abs(x: Value) -> Value:
    return (
        choices.unless_beyond(x, operator.lt, 0, -x)
        if choices.are_positions(x)
        else builtins.abs(x)
    )


def isnan(x: Value) -> Value:
    return x != x


def isinf(x: Value) -> Value:
    return abs(x.to(target().real)) == math.inf


def isfinite(x: Value) -> Value:
    return abs(x.to(target().real)) < math.inf


def sign(x: Value) -> Value:
    one = constant(1, x.dtype)
    return where(x > 0, one, where(x < 0, -one, x))


def share(part: Value, total: Value) -> Value:
    """part / total, for 0 <= part <= 1 <= total, in steps that are quicker than a division.

    Correcting the product by its exact residual rounds it as a division would (Markstein).
    """
    if part.lanes == 1 or total.lanes > 1 or not target().machine.has_fma:
        return part / total
    reciprocal = 1 / total
    estimate = part * reciprocal
    return fma(fma(estimate, -total, part), reciprocal, estimate)


def faint_product(faint: Operand, other: Operand) -> Value:
    """The bits of `faint * other`, without the stall that some CPUs take over subnormal numbers.

    In float64 the product is exact and normal, and converting it back costs nothing extra.
    """
    a, b = align(faint, other)
    if a.dtype != "float32" or not target().machine.stalls_on_subnormals:
        return a * b
    result = Variable(a)
    with branch((abs(a) < _FAINT) & (a != 0)) as (wide, plain):
        with wide:
            result.set(opaque(a.to("float64")) * b.to("float64"))
        with plain:
            result.set(a * b)
    return result.get()


def gated(x: Operand, gate: Value) -> Value:
    """x * gate, in which a gate of 0 wins over an infinite x."""
    return where(gate == 0.0, 0.0, x * gate)


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


def _or_nan(result: Value, other: Operand) -> Value:
    """`result`, or NaN where `other` is NaN. All bits set is a NaN, so this takes no blend."""
    if not result.is_float:
        return result
    if not isinstance(other, Value):
        return result + other if math.isnan(other) else result
    return (result.reinterpret() | -isnan(other).to(result.reinterpret().dtype)).reinterpret()


def quick_extreme(how: str, a: Operand, b: Operand) -> Value:
    """The max or min in one instruction of the usual three. It keeps a NaN only if that is `a`."""
    first, second = align(a, b)
    return where(second > first if how == "max" else second < first, second, first)


def _bounded(is_beyond: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    position, limit = (a, b) if a.lanes > 1 else (b, a)
    return choices.unless_beyond(position, is_beyond, limit, limit)


def maximum(a: Operand, b: Operand) -> Value:
    if choices.are_positions(a, b):
        return _bounded(operator.lt, lift(a), lift(b))
    return _or_nan(quick_extreme("max", a, b), b)


def minimum(a: Operand, b: Operand) -> Value:
    if choices.are_positions(a, b):
        return _bounded(operator.gt, lift(a), lift(b))
    return _or_nan(quick_extreme("min", a, b), b)


def relu(x: Value) -> Value:
    return maximum(x, 0)


def clip(x: Operand, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def _beyond_int32(x: Value) -> Value:
    if isinstance(x, Ramp):
        return _beyond_int32(x.lane(0)) | _beyond_int32(x.lane(x.lanes - 1))
    return ~((x >= -_INT32_RANGE) & (x <= _INT32_RANGE))


def low_half(x: Value) -> Value:
    if isinstance(x, Ramp):
        return lane_numbers("int32", x.lanes) * x.step.to("int32") + x.start.to("int32")
    return x.to("int32")


def to_float(x: Value) -> Value:
    real = target().real
    if x.dtype == "bool" or x.lanes == 1:
        return x.to(real)
    # On many CPUs, only 32-bit integers convert a vector at a time.
    return unless_rare(low_half(x).to(real), _beyond_int32(x), lambda: x.to(real))


def to_int(x: Value) -> Value:
    if not x.is_float:
        return x.to("int64")

    def saturated() -> Value:
        inside = where(abs(x) < 2.0**63, x, 0).to("int64")
        return where(x >= 2.0**63, 2**63 - 1, where(x <= -(2.0**63), -(2**63), inside))

    small = abs(x) < 2.0**31
    return unless_rare(where(small, x, 0).to("int32").to("int64"), ~small, saturated)


def _divide_integers(a: Value, b: Value) -> Value:
    """Floor division that never traps. As in NumPy, dividing by zero gives zero."""
    safe = where((b == 0) | (b == -1), 1, b)
    quotient = a / safe
    floored = quotient - ((quotient * safe != a) & ((a < 0) ^ (safe < 0)))
    return where(b == 0, 0, where(b == -1, -a, floored))


def floor_divide(a: Operand, b: Operand) -> Value:
    x, y = align(a, b)
    if x.is_float:
        exact = floor((x - remainder(x, y)) / y + 0.5)
        unbounded = where((x < 0) ^ (y < 0), where(x == 0, x, -1), 0)
        return where(y == 0, x / y, where(isnan(exact) & (abs(x) < abs(y)), unbounded, exact))
    if x.lanes == 1:
        return _divide_integers(x, y)
    # float64 divides 32-bit integers exactly enough, and a vector at a time.
    top, bottom = (low_half(lift(each)).to("float64") for each in (a, b))
    quick = floor(top / where(bottom == 0, 1, bottom)).to("int32").to("int64")
    rare = _beyond_int32(lift(a)) | _beyond_int32(lift(b)) | (lift(b) == 0)
    return unless_rare(quick, rare, lambda: each_lane(_divide_integers, x, y))


class Remainder(Value):
    """Positions modulo a size, which are divided only where they are used."""

    def __init__(self, position: Ramp, size: Value) -> None:
        self.position, self.size, self.dtype, self.lanes = position, size, "int64", position.lanes

    @property
    def ir(self) -> Any:
        return remainder(Value(self.position.ir, "int64", self.lanes), self.size).ir


def _wrapped(position: Ramp, size: Value) -> Value:
    """A vector that is no longer than the axis, and near it, hangs over one end at most."""
    start, starts = position.start, where(size >= position.lanes, size - (position.lanes - 1), 0)
    starts = where(position.step == 1, starts, 0)
    is_plain, is_near = start.is_below(starts), (starts > 0) & (start >= -size)
    is_near &= start - size < starts
    outside = Interval(lift(False), -start, size - start, is_hole=True)
    near = choices.Choice(is_plain, outside, position + where(start < 0, size, -size), position)
    return choices.Choice(is_plain, ~is_near, Remainder(position, size), near)


def remainder(a: Operand, b: Operand) -> Value:
    if isinstance(a, Ramp) and lift(b).lanes == 1 and choices.are_positions(a, b):
        return _wrapped(a, lift(b))
    x, y = align(a, b)
    if not x.is_float:

        def divided() -> Value:
            return where(lift(b) == 0, 0, x - floor_divide(a, b) * y)

        return divided() if x.lanes > 1 else unless_rare(x, (x < 0) | (x >= y), divided)
    left = each_lane(operator.mod, x, y)
    return where((left != 0) & ((left < 0) ^ (y < 0)), left + y, left)
