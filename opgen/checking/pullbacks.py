"""Hold `vjp` against the interpreter, on non-finite values, in half precision and on long sums."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from opgen.autodiff.grad_op import plain_grad_op
from opgen.checking.findings import OUR_FAULT, Mismatch, at_element
from opgen.checking.interpreter import Arrays, Call, interpret
from opgen.checking.rounding import beyond_doubt, first_difference
from opgen.checking.samples import grad_call, in_dtype, random_gradients
from opgen.ir.operator import Operator
from opgen.runtime.calls import streams


@contextmanager
def _seeded(seed: int) -> Iterator[int]:
    """Gives the key of the next call that draws. The user's stream goes on as it was."""
    before = streams._keys.getstate()
    streams.seed(seed)
    key = streams.next_key()
    streams.seed(seed)
    try:
        yield key
    finally:
        streams._keys.setstate(before)


def _rounded(arrays: Arrays, dtype: type) -> Arrays:
    """NumPy does not know bfloat16 for a float, so the reference gets its values in float32."""
    floats = (name for name, x in arrays.items() if x.dtype.kind == "f")
    wide = np.promote_types(dtype, np.float32)
    return arrays | {name: arrays[name].astype(dtype).astype(wide) for name in floats}


class PullbackCheck:
    def __init__(self, members: Sequence[Operator], package: ModuleType) -> None:
        self._operator, self._package = members[0], package
        # It reads no outputs, so that the reference is the same whatever `vjp` keeps.
        self._grad_op = plain_grad_op(members[0]) if members[1:] else None

    def __call__(
        self,
        call: Call,
        dtype: type = np.float32,
        alter: Callable[[Arrays], Arrays] = lambda incoming: incoming,
        drift: float = 0,
    ) -> None:
        """Raises Mismatch. `alter` changes the random incoming gradients."""
        operator, grad_op = self._operator, self._grad_op
        with _seeded(call.key) as key:
            exact = replace(call, inputs=_rounded(call.inputs, dtype), key=key)
            try:
                expected = interpret(operator, exact)
                incoming = random_gradients(operator, expected, np.random.default_rng(key))
                incoming = _rounded(alter(incoming), dtype) if grad_op else {}
                backward = grad_call(operator, exact, expected, incoming)
                gradients = interpret(grad_op, backward) if grad_op else {}
            except IndexError:  # a float that picks an index was changed
                return
            passed, incoming = in_dtype(exact, dtype), in_dtype(Call(incoming, {}), dtype).inputs
            try:
                actual = self._run(passed, incoming)
            except Exception as error:
                problem = f"a valid call raised {type(error).__name__}: {error}"
                raise Mismatch(problem, operator, passed, OUR_FAULT, incoming) from error
        if wrong := _difference(operator, exact, actual, expected, dtype, drift):
            raise Mismatch(wrong, operator, passed, OUR_FAULT)
        if grad_op and (wrong := _difference(grad_op, backward, actual, gradients, dtype, drift)):
            raise Mismatch(wrong, operator, passed, OUR_FAULT, incoming)

    def _run(self, call: Call, incoming: Arrays) -> Arrays:
        """The visible outputs and the gradients."""
        function = getattr(self._package, self._operator.name)
        gradients: Any = {}
        if self._grad_op:
            results, pullback = self._package.vjp(function, **call.inputs, **call.attrs)
            gradients = pullback(*incoming.values())._asdict()
        else:
            results = function(**call.inputs, **call.attrs)
        visible = [each.name for each in self._operator.outputs if not each.spec.intermediate]
        named = zip(visible, results if isinstance(results, tuple) else [results], strict=True)
        return dict(named, **gradients)


def _difference(
    source: Operator, call: Call, actual: Arrays, expected: Arrays, dtype: type, drift: float
) -> str | None:
    has_floats = any(values.dtype.kind == "f" for values in call.inputs.values())
    firm = beyond_doubt(source, call, expected)
    for name, right in expected.items():
        if (got := actual.get(name)) is None:
            continue
        if has_floats and right.dtype.kind == "f" and got.dtype != dtype:
            return f"{name} is {got.dtype.name}, but should be {np.dtype(dtype).name}"
        # Whether a result is NaN or infinite depends on the order of the operations.
        compared = firm[name] & (np.isfinite(got) | np.isfinite(right))
        index = first_difference(got, right, name, [source], call, drift=drift, among=compared)
        if index is not None:
            return (
                f"the kernel differs from the formula: {at_element(name, index)} "
                f"is {float(got[index]):.8g}, but should be {right[index]:.8g}"
            )
    return None
