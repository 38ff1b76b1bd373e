# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""From an operator's independent axes to the dimensions of one call's tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from .shapes import Shapes

Subaxis: TypeAlias = tuple[str, int]  # an axis, and one of its dimensions


class Independence(NamedTuple):
    """`summed` has each axis that may be cut into blocks, with the outputs to sum over those.

    `drawn` gives the axes by which random draws count their position, outermost first.
    `reads_rank` says that values depend on the rank of an input.
    """

    summed: Mapping[str, tuple[str, ...]]
    drawn: tuple[str, ...] = ()
    reads_rank: bool = False


def subaxes_of(shapes: Shapes, axes: Iterable[str]) -> dict[Subaxis, Any]:
    """Each with its size, outermost first."""
    return {(a, n): size for a in axes for n, size in enumerate(shapes.extents.get(a, ()))}


def dimensions_of(shapes: Shapes, name: str, output: bool = False) -> dict[Subaxis, int]:
    """The dimension along which a tensor has each subaxis, but for those that it broadcasts."""
    shape = shapes.derived[name] if output else shapes.shapes[name]
    found = {}
    for item, taken in shapes.cuts[name]:
        if item.axes and not item.group and (axis := item.axes[0]) in shapes.axes[name]:
            extent = shapes.extents.get(axis, ())
            for number, dimension in zip(range(len(extent))[::-1], taken[::-1], strict=False):
                if shape[dimension] != 1 or extent[number] == 1:
                    found[axis, number] = dimension
    return found
