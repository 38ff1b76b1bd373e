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
from opgen.dsl.functions import (
    abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cast,
    ceil,
    clip,
    cos,
    cosh,
    digamma,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    hypot,
    isfinite,
    isinf,
    isnan,
    lgamma,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    maximum,
    minimum,
    power,
    relu,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    softplus,
    sqrt,
    stop_grad,
    surrogate,
    tan,
    tanh,
    where,
)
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
    "Axes",
    "DeclarationError",
    "Formula",
    "Op",
    "abs",
    "acos",
    "acosh",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cast",
    "ceil",
    "check",
    "clip",
    "compile",
    "cos",
    "cosh",
    "cumsum",
    "define",
    "digamma",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "ge",
    "gt",
    "hypot",
    "isfinite",
    "isinf",
    "isnan",
    "le",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "lt",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "one_of",
    "power",
    "prod",
    "recur",
    "relu",
    "round",
    "rsqrt",
    "satisfies",
    "scatter_add",
    "scatter_max",
    "scatter_min",
    "searchsorted",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sort",
    "sqrt",
    "stock",
    "stop_grad",
    "sum",
    "surrogate",
    "tan",
    "tanh",
    "topk",
    "where",
]  # fmt: skip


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


def __dir__() -> list[str]:
    return __all__
