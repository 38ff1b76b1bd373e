# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""What every framework needs to know of an operator."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..calls import api
from ..calls.arguments import unless_rounded
from ..calls.operator import Operator
from ..locking import cached_property, importing
from ..spec.independence import Independence
from ..spec.shapes import Dim, Shape


class Result(NamedTuple):
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


class Binding:
    """An operator, found by name so that a graph or another process can refer to it."""

    def __init__(self, package: str, name: str) -> None:
        self.package, self.name = package, name
        self.function = getattr(self._module(f"_ops.{name}"), name)
        self.operator: Operator = self.function._operator
        schema, maker = self.operator.schema, self.operator.maker
        self.outputs = tuple(spec.name for spec in schema.outputs)
        self.differentiable = tuple(
            spec.name for spec in schema.outputs if spec.grad and any(i.grad for i in schema.inputs)
        )
        self.is_second_grad = name.endswith("_grad_grad")
        self.constant = tuple(name for name in self.outputs if name not in self.differentiable)
        self._intermediates = tuple(spec.name for spec in schema.outputs if spec.intermediate)
        # The outputs that the backward pass takes. It can recompute the spare ones.
        takes = maker is not None and not self.operator.incoming
        self.spare = maker.saved if maker and takes else ()
        self.kept = (*self._intermediates, *self.spare) if takes else ()

    def __reduce__(self) -> tuple[Any, ...]:
        return binding_of, (self.package, self.name)

    def __repr__(self) -> str:
        return f"{self.package}.{self.name}"

    def _module(self, name: str) -> Any:
        with importing():
            return importlib.import_module(f"{self.package}.{name}")

    @cached_property
    def independence(self) -> Independence:
        return self._module("_independence").OPERATORS[self.name]  # type: ignore[no-any-return]

    @cached_property
    def is_map(self) -> bool:
        """Whether each element of a result depends only on the inputs' at the same place."""
        schema, facts = self.operator.schema, self.independence
        patterns = {spec.pattern.replace("#", "") for spec in (*schema.inputs, *schema.outputs)}
        is_apart = patterns == {f"*{axis}" for axis in facts.summed} and len(patterns) == 1
        return is_apart and not (self.operator.random or facts.reads_rank)

    @cached_property
    def grad(self) -> Binding:
        return binding_of(self.package, self.operator.grad.name)

    @cached_property
    def gradient_positions(self) -> dict[str, int]:
        """For each output of the grad op, the position of the input that it is the gradient of."""
        names = [spec.name for spec in self.operator.tensors]
        return {out: names.index(name) for out, name in self.operator.grad.gradient_of.items()}

    @cached_property
    def _savable(self) -> tuple[str, ...]:
        return tuple(spec.name.removeprefix("saved_") for spec in self.operator.grad.schema.saved)

    def with_kept(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        return (*wanted, *[name for name in self.kept if name not in wanted])

    def incoming(self, gradients: Sequence[Any]) -> dict[str, Any]:
        """The arguments of a pullback, by the names of their outputs."""
        if len(gradients) != len(self.differentiable):
            expected = ", ".join(self.grad.operator.incoming)
            raise TypeError(
                f"{self.grad.name}: expected the gradients {expected}, but got {len(gradients)}"
            )
        return dict(zip(self.differentiable, gradients, strict=True))

    def grad_inputs(
        self, inputs: Sequence[Any], outputs: Mapping[str, Any], gradients: Mapping[str, Any]
    ) -> list[Any]:
        """The grad op's inputs, from a call's inputs, kept outputs and incoming gradients."""
        count = len(self.operator.schema.inputs)
        return [
            *inputs[:count],
            *map(outputs.__getitem__, self._intermediates),
            *map(gradients.get, self.differentiable),
            *(inputs[count:] or map(unless_rounded, map(outputs.get, self._savable))),
        ]

    def results(
        self, shapes: Sequence[Shape | None], dtypes: Sequence[Any], attrs: Sequence[Any]
    ) -> dict[str, Result]:
        """Check a call that has no data, and say what it gives. The attrs are checked ones.

        The type `bool` can stand in for that of a Python number, since neither widens a result.
        """
        samples = self.operator.arrays([None if d is None else np.zeros((), d) for d in dtypes])
        derived = self.operator.infer(shapes, attrs).derived
        types = self.operator.output_dtypes(samples)
        return {name: Result(derived[name], types[name]) for name in types if name in derived}

    def wanted(self, wrt: Collection[str] | None) -> tuple[str, ...]:
        return self.operator.visible if wrt is None else self.operator.wanted_for(wrt)


@cache
def binding_of(package: str, name: str) -> Binding:
    return Binding(package, name)


def bound(
    op: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Binding, Sequence[Any], Sequence[Any]]:
    """The inputs and attrs of a call of an operator's function, for NumPy, Dask or CuPy."""
    package, _, module = (getattr(op, "__module__", None) or "").rpartition(".")
    if not hasattr(op, "_operator") and module in ("dask", "cuda"):
        op = binding_of(package, op.__name__).function
    operator, inputs, attrs = api.bind(op, args, kwargs)
    return binding_of(operator.module.rpartition("._ops.")[0], operator.name), inputs, attrs


@lru_cache(maxsize=1024)
def draws(binding: Binding, shapes: tuple[Shape | None, ...], attrs: tuple[Any, ...]) -> bool:
    """Whether a call needs a random key."""
    return binding.operator.draws(shapes, attrs)


def shapes_of(
    inputs: Sequence[Any], read: Callable[[Any], Dim] = lambda size: size
) -> tuple[Shape | None, ...]:
    return tuple(None if each is None else tuple(map(read, each.shape)) for each in inputs)
