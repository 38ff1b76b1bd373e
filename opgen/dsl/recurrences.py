"""`og.recur`, which traces the step of a recurrence, and `og.cumsum`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, overload

from opgen.dsl.formula import Formula, Operand, as_formula, check_axes
from opgen.dsl.index_checks import drop_check
from opgen.dsl.op import current_op, is_element_type, parse_pattern
from opgen.errors import DeclarationError
from opgen.ir import build, functions, nodes, recurrences
from opgen.ir.nodes import AttrRef, Node, State, TensorRef
from opgen.ir.recurrences import Recur, UnorderedError, sweep_of
from opgen.runtime.spec.patterns import axes_in

_Steps = dict[Node, Formula]  # by their states


def _floats_flow_in(step: Node, states: Collection[Node]) -> bool:
    """Whether a float input or attr reaches the result of a step, other than as a condition."""
    floats = nodes.walk([step], lambda node: [arg for arg in node.args if arg.dtype is float])
    return any(
        node.dtype is float and isinstance(node, TensorRef | AttrRef | State) and node not in states
        for node in floats
    )


def _trace_steps(
    step: Callable[..., Any], axes: Sequence[tuple[str, ...]], dtypes: Sequence[type | None]
) -> _Steps:
    """A state without a type is an integer if the step keeps it one."""
    identities = [current_op()._new_identity() for _ in axes]

    def trace(whole: Collection[int]) -> _Steps:
        states = [
            nodes.state(identities[n], dtype or (int if n in whole else float), axes[n])
            for n, dtype in enumerate(dtypes)
        ]
        returned = step(*map(Formula, states))
        bodies = returned if isinstance(returned, tuple | list) else [returned]
        if len(bodies) != len(states):
            raise DeclarationError(
                f"the step must return a formula for each of {len(states)} states,"
                f" but returns {len(bodies)}",
                "Give og.recur a tuple of patterns, with one for each formula.",
            )
        return dict(zip(states, map(as_formula, bodies), strict=True))

    whole = {number for number, dtype in enumerate(dtypes) if dtype is None}
    floating: _Steps | DeclarationError
    try:
        floating = trace(())
        whole -= {n for n, f in enumerate(floating.values()) if _floats_flow_in(f.node, floating)}
    except DeclarationError as error:  # perhaps a state is used as a position
        floating = error
    while whole:
        steps = trace(whole)
        if not (
            spoilt := {n for n, f in enumerate(steps.values()) if f.node.dtype is float} & whole
        ):
            return steps
        whole -= spoilt
    if isinstance(floating, DeclarationError):
        raise floating
    return floating


def require_order(node: Node) -> None:
    """Refuse a recurrence that has no order, and calls whose attrs would give it none."""
    plain = build.rewrite([node], drop_check)[node]
    try:
        conditions = sweep_of(plain).assumes if isinstance(plain, Recur) else ()
    except UnorderedError:
        fix = 'Read earlier positions only, all in one direction: h.at(t=op.axis("t") - 1, fill=0).'
        raise DeclarationError(
            "the recurrence reads ahead of itself, or reads the element that it is computing",
            fix + " Each state needs that axis." * (len(plain.own_states) > 1),
        ) from None
    for condition in conditions:
        current_op().require(
            Formula(condition), "the recurrence must look back by at least one step"
        )


def _state_types(dtype: object, count: int) -> list[Any]:
    dtypes = list(dtype) if isinstance(dtype, tuple | list) else [dtype] * count
    if len(dtypes) != count:
        cause = f"dtype= has {len(dtypes)} types for {count} states"
        raise DeclarationError(cause, "Give one for each pattern, with None for the usual choice.")
    for each in dtypes:
        if each is not None and not is_element_type(each):
            raise DeclarationError(f"a state cannot be {each!r}", "Use dtype=float, int or bool.")
    return dtypes


@overload
def recur(
    pattern: str, step: Callable[[Formula], Operand], *, dtype: type | None = None
) -> Formula: ...
@overload
def recur(
    pattern: tuple[str, ...] | list[str],
    step: Callable[..., Sequence[Operand]],
    *,
    dtype: type | Sequence[type | None] | None = None,
) -> tuple[Formula, ...]: ...
def recur(pattern: Any, step: Callable[..., Any], *, dtype: Any = None) -> Any:
    """The tensor `h`, over the axes of `pattern`, for which `h == step(h)`.

    The step reads `h` at earlier positions with `h.at(...)`. With a tuple of patterns, it takes and
    returns as many states. The type of a state is int if the step keeps it so, else float, unless
    `dtype` says otherwise.
    """
    patterns = list(pattern) if isinstance(pattern, tuple | list) else [pattern]
    if not (patterns and all(isinstance(each, str) for each in patterns) and callable(step)):
        raise DeclarationError(
            "og.recur takes a pattern, then a function of the state",
            'Write og.recur("t", lambda h: h.at(t=op.axis("t") - 1, fill=0) + x).',
        )
    axes = [axes_in(*parse_pattern(each)) for each in patterns]
    for axis in (axis for each in axes for axis in each):
        current_op().axis(axis)
    steps = _trace_steps(step, axes, _state_types(dtype, len(patterns)))
    for text, (state, body) in zip(patterns, steps.items(), strict=True):
        if extra := body.axes - state.axes:
            cause = f"the step has the axis {min(extra)!r}, which {text!r} lacks"
            raise DeclarationError(cause, "Add it to the pattern, or reduce over it.")
        if body.node.states.difference(steps):
            raise DeclarationError(
                "a recurrence inside another cannot read the outer state",
                "Write one recurrence over the axes of both.",
            )
    values = recurrences.recur({s: functions.cast(f.node, s.dtype) for s, f in steps.items()})
    for value in values.values():
        require_order(value)
    results = tuple(Formula(values[s], s.axes, f.reduced - s.axes) for s, f in steps.items())
    return results[0] if isinstance(pattern, str) else results


def cumsum(value: Operand, axis: str) -> Formula:
    """The sum of each element and those before it along an axis."""
    terms = as_formula(value)
    if not isinstance(axis, str) or len(axis.split()) != 1:
        raise DeclarationError("og.cumsum takes the name of one axis", 'Write og.cumsum(x, "t").')
    check_axes(terms, [name := axis.strip().removeprefix("*")])
    if terms.node.states:
        raise DeclarationError(
            "the step of a recurrence cannot pass its state to og.cumsum",
            "Give the running sum a state of its own, or use og.sum with stop=.",
        )
    before = current_op().axis(name) - 1
    return recur(
        " ".join(sorted(terms.axes)),
        lambda total: total.at(**{name: before}, fill=0) + terms,
        dtype=float if terms.node.dtype is float else int,
    )
