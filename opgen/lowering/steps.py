"""What lowering gives: a list of kernels, matrix products and checks, with storage between."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from opgen.ir.nodes import Names, Node
from opgen.ir.operator import IndexCheck
from opgen.lowering.indices import AffineLookup
from opgen.lowering.loops import LoopNest
from opgen.lowering.ordering import SearchStep, SortStep


@dataclass(frozen=True)
class Storage:
    """A temporary, which may borrow the memory of `host`; or an output that later steps read."""

    name: str
    dtype: type
    axes: tuple[str, ...]
    needed: Node
    host: str | None = None
    is_output: bool = False
    window: AffineLookup | None = None
    node: Node | None = None  # what a temporary holds


@dataclass(frozen=True)
class NestStep:
    nest: LoopNest
    condition: Node


@dataclass(frozen=True)
class ProductStep:
    """`marked` names the operands in which -0.0 stands for a hidden term."""

    result: str
    left: str
    right: str
    marked: tuple[str, ...]
    condition: Node


@dataclass(frozen=True)
class CheckStep:
    """`found` is the temporary that holds a bad index, or a uniform formula for one."""

    check: IndexCheck
    found: str | Node


@dataclass(frozen=True)
class SweepStep:
    """Run all its steps for one position along an axis, and then for the next."""

    axis: str
    backwards: bool
    steps: Sequence[Step]


Step: TypeAlias = NestStep | ProductStep | SortStep | SearchStep | CheckStep | SweepStep


@dataclass(frozen=True)
class Lowered:
    """`draws` says when a call needs a random key. `roots` are the formulas that it works out."""

    storage: Sequence[Storage]
    steps: Sequence[Step]
    draws: Node
    roots: Sequence[Node]
    names: Names

    @property
    def nests(self) -> list[LoopNest]:
        flat = (
            s
            for each in self.steps
            for s in (each.steps if isinstance(each, SweepStep) else [each])
        )
        return [step.nest for step in flat if isinstance(step, NestStep)]
