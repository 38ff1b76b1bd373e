"""`vmap` in one call: the samples are laid side by side along an independent dimension."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .binding import Binding
from .dimensions import dimensions_of, independent_digits


def run_folded(
    xp: Any,
    binding: Binding,
    run: Callable[[list[Any]], Mapping[str, Any]],
    inputs: Sequence[Any],
    batched: Sequence[bool],
    attrs: Sequence[Any],
    wanted: Sequence[str],
) -> dict[str, Any] | None:
    """The outputs of all samples, or None if no dimension can take them.

    `xp` is the framework's array module. Batched inputs and all outputs have the samples first.
    """
    if binding.independence.drawn or not any(batched):
        return None
    names = [spec.name for spec in binding.operator.tensors]
    count = inputs[list(batched).index(True)].shape[0]
    shapes = binding.operator.infer(
        [
            None if each is None else tuple(map(int, each.shape[int(mapped) :]))
            for each, mapped in zip(inputs, batched, strict=True)
        ],
        attrs,
    )
    ins = [dimensions_of(shapes, name) if name in shapes.shapes else {} for name in names]
    outs = {name: dimensions_of(shapes, name, output=True) for name in wanted}
    varying = [*outs.values(), *(own for own, mapped in zip(ins, batched, strict=True) if mapped)]
    for digit in independent_digits(shapes, binding.independence):
        if count and all(digit in own for own in varying):
            break
    else:
        return None

    def fold(array: Any, mapped: bool, place: int) -> Any:
        samples = array if mapped else xp.broadcast_to(array, (count, *array.shape))
        shape = list(samples.shape[1:])
        shape[place] *= count
        return xp.moveaxis(samples, 0, place).reshape(shape)

    def unfold(array: Any, shape: Sequence[Any], place: int) -> Any:
        return xp.moveaxis(array.reshape((*shape[:place], count, *shape[place:])), place, 0)

    outputs = run(
        [
            fold(each, mapped, own[digit]) if digit in own else each
            for each, mapped, own in zip(inputs, batched, ins, strict=True)
        ]
    )
    return {n: unfold(outputs[n], shapes.derived[n], own[digit]) for n, own in outs.items()}
