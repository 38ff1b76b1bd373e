"""From the arguments of `op.attr` to an attr's schema."""

from __future__ import annotations

import typing
from dataclasses import replace
from typing import Any

import numpy as np

from opgen.errors import DeclarationError
from opgen.runtime.arguments import attr_value
from opgen.runtime.schema import AttrSpec, Axes

REQUIRED: Any = object()


def _type_of(value: object) -> type:
    return type(value.item() if isinstance(value, np.generic) else value)


def typed_attr(spec: AttrSpec) -> AttrSpec:
    """Fill in the type and length that the default implies, and convert the default to them."""
    required = spec.default is REQUIRED
    default = None if required else spec.default
    dtype, length = spec.type, None
    if typing.get_origin(dtype) is tuple and len(set(typing.get_args(dtype))) == 1:
        dtype, length = typing.get_args(dtype)[0], len(typing.get_args(dtype))
    elif isinstance(default, tuple | list) and default and dtype is not Axes:
        types, length = [_type_of(item) for item in default], len(default)
        dtype = dtype if dtype not in (None, tuple) else float if float in types else types[0]
    elif dtype is None and default is not None:
        dtype = _type_of(default)
    if dtype not in (bool, int, float, str, Axes):
        raise DeclarationError(
            f"the attr {spec.name} has no usable type",
            "Give it a default, or type= bool, int, float, str, tuple[int, int] or og.Axes.",
        )
    spec = replace(spec, type=dtype, length=length, required=required, default=default)
    try:
        default, inference = (
            None if value is None else attr_value(spec, value)
            for value in (default, spec.inference)
        )
    except (TypeError, ValueError) as error:
        raise DeclarationError(str(error), "Make the default and the type agree.") from None
    return replace(spec, default=default, inference=inference)
