# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Forward mode for any framework, from an operator's two grad ops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from ..calls.tangents import require_forward_mode
from .binding import Binding, binding_of

# Runs an operator on its inputs, with the attrs and the key of the call, for the wanted outputs.
Apply: TypeAlias = Callable[[Binding, list[Any], tuple[str, ...]], Mapping[str, Any]]


def has_forward_mode(binding: Binding) -> bool:
    operator = binding.operator
    return operator.maker is not None and bool(operator.incoming or operator.grad.maker)


def _names(binding: Binding) -> list[str]:
    return [spec.name for spec in binding.operator.tensors]


def tangents(
    binding: Binding,
    apply: Apply,
    inputs: Sequence[Any],
    kept: Mapping[str, Any],
    zeros: Mapping[str, Any],
    moving: Mapping[int, Any],
) -> dict[str, Any]:
    """The tangent of each output in `zeros`, from those of the inputs at some positions."""
    along = {_names(binding)[position]: each for position, each in moving.items()}
    if binding.is_second_grad:
        raise ValueError(
            f"{binding.name}: forward mode goes through one derivative at most, and only a"
            " gradient; for a Hessian, use jacfwd(jacrev(f))"
        )
    if binding.operator.incoming:
        return _tangents_of_gradients(binding, apply, inputs, zeros, along)
    require_forward_mode(binding.operator)
    grad = binding.grad
    incoming = {name: along.get(source) for name, source in grad.operator.gradient_of.items()}
    arguments = grad.grad_inputs(binding.grad_inputs(inputs, kept, zeros), {}, incoming)
    found = apply(grad.grad, arguments, tuple(f"{name}_grad_grad" for name in zeros))
    return {name: found[f"{name}_grad_grad"] for name in zeros}


def _tangents_of_gradients(
    binding: Binding,
    apply: Apply,
    inputs: Sequence[Any],
    zeros: Mapping[str, Any],
    along: Mapping[str, Any],
) -> dict[str, Any]:
    """A Hessian is symmetric, so a product with it can be taken from either side."""
    operator, second, parts = binding.operator, binding.grad, []
    if incoming := {
        n: along[source] for n, source in operator.gradient_of.items() if source in along
    }:
        if not operator.symmetric:
            raise ValueError(
                f"{binding.name}: forward mode cannot go through a gradient that is declared with"
                " surrogate=True; use og.surrogate, or reverse mode twice"
            )
        parts.append(apply(second, binding.grad_inputs(inputs, {}, incoming), tuple(zeros)))
    if not along.keys().isdisjoint(operator.incoming):
        pairs = zip(_names(binding), inputs, strict=True)
        arguments = [along.get(name) if name in operator.incoming else x for name, x in pairs]
        parts.append(apply(binding, arguments, tuple(zeros)))
    first, *others = parts or [zeros]
    return {name: sum((each[name] for each in others), first[name]) for name in zeros}


def gradients_of_tangents(
    binding: Binding,
    apply: Apply,
    inputs: Sequence[Any],
    incoming: Mapping[str, Any],
    needed: Collection[int],
) -> dict[int, Any]:
    """The backward pass of a second grad op that gave only tangents, by input position."""
    first, names = binding_of(binding.package, binding.name.removesuffix("_grad")), _names(binding)
    seeds = {name: incoming.get(f"{name}_grad") for name in first.operator.incoming}
    if any(name.removesuffix("_grad") not in seeds for name in incoming):
        _ = binding.grad  # it raises: this would be a third derivative
    given, found = dict(zip(names, inputs, strict=True)) | seeds, dict[int, Any]()
    of_inputs = first.operator.gradient_of
    for each, sources in ((binding, of_inputs), (first, {n: f"{n}_grad" for n in of_inputs})):
        if wanted := tuple(n for n, source in sources.items() if names.index(source) in needed):
            results = apply(each, [given[name] for name in _names(each)], wanted)
            found |= {names.index(sources[name]): value for name, value in results.items()}
    return found
