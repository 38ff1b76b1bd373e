# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The class of each parameter of a kernel: all that its machine code takes for granted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..kernel import Kernel, Use
from ..locking import cached_property
from ..simd.frame import ParameterClass, SpanClass, TensorClass
from ..simd.places import Stride
from .bundling import Bundling
from .division import TASK_CYCLES
from .layout import Digit, Layout, base_axis
from .results import Results
from .sieving import Sieve
from .specialising import NOTHING_KNOWN, Known
from .traffic import NO_HINTS, reads_in_halves, streams
from .vectorize import SHUFFLED_STEPS, Vectors, crossed_digit, lane_of


@dataclass(eq=False)
class Classes:
    kernel: Kernel
    layout: Layout
    vectors: Vectors
    cycles: float
    results: Results
    sieve: Sieve | None
    bundling: Bundling | None

    def general(self, scalars: Sequence[Any]) -> list[ParameterClass]:
        return [*self._tensors, *self._others(scalars, NOTHING_KNOWN)]

    def special(
        self, scalars: Sequence[Any], known: Known, hints: Mapping[str, Sequence[int]]
    ) -> list[ParameterClass]:
        fetches = not known.even or any(lead for _, lead, _ in hints.values())
        tensors = []
        for general, use in zip(self._tensors, self.kernel.tensors, strict=True):
            buffer = self.results.buffers[use.name]
            sizes = [known.slid.get((a, n)) for a in buffer.strides for n in range(self.depth(a))]
            tensors.append(
                general._replace(
                    streams=general.streams and fetches,
                    foresees=use.lookup and hints.get(use.name, NO_HINTS)[0] > 0,
                    sizes=tuple(sizes) if any(sizes) else (),
                    is_one=known.flags and buffer.default == 1 and buffer.dtype.kind == "f",
                )
            )
        return [*tensors, *self._others(scalars, known)]

    def depth(self, axis: str) -> int:
        """The number of its digits in a frame."""
        return 0 if base_axis(axis) in self._vanishing else len(self.layout.sizes(axis))

    def is_sieved(self, axis: str) -> bool:
        return self.sieve is not None and self.sieve.axis == axis and self.depth(axis) > 0

    @cached_property
    def _vanishing(self) -> set[str]:
        """An axis of size 1 among the inner loops gets no digits, so that its loop vanishes."""
        inner = {
            base_axis(nest[-1].axis)
            for nest in self.kernel.nests
            if lane_of(nest[:-1], self.vectors) or not self.vectors.digits
            if nest[-1].role in ("map", "reduce")
        }
        inner.difference_update(map(base_axis, self.vectors.digits))
        return {axis for axis in inner if self.layout.sizes(axis) == (1,)}

    @cached_property
    def _tensors(self) -> list[TensorClass]:
        return [*map(self._tensor, self.kernel.tensors)]

    def _others(self, scalars: Sequence[Any], known: Known) -> list[ParameterClass]:
        spans = [self._span(axis, known) for axis in self.kernel.axes]
        return [*spans, *map(known.scalar_class, self.kernel.scalars, scalars)]

    def _span(self, axis: str, known: Known) -> SpanClass:
        if self.is_sieved(axis):
            return SpanClass(1, None, is_sieved=True)
        lane, turns = self.vectors.digits.get(axis), known.turns.get(axis)
        return SpanClass(self.depth(axis), lane, turns, axis in known.even)

    def _tensor(self, use: Use) -> TensorClass:
        buffer, notable = self.results.buffers[use.name], self._notable_strides(use)
        strides = tuple(
            tuple(notable.get((axis, number), "any") for number in range(self.depth(axis)))
            for axis in buffer.strides
        )
        sums = use.name in self.results.summing
        is_input = use.mode == "read" and self.layout.is_given(buffer)
        is_stream = streams(self.kernel, self.layout, use)
        in_halves = is_stream and reads_in_halves(self.kernel, self.layout)
        return TensorClass(buffer.dtype.name, strides, sums, is_stream, is_input, in_halves)

    def _notable_strides(self, use: Use) -> Mapping[Digit, Stride]:
        """Those that the lanes cross or walk along."""
        if self.bundling and use.name in self.bundling.tensors:
            return {(self.bundling.axis, 0): self.bundling.direction}
        crossed = (
            crossed_digit(self.layout, touch, lane)
            for nest in self.kernel.nests
            if (lane := lane_of(nest, self.vectors))
            for touch in nest[-1].touches
            if touch.tensor == use.name
        )
        return {digit: self._stride(use, digit) for digit in crossed if digit}

    def _stride(self, use: Use, digit: Digit) -> Stride:
        """Whether a tensor is absent must not change its class, or that would compile again."""
        buffer = self.results.buffers[use.name]
        stride, is_present = buffer.stride(digit), use.name in self.layout.active
        if is_present and stride != 1 and self.layout.sizes(digit[0])[digit[1]] > 1:
            # Each step is a compilation, which only a long call repays.
            if stride in SHUFFLED_STEPS and self.cycles > TASK_CYCLES:
                return stride
            return "any" if stride else "zero"
        return "either" if buffer.optional and use.mode in ("read", "update") else "unit"
