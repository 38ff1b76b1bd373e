"""Bound the temporaries that dwarf the operands, such as window buffers, by working in tiles."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from .blocking import suits
from .contraction import Contract
from .division import is_bare
from .layout import Buffer, Digit, Layout
from .series import CORE_BYTES, FEWEST_STRANDS, scratch_offsets
from .tiles import Grid, Group, Step, Triangle

_TILE_ELEMENTS = 2**20  # for all threads together
_THINNEST_SIDE, _LARGEST_OPERAND = 32, 2**18
_STRIPS, _THINNEST_STRIP = 4, 64  # of a triangle; thinner ones would slow products down


def _names(step: Step, writes: bool | None = None) -> set[str]:
    return {use.name for use in step.uses if writes is None or writes == (use.mode != "read")}


def _cheapest_cuts(steps: list[Step], buffer: Buffer, layout: Layout) -> list[tuple[Digit, int]]:
    """A buffer's digits, in the order in which cutting them harms matrix products least."""
    digits = layout.digits(buffer.strides)
    products = [step for step in steps if isinstance(step, Contract)]
    operands = [layout.buffers[use.name] for step in products for use in step.uses]
    # Tiles along a summed digit each add to the whole result, which costs if that is large.
    bulky = [result for result in operands[2::3] if result.size > _TILE_ELEMENTS / 4]
    roles = {digit: [bool(each.stride(digit)) for each in operands] for digit in digits}

    def harm(digit: Digit) -> tuple[bool, bool, int]:
        is_batch = all(roles[digit]) or digit[0] == next(iter(buffer.strides))
        side = math.prod(size for other, size in digits.items() if roles[other] == roles[digit])
        return any(not each.stride(digit) for each in bulky), not is_batch, 0 if is_batch else -side

    return [(digit, digits[digit]) for digit in sorted(digits, key=harm)]


def _can_cut(steps: list[Step], digit: Digit, layout: Layout) -> bool:
    """Whether each tile has all that its steps pass to each other."""
    written = set().union(*(_names(step, True) for step in steps)) & layout.active
    passed = written & set().union(*(_names(step, False) for step in steps))
    return all(digit in step.tileable(layout) for step in steps) and all(
        layout.buffers[use.name].stride(digit)
        and digit[0] not in use.moved.split()
        and not (use.mode == "add" and use.over)  # its terms are combined only after the last tile
        for step in steps
        for use in step.uses
        if use.name in passed
    )


def _tile_for(
    steps: list[Step], large: set[str], layout: Layout, elements: int
) -> dict[Digit, int]:
    largest = layout.buffers[max(sorted(large), key=lambda name: layout.buffers[name].size)]
    tile: dict[Digit, int] = {}
    excess = largest.size / elements
    for digit, size in _cheapest_cuts(steps, largest, layout):
        if excess > 1 and size > 1 and _can_cut(steps, digit, layout):
            tile[digit] = math.ceil(size / min(size, math.ceil(excess)))
            excess *= tile[digit] / size
            if tile[digit] > 1:
                break
    return tile


def _in_strips(group: Group, triangle: Triangle, layout: Layout) -> Group:
    """Cut the rows into strips that stop at the diagonal, if nothing is then left unwritten."""
    row, column, _ = triangle
    (rows, *more), columns = layout.sizes(row[0]), layout.sizes(column[0])
    if more or columns[1:] or column in group.tile or not _can_cut(group.steps, row, layout):
        return group
    for use in (use for step in group.steps for use in step.uses if use.mode != "read"):
        axes = layout.buffers[use.name].strides
        is_total = use.mode == "add" and row[0] not in axes
        if column[0] in axes and use.name in layout.active - group.local and not is_total:
            return group
    height = min(max(math.ceil(rows / _STRIPS), _THINNEST_STRIP), group.tile.get(row, rows))
    return (
        Group(group.steps, group.tile | {row: height}, group.local, triangle)
        if height < rows
        else group
    )


def _depends(step: Step, earlier: Step) -> bool:
    return bool(_names(step) & _names(earlier, True) or _names(step, True) & _names(earlier))


def _joined_to_first(steps: list[Step], large: set[str]) -> tuple[list[Step], list[Step]]:
    """The steps that must share the first one's tiles, and those among them that can go before."""
    joined, earlier, shared = steps[:1], list[Step](), set[str]()
    while shared != (touched := large & set().union(*map(_names, joined))):
        joined, earlier, shared = steps[:1], [], touched
        last = max(number for number, step in enumerate(steps) if _names(step) & shared)
        for step in steps[1 : last + 1]:
            is_tied = _names(step) & shared or any(_depends(step, each) for each in joined)
            (joined if is_tied else earlier).append(step)
    return joined, earlier


def _is_efficient(group: Group, layout: Layout) -> bool:
    """Whether a tile's products are our own, not thin, and have operands that stay in the cache."""
    trial, tiles = layout.trial(), Grid(group, layout).corners
    group.shrink_locals(trial)
    for step in (step for step in group.steps if isinstance(step, Contract)):
        products = step.products(trial, tiles)
        if not products or not suits(products):
            return False
        if step.result in group.local and step.would_drift(trial, tiles[0]):
            return False
        (whole,) = step.products(layout, [{}])
        sides, uncut = (sorted(dim.size for dim in each[-3:]) for each in (products[0], whole))
        if sides[0] < min(uncut[0], _THINNEST_SIDE) or sides[1] * sides[2] > _LARGEST_OPERAND:
            return False
    return scratch_offsets(group, trial) is not None


def _in_series(
    pending: list[Step], large: set[str], layout: Layout, triangle: Triangle | None
) -> Group | None:
    """The first steps in tiles for one core each, if they have products and enough such tiles."""
    steps, earlier = _joined_to_first(pending, large)
    local = large & set().union(*map(_names, steps))
    if not _names(pending[0]) & large or not any(isinstance(step, Contract) for step in steps):
        return None
    tile = _tile_for(steps, local, layout, CORE_BYTES // np.dtype(layout.real).itemsize)
    # The kernels that finish a result may as well do so while it is in the cache.
    for step in () if earlier else pending[len(steps) :]:
        follows = any(_depends(step, each) for each in steps) and not isinstance(step, Contract)
        if (
            not follows
            or _names(step) & large
            or not all(_can_cut([*steps, step], d, layout) for d in tile)
        ):
            break
        steps.append(step)
    group = Group(steps, tile, local)
    group = _in_strips(group, triangle, layout) if triangle and tile else group
    shared = layout.active - local
    writes = [
        use for step in steps for use in step.uses if use.mode != "read" and use.name in shared
    ]
    counts = Grid(group, layout).counts
    group.apart = tuple(
        d for d in counts if all(is_bare(u, layout.buffers[u.name], d) for u in writes)
    )
    is_shared = math.prod(map(counts.__getitem__, group.apart)) >= FEWEST_STRANDS
    return group if is_shared and _is_efficient(group, layout) else None


def _first_group(
    pending: list[Step],
    sizes: Mapping[str, int],
    large: set[str],
    layout: Layout,
    triangle: Triangle | None,
) -> Group | None:
    """The best way to tile the first step. Other steps may lie between those of the group."""
    for least in sorted({size for size in sizes.values() if size > CORE_BYTES // 2}):
        bulky = {name for name, size in sizes.items() if size >= least}
        if bulky >= large and (group := _in_series(pending, bulky, layout, triangle)):
            return group
    steps, _ = _joined_to_first(pending, large)
    local = large & set().union(*map(_names, steps))
    if not (
        _names(pending[0]) & large and (tile := _tile_for(steps, local, layout, _TILE_ELEMENTS))
    ):
        return None
    group = Group(steps, tile, local)
    return _in_strips(group, triangle, layout) if triangle else group


def groups(
    steps: list[Step],
    temporaries: Mapping[str, int],
    operand_size: int,
    layout: Layout,
    triangle: Triangle | None,
) -> Iterator[Group]:
    """The steps in an order to run them in. `temporaries` gives the size of each."""
    pending, postponed, sizes = list(steps), [], dict(temporaries)
    while pending:
        large = {n for n, size in sizes.items() if size > max(_TILE_ELEMENTS, 2 * operand_size)}
        group = _first_group(pending, sizes, large, layout, triangle)
        reach = pending[: pending.index(group.steps[-1])] if group else []
        earlier = [step for step in reach if group and step not in group.steps]
        if earlier and pending[0] not in postponed:
            postponed.append(pending[0])
            pending = earlier + [step for step in pending if step not in earlier]
            continue
        group = group if group and not earlier else Group(pending[:1], {}, set())
        yield group
        pending = pending[len(group.steps) :]
        # What a step has written whole cannot shrink to a tile any more.
        touched = set().union(*map(_names, group.steps))
        sizes = {name: size for name, size in sizes.items() if name not in touched}
