"""Declare a tensor operator once; `opgen build` writes its kernels, gradient, shapes and docs."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from opgen.dsl.checkers import ge, gt, le, lt, one_of, satisfies
from opgen.dsl.define import Declaration as _Declaration
from opgen.dsl.define import define
from opgen.dsl.formula import Formula
from opgen.dsl.functions import SCALAR_FUNCTIONS as _SCALAR_FUNCTIONS
from opgen.dsl.functions import argmax, cast, logsumexp, max, mean, min, recur, scatter_add, sum
from opgen.dsl.op import Op
from opgen.errors import DeclarationError
from opgen.runtime.schema import Axes

__version__ = "0.1.0"

__all__ = [
    "Axes", "DeclarationError", "Formula", "Op", "argmax", "cast", "compile", "define", "ge", "gt",
    "le", "logsumexp", "lt", "max", "mean", "min", "one_of", "recur", "satisfies", "scatter_add",
    "sum",
]  # fmt: skip
__all__ += list(_SCALAR_FUNCTIONS)


def compile(declaration: _Declaration) -> _Callable[..., _Any]:
    """Build one declaration in memory and return its operator, as in a notebook."""
    from opgen.project.scratch import build_in_memory  # declaring needs none of the compiler

    if not isinstance(declaration, _Declaration):
        raise TypeError(
            f"og.compile needs a function decorated with @og.define, but got {declaration!r}"
        )
    operator: _Callable[..., _Any] = getattr(build_in_memory([declaration]), declaration.name)
    return operator


def __getattr__(name: str) -> _Callable[..., Formula]:
    """The scalar functions, such as `og.exp`, come straight from their table."""
    if name not in _SCALAR_FUNCTIONS:
        raise AttributeError(f"module 'opgen' has no attribute {name!r}")
    return _SCALAR_FUNCTIONS[name]


def __dir__() -> list[str]:
    return __all__
