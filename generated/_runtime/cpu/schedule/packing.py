# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Pack tensors: copy them into a layout in which the lanes of their kernels run along memory.

Short rows become columns, since a recurrence or a sum over a few elements can use its lanes only
across rows. Or a vector that a map broadcasts over short rows is repeated, so that all rows run as
one. Where positions are independent, each thread packs a tile at a time, in its scratch memory.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...spec.kernel import base_axis
from ...spec.plan import Launch, Sort, Step, tensors_of, writes
from ..machine import LINE, MOST_LANES, Machine
from .copies import Copy
from .layout import Buffer, Layout, Sizes, Subaxis
from .tasks import USUAL_TASKS, has_one_span, is_summed, most_copies, separates
from .tiles import FEWEST_STRANDS, Group
from .vectors import choose_vectors, is_hampered, shuffled_steps

_LEAST_GAIN = 1.2
_FEWEST_ROWS, _LONGEST_ROW, _SHORTEST_RUN = 256, 512, 1024
_LEAST_REUSE = 10  # of a tensor that is packed whole, so that copies stay small beside the results
_CYCLES_TO_COPY, _CYCLES_TO_STRADDLE = 3, 1  # for an element; for a register across cache lines
_CYCLES_A_ROW, _CYCLES_A_COLUMN = (1.5, 2.5), 3  # of a square in the cache, to turn it in and out


class _Packed(NamedTuple):
    inner: Subaxis
    cycles: float
    groups: list[Group]


def _transposed(name: str, layout: Layout, inner: Subaxis, tile: Sizes, lanes: int) -> Buffer:
    """With `inner` innermost."""
    buffer = layout.buffers[name]
    sizes = {each: tile.get(each, size) for each, size in layout.spanned(buffer).items()}
    strides, pitch = {inner: 1}, math.ceil(sizes.pop(inner) / lanes) * lanes
    # Rows that are a power of two apart would all fall in the same sets of the cache.
    if pitch * buffer.dtype.itemsize % (8 * LINE) == 0:
        lines = 1 if pitch * buffer.dtype.itemsize % (32 * LINE) else 5
        pitch += lines * LINE // buffer.dtype.itemsize
    columns = 1
    for each in reversed(sizes):
        strides[each], columns = columns * pitch, columns * sizes[each]
    packed = buffer.with_strides(strides)
    return replace(
        packed, array=f"packed {name}", size=columns * pitch, tiled=frozenset(tile), shape=None
    )


@dataclass(frozen=True)
class _Packer:
    """For some kernels in turn. Nothing else sees the `private` tensors, so they need no copies.

    The `fixed` ones stay as they lie.
    """

    steps: Sequence[Launch]
    layout: Layout
    machine: Machine
    private: Collection[str]
    fixed: Collection[str] = ()

    def cycles(self, layout: Layout) -> float:
        return sum(choose_vectors(step.kernel, layout, self.machine, {})[1] for step in self.steps)

    @property
    def is_serial(self) -> bool:
        return any(step.kernel.is_serial for step in self.steps)

    def crossing(self, inner: Subaxis) -> list[str]:
        """The tensors that would have to be packed for lanes along this subaxis."""
        names = sorted(tensors_of(*self.steps).difference(self.fixed) & self.layout.active)
        strides = {name: self.layout.buffers[name].stride(inner) for name in names}
        return [n for n, stride in strides.items() if stride and (stride != 1 or n in self.private)]

    def transpose(
        self, names: Sequence[str], inner: Subaxis, tile: Sizes
    ) -> tuple[Layout, list[Copy], list[Copy]]:
        """The packed layout, and the copies to make before the kernels and after them."""
        layout, lanes = self.layout, self.machine.lanes(self.layout.real)
        packed = {name: _transposed(name, layout, inner, tile, lanes) for name in names}
        before, after = [], []
        for name in (name for name in names if name not in self.private):
            old, new = layout.buffers[name], packed[name]
            if name in writes(*self.steps):
                after.append(Copy.of(new, old, layout.spanned(old), self.machine))
            else:
                before.append(Copy.of(old, new, layout.spanned(old), self.machine))
        return layout.with_buffers(packed), before, after

    def whole(self, inner: Subaxis) -> _Packed | None:
        """Outside a recurrence, only tensors that are small beside the work."""
        nests = [nest for step in self.steps for nest in step.kernel.nests]
        work = max(self.layout.count(loop.axis for loop in nest) for nest in nests)
        buffers = self.layout.buffers
        names = [
            name
            for name in self.crossing(inner)
            if self.is_serial
            or (
                buffers[name].array == name
                if name in self.private
                else buffers[name].size * _LEAST_REUSE <= work
            )
        ]
        if not names or self.layout.size(inner) < 8:
            return None
        packed, before, after = self.transpose(names, inner, {})
        copied = sum(math.prod(copy.sizes.values()) for copy in [*before, *after])
        steps: list[Launch | Copy] = [*before, *self.steps, *after]
        groups = [Group([step], packed) for step in steps]
        return _Packed(inner, self.cycles(packed) + _CYCLES_TO_COPY * copied, groups)

    def most_tasks(self, inner: Subaxis, names: Collection[str]) -> int:
        """That may take tiles along a subaxis through all the steps, or 0 if tiles would not do."""
        most, layout = USUAL_TASKS, self.layout
        for step in self.steps:
            is_free = inner.axis in step.kernel.outer and not step.kernel.ragged
            if not (is_free and has_one_span(step.kernel, inner)):
                return 0
            for use in (use for use in step.uses if use.name in layout.active):
                if use.name in names and (inner.axis in use.moved or is_summed(use, layout)):
                    return 0
                if use.mode != "read" and not separates(use, layout.buffers[use.name], inner):
                    is_final = use.mode == "add" and len(self.steps) == 1
                    most = min(most, most_copies(step.kernel, use, layout, True) if is_final else 0)
        return most

    def in_tiles(self, inner: Subaxis, names: Sequence[str], length: int) -> Group | None:
        packed, before, after = self.transpose(names, inner, {inner: length})
        group = Group(
            [*before, *self.steps, *after], packed, {inner: length}, names, apart=(inner,)
        )
        group = replace(group, tasks=min(self.most_tasks(inner, names), group.count([inner])))
        is_native = all(copy.transposes for copy in [*before, *after])
        return group if names and group.tasks and is_native and group.scratch is not None else None

    def batch(self, inner: Subaxis, whole: Layout) -> Group | None:
        """A few members of a recurrence's batch at a time, so that none passes between cores."""
        serial = [step.kernel for step in self.steps if step.kernel.is_serial]
        lanes = max(choose_vectors(each, whole, self.machine, {})[0].lanes for each in serial)
        names = self.crossing(inner)
        parts = max(
            USUAL_TASKS, sum(whole.buffers[n].nbytes for n in names) / self.machine.core_bytes
        )
        group = self.in_tiles(inner, names, max(int(whole.size(inner) / parts / lanes), 1) * lanes)
        return group if group and group.tasks >= FEWEST_STRANDS else None

    def short_rows(self, inner: Subaxis) -> _Packed | None:
        """Of one kernel. Tensors that are not lists of short, dense rows stay as they lie."""
        layout, (step,), rows = self.layout, self.steps, self.layout.size(inner)
        lanes, columns = self.machine.lanes(layout.real), {}
        for use in (use for use in step.uses if use.name in self.crossing(inner)):
            buffer = layout.buffers[use.name]
            length = math.prod(layout.spanned(buffer).values()) // rows
            _, before, after = self.transpose([use.name], inner, {inner: rows})
            is_plain = buffer.dtype == layout.real and not is_summed(use, layout)
            is_plain &= not any(
                found.batch for each in before + after if (found := each.transposition({}))
            )
            is_dense = inner.axis not in use.moved and all(
                each.transposes for each in before + after
            )
            if is_plain and is_dense and 1 < length <= min(buffer.stride(inner), _LONGEST_ROW):
                columns[use.name] = length
        if rows < _FEWEST_ROWS or not columns:
            return None
        row_bytes = sum(n * layout.buffers[name].dtype.itemsize for name, n in columns.items())
        length = max(self.machine.near_bytes // (row_bytes * MOST_LANES), 1) * MOST_LANES
        if not (group := self.in_tiles(inner, [*columns], length)):
            return None
        vectors, cycles = choose_vectors(step.kernel, group.layout, self.machine, {})
        for name, n in columns.items():
            per_row = (
                _CYCLES_A_ROW[name in writes(step)] * math.ceil(n / lanes)
                + _CYCLES_A_COLUMN * n / lanes
            )
            cycles += rows * per_row * (name not in self.private)
        is_across = vectors.step(inner) > 1
        return (
            _Packed(inner, cycles * self.bias(max(columns.values())), [group])
            if is_across
            else None
        )

    def bias(self, columns: int) -> float:
        """The count of cycles misjudges short rows that are not packed, by measured factors."""
        if columns >= 4 and columns in shuffled_steps(self.machine):
            return 1 / 1.5  # each pass over a row shuffles it again
        *earlier, last = (nest[-1] for nest in self.steps[0].kernel.innermost)
        is_unhindered = not earlier and last.role != "map"  # nothing waits for the sum of a row
        is_unmasked = columns % self.machine.lanes(self.layout.real) == 0
        return (1.8 if is_unhindered else 1) * (1.45 if is_unmasked else 1)

    def one_long_row(self) -> _Packed | None:
        """Of a map in which no element depends on where it is."""
        layout, kernel = self.layout, self.steps[0].kernel
        nest = max(kernel.nests, key=len, default=())
        sizes = {s: n for s, n in layout.subaxes(loop.axis for loop in nest).items() if n > 1}
        is_map = all(
            each.role == "map" and not each.ragged and all(a.moves is None for a in each.accesses)
            for each in nest
        )
        if not is_map or len(nest) != len(kernel.nests) or kernel.reads_positions or len(sizes) < 2:
            return None
        *leading, rows, columns = sizes
        length, run = sizes[columns], sizes[rows] * sizes[columns]
        if length % MOST_LANES == 0 or length > _LONGEST_ROW or run < _SHORTEST_RUN:
            return None
        height = min(
            max(self.machine.near_bytes // 4 // length // MOST_LANES, 1) * MOST_LANES, sizes[rows]
        )
        tile, repeated, copies = {**dict.fromkeys(leading, 1), columns: height * length}, {}, []
        for use in (use for use in kernel.tensors if use.name in layout.active):
            old = layout.buffers[use.name]
            steps = old.stride(rows), old.stride(columns)
            if (steps == (0, 0) and use.mode == "read") or (
                steps == (length, 1) and not is_summed(use, layout)
            ):
                continue
            if use.mode != "read" or [*layout.spanned(old)] != [columns]:
                return None
            new = replace(
                old.with_strides({columns: 1}), array=f"packed {use.name}", size=tile[columns]
            )
            repeated[use.name] = replace(new, tiled=frozenset([columns]), shape=None)
            source = replace(old, strides={"tile": (0, old.stride(columns))})
            shape = {Subaxis("tile", 0): height, Subaxis("tile", 1): length}
            copies.append(
                Copy(source, replace(new, strides={"tile": (length, 1)}, shape=None), shape)
            )
        flat = layout.resized({rows: 1, columns: run}).with_buffers(repeated)
        vectors, cycles = choose_vectors(kernel, flat, self.machine, {})
        if not repeated or vectors.along != dict([columns]):
            return None
        lanes = self.machine.lanes(layout.real)
        straddling = (
            _CYCLES_TO_STRADDLE * len(nest[-1].accesses) * math.prod(sizes.values()) / lanes
        )
        group = Group(self.steps, flat, tile, apart=tuple(tile))
        group = replace(group, tasks=min(group.count(tile), USUAL_TASKS))
        groups = [*(Group([each], layout) for each in copies), group]
        return _Packed(columns, (cycles - straddling * bool(length % lanes)) / _LEAST_GAIN, groups)

    def best(self, ways: Iterator[_Packed | None]) -> _Packed | None:
        plain = self.cycles(self.layout)
        if plain < self.machine.variant_cycles:
            return None
        paying = (way for way in ways if way and way.cycles * _LEAST_GAIN < plain)
        return min(paying, key=lambda way: way.cycles, default=None)


def pack_call(
    steps: Sequence[Step], layout: Layout, machine: Machine, private: Collection[str]
) -> list[Group] | None:
    """All the kernels of a call on tensors that are packed once, if that pays.

    Sorts may lie between them, and are left out of the groups.
    """
    launches = [step for step in steps if isinstance(step, Launch)]
    sorts = [step for step in steps if isinstance(step, Sort)]
    packer = _Packer(launches, layout, machine, private, tensors_of(*sorts))
    if len(launches) + len(sorts) < len(steps) or (sorts and packer.is_serial):
        return None
    kernels = [step.kernel for step in launches]
    if not any(is_hampered(k, layout, choose_vectors(k, layout, machine, {})[0]) for k in kernels):
        return None
    subaxes = layout.subaxes(base_axis(axis) for each in kernels for axis in each.axes)
    if not (best := packer.best(map(packer.whole, subaxes))):
        return None
    batch = packer.is_serial and packer.batch(best.inner, best.groups[0].layout)
    return [batch] if batch else best.groups


def pack_kernel(step: Launch, layout: Layout, machine: Machine) -> list[Group] | None:
    """One kernel on many short rows, which it packs a tile at a time, if that pays."""
    packer = _Packer([step], layout, machine, layout.stashes)

    def ways() -> Iterator[_Packed | None]:
        if long_row := packer.one_long_row():
            yield long_row
        else:
            yield from map(packer.short_rows, layout.subaxes(step.kernel.outer))

    best = packer.best(ways()) if machine.holds_tiles else None
    return best and best.groups
