"""Declare a tensor operator once; `opgen build` writes its kernels, gradient, shapes and docs."""

import builtins as _builtins
from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from types import ModuleType as _ModuleType
from typing import Any as _Any
from typing import overload as _overload

from opgen import stock
from opgen.dsl.checkers import ge, gt, le, lt, one_of, satisfies
from opgen.dsl.define import Declaration as _Declaration
from opgen.dsl.define import define
from opgen.dsl.formula import Formula
from opgen.dsl.functions import SCALAR_FUNCTIONS as _SCALAR_FUNCTIONS
from opgen.dsl.functions import cast
from opgen.dsl.op import Op
from opgen.dsl.ordering import argsort, searchsorted, sort, topk
from opgen.dsl.recurrences import cumsum, recur
from opgen.dsl.reductions import (
    all,
    any,
    argmax,
    argmin,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    prod,
    scatter_add,
    scatter_max,
    scatter_min,
    softmax,
    sum,
)
from opgen.errors import DeclarationError
from opgen.runtime.spec.schema import Axes

__version__ = "0.1.0"

__all__ = [
    "Axes", "DeclarationError", "Formula", "Op", "all", "any", "argmax", "argmin", "argsort",
    "cast", "check", "compile", "cumsum", "define", "ge", "gt", "le", "log_softmax", "logsumexp",
    "lt", "max", "mean", "min", "one_of", "prod", "recur", "satisfies", "scatter_add",
    "scatter_max", "scatter_min", "searchsorted", "softmax", "sort", "stock", "sum", "topk",
]  # fmt: skip
__all__ += list(_SCALAR_FUNCTIONS)


@_overload
def compile(declaration: _Declaration, /) -> _Callable[..., _Any]: ...
@_overload
def compile(declarations: _Sequence[_Declaration], /) -> _ModuleType: ...
def compile(declared: _Declaration | _Sequence[_Declaration], /) -> _Any:
    """Build a declaration in memory and return its operator, as in a notebook.

    A list of declarations gives a whole package, with `vjp` and the other helpers.
    """
    from opgen.project.scratch import build_in_memory  # declaring needs none of the compiler

    if isinstance(declared, _Declaration):
        return getattr(build_in_memory([declared]), declared.name)
    if isinstance(declared, list | tuple) and _builtins.all(
        isinstance(d, _Declaration) for d in declared
    ):
        return build_in_memory(declared)
    raise TypeError(
        "og.compile needs a function decorated with @og.define, or a list of them,"
        f" but got {declared!r}"
    )


def check(*operators: _Declaration | str) -> None:
    """Do what `opgen check` does, and raise AssertionError with its report if an operator fails.

    Pass declarations, or names from the project's folder; with neither it checks the whole folder.
    """
    from opgen.checking import require_sound

    require_sound(operators)


def __getattr__(name: str) -> _Callable[..., Formula]:
    """The scalar functions, such as `og.exp`, come straight from their table."""
    if name not in _SCALAR_FUNCTIONS:
        raise AttributeError(f"module 'opgen' has no attribute {name!r}")
    return _SCALAR_FUNCTIONS[name]


def __dir__() -> list[str]:
    return __all__
