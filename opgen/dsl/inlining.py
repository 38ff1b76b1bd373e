"""One operator inside another. Its formulas and rules are copied in, so they fuse with the rest."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

from opgen.dsl.arguments import Arguments, needs_constant
from opgen.dsl.formula import IMPLICIT_RUN, Formula
from opgen.dsl.index_checks import drop_check
from opgen.dsl.op import Op
from opgen.dsl.record import Record
from opgen.dsl.signatures import AxisMap, Dim, parse_signature, shape_of
from opgen.dsl.translation import Translator, indexed_axes, refuse_in_step
from opgen.errors import DeclarationError
from opgen.ir import build, nodes
from opgen.ir.declared import Parameter, WithGradient
from opgen.ir.functions import apply
from opgen.ir.nodes import FALSE, TRUE, AttrRef, Const, Node, const, walk
from opgen.ir.operator import Bind, Declare, Divide, Operator, Require, Tensor, incoming_gradient
from opgen.rewrite.stable import stable_form
from opgen.runtime.spec.shapes import Shapes


def inline(
    op: Op, callee: Operator, record: Record, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """The visible outputs of a call. `record` has the callee's formulas with their checks."""
    signature = args[0] if args and isinstance(args[0], str) else None
    arguments = Arguments(callee.name, record, op._record, args[signature is not None :], keywords)
    results = _Inlining(op, callee, record, arguments, signature).results()
    if len(results) == 1:
        return results.popitem()[1]
    return namedtuple("Results", results)(**results)


class _Inlining:
    def __init__(
        self, op: Op, callee: Operator, record: Record, arguments: Arguments, signature: str | None
    ) -> None:
        self._op, self._callee, self._record, self._arguments = op, callee, record, arguments
        self._visible = [each for each in callee.outputs if not each.spec.intermediate]
        dims = self._by_name() if signature is None else self._by_signature(signature)
        self._constants = arguments.constants | {
            nodes.rank(name): const(len(dims.get(name, ()))) for name in record.inputs
        }
        shapes = self._shapes(dims)
        sizes = [rule for rule in callee.shape_rules if isinstance(rule, Declare)]
        gradients = (each.formula for each in record.gradients.values())
        indexed = indexed_axes([*record.formulas.values(), *gradients, *record.data_rules])
        self._axes = AxisMap(op, shapes, dims, indexed, [rule.axis for rule in sizes])
        names = {node: name for node, name in record.names.items() if name not in record.outputs}
        self._translate = Translator(op, callee.name, self._constants, self._axes, names)
        for rule in sizes:
            self._axes.settle(
                self._axes(rule.axis), self._translate(rule.size, {}), f"its {rule.axis}"
            )
        self._tensors: dict[Node, Node] = {t.leaf: self._input(t) for t in callee.inputs}

    def _by_name(self) -> dict[str, list[Dim]]:
        if self._record.runs.keys() - {IMPLICIT_RUN}:
            ins, outs = (
                ", ".join(each.spec.pattern.split(" | ")[0] for each in tensors)
                for tensors in (
                    map(self._record.inputs.__getitem__, self._arguments.inputs),
                    self._visible,
                )
            )
            raise DeclarationError(
                f"{self._callee.name} has patterns, so the call needs a signature",
                f'Pass one first, with your own axes in the places of "{ins} -> {outs}".',
            )
        spanned = frozenset().union(*(each.axes for each in self._arguments.inputs.values()))
        dims: list[Dim] = [(axis,) for axis in self._op._record.axis_order() if axis in spanned]
        outputs = {each.name: dims for each in self._visible if each.axes}
        return dict.fromkeys(self._arguments.inputs, dims) | outputs

    def _by_signature(self, signature: str) -> dict[str, list[Dim]]:
        name, inputs = self._callee.name, self._arguments.inputs
        sides = [("arguments", [*inputs]), ("results", [each.name for each in self._visible])]
        dims: dict[str, list[Dim]] = {}
        for (role, tensors), patterns in zip(sides, parse_signature(signature), strict=True):
            if len(patterns) != len(tensors):
                raise DeclarationError(
                    f"{name}: the signature has {len(patterns)} {role},"
                    f" but the call has {len(tensors)}",
                    f"Give a pattern for each of {', '.join(tensors)}.",
                )
            dims |= zip(tensors, patterns, strict=True)
        for tensor, axis in ((t, axis) for t, each in dims.items() for dim in each for axis in dim):
            if axis.isdecimal():
                self._op.axis(axis, size=int(axis))
            elif tensor in inputs:
                self._op.axis(axis)
        for tensor, value in inputs.items():
            if extra := value.axes.difference(*dims[tensor]):
                cause = f"{name}: {tensor} has the axis {min(extra)!r}, which its signature lacks"
                raise DeclarationError(cause, "Add it to the signature, or reduce over it.")
        return dims

    def _constant(self, node: Node) -> Any:
        if node in self._arguments.dims:
            return self._arguments.dims[node]
        if not isinstance(folded := build.replace(node, self._constants), Const):
            attrs = [each.name for each in walk([node]) if isinstance(each, AttrRef)]
            raise needs_constant(self._callee.name, ", ".join(attrs) or "a size")
        return folded.value

    def _shapes(self, dims: Mapping[str, Sequence[Dim]]) -> Shapes:
        """The callee's shape inference, with the names of the caller's axes for sizes."""
        passed = {name: shape_of(dims[name]) for name in self._arguments.inputs}
        shapes = Shapes(self._callee.name, passed, {})
        try:
            for rule in self._callee.shape_rules:
                if isinstance(rule, Bind):
                    at, runs = (
                        {
                            e.axis: self._constant(e.place)
                            for e in rule.located
                            if e.scattered is flag
                        }
                        for flag in (False, True)
                    )
                    shapes.bind(rule.input, self._record.inputs[rule.input].spec.pattern, at, runs)
                elif isinstance(rule, Declare):
                    shapes.extents.setdefault(rule.axis, (None,))
                elif isinstance(rule, Divide):
                    shapes.divide(rule.input)
                else:
                    self._refuse_if_false(
                        build.replace(rule.condition, self._constants), rule.message
                    )
            for output in self._visible:
                shapes.derive(output.name, self._constant(output.pattern), " ".join(output.axes))
        except ValueError as error:
            fix = "Each item of the signature counts as one dimension."
            raise DeclarationError(str(error).splitlines()[0], fix) from None
        for name, shape in shapes.derived.items():
            if name in dims and len(shape) != len(dims[name]):
                raise DeclarationError(
                    f"{shapes.operator}: {name} has rank {len(shape)}, but its signature has rank"
                    f" {len(dims[name])}",
                    "Name each dimension after the arrow, with 1 for one that is reduced but kept.",
                )
        return shapes

    def _refuse_if_false(self, condition: Node, message: str) -> None:
        if condition is FALSE:
            raise DeclarationError(f"{self._callee.name}: {message}", "Change this call.")

    def _input(self, tensor: Tensor) -> Node:
        if tensor.name not in self._arguments.inputs:
            return const(tensor.spec.dtype(tensor.spec.default))
        value = self._axes.argument(tensor.name, self._arguments.inputs[tensor.name].node)
        return apply("stop_grad", value) if value.dtype is float and not tensor.spec.grad else value

    def results(self) -> dict[str, Formula]:
        rules = [
            (r.condition, r.message) for r in self._callee.shape_rules if isinstance(r, Require)
        ]
        for condition, message in [*rules, *self._record.data_rules.items()]:
            if (own := self._translate(condition, self._tensors)) is not TRUE:
                self._refuse_if_false(own, message)
                self._op.require(Formula(own), f"{self._callee.name}: {message}")
        inputs, found = self._arguments.inputs.values(), {}
        reduced = frozenset().union(*(each.axes | each.reduced for each in inputs))
        for output in self._visible:
            node = self._output(output)
            result = self._axes.result(output.name, node) if output.axes else Formula(node)
            found[output.name] = Formula(result.node, result.axes, reduced - result.axes)
        return found

    def _output(self, output: Tensor) -> Node:
        formula = self._record.formulas[output.name]
        value = self._translate(formula, self._tensors)
        if not output.spec.grad:
            return apply("stop_grad", value) if value.dtype is float else value
        moving = [t for t in self._callee.inputs if not self._tensors[t.leaf].uniform]
        declared = [each for each in moving if each.name in self._record.gradients]
        if not declared:
            return value
        rest = const(0.0)
        if any(each.spec.grad and each not in declared for each in moving):
            held: dict[Node, Node] = {
                t.leaf: apply("stop_grad", self._tensors[t.leaf]) for t in declared
            }
            rest = self._translate(formula, self._tensors | held)
        parameters: dict[Node, Parameter] = {
            t.leaf: self._parameter(t, n) for n, t in enumerate(moving, 2)
        }
        rules = [(parameters[t.leaf], self._rule(t, output, parameters)) for t in declared]
        args = (value, rest, *(self._tensors[each.leaf] for each in moving))
        if any(node.keys or node.own_states for node in walk(rule for _, rule in rules if rule)):
            refuse_in_step(self._callee.name, args)
        return WithGradient(
            args,
            float,
            self._translate.all_axes(output.axes),
            tuple((parameter, rule) for parameter, rule in rules if rule),
            any(self._record.gradients[each.name].surrogate for each in declared),
        )

    def _parameter(self, tensor: Tensor, number: int) -> Parameter:
        return Parameter((), tensor.spec.dtype, self._translate.all_axes(tensor.axes), number)

    def _rule(self, input: Tensor, output: Tensor, parameters: Mapping[Node, Node]) -> Node | None:
        """The part of a declared gradient that comes in through one output."""
        formula = self._record.gradients[input.name].formula
        incoming = [incoming_gradient(each) for each in self._visible if each.spec.grad]
        used = [node for node in walk([formula]) if node in incoming] or incoming[:1]
        if incoming_gradient(output) not in used:
            return None
        leaves = {**self._tensors, **parameters}
        leaves.update(dict.fromkeys(incoming, const(0.0)))
        leaves[incoming_gradient(output)] = self._parameter(output, 0)
        return stable_form(self._translate(build.rewrite([formula], drop_check)[formula], leaves))
