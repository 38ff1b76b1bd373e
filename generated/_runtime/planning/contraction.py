# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A sum of products as matrix products: our own where they suit, and otherwise NumPy's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..kernel import Use
from .actions import Action, Fill
from .blas import blas_calls
from .blocking import SHALLOW_BLOCK, Product, suits
from .layout import Box, Buffer, Digit, Layout
from .matrices import Matrices, Total, matrices_of

_MOST_BLOCKS = 256  # that are added up in plain float32


@dataclass(frozen=True)
class Contract:
    """A step of a plan: `result` is `left * right`, summed over what `result` lacks or repeats."""

    result: str
    left: str
    right: str
    marked: tuple[bool, bool]

    @property
    def uses(self) -> tuple[Use, ...]:
        return Use(self.left), Use(self.right), Use(self.result, "add")

    def _operands(self, layout: Layout) -> tuple[list[Buffer], dict[Digit, int]]:
        """The left, right and result buffers, and the digits of them all."""
        buffers = [layout.buffers[use.name] for use in self.uses]
        return buffers, layout.digits(axis for buffer in buffers for axis in buffer.strides)

    def tileable(self, layout: Layout) -> list[Digit]:
        _, digits = self._operands(layout)
        return list(digits)

    def products(self, layout: Layout, tiles: Sequence[Box]) -> list[Matrices]:
        """One for each tile, or none if some dimension is empty."""
        buffers, digits = self._operands(layout)
        return [
            matrices_of(buffers, digits, tile, self.marked)
            for tile in tiles
            if all(digits.values())
        ]

    def would_drift(self, layout: Layout, tile: Box) -> bool:
        """Whether the sum has too many blocks, in all tiles of this size together."""
        buffers, digits = self._operands(layout)
        depth = math.prod(size for digit, size in digits.items() if not buffers[2].stride(digit))
        block = min(matrices_of(buffers, digits, tile, self.marked).inner.size, SHALLOW_BLOCK)
        return layout.real == "float32" and depth > _MOST_BLOCKS * block

    def actions(
        self, layout: Layout, tiles: Sequence[Box]
    ) -> tuple[list[Action], list[list[Action]], list[Action]]:
        buffers, digits = self._operands(layout)
        if not (products := self.products(layout, tiles)):
            return [Fill(buffers[2].slot)], [[] for _ in tiles], []
        summed = [digit for digit in tiles[0] if not buffers[2].stride(digit)]
        firsts = [not any(tile[digit].start for digit in summed) for tile in tiles]
        # The first strip of a triangle does not reach all the elements that later ones add to.
        leaves_gaps = not all(firsts) and any(
            max(tile[digit].stop for tile in itertools.compress(tiles, firsts)) < digits[digit]
            for digit in tiles[0].keys() - summed
        )
        result, remainder = buffers[2], None
        if self.would_drift(layout, tiles[0]):
            remainder = layout.allocate((result.size,), result.dtype)
        before: list[Action] = [Fill(s) for s in (result.slot, remainder) if leaves_gaps and s]
        totals = [Total(leaves_gaps or not first, remainder) for first in firsts]
        if suits(products):
            return before, [[each] for each in map(Product, products, totals)], []
        return before, list(map(blas_calls, products, totals)), []
