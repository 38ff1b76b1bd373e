"""What a declaration has said so far, and its completion into an `Operator`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from opgen.dsl.formula import IMPLICIT_RUN, Formula
from opgen.dsl.index_checks import drop_check, index_checks
from opgen.dsl.shape_order import Statement, order_shape_rules
from opgen.errors import DeclarationError, caller_location
from opgen.ir import demand, nodes
from opgen.ir.build import rewrite
from opgen.ir.nodes import AttrRef, Node, TensorRef
from opgen.ir.operator import (
    Declare,
    Gradient,
    IndexCheck,
    Locate,
    Location,
    Operator,
    Require,
    Tensor,
)
from opgen.runtime.spec import patterns
from opgen.runtime.spec.schema import AttrSpec


@dataclass
class Record:
    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    attrs: dict[str, AttrSpec] = field(default_factory=dict)
    formulas: dict[str, Node] = field(default_factory=dict)
    gradients: dict[str, Gradient] = field(default_factory=dict)
    checkers: dict[str, Any] = field(default_factory=dict)
    samples: dict[str, Any] = field(default_factory=dict)
    rules: dict[Statement, Location] = field(default_factory=dict)
    runs: dict[str, bool] = field(default_factory=dict)  # every axis, and whether it is a run
    grouped_only: set[str] = field(default_factory=set)  # these may yet turn out to be runs
    locations: dict[str, Location] = field(default_factory=dict)
    names: dict[Node, str] = field(default_factory=dict)
    suggested_names: dict[Node, str] = field(default_factory=dict)  # by the functions it calls
    data_rules: dict[Node, str] = field(default_factory=dict)  # conditions, and their messages
    inherited: dict[str, AttrSpec] = field(default_factory=dict)  # from operators that it calls

    def add_rule(self, rule: Statement) -> None:
        self.rules.setdefault(rule, caller_location())

    def learn_names(self, variables: Iterable[tuple[str, object]]) -> None:
        for name, value in variables:
            if isinstance(value, Formula) and value.node.args:
                self.names.setdefault(value.node, name)
        self.names |= {n: name for n, name in self.suggested_names.items() if n not in self.names}

    def check_axis(self, name: str) -> None:
        if name not in self.runs:
            raise DeclarationError(
                f"unknown axis {name!r}: the axes so far are {', '.join(self.runs) or 'none'}",
                f'Put it in an input\'s pattern, or declare it with op.axis("{name}", size=...).',
            )

    def note_runs(
        self, alternatives: tuple[patterns.Pattern, ...], text: str, introduces: bool = True
    ) -> None:
        """Learn the axes of a pattern, and see that each is always a run or never one."""
        for item in (item for pattern in alternatives for item in pattern):
            for axis in item.axes:
                if axis.isdecimal():
                    self.add_rule(Declare(axis, nodes.const(int(axis))))
                elif not introduces:
                    self.check_axis(axis)
                if axis not in self.runs or (axis in self.grouped_only and not item.group):
                    self.runs[axis] = item.run
                    if item.group:
                        self.grouped_only.add(axis)
                    else:
                        self.grouped_only.discard(axis)
                elif not item.group and self.runs[axis] != item.run:
                    raise DeclarationError(
                        f"{axis} is a run in one pattern and one dimension in another ({text!r})",
                        f"Write *{axis} in both, or ({axis}) to flatten the run.",
                    )

    def implied_pattern(self, value: Formula) -> str:
        """The pattern of an output that has none: that of the input whose axes it has."""
        if list(self.runs) == [IMPLICIT_RUN] and not value.reduced:
            return "*" * self.runs[IMPLICIT_RUN] + IMPLICIT_RUN
        for tensor in self.inputs.values():
            pattern = patterns.parse(tensor.spec.pattern)[0]
            if value.axes and value.axes == frozenset(patterns.axes_in(pattern)):
                return " ".join(item.text.replace("#", "") for item in pattern)
        if len(value.axes) > 1:
            axes = ", ".join(sorted(value.axes - {IMPLICIT_RUN}))
            also = ", and give every input a pattern too" * (IMPLICIT_RUN in value.axes)
            raise DeclarationError(
                f"this output needs a pattern, as no input has just its axes ({axes})",
                f"Pass one after the formula{also}.",
            )
        return "".join("*" * self.runs[axis] + axis for axis in value.axes)

    def axis_order(self) -> tuple[str, ...]:
        """One order of all axes that agrees with the patterns, the outputs' first, where it can."""
        order: list[str] = []
        outputs = sorted(self.outputs.values(), key=lambda tensor: -len(tensor.axes))
        for tensor in [*outputs, *self.inputs.values()]:
            axes = patterns.axes_in(*patterns.parse(tensor.spec.pattern))
            for number, axis in enumerate(axes):
                if axis not in order:
                    later = [order.index(other) for other in axes[number:] if other in order]
                    after = order.index(axes[number - 1]) + 1 if number else len(order)
                    order.insert(later[0] if later else after, axis)
        return (*order, *(axis for axis in self.runs if axis not in order))

    def finish(self, name: str, doc: str, location: Location, order: int) -> Operator:
        self._inherit_attrs()
        self._check_outputs(location)
        self._check_arguments()
        self._check_scattered_axes()
        roots = [*self.formulas.values(), *(each.formula for each in self.gradients.values())]
        sizes = {rule.axis: rule.size for rule in self.rules if isinstance(rule, Declare)}
        plain = rewrite([*roots, *self.data_rules], drop_check, self.names)
        required = [
            IndexCheck(nodes.const(0), ~plain[c], None, m) for c, m in self.data_rules.items()
        ]
        self._require_optional_attrs(location)
        return Operator(
            name,
            doc,
            location,
            tuple(replace(each, repeats=self._repeats(each)) for each in self.inputs.values()),
            tuple(self.outputs.values()),
            tuple(self.attrs.values()),
            {output: plain[node] for output, node in self.formulas.items()},
            order_shape_rules(self.inputs, self.rules, self.locations),
            (*required, *index_checks([*self.formulas.values(), *self.data_rules], sizes)),
            self.axis_order(),
            self.names,
            order,
            {name: replace(g, formula=plain[g.formula]) for name, g in self.gradients.items()},
            self.checkers,
            self.samples,
            gradient_checks=(*required, *index_checks([*roots, *self.data_rules], sizes)),
        )

    def _inherit_attrs(self) -> None:
        for name, spec in self.inherited.items():
            own = self.attrs.setdefault(name, spec)
            forms = {(each.type, each.length, each.optional) for each in (own, spec)}
            if len(forms) > 1 or name in self.inputs or name in self.outputs:
                cause = f"an operator that this one calls has the attr {name}, of another type"
                raise DeclarationError(cause, f"Pass {name}= in that call.", self.locations[name])

    def _check_outputs(self, location: Location) -> None:
        if all(tensor.spec.intermediate for tensor in self.outputs.values()):
            fix = 'Add op.output("out", formula). What the function returns is ignored.'
            raise DeclarationError("the declaration has no visible output", fix, location)
        known = {*self.inputs, *self.attrs, nodes.RANDOM_KEY.name, nodes.RANDOM_OFFSET.name}
        for output, formula in self.formulas.items():
            leaves = (
                node for node in nodes.walk([formula]) if isinstance(node, TensorRef | AttrRef)
            )
            for name in (leaf.name for leaf in leaves):
                if name in known:
                    continue
                cause = f"{output} depends on {name}, which belongs to another declaration"
                fix = "Share a function that builds the formula, not the formula itself."
                if name.endswith("_grad"):
                    cause = f"{output} depends on an incoming gradient"
                    fix = "Use `.grad` in op.grad only."
                raise DeclarationError(cause, fix, self.locations[output])

    def _check_arguments(self) -> None:
        for keyword in (f"saved_{output}" for output in self.outputs):
            if keyword in self.locations:
                cause = f"the name {keyword!r} is reserved for a keyword of the grad op"
                raise DeclarationError(cause, "Choose another name.", self.locations[keyword])
        for earlier, tensor in pairwise(self.inputs.values()):
            if earlier.spec.optional and not tensor.spec.optional:
                cause = f"the required input {tensor.name} follows the optional {earlier.name}"
                fix = "Declare the optional inputs last."
                raise DeclarationError(cause, fix, self.locations[tensor.name])

    def _check_scattered_axes(self) -> None:
        for rule, location in self.rules.items():
            if isinstance(rule, Locate) and rule.scattered and not self.runs.get(rule.axis, True):
                cause = f"dims= places a run, but {rule.axis} is one dimension"
                fix = f"Use at=, or write *{rule.axis} in the patterns."
                raise DeclarationError(cause, fix, location)

    def _require_optional_attrs(self, location: Location) -> None:
        """Refuse None for an optional attr wherever a formula would go on to use it."""
        sizes = [rule.size for rule in self.rules if isinstance(rule, Declare)]
        roots = [*self.formulas.values(), *sizes, *self.data_rules]
        order = {node: number for number, node in enumerate(nodes.walk(roots))}
        demands = demand.demands_of((root, demand.ALWAYS) for root in roots)
        for node, needed in demands.items():
            if isinstance(node, AttrRef) and self.attrs[node.name].optional:
                given = nodes.given(node.name)
                # An author who tests `.given` anywhere has thought of None.
                if given not in order and needed:
                    condition = given | ~demand.as_condition(needed, order)
                    self.rules.setdefault(Require(condition, f"{node.name} is needed"), location)

    def _repeats(self, tensor: Tensor) -> bool:
        """Whether one element of an input can stand for several."""
        alternatives = patterns.parse(tensor.spec.pattern)
        others = [each for each in self.inputs.values() if each is not tensor]
        shared = {axis for each in others for axis in each.axes}
        shared |= {rule.axis for rule in self.rules if isinstance(rule, Declare)}
        return any(
            len(patterns.axes_in(pattern)) < len(tensor.axes)
            or any(item.broadcasts and item.axes[0] in shared for item in pattern)
            for pattern in alternatives
        )
