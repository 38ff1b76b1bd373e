"""`jvp`: forward mode, by way of the second grad op.

A grad op is linear in its incoming gradients, so its own gradient for those is the tangent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .api import bind
from .operator import Operator
from .pullbacks import converted, kept_for_backward, stand_in


def require_forward_mode(operator: Operator) -> None:
    if operator.grad.maker is None:
        raise ValueError(
            f"{operator.name}: forward mode needs the second derivative;"
            " declare it with @og.define(order=2)"
        )


def _by_input(operator: Operator, inputs: Sequence[Any], tangents: Sequence[Any]) -> dict[str, Any]:
    named = {}
    for spec, primal, tangent in zip(operator.tensors, inputs, tangents, strict=False):
        label = f"{operator.name}: the tangent of {spec.name}"
        if tangent is not None and (primal is None or spec.dtype is not float):
            raise ValueError(f"{label} must be None, as it is absent or holds no floats")
        if tangent is not None and np.shape(tangent) != np.shape(primal):
            raise ValueError(
                f"{label} must have the shape {np.shape(primal)}, but has {np.shape(tangent)}"
            )
        named[spec.name] = tangent
    return named


def jvp(
    op: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], /, **attrs: Any
) -> tuple[Any, Any]:
    """The result of a call, and how it changes as the inputs move along their tangents.

    A tangent of None is zero. An output that has no gradient has None for its tangent.
    """
    if not all(isinstance(each, tuple | list) for each in (primals, tangents)):
        raise TypeError("jvp takes a tuple of inputs and one of tangents: jvp(op, (x,), (dx,))")
    operator, inputs, values = bind(op, primals, attrs)
    if len(primals) != len(tangents):
        raise TypeError(
            f"{operator.name}: jvp got {len(primals)} inputs, but {len(tangents)} tangents"
        )
    require_forward_mode(operator)
    grad, along, key = operator.grad, _by_input(operator, inputs, tangents), operator.lazy_key()
    outputs = operator.run(inputs, values, key=key)
    moving = [name.removesuffix("_grad") for name in grad.incoming]
    zeros = [stand_in(outputs[name].shape, outputs[name].dtype) for name in moving]
    leading, saved = kept_for_backward(operator, converted(operator, inputs), outputs)
    leading, saved = kept_for_backward(grad, [*leading, *zeros, *saved], {})
    arguments = [*leading, *map(along.get, grad.gradient_of.values()), *saved]
    found = grad.grad.run(arguments, values, grad.grad.wanted_for(grad.incoming), key)
    changes = {name: found.get(f"{name}_grad_grad") for name in operator.visible}
    return operator.package(outputs), operator.package(changes)
