"""Print `varying`, which lets calls with new values of their free attrs share a plan."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from opgen.codegen.host import Host
from opgen.ir.nodes import AttrRef, Names, Node, walk
from opgen.ir.operator import Bind, Declare, Operator, Require


class TakesScalars(Protocol):
    """A printed kernel. A plan may compile its `steps_and_shifts` in."""

    @property
    def scalars(self) -> Sequence[Node]: ...
    @property
    def steps_and_shifts(self) -> Collection[Node]: ...


def free_attrs(op: Operator) -> tuple[str, ...]:
    """The numeric attrs that no shape depends on."""
    roots = [tensor.pattern for tensor in (*op.inputs, *op.saved, *op.outputs)]
    roots += [rule.size for rule in op.shape_rules if isinstance(rule, Declare)]
    roots += [at.place for rule in op.shape_rules if isinstance(rule, Bind) for at in rule.located]
    fixed = {node.name for node in walk(roots) if isinstance(node, AttrRef)}
    return tuple(a.name for a in op.attrs if a.type in (int, float) and a.name not in fixed)


def _that_vary(op: Operator, nodes: Iterable[Node]) -> list[Node]:
    """Those that depend on a free attr, each once."""
    free = free_attrs(op)
    return [
        node
        for node in dict.fromkeys(nodes)
        if any(isinstance(each, AttrRef) and each.name in free for each in walk([node]))
    ]


def numbers_of(op: Operator, kernels: Collection[TakesScalars]) -> list[Node]:
    """The scalars that each call passes in a table: the floats, and then the integers."""
    planned = {node for kernel in kernels for node in kernel.steps_and_shifts}
    scalars = _that_vary(op, (n for kernel in kernels for n in kernel.scalars if n not in planned))
    return [node for dtype in (float, int) for node in scalars if node.dtype is dtype]


def varying(op: Operator, names: Names, uses: Iterable[Node], numbers: Sequence[Node]) -> Host:
    """It gives the guards, the floats and the integers. `uses` are all else that a plan asks."""

    def operands(node: Node) -> Sequence[Node]:
        return node.args if node.calls("and", "or", "not") else ()

    checks = [rule.condition for rule in op.shape_rules if isinstance(rule, Require)]
    guards = _that_vary(op, (n for n in walk([*checks, *uses], operands) if not operands(n)))
    host = Host(op, names)
    groups = [guards, *([n for n in numbers if n.dtype is dtype] for dtype in (float, int))]
    lists = [f"[{', '.join(map(host.text, group))}]" for group in groups]
    host.lines.append(f"return {', '.join(lists)}")
    return host
