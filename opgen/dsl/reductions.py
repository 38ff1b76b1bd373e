"""The functions of the language that combine the terms along some axes."""

from __future__ import annotations

import builtins
from dataclasses import dataclass

from opgen.dsl.formula import Formula, Operand, as_formula, as_index, call, check_axes
from opgen.dsl.functions import cast
from opgen.dsl.index_checks import checked
from opgen.dsl.op import current_op
from opgen.dsl.ordering import one_dimension
from opgen.dsl.tracing import note_operation
from opgen.errors import DeclarationError
from opgen.ir import build
from opgen.ir.combiners import COMBINERS, MAX, MIN, SUM, Combiner
from opgen.ir.functions import apply, where
from opgen.ir.nodes import LARGEST_INT, TRUE, Node, position, size
from opgen.rewrite import exponentials


def _axis_names(formula: Formula, axes: tuple[str, ...]) -> list[str]:
    if builtins.any(isinstance(axis, tuple | list) for axis in axes):
        raise DeclarationError(
            "a reduction takes its axes one by one", 'Write og.sum(x, "n", "k"), with no tuple.'
        )
    if not axes or not builtins.all(isinstance(axis, str) and axis.strip() for axis in axes):
        raise DeclarationError(
            "a reduction must name its axes",
            'Name them in the input\'s pattern, as "*rest k", and write og.sum(x, "k").',
        )
    names = list(dict.fromkeys(name.lstrip("*") for axis in axes for name in axis.split()))
    check_axes(formula, names)
    return names


@dataclass(frozen=True)
class _Terms:
    """Those of a reduction. `mask` holds for the ones in its range, of which there are `count`."""

    value: Formula
    over: list[str]
    mask: Node
    count: Node

    def hidden(self, combiner: Combiner) -> Node:
        return where(self.mask, self.value.node, combiner.identity[self.value.node.dtype])

    def reduced(self, how: str) -> Node:
        return build.reduce(how, self.hidden(COMBINERS[how]), self.over)

    def result(self, node: Node) -> Formula:
        axes = (self.value.axes | self.mask.axes).difference(self.over)
        return Formula(node, axes, self.value.reduced.union(self.over))


def _terms(
    value: Operand, axes: tuple[str, ...], start: Operand | None, stop: Operand | None
) -> _Terms:
    note_operation()
    formula = as_formula(value)
    if formula.node.dtype is str:
        raise DeclarationError("a string is used as a number", "Compare it with another: ==, !=.")
    over = _axis_names(formula, axes)
    if start is None and stop is None:
        return _Terms(formula, over, TRUE, build.count(over))
    if over[1:]:
        raise DeclarationError(
            f"start= and stop= bound one axis, but this reduces over {', '.join(over)}",
            "Reduce over the others first.",
        )
    axis = one_dimension("a range", over[0])
    first, last = _bound(axis, 0 if start is None else start), _bound(axis, stop)
    mask = apply("within", position(axis), first, last)
    return _Terms(formula, over, mask, apply("maximum", last - first, 0))


def _bound(axis: str, value: Operand | None) -> Node:
    if value is None:
        return size(axis)
    bound = as_index(axis, value)
    if axis in bound.axes:
        raise DeclarationError(
            f"a bound of the range along {axis!r} varies along {axis!r} itself",
            f'Reduce over a second axis: x.at({axis}=op.axis("u", size=op.size("{axis}"))).',
        )
    return checked(bound.node, axis, "a range", is_bound=True)


def _reduce(how: str, terms: _Terms) -> Formula:
    return terms.result(terms.reduced(how))


def _refuse_comparison(how: str, axes: tuple[object, ...]) -> None:
    if builtins.any(isinstance(axis, Formula | int | float) for axis in axes):
        raise DeclarationError(
            f"og.{how} is a reduction, and takes the names of axes",
            f'Write og.{how}(x, "k"), or og.{how}imum(a, b) to compare two values.',
        )


def sum(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The sum over the named axes, or along one from `start` up to `stop`."""
    return _reduce("sum", _terms(value, axes, start, stop))


def prod(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The product over the named axes; 1 if they are empty."""
    return _reduce("prod", _terms(value, axes, start, stop))


def mean(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The mean over the named axes; NaN if they are empty."""
    terms = _terms(value, axes, start, stop)
    return _reduce("sum", terms) / Formula(terms.count)


def max(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The largest value over the named axes; NaN if any is NaN, and -inf if they are empty."""
    _refuse_comparison("max", axes)
    return _reduce("max", _terms(value, axes, start, stop))


def min(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The smallest value over the named axes; NaN if any is NaN, and inf if they are empty."""
    _refuse_comparison("min", axes)
    return _reduce("min", _terms(value, axes, start, stop))


def any(
    condition: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """Whether a condition holds somewhere along the named axes; false if they are empty."""
    return _reduce("max", _terms(cast(condition, bool), axes, start, stop))


def all(
    condition: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """Whether a condition holds everywhere along the named axes; true if they are empty."""
    return _reduce("min", _terms(cast(condition, bool), axes, start, stop))


def _place_of(how: str, terms: _Terms) -> Formula:
    first = build.first_extreme(terms.reduced(how), terms.over, among=terms.mask)
    if terms.mask is not TRUE:
        return terms.result(where(apply("eq", first, LARGEST_INT), -1, first))
    current_op().require(Formula(terms.count > 0), f"an empty axis has no {how}imum")
    return terms.result(first)


def argmax(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The position of the first maximum, counted in C order over the named axes."""
    return _place_of("max", _terms(value, axes, start, stop))


def argmin(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """The position of the first minimum, counted in C order over the named axes."""
    return _place_of("min", _terms(value, axes, start, stop))


def logsumexp(
    value: Operand, *axes: str, start: Operand | None = None, stop: Operand | None = None
) -> Formula:
    """log(sum(exp(value))) over the named axes, without overflow."""
    terms = _terms(cast(value, float), axes, start, stop)
    return terms.result(exponentials.logsumexp(terms.hidden(MAX), frozenset(terms.over)))


def softmax(value: Operand, *axes: str) -> Formula:
    """Probabilities in proportion to exp(value), which add up to 1 over the named axes."""
    logits = cast(value, float)
    peak = call("stop_grad", _reduce("max", _terms(logits, axes, None, None)))
    e = call("exp", logits - peak)
    current_op()._record.suggested_names |= {peak.node: "peak", e.node: "e"}
    return e / sum(e, *axes)


def log_softmax(value: Operand, *axes: str) -> Formula:
    """The logarithm of `softmax`, accurate also where a probability rounds to 0 or to 1."""
    terms = _terms(cast(value, float), axes, None, None)
    logs = exponentials.log_softmax(terms.value.node, frozenset(terms.over))
    return Formula.of(logs, terms.value)


def _scatter(
    name: str, how: Combiner, value: Operand, axes: tuple[str, ...], indices: dict[str, Operand]
) -> Formula:
    formulas = {axis: as_index(axis, index) for axis, index in indices.items()}
    terms = Formula.of(as_formula(value).node, as_formula(value), *formulas.values())
    over = frozenset(_terms(terms, axes, None, None).over)
    if not indices:
        raise DeclarationError(f"{name} has no destination", "Add one, as in s=ids.")
    for axis in indices:
        current_op().axis(axis)
        if axis in terms.axes - over:
            cause = f"{name} writes along {axis!r}, which its terms already have"
            raise DeclarationError(cause, "Reduce over that axis too, or write along a new one.")
    if terms.node.states or builtins.any(each.node.states for each in formulas.values()):
        cause = "the step of a recurrence cannot scatter its state"
        raise DeclarationError(cause, f"Use og.{how.name}.")
    places = {axis: checked(f.node, axis, f"a {name}") for axis, f in formulas.items()}
    is_bool = terms.node.dtype is bool
    node = build.scatter(cast(terms, int).node if is_bool else terms.node, over, places, how)
    return Formula.of(node > 0 if is_bool and how is not SUM else node, terms, without=over)


def scatter_add(value: Operand, /, *axes: str, **indices: Operand) -> Formula:
    """Sum over `axes`, sending each term to the given position along each keyword's axis."""
    return _scatter("scatter_add", SUM, value, axes, indices)


def scatter_max(value: Operand, /, *axes: str, **indices: Operand) -> Formula:
    """As `scatter_add`, but each position gets its largest term, or -inf if it has none."""
    return _scatter("scatter_max", MAX, value, axes, indices)


def scatter_min(value: Operand, /, *axes: str, **indices: Operand) -> Formula:
    """As `scatter_add`, but each position gets its smallest term, or inf if it has none."""
    return _scatter("scatter_min", MIN, value, axes, indices)
