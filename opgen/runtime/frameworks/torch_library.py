"""An operator as a PyTorch custom op, which is how compilers and transforms see it.

It takes the inputs, the random key if there can be one, the attrs, and for a grad op a flag for
each output. It returns every output, visible floats first; one that was not computed is empty.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..spec.schema import AttrSpec, Axes
from .batching import run_folded
from .binding import Binding
from .torch_devices import run_kernels
from .torch_sizes import results_of
from .torch_tensors import gpu_of, torch_dtype
from .torch_types import converted, rounded

# `torch.moveaxis` has no batching rule, which a `vmap` inside another needs.
_BATCHABLE = SimpleNamespace(moveaxis=torch.movedim, broadcast_to=Tensor.expand)


class Invocation:
    """All of a call but its tensors. It is no tuple, which transforms would take apart."""

    __slots__ = ("attrs", "binding", "wanted", "watched")

    def __init__(self, binding: Binding, attrs: Sequence[Any], wanted: tuple[str, ...]) -> None:
        self.binding, self.attrs, self.wanted = binding, attrs, wanted
        self.watched: tuple[tuple[str, Tensor], ...] = ()  # saved outputs, and their versions


def _ascii(name: str) -> str:
    return re.sub(r"\W", lambda match: f"_{ord(match[0]):x}_", name, flags=re.ASCII)


def _attr_type(spec: AttrSpec) -> str:
    if spec.type is Axes:
        return "int[]?"
    return spec.type.__name__ + "[]" * spec.holds_several + "?" * spec.optional


class CustomOp:
    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        operator = binding.operator
        # `opcheck` adds all outputs to the first, so that must be a float if any is.
        specs = sorted(
            operator.schema.outputs, key=lambda s: (s.dtype is not float, s.intermediate)
        )
        self._order = tuple(spec.name for spec in specs)
        parameters = [
            *(f"Tensor{'?' * spec.optional} {_ascii(spec.name)}" for spec in operator.tensors),
            *["Tensor? _key"] * operator.random,
            *(f"{_attr_type(spec)} {_ascii(spec.name)}" for spec in operator.schema.attrs),
            *["bool[] _wanted"] * bool(operator.incoming),
        ]
        returns = ", ".join(["Tensor"] * len(binding.outputs))
        # A namespace of `torch.ops` keeps its own name in the attribute `name`.
        name = _ascii(binding.name) + "_op" * (binding.name == "name")
        self.definition = torch.library.custom_op(
            f"{_ascii(binding.package.replace('.', '__'))}::{name}",
            lambda *args: self._kernel(*args),
            mutates_args=(),
            device_types=("cpu", "cuda"),
            schema=f"({', '.join(parameters)}) -> ({returns})",
        )
        self.definition.register_fake(partial(CustomOp._fake, self))
        self.definition.register_vmap(self._vmap)
        # `register_autocast` only casts to one fixed type.
        for mode in () if operator.incoming else ("AutocastCPU", "AutocastCUDA"):
            self.definition._lib.impl(name, self._autocast, mode)  # type: ignore[no-untyped-call]

    def __call__(
        self, call: Invocation, inputs: Sequence[Tensor | None], key: Tensor | None
    ) -> dict[str, Tensor]:
        operator = self._binding.operator
        attrs = [
            [value] if spec.type is Axes and isinstance(value, int) else value
            for spec, value in zip(operator.schema.attrs, call.attrs, strict=True)
        ]
        flags = [name in call.wanted for name in self._binding.outputs]
        outputs = self.named(
            self.definition(
                *inputs, *[key] * operator.random, *attrs, *[flags] * bool(operator.incoming)
            )
        )
        return {name: outputs[name] for name in call.wanted}

    def parse(self, args: Sequence[Any]) -> tuple[Invocation, Sequence[Any], Any]:
        """The call, the inputs and the key among the custom op's arguments."""
        binding, operator = self._binding, self._binding.operator
        count = len(operator.tensors)
        attrs = args[count + operator.random :][: len(operator.schema.attrs)]
        wanted = binding.outputs
        if operator.incoming:
            wanted = tuple(name for name, flag in zip(wanted, args[-1], strict=True) if flag)
        call = Invocation(binding, operator.checked_attrs(attrs), wanted)
        return call, args[:count], args[count] if operator.random else None

    def named(self, returned: Any) -> dict[str, Tensor]:
        tensors = [returned] if isinstance(returned, Tensor) else returned
        return dict(zip(self._order, tensors, strict=True))

    def _returned(self, outputs: Mapping[str, Any], inputs: Sequence[Any] | None) -> Any:
        """An output that was not computed is empty, or without `inputs` None."""

        def absent() -> Tensor | None:
            return None if inputs is None else self._model(inputs).new_empty(0, dtype=torch.float32)

        every = tuple(outputs[n] if n in outputs else absent() for n in self._order)
        return every if every[1:] else every[0]

    def _model(self, inputs: Sequence[Any]) -> Any:
        """An input on the device of the results."""
        device = gpu_of(self._binding, inputs)
        return next(x for x in inputs if x is not None and device in (None, x.device))

    def _kernel(self, *args: Any) -> Any:
        call, inputs, key = self.parse(args)
        with torch.no_grad():
            outputs = run_kernels(call.binding, inputs, call.attrs, call.wanted, key)
        return self._returned(outputs, inputs)

    def _autocast(self, *args: Any) -> Any:
        """For a graph that was traced without autocast, and runs under it."""
        call, inputs, key = self.parse(args)
        inputs, types = converted(call.binding, inputs)
        with (
            torch.autocast("cpu", enabled=False),
            torch.autocast(self._model(inputs).device.type, enabled=False),
        ):
            return self._returned(rounded(self(call, inputs, key), types), inputs)

    def _fake(self, *args: Any) -> Any:
        call, inputs, _ = self.parse(args)
        return self._returned(_blank(call, inputs, self._model(inputs)), inputs)

    def _vmap(self, info: Any, in_dims: Sequence[Any], *args: Any) -> tuple[Any, Any]:
        batched = [isinstance(dim, int) for dim in in_dims]
        args = tuple(
            each.movedim(dim, 0) if mapped else each
            for each, dim, mapped in zip(args, in_dims, batched, strict=True)
        )
        call, inputs, key = self.parse(args)
        outputs = run_folded(
            _BATCHABLE,
            call.binding,
            lambda folded: self(call, folded, key),
            inputs,
            batched[: len(inputs)],
            call.attrs,
            call.wanted,
        )
        if outputs is None:
            outputs = self._one_by_one(args, batched, info.batch_size)
        dims = self._returned(dict.fromkeys(outputs, 0), None)
        return self._returned(outputs, inputs), dims

    def _one_by_one(
        self, args: Sequence[Any], batched: Sequence[bool], count: int
    ) -> dict[str, Tensor]:
        def sample(pick: Callable[[Tensor], Tensor]) -> tuple[Invocation, Sequence[Any], Any]:
            return self.parse([pick(a) if b else a for a, b in zip(args, batched, strict=True)])

        if not count:
            call, inputs, _ = sample(lambda each: each.new_empty(each.shape[1:]))
            return _blank(call, inputs, self._model(inputs), 0)
        samples = [self(*sample(partial(torch.select, dim=0, index=n))) for n in range(count)]
        return {name: torch.stack([each[name] for each in samples]) for name in samples[0]}


def _blank(
    call: Invocation, inputs: Sequence[Any], like: Tensor, *leading: int
) -> dict[str, Tensor]:
    """The outputs of a call, with nothing written to them."""
    return {
        name: like.new_empty((*leading, *shape), dtype=torch_dtype(dtype))
        for name, (shape, dtype) in results_of(call.binding, inputs, call.attrs).items()
        if name in call.wanted
    }
