# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Let each thread take a few members of a recurrence's batch through all steps of a call.

Their turned tensors then lie in its scratch memory. None is allocated, or passes between cores.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..kernel import Kernel
from .division import USUAL_TASKS, has_one_span, is_bare, is_summed
from .launch import Launch
from .layout import Digit, Layout
from .series import CORE_BYTES, FEWEST_STRANDS, scratch_offsets
from .tiles import Group, Step
from .transposing import Turning
from .vectorize import choose_vectors


def _keeps_members_apart(kernel: Kernel, digit: Digit, layout: Layout) -> bool:
    """Whether each position along the digit is computed from its own part of the tensors."""
    uses = [use for use in kernel.tensors if use.name in layout.active]
    return (
        digit[0] in kernel.outer
        and has_one_span(kernel, digit)
        and all(digit[0] not in use.moved.split() for use in uses)
        and all(
            is_bare(use, layout.buffers[use.name], digit) and not is_summed(use, layout)
            for use in uses
            if use.mode != "read"
        )
    )


def batch_group(steps: Sequence[Step], turning: Turning, layout: Layout) -> Group | None:
    """All the steps with the copies around them, if they suit. Only then is the layout changed."""
    kernels, digit = [step.kernel for step in steps if isinstance(step, Launch)], turning.digit
    serial = [each for each in kernels if each.is_serial]
    if not serial or len(kernels) < len(steps):
        return None
    if not all(_keeps_members_apart(each, digit, layout) for each in kernels):
        return None
    whole, size = turning.trial(layout, {}), layout.sizes(digit[0])[digit[1]]
    lanes = max(choose_vectors(each, whole, {})[0].lanes for each in serial)
    held = sum(whole.buffers[name].nbytes for name in turning.names)
    parts = max(USUAL_TASKS, held / CORE_BYTES)
    tile = {digit: max(int(size / parts / lanes), 1) * lanes}
    group = Group([], tile, set(turning.names), apart=(digit,))
    is_shared = math.ceil(size / tile[digit]) >= FEWEST_STRANDS
    if not is_shared or scratch_offsets(group, turning.trial(layout, tile)) is None:
        return None
    before, after = turning.apply(layout, tile)
    group.steps = [*before, *steps, *after]
    return group
