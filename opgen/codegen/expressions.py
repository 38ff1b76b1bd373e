"""Python expressions with the parentheses they need, and names that never collide."""

from __future__ import annotations

import keyword
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_CHOICE, _NEGATION, _COMPARISON, _SIGNED, _ATOM = 0, 3, 4, 10, 11
_BINDING = {"or": 1, "and": 2, "|": 5, "^": 6, "&": 7, "+": 8, "-": 8, "*": 9, "/": 9}
LONGEST_INLINE = 60  # characters; a longer expression gets a variable


class Expression(NamedTuple):
    text: str
    binding: int = _ATOM

    def tighter_than(self, binding: int) -> str:
        return self.text if self.binding > binding else f"({self.text})"


def number(text: str) -> Expression:
    return Expression(text, _SIGNED if text.startswith("-") else _ATOM)


def choice(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    a, b, c = (each.tighter_than(_CHOICE) for each in (then, condition, otherwise))
    return Expression(f"{a} if {b} else {c}", _CHOICE)


def applied(form: str, operands: Sequence[Expression]) -> Expression:
    """Fill in a form of the function table: a call, a prefix or an infix operator."""
    if form.endswith(")"):
        return Expression(form.format(*(each.text for each in operands)))
    if len(operands) == 1:
        binding = _NEGATION if form.startswith("not") else _SIGNED
        return Expression(form.format(operands[0].tighter_than(binding)), binding)
    binding = _BINDING.get(form.split()[1], _COMPARISON)
    left, right = operands
    first = left.tighter_than(binding - (binding != _COMPARISON))
    return Expression(form.format(first, right.tighter_than(binding)), binding)


class Namer:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *reserved}
        self._counts = Counter[str]()

    def fresh(self, wish: str | None) -> str:
        stem = unicodedata.normalize("NFKC", wish or "").strip("_'")
        name, stem = (stem, f"{stem}_") if stem.isidentifier() else ("", "v")
        while not name or name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}{self._counts[stem] + (stem != 'v')}"
        self._taken.add(name)
        return name
