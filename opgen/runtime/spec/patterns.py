"""Shape patterns, such as `*#batch (g c) 1`. `|` separates alternatives."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

_TOKEN = re.compile(r"\([^()]*\)|[^\s()]+|\S")
_AXIS = re.compile(r"(\*#|#\*|\*|#|)(\w+)")


@dataclass(frozen=True)
class Item:
    """A fixed `size`, an axis or run of them, or one dimension that a group of axes shares.

    Elements vary along a fixed size other than 1, so that is an axis too, named by its digits.
    It may be part of a group.
    """

    text: str
    axes: tuple[str, ...] = ()
    size: int | None = None
    run: bool = False
    broadcasts: bool = False
    group: bool = False


Pattern = tuple[Item, ...]


def _parse_item(token: str) -> Item:
    if token.isdecimal():
        size = int(token)
        return Item(token, () if size == 1 else (str(size),), size)
    if token.startswith("(") and token.endswith(")"):
        members = tuple(name.removeprefix("*") for name in token[1:-1].split())
        if members and all(each.isidentifier() or each.isdecimal() for each in members):
            names = (str(int(each)) if each.isdecimal() else each for each in members)
            axes = tuple(each for each in names if each != "1")
            return Item(token, axes, group=True) if axes else Item(token, size=1)
    elif (match := _AXIS.fullmatch(token)) and match[2].isidentifier():
        return Item(token, (match[2],), run="*" in match[1], broadcasts="#" in match[1])
    raise ValueError(f"{token!r} is not a dimension")


@cache
def parse(text: str) -> tuple[Pattern, ...]:
    """The alternatives of a pattern."""
    return tuple(tuple(map(_parse_item, _TOKEN.findall(part))) for part in text.split("|"))


def axes_in(*patterns: Pattern) -> tuple[str, ...]:
    return tuple(dict.fromkeys(a for pattern in patterns for item in pattern for a in item.axes))
