# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""float32 functions from tables of 32 entries, which 512-bit vectors look up in one instruction.

The tables are worked out in float64 when a kernel is compiled.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from ..llvm.values import Value, declare, fma, joined, llvm_type, pieces, target
from .floats import polynomial, round_product

_ENTRIES, _LANES = 32, 16
_ENTRY_SHIFT = 18  # the five bits below the exponent
_LN2_HIGH = round(math.log(2) * 2**12) / 2**12  # short, so that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_LOWEST_MANTISSA = 0x3F360000  # about sqrt(1/2), and such that 1 is in the middle of an entry
_WARP = (2.0, 0.75)  # the entry for erfc(x) is x (2 + 0.75 x), so it falls as much in each
ERFC_REACH = 5.25


def has_tables(x: Value) -> bool:
    return x.dtype == "float32" and target().machine.has_masks


def _look_up(table: Iterable[float], index: Value) -> Value:
    """The entries that the low five bits of each lane name."""
    entries, vector = np.array([*table], np.float32).tolist(), llvm_type("float32", _LANES)
    low, high = ir.Constant(vector, entries[:_LANES]), ir.Constant(vector, entries[_LANES:])
    name, numbers = "llvm.x86.avx512.vpermi2var.ps.512", llvm_type("int32", _LANES)
    permute = declare(name, vector, vector, numbers, vector)
    padded = index.spread(_LANES) if index.lanes == 1 else index
    padded = padded.shuffle([n % index.lanes for n in range(max(index.lanes, _LANES))])
    found = [
        Value(target().builder.call(permute, [low, piece.ir, high]), "float32", _LANES)
        for piece in pieces(padded, _LANES)
    ]
    return joined(found).shuffle(range(index.lanes))


def _log_in_three_parts(a: Value) -> tuple[Value, Value, Value]:
    """Two exact terms and a small one, whose sum is the log of a positive normal number."""
    middles = _LOWEST_MANTISSA + ((2 * np.arange(_ENTRIES) + 1) << (_ENTRY_SHIFT - 1))
    inverses = 1 / middles.astype(np.int32).view(np.float32).astype(float)
    # With so few bits, the product with a mantissa differs from 1 by a float32.
    grid = np.where(inverses > 1, 32, 64)
    inverses = np.round(inverses * grid) / grid
    logs = -np.log(inverses)
    heads = np.round(logs * 2**16) / 2**16

    shifted = a.reinterpret() - _LOWEST_MANTISSA
    exponent, entry = shifted & -(2**23), shifted >> _ENTRY_SHIFT
    r = fma((a.reinterpret() - exponent).reinterpret(), _look_up(inverses, entry), -1.0)
    count = exponent.to("float32")
    whole = fma(count, _LN2_HIGH * 2.0**-23, _look_up(heads, entry))
    small = fma(count, _LN2_LOW * 2.0**-23, _look_up(logs - heads, entry))
    return whole, r, fma(r * r, polynomial(r, [-1 / 2, 1 / 3, -1 / 4, 1 / 5]), small)


def modest_power(a: Value, b: Value) -> tuple[Value, Value]:
    """For a normal result and a small exponent. Also gives about the logarithm of the result."""
    steps = 2 ** (np.arange(_ENTRIES) / _ENTRIES)
    heads = steps.astype(np.float32)
    # Adding n below the exponent then makes 2**(n / 32), although its low bits spill.
    lowered = heads.view(np.int32) - (np.arange(_ENTRIES, dtype=np.int32) << _ENTRY_SHIFT)

    whole, exact, small = _log_in_three_parts(a)
    log = b * (whole + exact)
    n, bits = round_product(log, _ENTRIES / math.log(2))
    r = fma(b, exact, fma(b, whole, n * (-_LN2_HIGH / _ENTRIES)))
    r = r + fma(n, -_LN2_LOW / _ENTRIES, b * small)
    scale = _look_up(lowered.view(np.float32), bits).reinterpret() + (bits << _ENTRY_SHIFT)
    rise = polynomial(r, [_look_up(steps / heads - 1, bits), 1.0, 1 / 2, 1 / 6, 1 / 24])
    return fma(scale.reinterpret(), rise, scale.reinterpret()), log


@cache
def _erfc_tables() -> tuple[Any, Any]:
    """The centre of each entry, and each coefficient of the polynomials about those."""
    slope, curve = _WARP
    edges = np.clip(np.arange(_ENTRIES + 1) - 0.5, 0, None)
    edges = (np.sqrt(slope**2 + 4 * curve * edges) - slope) / (2 * curve)
    centres = np.round((edges[:-1] + edges[1:]) * 32) / 64 * (edges[:-1] > 0)
    nodes, rows = (1 - np.cos(np.pi * (np.arange(40) + 0.5) / 40)) / 2, []
    for low, high, centre in zip(edges[:-1], edges[1:], centres, strict=True):
        points = low + (high - low) * nodes
        values = np.array([math.erfc(point) for point in points])
        rows.append(np.polynomial.polynomial.polyfit(points - centre, values, 6, w=1 / values))
    return centres, np.transpose(rows)


def near_erfc(x: Value) -> Value:
    """For x from 0 to `ERFC_REACH`, or NaN."""
    centres, coefficients = _erfc_tables()
    entry = fma(x, polynomial(x, _WARP), 1.5 * 2.0**23).reinterpret()
    return polynomial(x - _look_up(centres, entry), [_look_up(row, entry) for row in coefficients])
