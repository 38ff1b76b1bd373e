# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Tables of 64-bit words, which is how Python describes work to native code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from .control import count_to
from .values import Operand, Value, lift, read_memory, write_memory

_Words = TypeVar("_Words", bound=Any)


def read_word(table: Value, number: Operand) -> Value:
    return read_memory(table + lift(number + 0) * 8, "int64")


def write_word(table: Value, number: Operand, word: Value) -> None:
    write_memory(table + lift(number + 0) * 8, word)


def read_words(kind: type[_Words], table: Value, entry: Operand = 0) -> _Words:
    """An entry of a table of named tuples."""
    length = len(kind._fields)
    return kind(*(read_word(table, entry * length + field) for field in range(length)))  # type: ignore[no-any-return]


def flatten(tree: Iterable[Any]) -> list[int]:
    """The words of some tuples, which may hold others."""
    return [w for each in tree for w in (flatten(each) if isinstance(each, tuple) else [each])]


def read_like(blank: _Words, words: Iterator[Value]) -> _Words:
    """What `flatten` wrote for a tree of this shape."""
    if not isinstance(blank, tuple):
        return next(words)  # type: ignore[return-value]
    return tuple.__new__(type(blank), [read_like(each, words) for each in blank])


def copy_words(to: Value, table: Value, count: Value) -> None:
    with count_to(count) as number:
        write_word(to, number, read_word(table, number))
