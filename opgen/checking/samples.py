"""Valid calls of any operator, drawn from its patterns and checkers. They are seeded."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from opgen.autodiff.grad_op import family
from opgen.checking.candidates import SPREADS, InputDrawer, NoSampleError, pick
from opgen.checking.inference import sizes_of
from opgen.checking.interpreter import Arrays, Call, check_indices, interpret
from opgen.checking.rounding import is_chaotic, is_sum
from opgen.checking.shape_search import Draft, ShapeSearch
from opgen.ir.build import Scatter
from opgen.ir.nodes import Axes, Node, TensorRef, axes_of, base_axis, walk
from opgen.ir.operator import Operator
from opgen.ir.recurrences import Recur, sweep_of
from opgen.runtime.spec.shapes import Shapes

# A large call grows until it reaches one of these, which bound the interpreter's time and memory.
_MOST_ELEMENTS = 500_000
_MOST_VALUES = 12_000_000
_VALUES_PER_STEP = 1_000  # what one NumPy call in a recurrence costs, in array elements
_CAUTIONS = 8
_LONG_SUMS = (2**18, 2**17, 2**16, 2**15, 2**14)
_SMALL_PRIMES = 2 * 3 * 5 * 7 * 11 * 13
TERM = 0.1  # no short binary fraction, so that each addition rounds


class Sampler:
    def __init__(self, operator: Operator, seed: int = 0) -> None:
        self._operator = operator
        self.rng = np.random.default_rng(seed)
        self._search = ShapeSearch(operator, self.rng)
        self._drawers = {t.name: InputDrawer(operator, t) for t in operator.inputs}
        self._nodes = [list(walk(member.formulas.values())) for member in family(operator)]

    def restart(self, seed: int) -> None:
        self.rng.bit_generator.state = np.random.PCG64(seed).state

    def small(self, largest: int = 4, plain: bool = False, spread: str = "normal") -> Call:
        """A call with a few elements. A `plain` one has the default attrs and no broadcasting."""
        return self._retrying(lambda: self._filled(self._find(largest, plain)[1], spread))

    def large(self) -> Call:
        """A plain call that is large enough for threads and for whole vectors."""

        def attempt() -> Call:
            draft, shapes = self._find(4, plain=True)
            growing = [axis for axis in self._search.axes if draft.extents[axis]]
            while growing:
                axis = growing.pop(0)
                length = draft.extents[axis][-1]
                # An odd length leaves a partial vector, but a rule may ask for a multiple.
                options = (self._search.resized(draft, axis, 2 * length + n) for n in (1, 0))
                grown = next(filter(None, options), None)
                if grown and grown[1].shapes != shapes.shapes and self._cost(grown[1]) <= 1:
                    draft, shapes = grown
                    growing.append(axis)
            call = self._filled(shapes, "normal")
            return self._filled(shapes, "small") if is_chaotic(self._operator, call) else call

        return self._retrying(attempt)

    def empty(self) -> Iterator[Call]:
        """For each axis that may be empty, a plain call in which it is."""
        draft, _ = self._find(4, plain=True)
        for axis in self._search.axes:
            if emptied := self._search.resized(draft, axis, 0):
                with suppress(NoSampleError):
                    yield self._filled(emptied[1], "normal", finite=False)

    def refilled(self, call: Call, spread: str = "normal") -> Call:
        """Other values in the same shapes, which need no other kernels."""
        try:
            return self._filled(call.shapes(self._operator), spread)
        except NoSampleError:
            return call

    def spoiled(self, call: Call, value: float, names: Iterable[str]) -> Call:
        """With a NaN or an infinity in these inputs, unless `sample=` gives their domain."""
        free = (name for name in names if name not in self._operator.samples)
        return call.with_inputs(with_one(value, {n: call.inputs[n] for n in free}, self.rng))

    def long_sums(self) -> Iterator[Call]:
        """For each axis that is summed in turn, a call with many equal terms, and little else."""
        small, _ = self._find(2, plain=True)
        scatters_first = sorted(self._summed_axes().items(), key=lambda each: not each[1])
        for axis, targets in scatters_first:
            draft = small
            # A product of one row takes another route than a full one.
            for other in [each for each in self._search.axes if each != axis][:-1]:
                draft, _ = self._search.resized(draft, other, 1) or (draft, None)
            for length in _LONG_SUMS:
                grown = self._search.resized(draft, axis, length)
                # Where the other terms have room to spread out, a crowded place is hard to foresee.
                for target in targets:
                    grown = grown and (self._search.resized(grown[0], target, length) or grown)
                if grown and self._cost(grown[1]) <= 1.5:
                    with suppress(NoSampleError):
                        yield self._levelled(self._filled(grown[1], "fraction", finite=False))
                    break

    def _summed_axes(self) -> dict[str, list[str]]:
        """One axis of each sum, with those along which data says where its terms go."""
        found: dict[str, list[str]] = {}
        for node in (each for member in self._nodes[:2] for each in member):
            over = {base_axis(axis) for axis in node.bound}
            free = [axis for axis in self._search.axes if axis in over]
            if not (free and is_sum(node) and node.dtype is float):
                continue
            targets = found.setdefault(next((a for a in free if a in found), free[0]), [])
            for target, index in node.indices.items() if isinstance(node, Scatter) else ():
                is_data = any(isinstance(each, TensorRef) for each in walk([index]))
                if is_data and base_axis(target) in self._search.axes:
                    targets.append(base_axis(target))
        return found

    def _levelled(self, call: Call) -> Call:
        """Make the floats equal, and a fifth of the ids, at places that follow no short step."""
        inputs = {}
        for name, x in call.inputs.items():
            if x.dtype.kind == "f":
                term = x.flat[0] if name in self._operator.samples else TERM
                inputs[name] = np.full_like(x, term)
            elif x.dtype.kind == "i":
                crowd = np.gcd(np.arange(x.size), _SMALL_PRIMES).reshape(x.shape) == 1
                inputs[name] = np.where(crowd, x.flat[0], x)
        return call.with_inputs(inputs)

    def _find(self, largest: int, plain: bool) -> tuple[Draft, Shapes]:
        return self._search.find(largest, plain, self._cost)

    def _retrying(self, attempt: Callable[[], Call]) -> Call:
        for _ in range(20):
            with suppress(_OutOfRangeError):
                return attempt()
        return attempt()

    def _cost(self, shapes: Shapes) -> float:
        """The share of the interpreter's budget that a call takes."""

        def count(axes: Any) -> int:
            return math.prod(shapes.size(base_axis(axis)) for axis in axes)

        def spanned(node: Node) -> Axes:
            return axes_of(node.args) if isinstance(node, Scatter) else node.axes

        def values(nodes: list[Any]) -> int:
            total = sum(count(spanned(node) | node.bound) for node in nodes)
            for node in (each for each in nodes if isinstance(each, Recur)):
                body = sum(node.state in each.states for each in nodes)
                total += count(sweep_of(node).steps) * body * _VALUES_PER_STEP * 8
            return total

        tensors = (*self._operator.inputs, *self._operator.outputs)
        elements = max(count(tensor.axes) for tensor in tensors)
        return max(elements / _MOST_ELEMENTS, max(map(values, self._nodes)) / _MOST_VALUES)

    def _filled(self, shapes: Shapes, spread: str, finite: bool = True) -> Call:
        """Draw values, moving to narrower ranges until indices are inside and results finite."""
        spreads = dict.fromkeys(shapes.shapes, spread)
        fallbacks = [name for name in SPREADS if name not in ("normal", "wide")]
        best: tuple[float, Call] | None = None
        caution, problem = 0, ""
        for attempt in range(2 * _CAUTIONS + 2 * len(fallbacks)):
            inputs = {
                name: self._drawers[name].draw(
                    self.rng, shapes, sizes_of(shape), spreads[name], caution % _CAUTIONS
                )
                for name, shape in shapes.shapes.items()
            }
            call = Call(inputs, shapes.attrs, int(self.rng.integers(2**63)))
            try:
                check_indices(self._operator, call)
            except IndexError as error:
                caution, problem = caution + 1, str(error)
                if caution < 3:
                    continue
            else:
                share = _finite_share(interpret(self._operator, call)) if finite else 1
                if share == 1:
                    return call
                best = best if best and best[0] >= share else (share, call)
                caution = min(caution + 1, 3) if caution < 3 else caution
            common = fallbacks[attempt % len(fallbacks)]
            mixed = attempt >= 2 * len(fallbacks)
            spreads = {n: pick(self.rng, list(SPREADS)) if mixed else common for n in spreads}
        if best is None:
            raise _OutOfRangeError(f"found no data that it accepts: {problem}")
        return best[1]


class _OutOfRangeError(NoSampleError):
    """No values suit these shapes, though some may suit others."""


def _finite_share(outputs: Arrays) -> float:
    return min((float(np.isfinite(x).mean()) for x in outputs.values() if x.size), default=1)


def with_one(value: float, arrays: Arrays, rng: np.random.Generator) -> Arrays:
    """Copies of the float arrays, with this value in one place of each."""
    copies = {name: x.copy() for name, x in arrays.items() if x.dtype.kind == "f"}
    for x in copies.values():
        x.flat[rng.integers(x.size, size=min(x.size, 1))] = value
    return copies


def in_dtype(call: Call, dtype: type) -> Call:
    with np.errstate(over="ignore"):
        floats: Arrays = {n: x.astype(dtype) for n, x in call.inputs.items() if x.dtype.kind == "f"}
    return call.with_inputs(floats)


def grad_call(operator: Operator, call: Call, results: Arrays, incoming: Arrays) -> Call:
    """The call of an operator's grad op that follows a call of the operator."""
    kept = {t.name: results[t.name] for t in operator.outputs if t.spec.intermediate}
    return call.with_inputs(kept | {f"{name}_grad": x for name, x in incoming.items()})


def random_gradients(operator: Operator, results: Arrays, rng: np.random.Generator) -> Arrays:
    """A gradient for each differentiable result, which is zero where that is not finite."""
    return {
        t.name: np.where(np.isfinite(x), rng.normal(size=x.shape).astype(np.float32), np.float64(0))
        for t in operator.outputs
        if t.spec.grad and (x := results.get(t.name)) is not None
    }


def example_calls(operator: Operator) -> Iterator[tuple[Arrays, Mapping[str, Any]]]:
    """The inputs and attrs of a small call and of a large one, in float32. It may be a grad op."""
    chain = [operator]
    while chain[0].forward:
        chain.insert(0, chain[0].forward)
    sampler = Sampler(chain[0])
    for call in (sampler.small(plain=True), sampler.large()):
        for member in chain[:-1]:
            results = interpret(member, call)
            call = grad_call(member, call, results, random_gradients(member, results, sampler.rng))
        yield in_dtype(call, np.float32).inputs, call.attrs
