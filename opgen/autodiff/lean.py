"""A twin of an operator for `vjp`, which keeps less for the backward pass.

Some intermediates, such as random slopes, depend on the inputs only through a condition or two.
The twin keeps those conditions, a byte each, and its grad op works the rest out again. On
request it also gives the values of a draw, as a last output that may go unsaved.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opgen.autodiff.grad_op import grad_op_restoring, maker_of, unused_names
from opgen.ir.functions import FUNCTIONS, Map
from opgen.ir.nodes import RANDOM_KEY, RANDOM_OFFSET, Node, Position, walk
from opgen.ir.operator import Operator, Tensor

_MOST_CONDITIONS = 2
_MOST_INSTRUCTIONS = 32  # about what it takes to write a float to memory and read it back


def _is_data(node: Node) -> bool:
    is_free = node.uniform or isinstance(node, Position | Map)
    return not is_free and node not in (RANDOM_KEY, RANDOM_OFFSET)


def _conditions(output: Tensor, formula: Node) -> list[Node] | None:
    """The tests of data behind an output, if it follows cheaply from them alone."""
    tests = {n for n in walk([formula]) if n.dtype is bool and any(map(_is_data, walk([n])))}
    parts = list(walk([formula], lambda node: () if node in tests else node.args))
    found, rest = [n for n in parts if n in tests], [n for n in parts if n not in tests]
    cost = sum(
        FUNCTIONS[node.function].cost for node in rest if isinstance(node, Map) and node.axes
    )
    is_cheap = len(found) <= _MOST_CONDITIONS and cost <= _MOST_INSTRUCTIONS
    fills_output = all(node.axes == output.leaf.axes for node in [formula, *found])
    return found if is_cheap and fills_output and not any(map(_is_data, rest)) else None


def lean_family(members: Sequence[Operator]) -> list[Operator]:
    """The twin and its grad op, if a family has one. That can also give the dropped outputs."""
    if not members[1:]:
        return []
    operator, reads = members[0], maker_of(members[1]).reads
    names = unused_names(members[1], "condition")
    dropped: list[Tensor] = []
    kept: dict[Node, Tensor] = {}
    for output in operator.outputs:
        if output.spec.intermediate and output.spec.dtype is float and output.name in reads:
            conditions = _conditions(output, operator.formulas[output.name])
            dropped += [output] * (conditions is not None)
            for node in (each for each in conditions or () if each not in kept):
                kept[node] = replace(
                    output, spec=replace(output.spec, name=next(names), dtype=bool)
                )
    if not dropped:
        return []
    outputs = [output for output in operator.outputs if output not in dropped]
    formulas = {output.name: operator.formulas[output.name] for output in outputs}
    formulas |= {tensor.name: node for node, tensor in kept.items()}
    outputs += kept.values()
    if RANDOM_KEY in walk([drawn := operator.formulas[dropped[-1].name]]):
        name = next(unused_names(members[1], "costly"))
        spec = replace(dropped[-1].spec, name=name, intermediate=False, grad=False)
        outputs.append(replace(dropped[-1], spec=spec))
        formulas[name] = drawn
    twin = replace(operator, outputs=tuple(outputs), formulas=formulas, order=1)
    twins = [twin, grad_op_restoring(twin, dropped, operator.formulas)]
    keeps_no_more = {*maker_of(twins[1]).reads} <= {*reads, *(t.name for t in kept.values())}
    return twins if keeps_no_more else []
