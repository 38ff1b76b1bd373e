"""Decide what a backward pass may keep, where its grad op would otherwise compute it again.

A row's peak or norm takes little memory, and spares a whole pass over the row. One costly value
for each element, such as an exponential, may be kept too, and so may the states of a recurrence
with products. These residuals become optional outputs of the operator, and optional inputs of its
grad op. `vjp` chooses among them by size.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from opgen.autodiff.grad_op import plain_grad_op, reading_saved_outputs, rewritten
from opgen.ir import nodes
from opgen.ir.build import Reduce, rewrite
from opgen.ir.costs import HEAVY, slow_cost
from opgen.ir.declared import is_only_for_gradients
from opgen.ir.functions import Map, where
from opgen.ir.nodes import FALSE, Axes, Node, walk
from opgen.ir.operator import Operator, Tensor
from opgen.ir.recurrences import Recur, with_siblings
from opgen.rewrite.identities import IDENTITIES
from opgen.rewrite.sharing import arguments_of, from_exponential, shared_arguments
from opgen.runtime.spec.schema import Residual, TensorSpec

_COST_OF_PRODUCT = 100
_MOST_CANDIDATES = 32  # each takes a walk over the gradients


def _always_computed(node: Node) -> Sequence[Node]:
    is_optional = node.calls("where") and node.args[0].uniform
    return () if is_optional else node.args


def _is_product(operator: Operator, node: Node) -> bool:
    """Whether it reduces more terms than any input has, as a matrix product does."""
    return isinstance(node, Reduce) and not any(
        node.args[0].axes <= {*tensor.axes} for tensor in operator.inputs
    )


def _is_summary(operator: Operator, node: Node) -> bool:
    """A reduction, or a choice by attrs with one side that is, as a batch's mean may be."""
    if node.calls("where") and node.args[0].uniform:
        inner = walk(node.args, lambda each: each.args if isinstance(each, Map) else ())
        return any(
            isinstance(e, Reduce) and e.axes == node.axes and _is_summary(operator, e)
            for e in inner
        )
    return isinstance(node, Reduce) and not _is_product(operator, node)


def _keepable(operator: Operator) -> list[Node]:
    """The floats that every call works out, and none returns.

    What follows from a product is left out, and so are its extremes: the grad op may round the
    product otherwise.
    """
    inexact: set[Node] = set()
    for node in walk(operator.formulas.values()):
        is_extreme = _is_product(operator, node) and not node.reduces("sum")
        if is_extreme or any(each in inexact or _is_product(operator, each) for each in node.args):
            inexact.add(node)
    return [
        node
        for node in walk(operator.formulas.values(), _always_computed)
        if node.dtype is float and not (node.uniform or node.states or node in inexact)
        if node not in operator.formulas.values()
    ]


def _hidden_states(operator: Operator) -> list[Node]:
    """The states that are no outputs, but would take products to work out again.

    One with more axes than any tensor of the call would dwarf them all.
    """
    formulas, tensors = operator.formulas.values(), [*operator.inputs, *operator.outputs]
    recurrences = (n for n in walk(formulas, _always_computed) if isinstance(n, Recur))
    return [
        node
        for node in with_siblings(recurrences)
        if isinstance(node, Recur) and node.dtype is float and not node.states
        if node not in formulas and any(_is_product(operator, each) for each in node.body())
        if any(node.axes <= {*tensor.axes} for tensor in tensors)
    ]


def _by_identity(_: Node, node: Node) -> Node:
    if is_only_for_gradients(node) or node.calls("saturating"):
        return node.args[0]
    applies = node.calls("exp", "expm1", "tanh") and not node.uniform
    return (applies and IDENTITIES[node.function](*node.args)) or node


def _with_cheaper_exponentials(operator: Operator) -> Operator:
    """Lowering would rewrite these later, and go round a kept value. Differentiate before this."""
    cheaper = rewritten(operator, _by_identity)
    forward = rewritten(operator.forward, _by_identity) if operator.forward else cheaper
    formulas = forward.formulas.values()
    arguments = arguments_of("softplus", formulas) | shared_arguments(formulas)
    return rewritten(cheaper, partial(from_exponential, arguments))


def _price(node: Node) -> int:
    """A power by an attr is mostly a square."""
    if isinstance(node, Reduce):
        return _COST_OF_PRODUCT
    return 0 if node.calls("power") and node.args[1].uniform else slow_cost(node)


def _needed(roots: Iterable[Node], stored: Iterable[Node], side: int) -> set[Node]:
    """What formulas usually compute, if all choices by attrs go to one side, unless that is empty.

    As in lowering, the first side of a choice by data is taken for the exception.
    """

    def chosen(node: Node) -> Sequence[Node]:
        if not (node.calls("where") and node.args[0].uniform):
            return []
        return [node.args[3 - side if node.args[side].uniform else side]]

    def operands(node: Node) -> Sequence[Node]:
        if node in known:
            return ()
        has_exception = node.calls("where") and not node.args[2].uniform
        return chosen(node) or node.args[:: 2 if has_exception else 1]

    known = set(walk(stored, chosen))
    return set(walk(roots, operands)) - known


def _costliest(operator: Operator, grad_op: Operator, allowed: Iterable[Node]) -> Node | None:
    """A sum with the axes of an output, or else a map with those of a gradient.

    A sum that drives a recurrence may have any axes, since it is stored whole in any case.
    """
    shapes: dict[type, set[Axes]] = {
        kind: {output.leaf.axes for output in op.outputs}
        for kind, op in ((Reduce, operator), (Map, grad_op))
    }
    recurrences = (node for node in walk(operator.formulas.values()) if isinstance(node, Recur))
    shapes[Reduce] |= {node.axes for node in walk(recurrences) if _is_product(operator, node)}
    gradients, outputs = grad_op.formulas.values(), set(operator.formulas.values())
    needed = {side: _needed(gradients, outputs, side) for side in (1, 2)}
    candidates = [
        node
        for node in allowed
        if node.axes in shapes.get(type(node), ()) and all(node in each for each in needed.values())
        if not node.calls("mul")  # once stored, it would no longer fuse with a sum
    ]

    def spared(kept: Node) -> int:
        gone = (was - _needed(gradients, {*outputs, kept}, side) for side, was in needed.items())
        return min(sum(_price(n) for n in nodes if n.axes == kept.axes) for nodes in gone)

    best = max(reversed(candidates[-_MOST_CANDIDATES:]), key=spared, default=None)
    return best if best and spared(best) >= HEAVY else None


def _unused_names(grad_op: Operator, stem: str) -> Iterator[str]:
    taken = {tensor.name for tensor in (*grad_op.inputs, *grad_op.outputs, *grad_op.saved)}
    taken |= {name.removeprefix("saved_") for name in taken} | {a.name for a in grad_op.attrs}
    names = (f"{stem}_{number}" for number in itertools.count(1))
    return (name for name in names if name not in taken)


def _keeping(operator: Operator, grad_op: Operator, kept: Mapping[str, Node]) -> list[Operator]:
    """The two with these values as outputs of the first, and as saved tensors of the second."""
    tensors = []
    for name, node in kept.items():
        axes = tuple(sorted(node.axes, key=operator.axis_rank))
        pattern = " ".join(axis if axis.isdecimal() else f"*{axis}" for axis in axes)
        spec = TensorSpec(name, pattern, grad=False, optional=True, intermediate=True)
        tensors.append(Tensor(spec, axes, nodes.const(pattern)))
    operator = replace(
        operator, outputs=(*operator.outputs, *tensors), formulas={**operator.formulas, **kept}
    )
    grad_op = replace(grad_op, saved=(*grad_op.saved, *tensors), forward=operator)
    return [operator, reading_saved_outputs(grad_op, operator)]


def _read_by_pullback(grad_op: Operator) -> set[Node]:
    """A pullback passes the saved tensors, so it never takes the branches that recompute them."""
    saved = {tensor.leaf for tensor in grad_op.saved}

    def needed(node: Node) -> Sequence[Node]:
        return node.args[1:2] if node.calls("where") and node.args[1] in saved else node.args

    return set(walk(grad_op.formulas.values(), needed))


def _passed_together(grad_op: Operator, residuals: Sequence[Residual]) -> Operator:
    """The summaries are passed all or none, and a costly value only with them."""
    flags = [nodes.kept(each.name) for each in residuals]
    summaries = flags[: sum(each.kind == "summary" for each in residuals)]

    def without_costly(_: Node, node: Node) -> Node:
        return FALSE if node in flags[len(summaries) :] else node

    def rule(_: Node, node: Node) -> Node:
        if not (node.calls("where") and node.args[0] in summaries):
            return node
        _, kept, afresh = node.args
        return where(summaries[0], kept, rewrite([afresh], without_costly, {})[afresh])

    return rewritten(grad_op, rule)


def with_residuals(members: Sequence[Operator]) -> tuple[list[Operator], tuple[Residual, ...]]:
    """A family as it is compiled, and the residuals that its first two members have gained."""
    operator = _with_cheaper_exponentials(members[0])
    keepable, states = _keepable(operator), _hidden_states(operator)
    if not members[1:] or not (keepable or states):
        return [*members], ()
    grad_op = _with_cheaper_exponentials(plain_grad_op(members[0]))
    reductions = [node for node in keepable if _is_summary(operator, node)]
    kept = dict(zip(_unused_names(grad_op, "summary"), reductions, strict=False))
    kept |= zip(_unused_names(grad_op, "state"), states, strict=False)
    read = _read_by_pullback(_keeping(operator, grad_op, kept)[1]) if kept else set()
    kept = {name: n for name, n in kept.items() if nodes.tensor(name, float, n.axes) in read}
    residuals = [Residual(name, "state" if n in states else "summary") for name, n in kept.items()]
    if costly := _costliest(operator, grad_op, (n for n in keepable if n not in reductions)):
        kept[name := next(_unused_names(grad_op, "costly"))] = costly
        residuals.append(Residual(name, "product" if isinstance(costly, Reduce) else "function"))
    if not kept:
        return [*members], ()
    operator, grad_op = _keeping(operator, grad_op, kept)
    return [operator, _passed_together(grad_op, residuals), *members[2:]], tuple(residuals)
