"""Choose which loops of a kernel fill the SIMD lanes, and how many, by a rough count of cycles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from ..kernel import Kernel, Loop, Touch
from ..native.cache import register_bytes, register_lanes
from .layout import Digit, Layout

MOST_LANES, FEWEST_LANES = 64, 8
_REGISTER, _HALF_PAGE = register_bytes(), 2048
SHUFFLED_STEPS = range(2, {64: 9, 32: 5}.get(_REGISTER, 0))
_TYPICAL_SIZE, _SHORT_ROW, _REREADING = 256, 32, 4
# Another choice than the typical one is another compilation, so it has to pay for itself.
_LEAST_GAIN, _LEAST_CYCLES_SAVED = 1.2, 30_000
_WORTH_WIDENING, _CHEAP_TERM = 100_000, 4  # cycles, and instructions


class Vectors(NamedTuple):
    digits: Mapping[str, int]  # for each vectorised axis, its digit that fills the lanes
    lanes: int


@cache
def _widths(real: str, scans: bool) -> list[int]:
    """Several registers at a time hide latency. Without AVX, masked accesses cost much code."""
    # A scan along the lanes spends more on shuffles the more registers it spans.
    registers = 2 if scans and _REGISTER == 64 else 4
    most = registers * register_lanes(real) if _REGISTER >= 32 else FEWEST_LANES
    return [most >> halvings for halvings in range(3) if most >> halvings >= FEWEST_LANES]


def _choices(kernel: Kernel, layout: Layout) -> Iterator[dict[str, int]]:
    """Each digit in turn, innermost first, with the loops that neither hold it nor lie in it."""
    nests = kernel.nests
    serial = {nest[-1].axis for nest in nests if nest[-1].role == "serial"}
    serial |= {
        n[-1].axis for n in nests if n[-1].role == "scan" and len(layout.sizes(n[-1].axis)) > 1
    }
    axes = [n[-1].axis for n in sorted(nests, key=len, reverse=True) if n[-1].axis not in serial]
    paths = [{loop.axis for loop in nest} for nest in nests]
    for first in dict.fromkeys(axes):
        for digit in reversed(range(len(layout.sizes(first)))):
            choice = {first: digit}
            for axis in axes:
                if layout.sizes(axis) != (1,) and not any(
                    axis in p and p & choice.keys() for p in paths
                ):
                    choice[axis] = len(layout.sizes(axis)) - 1
            yield choice


def lane_of(nest: tuple[Loop, ...], vectors: Vectors) -> Digit | None:
    axis = next((loop.axis for loop in nest if loop.axis in vectors.digits), None)
    return None if axis is None else (axis, vectors.digits[axis])


def crossed_digit(layout: Layout, touch: Touch, lane: Digit) -> Digit | None:
    """The tensor's digit that the lanes run along, or None if they go all over the place."""
    axis = lane[0] if touch.moves is None else touch.moves.get(lane[0], lane[0])
    if axis is None:
        return None
    is_own = axis.rstrip("'") == lane[0].rstrip("'")
    return axis, lane[1] if is_own else len(layout.sizes(axis)) - 1


def _touch_cycles(layout: Layout, touch: Touch, lane: Digit, lanes: int, size: int) -> float:
    buffer, digit = layout.buffers[touch.tensor], crossed_digit(layout, touch, lane)
    if digit is None:
        return 12 + 5 * lanes
    stride = buffer.stride(digit)
    if stride == 0:
        return 14 if touch.writes else 1
    registers = lanes * buffer.dtype.itemsize / _REGISTER
    is_window, has_masks = digit[0] != lane[0], _REGISTER == 64
    if stride != 1:
        is_crowded = stride * buffer.dtype.itemsize % _HALF_PAGE == 0  # in two sets of the cache
        one_by_one = 16 + min(size, lanes) * (1 if abs(stride) < 16 else 9 if is_crowded else 3)
        if stride not in SHUFFLED_STEPS or is_window or (touch.writes and not has_masks):
            return one_by_one
        return 1 + registers * stride * (1 + touch.writes) + one_by_one / math.ceil(size / lanes)
    last: float = 4 + 10 * (touch.writes and not has_masks)
    last *= bool(size % lanes) / math.ceil(size / lanes)
    return 0.5 + 0.75 * registers + last + is_window * (5 + registers)


def _turn_cycles(
    layout: Layout, nest: tuple[Loop, ...], lane: Digit | None, lanes: int, size: int
) -> float:
    loop = nest[-1]
    waits = any(each.role == "serial" or (each.role == "scan" and not lane) for each in nest)
    if lane is None:
        return 1 + (loop.cost + len(loop.touches)) * (2 if waits else 0.5) + 3 * loop.reduces
    registers = lanes / register_lanes(layout.real)
    cycles = 2 + loop.cost * (0.3 * registers + (1.5 if waits else 0.2))
    cycles += 1.25 * lanes * (loop.role == "scan" and loop.axis == lane[0])
    for touch in loop.touches:
        step = layout.buffers[touch.tensor].stride(lane)
        # Each column of short rows that is summed on its own streams all the others too.
        rereads = loop.reduces and loop.axis == lane[0] and step in SHUFFLED_STEPS[1:]
        cycles += _touch_cycles(layout, touch, lane, lanes, size) * (_REREADING if rereads else 1)
    return cycles


def _cycles(
    kernel: Kernel, layout: Layout, vectors: Vectors, size_of: Callable[[Digit, int], int]
) -> float:
    total = 0.0
    for nest in kernel.nests:
        lane, digits = lane_of(nest, vectors), layout.digits(loop.axis for loop in nest)
        sizes = {digit: size_of(digit, size) for digit, size in digits.items()}
        turns = math.prod(
            math.ceil(n / vectors.lanes) if d == lane else n for d, n in sizes.items()
        )
        along = max(sizes[lane], 1) if lane else 1
        total += turns * _turn_cycles(layout, nest, lane, vectors.lanes, along)
        if nest[-1].reduces and lane and lane[0] == nest[-1].axis:
            kept = {loop.axis for loop in nest if not loop.reduces}
            total += 20 * math.prod(size for digit, size in sizes.items() if digit[0] in kept)
    return total


def _gains_by_width(
    kernel: Kernel, layout: Layout, vectors: Vectors, tile: Mapping[Digit, int]
) -> bool:
    """Four AVX registers wait for their own last steps: in scans, and in cheap column totals."""
    if _REGISTER != 32 or vectors.lanes != 4 * register_lanes(layout.real):
        return False
    for nest in kernel.innermost:
        loop, lane = nest[-1], lane_of(nest, vectors)
        if lane is None:
            return False
        is_scan = loop.role == "scan" and lane[0] == loop.axis
        is_total = lane[0] != loop.axis and loop.reduces and loop.cost <= _CHEAP_TERM
        if not (is_scan or is_total):
            return False
        steps = {layout.buffers[touch.tensor].stride(lane) for touch in loop.touches}
        size = tile.get(lane, layout.sizes(lane[0])[lane[1]])
        is_plain = steps <= {0, 1} and not any(touch.moves for touch in loop.touches)
        if not is_plain or (size % (2 * vectors.lanes) and size < 16 * vectors.lanes):
            return False
    return True


def choose_vectors(
    kernel: Kernel, layout: Layout, tile: Mapping[Digit, int], given: Vectors | None = None
) -> tuple[Vectors, float]:
    """How to vectorise, and the cycles that one tile then takes."""
    if given:
        return given, _cycles(kernel, layout, given, tile.get)
    scanned = {loop.axis for nest in kernel.nests for loop in nest if loop.role == "scan"}
    ways = [
        [Vectors(choice, lanes) for lanes in _widths(layout.real, bool(scanned & set(choice)))]
        for choice in _choices(kernel, layout)
    ]
    scalar = Vectors({}, _widths(layout.real, False)[0])

    def typical_cycles(vectors: Vectors) -> float:
        return _cycles(kernel, layout, vectors, lambda _, size: 1 if size == 1 else _TYPICAL_SIZE)

    def real_cycles(vectors: Vectors) -> float:
        return _cycles(kernel, layout, vectors, tile.get)

    typical = min((widest for widest, *_ in ways), key=typical_cycles, default=scalar)
    cost = real_cycles(typical)
    if cost > _LEAST_CYCLES_SAVED:
        best = min([*itertools.chain(*ways), scalar], key=real_cycles)
        if real_cycles(best) < min(cost / _LEAST_GAIN, cost - _LEAST_CYCLES_SAVED):
            typical, cost = best, real_cycles(best)
    if cost > _WORTH_WIDENING and _gains_by_width(kernel, layout, typical, tile):
        typical = typical._replace(lanes=2 * typical.lanes)
    return typical, cost


def is_hampered(kernel: Kernel, layout: Layout, vectors: Vectors) -> bool:
    """Whether its innermost loops are scalar, cross the grain of a tensor, or waste lanes."""
    for nest in kernel.innermost:
        lane = lane_of(nest, vectors)
        if lane is None or layout.sizes(lane[0])[lane[1]] < _SHORT_ROW:
            return True
        for touch in nest[-1].touches:
            digit = crossed_digit(layout, touch, lane)
            if digit and layout.buffers[touch.tensor].stride(digit) not in (0, 1):
                return True
    return False
