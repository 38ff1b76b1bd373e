# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""What an operator's generated `schedule` function writes its steps into."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..kernel import Kernel, Use
from ..shapes import Shapes
from .actions import Action, RefuseBadIndex, refuse_bad_index
from .contraction import Contract
from .division import TALL_COLUMN
from .launch import Launch
from .layout import Box, Digit, Layout, extent_of
from .tiles import Step, Triangle
from .windows import Window

_FEWEST_ROWS, _MANY_ROWS, _LONG_ROW = 4, 128, 2**17
_BEYOND_INT32 = 2**31 - 1  # places in a row, which a search in one pass could not count
_MANY_TAPS, _MOST_DIRECT_USES = 2**16, 4


class Temporary(NamedTuple):
    dtype: type
    axes: tuple[str, ...]
    host: str | None  # an output whose memory it may borrow
    needed: bool


@dataclass(frozen=True, eq=False)
class Verify:
    name: str
    message: str

    @property
    def uses(self) -> tuple[Use, ...]:
        return (Use(self.name),)

    def tileable(self, layout: Layout) -> list[Digit]:
        return []

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        return [], [[RefuseBadIndex(layout.buffers[self.name].slot, self.message)]], []


class Plan:
    def __init__(self, shapes: Shapes, wanted: Collection[str]) -> None:
        self.shapes, self.outputs = shapes, wanted
        self.temporaries: dict[str, Temporary] = {}
        self.windows: dict[str, Window] = {}
        self.needed: set[str] = set(wanted)
        self.steps: list[Step] = []
        self.draws = False
        self.triangle: Triangle | None = None

    def wanted(self, output: str) -> bool:
        return output in self.outputs

    def temporary(
        self, name: str, dtype: type, axes: str, needed: object = True, host: str | None = None
    ) -> None:
        self.temporaries[name] = Temporary(dtype, tuple(axes.split()), host, bool(needed))
        self.keep(name, needed)

    def window(self, name: str, source: str, moves: Mapping[str, Any]) -> None:
        """Say that a temporary is a copy of evenly spaced elements of an input."""
        self.windows[name] = Window(source, moves)

    def keep(self, name: str, needed: object) -> None:
        """Hold an output that later steps read, even if the caller did not ask for it."""
        if needed:
            self.needed.add(name)

    def draw(self, afresh: object) -> None:
        self.draws = bool(afresh)

    def skip_triangle(self, row: str, column: str, reach: int) -> None:
        """Say that no sum or extreme depends on the elements where column > row + reach."""
        self.triangle = Triangle((row, 0), (column, 0), int(reach))

    def launch(self, kernel: Kernel, *scalars: Any) -> None:
        self.steps.append(Launch(kernel, scalars))

    def contract(self, result: str, left: str, right: str, marked: Collection[str] = ()) -> None:
        self.steps.append(Contract(result, left, right, (left in marked, right in marked)))

    def verify(self, found: str | int, axis: str, subject: str, source: str) -> None:
        """Raise IndexError for a bad index, or for one that a step has left in a temporary."""
        size = self.shapes.size(axis)
        message = (
            f"{self.shapes.operator}: {subject} {{index}}, which is out of range for {source},"
            f" whose axis {axis} has size {size}"
        )
        if isinstance(found, str):
            self.steps.append(Verify(found, message))
        else:
            refuse_bad_index(found, message)

    def _count(self, axes: Collection[str]) -> int:
        return math.prod(math.prod(extent_of(self.shapes, axis)) for axis in axes)

    def barely_reuses(self, window: str, along: str) -> bool:
        """Whether a product would use many elements of a window too seldom to repay their copy."""
        is_large = self._count(window.split()) >= _MANY_TAPS
        return is_large and self._count(along.split()) <= _MOST_DIRECT_USES

    def starves(self, kernel: Kernel) -> bool:
        """Whether a kernel has much work, but too few independent rows to share among threads."""
        work = max((self._count([loop.axis for loop in nest]) for nest in kernel.nests), default=0)
        rows = self._count(kernel.outer)
        if work >= rows * _BEYOND_INT32 > 0:
            return True
        if work < _LONG_ROW or (rows >= _MANY_ROWS and work <= rows * TALL_COLUMN):
            return False
        # Rows that lie side by side in memory share the lanes of one vector.
        name = max(self.shapes.shapes.keys() & self.shapes.cuts.keys(), key=self._elements)
        shape = self.shapes.shapes[name]
        _, last = max(
            (d, item.axes)
            for item, taken in self.shapes.cuts[name]
            for d in taken
            if shape[d] != 1 or not d
        )
        return rows < _FEWEST_ROWS or bool(set(last) & set(kernel.outer))

    def _elements(self, name: str) -> tuple[int, int, str]:
        shape: Any = self.shapes.shapes[name]
        return math.prod(shape), len(shape), name
