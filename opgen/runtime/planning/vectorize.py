"""Choose which loops of a kernel fill the SIMD lanes, by a rough count of cycles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

from ..kernel import Kernel, Loop
from ..simd.frame import LANES
from .layout import Digit, Layout

Choice = dict[str, int]  # for each vectorised axis, its digit that fills the lanes
_TYPICAL_SIZE = 256
# Another choice than the typical one is another compilation, so it has to pay for itself.
_LEAST_GAIN, _LEAST_CYCLES_SAVED = 1.25, 30_000


def _choices(kernel: Kernel, layout: Layout) -> Iterator[Choice]:
    """Each digit in turn, innermost first, with the loops that neither hold it nor lie in it."""
    nests = list(kernel.nests())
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


def _lane_stride(
    layout: Layout, touch: str | tuple[str, Mapping[str, str | None]], lane: Digit
) -> int | None:
    name, moves = (touch, {lane[0]: lane[0]}) if isinstance(touch, str) else touch
    axis = moves.get(lane[0], "")
    if axis is None:
        return None
    strides = layout.buffers[name].strides.get(axis, (0,))
    return strides[lane[1] if axis == lane[0] else -1] if any(strides) else 0


def _turn_cycles(
    kernel: Kernel, layout: Layout, nest: tuple[Loop, ...], lane: Digit | None, size: int
) -> float:
    loop, lanes = nest[-1], LANES[layout.real]
    if lane is None:
        waits = any(each.role in ("scan", "serial") for each in nest)
        return (
            1
            + (loop.cost + len(loop.touches)) * (2 if waits else 0.6)
            + 3 * (loop.role == "reduce")
        )
    written = {use.name for use in kernel.tensors if use.mode != "read"}
    cycles = 2 + loop.cost * 1.5 + 40 * (loop.role == "scan" and loop.axis == lane[0])
    for touch in loop.touches:
        stride = _lane_stride(layout, touch, lane)
        writes = (touch if isinstance(touch, str) else touch[0]) in written
        if stride == 0:
            cycles += 14 if writes else 1
        elif stride == 1:
            cycles += 4 + 25 * bool(size % lanes) / math.ceil(size / lanes)
        else:
            cycles += 20 + min(size, lanes) * (1 if stride and abs(stride) < 16 else 3)
    return cycles


def cycles(
    kernel: Kernel, layout: Layout, choice: Choice, size_of: Callable[[Digit, int], int]
) -> float:
    total = 0.0
    for nest in kernel.nests():
        lane = next(((loop.axis, choice[loop.axis]) for loop in nest if loop.axis in choice), None)
        digits = layout.digits(loop.axis for loop in nest)
        sizes = {digit: size_of(digit, size) for digit, size in digits.items()}
        along = max(sizes[lane], 1) if lane else 1
        turns = math.prod(
            math.ceil(n / LANES[layout.real]) if d == lane else n for d, n in sizes.items()
        )
        total += turns * _turn_cycles(kernel, layout, nest, lane, along)
        if nest[-1].role == "reduce" and lane and lane[0] == nest[-1].axis:
            kept = {loop.axis for loop in nest if loop.role != "reduce"}
            total += 30 * math.prod(size for digit, size in sizes.items() if digit[0] in kept)
    return total


def choose_lanes(kernel: Kernel, layout: Layout, tile: Mapping[Digit, int]) -> tuple[Choice, float]:
    """The loops to vectorise, and the cycles that one tile then takes."""
    choices = list(_choices(kernel, layout))

    def typical_cycles(choice: Choice) -> float:
        return cycles(kernel, layout, choice, lambda _, size: 1 if size == 1 else _TYPICAL_SIZE)

    def real_cycles(choice: Choice) -> float:
        return cycles(kernel, layout, choice, tile.get)

    typical = min(choices, key=typical_cycles, default={})
    cost = real_cycles(typical)
    if cost > _LEAST_CYCLES_SAVED:
        best = min([*choices, {}], key=real_cycles)
        if real_cycles(best) < min(cost / _LEAST_GAIN, cost - _LEAST_CYCLES_SAVED):
            return best, real_cycles(best)
    return typical, cost
