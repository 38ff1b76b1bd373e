# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The helpers of a generated package. They take the operators of any such package."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..spec.schema import GradMaker, Schema
from ..spec.shapes import Shape
from .operator import Operator
from .prepared import picker


def operator_of(function: Callable[..., Any]) -> Operator:
    try:
        return function._operator  # type: ignore[attr-defined, no-any-return]
    except AttributeError:
        raise TypeError(f"expected a generated operator, but got {function!r}") from None


@lru_cache(maxsize=1024)
def _binder(function: Callable[..., Any], count: int, *keywords: str) -> tuple[Any, Any, list[Any]]:
    """What picks the inputs, and what picks the attrs, from the arguments and these defaults."""
    operator = operator_of(function)
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.name not in ("out", "wrt")]
    named = {keyword: place for place, keyword in enumerate(keywords, count)}
    try:
        bound = signature.replace(parameters=own).bind(*range(count), **named)
    except TypeError as error:
        raise TypeError(f"{operator.name}: {error}") from None
    places = {p.name: place for place, p in enumerate(own, count + len(named))} | bound.arguments
    inputs, attrs = (
        picker([places[spec.name] for spec in specs])
        for specs in (operator.tensors, operator.schema.attrs)
    )
    return inputs, attrs, [p.default for p in own]


def bind(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Operator, Sequence[Any], Sequence[Any]]:
    """The operator, its inputs and its attrs, from arguments as its function takes them."""
    operator = operator_of(function)
    inputs, attrs, defaults = _binder(function, len(args), *kwargs)
    given = (*args, *kwargs.values(), *defaults)
    return operator, inputs(given), attrs(given)


def schema(op: Callable[..., Any], /) -> Schema:
    """The inputs, outputs and attrs of an operator, with their flags."""
    return operator_of(op).schema


def grad_op(op: Callable[..., Any], /) -> GradMaker:
    """The maker that says how to call an operator's grad op."""
    operator = operator_of(op)
    return operator.maker or operator.grad  # type: ignore[return-value]  # .grad raises the reason


def forward(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Every output of a call, the intermediate ones too, as a named tuple."""
    operator, inputs, attrs = bind(op, args, kwargs)
    return operator.everything._make(
        map(operator.run(inputs, attrs).get, operator.everything._fields)
    )


def checked_shape(operator: str, name: str, shape: Any) -> Shape:
    valid = isinstance(shape, tuple | list) and all(
        dim is None
        or isinstance(dim, str)
        or (isinstance(dim, numbers.Integral) and int(dim) >= -1)
        for dim in shape
    )
    if not valid:
        raise TypeError(
            f"{operator}: the shape of {name} must be a tuple of sizes, names, None or -1,"
            f" but is {shape!r}"
        )
    return tuple(
        dim if isinstance(dim, str) else None if dim in (None, -1) else int(dim) for dim in shape
    )


def infer_shape(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> dict[str, Shape]:
    """The shape of each output, from shapes in place of inputs. None or -1 is an unknown size."""
    operator, shapes, attrs = bind(op, args, kwargs)
    checked = [
        None if shape is None and spec.optional else checked_shape(operator.name, spec.name, shape)
        for spec, shape in zip(operator.tensors, shapes, strict=True)
    ]
    derived = operator.infer(checked, operator.checked_attrs(attrs)).derived
    return {name: derived[name] for name in operator.everything._fields if name in derived}
