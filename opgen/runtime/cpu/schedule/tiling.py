"""Bound the temporaries that dwarf the operands, such as window buffers, by working in tiles."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...spec.kernel import Use
from ...spec.plan import (
    Contract,
    Launch,
    Search,
    Sort,
    Step,
    Triangle,
    reads,
    tensors_of,
    writes,
)
from ..machine import Machine
from .layout import Buffer, Layout, Sizes, Subaxis
from .ordering import independent_subaxes, schedule_sort
from .products import schedule_product
from .tasks import MOST_TASKS, USUAL_TASKS, most_copies, separates
from .tiles import FEWEST_STRANDS, RESERVED_BYTES, Group, Scope
from .vectors import choose_vectors

_THINNEST_SIDE, _LARGEST_OPERAND = 32, 2**18
_STRIPS, _THINNEST_STRIP = 4, 64  # of a triangle; thinner ones would slow products down
_WIDEST_MULTIPLE = 32
_COPIED_ELEMENTS = 2**21  # or else more tasks would make memory grow as fast as the work
_TILES_A_TASK = 64  # for about a hundredth of a second, so that Ctrl-C is heard


def tileable(step: Step, layout: Layout, splits_totals: bool) -> Sizes:
    if isinstance(step, Contract):
        return layout.subaxes(
            axis for use in step.uses for axis in layout.buffers[use.name].strides
        )
    if isinstance(step, Sort | Search):
        return independent_subaxes(step, layout)
    if not isinstance(step, Launch):
        return {}
    totals = (use for use in step.uses if use.mode == "reduce")
    whole = (use for use in totals if not splits_totals or use.combiner == "prod")
    fixed = step.kernel.thin_rows.union(*(use.over for use in whole))
    return layout.subaxes(axis for axis in step.kernel.outer if axis not in fixed)


def _depends(step: Step, *earlier: Step) -> bool:
    return bool(tensors_of(step) & writes(*earlier) or writes(step) & tensors_of(*earlier))


def _joined_to_first(steps: Sequence[Step], large: set[str]) -> tuple[list[Step], list[Step]]:
    """The steps that must share the first one's tiles, and those among them that can go before."""
    joined, earlier, shared = [steps[0]], list[Step](), set[str]()
    while shared != (touched := large & tensors_of(*joined)):
        joined, earlier, shared = [steps[0]], [], touched
        last = max(number for number, step in enumerate(steps) if tensors_of(step) & shared)
        for step in steps[1 : last + 1]:
            (joined if tensors_of(step) & shared or _depends(step, *joined) else earlier).append(
                step
            )
    return joined, earlier


class _Tiler:
    def __init__(self, layout: Layout, machine: Machine, triangle: Triangle | None) -> None:
        self.layout, self.machine, self.triangle = layout, machine, triangle

    def cheapest_cuts(self, steps: list[Step], buffer: Buffer) -> list[Subaxis]:
        """A buffer's subaxes, in the order in which cutting them harms matrix products least."""
        sizes = self.layout.subaxes(buffer.strides)
        products = [step for step in steps if isinstance(step, Contract)]
        operands = [self.layout.buffers[use.name] for step in products for use in step.uses]
        # Tiles along a summed subaxis each add to the whole result, which costs if that is large.
        bulky = [each for each in operands[2::3] if each.size > self.machine.shared_elements / 4]
        roles = {cut: [bool(each.stride(cut)) for each in operands] for cut in sizes}

        def harm(cut: Subaxis) -> tuple[bool, bool, int]:
            is_batch = all(roles[cut]) or cut.axis == next(iter(buffer.strides))
            side = math.prod(size for other, size in sizes.items() if roles[other] == roles[cut])
            return (
                any(not each.stride(cut) for each in bulky),
                not is_batch,
                0 if is_batch else -side,
            )

        return sorted(sizes, key=harm)

    def can_cut(self, steps: list[Step], cut: Subaxis, splits_totals: bool = False) -> bool:
        """Whether each tile has all that its steps pass to each other."""
        passed = (writes(*steps) & reads(*steps) | self.layout.stashes) & self.layout.active
        return all(cut in tileable(step, self.layout, splits_totals) for step in steps) and all(
            separates(use, self.layout.buffers[use.name], cut)
            and not (use.mode == "add" and use.over)  # its terms are combined after the last tile
            for step in steps
            for use in step.uses
            if use.name in passed
        )

    def lanes_along(self, steps: list[Step], cut: Subaxis) -> int:
        """The length that a tile must be a multiple of, where no product has a say."""
        kernels = [step.kernel for step in steps if isinstance(step, Launch)]
        kernels = [each for each in kernels if each.is_serial or len(kernels) == len(steps)]
        vectors = (choose_vectors(each, self.layout, self.machine, {})[0] for each in kernels)
        return min(max((each.step(cut) for each in vectors), default=1), _WIDEST_MULTIPLE)

    def tile_for(
        self, steps: list[Step], local: set[str], elements: int, splits_totals: bool = False
    ) -> dict[Subaxis, int]:
        largest = max(
            map(self.layout.buffers.__getitem__, sorted(local)), key=lambda each: each.size
        )
        tile: dict[Subaxis, int] = {}
        excess = largest.size / elements
        for cut in self.cheapest_cuts(steps, largest):
            size = self.layout.size(cut)
            if excess > 1 and size > 1 and self.can_cut(steps, cut, splits_totals):
                multiple = self.lanes_along(steps, cut)
                length = math.ceil(size / min(size, math.ceil(excess)) / multiple) * multiple
                if length < size:
                    tile[cut], excess = length, excess * length / size
                    if length > multiple or excess <= 2:
                        break
        return tile

    def strips(self, steps: list[Step], local: set[str], tile: Sizes) -> Sizes:
        """The rows of a strip that stops at the diagonal, if nothing is then left unwritten."""
        if not (self.triangle and tile):
            return {}
        layout, (row, column) = self.layout, (Subaxis(axis, 0) for axis in self.triangle[:2])
        if (
            len(layout.subaxes(self.triangle[:2])) > 2
            or column in tile
            or not self.can_cut(steps, row)
        ):
            return {}
        for use in (use for step in steps for use in step.uses if use.mode != "read"):
            axes = layout.buffers[use.name].strides
            is_total = use.mode == "add" and row.axis not in axes
            if column.axis in axes and use.name in layout.active - local and not is_total:
                return {}
        rows = layout.size(row)
        height = min(max(math.ceil(rows / _STRIPS), _THINNEST_STRIP), tile.get(row, rows))
        return {row: height} if height < rows else {}

    def group(self, steps: list[Step], local: set[str], tile: Sizes) -> Group:
        strips, layout = self.strips(steps, local, tile), self.layout
        tile = {**tile, **strips}
        shrunk = {name: layout.shrunk(name, tile) for name in sorted(local)}
        return Group(
            steps, layout.with_buffers(shrunk), tile, [*shrunk], self.triangle if strips else None
        )

    def suits_series(self, step: Step, group: Group) -> bool:
        if isinstance(step, Sort):
            scope = Scope([*group.corners.values()], tasks=group.tasks)
            sort = schedule_sort(step, group.layout, self.machine, scope)
            return sort.scratch_bytes <= RESERVED_BYTES
        return not isinstance(step, Contract) or self.is_efficient(step, group)

    def is_efficient(self, step: Contract, group: Group) -> bool:
        """Whether a tile's product is our own, not thin, and has operands that stay cached."""
        tiled = schedule_product(step, group.layout, self.machine, [*group.corners.values()])
        if not tiled.is_own or (tiled.remainder and step.result in group.local):
            return False
        whole = schedule_product(step, self.layout, self.machine, [{}])
        sides, uncut = (
            sorted(dim.size for dim in each.tiles[0][0][-3:]) for each in (tiled, whole)
        )
        return sides[0] >= min(uncut[0], _THINNEST_SIDE) and sides[1] * sides[2] <= _LARGEST_OPERAND

    def best_tile(self, steps: list[Step], local: set[str], elements: int) -> Sizes:
        """It cuts an axis that is reduced only if the tile is far too large or thin without."""

        def excess(tile: Sizes) -> tuple[int, bool]:
            largest = max(self.layout.shrunk(name, tile).size for name in local)
            is_thin = any(1 < n == self.lanes_along(steps, cut) for cut, n in tile.items())
            return largest // (2 * elements), is_thin

        ways = (self.tile_for(steps, local, elements, splits) for splits in (False, True))
        return min(ways, key=excess)

    def affordable_copies(self, group: Group, results: list[Use]) -> int:
        """How many tasks may each have a copy of the results that several tiles add to."""
        buffers = self.layout.buffers
        shared = [
            (step.kernel, use)
            for step in group.steps
            if isinstance(step, Launch)
            for use in step.uses
            if use in results
            if not all(separates(use, buffers[use.name], cut) for cut in group.tile)
        ]
        if not shared:
            return 0
        held = sum(buffers[use.name].size for _, use in shared)
        by_work = min(most_copies(*each, self.layout, False) for each in shared)
        return min(by_work, max(USUAL_TASKS // 2, _COPIED_ELEMENTS // max(held, 1)))

    def series(self, pending: list[Step], large: set[str]) -> Group | None:
        """The first steps in tiles for one core each, if there are enough of those."""
        (steps, earlier), layout = _joined_to_first(pending, large), self.layout
        local = large & tensors_of(*steps)
        is_plain = not any(isinstance(step, Contract | Sort) for step in steps)
        held = sum(layout.buffers[name].size for name in local)
        if held <= self.machine.shared_elements * is_plain:
            return None
        elements = self.machine.core_bytes // np.dtype(layout.real).itemsize
        tile = (self.best_tile if is_plain else self.tile_for)(steps, local, elements)
        # The kernels that finish a result may as well do so while it is in the cache.
        for step in () if earlier else pending[len(steps) :]:
            follows = (
                isinstance(step, Launch) and _depends(step, *steps) and not tensors_of(step) & large
            )
            if not (follows and all(self.can_cut([*steps, step], cut) for cut in tile)):
                break
            steps.append(step)
        group = self.group(steps, local, tile)
        results = writes(*steps) & layout.active - local
        uses = [
            use for step in steps for use in step.uses if use.name in results and use.mode != "read"
        ]
        apart = tuple(
            c for c in group.tile if all(separates(u, layout.buffers[u.name], c) for u in uses)
        )
        wanted = min(max(USUAL_TASKS, group.count(group.tile) // _TILES_A_TASK), MOST_TASKS)
        if is_plain and group.count(apart) < wanted:
            # Tiles that add to the same results go to different tasks too, with a copy for each.
            most = self.affordable_copies(group, uses)
            if most > group.count(apart):
                apart, wanted = tuple(group.tile), min(wanted, most)
        group = replace(group, apart=apart, tasks=min(group.count(apart), wanted))
        is_shared = group.tasks >= FEWEST_STRANDS and group.scratch is not None
        return group if is_shared and all(self.suits_series(s, group) for s in steps) else None

    def first_group(
        self, pending: list[Step], sizes: dict[str, int], operand: Buffer
    ) -> Group | None:
        """The best way to tile the first step. Other steps may lie between those of the group."""
        elements, least = self.machine.shared_elements, 2 * operand.size
        if operand.dtype.itemsize == 2:  # beside half precision, any temporary is twice as large
            elements, least = elements // 4, 0
        large = {name for name, size in sizes.items() if size > max(elements, least)}
        for limit in sorted(
            {size for size in sizes.values() if size > self.machine.core_bytes // 2}
        ):
            bulky = {name for name, size in sizes.items() if size >= limit}
            if bulky >= large and (group := self.series(pending, bulky)):
                return group
        steps, _ = _joined_to_first(pending, large)
        local = large & tensors_of(*steps)
        if not local:
            return None
        tile, layout = self.best_tile(steps, local, elements), self.layout
        if operand.dtype.itemsize > 2:
            # Each tile passes over the uncut operands of a product again, which must not dwarf it.
            factors = tensors_of(*(step for step in steps if isinstance(step, Contract))) - local
            wholes = [(layout.shrunk(n, {}).size, layout.shrunk(n, tile).size) for n in factors]
            if (reread := max((n for n, cut in wholes if n == cut), default=0)) > elements:
                tile = self.best_tile(steps, local, reread)
        return self.group(steps, local, tile) if tile else None


def groups(
    steps: Sequence[Step],
    own: set[str],
    layout: Layout,
    machine: Machine,
    triangle: Triangle | None,
) -> Iterator[Group]:
    """The steps in an order to run them in. `own` are the temporaries with memory of their own."""
    tiler, pending, postponed = _Tiler(layout, machine, triangle), list(steps), []
    sizes = {name: layout.buffers[name].size for name in own}
    operand = max(
        (b for name, b in layout.buffers.items() if name not in own and b.array),
        key=lambda b: b.nbytes,
    )
    while pending:
        group = tiler.first_group(pending, sizes, operand)
        joined = [step for step in pending if group and step in group.steps]
        reach = pending[: pending.index(joined[-1])] if joined else []
        earlier = [step for step in reach if step not in joined]
        if earlier and pending[0] not in postponed:
            postponed.append(pending[0])
            pending = earlier + [step for step in pending if step not in earlier]
            continue
        if earlier or not group:
            group, joined = Group(pending[:1], layout), pending[:1]
        yield group
        pending = pending[len(joined) :]
        # What a step has written whole cannot shrink to a tile any more.
        sizes = {name: size for name, size in sizes.items() if name not in tensors_of(*joined)}
