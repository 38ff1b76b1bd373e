"""A fault that a check found, worded with a call that reproduces it."""

from __future__ import annotations

import sys

import numpy as np

from opgen.checking.interpreter import Arrays, Call
from opgen.ir.operator import Operator
from opgen.runtime.spec.dtypes import FLOATS, Array

OUR_FAULT = "The declaration is not at fault. Please report this call to opgen."
_MOST_SHOWN = 200  # elements of one array


class Mismatch(Exception):
    """A fault, with the call of an operator or grad op that shows it.

    With `incoming` gradients, the call is one of `vjp` and its pullback.
    """

    def __init__(
        self,
        problem: str,
        operator: Operator,
        call: Call,
        fix: str = "",
        incoming: Arrays | None = None,
    ) -> None:
        super().__init__(problem)
        self.operator, self.call, self.fix, self.incoming = operator, call, fix, incoming

    def lines(self) -> list[str]:
        arguments = [f"{name}={_literal(values)}" for name, values in self.call.inputs.items()]
        arguments += [
            f"{spec.name}={self.call.attrs[spec.name]!r}"
            for spec in self.operator.attrs
            if spec.required or self.call.attrs[spec.name] != spec.default
        ]
        # A grad op takes None for an absent input, but has no default for it.
        if self.operator.forward:
            arguments += [
                f"{t.name}=None" for t in self.operator.inputs if t.name not in self.call.inputs
            ]
        function = f"ops.{self.operator.name}"
        call = [f"{function}(", *(f"    {each}," for each in arguments), ")"]
        if self.incoming:
            gradients = ", ".join(map(_literal, self.incoming.values()))
            call = [f"ops.vjp({function},", *call[1:-1], f")[1]({gradients})"]
        return [*str(self).splitlines(), *call, *filter(None, [self.fix])]


def at_element(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index)}" if index else name


def _number(value: np.floating) -> str:
    return str(value).replace("nan", "np.nan").replace("inf", "np.inf")


def _literal(values: Array) -> str:
    dtype = f'"{values.dtype.name}"'
    if values.dtype.name in FLOATS[:2]:
        values = values.astype(np.float32)
    if not values.size:
        return f"np.zeros({values.shape}, {dtype})"
    if values.size > _MOST_SHOWN:
        finite = values[np.isfinite(values)]
        bounds = f"{finite.min():.3g}, {finite.max():.3g}" if finite.size else "0, 0"
        drawn = f"np.random.uniform({bounds}, {values.shape})"
        for number in np.flatnonzero(~np.isfinite(values))[:1]:
            places = f"np.arange({values.size}).reshape({values.shape})"
            drawn = f"np.where({places} == {number}, {_number(values.flat[number])}, {drawn})"
        return f"{drawn}.astype({dtype})"
    text = np.array2string(values, sys.maxsize, separator=", ", formatter={"float_kind": _number})
    return f"np.array({' '.join(text.split())}, {dtype})"
