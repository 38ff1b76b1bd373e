# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Choose which loops of a kernel fill the SIMD lanes, and how many, by a rough count of cycles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...spec.kernel import Access, Kernel, Loop, Nest, base_axis
from ..machine import Machine
from .layout import Layout, Sizes, Subaxis

_FEWEST_LANES, _HALF_PAGE = 8, 2048
_TYPICAL_SIZE, _SHORT_ROW, _REREADING = 256, 32, 4
_LEAST_GAIN = 1.2  # another choice than the typical one is another compilation
_MISS = 30  # cycles
_CHEAP_TERM = 4  # instructions


class Vectors(NamedTuple):
    along: Mapping[str, int]  # for each vectorised axis, its subaxis that fills the lanes
    lanes: int

    def lane_of(self, nest: Nest) -> Subaxis | None:
        axis = next((loop.axis for loop in nest if loop.axis in self.along), None)
        return None if axis is None else Subaxis(axis, self.along[axis])

    def step(self, subaxis: Subaxis) -> int:
        """How far one turn of its loop goes."""
        return self.lanes if self.along.get(subaxis.axis) == subaxis.number else 1

    def __str__(self) -> str:
        subaxes = ", ".join(repr(Subaxis(*each)) for each in self.along.items())
        return f"{self.lanes} lanes along {subaxes}" if subaxes else "scalar"


def shuffled_steps(machine: Machine) -> range:
    """The strides at which shuffles still fill a vector quickly."""
    return range(2, {64: 9, 32: 5}.get(machine.vector_bytes, 0))


def crossed(layout: Layout, access: Access, lane: Subaxis) -> Subaxis | None:
    """The tensor's subaxis that the lanes run along, or None if they go all over the place."""
    axis = lane.axis if access.moves is None else access.moves.get(lane.axis, lane.axis)
    if axis is None:
        return None
    is_own = base_axis(axis) == base_axis(lane.axis)
    return Subaxis(axis, lane.number if is_own else len(layout.sizes(axis)) - 1)


@dataclass(frozen=True)
class _Costs:
    kernel: Kernel
    layout: Layout
    machine: Machine

    def widths(self, scans: bool) -> list[int]:
        """Several registers at a time hide latency, but a scan spends more on shuffles for it."""
        registers = 2 if scans and self.machine.vector_bytes == 64 else 4
        most = registers * self.machine.lanes(self.layout.real)
        most = most if self.machine.holds_tiles else _FEWEST_LANES
        return [most >> halvings for halvings in range(3) if most >> halvings >= _FEWEST_LANES]

    def choices(self) -> Iterator[dict[str, int]]:
        """Each subaxis, innermost first, with the loops that neither hold it nor lie in it."""
        nests, sizes = self.kernel.nests, self.layout.sizes
        serial = {
            loop.axis
            for *_, loop in nests
            if loop.role == "serial" or (loop.role == "scan" and len(sizes(loop.axis)) > 1)
        }
        # The bounds of a ragged loop are the same in all lanes.
        serial.update(axis for each in self.kernel.ragged.values() for axis in each.rows)
        axes = [
            n[-1].axis for n in sorted(nests, key=len, reverse=True) if n[-1].axis not in serial
        ]
        paths = [{loop.axis for loop in nest} for nest in nests]
        for first in dict.fromkeys(axes):
            for number in reversed(range(len(sizes(first)))):
                choice = {first: number}
                for axis in axes:
                    is_free = not any(axis in path and path & choice.keys() for path in paths)
                    if is_free and sizes(axis) != (1,):
                        choice[axis] = len(sizes(axis)) - 1
                yield choice

    def of_access(self, access: Access, lane: Subaxis, lanes: int, size: int) -> float:
        buffer, along = self.layout.buffers[access.tensor], crossed(self.layout, access, lane)
        if along is None:
            return 12 + 5 * lanes
        stride, width = buffer.stride(along), buffer.dtype.itemsize
        if stride == 0:
            return 14 if access.writes else 1
        registers, is_window = lanes * width / self.machine.vector_bytes, along.axis != lane.axis
        is_slow_store = access.writes and not self.machine.has_masks
        if stride != 1:
            collides = stride * width % _HALF_PAGE == 0  # in two sets of the cache
            one_by_one = 16 + min(size, lanes) * (1 if abs(stride) < 16 else 9 if collides else 3)
            if stride not in shuffled_steps(self.machine) or is_window or is_slow_store:
                return one_by_one
            return (
                1 + registers * stride * (1 + access.writes) + one_by_one / math.ceil(size / lanes)
            )
        last = (4 + 10 * is_slow_store) * bool(size % lanes) / math.ceil(size / lanes)
        return 0.5 + 0.75 * registers + last + is_window * (5 + registers)

    def collides(self, access: Access, loop: Loop) -> bool:
        """Whether a loop's turns fall in so few sets of the cache that they push each other out."""
        buffer, last = self.layout.buffers[access.tensor], len(self.layout.sizes(loop.axis)) - 1
        step = buffer.stride(Subaxis(loop.axis, last)) * buffer.dtype.itemsize
        return (
            bool(step) and step % _HALF_PAGE == 0 and self.layout.count([loop.axis]) > _FEWEST_LANES
        )

    def of_turn(self, nest: Nest, lane: Subaxis | None, lanes: int, size: int) -> float:
        loop = nest[-1]
        waits = any(each.role == "serial" or (each.role == "scan" and not lane) for each in nest)
        if lane is None:
            misses = _MISS * sum(self.collides(each, loop) for each in loop.accesses if each.writes)
            steps = (loop.cost + len(loop.accesses)) * (2 if waits else 0.5)
            return 1 + steps + 3 * loop.reduces + misses
        registers = lanes / self.machine.lanes(self.layout.real)
        cycles = 2 + loop.cost * (0.3 * registers + (1.5 if waits else 0.2))
        cycles += 1.25 * lanes * (loop.role == "scan" and loop.axis == lane.axis)
        if loop.ragged and loop.axis == lane.axis and size < _SHORT_ROW:
            # The next row starts within the vector that this one has just stored.
            cycles += _MISS * any(access.writes for access in loop.accesses)
        for access in loop.accesses:
            # Each column of short rows that is summed on its own streams all the others too.
            is_column = (
                self.layout.buffers[access.tensor].stride(lane) in shuffled_steps(self.machine)[1:]
            )
            rereads = loop.reduces and loop.axis == lane.axis and is_column
            cycles += self.of_access(access, lane, lanes, size) * (_REREADING if rereads else 1)
        return cycles

    def length_of(self, loop: Loop, size_of: Callable[[Subaxis, int], int]) -> int:
        """A guess at the turns of a ragged loop."""
        assert loop.ragged is not None
        along = Subaxis(loop.axis, 0)
        size, rows = (
            size_of(along, self.layout.size(along)),
            self.layout.count(loop.ragged.thin_rows),
        )
        return max(size // max(rows, 1), min(size, _FEWEST_LANES))

    def of_kernel(self, vectors: Vectors, size_of: Callable[[Subaxis, int], int]) -> float:
        total = 0.0
        for nest in self.kernel.nests:
            lane, whole = vectors.lane_of(nest), self.layout.subaxes(loop.axis for loop in nest)
            sizes = {each: size_of(each, size) for each, size in whole.items()}
            for loop in (each for each in nest if each.ragged):
                sizes[Subaxis(loop.axis, 0)] = self.length_of(loop, size_of)
            turns = math.prod(
                math.ceil(n / vectors.lanes) if s == lane else n for s, n in sizes.items()
            )
            total += turns * self.of_turn(
                nest, lane, vectors.lanes, max(sizes[lane], 1) if lane else 1
            )
            if nest[-1].reduces and lane and lane.axis == nest[-1].axis:
                kept = {loop.axis for loop in nest if not loop.reduces}
                total += 20 * math.prod(size for each, size in sizes.items() if each.axis in kept)
        return total

    def gains_by_width(self, vectors: Vectors, tile: Sizes) -> bool:
        """Four narrow registers wait for their own last steps in scans and cheap column totals."""

        def waits(nest: Nest) -> bool:
            loop, lane = nest[-1], vectors.lane_of(nest)
            if lane is None or any(access.moves for access in loop.accesses):
                return False
            is_total = loop.reduces and loop.cost <= _CHEAP_TERM
            steps = {self.layout.buffers[access.tensor].stride(lane) for access in loop.accesses}
            size = tile.get(lane, self.layout.size(lane))
            fits = size % (2 * vectors.lanes) == 0 or size >= 16 * vectors.lanes
            return (
                (loop.role == "scan" if lane.axis == loop.axis else is_total)
                and steps <= {0, 1}
                and fits
            )

        is_widest = vectors.lanes == 4 * self.machine.lanes(self.layout.real)
        return (
            self.machine.vector_bytes == 32 and is_widest and all(map(waits, self.kernel.innermost))
        )


def choose_vectors(
    kernel: Kernel, layout: Layout, machine: Machine, tile: Sizes, tiles: int = 1
) -> tuple[Vectors, float]:
    """How to vectorise, and the cycles that one of so many tiles then takes."""
    costs = _Costs(kernel, layout, machine)
    scanned = {loop.axis for *_, loop in kernel.nests if loop.role == "scan"}
    ways = [
        [Vectors(choice, lanes) for lanes in costs.widths(not scanned.isdisjoint(choice))]
        for choice in costs.choices()
    ]
    scalar = Vectors({}, costs.widths(False)[0])

    def typical_cycles(vectors: Vectors) -> float:
        return costs.of_kernel(vectors, lambda _, size: 1 if size == 1 else _TYPICAL_SIZE)

    def real_cycles(vectors: Vectors) -> float:
        return costs.of_kernel(vectors, tile.get)

    chosen = min((widest for widest, *_ in ways), key=typical_cycles, default=scalar)
    cycles, least_saved = real_cycles(chosen), 0.3 * machine.variant_cycles / tiles
    if cycles > least_saved:
        best = min([*itertools.chain(*ways), scalar], key=real_cycles)
        if real_cycles(best) < min(cycles / _LEAST_GAIN, cycles - least_saved):
            chosen, cycles = best, real_cycles(best)
    if cycles * tiles > machine.variant_cycles and costs.gains_by_width(chosen, tile):
        chosen = chosen._replace(lanes=2 * chosen.lanes)
    return chosen, cycles


def is_hampered(kernel: Kernel, layout: Layout, vectors: Vectors) -> bool:
    """Whether its innermost loops are scalar, waste lanes, or cross a tensor in long strides."""
    for nest in kernel.innermost:
        lane = vectors.lane_of(nest)
        if lane is None or layout.size(lane) < _SHORT_ROW:
            return True
        for access in nest[-1].accesses:
            along = crossed(layout, access, lane)
            if along and layout.buffers[access.tensor].stride(along) not in (0, 1):
                return True
    return False
