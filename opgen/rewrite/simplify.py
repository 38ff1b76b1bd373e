"""Rewrite formulas into the forms that are cheapest to run."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from opgen.errors import DeclarationError
from opgen.ir import affine, build
from opgen.ir.build import Gather, Reduce, Scatter
from opgen.ir.costs import HEAVY, own_cost
from opgen.ir.declared import is_only_for_gradients
from opgen.ir.functions import Map, apply, where, zero
from opgen.ir.nodes import Node, Position, axes_of, position, size, walk
from opgen.ir.ranges import Sparsity
from opgen.rewrite.contractions import as_contractions
from opgen.rewrite.identities import IDENTITIES
from opgen.rewrite.ragged import ragged_form, weighed_masks
from opgen.rewrite.sharing import from_exponential, shared_arguments


def simplify(roots: Iterable[Node], names: dict[Node, str]) -> dict[Node, Node]:
    roots = list(roots)
    sparsity = Sparsity(roots)
    simple = build.rewrite(roots, partial(_simplified, sparsity), names)
    if masks := weighed_masks(map(simple.__getitem__, roots), sparsity):
        weighed = build.rewrite(simple.values(), masks.get, names)
        simple = {node: weighed[each] for node, each in simple.items()}
    both = shared_arguments(simple.values())
    if not both:
        return simple
    shared = build.rewrite(simple.values(), partial(from_exponential, both), names)
    return {node: shared[each] for node, each in simple.items()}


def _simplified(sparsity: Sparsity, _: Node, node: Node) -> Node:
    if is_only_for_gradients(node):
        return node.args[0]
    if node.uniform:
        return node
    if node.dtype is str:
        raise DeclarationError("a string depends on the data of a tensor", "Choose numbers there.")
    if node.function in IDENTITIES:
        return IDENTITIES[node.function](*node.args) or node
    if isinstance(node, Gather):
        return _lookup(node)
    if isinstance(node, Scatter):
        return _rotation(node) or node
    return _reduction(node, sparsity) if isinstance(node, Reduce) else node


def _lookup(node: Node) -> Node:
    """Compute a formula at the positions looked up, unless storing it whole is cheaper."""
    source, indices = node.args[0], node.indices
    if not isinstance(source, Map | Gather | Position) and not (source.states and source.args):
        return node
    keys, picks = frozenset(indices), node.axes < source.axes
    widest = None if picks or source.states or _is_cheap(source, keys) else _spreading(source)
    if widest is not None and not widest:
        return node

    def opens(each: Node) -> bool:
        if widest is None:
            return isinstance(each, Map) or bool(each.states)
        return each in widest or _is_cheap_map(each, keys)

    return where(
        build.in_range(indices), build.substitute(source, indices, opens), zero(node.dtype)
    )


def _spreading(source: Node) -> set[Node]:
    """The cheap maps by which a value is made from smaller ones, which are better to store."""
    below = walk([source], lambda each: each.args if each.axes == source.axes else ())
    widest = {each for each in below if each.axes == source.axes}
    spreads = all(isinstance(each, Map) for each in widest) and sum(map(own_cost, widest)) < HEAVY
    return widest if spreads else set()


def _is_cheap_map(node: Node, moved: frozenset[str]) -> bool:
    return isinstance(node, Map) and _is_cheap(node, moved)


def _rotation(node: Scatter) -> Node | None:
    """A scatter that only rotates its axes is a lookup in the other direction."""
    back = {}
    for axis, index in node.indices.items():
        wraps = index.calls("remainder") and index.args[1] is size(axis)
        shift = affine.shift_along(axis, index.args[0]) if wraps else None
        if shift is None or not all(term.uniform for term in shift):
            return None
        back[axis] = apply("remainder", position(axis) - affine.from_terms(shift), size(axis))
    term = node.args[0]
    if node.bound != back.keys() or not node.bound <= term.axes:
        return None
    moved = build.gather(term, back)
    return _lookup(moved) if isinstance(moved, Gather) else moved


def _is_cheap(source: Node, moved: frozenset[str]) -> bool:
    def operands(node: Node) -> tuple[Node, ...]:
        if node.axes.isdisjoint(moved) or not isinstance(node, Map | Gather):
            return ()
        return node.args[isinstance(node, Gather) :]

    total = 0
    for node in walk([source], operands):
        total += 0 if node.axes.isdisjoint(moved) else own_cost(node)
        if total >= HEAVY:
            return False
    return True


def _reduction(node: Reduce, sparsity: Sparsity) -> Node:
    if node.states:
        # It cannot be computed ahead, so it may have to run inside loops over its own axes.
        # A costly operand is looked up, or it would be computed once under each name of an axis.
        return build.rename_bound(
            node,
            axes_of(node.states),
            lambda each: bool(each.states) or _is_cheap_map(each, node.bound),
        )
    if sparsity.spans(node.axes):  # nor can this
        own = frozenset(axis for each in walk([node]) for axis in each.over)
        node = build.rename_bound(node, own)
    if ragged := ragged_form(node, sparsity):
        return ragged
    if not node.reduces("sum"):
        return node
    term, over = node.args[0], node.bound & node.args[0].axes
    total = as_contractions(term, over) or build.reduce("sum", term, over)
    if lacking := node.bound - over:
        repeats = build.count(lacking)
        return where(repeats > 0, repeats * total, zero(node.dtype))
    return total
