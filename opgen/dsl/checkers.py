"""Conditions on a value. A checker is data, so it also words the error and the doc line."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from opgen.dsl.formula import Attr, Formula, as_formula, call
from opgen.errors import DeclarationError
from opgen.ir.nodes import Const

_SYMBOLS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}


class Checker:
    """Combine checkers with `&` and `|`."""

    def holds(self, value: Formula) -> Formula:
        raise NotImplementedError

    def __and__(self, other: Checker) -> Checker:
        return Combined("and", self, as_checker(other))

    def __or__(self, other: Checker) -> Checker:
        return Combined("or", self, as_checker(other))

    def __bool__(self) -> bool:
        raise DeclarationError("checkers cannot be joined with `and` or `or`", "Use & or |.")


def as_checker(value: object) -> Checker:
    if not isinstance(value, Checker):
        raise DeclarationError(
            f"a value of type {type(value).__name__} is not a checker",
            "Use og.ge, og.gt, og.le, og.lt, og.one_of or og.satisfies(function, message).",
        )
    return value


@dataclass(frozen=True)
class Bound(Checker):
    comparison: str
    limit: Any

    def holds(self, value: Formula) -> Formula:
        return call(self.comparison, value, self.limit)

    def __str__(self) -> str:
        return f"must be {_SYMBOLS[self.comparison]} {getattr(self.limit, 'name', self.limit)}"


@dataclass(frozen=True)
class OneOf(Checker):
    choices: tuple[float | str, ...]

    def holds(self, value: Formula) -> Formula:
        return reduce(lambda found, each: found | (value == each), self.choices, as_formula(False))

    def __str__(self) -> str:
        return f"must be one of {', '.join(map(repr, self.choices))}"


@dataclass(frozen=True)
class Satisfies(Checker):
    predicate: Callable[[Any], Any]
    message: str

    def holds(self, value: Formula) -> Formula:
        return as_formula(self.predicate(value))

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Combined(Checker):
    joint: str
    first: Checker
    second: Checker

    def holds(self, value: Formula) -> Formula:
        return call(self.joint, self.first.holds(value), self.second.holds(value))

    def __str__(self) -> str:
        first, second = (
            f"({part})" if isinstance(part, Combined) and part.joint != self.joint else str(part)
            for part in (self.first, self.second)
        )
        repeats = first.startswith("must be ") and not isinstance(self.first, Satisfies)
        return f"{first} {self.joint} {second.removeprefix('must be ') if repeats else second}"


def _bound(comparison: str, limit: object) -> Checker:
    if not isinstance(as_formula(limit).node, Const) and not isinstance(limit, Attr):
        raise DeclarationError(
            "the limit of a checker must be a number or an attr",
            "Use op.require(condition, message).",
        )
    return Bound(comparison, limit)


def ge(limit: float) -> Checker:
    """The value is at least `limit`."""
    return _bound("ge", limit)


def gt(limit: float) -> Checker:
    """The value is above `limit`."""
    return _bound("gt", limit)


def le(limit: float) -> Checker:
    """The value is at most `limit`."""
    return _bound("le", limit)


def lt(limit: float) -> Checker:
    """The value is below `limit`."""
    return _bound("lt", limit)


def one_of(*choices: float | str) -> Checker:
    """The value equals one of the choices."""
    if not choices or not all(isinstance(each, numbers.Real | str) for each in choices):
        fix = 'Pass each on its own, as in og.one_of("a", "b").'
        raise DeclarationError("the choices must be numbers or strings", fix)
    return OneOf(
        tuple(node.value for each in choices if isinstance(node := as_formula(each).node, Const))
    )


def satisfies(predicate: Callable[[Any], Any], message: str) -> Checker:
    """`predicate(value)` holds. It is traced like a formula; `message` follows the attr's name."""
    return Satisfies(predicate, message)
