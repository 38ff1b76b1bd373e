"""Progress on standard error, for work that turns out to be long."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from time import monotonic
from typing import TypeVar

_Item = TypeVar("_Item")
_SECONDS_BETWEEN_LINES = 2
_CLEAR_LINE = "\r\x1b[K"


def counted(
    verb: str, items: Collection[_Item], describe: Callable[[_Item], str] = str
) -> Iterator[_Item]:
    """Yield the items. A terminal shows each in turn, and a log gets a line now and then."""
    terminal, shown_at = sys.stderr.isatty(), monotonic()
    try:
        for number, item in enumerate(items, 1):
            line = f"{verb} {number}/{len(items)}: {describe(item)}"
            if terminal:
                width = shutil.get_terminal_size().columns - 1
                print(_CLEAR_LINE + line[:width], end="", file=sys.stderr, flush=True)
            elif monotonic() - shown_at >= _SECONDS_BETWEEN_LINES:
                print(line, file=sys.stderr, flush=True)
                shown_at = monotonic()
            yield item
    finally:
        if terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
