"""A twin of an operator for `vjp`, which keeps the reductions that its grad op would repeat.

A row's peak or norm takes little memory, and spares the backward pass a whole pass over the row.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opgen.autodiff.grad_op import grad_op_restoring, unused_names
from opgen.ir import nodes
from opgen.ir.nodes import Node, walk
from opgen.ir.operator import Operator, Tensor
from opgen.runtime.schema import TensorSpec


def _always_computed(node: Node) -> Sequence[Node]:
    is_optional = node.calls("where") and node.args[0].uniform
    return () if is_optional else node.args


def _summaries(operator: Operator) -> list[Node]:
    """The reductions over some axes of an input that every call works out, and none returns.

    What follows from a matrix product is left out: the grad op may round that product otherwise.
    """

    def stays_within_an_input(reduction: Node) -> bool:
        return any(reduction.args[0].axes <= {*tensor.axes} for tensor in operator.inputs)

    return [
        node
        for node in walk(operator.formulas.values(), _always_computed)
        if node.kind == "reduce" and node.dtype is float and not (node.uniform or node.states)
        if node not in operator.formulas.values()
        if all(stays_within_an_input(each) for each in walk([node]) if each.kind == "reduce")
    ]


def _keeping(operator: Operator, kept: Mapping[str, Node]) -> list[Operator]:
    outputs = list(operator.outputs)
    for name, node in kept.items():
        axes = tuple(sorted(node.axes, key=operator.axis_rank))
        pattern = " ".join(axis if axis.isdecimal() else f"*{axis}" for axis in axes)
        spec = TensorSpec(name, pattern, grad=False, intermediate=True)
        outputs.append(Tensor(spec, axes, nodes.const(pattern)))
    formulas = {**operator.formulas, **kept}
    twin = replace(operator, outputs=tuple(outputs), formulas=formulas, order=1)
    return [twin, grad_op_restoring(twin, (), {})]


def _read_by_pullback(grad_op: Operator) -> set[str]:
    """A pullback passes the saved outputs, so it never takes the branches that recompute them."""
    saved = {tensor.leaf for tensor in grad_op.saved}

    def needed(node: Node) -> Sequence[Node]:
        return () if node.calls("where") and node.args[1] in saved else node.args

    return {node.data for node in walk(grad_op.formulas.values(), needed) if node.kind == "tensor"}


def summarising_family(members: Sequence[Operator]) -> list[Operator]:
    """The twin and its grad op, if a family has one."""
    if not members[1:] or not (found := _summaries(members[0])):
        return []
    named = dict(zip(unused_names(members[1], "summary"), found, strict=False))
    read = _read_by_pullback(_keeping(members[0], named)[1])
    kept = {name: node for name, node in named.items() if name in read}
    return _keeping(members[0], kept) if kept else []
