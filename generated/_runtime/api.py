# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The helpers of a generated package. They take the operators of any such package."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .operator import Operator
from .schema import GradMaker, Schema
from .shapes import Shape


def operator_of(function: Callable[..., Any]) -> Operator:
    try:
        return function._operator  # type: ignore[attr-defined, no-any-return]
    except AttributeError:
        raise TypeError(f"expected a generated operator, but got {function!r}") from None


@lru_cache(maxsize=1024)
def _binder(
    function: Callable[..., Any], count: int, keywords: tuple[str, ...]
) -> list[tuple[int | str | None, Any]]:
    """For each input and attr: its position, its keyword, or None and its default."""
    operator = operator_of(function)
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.name not in ("out", "wrt")]
    try:
        bound = signature.replace(parameters=own).bind(*range(count), **{k: k for k in keywords})
    except TypeError as error:
        raise TypeError(f"{operator.name}: {error}") from None
    names = [spec.name for spec in operator.tensors] + [spec.name for spec in operator.schema.attrs]
    return [(bound.arguments.get(name), signature.parameters[name].default) for name in names]


def bind(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Operator, list[Any], list[Any]]:
    """The operator, its inputs and its attrs, from arguments as its function takes them."""
    operator = operator_of(function)
    values = [
        default if source is None else kwargs[source] if isinstance(source, str) else args[source]
        for source, default in _binder(function, len(args), tuple(kwargs))
    ]
    return operator, values[: len(operator.tensors)], values[len(operator.tensors) :]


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


@lru_cache(maxsize=1024)
def stand_in(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """An array without memory, for a tensor whose values are not read."""
    return np.broadcast_to(np.zeros((), dtype), shape)


@lru_cache(maxsize=1024)
def _sources(
    operator: Operator, original: Operator
) -> tuple[list[tuple[int | str, bool]], list[int | str]]:
    """The input's place or output's name behind each leading and saved tensor of the grad op.

    Each leading one comes with whether its values are read.
    """
    grad, maker = operator.grad, operator.maker
    assert maker is not None
    # The grad op may be differentiated in turn, and that can read more than it does itself.
    reads = maker.reads + (original.grad.maker.reads if original.grad.maker else ())
    places: dict[str, int | str] = {spec.name: n for n, spec in enumerate(operator.tensors)}
    places |= {spec.name: spec.name for spec in operator.schema.outputs}
    places |= {f"saved_{name}": name for name in maker.saved if name in places}
    leading = [(places[name], name in reads) for name in maker.inputs[: -len(grad.incoming)]]
    return leading, [places.get(spec.name, "") for spec in grad.schema.saved]


def kept_for_backward(
    operator: Operator,
    inputs: Sequence[Any],
    outputs: Mapping[str, Any],
    original: Operator | None = None,
) -> tuple[list[Any], list[Any]]:
    """The grad op's inputs that come before the incoming gradients, and those after them.

    A lean twin comes with its `original`.
    """
    leading, saved = _sources(operator, original or operator)
    kept = []
    for place, is_read in leading:
        each = inputs[place] if isinstance(place, int) else outputs[place]
        is_unread_array = not is_read and type(each) is np.ndarray
        kept.append(stand_in(each.shape, each.dtype) if is_unread_array else each)
    return kept, [inputs[at] if isinstance(at, int) else outputs.get(at) for at in saved]


def _restored(
    grad: Operator, lean_grad: Operator, arguments: Sequence[Any], attrs: Sequence[Any], key: Any
) -> list[Any]:
    """The arguments of a grad op from those of its lean twin, which takes plain arrays only."""
    named = dict(zip((spec.name for spec in lean_grad.tensors), arguments, strict=True))
    plain = {name: value for name, value in named.items() if name not in grad.incoming}
    dropped = tuple(spec.name for spec in grad.tensors if spec.name not in named)
    named |= lean_grad.run([plain.get(name) for name in named], attrs, dropped, key)
    return [named[spec.name] for spec in grad.tensors]


def vjp(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    """The result of a call, and its pullback.

    The pullback takes a gradient for each differentiable output, where None is zero, and
    `wrt=` to name the inputs of interest. It returns their gradients as a named tuple.
    """
    operator, inputs, attrs = bind(op, args, kwargs)
    grad = operator.grad
    others = [each for each in inputs if each is not None and type(each) is not np.ndarray]
    is_plain = not others or not any(hasattr(each, "_opgen_call") for each in others)
    if others and is_plain:
        inputs = operator.arrays(inputs)
    keeper, key = operator.lean if is_plain else operator, operator.lazy_key()
    outputs = keeper.run(inputs, attrs, key=key)
    leading, saved = kept_for_backward(keeper, inputs, outputs, operator)

    def pullback(*gradients: Any, wrt: Collection[str] | None = None) -> Any:
        if len(gradients) != len(grad.incoming):
            raise TypeError(
                f"{grad.name}: expected the gradients {', '.join(grad.incoming)},"
                f" but got {len(gradients)}"
            )
        runner, arguments = keeper.grad, [*leading, *gradients, *saved]
        if runner is not grad and any(hasattr(each, "_opgen_call") for each in gradients):
            runner, arguments = grad, _restored(grad, runner, arguments, attrs, key)
        return grad.package(runner.run(arguments, attrs, grad.wanted_for(wrt), key))

    return operator.package(outputs), pullback
