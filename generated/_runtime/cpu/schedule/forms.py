# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The questions by which a generated `schedule` function chooses between forms of an operator."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ...spec.kernel import Kernel, base_axis
from ...spec.plan import Plan
from .tasks import TALL_COLUMN

_FEWEST_ROWS, _MANY_ROWS, _LONG_ROW = 4, 128, 2**17
_BEYOND_INT32 = 2**31 - 1  # places in a row, which a search in one pass could not count
_MANY_TAPS, _MOST_DIRECT_USES = 2**16, 4


class CpuPlan(Plan):
    def _count(self, axes: Iterable[str]) -> int:
        return math.prod(self.shapes.size(base_axis(axis)) for axis in axes)

    def barely_reuses(self, window: str, along: str) -> bool:
        """Whether a product would use many elements of a window too seldom to repay their copy."""
        is_large = self._count(window.split()) >= _MANY_TAPS
        return is_large and self._count(along.split()) <= _MOST_DIRECT_USES

    def has_few_rows(self, kernel: Kernel) -> bool:
        """Whether a kernel has much work, but too few independent rows to share among threads."""
        work = max((self._count(loop.axis for loop in nest) for nest in kernel.nests), default=0)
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
