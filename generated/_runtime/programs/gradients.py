# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""`grad` and `value_and_grad`: note each call on a tape, then run the grad ops in reverse.

The backward pass is made of ordinary calls, so an outer `grad` or `trace` records it in turn.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import cpu
from ..calls import arguments
from ..calls.holding import Hold
from ..calls.operator import level_of
from ..calls.pullbacks import converted, kept_for_backward, read_by_backward
from ..spec.dtypes import FLOATS
from ..spec.schema import TensorSpec
from ..spec.shapes import Shape
from .primitives import fill_like, plus, round_like, widened
from .trees import map_leaves
from .values import Recorder, Traced, as_tensor

# From the gradients of the outputs, and the names of the inputs of interest, to their gradients.
Pullback = Callable[[Mapping[str, Any], Sequence[str]], dict[str, Any]]


def shape_of(value: Any) -> Shape:
    return getattr(value, "shape", ())


class Watched(Traced):
    """A value that depends on an argument of the differentiated function."""

    def __init__(self, tape: Tape, value: Any, number: int) -> None:
        super().__init__(tape)
        self._value, self._number = value, number

    @property
    def shape(self) -> Shape:
        return shape_of(self._value)

    @property
    def dtype(self) -> Any:
        return np.dtype(float) if type(self._value) is float else self._value.dtype

    @property
    def lod(self) -> Any:
        return self._value.lod

    def __repr__(self) -> str:
        return f"Traced({self._value!r})"


class _Entry(NamedTuple):
    """A call. Values go by their numbers, so the tape holds only what a pullback reads."""

    pullback: Pullback
    inputs: dict[str, int]
    outputs: dict[str, int]


class _Sum:
    """The gradient of a value with so many uses. It is rounded once, whatever their number."""

    def __init__(self, uses: int, first: Any) -> None:
        self._like = first if uses > 2 else None
        self._total = widened(first, uses) if uses > 2 else first

    def add(self, term: Any) -> None:
        self._total = plus(self._total, term)

    def result(self) -> Any:
        return self._total if self._like is None else round_like(self._total, self._like)


def _pullback(
    operator: Any,
    inputs: Any,
    attrs: Any,
    outputs: Any,
    key: Any,
    keep: Callable[[Any, int | str, str], Any],
) -> Pullback:
    """`keep` guards a value that it will read, given its place or output's name, and a label."""
    if hasattr(operator, "gradients"):
        if operator.reads_constants:
            inputs = [keep(x, n, f"{operator.name}: an operand") for n, x in enumerate(inputs)]
        return lambda incoming, wrt: {
            name: operator.gradients[name](incoming["out"], *inputs, *attrs) for name in wrt
        }
    attrs = operator.checked_attrs(attrs)
    leading: list[Any] = []
    saved: list[Any] = []
    if operator.maker:
        leading, saved = kept_for_backward(operator, converted(operator, inputs), outputs)
        kept = [*leading, *saved]
        for n, source, label in read_by_backward(operator):
            kept[n] = keep(kept[n], source, label)
        leading, saved = kept[: len(leading)], kept[len(leading) :]
    differentiable = [spec.name for spec in operator.schema.outputs if spec.grad]

    def pullback(incoming: Mapping[str, Any], wrt: Sequence[str]) -> dict[str, Any]:
        for name in incoming:
            if name not in differentiable:
                raise ValueError(
                    f"{operator.name}: the result depends on {name}, but an intermediate output "
                    "has no gradient; compute it with other operators, or make it a visible output"
                )
        grad_op = operator.grad
        tensors = [*leading, *map(incoming.get, differentiable), *saved]
        found = grad_op.run(tensors, attrs, grad_op.wanted_for(wrt), key)
        return {grad_op.gradient_of[name]: gradient for name, gradient in found.items()}

    return pullback


class Tape(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self._entries: list[_Entry] = []
        self._numbers = itertools.count()
        self.hold = Hold(cpu())

    def watch(self, value: Any) -> Watched:
        return Watched(self, value, next(self._numbers))

    def unwrap(self, value: Any, path: str = "") -> Any:
        return value._value if self.owns(value) else value

    def record(self, operator: Any, inputs: Any, attrs: Any, wanted: Any, key: Any) -> Any:
        sources = {
            spec.name: each._number
            for spec, each in zip(operator.tensors, inputs, strict=True)
            if spec.grad and self.owns(each)
        }
        given, inputs = inputs, [self.unwrap(each) for each in inputs]
        if not sources:
            return operator.run(inputs, attrs, wanted, key)
        specs = operator.schema.outputs
        key = operator.lazy_key() if key is None else key
        computed = tuple(spec.name for spec in specs if spec.name in wanted or spec.intermediate)
        outputs = operator.run(inputs, attrs, computed, key)
        # Intermediates are watched too, so that a gradient which reaches one is an error, not zero.
        watched = {
            spec.name: self.watch(outputs[spec.name])
            for spec in specs
            if spec.name in outputs and (spec.grad or (spec.intermediate and spec.dtype is float))
        }

        def keep(value: Any, source: int | str, label: str) -> Any:
            """Nothing can write to a watched value, or to an output that is not handed out."""
            if isinstance(source, int):
                return value if self.owns(given[source]) else self.hold.keep(value, label)
            is_hidden = source in watched or source not in wanted
            return value if is_hidden else self.hold.keep(value, label)

        if watched:
            numbers = {name: each._number for name, each in watched.items()}
            pullback = _pullback(operator, inputs, attrs, outputs, key, keep)
            self._entries.append(_Entry(pullback, sources, numbers))
        return {name: watched.get(name, each) for name, each in outputs.items() if name in wanted}

    def backward(self, result: Any) -> dict[int, Any]:
        """The gradients of a scalar, by the number of each watched value that it depends on."""
        self.hold.check()
        uses = Counter(number for entry in self._entries for number in entry.inputs.values())
        sums = {result._number: _Sum(1, fill_like(1.0, result._value))} if self.owns(result) else {}
        while self._entries:
            pullback, inputs, outputs = self._entries.pop()
            incoming = {name: sums.pop(n).result() for name, n in outputs.items() if n in sums}
            if incoming:
                for name, gradient in pullback(incoming, list(inputs)).items():
                    if (number := inputs[name]) in sums:
                        sums[number].add(gradient)
                    else:
                        sums[number] = _Sum(uses[number], gradient)
        return {number: sums.pop(number).result() for number in list(sums)}


def _is_float(value: Any) -> bool:
    """A value of a static program has no dtype until it runs, and passes."""
    if arguments.is_python_number(value):
        return type(value) is float
    return not hasattr(value, "dtype") or value.dtype.name in FLOATS


def float_argument(leaf: Any, path: str) -> Any:
    value = as_tensor(TensorSpec(path, ""), leaf)
    if not _is_float(value):
        found = getattr(value, "dtype", type(value).__name__)
        raise TypeError(f"{path} must hold floats to have a gradient, but its dtype is {found}")
    return value


def _check_result(value: Any) -> None:
    is_tensor = level_of(value) >= 0 or isinstance(value, int | float | np.ndarray | np.generic)
    if not is_tensor:
        hint = "; with has_aux=True it may return a pair" if isinstance(value, tuple) else ""
        found = f"a {type(value).__name__}{hint}"
    elif shape_of(value) != ():
        found = f"the shape {value.shape}; reduce it first"
    elif not _is_float(value):
        found = f"the dtype {getattr(value, 'dtype', type(value).__name__)}"
    else:
        return
    raise TypeError(f"grad: the function must return a float scalar, but returned {found}")


def positions_of(argnums: Any, count: int) -> list[int]:
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(number, int | np.integer) for number in numbers):
        raise TypeError(f"grad: argnums must be an integer or a tuple of them, but is {argnums!r}")
    if not all(-count <= number < count for number in numbers):
        raise TypeError(f"grad: argnums is {argnums}, but got {count} arguments by position")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"grad: argnums is {argnums}, which names an argument twice")
    return positions


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the scalar result of `fun`, and its gradient.

    `argnums` is the position of the argument to differentiate by, or a tuple of them for a tuple
    of gradients. An argument may be nested lists, tuples and dicts of arrays; its gradient has the
    same form. With `has_aux`, `fun` returns `(result, aux)`, and that pair is the value.
    """
    if not callable(fun):
        raise TypeError(f"grad: expected a function, but got {fun!r}")

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        tape = Tape()
        try:
            return on_tape(tape, args, kwargs)
        finally:
            tape.hold.release()  # a traceback or a stray traced value may keep the tape alive

    def on_tape(tape: Tape, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
        watched = {}
        for position in positions_of(argnums, len(args)):
            watched[position] = map_leaves(
                lambda leaf, path: tape.watch(tape.hold.keep(float_argument(leaf, path), path)),
                args[position],
                f"grad: argument {position}",
            )
        # `fun` gets containers of its own, since it may rebind or pop their entries.
        own = map_leaves(lambda leaf, _: leaf, watched)
        with tape:
            returned = fun(*(own.get(position, arg) for position, arg in enumerate(args)), **kwargs)
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError("grad: with has_aux=True the function must return (result, aux)")
        result = returned[0] if has_aux else returned
        _check_result(tape.unwrap(result))
        found = tape.backward(result)

        def gradient_of(leaf: Watched, path: str) -> Any:
            return found[leaf._number] if leaf._number in found else fill_like(0.0, leaf._value)

        gradients = map_leaves(gradient_of, tuple(watched.values()))
        value = map_leaves(tape.unwrap, tuple(returned) if has_aux else returned)
        return value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return _named_after(fun, differentiated)


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the gradient of `fun`, or with `has_aux` the pair (gradient, aux).

    The arguments are those of `value_and_grad`.
    """
    both = value_and_grad(fun, argnums, has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return _named_after(fun, gradient)


def _named_after(fun: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    # Without the attributes of `fun`: the gradient of an operator must not pass for the operator.
    return functools.update_wrapper(wrapper, fun, updated=())
