"""Declare a tensor operator once; `opgen build` writes its kernels, gradient, shapes and docs."""

from collections.abc import Callable as _Callable

from opgen.dsl.checkers import ge, gt, le, lt, one_of, satisfies
from opgen.dsl.define import define
from opgen.dsl.formula import Formula
from opgen.dsl.functions import SCALAR_FUNCTIONS as _SCALAR_FUNCTIONS
from opgen.dsl.functions import argmax, cast, logsumexp, max, mean, min, recur, scatter_add, sum
from opgen.dsl.op import Op
from opgen.errors import DeclarationError
from opgen.runtime.schema import Axes

__all__ = [
    "Axes", "DeclarationError", "Formula", "Op", "argmax", "cast", "define", "ge", "gt", "le",
    "logsumexp", "lt", "max", "mean", "min", "one_of", "recur", "satisfies", "scatter_add", "sum",
]  # fmt: skip


def __getattr__(name: str) -> _Callable[..., Formula]:
    """The scalar functions, such as `og.exp`, come straight from their table."""
    if name not in _SCALAR_FUNCTIONS:
        raise AttributeError(f"module 'opgen' has no attribute {name!r}")
    return _SCALAR_FUNCTIONS[name]


def __dir__() -> list[str]:
    return [*__all__, *_SCALAR_FUNCTIONS]
