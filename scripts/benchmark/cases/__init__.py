"""The work that is timed: every stock operator, and some of them again in awkward shapes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..case import Case, Floats, Inputs, Shape, matrix
from .elementwise import ACTIVATIONS, ARITHMETIC
from .layers import POOLS, PRODUCTS
from .recurrences import RECURRENCES
from .rows import LOOKUPS, LOSSES, NORMS, REDUCTIONS

PER_ELEMENT_OR_ROW = [*ACTIVATIONS, *ARITHMETIC, *REDUCTIONS, *NORMS, *LOSSES]
LIBRARY = [*PER_ELEMENT_OR_ROW, *LOOKUPS, *POOLS, *RECURRENCES, *PRODUCTS]


def pick(operators: str) -> list[Case]:
    """The first case of each of these operators."""
    return [next(case for case in LIBRARY if case.operator == name) for name in operators.split()]


def reshaped(
    operators: str, variant: str, shape: Callable[[int], Shape], **attrs: Any
) -> list[Case]:
    """Cases with another shape in place of their matrix; weights follow its last dimension."""

    def changed(case: Case) -> Case:
        def inputs(elements: int) -> Inputs:
            new = shape(elements)
            return [Floats(new[-len(each.shape) :]) for each in case.inputs(elements)]

        return replace(case, inputs=inputs, variant=variant, attrs={**case.attrs, **attrs})

    return [changed(case) for case in pick(operators)]


LONG_ROWS = reshaped("reduce_sum cumsum softmax layer_norm", "one long row", lambda n: (1, n))
AWKWARD = [
    *reshaped("elementwise_mul reduce_sum softmax layer_norm", "rows of 3", lambda n: (n // 3, 3)),
    *reshaped("reduce_sum reduce_max cumsum softmax", "first axis", matrix, axis=0),
    *LONG_ROWS,
]
