"""The forms of an operator among which a call on the CPU chooses by its sizes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from opgen.codegen.cpu.direct import Reuse, reuse_of, without_thin_products
from opgen.codegen.cpu.leaders import with_leaders, with_whole_rows
from opgen.ir.nodes import walk
from opgen.ir.operator import Operator
from opgen.lowering.loops import has_whole_rows
from opgen.lowering.lower import lower
from opgen.lowering.steps import Lowered, NestStep, ProductStep
from opgen.lowering.triangles import HiddenTriangle, find_triangle


@dataclass(frozen=True)
class Forms:
    """`split` has a kernel for each reduction, for calls with too few rows to share among threads.

    `direct` copies no windows out, for calls in which there is little `reuse` of them.
    """

    fused: Lowered
    split: Lowered | None
    direct: Lowered | None
    reuse: Reuse | None
    triangle: HiddenTriangle | None


def forms_of(op: Operator) -> Forms:
    fused = lower(op)
    roots, nodes = fused.roots, list(walk(fused.roots))
    if any(map(has_whole_rows, fused.nests)) and any(node.calls("reaches") for node in nodes):
        fused = lower(op, with_leaders)
        steps = [
            replace(step, nest=with_whole_rows(step.nest)) if isinstance(step, NestStep) else step
            for step in fused.steps
        ]
        fused = replace(fused, steps=steps)
    reuse = reuse_of(nodes)
    return Forms(
        fused,
        lower(op, splits_reductions=True) if any(map(has_whole_rows, fused.nests)) else None,
        reuse and lower(op, partial(without_thin_products, reuse.along)),
        reuse,
        find_triangle(roots) if any(isinstance(s, ProductStep) for s in fused.steps) else None,
    )
