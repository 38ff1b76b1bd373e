"""From the arguments of `op.attr` to an attr's schema."""

from __future__ import annotations

import typing
from dataclasses import replace
from typing import Any

import numpy as np

from opgen.errors import DeclarationError
from opgen.runtime.calls.arguments import attr_value
from opgen.runtime.spec.schema import AttrSpec, Axes


class _Required:
    def __repr__(self) -> str:
        return "<none>"


REQUIRED: Any = _Required()


def _type_of(value: object) -> type:
    plain = value.item() if isinstance(value, np.generic) else value
    return next((kind for kind in (bool, int, float, str) if isinstance(plain, kind)), type(plain))


def _type_and_length(declared: Any, default: object) -> tuple[Any, int | None]:
    items = typing.get_args(declared)
    if typing.get_origin(declared) is tuple and len(set(items)) == 1:
        return items[0], len(items)
    if isinstance(default, tuple | list) and default and declared is not Axes:
        types = [_type_of(item) for item in default]
        implied = float if float in types else types[0]
        return implied if declared in (None, tuple) else declared, len(default)
    return _type_of(default) if declared is None else declared, None


def typed_attr(spec: AttrSpec) -> AttrSpec:
    """Fill in the type and length that the default implies, and convert the default to them."""
    required = spec.default is REQUIRED
    default = None if required else spec.default
    dtype, length = _type_and_length(spec.type, default)
    if not any(dtype is usable for usable in (bool, int, float, str, Axes)):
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
