"""Give a plan's temporaries their memory, and turn its steps into actions."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from .actions import Action
from .batches import batch_group
from .contraction import Contract
from .launch import Launch
from .layout import Layout
from .plan import Plan
from .series import series_actions
from .tiles import Step
from .tiling import groups
from .transposing import Roles, Turning, best_turning
from .windows import repeats_source


def _borrows(plan: Plan, layout: Layout, name: str, dtype: np.dtype[np.generic]) -> bool:
    """Put a temporary in the memory of its host, if this call has that."""
    temporary = plan.temporaries[name]
    if temporary.host not in layout.active or not temporary.needed:
        return False
    if [use.mode for step in plan.steps for use in step.uses if use.name == name] == ["update"]:
        layout.stashes.add(name)
    host = layout.buffers[temporary.host]
    if host.dtype != dtype or host.size != math.prod(layout.digits(temporary.axes).values()):
        return False
    layout.buffers[name] = replace(host, strides={a: host.strides[a] for a in temporary.axes})
    return True


def _filler(steps: list[Step], name: str) -> Step | None:
    """The step that writes this tensor and no other."""
    return next((s for s in steps if [u.name for u in s.uses if u.mode != "read"] == [name]), None)


def _place_temporaries(plan: Plan, layout: Layout) -> tuple[dict[str, int], list[Step]]:
    """The size of each that has memory of its own, and the steps that are still needed."""
    sizes, steps = {}, list(plan.steps)
    for name, temporary in plan.temporaries.items():
        dtype = np.dtype({float: layout.real, int: "int64", bool: "bool"}[temporary.dtype])
        if _borrows(plan, layout, name, dtype):
            continue
        layout.buffers[name] = buffer = layout.dense(temporary.axes, dtype, {})
        window = plan.windows.get(name)
        if not temporary.needed:
            layout.release(buffer)
        elif window and repeats_source(window, buffer, layout) and (copier := _filler(steps, name)):
            layout.release(buffer)
            buffer.slot = layout.buffers[window.source].slot
            steps.remove(copier)
        else:
            sizes[name] = buffer.size
    return sizes, steps


def _turning(plan: Plan, layout: Layout, steps: list[Step], own: Collection[str]) -> Turning | None:
    """`own` are the temporaries with memory of their own."""
    if any(isinstance(step, Contract) for step in steps):
        return None
    kernels = [step.kernel for step in steps if isinstance(step, Launch)]
    written = {use.name for each in kernels for use in each.tensors if use.mode != "read"}
    roles = Roles(plan.needed - set(plan.outputs), plan.temporaries.keys() - own, written)
    return best_turning(kernels, layout, roles)


def place_steps(plan: Plan, layout: Layout) -> list[Action]:
    # Beside operands in half precision, a temporary of their size already dwarfs them.
    operand_size = max(each.size * (each.dtype.itemsize > 2) for each in layout.buffers.values())
    sizes, steps = _place_temporaries(plan, layout)
    turning = _turning(plan, layout, steps, sizes)
    if turning and (batch := batch_group(steps, turning, layout)):
        return series_actions(batch, layout)
    before, after = turning.apply(layout, {}) if turning else ([], [])
    actions = [job for copy in before for job in copy.jobs(layout, {})]
    for group in groups(steps, sizes, operand_size, layout, plan.triangle):
        group.shrink_locals(layout)
        actions += series_actions(group, layout) if group.apart else group.actions(layout)
    return actions + [job for copy in after for job in copy.jobs(layout, {})]
