"""What any printer of kernels must know of their variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from opgen.ir.nodes import AttrRef, Node, Query
from opgen.lowering.loops import Compound, Local, Statement, operands_of


class Lifetimes:
    """Which variables can stand in the place of their only use, and which outlive a branch."""

    def __init__(self, body: Sequence[Statement]) -> None:
        # A stretch is a run of statements within one block that changes no memory.
        self._stretch = 0
        self._born: dict[Local, tuple[tuple[Statement, ...], int]] = {}
        self._uses: dict[Local, list[int]] = defaultdict(list)
        self._leaves: dict[Local, tuple[int, Statement]] = {}
        self._visit(body, ())
        self.escaping: dict[Statement, list[Local]] = defaultdict(list)
        for variable, (_, branch) in self._leaves.items():
            self.escaping[branch].append(variable)

    def is_fleeting(self, variable: Local) -> bool:
        return self._uses[variable] == [self._born[variable][1]]

    def _visit(self, body: Sequence[Statement], path: tuple[Statement, ...]) -> None:
        for statement in body:
            for operand in operands_of(statement):
                if isinstance(operand, Local):
                    self._use(operand, path)
            if statement.result:
                self._born[statement.result] = path, self._stretch
                continue
            self._stretch += 1
            if isinstance(statement, Compound):
                self._visit(statement.body, (*path, statement))
                self._stretch += 1

    def _use(self, variable: Local, path: tuple[Statement, ...]) -> None:
        self._uses[variable].append(self._stretch)
        home = self._born[variable][0]
        left = [depth for depth in range(len(home)) if home[depth] not in path]
        if left and left[0] < self._leaves.get(variable, (len(home),))[0]:
            self._leaves[variable] = left[0], home[left[0]]


def scalar_title(scalar: Node) -> str:
    """A name for a scalar that the declaration gave none."""
    while scalar.calls("to_float"):
        (scalar,) = scalar.args
    if isinstance(scalar, AttrRef):
        return scalar.name
    if isinstance(scalar, Query):
        return f"{scalar.name}_{scalar.kind}"
    return "flag" if scalar.dtype is bool else "scalar"
