"""A fault that a check found, worded with a call that reproduces it."""

from __future__ import annotations

import sys

import numpy as np

from opgen.checking.interpreter import Call
from opgen.ir.operator import Operator
from opgen.runtime.arguments import Array

_MOST_SHOWN = 200  # elements of one array


class Mismatch(Exception):
    """A fault, with the call of an operator or grad op that shows it."""

    def __init__(self, problem: str, operator: Operator, call: Call, fix: str = "") -> None:
        super().__init__(problem)
        self.operator, self.call, self.fix = operator, call, fix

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
        call = [f"ops.{self.operator.name}(", *(f"    {each}," for each in arguments), ")"]
        return [*str(self).splitlines(), *call, *filter(None, [self.fix])]


def at_element(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index)}" if index else name


def _literal(values: Array) -> str:
    dtype = f'"{values.dtype.name}"'
    if not values.size:
        return f"np.zeros({values.shape}, {dtype})"
    if values.size > _MOST_SHOWN:
        bounds = f"{values.min():.3g}, {values.max():.3g}"
        return f"np.random.uniform({bounds}, {values.shape}).astype({dtype})"

    def number(value: np.floating) -> str:
        return str(value).replace("nan", "np.nan").replace("inf", "np.inf")

    text = np.array2string(values, sys.maxsize, separator=", ", formatter={"float_kind": number})
    return f"np.array({' '.join(text.split())}, {dtype})"
