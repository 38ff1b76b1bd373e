"""Watch a declaration while it runs: count its operations, and learn its variables' names."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType

from opgen.errors import DeclarationError

MOST_OPERATIONS = 10_000
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")  # only Python 3.11 gives them frames


def _is_the_users(frame: FrameType) -> bool:
    ours = frame.f_globals.get("__name__", "").startswith("opgen.")
    return not ours and frame.f_code.co_name not in _COMPREHENSIONS


class Watcher:
    def __init__(self) -> None:
        self._operations = 0
        # A frame that is referred to keeps its variables after its function has returned.
        self._frames: dict[FrameType, None] = {}

    def note_frame(self) -> None:
        """Remember the function of the user's that is running."""
        frame = inspect.currentframe()
        while frame and not _is_the_users(frame):
            frame = frame.f_back
        if frame:
            self._frames[frame] = None

    def note_operation(self) -> None:
        """The limit is applied as the declaration runs, so that an endless loop is refused too."""
        self.note_frame()
        self._operations += 1
        if self._operations > MOST_OPERATIONS:
            raise DeclarationError(
                f"the declaration has more than {MOST_OPERATIONS:,} operations, which is the limit",
                "Replace a Python loop with og.sum or og.recur, or split the operator.",
            )

    def variables(self) -> Iterator[tuple[str, object]]:
        """Names and values, in an order that no version of Python changes."""
        for frame in self._frames:
            arguments = inspect.getargvalues(frame)
            passed_in = {*arguments.args, *frame.f_code.co_freevars}
            for name in sorted(set(arguments.locals) - passed_in):
                if name.isidentifier() and not name.startswith("_"):
                    yield name, arguments.locals[name]


watching: ContextVar[Watcher] = ContextVar("watching")


def note_operation() -> None:
    if watcher := watching.get(None):
        watcher.note_operation()
