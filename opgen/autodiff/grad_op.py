"""Make an operator's grad op, which is an ordinary operator."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from opgen.autodiff.cotangent import Cotangent
from opgen.autodiff.picking import computed_where_picked
from opgen.autodiff.reverse import Differentiator
from opgen.autodiff.simplify import simplified
from opgen.ir import build, nodes
from opgen.ir.build import Gather, Reduce, Scatter
from opgen.ir.combiners import MAX, MIN
from opgen.ir.declared import WithGradient, walk_with_rules
from opgen.ir.functions import FUNCTIONS, Map, where
from opgen.ir.nodes import TRUE, Const, Node, TensorRef, walk
from opgen.ir.operator import Operator, Tensor, gradient_name, incoming_gradient
from opgen.ir.ordering import Sorted
from opgen.ir.recurrences import Recur, recur
from opgen.rewrite.stable import stabilised
from opgen.runtime.spec.schema import GradMaker

# Reading a saved output costs about as much as this many instructions of recomputing it.
_WORTH_SAVING = 8


def family(operator: Operator) -> list[Operator]:
    """An operator in its stable form, and its grad ops."""
    return with_grad_ops(stabilised(operator))


def with_grad_ops(operator: Operator) -> list[Operator]:
    """An operator as it stands, and its grad ops, as far as its order goes."""
    members, subject = [operator], operator
    while subject.order and _differentiable(subject.inputs) and _differentiable(subject.outputs):
        grad_op = plain_grad_op(subject)
        members.append(replace(reading_saved_outputs(grad_op, operator), forward=members[-1]))
        # The next order differentiates formulas of the inputs alone, which is how it reaches
        # through the intermediates.
        subject = plain_grad_op(subject, final=False) if grad_op.order else grad_op
    return members


def derived_gradients(operator: Operator, final: bool = True) -> dict[str, Node]:
    """The gradient of each differentiable input, whatever the declaration says it is."""
    outputs = _differentiable(operator.outputs)
    formulas = computed_where_picked(operator.formulas.values())
    seeds = [
        (
            formulas[operator.formulas[output.name]],
            Cotangent(
                leaf := incoming_gradient(output), nodes.given(leaf.name) if outputs[1:] else TRUE
            ),
        )
        for output in outputs
    ]
    leaves: dict[Node, str] = {t.leaf: t.name for t in _differentiable(operator.inputs)}
    found = Differentiator(operator, final).gradients(seeds, leaves)
    named = {leaves[leaf]: gradient for leaf, gradient in found.items()}
    return simplified(named, operator.formulas.values())


def maker_of(grad_op: Operator) -> GradMaker:
    checked = [part for check in grad_op.index_checks for part in (check.index, check.reached)]
    read = {
        n.name for n in walk([*grad_op.formulas.values(), *checked]) if isinstance(n, TensorRef)
    }
    return GradMaker(
        grad_op.name,
        tuple(tensor.name for tensor in grad_op.inputs),
        tuple(tensor.name for tensor in grad_op.outputs),
        tuple(attr.name for attr in grad_op.attrs),
        tuple(tensor.name for tensor in grad_op.inputs if tensor.name in read),
        tuple(t.name.removeprefix("saved_") for t in grad_op.saved if t.name in read),
    )


def is_lopsided(operator: Operator) -> bool:
    """Whether its gradient may be no function's, so that the Hessian need not be symmetric."""
    declared = operator.gradients.values()
    every = list(walk_with_rules([*operator.formulas.values(), *(g.formula for g in declared)]))
    inlined = (node.is_surrogate for node in every if isinstance(node, WithGradient))
    mixes = _differentiable(operator.inputs)[1:] or any(n.over or n.keys for n in every)
    return bool(mixes) and (any(each.surrogate for each in declared) or any(inlined))


def _differentiable(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.spec.grad]


def _variant(tensor: Tensor, name: str, doc: str, **flags: Any) -> Tensor:
    """A tensor of the same shape in another role."""
    flags = {"intermediate": False, "extra": False, "optional": False, "booleans": None} | flags
    return replace(tensor, spec=replace(tensor.spec, name=name, doc=doc, default=0.0, **flags))


def plain_grad_op(forward: Operator, final: bool = True) -> Operator:
    """It works everything out from the inputs, and reads none of the outputs."""
    inputs = _differentiable(forward.inputs)
    formulas: dict[str, Node] = {}
    if any(tensor.name not in forward.gradients for tensor in inputs):
        formulas = derived_gradients(forward, final)
    for tensor in inputs:
        if declared := forward.gradients.get(tensor.name):
            lacking = declared.formula.axes.difference(tensor.axes)
            formulas[tensor.name] = build.reduce("sum", declared.formula, lacking)
    kept = [
        _variant(t, t.name, t.spec.doc, grad=False, extra=t.spec.extra)
        for t in forward.outputs
        if t.spec.intermediate
    ]
    incoming = [
        _variant(t, gradient_name(t.name), f"Gradient of {t.name}.", optional=True)
        for t in _differentiable(forward.outputs)
    ]
    saved = forward.saved or tuple(
        _variant(
            t, f"saved_{t.name}", f"{t.name}, to spare recomputing it.", optional=True, grad=False
        )
        for t in forward.outputs
        if not t.spec.intermediate
    )
    declared_inputs = (forward.forward or forward).inputs
    outputs = [
        replace(
            _variant(t, gradient_name(t.name), f"Gradient of {t.name}."),
            like=t.name if t in declared_inputs else None,
        )
        for t in inputs
    ]
    return replace(
        forward,
        name=gradient_name(forward.name),
        doc=f"Gradients of `{forward.name}`.",
        inputs=(*forward.inputs, *kept, *incoming),
        outputs=tuple(outputs),
        formulas={gradient_name(tensor.name): formulas[tensor.name] for tensor in inputs},
        index_checks=forward.gradient_checks,
        order=forward.order - 1,
        gradients={},
        saved=saved,
        forward=forward,
    )


def _rounds(node: Node) -> bool:
    """Whether this is a max, min or sort that, once stored, might equal none of its terms."""
    is_extreme = isinstance(node, Reduce | Scatter) and node.combiner in (MAX, MIN)
    if not (is_extreme or isinstance(node, Sorted)):
        return False
    terms = walk(node.args, lambda each: each.args if each.dtype is float else ())
    return not all(
        each.dtype is not float
        or isinstance(each, TensorRef | Gather)
        or each.calls("where", "neg", "abs")
        or (isinstance(each, Const) and each.value in (0, math.inf, -math.inf))
        for each in terms
    )


def rewritten(operator: Operator, rule: Callable[[Node, Node], Node]) -> Operator:
    names = dict(operator.names)
    new = build.rewrite(operator.formulas.values(), rule, names)
    formulas = {name: new[formula] for name, formula in operator.formulas.items()}
    return replace(operator, formulas=formulas, names=names)


def _unmarked(_: Node, node: Node) -> Node:
    """Once differentiated, a gate is the same value as an output that has its formula."""
    return node.args[0] if node.calls("saturating") or isinstance(node, WithGradient) else node


def _looked_up_if_sorted(results: Collection[Node], old: Node, node: Node) -> Node:
    is_known = isinstance(old, Sorted) and old.order in results and old not in results
    return node.lookup if is_known and isinstance(node, Sorted) else node


def _read_if_stored(stored: Mapping[Node, tuple[Node, Node]], old: Node, node: Node) -> Node:
    is_sure = old in stored and not isinstance(stored[old][0], nodes.Kept)
    otherwise = node if is_sure else _from_stored_siblings(stored, old, node)
    return where(*stored[old], otherwise) if old in stored else otherwise


def _from_stored_siblings(stored: Mapping[Node, tuple[Node, Node]], old: Node, node: Node) -> Node:
    """The other states of a recurrence follow from a stored one, and need not repeat its steps.

    None follows from a residual, which many calls lack.
    """
    if not isinstance(old, Recur) or not isinstance(node, Recur):
        return node
    pairs = zip(old.siblings, node.siblings, strict=False)
    known = {
        new.state: where(*stored[each], new)
        for each, new in pairs
        if each in stored and not isinstance(stored[each][0], nodes.Kept)
    }
    if not known or old.own_states != node.own_states:
        return node
    rest = {
        each: nodes.state((*each.state.payload, "rest"), each.dtype, each.axes)
        for each in node.siblings
        if each.state not in known
    }
    states = known | {each.state: state for each, state in rest.items()}
    solved = recur({state: build.replace(each.step, states) for each, state in rest.items()})
    return solved[rest[node]]


def reading_saved_outputs(grad_op: Operator, declared: Operator) -> Operator:
    """Read the intermediates, and any residuals and visible outputs passed, for their formulas."""
    grad_op, declared = rewritten(grad_op, _unmarked), rewritten(declared, _unmarked)
    # Sorted values are a lookup away from their positions, if those are an output.
    results = set(declared.formulas.values())
    grad_op = rewritten(grad_op, partial(_looked_up_if_sorted, results))
    cost: dict[Node, int] = {}
    for node in walk(declared.formulas.values()):
        own = (
            FUNCTIONS[node.function].cost
            if isinstance(node, Map)
            else _WORTH_SAVING * bool(node.args)
        )
        cost[node] = (
            0 if node.uniform else min(_WORTH_SAVING, own + sum(map(cost.__getitem__, node.args)))
        )
    stored: dict[Node, tuple[Node, Node]] = {}
    for output in sorted(declared.outputs, key=lambda tensor: not tensor.spec.intermediate):
        name = output.name if output.spec.intermediate else f"saved_{output.name}"
        leaf = nodes.tensor(name, output.spec.dtype, output.axes)
        is_passed = nodes.given(name)
        if output.spec.intermediate:
            is_passed = nodes.kept(name) if output.spec.optional else TRUE
        pending = [(declared.formulas[output.name], is_passed)]
        while pending:
            node, condition = pending.pop()
            worthwhile = cost[node] >= (1 if output.spec.intermediate else _WORTH_SAVING)
            if node.axes == leaf.axes and worthwhile and node not in stored and not _rounds(node):
                stored[node] = condition, leaf
                # When attrs choose between formulas, the output is the one that they chose.
                if node.calls("where") and node.args[0].uniform:
                    choice, then, otherwise = node.args
                    pending += [(then, condition & choice), (otherwise, condition & ~choice)]
    return rewritten(grad_op, partial(_read_if_stored, stored))
