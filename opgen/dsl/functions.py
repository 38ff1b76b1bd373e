"""The functions of the language, which users reach as `og.<name>`."""

from __future__ import annotations

import math
from collections.abc import Callable

from opgen.dsl.formula import Formula, Operand, as_formula, as_index, call, checked
from opgen.dsl.index_checks import drop_check
from opgen.dsl.op import current_op, parse_pattern
from opgen.errors import DeclarationError
from opgen.ir import affine, build, functions, nodes
from opgen.runtime.patterns import axes_in


def _scalar(name: str) -> Callable[..., Formula]:
    row = functions.FUNCTIONS[name]
    arity = row.kernel.count("{")

    def function(*operands: Operand) -> Formula:
        if len(operands) != arity:
            cause = f"og.{name} takes {arity} operand{'s' * (arity > 1)}, not {len(operands)}"
            raise DeclarationError(cause, f"Write og.{row.kernel.format('a', 'b', 'c')}.")
        return call(name, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{row.kernel.format('a', 'b', 'c')}, element by element."
    return function


_OPERATORS_ONLY = ("floor_divide", "remainder", "to_float", "to_int", "uniform")
SCALAR_FUNCTIONS = {
    name: _scalar(name)
    for name, row in functions.FUNCTIONS.items()
    if row.kernel.startswith(f"{name}(") and name not in _OPERATORS_ONLY
}


def cast(value: Operand, dtype: type) -> Formula:
    """Convert to `int` (rounding towards zero), `float` or `bool`."""
    formula = as_formula(value)
    if dtype not in (int, float, bool) or formula.node.dtype is str:
        raise DeclarationError(f"cannot cast to {dtype!r}", "Cast a number to int, float or bool.")
    return Formula.of(functions.cast(formula.node, dtype), formula)


def _axis_names(formula: Formula, axes: tuple[str, ...]) -> list[str]:
    if not axes or not all(isinstance(axis, str) for axis in axes):
        raise DeclarationError(
            "a reduction must name its axes",
            'Name them in the input\'s pattern, as "*rest k", and write og.sum(x, "k").',
        )
    names = list(dict.fromkeys(name.lstrip("*") for axis in axes for name in axis.split()))
    formula.check_axes(names)
    return names


def _reduce(how: str, value: Operand, axes: tuple[str, ...]) -> Formula:
    formula = as_formula(value)
    over = frozenset(_axis_names(formula, axes))
    node = build.reduce(how, formula.node, over)
    return Formula(node, formula.axes - over, formula.reduced | over)


def sum(value: Operand, *axes: str) -> Formula:
    """The sum over the named axes."""
    return _reduce("sum", value, axes)


def mean(value: Operand, *axes: str) -> Formula:
    """The mean over the named axes; NaN if they are empty."""
    return sum(value, *axes) / Formula(build.count(_axis_names(as_formula(value), axes)))


def max(value: Operand, *axes: str) -> Formula:
    """The largest value over the named axes; NaN if any is NaN, and -inf if they are empty."""
    return _reduce("max", value, axes)


def min(value: Operand, *axes: str) -> Formula:
    """The smallest value over the named axes; NaN if any is NaN, and inf if they are empty."""
    return _reduce("min", value, axes)


def argmax(value: Operand, *axes: str) -> Formula:
    """The position of the first maximum, counted in C order over the named axes."""
    peak, names = max(value, *axes), _axis_names(as_formula(value), axes)
    current_op().require(Formula(build.count(names) > 0), "an empty axis has no maximum")
    return Formula.of(build.first_extreme(peak.node, names), peak)


def logsumexp(value: Operand, *axes: str) -> Formula:
    """log(sum(exp(value))) over the named axes, without overflow."""
    peak = call("stop_grad", max(cast(value, float), *axes))
    shift = call("where", abs(peak) < math.inf, peak, 0)
    total = sum(call("exp", value - shift), *axes)
    # Where every term is -inf, the gradient would otherwise be 0 / 0.
    return call("where", total == 0, -math.inf, call("log", total) + shift)


def scatter_add(value: Operand, /, *axes: str, **indices: Operand) -> Formula:
    """Sum over `axes`, sending each term to the given position along each keyword's axis."""
    formulas = {axis: as_index(axis, index) for axis, index in indices.items()}
    terms = Formula.of(as_formula(value).node, as_formula(value), *formulas.values())
    over = frozenset(_axis_names(terms, axes))
    if not indices:
        raise DeclarationError("scatter_add has no destination", "Add one, as in s=ids.")
    for axis in indices:
        current_op().axis(axis)
        if axis in terms.axes - over:
            cause = f"scatter_add writes along {axis!r}, which its terms already have"
            raise DeclarationError(cause, "Sum over that axis too, or write along a new one.")
    if terms.node.states:
        raise DeclarationError("the step of a recurrence cannot scatter its state", "Use og.sum.")
    places = {axis: checked(f.node, axis, "a scatter_add") for axis, f in formulas.items()}
    source = functions.cast(terms.node, int) if terms.node.dtype is bool else terms.node
    return Formula.of(build.scatter(source, over, places), terms, without=over)


def recur(
    pattern: str, step: Callable[[Formula], Operand], *, dtype: type | None = None
) -> Formula:
    """The tensor `h`, over the axes of `pattern`, for which `h == step(h)`.

    The step reads `h` at earlier positions with `h.at(...)`. The state is an integer if no
    float enters the step, or if `dtype=int`.
    """
    op = current_op()
    axes = axes_in(*parse_pattern(pattern))
    for axis in axes:
        op.axis(axis)
    identity = op._new_identity()

    def trace(dtype: type) -> tuple[nodes.Node, Formula]:
        state = nodes.state(identity, dtype, axes)
        return state, as_formula(step(Formula(state)))

    state, body = trace(dtype or float)
    leaves = [node for node in nodes.walk([body.node]) if not node.args and node is not state]
    if dtype is None and all(n.dtype is not float or n.kind == "const" for n in leaves):
        whole_state, whole_body = trace(int)
        if whole_body.node.dtype is not float:
            state, body = whole_state, whole_body
    if extra := body.axes.difference(axes):
        cause = f"the step has the axis {sorted(extra)[0]!r}, which {pattern!r} lacks"
        raise DeclarationError(cause, "Add it to the pattern, or reduce over it.")
    if body.node.states - {state}:
        raise DeclarationError(
            "a recurrence inside another cannot read the outer state",
            "Write one recurrence over the axes of both.",
        )
    if state not in body.node.states:
        return Formula(body.node, frozenset(axes))
    node = build.recur(state, functions.cast(body.node, state.dtype))
    try:
        sweep = affine.sweep_of(build.rewrite([node], drop_check)[node])
    except affine.UnorderedError:
        raise DeclarationError(
            "the recurrence reads ahead of itself, or reads the element that it is computing",
            'Read earlier positions only, all in one direction: h.at(t=op.axis("t") - 1, fill=0).',
        ) from None
    for condition in sweep.assumes:
        op.require(Formula(condition), "the recurrence must look back by at least one step")
    return Formula(node)
