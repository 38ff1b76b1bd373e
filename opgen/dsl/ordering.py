"""The functions of the language that sort, pick the largest, and search."""

from __future__ import annotations

from opgen.dsl.formula import Formula, Operand, as_formula, check_axes
from opgen.dsl.op import current_op
from opgen.dsl.tracing import note_operation
from opgen.errors import DeclarationError
from opgen.ir import ordering
from opgen.ir.nodes import FALSE, Const, Node, size

_USAGE = {
    "sort": 'og.sort(x, "k")',
    "argsort": 'og.argsort(x, "k")',
    "topk": 'og.topk(x, "k", "j")',
    "searchsorted": 'og.searchsorted(edges, "v", x)',
}


def _operand(function: str, value: Operand) -> Formula:
    note_operation()
    formula = as_formula(value)
    if formula.node.dtype is str:
        raise DeclarationError(f"og.{function} cannot take a string", f"Write {_USAGE[function]}.")
    if formula.node.states:
        raise DeclarationError(
            f"the step of a recurrence cannot pass its state to og.{function}",
            "Apply it to what og.recur returns, or count with og.sum of a comparison.",
        )
    return formula


def one_dimension(subject: str, axis: str) -> str:
    name, record = axis.strip().removeprefix("*"), current_op()._record
    if record.runs.get(name):
        raise DeclarationError(
            f"{subject} goes along one dimension, but {name} is a run",
            f'Flatten it first: x.at({name}=op.axis("i", size=op.size("{name}"))).',
        )
    record.grouped_only.discard(name)  # so no later pattern can make it a run
    return name


def _one_axis(function: str, axis: object) -> str:
    if not isinstance(axis, str) or len(axis.split()) != 1:
        raise DeclarationError(
            f"og.{function} takes the name of one axis",
            f'Name it in the input\'s pattern, as "*rest k", and write {_USAGE[function]}.',
        )
    return one_dimension(f"og.{function}", axis)


def _axis_of(function: str, formula: Formula, axis: object) -> str:
    name = _one_axis(function, axis)
    check_axes(formula, [name])
    return name


def _flag(keyword: str, value: object) -> Node:
    node = as_formula(value).node
    if node.dtype is not bool or not node.uniform:
        raise DeclarationError(
            f"{keyword}= must be True, False or a condition on attrs",
            f'Pass a bool, or op.attr("{keyword}", False).',
        )
    return node


def _ranked(terms: Formula, along: str, to: str, descending: Node) -> tuple[Formula, Formula]:
    axes = terms.axes - {along} | {to}
    values, positions = (
        Formula(make(terms.node, descending, along, to), axes, terms.reduced)
        for make in (ordering.sorted_values, ordering.order)
    )
    return values, positions


def _sort(function: str, value: Operand, axis: str, descending: object) -> tuple[Formula, Formula]:
    terms = _operand(function, value)
    along = _axis_of(function, terms, axis)
    return _ranked(terms, along, along, _flag("descending", descending))


def sort(value: Operand, axis: str, *, descending: Formula | bool = False) -> Formula:
    """The values in order along an axis. NaN is the largest, and ties keep their order."""
    return _sort("sort", value, axis, descending)[0]


def argsort(value: Operand, axis: str, *, descending: Formula | bool = False) -> Formula:
    """The position that each value of `sort` comes from."""
    return _sort("argsort", value, axis, descending)[1]


def topk(
    value: Operand, axis: str, result_axis: str, *, largest: Formula | bool = True
) -> tuple[Formula, Formula]:
    """The largest values along an axis, in order along `result_axis`, and their positions."""
    op, terms = current_op(), _operand("topk", value)
    along = _axis_of("topk", terms, axis)
    if isinstance(result_axis, Formula | int):
        raise DeclarationError(
            "og.topk takes the name of an axis for its results, not their number",
            f'Declare op.axis("j", size=count), and write og.topk(x, "{along}", "j").',
        )
    to = _one_axis("topk", result_axis)
    op.axis(to)
    if to in terms.axes - {along}:
        cause = f"og.topk puts its results along {to!r}, which its operand already has"
        raise DeclarationError(cause, "Declare another axis: op.axis(name, size=count).")
    if to != along:
        message = f"cannot pick more elements, {to}, than {along} has"
        op.require(Formula(size(to) <= size(along)), message)
    return _ranked(terms, along, to, _flag("largest", largest))


def searchsorted(
    edges: Operand, axis: str, value: Operand, *, side: Formula | str = "left"
) -> Formula:
    """Where each value would go among edges that ascend along an axis.

    It goes before the edges that equal it, or with `side="right"` after them.
    """
    bounds, sought = _operand("searchsorted", edges), _operand("searchsorted", value)
    along, chosen = _axis_of("searchsorted", bounds, axis), as_formula(side)
    is_valid = Formula(FALSE)
    if chosen.node.dtype is str:
        is_valid = (chosen == "left") | (chosen == "right")
    if is_valid.node is FALSE:
        raise DeclarationError(
            'side= must be "left" or "right"', "Pass one of them, or a string attr."
        )
    if not isinstance(is_valid.node, Const):
        current_op().require(is_valid, "the side of a search must be 'left' or 'right'")
    node = ordering.search(bounds.node, sought.node, (chosen == "right").node, along)
    return Formula(node, bounds.axes - {along} | sought.axes, bounds.reduced | sought.reduced)
