"""A twin of an operator for `vjp`, which keeps what its grad op would repeat.

A row's peak or norm takes little memory, and spares the backward pass a whole pass over the row.
On request, the twin also gives one costly value for each element, such as an exponential.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from opgen.autodiff.costly import costliest
from opgen.autodiff.grad_op import plain_grad_op, reading_saved_outputs, rewritten, unused_names
from opgen.ir import nodes
from opgen.ir.build import Reduce
from opgen.ir.functions import Map
from opgen.ir.nodes import Node, TensorRef, walk
from opgen.ir.operator import Operator, Tensor
from opgen.rewrite.identities import IDENTITIES
from opgen.rewrite.sharing import arguments_of, from_exponential, shared_arguments
from opgen.runtime.calls.operator import KEPT_PRODUCT
from opgen.runtime.spec.schema import TensorSpec

_SUMMARY = "summary"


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


def _by_identity(_: Node, node: Node) -> Node:
    if node.calls("stop_grad", "saturating"):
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


def _keeping(operator: Operator, cheaper: Operator, kept: Mapping[str, Node]) -> list[Operator]:
    """Summaries are intermediates. The costly value is a last output, which may go unsaved."""
    outputs = list(operator.outputs)
    for name, node in kept.items():
        axes = tuple(sorted(node.axes, key=operator.axis_rank))
        pattern = " ".join(axis if axis.isdecimal() else f"*{axis}" for axis in axes)
        is_summary = name.startswith(_SUMMARY)
        spec = TensorSpec(name, pattern, grad=False, intermediate=is_summary, extra=True)
        outputs.append(Tensor(spec, axes, nodes.const(pattern)))
    declared = replace(operator, outputs=tuple(outputs), order=1)
    twin = replace(declared, formulas={**cheaper.formulas, **kept}, names=cheaper.names)
    grad_op = replace(_with_cheaper_exponentials(plain_grad_op(declared)), forward=twin)
    return [twin, reading_saved_outputs(grad_op, twin)]


def _read_by_pullback(grad_op: Operator) -> set[str]:
    """A pullback passes the saved outputs, so it never takes the branches that recompute them."""
    saved = {tensor.leaf for tensor in grad_op.saved}

    def needed(node: Node) -> Sequence[Node]:
        return () if node.calls("where") and node.args[1] in saved else node.args

    return {
        node.name for node in walk(grad_op.formulas.values(), needed) if isinstance(node, TensorRef)
    }


def summarising_family(members: Sequence[Operator]) -> list[Operator]:
    """The twin and its grad op, if a family has one."""
    if not members[1:]:
        return []
    operator, cheaper = members[0], _with_cheaper_exponentials(members[0])
    if not (keepable := _keepable(cheaper)):
        return []
    reductions = [n for n in keepable if _is_summary(operator, n)]
    kept = dict(zip(unused_names(members[1], _SUMMARY), reductions, strict=False))
    if kept:
        read = _read_by_pullback(_keeping(operator, cheaper, kept)[1])
        kept = {name: node for name, node in kept.items() if name in read}
    others = (node for node in keepable if node not in reductions)
    if costly := costliest(cheaper, _with_cheaper_exponentials(plain_grad_op(operator)), others):
        stem = KEPT_PRODUCT if isinstance(costly, Reduce) else "costly"
        kept[next(unused_names(members[1], stem))] = costly
    return _keeping(operator, cheaper, kept) if kept else []
