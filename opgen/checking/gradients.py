"""Hold a grad op against finite differences, and a declared gradient against the derived one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opgen.autodiff.grad_op import family, rewritten
from opgen.checking.findings import Mismatch, at_element
from opgen.checking.interpreter import Arrays, Call, Hook, interpret
from opgen.checking.rounding import first_difference
from opgen.checking.samples import grad_call, random_gradients
from opgen.ir.declared import WithGradient
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Node, TensorRef, walk
from opgen.ir.operator import Operator, gradient_name
from opgen.runtime.spec.dtypes import Array

_STEP, _SECOND_STEP = 1e-5, 7.3e-5
_TOLERANCE = 1e-5
_NEGLIGIBLE = 1e-9  # a slope that cancellation within the formula can hide
_LOOSEST = 1e-3  # a difference that is less certain than this proves nothing
_MOST_SUSPECTS = 32

Loss = Callable[[Array], Array]


@dataclass(frozen=True)
class _Slope:
    value: float
    error: float

    def is_sharp(self, scale: float) -> bool:
        return self.error <= _LOOSEST * scale + 100 * _NEGLIGIBLE

    def refutes(self, claimed: float, scale: float) -> bool:
        return not abs(claimed - self.value) <= self.error + _TOLERANCE * scale + _NEGLIGIBLE


def _slope(loss: Loss, direction: Array, step: float = _STEP) -> _Slope:
    """A central difference.

    Its error is taken from the higher differences, which a kink, a jump or rounding make large.
    """
    try:
        a, b, c, d, e = (loss(multiple * step * direction) for multiple in range(-2, 3))
    except IndexError:
        return _Slope(0, np.inf)
    third, fourth = (e - a) - 2 * (d - b), (a - c) + (e - c) - 4 * ((b - c) + (d - c))
    error = 4 * float(abs(third).sum() + abs(fourth).sum() + 1e-15 * abs(c[a != e]).sum()) / step
    return _Slope(float((d - b).sum()) / (2 * step), error if np.isfinite(error) else np.inf)


def _moving_as_its_proxy(_: Node, node: Node) -> Node:
    """With each `stop_grad` held, a surrogate then has the slope that it claims."""
    if not node.calls("surrogate"):
        return node
    value, proxy = node.args
    change = where(apply("isfinite", proxy), proxy - apply("stop_grad", proxy), 0.0)
    return apply("stop_grad", value) + change


def _behind_surrogates(operator: Operator) -> set[str]:
    """The inputs of an operator inside this one whose gradient differs on purpose."""
    nodes = walk(operator.formulas.values())
    inside = (node for node in nodes if isinstance(node, WithGradient) and node.is_surrogate)
    return {
        node.name for node in walk(inside) if isinstance(node, TensorRef) and node.dtype is float
    }


class GradientCheck:
    """Checks the formulas of an operator's grad ops, in the interpreter.

    Over all calls, `tried`, `finite` and `confirmed` gather the outputs and gradients that were so.
    """

    def __init__(self, members: Sequence[Operator]) -> None:
        self._members = members
        declared = members[0]
        self.surrogates = {name for name, g in declared.gradients.items() if g.surrogate}
        self._smoothed = [rewritten(each, _moving_as_its_proxy) for each in members]
        self._declared = sorted(declared.gradients.keys() - self.surrogates)
        underived = replace(declared, gradients={}, order=1)
        self._derived = family(underived)[-1] if self._declared else declared
        # In the exact gradient of a formula that has none, a `stop_grad` excuses nothing.
        surrogates = [declared.gradients[name].formula for name in self.surrogates]
        self._stops = any(
            node.calls("stop_grad", "surrogate")
            for node in walk([*declared.formulas.values(), *surrogates])
        )
        self._unverifiable = _behind_surrogates(declared)
        self.surrogates |= self._unverifiable
        self.tried: set[str] = set()
        self.finite: set[str] = set()
        self.confirmed: set[str] = set()

    def __call__(self, call: Call, extreme: bool = False) -> None:
        """Raises Mismatch. At `extreme` values a gradient may overflow though no result does."""
        rng = np.random.default_rng(call.key)
        results = self._results(0, call, self._holding_constants())
        for name, values in results.items():
            self._note(name, np.isfinite(values).any() or not values.size, confirmed=True)
        # A lone element is a singular point of many formulas, such as a standard deviation.
        shapes = call.shapes(self._members[0])
        must_be_finite = not extreme and all(shapes.size(axis) > 1 for axis in shapes.extents)
        for order, grad_op in enumerate(self._members[1:], 1):
            subject = self._members[order - 1]
            # A NaN in one result rightly spreads to the gradient of all that it depends on.
            must_be_finite &= all(np.isfinite(x).all() for x in results.values())
            incoming = random_gradients(subject, results, rng)
            if not incoming:
                return
            if len(incoming) > 1 and rng.random() < 0.3:
                del incoming[str(rng.choice(list(incoming)))]
            backward = grad_call(subject, call, results, incoming)
            gradients = interpret(grad_op, backward)
            if order == 1:
                self._against_derived(backward, gradients)
            for name in call.inputs:
                gradient = gradients.get(gradient_name(name))
                if gradient is None or not gradient.size:
                    continue
                if name in (self.surrogates if order == 1 else self._unverifiable):
                    self._note(gradient_name(name), np.isfinite(gradient).any(), confirmed=True)
                    continue
                loss = self._loss(order - 1, call, name, results, incoming)
                self._against_differences(grad_op, backward, name, gradient, loss, must_be_finite)
            call, results = backward, gradients

    def _holding_constants(self) -> Hook | None:
        """Holds each `stop_grad` at the value that it first has, as the gradient does."""
        held: dict[tuple[Node, tuple[int, ...]], Array] = {}

        def hook(node: Node, here: tuple[int, ...], value: Array) -> Array:
            return held.setdefault((node, here), value) if node.calls("stop_grad") else value

        return hook if self._stops else None

    def _note(self, label: str, finite: object, confirmed: bool) -> None:
        self.tried.add(label)
        if finite:
            self.finite.add(label)
            if confirmed:
                self.confirmed.add(label)

    def _results(self, order: int, call: Call, constants: Hook | None) -> Arrays:
        """Intermediates are computed anew, because a second derivative reaches through them."""
        declared = self._smoothed[0]
        if order and any(tensor.spec.intermediate for tensor in declared.outputs):
            own = {t.name: call.inputs[t.name] for t in declared.inputs if t.name in call.inputs}
            results = interpret(declared, replace(call, inputs=own), constants)
            call = grad_call(declared, call, results, {})
        return interpret(self._smoothed[order], call, constants)

    def _loss(self, order: int, call: Call, name: str, results: Arrays, incoming: Arrays) -> Loss:
        """The terms of the loss whose gradient is `incoming`, given a step in one input."""
        constants = self._holding_constants()
        self._results(order, call, constants)

        def terms(step: Array) -> Array:
            moved = call.with_inputs({name: np.asarray(call.inputs[name] + step)})
            new = self._results(order, moved, constants) if step.any() else results
            return np.concatenate(
                [(new[n] * g)[np.isfinite(results[n])] for n, g in incoming.items()]
            )

        return terms

    def _against_derived(self, call: Call, gradients: Arrays) -> None:
        names = [gradient_name(name) for name in self._declared if name in call.inputs]
        derived = interpret(self._derived, call) if names else {}
        for name in names:
            # A gradient is often declared to be finite where the derived one is not.
            expected = np.where(np.isfinite(derived[name]), derived[name], gradients[name])
            sources = [self._derived, self._members[1]]
            index = first_difference(gradients[name], expected, name, sources, call, _TOLERANCE)
            if index is not None:
                raise Mismatch(
                    "the declared gradient differs from the derived one: "
                    f"{at_element(name, index)} is {gradients[name][index]:.8g}, "
                    f"but should be {expected[index]:.8g}",
                    self._members[1],
                    call,
                    "Mend op.grad, or remove it. If it differs on purpose, pass surrogate=True.",
                )

    def _against_differences(
        self,
        grad_op: Operator,
        call: Call,
        name: str,
        gradient: Array,
        loss: Loss,
        must_be_finite: bool,
    ) -> None:
        """Step along one random direction, and only if that fails, element by element."""
        rng = np.random.default_rng([call.key, 1])
        usable = np.isfinite(gradient)
        # Steps are relative, so that a small value is not carried out of its domain.
        sizes = np.clip(abs(call.inputs[name]), 1e-3, 1)
        signs = rng.choice([-1, 1], gradient.shape)
        direction = np.where(usable, signs * sizes * rng.uniform(0.5, 1, sizes.shape), 0)
        claims = np.where(usable, gradient, 0) * direction
        slope, scale = _slope(loss, direction), float(abs(claims).sum())
        refuted = slope.refutes(claims.sum(), scale)
        self._note(
            gradient_name(name)
            + (f" of {grad_op.name}" if grad_op is not self._members[1] else ""),
            usable.any() and loss(np.zeros(())).size,
            slope.is_sharp(scale) and not refuted,
        )
        suspects = np.argwhere(~usable)[: 4 * must_be_finite].tolist()
        if refuted:
            suspects += np.argwhere(usable).tolist()
        elif not slope.is_sharp(scale):
            # Some element is at a kink, which must not excuse the others.
            suspects += rng.permutation(np.argwhere(usable))[:3].tolist()
        for index in map(tuple, suspects[:_MOST_SUSPECTS]):
            unit = np.zeros(gradient.shape)
            unit[index] = size = sizes[index]
            for step in (_SECOND_STEP, _STEP):
                slope = _slope(loss, unit, step)
                local = abs(slope.value) + scale / gradient.size / 100
                if not (slope.is_sharp(local) and slope.refutes(gradient[index] * size, local)):
                    break
            else:
                raise Mismatch(
                    "the gradient differs from finite differences: "
                    f"{at_element(gradient_name(name), index)} is {gradient[index]:.8g}, "
                    f"but should be {slope.value / size:.6g}",
                    grad_op,
                    call,
                    "" if usable[index] else "Guard the step that gives 0 * inf with og.where.",
                )
