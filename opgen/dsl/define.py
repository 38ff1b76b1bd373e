"""`@og.define`, which runs a declaration and keeps the result."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import overload

from opgen.dsl.naming import check_name
from opgen.dsl.op import Op, tracing
from opgen.errors import DeclarationError, caller_location, explain
from opgen.ir.operator import Operator

# While files are being loaded, every declaration is added here, so that loops can make families.
collected: ContextVar[list[Declaration]] = ContextVar("collected")


class Declaration:
    """A declared operator. A mistake in it is raised when it is built, not when it is defined."""

    def __init__(self, function: Callable[[Op], object], name: str, order: int) -> None:
        self.name = name
        self._function, self._order = function, order
        self._location = caller_location()
        # Traced at once, so that a declaration in a loop sees that turn's variables.
        self._traced = self._trace()

    def _trace(self) -> Operator | Exception:
        op = Op()
        token = tracing.set(op)
        try:
            check_name(self.name, "operator")
            if self._order not in (1, 2):
                raise DeclarationError(f"order={self._order!r} is not offered", "Use 1 or 2.")
            self._function(op)
            doc = inspect.cleandoc(self._function.__doc__ or "")
            return op._record.finish(self.name, doc, self._location, self._order)
        except Exception as error:
            return error
        finally:
            tracing.reset(token)

    def _operator(self) -> Operator:
        if isinstance(self._traced, NameError):  # a helper further down the file exists by now
            self._traced = self._trace()
        if isinstance(self._traced, Operator):
            return self._traced
        mistake = explain(self._traced, self._location)
        mistake.operator = self.name
        raise mistake from None

    def __repr__(self) -> str:
        return f"<declaration of {self.name}>"


@overload
def define(
    function: Callable[[Op], object], /, *, name: str | None = None, order: int = 1
) -> Declaration: ...
@overload
def define(
    *, name: str | None = None, order: int = 1
) -> Callable[[Callable[[Op], object]], Declaration]: ...
def define(
    function: Callable[[Op], object] | None = None, /, *, name: str | None = None, order: int = 1
) -> Declaration | Callable[[Callable[[Op], object]], Declaration]:
    """Declare an operator, named after the function unless `name` is given.

    With `order=2` its grad op is differentiable in turn.
    """

    def declare(function: Callable[[Op], object]) -> Declaration:
        declaration = Declaration(function, function.__name__ if name is None else name, order)
        collected.get([]).append(declaration)
        return declaration

    return declare if function is None else declare(function)
