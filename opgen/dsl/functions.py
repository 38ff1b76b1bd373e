"""The functions of the language, which users reach as `og.<name>`."""

from __future__ import annotations

from collections.abc import Callable

from opgen.dsl.formula import (
    REDUCTIONS,
    Formula,
    Operand,
    as_formula,
    as_index,
    call,
    check_axes,
)
from opgen.dsl.index_checks import checked, drop_check
from opgen.dsl.op import current_op, is_element_type, parse_pattern
from opgen.dsl.tracing import note_operation
from opgen.errors import DeclarationError
from opgen.ir import affine, build, functions, nodes
from opgen.ir.nodes import AttrRef, State, TensorRef
from opgen.rewrite import exponentials
from opgen.runtime.spec.patterns import axes_in

_OPERAND_NAMES = {
    "where": ("condition", "then", "otherwise"),
    "clip": ("x", "low", "high"),
    "atan2": ("y", "x"),
}


def _scalar(name: str) -> Callable[..., Formula]:
    arity = functions.FUNCTIONS[name].arity
    usage = f"{name}({', '.join(_OPERAND_NAMES.get(name, 'ab')[:arity])})"

    def function(*operands: Operand) -> Formula:
        if len(operands) != arity:
            cause = f"og.{name} takes {arity} operand{'s' * (arity > 1)}, not {len(operands)}"
            raise DeclarationError(cause, f"Write og.{usage}.")
        return call(name, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{usage}, element by element."
    return function


SCALAR_FUNCTIONS = {name: _scalar(name) for name, row in functions.FUNCTIONS.items() if row.public}
OTHER_FUNCTIONS = (*REDUCTIONS, "cast", "scatter_add", "recur")


def cast(value: Operand, dtype: type) -> Formula:
    """Convert to `int` (rounding towards zero), `float` or `bool`."""
    formula = as_formula(value)
    if not is_element_type(dtype) or formula.node.dtype is str:
        raise DeclarationError(f"cannot cast to {dtype!r}", "Cast a number to int, float or bool.")
    return Formula.of(functions.cast(formula.node, dtype), formula)


def _axis_names(formula: Formula, axes: tuple[str, ...]) -> list[str]:
    if any(isinstance(axis, tuple | list) for axis in axes):
        raise DeclarationError(
            "a reduction takes its axes one by one", 'Write og.sum(x, "n", "k"), with no tuple.'
        )
    if not axes or not all(isinstance(axis, str) and axis.strip() for axis in axes):
        raise DeclarationError(
            "a reduction must name its axes",
            'Name them in the input\'s pattern, as "*rest k", and write og.sum(x, "k").',
        )
    names = list(dict.fromkeys(name.lstrip("*") for axis in axes for name in axis.split()))
    check_axes(formula, names)
    return names


def _reduce(how: str, value: Operand, axes: tuple[str, ...]) -> Formula:
    note_operation()
    formula = as_formula(value)
    if how != "sum" and any(isinstance(axis, Formula | int | float) for axis in axes):
        raise DeclarationError(
            f"og.{how} is a reduction, and takes the names of axes",
            f'Write og.{how}(x, "k"), or og.{how}imum(a, b) to compare two values.',
        )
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
    names = _axis_names(as_formula(value), axes)
    peak = max(value, *names)
    current_op().require(Formula(build.count(names) > 0), "an empty axis has no maximum")
    return Formula.of(build.first_extreme(peak.node, names), peak)


def logsumexp(value: Operand, *axes: str) -> Formula:
    """log(sum(exp(value))) over the named axes, without overflow."""
    terms = cast(value, float)
    total = sum(terms, *axes)
    return Formula.of(exponentials.logsumexp(terms.node, total.node.bound), total)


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


def _floats_flow_in(step: nodes.Node, state: nodes.Node) -> bool:
    """Whether a float input or attr reaches the result of a step, other than as a condition."""
    floats = nodes.walk([step], lambda node: [arg for arg in node.args if arg.dtype is float])
    return any(
        node.dtype is float and isinstance(node, TensorRef | AttrRef | State) and node is not state
        for node in floats
    )


def _trace_step(
    step: Callable[[Formula], Operand], axes: tuple[str, ...], dtype: type | None
) -> tuple[nodes.Node, Formula]:
    """The state and the step. The state is an integer if the step keeps it one."""
    identity = current_op()._new_identity()

    def trace(dtype: type) -> tuple[nodes.Node, Formula]:
        state = nodes.state(identity, dtype, axes)
        return state, as_formula(step(Formula(state)))

    if dtype is not None:
        return trace(dtype)
    try:
        state, body = trace(float)
    except DeclarationError:  # perhaps the state is used as a position
        state, body = trace(int)
        if body.node.dtype is float:
            raise
        return state, body
    if not _floats_flow_in(body.node, state):
        whole_state, whole_body = trace(int)
        if whole_body.node.dtype is not float:
            return whole_state, whole_body
    return state, body


def recur(
    pattern: str, step: Callable[[Formula], Operand], *, dtype: type | None = None
) -> Formula:
    """The tensor `h`, over the axes of `pattern`, for which `h == step(h)`.

    The step reads `h` at earlier positions with `h.at(...)`. The type of the state is int if the
    step keeps it so, else float, unless `dtype` says otherwise.
    """
    if not isinstance(pattern, str) or not callable(step):
        raise DeclarationError(
            "og.recur takes a pattern, then a function of the state",
            'Write og.recur("t", lambda h: h.at(t=op.axis("t") - 1, fill=0) + x).',
        )
    if dtype is not None and not is_element_type(dtype):
        raise DeclarationError(f"a state cannot be {dtype!r}", "Use dtype=float, int or bool.")
    op = current_op()
    axes = axes_in(*parse_pattern(pattern))
    for axis in axes:
        op.axis(axis)
    state, body = _trace_step(step, axes, dtype)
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
    return Formula(node, reduced=body.reduced - state.axes)
