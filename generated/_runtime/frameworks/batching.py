# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""`vmap` in one call: the samples are laid side by side along an independent dimension."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..spec.independence import Subaxis, dimensions_of, subaxes_of
from ..spec.shapes import Shape, Shapes
from .binding import Binding

_SAMPLES = "samples"  # a named size, which inference cannot take for any other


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

    `xp` has the framework's `moveaxis` and `broadcast_to`. Batched inputs and all outputs have
    the samples first.
    """
    if binding.operator.random or not any(batched):
        return None
    count = inputs[list(batched).index(True)].shape[0]
    if not count:
        return None
    names = [spec.name for spec in binding.operator.tensors]
    own = {
        name: None if each is None else tuple(map(int, each.shape[int(mapped) :]))
        for name, each, mapped in zip(names, inputs, batched, strict=True)
    }
    sample = binding.operator.infer(list(own.values()), attrs)
    for shapes, subaxis in _candidates(binding, sample, attrs):
        ins = [dimensions_of(shapes, n).get(subaxis) if n in shapes.shapes else None for n in names]
        outs = {
            n: dimensions_of(shapes, n, True).get(subaxis) for n in wanted if n in shapes.derived
        }
        varying = [place for place, mapped in zip(ins, batched, strict=True) if mapped]
        if None not in [*varying, *outs.values()]:
            break
    else:
        return None

    def fold(array: Any, mapped: bool, name: str, place: int) -> Any:
        samples = array if mapped else xp.broadcast_to(array, (count, *array.shape))
        shape = _sizes(shapes.shapes[name])
        shape[place] *= count
        return xp.moveaxis(samples, 0, place).reshape(shape)

    def unfold(array: Any, name: str, place: Any) -> Any:
        shape = _sizes(shapes.derived[name])
        samples = xp.moveaxis(array.reshape((*shape[:place], count, *shape[place:])), place, 0)
        return samples.reshape((count, *sample.derived[name]))

    outputs = run(
        [
            each if place is None else fold(each, mapped, name, place)
            for each, mapped, name, place in zip(inputs, batched, names, ins, strict=True)
        ]
    )
    return {name: unfold(outputs[name], name, place) for name, place in outs.items()}


def _sizes(shape: Shape) -> list[Any]:
    return [1 if size == _SAMPLES else size for size in shape]


def _candidates(
    binding: Binding, sample: Shapes, attrs: Sequence[Any]
) -> Iterator[tuple[Shapes, Subaxis]]:
    """Each dimension that might take the samples, with the shapes of a call that has it."""
    for subaxis in subaxes_of(sample, binding.independence.summed):
        yield sample, subaxis
    if binding.independence.reads_rank:
        return
    # A run of no dimensions can get one in front, unless that moves what an attr points at.
    for axis in binding.independence.summed:
        if sample.extents.get(axis) != ():
            continue
        grown = {n: (_SAMPLES, *s) for n, s in sample.shapes.items() if axis in sample.axes[n]}
        inputs = [grown.get(t.name, sample.shapes.get(t.name)) for t in binding.operator.tensors]
        try:
            shapes = binding.operator.infer(inputs, attrs)
        except ValueError:
            continue
        in_front = all(dimensions_of(shapes, name).get((axis, 0)) == 0 for name in grown)
        if in_front and shapes.extents == sample.extents | {axis: (_SAMPLES,)}:
            yield shapes, (axis, 0)
