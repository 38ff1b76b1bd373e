# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""An operator at run time: check a call, plan it once for its signature, and run it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import is_
from types import ModuleType
from typing import Any

import numpy as np

from ..locking import cached_property, importing
from ..spec.backend import Backend, Operand, Signature
from ..spec.dtypes import FLOATS, Array, common_float, computed_in
from ..spec.plan import Plan
from ..spec.schema import GradMaker, Residual, Schema, TensorSpec
from ..spec.shapes import Shape, Shapes
from . import arguments, destinations, streams
from .cache import UNSEEN, Cache, Calls, kind_of, layout_of
from .prepared import PreparedCall, picker

__all__ = ["UNSEEN", "Operator", "is_taken_over", "kind_of", "layout_of", "level_of"]


def level_of(value: object) -> int:
    """How early an input takes over a call; -1 for one that does not."""
    return getattr(value, "_opgen_level", -1)


def is_taken_over(inputs: Sequence[Any]) -> bool:
    return any(hasattr(each, "_opgen_call") for each in inputs)


class Operator:
    """`inputs` are always in the schema's order, followed by the saved outputs; `attrs` likewise.

    An input may take over a call by having a method `_opgen_call`, which gets the operator and
    the first four arguments of `run`, and returns the wanted outputs by name. Traced values and
    LoD tensors do. Among several, the one with the highest `_opgen_level` goes first.
    """

    def __init__(
        self,
        module: str,
        schema: Schema,
        infer: Callable[..., None],
        schedule: Callable[..., None],
        backend: Callable[[], Backend],
        everything: Any,
        *,
        results: Any = None,
        maker: GradMaker | None = None,
        declared_inputs: int | None = None,
        incoming: tuple[str, ...] = (),
        random: bool = False,
        symmetric: bool = True,
        residuals: tuple[Residual, ...] = (),
        free: tuple[str, ...] = (),
        varying: Callable[..., Any] = lambda *_: ([], [], []),
    ) -> None:
        self.schema, self.name, self.maker, self.random = schema, schema.name, maker, random
        self.module, self._infer, self._schedule = module, infer, schedule
        self._backend, self._varying = backend, np.errstate(all="ignore")(varying)
        self.results, self.everything = results, everything  # the named tuples, if any
        self._declared_inputs = declared_inputs  # how many; they set the float type
        self.tensors = (*schema.inputs, *schema.saved)
        self.visible = tuple(spec.name for spec in schema.outputs if not spec.intermediate)
        self.incoming = incoming  # for a grad op: the gradients that come in
        self.symmetric = symmetric  # for a grad op: whether its derivative is a true Hessian
        # For a grad op: the input behind each output.
        self.gradient_of = {name: name.removesuffix("_grad") for name in self.visible if incoming}
        # An operator gives its residuals if they are wanted. They may follow its grad op's inputs.
        self.residuals = () if incoming else residuals
        taken = (TensorSpec(each.name, "", optional=True) for each in residuals if incoming)
        self._operands = (*self.tensors, *taken)
        self._residual_names = {each.name for each in residuals}
        self._free = {n: spec for n, spec in enumerate(schema.attrs) if spec.name in free}
        self.free_values = picker([*self._free])
        self._fixed_values = picker([n for n in range(len(schema.attrs)) if n not in self._free])
        self._kind_of = kind_of if any(spec.holds_several for spec in schema.attrs) else type
        self._outputs_for = lru_cache(self._checked_outputs_for)
        self.cache = Cache()

    @property
    def backend(self) -> Backend:
        return self._backend()

    @backend.setter
    def backend(self, backend: Backend) -> None:
        self._backend = lambda: backend
        self.cache.clear()

    def retarget(self, backend: Backend, kernels: ModuleType) -> None:
        """Run on another back end, with the module that was generated for it."""
        self.backend, self._schedule = backend, kernels.schedule
        if self._free:
            self._varying = np.errstate(all="ignore")(kernels.varying)

    @cached_property
    def grad(self) -> Operator:
        """The grad op."""
        if self.maker is None:
            reason = (
                "declare it with @og.define(order=2)"
                if self.gradient_of
                else "it has no differentiable input and output"
            )
            if self.name.endswith("_grad_grad"):
                reason = "derivatives go no further than the second"
            raise ValueError(f"{self.name}: no gradient was generated; {reason}")
        with importing():
            module = importlib.import_module(f"{self.module}_grad")
        return module._operator  # type: ignore[no-any-return]

    def checked_attrs(self, attrs: Sequence[Any]) -> tuple[Any, ...]:
        try:
            return tuple(map(arguments.attr_value, self.schema.attrs, attrs))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.name}: {error}") from None

    def arrays(self, inputs: Sequence[Any]) -> list[Array | None]:
        """The inputs as arrays. A Python number takes the float type of the others."""
        try:
            arrays = [
                None if value is None and spec.optional else arguments.as_array(spec, value)
                for spec, value in zip(self.tensors, inputs, strict=True)
            ]
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.name}: {error}") from None
        weak = [n for n, spec in enumerate(self.tensors) if arguments.is_weak(spec, inputs[n])]
        if weak:
            dtype = self.float_type(
                [None if n in weak else array for n, array in enumerate(arrays)]
            )
            for number in weak:
                arrays[number] = arguments.number_beside(dtype, inputs[number])
        return arrays

    def float_type(self, inputs: Sequence[Any]) -> np.dtype[Any]:
        """The type of the float results. Of each input, only its `dtype` is looked at."""
        return common_float(
            each.dtype
            for each in inputs[: self._declared_inputs]
            if each is not None and type(each) is not arguments.WeakScalar
        )

    def output_dtypes(self, inputs: Sequence[Any]) -> dict[str, np.dtype[Any]]:
        floating = self.float_type(inputs)
        by_name = {spec.name: each for spec, each in zip(self.tensors, inputs, strict=True)}
        dtypes = {}
        for spec in self.schema.outputs:
            source = by_name.get(self.gradient_of.get(spec.name, ""))
            is_typed = source is not None and type(source) is not arguments.WeakScalar
            if source is not None and is_typed and source.dtype.name in FLOATS:
                dtypes[spec.name] = common_float([source.dtype])
            elif spec.dtype is not float:
                dtypes[spec.name] = np.dtype(np.int64 if spec.dtype is int else bool)
            else:
                dtypes[spec.name] = computed_in(floating) if spec.intermediate else floating
        return dtypes

    def infer(self, shapes: Sequence[Shape | None], attrs: Sequence[Any]) -> Shapes:
        """Check shapes and checked attrs; the outputs' shapes are then in `.derived`."""
        named = {spec.name: value for spec, value in zip(self.schema.attrs, attrs, strict=True)}
        given = {spec.name: shape for spec, shape in zip(self._operands, shapes, strict=False)}
        known = Shapes(self.name, given, named)
        with np.errstate(all="ignore"):
            self._infer(known, *self._filled(attrs))
        return known

    def _filled(self, attrs: Sequence[Any]) -> list[Any]:
        """Formulas evaluate both sides of a `where`, so an absent attr needs some value."""
        return [
            value if value is not None or spec.type not in (bool, int, float, str)
            else (spec.type(),) * spec.length if spec.length else spec.type()
            for spec, value in zip(self.schema.attrs, attrs, strict=True)
        ]  # fmt: skip

    def _plan(
        self, shapes: Sequence[Shape | None], attrs: Sequence[Any], wanted: tuple[str, ...]
    ) -> Plan:
        known = self.infer(shapes, attrs)
        plan = self.backend.plan(known, [name for name in wanted if name in known.derived])
        is_zero = self.incoming and not any(map(known.given, self.incoming))
        if plan.outputs and not is_zero:
            with np.errstate(all="ignore"):
                self._schedule(plan, known, *self._filled(attrs))
        for name in self._residual_names.difference(plan.needed, known.shapes):
            del known.derived[name]  # or it would have a say in how the others are laid out
        return plan

    def draws(self, shapes: Sequence[Shape | None], attrs: Sequence[Any]) -> bool:
        """Whether a call with these shapes and checked attrs needs a random key."""
        return self.random and self._plan(shapes, attrs, self.everything._fields).draws

    def key(self, inputs: Sequence[Any], attrs: Sequence[Any], wanted: object) -> object:
        """Into `cache`. Generated functions build the same."""
        layouts = [None if each is None else layout_of(each) for each in inputs]
        return wanted, *layouts, *map(self._kind_of, attrs), *self._fixed_values(attrs)

    def prepare(
        self, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any = None
    ) -> tuple[PreparedCall, Array, list[Array | None]]:
        """Check a call. Give it prepared, with its table of numbers and its inputs as arrays.

        If the inputs were arrays already, the `key` will find it in `cache`.
        """
        count, cache = len(self.tensors), self.cache
        arrays, attrs = [*self.arrays(inputs[:count]), *inputs[count:]], self.checked_attrs(attrs)
        own, values = self.key(arrays, attrs, wanted), self.free_values(attrs)
        try:
            call, numbers = (calls := cache[own])[values]
        except UNSEEN:
            call = None
        if call is None:
            plan = self._plan([None if a is None else a.shape for a in arrays], attrs, wanted)
            call = PreparedCall(self, plan, self._signature(arrays), len(arrays))
            cache.make_room(call.executable.nbytes)
            varying = partial(self._varying, plan, plan.shapes)
            calls = cache.setdefault(own, Calls(varying, self._filled(attrs), self._free))
            _, numbers = calls.bind(values, call)
        if key is not None and all(map(is_, arrays, inputs)):
            cache.make_room()
            with suppress(TypeError):  # as for an attr in a list
                cache[key] = calls
        return call, numbers, arrays

    def planned(
        self, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...]
    ) -> tuple[Plan, Signature]:
        """What a back end would get of a call."""
        arrays = [*self.arrays(inputs[: len(self.tensors)]), *inputs[len(self.tensors) :]]
        shapes = [None if each is None else each.shape for each in arrays]
        return self._plan(shapes, self.checked_attrs(attrs), wanted), self._signature(arrays)

    def _signature(self, arrays: Sequence[Array | None]) -> Signature:
        operands = [a if a is None else Operand(a.dtype, a.shape, a.strides) for a in arrays]
        inputs = dict.fromkeys(self._operands) | dict(zip(self._operands, operands, strict=False))
        dtypes, floating = self.output_dtypes(arrays[: len(self.tensors)]), self.float_type(arrays)
        dtypes |= {each.name: computed_in(floating) for each in self.residuals}
        return Signature(inputs, dtypes, floating, self.visible)

    def run(
        self,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        wanted: tuple[str, ...] | None = None,
        key: int | Callable[[], Any] | None = None,
        offset: int = 0,
        out: Any = None,
    ) -> dict[str, Any]:
        """The wanted outputs by name, all by default. The gradient of an absent input is left out.

        `key` replays a call's random draws, and `offset` is the position of its first element.
        """
        wanted = self.everything._fields if wanted is None else wanted
        call = mark = None
        try:
            mark, arrays = self.key(inputs, attrs, wanted), inputs
            call, numbers = self.cache[mark][self.free_values((*attrs,))]
        except UNSEEN:
            pass
        if call is None and is_taken_over(inputs):
            if out is not None:
                raise TypeError(f"{self.name}: out= needs plain arrays as inputs")
            owner, inputs = max(inputs, key=level_of), inputs[: len(self.tensors)]
            return owner._opgen_call(self, inputs, attrs, wanted, key)  # type: ignore[no-any-return]
        try:
            if call is None:
                call, numbers, arrays = self.prepare(inputs, attrs, wanted, mark)
            hidden = call.hidden(key, offset)
            if out is not None:
                return destinations.run_into(call, numbers, arrays, hidden, wanted, out)
            results = call.run(numbers, *arrays, *hidden)
        except (MemoryError, OverflowError):
            raise self.too_large(inputs, attrs, wanted) from None
        return {name: results[slot] for name, slot in call.slots.items()}

    def too_large(
        self, inputs: Sequence[Any], attrs: Sequence[Any], wanted: Sequence[str]
    ) -> MemoryError:
        arrays = self.arrays(inputs[: len(self.tensors)])
        shapes = [None if each is None else each.shape for each in arrays]
        return self.infer(shapes, self.checked_attrs(attrs)).too_large(wanted)

    def fresh_key(self) -> int:
        if self.gradient_of:
            raise ValueError(
                f"{self.name}: the random draws of the forward call are needed;"
                " use vjp, or fix the seed"
            )
        return streams.next_key()

    def lazy_key(self) -> streams.LazyKey | None:
        """A key for one call and its grad op. It leaves the stream alone unless they draw."""
        return streams.LazyKey() if self.random and not self.gradient_of else None

    def package(self, outputs: Mapping[str, Any]) -> Any:
        """The visible outputs as the generated function returns them."""
        if self.results is None:
            return outputs[self.visible[0]]
        return self.results._make(map(outputs.get, self.visible))

    def call(self, inputs: Sequence[Any], attrs: Sequence[Any], out: Any) -> Any:
        return self.package(self.run(inputs, attrs, self.visible, out=out))

    def wanted_for(self, wrt: Collection[str] | str | None) -> tuple[str, ...]:
        """The outputs of a grad op that are the gradients of these inputs."""
        if wrt is None:
            return self.visible
        names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
        return self._outputs_for(names)

    def _checked_outputs_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in self.gradient_of.values():
                raise ValueError(
                    f"{self.name}: wrt must be among {tuple(self.gradient_of.values())},"
                    f" but has {name!r}"
                )
        return tuple(output for output, source in self.gradient_of.items() if source in names)

    def call_grad(
        self, inputs: Sequence[Any], attrs: Sequence[Any], wrt: Collection[str] | None
    ) -> Any:
        return self.package(self.run(inputs, attrs, self.wanted_for(wrt)))
