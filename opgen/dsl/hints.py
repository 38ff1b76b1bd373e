"""Fixes for the errors that Python itself raises when the language is misused."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import numpy as np

from opgen.dsl import functions, ordering, recurrences, reductions
from opgen.dsl.formula import REDUCTIONS, Formula, TupleAttr, opgen_equivalent
from opgen.dsl.op import Op

_NO_LAYOUT = "Formulas combine by axis name, and an output's pattern gives its layout."
_ARRAY_HABITS = {
    **dict.fromkeys(["shape", "size", "numel"], "Name the axis in a pattern: op.size(axis)."),
    **dict.fromkeys(["ndim", "dim", "rank"], "Only what op.input returns has `.rank`."),
    **dict.fromkeys(["T", "transpose", "permute", "reshape", "view", "flatten"], _NO_LAYOUT),
    **dict.fromkeys(["astype", "to", "float", "int"], "Use og.cast(v, int) or og.cast(v, float)."),
    "detach": "Use og.stop_grad(v).",
    "given": "Only what op.input or op.attr returns has `.given`.",
    "grad": "Only what op.output returns has `.grad`. Declare one with op.grad(input, formula).",
}
_ABSENT = {
    **dict.fromkeys(["pi", "e", "inf", "nan"], "Use Python's own numbers, such as math.pi."),
    **dict.fromkeys(["cumprod", "cummax", "cummin"], "Write it as a recurrence, with og.recur."),
}
_OTHER_FUNCTIONS = {
    name: function
    for module in (functions, ordering, recurrences, reductions)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
_BAD_CALL = re.compile(r"([\w.]+)\(\) (?:got|missing|takes) ")
_NAMES_A_FORMULA = re.compile(r"\b(Formula|Input|Attr|Output)\b|<formula")


def fix_for(error: BaseException) -> str | None:
    """What to write instead, if the error is of a known kind."""
    if isinstance(error, AttributeError) and error.name:
        return _for_attribute(error.obj, error.name)
    if isinstance(error, TypeError) and (found := _BAD_CALL.match(str(error))):
        return _for_call(found[1])
    if "TupleAttr" in str(error):
        return "Pick an item of the tuple attr, as in stride[0]."
    if _NAMES_A_FORMULA.search(str(error)):
        return "A formula has no value yet: only opgen's own functions and operators can take it."
    return None


def _for_attribute(owner: object, name: str) -> str | None:
    if isinstance(owner, Formula):
        if name in _ARRAY_HABITS:
            return _ARRAY_HABITS[name]
        return f"A formula has one method, `.at`. {opgen_equivalent(name)}"
    if isinstance(owner, TupleAttr):
        return f"Pick an item, as in {owner.name}[0]."
    if isinstance(owner, Op):
        if name in functions.SCALAR_FUNCTIONS or name in _OTHER_FUNCTIONS:
            return f"Use og.{name}."
        return f"Use one of {', '.join(f'op.{each}' for each in vars(Op) if each[0] != '_')}."
    if getattr(owner, "__name__", None) == "opgen":
        if name in vars(Op):
            return f"Use op.{name}."
        if name in _ABSENT:
            return _ABSENT[name]
        # A function that NumPy has is no typo, and a near name would give another formula.
        if hasattr(np, name):
            return opgen_equivalent(name)
        close = get_close_matches(name, dir(owner), n=1, cutoff=0.7)
        return "".join(f"Did you mean og.{each}? " for each in close) + "dir(og) lists them all."
    return None


def _for_call(qualified_name: str) -> str | None:
    owner, _, name = qualified_name.rpartition(".")
    if owner == "Op":
        return f"Call it as op.{name}{_parameters(getattr(Op, name))}."
    if qualified_name == "Formula.at":
        return "Name each axis, as in x.at(t=position, fill=0)."
    if qualified_name in functions.SCALAR_FUNCTIONS:
        return f"Pass the operands of og.{name} by position."
    if name not in _OTHER_FUNCTIONS or owner:
        return None
    usage = f"Call it as og.{name}{_parameters(_OTHER_FUNCTIONS[name])}."
    return usage + f' Name axes as the pattern does: og.{name}(x, "k").' * (name in REDUCTIONS)


def _parameters(function: Callable[..., Any]) -> str:
    """The signature without annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))
