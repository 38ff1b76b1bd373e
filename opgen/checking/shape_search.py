"""Find shapes and attrs that an operator accepts: draw some, then mend what a rule refuses."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from opgen.checking import candidates
from opgen.checking.candidates import NoSampleError, pick
from opgen.checking.inference import Sizes, apply_rule, sizes_of
from opgen.ir.nodes import AttrRef, Given, Node, Rank, Size, walk
from opgen.ir.operator import Bind, Declare, Divide, Operator, Require, ShapeRule, Tensor
from opgen.runtime.spec import patterns
from opgen.runtime.spec.shapes import Shapes

_RESTARTS, _REPAIRS = 30, 80
_HIGHEST_COST = 20


@dataclass(frozen=True)
class Draft:
    """The choices that make a call's shapes. `style` seeds alternatives and broadcasting."""

    attrs: Mapping[str, Any]
    extents: Mapping[str, Sizes]
    absent: frozenset[str]
    style: int | None


@dataclass(frozen=True)
class _Refusal:
    progress: int
    rule: ShapeRule
    message: str


def _formulas_of(rule: ShapeRule) -> list[Node]:
    if isinstance(rule, Bind):
        return [each.place for each in rule.located]
    if isinstance(rule, Divide):
        return []
    return [rule.size if isinstance(rule, Declare) else rule.condition]


def _parts_of(rule: ShapeRule) -> list[ShapeRule]:
    """Conditions joined by `&` are mended one at a time."""
    if not isinstance(rule, Require):
        return [rule]
    parts = walk([rule.condition], lambda node: node.args if node.calls("and") else ())
    return [Require(part, rule.message) for part in parts if not part.calls("and")]


class ShapeSearch:
    def __init__(self, operator: Operator, rng: Generator) -> None:
        self._operator, self._rng = operator, rng
        self._inputs = {tensor.name: tensor for tensor in operator.inputs}
        self._attrs = {spec.name: spec for spec in operator.attrs}
        narrowing = candidates.attr_conditions(operator).items()
        self._rules = [
            *(part for rule in operator.shape_rules for part in _parts_of(rule)),
            *(Require(holds, f"{name} is outside its sample=") for name, holds in narrowing),
        ]
        # A condition on attrs alone goes first, so that it is settled before shapes depend on it.
        self._rules.sort(key=lambda rule: not _on_attrs_alone(rule))
        formulas = [node for rule in self._rules for node in _formulas_of(rule)]
        roots = [*formulas, *operator.formulas.values()]
        self._landmarks = {a.name: candidates.attr_landmarks(a, roots) for a in operator.attrs}
        items = [i for t in operator.inputs for p in patterns.parse(t.spec.pattern) for i in p]
        self.axes = tuple(a for a in patterns.axes_in(tuple(items)) if not a.isdecimal())
        self._runs = {item.axes[0] for item in items if item.run}

    def find(
        self, largest: int, plain: bool, cost: Callable[[Shapes], float]
    ) -> tuple[Draft, Shapes]:
        """Dimensions are at most `largest`, where the rules allow.

        A `plain` call passes every input at full size, with the default attrs. The first call that
        has a `cost` of at most 1 is taken, or else the cheapest.
        """
        costly: list[tuple[float, Draft, Shapes]] = []
        message = "every call that the rules accept is empty"
        for restart in range(_RESTARTS):
            most = max(2, largest + restart // 3 - len(costly))
            attrs = {
                name: spec.default if plain and not spec.required else self._attr(name)
                for name, spec in self._attrs.items()
            }
            optional = [name for name, tensor in self._inputs.items() if tensor.spec.optional]
            draft = Draft(
                attrs,
                {axis: self._extent(axis, most, plain and not restart) for axis in self.axes},
                frozenset(name for name in optional if not plain and self._rng.random() < 0.4),
                None if plain else int(self._rng.integers(2**32)),
            )
            draft, outcome = self.mend(draft, most, _REPAIRS)
            if isinstance(outcome, _Refusal):
                message = outcome.message
            elif all(map(outcome.size, outcome.extents)):
                if (price := cost(outcome)) <= 1:
                    return draft, outcome
                costly.append((price, draft, outcome))
            plain = plain and restart < _RESTARTS // 2
        if costly:
            price, draft, shapes = min(costly, key=lambda each: each[0])
            if price <= _HIGHEST_COST:
                return draft, shapes
            message = (
                f"even {dict(shapes.shapes)} with {dict(draft.attrs)} is too large to interpret"
            )
        raise NoSampleError(f"found no shapes and attrs that it accepts: {message}")

    def resized(self, draft: Draft, axis: str, length: int) -> tuple[Draft, Shapes] | None:
        """The draft with another length for an axis, or for a run's last dimension."""
        extent = (*draft.extents[axis][:-1], length)
        changed = replace(draft, extents={**draft.extents, axis: extent})
        outcome = self._try(changed)
        if isinstance(outcome, _Refusal):
            # Axes that must agree change together.
            twins = {a: extent for a, old in draft.extents.items() if old == draft.extents[axis]}
            changed = replace(draft, extents={**draft.extents, **twins})
            outcome = self._try(changed)
        return None if isinstance(outcome, _Refusal) else (changed, outcome)

    def mend(self, draft: Draft, largest: int, repairs: int) -> tuple[Draft, Shapes | _Refusal]:
        outcome = self._try(draft)
        for _ in range(repairs):
            if not isinstance(outcome, _Refusal):
                break
            changed = self._mutated(draft, outcome.rule, largest)
            result = self._try(changed)
            if not isinstance(result, _Refusal) or result.progress >= outcome.progress:
                draft, outcome = changed, result
        return draft, outcome

    def _attr(self, name: str) -> Any:
        return candidates.draw_attr(self._rng, self._attrs[name], self._landmarks[name])

    def _extent(self, axis: str, largest: int, plain: bool = False) -> Sizes:
        rank = pick(self._rng, [0, 1, 1, 1, 2, 2]) if axis in self._runs and not plain else 1
        lengths = [1, *range(2, largest + 1), *range(2, largest + 1)]
        return tuple(pick(self._rng, lengths[plain:]) for _ in range(rank))

    def _shape(self, tensor: Tensor, extents: Mapping[str, Sizes], style: int | None) -> Sizes:
        alternatives = patterns.parse(tensor.spec.pattern)
        rng = np.random.default_rng([style or 0, list(self._inputs).index(tensor.name)])
        shrinks = style is not None and tensor.repeats and rng.random() < 0.6
        shape: list[int] = []
        for item in alternatives[0] if style is None else pick(rng, alternatives):
            dims = [length for axis in item.axes for length in extents.get(axis) or _fixed(axis)]
            if item.broadcasts and shrinks:
                dims = [length if rng.random() < 0.6 else 1 for length in dims]
                dims = dims[1:] if item.run and rng.random() < 0.4 else dims
            shape += dims if item.run else [math.prod(dims) if item.size is None else item.size]
        return tuple(shape)

    def _try(self, draft: Draft) -> Shapes | _Refusal:
        """Apply the rules. An input that does not fit is remade once, from the sizes known."""
        passed = {
            name: self._shape(tensor, draft.extents, draft.style)
            for name, tensor in self._inputs.items()
            if name not in draft.absent
        }
        remade: set[str] = set()
        while True:
            shapes = Shapes(self._operator.name, passed, draft.attrs)
            for progress, rule in enumerate(self._rules):
                known = dict(shapes.extents)
                try:
                    apply_rule(rule, self._operator, shapes)
                except ValueError as error:
                    if not isinstance(rule, Bind | Divide) or rule.input in remade:
                        return _Refusal(progress, rule, str(error))
                    extents = {**draft.extents, **{a: sizes_of(e) for a, e in known.items()}}
                    passed[rule.input] = self._shape(self._inputs[rule.input], extents, draft.style)
                    remade.add(rule.input)
                    break
            else:
                return shapes

    def _suspects(self, rule: ShapeRule) -> list[tuple[str, str]]:
        """The choices that a rule depends on, as a kind and a name."""
        declared = {each.axis: each for each in self._rules if isinstance(each, Declare)}
        found: list[tuple[str, str]] = []
        axes = [rule.axis] if isinstance(rule, Declare) else []
        if isinstance(rule, Bind | Divide):
            axes += self._inputs[rule.input].axes
        for node in walk(_formulas_of(rule)):
            if isinstance(node, AttrRef | Given):
                name = node.name
                found.append(("attr" if name in self._attrs else "absent", name))
            elif isinstance(node, Rank):
                axes += self._inputs[node.name].axes
            elif isinstance(node, Size):
                axes.append(node.name)
        for axis in axes:
            found += [("extent", axis)] * (axis in self.axes)
            if axis in declared and declared[axis] is not rule:
                found += self._suspects(declared[axis])
        return found

    def _mutated(self, draft: Draft, rule: ShapeRule, largest: int) -> Draft:
        rng = self._rng
        anything = [*(("extent", a) for a in self.axes), *(("attr", a) for a in self._attrs)]
        suspects = self._suspects(rule) if rng.random() < 0.9 else anything
        kind, name = pick(rng, suspects or [("style", "")])
        if kind == "attr":
            return replace(draft, attrs={**draft.attrs, name: self._attr(name)})
        if kind == "absent":
            return replace(draft, absent=draft.absent ^ {name})
        if kind != "extent":
            return draft
        extent = self._extent(name, largest)
        if rng.random() < 0.5:
            hints = [*candidates.constants_in(_formulas_of(rule)), *draft.attrs.values()]
            hints += map(math.prod, draft.extents.values())
            hint = pick(rng, [n for n in hints if type(n) is int and 0 < n <= 4096] or [1])
            extent = (pick(rng, [hint, hint, hint + 1, 2 * hint]),)
        elif name in self._runs and rng.random() < 0.3:
            extent = (*draft.extents[name], 2)[:6]
        return replace(draft, extents={**draft.extents, name: extent})


def _fixed(axis: str) -> Sizes:
    return (int(axis),) if axis.isdecimal() else ()


def _on_attrs_alone(rule: ShapeRule) -> bool:
    leaves = walk(_formulas_of(rule))
    return isinstance(rule, Require) and all(not isinstance(n, Size | Rank) for n in leaves)
