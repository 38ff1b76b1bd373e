"""Hold a grad op against finite differences, and a declared gradient against the derived one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from opgen.autodiff.grad_op import family
from opgen.checking.interpreter import Arrays, Call, interpret
from opgen.checking.rounding import Mismatch, at_element, mismatch
from opgen.checking.samples import grad_call, random_gradients
from opgen.ir.nodes import Node
from opgen.ir.operator import Operator, gradient_name
from opgen.runtime.arguments import Array

_STEP = 1e-5
_TOLERANCE = 1e-5
_LOOSEST = 1e-3  # a difference that is less certain than this proves nothing


class _Constants:
    """Holds each `stop_grad` at the value that it first had, as the gradient does."""

    def __init__(self) -> None:
        self._held: dict[tuple[Node, tuple[int, ...]], Array] = {}

    def __call__(self, node: Node, here: tuple[int, ...], value: Array) -> Array:
        return self._held.setdefault((node, here), value) if node.calls("stop_grad") else value


@dataclass(frozen=True)
class _Slope:
    value: float
    error: float

    def refutes(self, claimed: float, scale: float) -> bool:
        return not abs(claimed - self.value) <= self.error + _TOLERANCE * scale


def _slope(loss_terms: Callable[[float], Array]) -> _Slope:
    """A central difference. Its error is taken from the higher differences, which a kink, a jump
    or rounding all make large."""
    with np.errstate(all="ignore"):
        try:
            a, b, c, d, e = (loss_terms(multiple * _STEP) for multiple in range(-2, 3))
        except IndexError:
            return _Slope(0, np.inf)
        third, fourth = (e - a) - 2 * (d - b), (a - c) + (e - c) - 4 * ((b - c) + (d - c))
        rough = abs(third).sum() + abs(fourth).sum() + 1e-15 * abs(c).sum()
        error = 4 * float(rough) / _STEP
        return _Slope(float((d - b).sum()) / (2 * _STEP), error if np.isfinite(error) else np.inf)


class GradientCheck:
    """`confirmed` and `finite` gather, over calls, the inputs whose gradient was so."""

    def __init__(self, members: Sequence[Operator], rng: Generator) -> None:
        self._members, self._rng = members, rng
        declared = members[0]
        self._surrogates = {name for name, g in declared.gradients.items() if g.surrogate}
        self._derived = family(replace(declared, gradients={}, order=1))[-1]
        self.tried: set[str] = set()
        self.finite: set[str] = set()
        self.confirmed: set[str] = set()

    def __call__(self, call: Call) -> None:
        """Raises Mismatch."""
        for order in range(1, len(self._members)):
            results = self._results(order - 1, call, _Constants())
            incoming = random_gradients(self._members[order - 1], results, self._rng)
            if len(incoming) > 1 and self._rng.random() < 0.3:
                del incoming[str(self._rng.choice(list(incoming)))]
            backward = grad_call(self._members[order - 1], call, results, incoming)
            gradients = interpret(self._members[order], backward)
            if order == 1:
                self._against_derived(backward, gradients)
            # A NaN in one result rightly spreads to the gradient of all that it depends on.
            sound = all(np.isfinite(x).all() for x in results.values())
            for tensor in self._members[order - 1].inputs:
                gradient = gradients.get(gradient_name(tensor.name))
                surrogate = order == 1 and tensor.name in self._surrogates
                if gradient is not None and tensor.name in call.inputs and not surrogate:
                    loss = self._loss(order - 1, call, tensor.name, results, incoming)
                    self._against_differences(order, backward, tensor.name, gradient, loss, sound)
            call = backward

    def _results(self, order: int, call: Call, constants: _Constants) -> Arrays:
        """Intermediates are computed anew, because a second derivative reaches through them."""
        if order:
            declared = self._members[0]
            own = {t.name: call.inputs[t.name] for t in declared.inputs if t.name in call.inputs}
            if any(tensor.spec.intermediate for tensor in declared.outputs):
                results = interpret(declared, replace(call, inputs=own), constants)
                call = grad_call(declared, call, results, {})
        return interpret(self._members[order], call, constants)

    def _loss(
        self, order: int, call: Call, name: str, results: Arrays, incoming: Arrays
    ) -> Callable[[Array], Array]:
        """The terms of the loss whose gradient is `incoming`, as a function of a step in one input."""
        constants = _Constants()
        self._results(order, call, constants)

        def terms(step: Array) -> Array:
            moved = call.with_inputs({name: np.asarray(call.inputs[name] + step)})
            new = self._results(order, moved, constants)
            return np.concatenate(
                [(new[n] * g)[np.isfinite(results[n])] for n, g in incoming.items()]
            )

        return terms

    def _against_derived(self, call: Call, gradients: Arrays) -> None:
        declared = self._members[0].gradients.keys() - self._surrogates
        names = [gradient_name(name) for name in sorted(declared) if name in call.inputs]
        if not names:
            return
        derived = interpret(self._derived, call)
        for name in names:
            # A gradient is often declared to be finite where the derived one is not.
            expected = np.where(np.isfinite(derived[name]), derived[name], gradients[name])
            sources = [self._derived, self._members[1]]
            index = mismatch(gradients[name], expected, name, sources, call, _TOLERANCE / 10)
            if index is not None:
                raise Mismatch(
                    f"the declared gradient differs from the derived one: "
                    f"{at_element(name, index)} is {gradients[name][index]:.8g}, "
                    f"but should be {expected[index]:.8g}",
                    self._members[1],
                    call,
                    "Mend op.grad, or remove it. If it differs on purpose, pass surrogate=True.",
                )

    def _against_differences(
        self,
        order: int,
        call: Call,
        name: str,
        gradient: Array,
        loss: Callable[[Array], Array],
        sound: bool,
    ) -> None:
        label = gradient_name(name) + " of " + self._members[order].name
        usable = np.isfinite(gradient)
        self.tried.add(label)
        if usable.any() and loss(np.zeros(())).size:
            self.finite.add(label)
        # Steps are relative, so that a small value is not carried out of its domain.
        sizes = np.clip(abs(call.inputs[name]), 1e-3, 1)
        signs = self._rng.choice([-1, 1], gradient.shape)
        direction = np.where(usable, signs * sizes * self._rng.uniform(0.5, 1, sizes.shape), 0)
        claims = np.where(usable, gradient, 0) * direction
        slope, scale = _slope(lambda step: loss(step * direction)), float(abs(claims).sum())
        suspects = np.argwhere(~usable)[: 4 * sound].tolist()
        if slope.refutes(claims.sum(), scale):
            suspects += np.argwhere(usable).tolist()
        elif slope.error <= _LOOSEST * scale + 1e-7:
            self.confirmed.add(label)
        for index in map(tuple, suspects):
            unit = np.zeros(gradient.shape)
            unit[index] = size = sizes[index]
            slope = _slope(lambda step, unit=unit: loss(step * unit))  # type: ignore[misc]
            smooth = slope.error <= _LOOSEST * abs(slope.value) + 1e-7
            floor = scale / gradient.size * 1e-2
            if smooth and slope.refutes(gradient[index] * size, abs(slope.value) + floor):
                raise Mismatch(
                    f"the gradient differs from finite differences: "
                    f"{at_element(gradient_name(name), index)} is {gradient[index]:.8g}, "
                    f"but should be {slope.value / size:.8g}",
                    self._members[order],
                    call,
                    "" if usable[index] else "Guard the step that gives 0 * inf with og.where.",
                )
