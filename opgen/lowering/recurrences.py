"""Recognise the recurrences that are linear in one earlier element, which run as scans."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opgen.ir import affine
from opgen.ir.build import in_range
from opgen.ir.functions import Map, apply, where
from opgen.ir.nodes import FALSE, TRUE, Node, const, position, walk
from opgen.ir.recurrences import Recur, state_reads

_ZERO, _ONE = const(0.0), const(1.0)


class _Linear(NamedTuple):
    """`gain * previous + term` where `continues` holds, and `otherwise` elsewhere."""

    continues: Node
    gain: Node
    term: Node
    otherwise: Node


def scan_operands(recurrence: Recur) -> tuple[Node, ...] | None:
    """(term,) for a running sum, (gain, term, continues, otherwise) for a scan, or else None."""
    (read, *others), step = state_reads(recurrence), recurrence.step
    if others or recurrence.dtype is not float or len(read.keys) != 1:
        return None
    ((axis, index),) = read.indices.items()
    if affine.shift_along(axis, index) not in ({affine.ONE: 1}, {affine.ONE: -1}):
        return None
    forms = {read: _Linear(TRUE, _ONE, _ZERO, _ZERO)}
    for node in walk([step], lambda node: node.args if node.states and node is not read else ()):
        if node is where(in_range({axis: index}), read, _ZERO):
            forms[node] = forms[read]
        elif node.states and node is not read:
            if (form := _linear(node, forms)) is None:
                return None
            forms[node] = form
    continues, gain, term, otherwise = forms[step]
    if continues is TRUE and gain is _ONE:
        return (term,)
    return gain, term, continues, otherwise


def lags_of(recurrence: Recur, axis: str, step: int) -> Iterator[Node | None]:
    """For each read of the state, how far back along an axis it looks, if that is uniform."""
    for read in state_reads(recurrence):
        shift = affine.shift_along(axis, read.indices.get(axis, position(axis)))
        if shift is None or not all(term.uniform for term in shift):
            yield None
        else:
            yield affine.from_terms({term: -step * multiple for term, multiple in shift.items()})


def _linear(node: Node, forms: dict[Node, _Linear]) -> _Linear | None:
    if not isinstance(node, Map):
        return None
    first, last = forms.get(node.args[0]), forms.get(node.args[-1])
    if node.calls("neg") and first:
        return _Linear(first.continues, -first.gain, -first.term, -first.otherwise)
    if node.calls("where") and not first:
        return _chosen(node.args[0], *(forms.get(side, side) for side in node.args[1:]))
    if node.calls("add", "sub"):
        return _summed(node.function, *(forms.get(side, side) for side in node.args))
    if node.calls("mul", "div") and first and not last:
        return _scaled(node.function, first, node.args[1])
    if node.calls("mul") and last and not first:
        return _scaled("mul", last, node.args[0])
    return None


def _scaled(function: str, form: _Linear, factor: Node) -> _Linear:
    gain, term, otherwise = (apply(function, part, factor) for part in form[1:])
    # A term that is absent stays so, even if the factor is infinite.
    return _Linear(form.continues, gain, _ZERO if form.term.equals(0) else term, otherwise)


def _summed(function: str, a: _Linear | Node, b: _Linear | Node) -> _Linear | None:
    conditions = {side.continues for side in (a, b) if isinstance(side, _Linear)}
    if len(conditions) > 1:
        return None
    ours, theirs = (
        side[1:] if isinstance(side, _Linear) else (_ZERO, side, side) for side in (a, b)
    )
    parts = (apply(function, *pair) for pair in zip(ours, theirs, strict=True))
    return _Linear(conditions.pop(), *parts)


def _chosen(condition: Node, then: _Linear | Node, otherwise: _Linear | Node) -> _Linear:
    if isinstance(then, Node):
        assert isinstance(otherwise, _Linear)
        then = otherwise._replace(continues=FALSE, otherwise=then)
    if isinstance(otherwise, Node):
        otherwise = then._replace(continues=FALSE, otherwise=otherwise)
    continues = (condition & then.continues) | (~condition & otherwise.continues)
    pairs = zip(then[1:], otherwise[1:], strict=True)
    return _Linear(continues, *(where(condition, *pair) for pair in pairs))
