"""Ragged reductions. Their terms are hidden by a mask, `within`, which a loop takes as bounds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from opgen.ir.build import all_of
from opgen.ir.functions import where
from opgen.ir.nodes import Axes, Node, Position, TensorRef, axes_of, base_axis, walk

_Masks: TypeAlias = tuple[Node, ...] | None  # None stands for every mask


class Range(NamedTuple):
    """`mask` holds from `start` up to `stop` along `axis`."""

    mask: Node
    axis: str
    start: Node
    stop: Node

    @property
    def rows(self) -> Axes:
        """The axes that the bounds vary along."""
        return axes_of([self.start, self.stop])


def range_of(mask: Node) -> Range | None:
    if not (mask.calls("within", "within_weighed") and isinstance(mask.args[0], Position)):
        return None
    found = Range(mask, mask.args[0].axis, *mask.args[1:3])
    return None if found.axis in found.rows else found


def ranges_of(term: Node, identity: float) -> list[Range]:
    """The ranges outside of which a term is the identity of its reduction."""
    return list(filter(None, map(range_of, _masks(term, identity) or ())))


def masked_like(model: Node, identity: float, term: Node) -> Node:
    """A term of a sum, hidden outside the ranges of another reduction's term."""
    return where(all_of(each.mask for each in ranges_of(model, identity)), term, 0.0)


def _either(a: _Masks, b: _Masks) -> _Masks:
    return None if a is None or b is None else tuple(dict.fromkeys([*a, *b]))


def _both(a: _Masks, b: _Masks) -> _Masks:
    return b if a is None else a if b is None else tuple(each for each in a if each in b)


def _masks(root: Node, blank: float) -> _Masks:
    passing = ("and", "or") if blank is False else ("add", "sub", "neg") if blank == 0 else ()

    def operands(node: Node) -> Sequence[Node]:
        return node.args[1:] if node.calls("where") else node.args if node.calls(*passing) else ()

    found: dict[Node, _Masks] = {}
    for node in walk([root], operands):
        parts = [found[each] for each in operands(node)]
        if node.calls("where"):
            found[node] = _both(_either(_masks(node.args[0], False), parts[0]), parts[1])
        elif parts:
            found[node] = (_either if node.calls("and") else _both)(parts[0], parts[-1])
        else:
            is_mask = blank is False and range_of(node) is not None
            found[node] = None if node.equals(blank) else (node,) * is_mask
    return found[root]


class Sparsity:
    """The pairs of a row and an element that no tensor has, such as a sparse matrix's.

    A value for each such pair would be far larger than the data, so none may be stored.
    """

    def __init__(self, roots: Iterable[Node]) -> None:
        nodes = list(walk(roots))
        self._tensors = [node.axes for node in nodes if isinstance(node, TensorRef)]
        self._pairs = {(r.axis, self.thin_rows(r)) for r in filter(None, map(range_of, nodes))}

    def thin_rows(self, ragged: Range) -> Axes:
        """The axes among whose positions the elements are dealt out."""
        return ragged.rows.difference(*(t for t in self._tensors if base_axis(ragged.axis) in t))

    def spans(self, axes: Axes) -> bool:
        return any(axis in axes and not rows.isdisjoint(axes) for axis, rows in self._pairs)
