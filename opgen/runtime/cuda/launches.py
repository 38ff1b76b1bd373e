"""Turn one kernel into launches, with those that prepare and finish its sums."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..spec.kernel import Use
from .frames import Launch, Precision, launch_of
from .kernel import Kernel, Loop, is_scatter
from .layout import WORD, Dim, Space, View, flat, regrouped, stored_as
from .schedule import KernelSchedule, schedule_kernel

ROUTINES = '#include "routines.cuh"'
ALL, OVER_ROWS = (Loop("all"),), (Loop("kept"), Loop("kept combined", "reduce"))
_COPY = Kernel(
    ROUTINES, "copy", (Use(""), Use("", "write")), ("all",) * 2, (Loop("all", packed=True),), 1
)
_MOST_TERM_BITS = 35  # no one target gets more terms
_SINGLE_BITS = 34  # with so many, one word holds a float32 sum well enough


@cache
def _fold(how: str) -> Kernel:
    uses = Use(""), Use("", "reduce", combiner=how)
    return Kernel(ROUTINES, "fold", uses, ("kept combined", "kept"), OVER_ROWS, 2, combiner=how)


@cache
def _settle(how: str) -> Kernel:
    return Kernel(
        ROUTINES, "settle", (Use(""), Use("", "write")), ("all",) * 2, ALL, 1, combiner=how
    )


class Launches:
    """Those of one call so far, and the `workspace` that they need: each array's type and size."""

    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self.all: list[Launch] = []
        self.workspace: dict[str, tuple[np.dtype[Any], int]] = {}

    def reserve(self, view: View) -> View:
        """Arrays of one name share their memory, so they must be used one after another."""
        assert view.array is not None
        dtype, nbytes = self.workspace.get(view.array, (view.dtype, 0))
        narrowest = min(dtype, view.dtype, key=lambda each: each.itemsize)
        self.workspace[view.array] = narrowest, max(nbytes, view.nbytes)
        return view

    def add(
        self,
        schedule: KernelSchedule,
        space: Space,
        views: Sequence[View],
        scalars: Sequence[Any] = (),
        **options: Any,
    ) -> None:
        self.all.append(launch_of(schedule, space, views, scalars, self.precision, **options))

    def schedule(self, kernel: Kernel, space: Space, views: Sequence[View]) -> KernelSchedule:
        return schedule_kernel(kernel, space, views, self.precision.pack)

    def run(
        self, kernel: Kernel, space: Space, given: Sequence[View], scalars: Sequence[Any] = ()
    ) -> None:
        schedule, views = self.schedule(kernel, space, given), [*given]
        tallies: list[tuple[int, ...]] = [()] * len(views)
        for number, (use, view) in enumerate(zip(kernel.tensors, given, strict=True)):
            name = f"{use.mode} {len(self.workspace) if kernel.name == 'fold' else number}"
            if is_scatter(use):
                views[number], tallies[number] = self._tally(name, use, view, space)
            elif use.mode == "add" and view.array:
                views[number] = self._unfolded(name, use, view, space)
            elif use.mode == "reduce" and view.array and schedule.parts > 1:
                views[number] = self.partials(name, view, space, schedule.parts)
        is_measured = any(len(each) > 2 and each[2] > 1 for each in tallies)
        if any(loop.only_sums for loop in kernel.loops):
            totals = View(None, float, np.dtype(float), size=schedule.blocks * schedule.threads)
            is_measured = schedule.parts > 1
            scalars = [
                *scalars,
                self.reserve(replace(totals, array="carries")) if is_measured else totals,
            ]
        for second_pass in [False] * is_measured + [True]:
            self.add(schedule, space, views, scalars, tallies=tallies, second_pass=second_pass)
        for use, view, target, tally in zip(kernel.tensors, views, given, tallies, strict=True):
            if target.array and tally and target.size:
                settle, row = _settle(use.combiner), Space({"all": (target.size,)})
                pair = [flat(view), flat(target)]
                self.add(self.schedule(settle, row, pair), row, pair, tallies=[tally, ()])
            elif view.array != target.array and not tally:
                self.fold(
                    use.combiner, view, target, space, schedule.parts if view.part_stride else 1
                )

    def _tally(
        self, name: str, use: Use, target: View, space: Space
    ) -> tuple[View, tuple[int, ...]]:
        """The words that stand for a scatter's target, as `include/scatters.cuh` has them."""
        bits = 62 - min((use.times * space.count(use.over)).bit_length(), _MOST_TERM_BITS)
        count = 1
        if use.combiner == "sum" and target.kind is float:
            count = 2 if self.precision.real.itemsize == 4 and bits >= _SINGLE_BITS else 3
        words = replace(target, array=target.array and name, dtype=WORD, size=count * target.size)
        if words.array:
            self.clear(self.reserve(replace(words, kind=int)))
        return words, (target.size, bits, count)

    def _unfolded(self, name: str, use: Use, target: View, space: Space) -> View:
        """A place for each term, if several fall on one element of an output that was broadcast."""
        view = target
        if space.count(target.strides) != target.size:
            dtype = stored_as(target.kind, self.precision.real)
            view = self.reserve(space.dense(name, target.kind, dtype, target.strides))
        if use.skips:
            self.clear(view)
        return view

    def partials(self, name: str, target: View, space: Space, parts: int) -> View:
        dtype = np.dtype(float) if target.kind is float else stored_as(target.kind, WORD)
        one = space.dense(name, target.kind, dtype, target.strides)
        return self.reserve(replace(one, size=one.size * parts, part_stride=max(one.size, 1)))

    def fold(self, how: str, source: View, target: View, space: Space, parts: int = 1) -> None:
        """Combine the parts of `source`, and its subaxes along which `target` does not move."""
        dims = [*space.dims(target.strides, [source, target]), Dim(parts, (source.part_stride, 0))]
        groups: Mapping[str, list[Dim]] = {
            "kept": [dim for dim in dims if dim.strides[1]],
            "combined": [dim for dim in dims if not dim.strides[1]],
        }
        pair = [replace(space.at_corner(each), part_stride=0) for each in (source, target)]
        own, (terms, totals) = regrouped(pair, groups)
        self.run(
            _fold(how), own, [terms, replace(totals, strides={"kept": totals.strides["kept"]})]
        )

    def copy(self, source: View, target: View) -> None:
        """Between dense views."""
        if target.size:
            self.run(_COPY, Space({"all": (target.size,)}), [flat(source), flat(target)])

    def clear(self, target: View) -> None:
        self.copy(replace(target, array=None, fill=0), target)
