# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Run some steps a slice of one axis at a time, where a temporary would be very large."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from ..spec.plan import Launch, Plan, Sort, Step, tensors_of, writes
from .kernel import Kernel, is_scatter
from .layout import Space, Tile, View


class Group(NamedTuple):
    """`own` are the temporaries that hold only a tile."""

    steps: Sequence[Step]
    tiles: Sequence[Tile] = ({},)
    own: frozenset[str] = frozenset()


def _can_slice(step: Step, axis: str, made: set[str], views: Mapping[str, View]) -> bool:
    results = (views[name] for name in writes(step))
    if not writes(step) or not all(v.strides.get(axis, [0])[0] for v in results if v.array):
        return False
    if isinstance(step, Launch):
        kernel = cast(Kernel, step.kernel)
        rows = (loop for loop in kernel.loops[: kernel.outer] if loop.thin_rows is None)
        return any(loop.axis == axis and loop.role == "map" for loop in rows) and not any(
            is_scatter(use) or use.mode == "add" or (use.name in made and axis in use.moved)
            for use in step.uses
        )
    return axis not in (getattr(step, "along", None), step.to if isinstance(step, Sort) else None)


def groups(plan: Plan, space: Space, views: Mapping[str, View], most_bytes: int) -> Iterator[Group]:
    for sweep, steps in plan.stretches():
        if sweep is None:
            yield from _tiled(steps, plan.private_to(steps), space, views, most_bytes)
        else:
            order = space.span(sweep.axis)[:: -1 if sweep.backwards else 1]
            tiles = [{sweep.axis: range(at, at + 1)} for at in order]
            yield Group(steps, tiles, frozenset(plan.of_one_step(sweep, steps)))


def _tiled(
    steps: Sequence[Step],
    private: set[str],
    space: Space,
    views: Mapping[str, View],
    most_bytes: int,
) -> Iterator[Group]:
    lives = {
        name: [number for number, step in enumerate(steps) if name in tensors_of(step)]
        for name in private
        if views[name].array and views[name].nbytes > most_bytes
    }
    start = 0
    while start < len(steps):
        stop, own = start + 1, set[str]()
        while new := {n for n, life in lives.items() if life and start <= life[0] < stop} - own:
            own |= new
            stop = max(stop, *(lives[name][-1] + 1 for name in new))
        run, start = steps[start:stop], stop
        usable = [
            axis
            for axis in (views[min(own)].strides if own else ())
            if len(space.sizes(axis)) == 1
            and all(_can_slice(step, axis, writes(*run), views) for step in run)
        ]
        if not usable:
            yield Group(run)
            continue
        axis = max(usable, key=lambda each: len(space.span(each)))
        span, largest = space.span(axis), max(views[name].nbytes for name in own)
        length = math.ceil(len(span) / math.ceil(largest / most_bytes))
        yield Group(run, [{axis: span[at : at + length]} for at in span[::length]], frozenset(own))
