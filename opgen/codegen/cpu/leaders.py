"""Find the place of a max or min in the same pass as its value, where one task has the row."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from opgen.ir import build
from opgen.ir.build import Reduce
from opgen.ir.functions import apply, where
from opgen.ir.nodes import LARGEST_INT, Node, position
from opgen.lowering.loops import LoopNest, StartReduction, flatten
from opgen.runtime.spec.kernel import Use


def with_leaders(node: Node) -> Node:
    if not node.reduces("min") or node.states or node.over[1:]:
        return node
    (axis,), (term,) = node.over, node.args
    if not (term.calls("where") and term.args[0].calls("reaches")):
        return node
    (value, extreme), place, nowhere = term.args[0].args, *term.args[1:]
    is_search = place is position(axis) and nowhere.equals(LARGEST_INT)
    if (
        not (is_search and isinstance(extreme, Reduce))
        or extreme.over != (axis,)
        or value.dtype is not float
        or axis not in value.axes
    ):
        return node
    leads = apply(f"leads_{extreme.combiner.name}", value)
    return build.reduce("min", where(leads, place, nowhere), frozenset([axis]))


def contest_of(reduction: Node) -> str | None:
    """For a search that was rewritten: "max" or "min"."""
    term = reduction.args[0]
    if not (term.calls("where") and term.args[0].calls("leads_max", "leads_min")):
        return None
    return term.args[0].function.removeprefix("leads_")


def with_whole_rows(nest: LoopNest) -> LoopNest:
    """Tasks cannot share such a search, since the places alone do not tell who leads."""
    reductions = (s.result.node for s in flatten(nest.body) if isinstance(s, StartReduction))
    searched = {axis for node in reductions if contest_of(node) for axis in node.over}
    outer = tuple(takewhile(lambda axis: axis not in searched, nest.outer))
    if outer == nest.outer:
        return nest
    uses = (Use(use.name, "write") if use.mode == "reduce" else use for use in nest.uses)
    return replace(nest, uses=tuple(uses), outer=outer)
