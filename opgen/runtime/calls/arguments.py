"""From what callers pass to arrays and attr values, or to an error that names the cause."""

from __future__ import annotations

import numbers
import sys
from typing import Any

import numpy as np

from ..spec.dtypes import FLOATS, Array, computed_in
from ..spec.schema import AttrSpec, Axes, TensorSpec

_WANTED = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}


def _exceeds_floats(value: object) -> bool:
    return isinstance(value, int) and abs(value) > sys.float_info.max


def _item(spec: AttrSpec, dtype: type, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = float(value) if value.dtype.name in FLOATS else value.item()
    accepted = {
        bool: isinstance(value, int) and value in (0, 1),
        int: isinstance(value, numbers.Integral) and not isinstance(value, bool),
        float: isinstance(value, numbers.Real) and not isinstance(value, bool),
        str: isinstance(value, str),
    }
    if not accepted[dtype]:
        raise TypeError(f"{spec.name} must be {_WANTED[dtype]}, but is {value!r}")
    if (dtype is int and not -(2**63) <= value < 2**63) or _exceeds_floats(value):
        raise ValueError(f"{spec.name} must fit in 64 bits, but is {value}")
    # Adding zero turns -0.0 into 0.0, which a cache of plans could not tell apart.
    return str.__str__(value) if dtype is str else dtype(value + 0)


def attr_value(spec: AttrSpec, value: Any) -> Any:
    kind: Any = spec.type
    if type(value) is kind and spec.length is None and (kind is not int or abs(value) < 2**63):
        return value + 0.0 if kind is float else value  # the usual case, which must be quick
    if value is None and (spec.optional or spec.type is Axes):
        return None
    several = isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) == 1
    if spec.type is Axes:
        return (
            tuple(_item(spec, int, item) for item in value) if several else _item(spec, int, value)
        )
    if spec.length is None:
        return _item(spec, spec.type, value)
    if several and len(value) != spec.length:
        raise ValueError(f"{spec.name} must have {spec.length} items, but is {value!r}")
    return tuple(
        _item(spec, spec.type, item) for item in (value if several else [value] * spec.length)
    )


def unless_rounded(output: Any) -> Any:
    """An output to save for the grad op. In half precision it could overflow, or settle a tie."""
    return None if getattr(getattr(output, "dtype", None), "itemsize", None) == 2 else output


class WeakScalar(np.ndarray[Any, Any]):
    """A Python number in a half-precision call. It is held in float32, and widens no result."""


def is_python_number(value: object) -> bool:
    return type(value) in (bool, int, float, WeakScalar)


def is_weak(spec: TensorSpec, value: object) -> bool:
    """Whether an input is a number that takes the float type of the others."""
    is_flag = spec.booleans is not None and type(value) is bool
    return spec.dtype is float and is_python_number(value) and not is_flag


@np.errstate(over="ignore")
def number_beside(floating: np.dtype[Any], number: Any) -> Array:
    array = np.array(number, float).astype(computed_in(floating))
    return array if array.dtype == floating else array.view(WeakScalar)


def _holds_masked(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_masked, value))
    return isinstance(value, np.ndarray) and hasattr(value, "mask")


def as_array(spec: TensorSpec, value: Any) -> Array:
    """A plain array on the caller's data, of a dtype that the input accepts."""
    name = spec.name
    if value is None:
        raise TypeError(f"{name} is required, but is None")
    if type(value) is not np.ndarray and _holds_masked(value):
        raise TypeError(f"{name} is a masked array, and its mask would be ignored; use .filled()")
    if type(value) is int and spec.dtype is float and not _exceeds_floats(value):
        value = float(value)  # it may be too large for NumPy's integers
    try:
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if only_dlpack else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged, or is not an array: {error}") from None
    except (TypeError, RuntimeError, BufferError) as error:
        if getattr(value, "requires_grad", False):
            raise TypeError(
                f"{name} cannot be read as an array, since it requires grad; call the operator"
                " from this package's `torch` module, or detach the tensor"
            ) from None
        raise TypeError(f"{name} cannot be read as an array on the CPU: {error}") from None
    if array.dtype == object and not array.ndim and array is not value:
        raise TypeError(f"{name} must be an array, but is of type {type(value).__name__}")
    # Booleans for an integer input are likely a mask, which would be read as positions 0 and 1.
    kinds = {bool: "b", int: "iu", float: "biu"}[spec.dtype]
    is_float = array.dtype.name in FLOATS
    if is_float and not array.size and isinstance(value, list | tuple):  # [] has no type of its own
        return array.astype(spec.dtype)
    if spec.booleans and array.dtype.kind in "iu":
        raise TypeError(
            f"{name} must hold booleans or floats, which mean different things there,"
            f" but its dtype is {array.dtype}"
        )
    if array.dtype.kind not in kinds and not (is_float and spec.dtype is float):
        wanted = {bool: "booleans", int: "integers", float: "real numbers of 64 bits at most"}
        raise TypeError(f"{name} must hold {wanted[spec.dtype]}, but its dtype is {array.dtype}")
    return array
