"""When a result may be written over an input: each element must be read before its place is."""

from __future__ import annotations

from operator import attrgetter

from .launch import Launch
from .layout import Layout
from .plan import Plan

_form = attrgetter("shape", "dtype", "strides")


def is_one_pass(plan: Plan) -> bool:
    """Whether it is one kernel that maps elements to elements."""
    return len(plan.steps) == 1 and all(
        isinstance(step, Launch) and not use.moved and use.mode in ("read", "write")
        and all(nest[-1].role == "map" for nest in step.kernel.nests)
        for step in plan.steps
        for use in step.uses
    )  # fmt: skip


def _only_use(name: str, plan: Plan) -> tuple[Launch, str] | None:
    """The one kernel that has a tensor, and its mode there, unless that looks elements up."""
    uses = [(step, use) for step in plan.steps for use in step.uses if use.name == name]
    if len(uses) != 1:
        return None
    ((step, use),) = uses
    return (step, use.mode) if isinstance(step, Launch) and not use.moved else None


def heir_of(name: str, plan: Plan, layout: Layout) -> str | None:
    """An output that is written only in the one place where this input is read, and after that."""
    if not (use := _only_use(name, plan)):
        return None
    step, source = use[0], layout.buffers[name]
    reads = [(nest, t) for nest in step.kernel.nests for t in nest[-1].touches if t.tensor == name]
    if len(reads) != 1:
        return None
    ((nest, read),) = reads
    if {loop.axis for loop in nest} != source.strides.keys():
        return None
    hosts = {temporary.host for temporary in plan.temporaries.values()}
    for touch in nest[-1].touches[nest[-1].touches.index(read) :]:
        later = touch.tensor
        is_plain = _only_use(later, plan) == (step, "write") and later not in hosts
        if is_plain and plan.wanted(later) and _form(layout.buffers[later]) == _form(source):
            return later
    return None
