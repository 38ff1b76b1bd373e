"""`trace`: record a function once, on shapes alone, as a static program.

A program runs by making its calls again. So it can be differentiated and traced like any function,
which is how it gets its backward pass and its inference form.
"""

from __future__ import annotations

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..calls import arguments, streams
from ..calls.api import checked_shape
from ..calls.operator import level_of
from ..locking import cached_property
from ..spec.schema import TensorSpec
from ..spec.shapes import Shape
from .gradients import float_argument, positions_of, shape_of, value_and_grad
from .trees import leaves, map_leaves
from .unknown_sizes import guarded, unguarded
from .values import Recorder, Traced, as_tensor

_RESULT = TensorSpec("trace: a result of the function", "")


@dataclass(frozen=True)
class Step:
    """One call. `inputs` and `outputs` map the operator's names to the program's variables."""

    type: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    attrs: Mapping[str, Any]
    _operator: Any = field(repr=False)
    _draw: int | None = field(repr=False)  # steps with the same number share their random draws


class _Name(str):
    """A variable in a tree of results. It prints without quotes."""

    __repr__ = str.__str__


class Symbol(Traced):
    """A variable of the program that is being recorded."""

    def __init__(self, builder: _Builder, name: str) -> None:
        super().__init__(builder)
        self._name, self._shape = name, guarded(builder.shapes[name])

    @property
    def shape(self) -> Shape:
        return self._shape

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "lod"):
            raise AttributeError(f"trace: {self._name} has no {name} until the program runs")
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"Traced({self._name}: {self._shape})"


class _Builder(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.shapes: dict[str, Shape] = {}
        self.constants: dict[str, Any] = {}
        self._constant_names: dict[Any, str] = {}
        self._draws: dict[Any, int] = {}
        self._counts: Counter[str] = Counter()

    def symbol(self, name: str, shape: Shape) -> Symbol:
        self.shapes[name] = shape
        return Symbol(self, name)

    def name_of(self, spec: TensorSpec, value: Any) -> str:
        """The variable for a value. One that the program does not compute becomes a constant."""
        if self.owns(value):
            return str(value._name)
        value = as_tensor(spec, value)
        if arguments.is_python_number(value):
            name = repr(value)
        else:
            identity: Any = id(value)
            if level_of(value) <= 0:
                # A read-only copy, held once however often the function passes the array.
                levels = getattr(value, "_levels", None)  # of a LoD tensor
                identity = value.dtype, value.shape, np.asarray(value).tobytes(), levels
                data = np.frombuffer(identity[2], value.dtype).reshape(value.shape)
                value = data if levels is None else value._around(data)
            fresh = f"constant.{len(self._constant_names)}"
            name = self._constant_names.setdefault(identity, fresh)
        self.constants.setdefault(name, value)
        self.shapes[name] = unguarded(shape_of(value))
        return name

    def record(self, operator: Any, inputs: Any, attrs: Any, wanted: Any, key: Any) -> Any:
        schema, attrs = operator.schema, operator.checked_attrs(attrs)
        variables = {
            spec.name: self.name_of(replace(spec, name=f"{operator.name}: {spec.name}"), each)
            for spec, each in zip(operator.tensors, inputs, strict=True)
            if each is not None or not spec.optional
        }
        shapes = [self.shapes.get(variables.get(spec.name, "")) for spec in operator.tensors]
        # Offsets come with the LoD tensor that the program is run on.
        pairs = zip(operator.tensors, shapes, strict=True)
        shapes = [(None,) if spec.offsets_of and each is None else each for spec, each in pairs]
        derived = operator.infer(shapes, attrs).derived
        label = f"{operator.name.removeprefix('numpy.')}_"
        self._counts[label] += 1
        label += str(self._counts[label] - 1)
        symbols = {
            spec.name: self.symbol(f"{label}.{spec.name}", derived[spec.name])
            for spec in schema.outputs
            if spec.name in derived and (spec.name in wanted or spec.intermediate)
        }
        self.steps.append(
            Step(
                operator.name,
                variables,
                {name: symbol._name for name, symbol in symbols.items()},
                {spec.name: value for spec, value in zip(schema.attrs, attrs, strict=True)},
                operator,
                None if key is None else self._draws.setdefault(key, len(self._draws)),
            )
        )
        return {name: symbol for name, symbol in symbols.items() if name in wanted}


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A recorded function. Call it as the function was called, or print it.

    `steps` lists its calls, and `shapes` has the shape of each variable by name.
    """

    steps: tuple[Step, ...]
    shapes: Mapping[str, Shape]
    _parameters: dict[str, Any]  # a tree of shapes for each
    _results: Any  # a tree of variables
    _constants: Mapping[str, Any]
    _differentiated: frozenset[str] = frozenset()  # the inputs that a run must fill with floats

    @property
    def output_shapes(self) -> Any:
        """The shapes of the results, nested as the function returns them."""
        return map_leaves(lambda name, _: self.shapes[name], self._results)

    def __call__(self, *args: Any) -> Any:
        values = {**self._constants, **self._bind(args)}
        keys: dict[int, Any] = {}
        for step, finished in zip(self.steps, self._last_uses, strict=True):
            operator, key = step._operator, None
            if step._draw is not None:
                key = keys.setdefault(step._draw, operator.lazy_key() or streams.LazyKey())
            outputs = operator.run(
                [values.get(step.inputs.get(spec.name, "")) for spec in operator.tensors],
                [step.attrs.get(spec.name, spec.default) for spec in operator.schema.attrs],
                tuple(step.outputs),
                key,
            )
            values.update((variable, outputs.pop(name)) for name, variable in step.outputs.items())
            for variable in finished:
                del values[variable]
        return map_leaves(lambda name, _: values[name], self._results)

    def with_backward(self, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Program:
        """This program with its backward pass appended. It returns what `value_and_grad` does."""
        program = _record(value_and_grad(self, argnums, has_aux), self._parameters)
        inputs = list(_input_names(self._parameters).values())
        chosen = leaves([inputs[position] for position in positions_of(argnums, len(inputs))])
        return replace(program, _differentiated=self._differentiated.union(chosen))

    def for_inference(self) -> Program:
        """This program with attrs at their `inference=` values, less what is extra or unused."""
        switched = replace(self, steps=tuple(map(_with_inference_attrs, self.steps)))
        program = _record(switched, self._parameters)  # the new attrs may change shapes
        extra = {
            step.outputs.get(spec.name)
            for step in program.steps
            for spec in step._operator.schema.outputs
            if spec.extra
        }
        results = map_leaves(lambda name, _: None if name in extra else name, program._results)
        used, steps = set(leaves(results)), []
        for step in reversed(program.steps):
            if outputs := {name: each for name, each in step.outputs.items() if each in used}:
                used.update(step.inputs.values())
                steps.append(replace(step, outputs=outputs, attrs=_portable_attrs(step)))
        used.update(self._inputs)
        return Program(
            tuple(reversed(steps)),
            {name: shape for name, shape in program.shapes.items() if name in used},
            self._parameters,
            results,
            {name: value for name, value in program._constants.items() if name in used},
            self._differentiated,
        )

    def __repr__(self) -> str:
        def declared(variable: str) -> str:
            sizes = ("?" if size is None else str(size) for size in self.shapes[variable])
            return f"{variable}: [{', '.join(sizes)}]"

        lines = [f"input {declared(name)}" for name in self._inputs]
        lines += [
            f"constant {declared(name)}"
            for name, value in self._constants.items()
            if not arguments.is_python_number(value)
        ]
        for step in self.steps:
            passed = [f"{name}={variable}" for name, variable in step.inputs.items()]
            passed += [f"{name}={value!r}" for name, value in step.attrs.items()]
            outputs = ", ".join(map(declared, step.outputs.values()))
            lines.append(f"{outputs} = {step.type}({', '.join(passed)})")
        return "\n".join([*lines, f"return {self._results!r}"])

    @cached_property
    def _inputs(self) -> list[str]:
        return leaves(_input_names(self._parameters))

    @cached_property
    def _last_uses(self) -> list[list[str]]:
        """For each step, the variables that can be freed after it."""
        seen, finished = set(leaves(self._results)), []
        for step in reversed(self.steps):
            last = {*step.inputs.values(), *step.outputs.values()} - seen
            seen |= last
            finished.append(list(last))
        return finished[::-1]

    def _bind(self, args: Sequence[Any]) -> dict[str, Any]:
        """The inputs by name, checked against the traced shapes."""
        if len(args) != len(self._parameters):
            names = ", ".join(self._parameters)
            raise TypeError(f"program: expected the arguments {names}, but got {len(args)}")
        expected, values = set(self._inputs), {}

        def take(leaf: Any, path: str) -> None:
            label = f"program: {path}"
            values[path] = (
                float_argument(leaf, label)
                if path in self._differentiated
                else as_tensor(TensorSpec(label, ""), leaf)
            )

        for name, arg in zip(self._parameters, args, strict=True):
            map_leaves(take, arg, name, lambda tree, path: path in expected)
        if values.keys() != expected:
            raise TypeError(
                f"program: expected the arrays {', '.join(self._inputs)}, "
                f"but got {', '.join(values) or 'none'}"
            )
        named: dict[str, tuple[int, str]] = {}
        for name in self._inputs:
            traced, shape = self.shapes[name], shape_of(values[name])
            sizes = [(a, b) for a, b in zip(traced, shape, strict=False) if isinstance(b, int)]
            if len(traced) != len(shape) or any(isinstance(a, int) and a != b for a, b in sizes):
                raise ValueError(f"program: {name} must have the shape {traced}, but has {shape}")
            for dim, size in sizes:
                if isinstance(dim, str) and named.setdefault(dim, (size, name))[0] != size:
                    first, owner = named[dim]
                    raise ValueError(f"program: {dim} is {size} in {name}, but {first} in {owner}")
        return values


def _with_inference_attrs(step: Step) -> Step:
    specs = step._operator.schema.attrs
    values = {spec.name: spec.inference for spec in specs if spec.inference is not None}
    return replace(step, attrs={**_portable_attrs(step), **values})


def _portable_attrs(step: Step) -> dict[str, Any]:
    """An attr that is dropped runs at its default, so one that cannot do so stays."""
    return {
        spec.name: step.attrs.get(spec.name, spec.default)
        for spec in step._operator.schema.attrs
        if not spec.extra or spec.required or spec.inference not in (None, spec.default)
    }


def _is_shape(tree: Any, path: str) -> bool:
    """A sequence of sizes. None alone is an unknown size here, not an absent array."""
    if isinstance(tree, dict) or tree == []:
        return False
    return all(isinstance(item, int | np.integer | str | None) for item in tree)


def _map_shapes(function: Callable[[Any, str], Any], parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: map_leaves(function, tree, name, _is_shape) for name, tree in parameters.items()}


def _input_names(parameters: dict[str, Any]) -> dict[str, Any]:
    return _map_shapes(lambda shape, path: path, parameters)


def _record(function: Callable[..., Any], parameters: dict[str, Any]) -> Program:
    builder = _Builder()
    symbols = _map_shapes(lambda shape, path: builder.symbol(path, shape), parameters)
    token = streams.tracing.set(True)
    try:
        with builder:
            returned = function(*symbols.values())
    finally:
        streams.tracing.reset(token)
    results = map_leaves(lambda leaf, _: _Name(builder.name_of(_RESULT, leaf)), returned)
    return Program(tuple(builder.steps), builder.shapes, parameters, results, builder.constants)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(count))
    except TypeError as error:
        raise TypeError(f"trace: the shapes do not fit the function: {error}") from None
    names = (
        [f"{name}[{n}]" for n in range(len(taken))] if isinstance(taken, tuple) else [name]
        for name, taken in bound.arguments.items()
    )
    return list(itertools.chain.from_iterable(names))


def trace(fun: Callable[..., Any], /, *shapes: Any) -> Program:
    """Record `fun` as a static program, from a shape for each of its arguments.

    A size may be a name such as "batch", or None or -1 for unknown. For an argument that is nested
    lists and dicts of arrays, nest the shapes alike. An array stands for its shape.
    """

    def checked(shape: Any, path: str) -> Shape:
        return unguarded(checked_shape("trace", path, getattr(shape, "shape", shape)))

    parameters = dict(zip(_parameter_names(fun, len(shapes)), shapes, strict=True))
    return _record(fun, _map_shapes(checked, parameters))
