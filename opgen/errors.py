"""Mistakes in declarations, reported at the user's own line."""

from __future__ import annotations

import linecache
import os
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

from opgen.ir.operator import Location

_NOT_THE_USERS = (
    f"{Path(__file__).parent}{os.sep}",
    *(sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "purelib")),
    "<frozen",
)
_ENCODING_PROBLEMS = ("codec can't decode", "Non-UTF-8 code", "cannot contain null bytes")


class DeclarationError(Exception):
    """A mistake in a declaration: where it is, its cause, and how to mend it."""

    def __init__(self, cause: str, fix: str = "", location: Location | None = None) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix
        self.location = location or caller_location()
        self.operator: str | None = None

    def __str__(self) -> str:
        file = Path(self.location.file)
        shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
        inside = f"in {self.operator}: " if self.operator else ""
        source = source_line(self.location)
        heading = f"{shown}:{self.location.line}: {inside}{self.cause}"
        return "\n".join(filter(None, [heading, source and f"    {source}", self.fix]))

    def _render_traceback_(self) -> list[str]:
        """What IPython prints in place of a traceback."""
        return str(self).splitlines()


class BuildError(Exception):
    """Everything that stopped a build."""

    def __init__(self, *problems: object) -> None:
        super().__init__("\n\n".join(map(str, problems)))
        self.problems = problems


def source_line(location: Location) -> str:
    linecache.checkcache(location.file)
    return linecache.getline(location.file, location.line).strip()


def _first_of_the_users(frames: Iterable[tuple[str, int]]) -> Location | None:
    return next(
        (Location(*each) for each in frames if not each[0].startswith(_NOT_THE_USERS)), None
    )


def caller_location() -> Location:
    """The innermost line of the user's code that is running."""
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    return _first_of_the_users(frames) or Location("<unknown>", 0)


def explain(error: BaseException, fallback: Location, fix: str | None = None) -> DeclarationError:
    """Any exception from a user's file, as a mistake at the line that raised it."""
    if isinstance(error, DeclarationError):
        return error
    if isinstance(error, SyntaxError):
        location = Location(error.filename or fallback.file, error.lineno or 1)
        cause = f"{type(error).__name__}: {error.msg}"
    else:
        stack = traceback.walk_tb(error.__traceback__)
        frames = [(frame.f_code.co_filename, line) for frame, line in stack]
        location = _first_of_the_users(reversed(frames)) or fallback
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    return DeclarationError(cause, fix or _usual_fix(error), location)


def _usual_fix(error: BaseException) -> str:
    if any(words in str(error) for words in _ENCODING_PROBLEMS):
        return "Save the file as UTF-8."
    if isinstance(error, SyntaxError):
        return "Mend the Python syntax."
    if isinstance(error, ImportError):
        return "Install that module, or correct the import."
    if isinstance(error, NameError):
        if error.name == "og":
            return "Add `import opgen as og` to the file."
        return "Define or import it first. An axis is named by a string, in quotes."
    return "Mend this line, which runs as ordinary Python when the operator is built."
