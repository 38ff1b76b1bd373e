"""`@og.define`, which runs a declaration and keeps the result."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any, get_args, overload

from opgen.dsl.hints import fix_for
from opgen.dsl.inlining import inline
from opgen.dsl.naming import check_name
from opgen.dsl.op import Op, declaring
from opgen.dsl.record import Record
from opgen.dsl.tracing import Watcher, watching
from opgen.errors import DeclarationError, caller_location, explain
from opgen.ir.operator import Operator
from opgen.runtime.spec.schema import Autocast

# While files are being loaded, every declaration is added here, so that loops can make families.
collected: ContextVar[list[Declaration]] = ContextVar("collected")


class Declaration:
    """A declared operator. A mistake in it is raised when it is built, not when it is defined."""

    def __init__(
        self, function: Callable[[Op], object], name: str, order: int, autocast: Autocast
    ) -> None:
        self.name = name
        self._function, self._order, self._autocast = function, order, autocast
        self._location = caller_location()
        self._record, self._is_tracing = Record(), False
        # Traced at once, so that a declaration in a loop sees that turn's variables.
        self._traced = copy_context().run(self._trace)

    def _trace(self) -> Operator | Exception:
        op, watcher = Op(), Watcher()
        declaring.set(op)
        watching.set(watcher)
        self._record, self._is_tracing = op._record, True
        try:
            self._check_heading()
            self._function(op)
            op._record.learn_names(watcher.variables())
            doc = inspect.cleandoc(self._function.__doc__ or "")
            operator = op._record.finish(self.name, doc, self._location, self._order)
            return replace(operator, autocast=self._autocast)
        except Exception as error:
            return error
        finally:
            self._is_tracing = False

    def _check_heading(self) -> None:
        check_name(self.name, "operator")
        if self._order not in (1, 2):
            raise DeclarationError(f"order={self._order!r} is not offered", "Use 1 or 2.")
        if self._autocast not in get_args(Autocast):
            raise DeclarationError(
                f"autocast={self._autocast!r} is not offered",
                f"Use one of {', '.join(map(repr, get_args(Autocast)))}.",
            )
        try:
            inspect.signature(self._function).bind("op")
        except TypeError:
            raise DeclarationError(
                "a declaration takes one parameter, op",
                f'Write def {self.name}(op), and declare each input with op.input("x").',
            ) from None

    def _operator(self) -> Operator:
        if isinstance(self._traced, NameError):  # a helper further down the file exists by now
            self._traced = copy_context().run(self._trace)
        if isinstance(self._traced, Operator):
            return self._traced
        mistake = explain(self._traced, self._location, fix_for(self._traced))
        mistake.operator = mistake.operator or self.name
        raise mistake from None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Use this operator inside another declaration, and give its visible outputs.

        If it has patterns, a signature such as "b t d, d -> b t d" comes before the inputs.
        """
        if (op := declaring.get(None)) is None:
            raise DeclarationError(
                f"{self.name} is a declaration, which only another declaration can call",
                "To run the operator, import it from the generated package, or use"
                f" og.compile({self.name}).",
            )
        if self._is_tracing:
            raise DeclarationError(f"{self.name} calls itself", "Write a loop with og.recur.")
        return inline(op, self._operator(), self._record, args, keywords)

    def __repr__(self) -> str:
        try:
            self._operator()
        except DeclarationError as mistake:
            return str(mistake)
        return f"<declaration of {self.name}>"

    def _repr_latex_(self) -> str | None:
        """What a notebook displays. After a mistake it falls back on `repr`, which shows it."""
        from opgen.codegen.latex import equations  # declaring needs none of the compiler

        try:
            rows = equations(self._operator()).formula
        except DeclarationError:
            return None
        return "\n".join(["$$", *rows, "$$"])


@overload
def define(
    function: Callable[[Op], object],
    /,
    *,
    name: str | None = None,
    order: int = 1,
    autocast: Autocast = "float32",
) -> Declaration: ...
@overload
def define(
    *, name: str | None = None, order: int = 1, autocast: Autocast = "float32"
) -> Callable[[Callable[[Op], object]], Declaration]: ...
def define(
    function: Callable[[Op], object] | None = None,
    /,
    *,
    name: str | None = None,
    order: int = 1,
    autocast: Autocast = "float32",
) -> Declaration | Callable[[Callable[[Op], object]], Declaration]:
    """Declare an operator, named after the function unless `name` is given.

    With `order=2` its grad op is differentiable in turn. `autocast` sets its float type under
    `torch.autocast`: "float32" as for a loss, "lower" as for a matrix product, "promote" as for an
    activation, or "first" as for a normalisation, whose result has the type of its first input.
    """

    def declare(function: Callable[[Op], object]) -> Declaration:
        if not callable(function) or isinstance(function, Declaration):
            raise DeclarationError(
                f"og.define needs a function, but got {function!r}",
                'Write @og.define, or @og.define(name="...", order=2), above a function.',
            )
        own_name = function.__name__ if name is None else name
        declaration = Declaration(function, own_name, order, autocast)
        collected.get([]).append(declaration)
        return declaration

    return declare if function is None else declare(function)
