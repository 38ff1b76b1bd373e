"""A sum of products as matrix products: our own where they suit, and otherwise NumPy's."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ..kernel import Use
from .actions import Action, Fill
from .blas import blas_calls
from .blocking import Product, suits
from .layout import Box, Buffer, Digit, Layout
from .matrices import Matrices, matrices_of


@dataclass(frozen=True)
class Contract:
    """A step of a plan: `result` is `left * right`, summed over what `result` lacks or repeats."""

    result: str
    left: str
    right: str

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
        return [matrices_of(buffers, digits, tile) for tile in tiles if all(digits.values())]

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
        before: list[Action] = []
        if leaves_gaps:
            before, firsts = [Fill(buffers[2].slot)], [False] * len(tiles)
        if suits(products):
            return before, [[each] for each in map(Product, products, firsts)], []
        return before, list(map(blas_calls, products, firsts)), []
