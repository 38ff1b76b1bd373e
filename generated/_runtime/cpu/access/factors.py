# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The accumulator of a product. Lanes regroup the factors, so it keeps their exponents apart."""

from __future__ import annotations

from typing import NamedTuple

from ..llvm.control import Variable
from ..llvm.indexing import Index, Span, live_count
from ..llvm.values import Operand, Value, halves, intrinsic, least, lift, target, where
from .reductions import fills_lanes, keep_live

_FRACTION_BITS, _BIAS, _NOT_FINITE = 52, 1023, 0x7FF
_LARGEST_STEP, _STEPS = 800, 3  # of scaling, which together cross the whole range of float64


class Product(NamedTuple):
    """`part` times two to the `exponent`. With `across`, the lanes hold parts of one result."""

    across: bool
    part: Variable
    exponent: Variable


def start_prod(identity: Operand, kept: tuple[Span, ...], over: tuple[Span, ...]) -> Product:
    one, lanes = lift(identity), target().lanes if fills_lanes((*kept, *over)) else 1
    part = one.to("float64") if one.is_float else one
    return Product(fills_lanes(over), Variable(part.spread(lanes)), Variable(lift(0).spread(lanes)))


def include_factor(product: Product, factor: Operand, *indices: Index) -> None:
    part = product.part.get() * keep_live(lift(factor), 1, live_count(*indices))
    if part.is_float:
        bits = part.reinterpret()
        field = (bits >> _FRACTION_BITS) & _NOT_FINITE
        excess = where((field != 0) & (field != _NOT_FINITE), field - (_BIAS - 1), 0)
        part = (bits - (excess << _FRACTION_BITS)).reinterpret()
        product.exponent.set(product.exponent.get() + excess)
    product.part.set(part)


def product_of(product: Product) -> Value:
    part, exponent = product.part.get(), product.exponent.get()
    while product.across and part.lanes > 1:
        (low, high), (first, second) = halves(part), halves(exponent)
        part, exponent = low * high, first + second
    if not part.is_float:
        return part
    for _ in range(_STEPS):
        step = intrinsic("smax", least(exponent, _LARGEST_STEP), -_LARGEST_STEP)
        part, exponent = part * ((step + _BIAS) << _FRACTION_BITS).reinterpret(), exponent - step
    return part.to(target().real)
