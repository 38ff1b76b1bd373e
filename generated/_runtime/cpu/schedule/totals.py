# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""How a kernel's tasks build up a reduction or a scatter, in a fixed order and without drift."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ...spec.kernel import Use
from ...spec.plan import Launch
from .layout import Buffer, Layout, Subaxis
from .tasks import Division, Task, domain_of, is_summed, meeting_terms, separates
from .tiles import Scope

_USUAL_TERMS = 256  # a total of more terms than this is kept in float64
_MOST_TERMS = 1024  # and so is one in which this many could meet anywhere


@dataclass(frozen=True)
class Total:
    """Tasks write `buffer`. If that is not the result, its `copies` are combined at the end.

    There is one for each task along the subaxes in `split`, or for each task of a series.
    `most_repeats` is set if the ids that place the terms must not repeat more often than that.
    """

    buffer: Buffer
    sums: bool  # whether several terms meet in an element
    combiner: str | None
    copies: int
    split: tuple[Subaxis, ...]
    clearing: Literal["none", "before", "by task"]  # a task's own part is then in its cache
    most_repeats: float | None
    identity: float = 0  # what clearing fills it with

    def __str__(self) -> str:
        copies = f"in {self.copies} {self.buffer.dtype} copies" if self.combiner else "in place"
        return copies + f", cleared {self.clearing}" * (self.clearing != "none")


def _spread(step: Launch, use: Use, layout: Layout) -> int:
    """Over how many places the positions that move evenly deal out the terms, at least."""
    if ("step", 0) in zip(step.kernel.scalars, step.scalars, strict=True):
        return 1
    widest = dict.fromkeys(use.moved, 1)
    for _, access in step.kernel.accesses_of(use.name):
        for loop, axis in (access.moves or {}).items():
            if axis in widest:
                widest[axis] = max(widest[axis], layout.count([loop]))
    return math.prod(widest.values())


def owned(
    use: Use, buffer: Buffer, layout: Layout, division: Division, task: Task
) -> tuple[int, int, int]:
    """A task's first element of a result, how many it has, and how far they reach."""
    first, count, reach = 0, 1, 1
    for subaxis, size in layout.spanned(buffer).items():
        span, stride = range(size), buffer.stride(subaxis)
        if separates(use, buffer, subaxis):
            span = division.share(span, subaxis, task)
        first, count = first + span.start * stride, count * len(span)
        reach += (len(span) - 1) * stride
    return first, count, reach


def _identity(combiner: str, dtype: np.dtype[Any]) -> float:
    if combiner not in ("max", "min"):
        return 0
    ends = {"b": (False, True), "i": (-(2**63), 2**63 - 1)}.get(dtype.kind, (-math.inf, math.inf))
    return ends[combiner == "min"]


def total_of(step: Launch, use: Use, layout: Layout, division: Division, scope: Scope) -> Total:
    result, domain, sums = layout.buffers[use.name], domain_of(use, layout), is_summed(use, layout)
    split = tuple(each for each in division.chunks if not separates(use, result, each))
    copies = math.prod(map(division.parts, split))
    if not all(separates(use, result, each) for each in scope.apart):
        copies = scope.tasks
    cuts = {each.axis for box in scope.corners for each, span in box.items() if span.start}
    sums |= use.mode == "reduce" and not cuts.isdisjoint(use.over)
    terms, most_repeats = math.prod(domain.values()) / max(result.size, 1) / copies, None
    at_worst = meeting_terms(use, layout) / max(copies, _spread(step, use, layout))
    if use.combiner != "sum":
        terms = 1  # an extreme does not drift
    elif at_worst > _MOST_TERMS and terms <= _USUAL_TERMS:
        # Summing every scatter in float64 would triple the cost of an embedding's gradient.
        if use.ids and not scope.ids_repeat:
            ids = layout.buffers[use.ids]
            unseen = (
                n for s, n in domain.items() if not (separates(use, result, s) or ids.stride(s))
            )
            most_repeats = _MOST_TERMS / math.prod(unseen)
        else:
            terms = at_worst
    working = result.dtype
    if working.kind not in "ib" and (sums or copies > 1):
        working = np.dtype("float64" if sums and terms > _USUAL_TERMS else layout.real)
    if use.name not in layout.active:
        return Total(
            replace(result, dtype=working if sums else result.dtype),
            sums,
            None,
            1,
            (),
            "none",
            None,
        )
    buffer, combiner = result, None
    if copies > 1 or working != result.dtype:
        buffer = replace(result, array=f"parts of {use.name}", dtype=working, shape=None)
        combiner = use.combiner
    _, count, reach = owned(use, result, layout, division, next(division.tasks()))
    is_dense = result.size == math.prod(layout.spanned(result).values())
    is_stretch = not (scope.tile or step.kernel.thin_rows) and is_dense and 0 < count == reach
    identity = _identity(use.combiner, buffer.dtype)
    clearing: Literal["before", "by task"] = "by task" if is_stretch and not identity else "before"
    return Total(
        buffer,
        sums,
        combiner,
        copies,
        split,
        clearing if sums else "none",
        most_repeats,
        identity,
    )
