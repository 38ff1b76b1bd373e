"""Hold the compiled kernels and the generated shape inference against the interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from opgen.checking.findings import OUR_FAULT, Mismatch, at_element
from opgen.checking.interpreter import Arrays, Call, interpret
from opgen.checking.rounding import first_difference
from opgen.checking.samples import grad_call, in_dtype, random_gradients
from opgen.ir.operator import Operator
from opgen.runtime.calls import api
from opgen.runtime.cpu import threads
from opgen.runtime.spec.dtypes import Array

_THREADS = 3


def _strided(values: Array) -> Array:
    """The same values, in every other element of a buffer and with the first dimension reversed."""
    if not values.ndim:
        return values
    buffer = np.full((*values.shape, 2), np.nan if values.dtype.kind == "f" else -7)
    view = buffer.astype(values.dtype)[::-1, ..., 0]
    view[...] = values
    return view


class KernelCheck:
    def __init__(self, members: Sequence[Operator], package: ModuleType) -> None:
        self._members = members
        self._functions = {member.name: getattr(package, member.name) for member in members}

    def __call__(
        self, call: Call, dtype: type, strided: bool = False, threaded: bool = False
    ) -> None:
        """Run the operator and then its grad ops. Raises Mismatch."""
        rng = np.random.default_rng(call.key)
        outputs: Arrays = {}
        for member in self._members:
            call = in_dtype(call, dtype)
            expected = interpret(member, call)
            passed = call.with_inputs({n: _strided(x) for n, x in call.inputs.items() if strided})
            remark = " on strided views" * strided
            with threads.limited_to(_THREADS):
                actual = self._run(member, passed)
            self._compare(member, call, actual, expected, dtype, remark)
            self._check_inference(member, call, actual)
            if threaded:
                self._check_one_thread(member, passed, actual)
            if member.forward is None:
                outputs = actual
            elif outputs.keys() & api.grad_op(self._functions[member.forward.name]).saved:
                saved = {f"saved_{name}": values for name, values in outputs.items()}
                actual = self._run(member, passed.with_inputs(saved))
                self._compare(member, call, actual, expected, dtype, f"{remark} with saved outputs")
            if member.forward is self._members[0]:
                self._check_residuals(member, passed, dtype)
            if len(expected) > 1:
                wanted = str(rng.choice(list(expected)))
                alone = self._run(member, passed, (wanted,))
                right = {wanted: expected[wanted]}
                self._compare(member, call, alone, right, dtype, f"{remark} run for it alone")
            incoming = random_gradients(member, expected, rng)
            if not incoming:
                return
            call = grad_call(member, call, expected, incoming)

    def _run(
        self,
        member: Operator,
        call: Call,
        wanted: tuple[str, ...] | None = None,
        residuals: Sequence[Any] = (),
    ) -> Arrays:
        operator = api.operator_of(self._functions[member.name])
        inputs = [*(call.inputs.get(spec.name) for spec in operator.tensors), *residuals]
        attrs = [call.attrs[spec.name] for spec in member.attrs]
        try:
            return operator.run(inputs, attrs, wanted, call.key)
        except Exception as error:
            problem = f"a valid call raised {type(error).__name__}: {error}"
            raise Mismatch(problem, member, call, OUR_FAULT) from error

    def _compare(
        self, member: Operator, call: Call, actual: Arrays, expected: Arrays, dtype: type, how: str
    ) -> None:
        has_floats = any(values.dtype.kind == "f" for values in call.inputs.values())
        for name, right in expected.items():
            got = actual[name]
            floating = np.dtype(dtype) if has_floats else got.dtype
            form = right.shape, (floating if right.dtype.kind == "f" else right.dtype).name
            if (got.shape, got.dtype.name) != form:
                problem = f"{name} is {(got.shape, got.dtype.name)}, but should be {form}"
            elif (index := first_difference(got, right, name, [member], call)) is not None:
                element = at_element(name, index)
                problem = f"{element} is {got[index]:.8g}, but should be {right[index]:.8g}"
            else:
                continue
            problem = f"the kernel{how} differs from the formula: {problem}"
            raise Mismatch(problem, member, call, OUR_FAULT)

    def _check_residuals(self, grad_op: Operator, call: Call, dtype: type) -> None:
        """What `vjp` may keep must change neither the results nor the gradients."""
        declared = self._members[0]
        operator = api.operator_of(self._functions[declared.name])
        if not (names := [each.name for each in operator.residuals]):
            return
        outputs = self._run(declared, call)
        kept = self._run(declared, call, (*outputs, *names))
        self._compare(declared, call, kept, outputs, dtype, " of vjp")
        passed = call.with_inputs(outputs)
        expected = self._run(grad_op, passed)
        for count in {sum(not each.is_costly for each in operator.residuals), len(names)}:
            found = self._run(grad_op, passed, residuals=[kept[name] for name in names[:count]])
            self._compare(grad_op, call, found, expected, dtype, " of vjp")

    def _check_one_thread(self, member: Operator, call: Call, threaded: Arrays) -> None:
        with threads.limited_to(1):
            serial = self._run(member, call)
        for name, values in threaded.items():
            if not np.array_equal(values, serial[name], equal_nan=True):
                problem = f"{name} differs between 1 thread and {_THREADS}"
                raise Mismatch(problem, member, call, OUR_FAULT)

    def _check_inference(self, member: Operator, call: Call, actual: Arrays) -> None:
        """Infer from the real shapes, then with the dimensions of each size named or unknown."""
        real = {name: values.shape for name, values in call.inputs.items()}
        absent = {tensor.name: None for tensor in member.inputs if tensor.name not in real}
        lengths = sorted({length for shape in real.values() for length in shape})
        disguises: list[Mapping[int, str | None]] = [{}]
        disguises += [{length: mask} for length in lengths for mask in (f"size_{length}", None)]
        for disguise in disguises:
            shapes = {n: tuple(disguise.get(d, d) for d in shape) for n, shape in real.items()}
            try:
                function = self._functions[member.name]
                inferred: Any = api.infer_shape(function, **shapes, **absent, **call.attrs)
            except ValueError as error:
                problem = f"shape inference refuses {shapes}: {error}"
                raise Mismatch(problem, member, call, OUR_FAULT) from error
            for name, values in actual.items():
                shape = inferred.get(name)
                allowed = [{d, f"size_{d}", None} if disguise else {d} for d in values.shape]
                fits = shape is not None and len(shape) == len(allowed)
                if not (fits and all(map(set.__contains__, allowed, shape))):
                    problem = (
                        f"from {shapes}, the shape of {name} is inferred as {shape}, "
                        f"but is {values.shape}"
                    )
                    raise Mismatch(problem, member, call, OUR_FAULT)
