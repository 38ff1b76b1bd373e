# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""All that a call knows of the back end that runs it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .dtypes import Array
from .plan import Plan
from .schema import Residual, TensorSpec
from .shapes import Shapes


class Operand(NamedTuple):
    """An array without its data. Strides are in bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Signature(NamedTuple):
    """The inputs of a call, with None for an absent one, and the types of its results."""

    inputs: Mapping[TensorSpec, Operand | None]
    dtypes: Mapping[str, np.dtype[Any]]  # of every output, wanted or not
    floating: np.dtype[Any]
    visible: Collection[str] = ()


class Neighbour(NamedTuple):
    """An input, which overlaps a destination that starts between these distances from it."""

    place: Any  # among the arguments
    after: Any
    before: Any
    may_coincide: Any  # whether a distance of 0 is harmless


class Executable(Protocol):
    """A plan, ready to run on any arrays of one signature."""

    slots: Mapping[str, int]  # where each wanted output is among the arrays of a call
    nbytes: int  # roughly what it holds
    writes_before_checks: bool  # whether an output may be written before a bad index is refused

    def function(self, output: str | None = None) -> Callable[..., Any]:
        """It gives that output, or else all the arrays of the call and then None.

        Its arguments are the table of `Number`s, as an array of eight bytes for each; the inputs;
        the hidden inputs if the plan takes them; and then, as far as wished, a destination in C
        order or None for each output in `slots`. It checks none of them.
        """

    def may_overwrite(self, source: str, output: str) -> bool:
        """Whether the destination of an output may be the very array of an input."""


class Backend(Protocol):
    def plan(self, shapes: Shapes, wanted: Collection[str]) -> Plan:
        """An empty plan, for a generated `schedule` function to fill."""

    def prepare(self, plan: Plan, signature: Signature) -> Executable: ...

    def repays_keeping(self, residual: Residual, nbytes: int) -> bool:
        """Whether to read a costly value back is quicker than to compute it again."""

    def overlap_test(self, neighbours: Sequence[Neighbour]) -> Callable[..., bool]:
        """It tells whether its last argument is writable, and clear of the inputs before it."""

    def checksum(self, array: Array) -> object:
        """Comparable with another of the same layout, in the same process."""
