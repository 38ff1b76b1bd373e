# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Square roots. They round correctly, however they are computed."""

from __future__ import annotations

from ..native.cache import is_intel
from .floats import unless_outside
from .values import Value, constant, declare, fma, intrinsic, joined, pieces, target

_REGISTER_LANES = 16


def _estimate(x: Value) -> Value:
    """1 / sqrt(x) to 14 bits."""
    every_lane = constant(-1, "int16").ir
    function = declare("llvm.x86.avx512.rsqrt14.ps.512", x.ir.type, x.ir.type, x.ir.type, every_lane.type)
    return x.like(target().builder.call(function, [x.ir, x.ir, every_lane]))


def _refined(x: Value) -> Value:
    """One Newton step on the root and on half its inverse, then one on the exact residual."""
    estimate = joined([_estimate(piece) for piece in pieces(x, _REGISTER_LANES)])
    root, half = x * estimate, estimate * 0.5
    error = fma(-root, half, 0.5)
    root, half = fma(root, error, root), fma(half, error, half)
    usual = fma(fma(-root, root, x), half, root)
    return unless_outside(usual, x, 2.0**-64, 2.0**64, lambda: intrinsic("sqrt", x))


def sqrt(x: Value) -> Value:
    """Intel's divider takes 19 cycles for a register, so the multipliers take half the lanes."""
    is_wide = x.dtype == "float32" and x.lanes >= 2 * _REGISTER_LANES
    if not (is_wide and target().has_mask_registers and target().has_fma and is_intel()):
        return intrinsic("sqrt", x)
    if ALL: return _refined(x)
    first, second = pieces(x, x.lanes // 2)
    return joined([intrinsic("sqrt", first), _refined(second)])


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)
ALL=1
