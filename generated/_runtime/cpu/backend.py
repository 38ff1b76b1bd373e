# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The CPU as calls see it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..spec.backend import Signature
from ..spec.plan import Plan
from ..spec.shapes import Shapes
from .execute.program import Program
from .machine import Machine, host
from .schedule.forms import CpuPlan


@dataclass(frozen=True)
class Cpu:
    """Calls are scheduled for `machine`. Their code is always compiled for the host."""

    machine: Machine = field(default_factory=host)

    def plan(self, shapes: Shapes, wanted: Collection[str]) -> Plan:
        return CpuPlan(shapes, wanted)

    def prepare(self, plan: Plan, signature: Signature) -> Program:
        return Program(plan, signature, self.machine)
