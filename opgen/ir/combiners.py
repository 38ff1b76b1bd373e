"""The table of ways to combine terms, for reductions and scatters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from opgen.ir.nodes import LARGEST_INT


@dataclass(frozen=True, eq=False)
class Combiner:
    """`identity` is the result of no terms, by their type."""

    name: str
    identity: Mapping[type, float]
    numpy: np.ufunc
    latex: str


SUM = Combiner("sum", {float: 0.0, int: 0, bool: 0}, np.add, r"\sum")
MAX = Combiner("max", {float: -math.inf, int: -LARGEST_INT - 1, bool: False}, np.maximum, r"\max")
MIN = Combiner("min", {float: math.inf, int: LARGEST_INT, bool: True}, np.minimum, r"\min")
PROD = Combiner("prod", {float: 1.0, int: 1, bool: 1}, np.multiply, r"\prod")
COMBINERS = {each.name: each for each in (SUM, MAX, MIN, PROD)}
