"""Find the place of a max or min in the same pass as its value, where one task has the row."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.ir import build
from opgen.ir.build import Reduce
from opgen.ir.functions import apply, where
from opgen.ir.nodes import LARGEST_INT, Node, position


def _in_one_pass(_: Node, node: Node) -> Node:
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
    ):
        return node
    leads = apply(f"leads_{extreme.combiner.name}", value)
    return build.reduce("min", where(leads, place, nowhere), frozenset([axis]))


def with_leaders(roots: Iterable[Node], names: dict[Node, str]) -> dict[Node, Node]:
    return build.rewrite(roots, _in_one_pass, names)


def contest_of(reduction: Node) -> tuple[str, Node, Node] | None:
    """For a search that was rewritten: "max" or "min", the term and its place."""
    term = reduction.args[0]
    if not (term.calls("where") and term.args[0].calls("leads_max", "leads_min")):
        return None
    return term.args[0].function.removeprefix("leads_"), term.args[0].args[0], term.args[1]
