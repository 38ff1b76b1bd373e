"""An operator at run time: check a call, plan it once for its signature, and run it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from ..locking import cached_property, compiling
from ..spec.backend import Backend, Operand, Signature
from ..spec.dtypes import FLOATS, Array, common_float, computed_in
from ..spec.plan import Plan
from ..spec.schema import GradMaker, Schema
from ..spec.shapes import Shape, Shapes
from . import arguments, destinations, streams
from .prepared import PreparedCall

layout_of = attrgetter("__class__", "dtype", "shape", "strides")
# What looking up a signature may raise.
UNSEEN = (KeyError, AttributeError, TypeError, RuntimeError)
LEAN_PREFIX = "_lean_"
KEPT_PRODUCT = "kept_product"  # starts the name of a twin's output that is a sum of many terms
_MOST_SIGNATURES = 512
_ZERO = np.array(0, np.int64)


def level_of(value: object) -> int:
    """How early an input takes over a call; -1 for one that does not."""
    return getattr(value, "_opgen_level", -1)


def _imported(module: str) -> Operator:
    with compiling():
        return importlib.import_module(module)._operator  # type: ignore[no-any-return]


def remember(cache: dict[Any, Any], key: object, value: object) -> None:
    if len(cache) >= _MOST_SIGNATURES:
        cache.clear()
    cache[key] = value


def _with_hidden_inputs(program: PreparedCall) -> Callable[..., Array]:
    """A program's shortcut, as a function of the visible inputs."""
    shortcut = program.function(*program.slots)
    if not program.takes_hidden:
        return shortcut
    if program.draws:
        return lambda *inputs: shortcut(*inputs, np.array(streams.next_key()), _ZERO)
    return lambda *inputs: shortcut(*inputs, _ZERO, _ZERO)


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
        *,
        results: Any = None,
        everything: Any,
        maker: GradMaker | None = None,
        gradient_of: Mapping[str, str] | None = None,
        incoming: tuple[str, ...] = (),
        declared_inputs: int,
        random: bool = False,
        has_lean_twin: bool = False,
    ) -> None:
        self.schema, self.name, self.maker, self.random = schema, schema.name, maker, random
        self._module, self._infer, self._schedule = module, infer, schedule
        self.results, self.everything = results, everything  # the named tuples, if any
        self.gradient_of = gradient_of or {}  # for a grad op: the input behind each output
        self.incoming = incoming  # for a grad op: the gradients that come in
        self._has_lean_twin = has_lean_twin
        self._declared_inputs = declared_inputs  # how many; they set the float type
        self.tensors = (*schema.inputs, *schema.saved)
        self.visible = tuple(spec.name for spec in schema.outputs if not spec.intermediate)
        self.shortcuts: dict[Any, Callable[..., Any]] = {}  # the function looks here first
        self.fillers: dict[Any, destinations.Filler] = {}  # or, with `out=`, here
        self.repeats: dict[Any, Callable[..., tuple[Any, Any]]] = {}  # and `vjp` here
        self._holds_several = [spec.holds_several for spec in schema.attrs]
        self._outputs_for = lru_cache(_MOST_SIGNATURES)(self._checked_outputs_for)
        self._programs: dict[Any, PreparedCall] = {}

    @cached_property
    def backend(self) -> Backend:
        with compiling():
            from ..cpu.backend import Cpu
        return Cpu()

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
        return _imported(f"{self._module}_grad")

    @cached_property
    def lean(self) -> Operator:
        """A twin with the same results that keeps other things for its grad op, or else itself."""
        package, _, name = self._module.rpartition(".")
        return _imported(f"{package}.{LEAN_PREFIX}{name}") if self._has_lean_twin else self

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
        known = Shapes(
            self.name, {spec.name: s for spec, s in zip(self.tensors, shapes, strict=True)}, named
        )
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
        is_zero = self.gradient_of.keys() >= {*plan.outputs} and not any(
            map(known.given, self.incoming)
        )
        if plan.outputs and not is_zero:
            with np.errstate(all="ignore"):
                self._schedule(plan, known, *self._filled(attrs))
        return plan

    def draws(self, shapes: Sequence[Shape | None], attrs: Sequence[Any]) -> bool:
        """Whether a call with these shapes and checked attrs needs a random key."""
        return self.random and self._plan(shapes, attrs, self.everything._fields).draws

    def _program(
        self, arrays: Sequence[Array | None], attrs: Sequence[Any], wanted: tuple[str, ...]
    ) -> PreparedCall:
        attrs = self.checked_attrs(attrs)
        key = (wanted, attrs, *[array is not None and layout_of(array) for array in arrays])
        program = self._programs.get(key)
        if program is None:
            plan = self._plan([None if a is None else a.shape for a in arrays], attrs, wanted)
            operands = (a if a is None else Operand(a.dtype, a.shape, a.strides) for a in arrays)
            inputs = dict(zip(self.tensors, operands, strict=True))
            signature = Signature(inputs, self.output_dtypes(arrays), self.float_type(arrays))
            program = PreparedCall(plan, signature, self.backend)
            remember(self._programs, key, program)
        return program

    def _signature(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> tuple[Any, ...]:
        """The key of `shortcuts`, as generated functions build it. 1 == True, hence the types."""
        key: list[Any] = [None if each is None else layout_of(each) for each in inputs]
        for number, value in enumerate(attrs):
            key += (value.__class__, repr(value) if self._holds_several[number] else value)
        return tuple(key)

    def _resolve(
        self, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...]
    ) -> tuple[PreparedCall, Sequence[Any]] | None:
        """The program for a call and its arrays, or None if an input takes the call over."""
        try:
            key = wanted, self._signature(inputs, attrs)
            return self._programs[key], inputs
        except UNSEEN:
            if any(hasattr(each, "_opgen_call") for each in inputs):
                return None
        arrays = self.arrays(inputs)
        program = self._program(arrays, attrs, wanted)
        plain_attrs = all(
            isinstance(a, int | float | str | tuple | np.generic | None) for a in attrs
        )
        if plain_attrs and all(array is given for array, given in zip(arrays, inputs, strict=True)):
            remember(self._programs, key, program)
            if wanted == self.visible and self.results is None:
                remember(self.shortcuts, key[1], _with_hidden_inputs(program))
        return program, arrays

    def run(
        self,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        wanted: tuple[str, ...] | None = None,
        key: int | streams.LazyKey | None = None,
        offset: int = 0,
        out: Any = None,
    ) -> dict[str, Any]:
        """The wanted outputs by name, all by default. The gradient of an absent input is left out.

        `key` replays a call's random draws, and `offset` is the position of its first element.
        """
        wanted = self.everything._fields if wanted is None else wanted
        try:
            return self._run(inputs, attrs, wanted, key, offset, out)
        except (MemoryError, OverflowError):
            if any(hasattr(each, "_opgen_call") for each in inputs):
                raise
        shapes = [None if each is None else each.shape for each in self.arrays(inputs)]
        raise self.infer(shapes, self.checked_attrs(attrs)).too_large(wanted)

    def _run(
        self,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        wanted: tuple[str, ...],
        key: int | streams.LazyKey | None,
        offset: int,
        out: Any,
    ) -> dict[str, Any]:
        resolved = self._resolve(inputs, attrs, wanted)
        if resolved is None:
            if out is not None:
                raise TypeError(f"{self.name}: out= needs plain arrays as inputs")
            owner = max(inputs, key=level_of)
            return owner._opgen_call(self, inputs, attrs, wanted, key)  # type: ignore[no-any-return]
        program, arrays = resolved
        hidden = self._hidden(program, key, offset) if program.takes_hidden else []
        if out is None:
            results = program.run(*arrays, *hidden)
            return {name: results[slot] for name, slot in program.slots.items()}
        named = dict(zip((spec.name for spec in self.tensors), arrays, strict=True))
        outputs = destinations.run_into(self.name, program, named, hidden, wanted, out)
        # Only a signature that needs no conversion gives the inputs back as they came.
        if arrays is inputs and wanted == self.visible and destinations.has_filler(program, out):
            mark = self._signature(inputs, attrs), layout_of(out)
            if mark not in self.fillers:
                remember(self.fillers, mark, destinations.filler(program, named, out))
        return outputs

    def _hidden(
        self, program: PreparedCall, key: int | streams.LazyKey | None, offset: int = 0
    ) -> list[Array]:
        if callable(key):
            key = key() if program.draws else None
        if program.draws and key is None:
            key = self.fresh_key()
        return [np.array(key or 0, np.int64), np.array(offset, np.int64) if offset else _ZERO]

    def prepared(
        self,
        inputs: Sequence[Array | None],
        attrs: Sequence[Any],
        wanted: tuple[str, ...],
        spends_last: bool = False,
    ) -> tuple[Callable[..., list[Any]], Mapping[str, int]]:
        """A function of a key and such inputs, which checks nothing, and its outputs' places.

        It gives all the arrays of the call, and then None. `spends_last` lets it overwrite the
        last saved output.
        """
        program = self._program(inputs, attrs, wanted)
        run = program.run
        heirs = [
            spends_last and program.executable.may_overwrite(self.tensors[-1].name, n)
            for n in program.slots
        ]
        if any(heirs):
            others = [None] * heirs.index(True)
            run = lambda *arrays: program.run(*arrays, *others, arrays[len(inputs) - 1])  # noqa: E731
        if program.takes_hidden and not program.draws:
            return lambda _, *arrays: run(*arrays, _ZERO, _ZERO), program.slots
        if program.takes_hidden:
            return lambda key, *arrays: run(*arrays, *self._hidden(program, key)), program.slots
        return lambda _, *arrays: run(*arrays), program.slots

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
