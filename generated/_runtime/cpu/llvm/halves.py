# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""float16 and bfloat16 as 16-bit integers, converted by hand unless the CPU can do it."""

from __future__ import annotations

from llvmlite import ir

from .values import Value, llvm_type, opaque, target, where

FORMATS = ("float16", "bfloat16")
_REBIAS = (127 - 15) << 23
_INFINITY = 0x7F800000


def _half(lanes: int) -> ir.Type:
    return ir.VectorType(ir.HalfType(), lanes) if lanes > 1 else ir.HalfType()


def widen(stored: Value, dtype: str) -> Value:
    if dtype == "float16" and target().machine.has_float16:
        builder, lanes = target().builder, stored.lanes
        half = builder.bitcast(stored.ir, _half(lanes))
        return opaque(Value(builder.fpext(half, llvm_type("float32", lanes)), "float32", lanes))
    bits = stored.to("int32")
    if dtype == "bfloat16":
        return (bits << 16).reinterpret()
    magnitude = bits & 0x7FFF
    subnormal = (magnitude.to("float32") * 2.0**-24).reinterpret()
    normal = where(magnitude >= 0x7C00, (magnitude << 13) | _INFINITY, (magnitude << 13) + _REBIAS)
    return (where(magnitude < 0x400, subnormal, normal) | (bits & -(2**31))).reinterpret()


def narrow(value: Value, dtype: str) -> Value:
    """Round a float32 to the nearest, ties to even."""
    if dtype == "float16" and target().machine.has_float16:
        builder, lanes = target().builder, value.lanes
        # Or LLVM may move arithmetic into `half`, for which it has not all routines.
        half = builder.fptrunc(opaque(value).ir, _half(lanes))
        return Value(builder.bitcast(half, llvm_type("int16", lanes)), "int16", lanes)
    bits = value.reinterpret()
    if dtype == "bfloat16":
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return where(value != value, 0x7FC0, rounded).to("int16")
    magnitude = bits & 0x7FFFFFFF
    normal = (magnitude - _REBIAS + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    # The last place of 0.5 is the unit of float16's subnormals, so the adder rounds for us.
    subnormal = (abs(value) + 0.5).reinterpret() - 0x3F000000
    finite = where(abs(value) < 2.0**-14, subnormal, where(abs(value) >= 2.0**16, 0x7C00, normal))
    return (where(value != value, 0x7E00, finite) | ((bits >> 16) & 0x8000)).to("int16")
