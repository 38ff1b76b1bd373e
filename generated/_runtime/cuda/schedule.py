# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Share a kernel's loops among the threads of a block, and among blocks.

It depends on shapes and strides alone, so every GPU gives the same bits. `include/loops.cuh` says
what the kernels do with it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..spec.kernel import base_axis
from .kernel import Kernel
from .layout import Space, View

WARP_BITS, BLOCK_BITS = 5, 8
BUSY_BLOCKS = 512  # enough for the largest GPUs
_BUSY_THREADS = BUSY_BLOCKS << BLOCK_BITS
_MOST_BLOCKS = 2**30
_TURN_BITS = 3  # a long row gets lanes until a thread takes about 8 turns
_LEAST_TURNS = 16  # that repay a partial result


class LoopSchedule(NamedTuple):
    """Block `b` takes `share` turns, the part `b // divisor % blocks`. Its lanes are thread bits.

    `all_bits` are those of this loop and of the loops around it.
    """

    span: range
    share: int
    divisor: int
    blocks: int
    shift: int
    lanes: int
    all_bits: int
    is_converged: bool


@dataclass(frozen=True)
class KernelSchedule:
    """Neighbouring blocks, `parts` of them, share each reduction or running sum."""

    kernel: Kernel
    threads: int
    blocks: int
    parts: int
    loops: tuple[LoopSchedule, ...]

    def __str__(self) -> str:
        shared = (
            f"{loop.axis} over {own.lanes} lanes" + f" and {own.blocks} blocks" * (own.blocks > 1)
            for loop, own in zip(self.kernel.loops, self.loops, strict=True)
            if own.lanes > 1 or own.blocks > 1
        )
        heading = f"{self.kernel.name}: {self.blocks} blocks of {self.threads} threads"
        return "; ".join([heading, *dict.fromkeys(shared)])


def _bits_for(count: float) -> int:
    return max(math.ceil(count) - 1, 0).bit_length()


def contiguous_axis(views: Sequence[View], space: Space) -> str | None:
    """The axis along which most bytes lie side by side."""
    traffic = Counter[str]()
    for view in (each for each in views if each.array):
        for axis, strides in view.strides.items():
            if abs(strides[-1]) == 1 and space.count([axis]) > 1:
                traffic[base_axis(axis)] += view.nbytes
    return max(traffic, key=traffic.__getitem__, default=None)


class _Scheduler:
    """The *rows* are the leading loops whose turns are independent. A *team* takes each row."""

    def __init__(self, kernel: Kernel, space: Space, along: str | None, pack: int) -> None:
        self.kernel, self.loops, self.space, self.along = kernel, kernel.loops, space, along
        self.widths = [pack if loop.packed else 1 for loop in self.loops]
        self.outer = range(kernel.outer)
        ragged = (n for n in self.outer if self.loops[n].thin_rows is not None)
        self.outer = range(next(ragged, kernel.outer))
        self.rows = [n for n in self.outer if self.loops[n].role == "map"]
        self.bits = [range(0)] * len(self.loops)

    def turns(self, number: int) -> int:
        loop = self.loops[number]
        length = self.space.count([loop.axis]) / max(self.space.count(loop.thin_rows or ()), 1)
        return math.ceil(length / self.widths[number])

    def capacity(self, number: int) -> int:
        """How many bits a loop has a use for."""
        kernel, role = self.kernel, self.loops[number].role
        ragged = (n for n, loop in enumerate(self.loops) if loop.thin_rows is not None)
        if role != "map" and any(number in kernel.within(each) for each in ragged):
            return 0  # its rows take different numbers of turns, so they cannot meet at a barrier
        if role == "serial":
            skews = [self.loops[each].skew for each in kernel.children(number)]
            if len(skews) != 1 or not skews[0] or self.loops[number].skew:
                return 0
        return _bits_for(self.turns(number))

    def need(self, number: int) -> int:
        """The bits that the loops within one have a use for."""
        inner = self.kernel.children(number)
        return max((self.capacity(each) + self.need(each) for each in inner), default=0)

    def is_contiguous(self, number: int) -> bool:
        return base_axis(self.loops[number].axis) == self.along and self.capacity(number) > 0

    def deal(self, number: int, bits: range) -> None:
        """The lowest bits go to the contiguous loop, so that a warp reads side by side."""
        for child in self.kernel.children(number):
            below = [n for n in self.kernel.within(child) if self.is_contiguous(n)]
            reserved = min(max(map(self.capacity, below), default=0), WARP_BITS, len(bits))
            count = min(self.capacity(child), len(bits) - reserved)
            cut = len(bits) - count if below else count
            own, rest = (bits[cut:], bits[:cut]) if below else (bits[:cut], bits[cut:])
            self.bits[child] = own
            self.deal(child, rest)

    def choose_lanes(self) -> int:
        """Returns how many bits a block has."""
        last = len(self.rows) - 1
        need = self.need(last)
        idle = _bits_for(_BUSY_THREADS / max(math.prod(map(self.turns, self.rows)), 1))
        order = sorted(self.rows, key=lambda n: (not self.is_contiguous(n), -n))
        if any(map(self.is_contiguous, self.kernel.within(last))):
            low, team = 0, min(need, max(WARP_BITS, idle, need - _TURN_BITS), BLOCK_BITS)
        else:
            low = (
                min(self.capacity(order[0]), WARP_BITS)
                if any(map(self.is_contiguous, order))
                else 0
            )
            team = min(need, idle, BLOCK_BITS - low)
        counts, left = {}, BLOCK_BITS - team
        for number in order:
            counts[number] = min(self.capacity(number), left)
            left -= counts[number]
        if order:
            counts[order[-1]] += max(left - (BLOCK_BITS - WARP_BITS), 0)
        used = 0
        for each in [*order[:1], None, *order[1:]] if low else [None, *order]:
            bits = range(used, used + (team if each is None else counts[each]))
            if each is None:
                self.deal(last, bits)
            else:
                self.bits[each] = bits
            used = bits.stop
        return max(used, WARP_BITS)

    def choose_blocks(self) -> tuple[list[int], int]:
        """The turns of a thread in each loop, and how many blocks share a row."""
        rounds = [
            max(math.ceil(len(self.space.span(loop.axis)) / (width << len(bits))), 1)
            for loop, width, bits in zip(self.loops, self.widths, self.bits, strict=True)
        ]
        turns, blocks, parts = rounds.copy(), 1, 1
        for number in reversed(self.rows):
            turns[number] = math.ceil(rounds[number] / (_MOST_BLOCKS // blocks))
            blocks *= math.ceil(rounds[number] / turns[number])
        shared = [number for number in self.outer if number not in self.rows]
        inner = self.kernel.children(len(self.rows) - 1)
        if len(inner) == 1 and self.loops[inner[0]].only_sums and self.bits[inner[0]]:
            shared = inner
        wanted = min(
            2 * BUSY_BLOCKS // blocks, math.prod(rounds[n] for n in shared) // _LEAST_TURNS
        )
        for number in shared if wanted > 1 else ():
            turns[number] = math.ceil(rounds[number] / max(wanted // parts, 1))
            parts *= math.ceil(rounds[number] / turns[number])
        return turns, parts

    def schedule(self) -> KernelSchedule:
        threads = 1 << self.choose_lanes()
        turns, parts = self.choose_blocks()
        masks: list[int] = []
        for number, bits in enumerate(self.bits):
            around = [masks[n] for n in range(number) if number in self.kernel.within(n)]
            masks.append(max(around, default=0) | ((1 << len(bits)) - 1) << bits.start)

        def meets(number: int) -> bool:
            role, bits = self.loops[number].role, self.bits[number]
            if role == "serial":
                is_skewed = self.loops[number].skew and self.bits[number - 1]
                return bool(masks[number] != threads - 1 or bits or is_skewed)
            return role != "map" and bool(bits)

        found, divisor = [], 1
        for number, loop in reversed(list(enumerate(self.loops))):
            span, bits = self.space.span(loop.axis), self.bits[number]
            share = turns[number] * self.widths[number] << len(bits)
            blocks = max(math.ceil(len(span) / share), 1)
            is_converged = any(map(meets, self.kernel.within(number)))
            is_converged |= loop.role in ("scan", "serial") and meets(number)
            lanes = bits.start if bits else 0, 1 << len(bits), masks[number]
            found.append(LoopSchedule(span, share, divisor, blocks, *lanes, is_converged))
            divisor *= blocks
        return KernelSchedule(self.kernel, threads, divisor, parts, tuple(found[::-1]))


def schedule_kernel(
    kernel: Kernel, space: Space, views: Sequence[View], pack: int
) -> KernelSchedule:
    return _Scheduler(kernel, space, contiguous_axis(views, space), pack).schedule()


def has_few_rows(kernel: Kernel, space: Space) -> bool:
    """Whether long rows would leave most of a GPU idle, with a block for each."""
    rows = space.count(loop.axis for loop in kernel.loops[: kernel.outer])
    longest = max(space.count(loop.path.split()[kernel.outer :]) for loop in kernel.loops)
    return rows < BUSY_BLOCKS // 2 and longest >= _LEAST_TURNS << BLOCK_BITS + 2
