# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""`vjp`: run an operator, and keep what its grad op needs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .api import bind
from .arguments import as_array, is_python_number, unless_rounded
from .cache import UNSEEN, layout_of
from .holding import LEAST_HELD_BYTES, Hold
from .operator import Operator, is_taken_over
from .prepared import picker

_WORTH_KEEPING, _ELEMENTS_A_SUMMARY = 2**14, 32


@lru_cache(maxsize=1024)
def stand_in(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """An array without memory, for a tensor whose values are not read."""
    return np.broadcast_to(np.zeros((), dtype), shape)


@lru_cache(maxsize=1024)
def _sources(operator: Operator) -> tuple[list[tuple[int | str, bool]], list[int | str]]:
    """The input's place or output's name behind each leading and saved tensor of the grad op.

    Each leading one comes with whether its values are read.
    """
    grad, maker = operator.grad, operator.maker
    assert maker is not None
    # With a traced gradient, the grad op may be differentiated in turn.
    reads = {name for each in (maker, grad.maker) if each for name in each.reads}
    places: dict[str, int | str] = {spec.name: n for n, spec in enumerate(operator.tensors)}
    places |= {spec.name: spec.name for spec in operator.schema.outputs}
    places |= {f"saved_{name}": name for name in maker.saved if name in places}
    leading = [(places[name], name in reads) for name in maker.inputs[: -len(grad.incoming)]]
    return leading, [places.get(spec.name, "") for spec in grad.schema.saved]


def kept_for_backward(
    operator: Operator, inputs: Sequence[Any], outputs: Mapping[str, Any]
) -> tuple[list[Any], list[Any]]:
    """The grad op's inputs that come before the incoming gradients, and those after them."""
    leading, saved = _sources(operator)
    kept = []
    for place, is_read in leading:
        each = inputs[place] if isinstance(place, int) else outputs[place]
        is_unread_array = not is_read and type(each) is np.ndarray
        kept.append(stand_in(each.shape, each.dtype) if is_unread_array else each)
    return kept, [
        inputs[at] if isinstance(at, int) else unless_rounded(outputs.get(at)) for at in saved
    ]


@lru_cache(maxsize=1024)
def read_by_backward(operator: Operator) -> list[tuple[int, int | str, str]]:
    """What the grad op reads of `kept_for_backward`: each one's place there, source and label."""
    leading, saved = _sources(operator)
    sources = [source if is_read else "" for source, is_read in leading] + saved
    return [
        (n, at, f"{operator.name}: {operator.tensors[at].name if isinstance(at, int) else at}")
        for n, at in enumerate(sources)
        if at != ""
    ]


def converted(operator: Operator, inputs: Sequence[Any]) -> list[Any]:
    """The inputs of a call that was taken over, with arrays for lists and other libraries' data."""
    return [
        each
        if each is None or is_python_number(each) or hasattr(each, "_opgen_call")
        else as_array(spec, each)
        for spec, each in zip(operator.tensors, inputs, strict=True)
    ]


def worth_keeping(operator: Operator, inputs: Sequence[Any], attrs: Sequence[Any]) -> list[str]:
    """The residuals that save a pullback time, and take little memory."""
    arrays = operator.arrays(inputs) if operator.residuals else []
    size = max((each.size for each in arrays if each is not None), default=0)
    if size < _WORTH_KEEPING:
        return []
    shapes = [None if each is None else each.shape for each in arrays]
    derived: Mapping[str, Any] = operator.infer(shapes, operator.checked_attrs(attrs)).derived
    summaries = [each.name for each in operator.residuals if each.kind == "summary"]
    if _ELEMENTS_A_SUMMARY * sum(math.prod(derived[name]) for name in summaries) > size:
        return []
    last, width = operator.residuals[-1], operator.float_type(arrays).itemsize
    # Beside half precision, a costly value would take twice the memory of the input.
    pays = width >= 4 and operator.backend.repays_keeping(
        last, math.prod(derived[last.name]) * width
    )
    return [each.name for each in operator.residuals if pays or not each.is_costly]


class _Backward:
    """All that the pullbacks of one prepared call have in common.

    A large kernel leaves the interpreter's caches cold, and then each line of Python is slow.
    """

    def __init__(
        self,
        operator: Operator,
        inputs: Sequence[Any],
        arrays: Sequence[Any],
        slots: Mapping[str, int],
    ) -> None:
        self._grad, self._backend = operator.grad, operator.backend
        outputs = {name: arrays[slot] for name, slot in slots.items()}
        leading, saved = kept_for_backward(operator, inputs, outputs)
        residuals = [each for each in operator.residuals if each.name in slots]
        self._count, kept = len(leading), [*leading, *saved, *(outputs[r.name] for r in residuals)]
        # Later calls pick them from the stand-ins and absent tensors, the inputs, and the arrays.
        places: dict[int | str, int] = {n: n for n in range(len(inputs))}
        places |= {name: len(inputs) + slot for name, slot in slots.items()}
        before, after = _sources(operator)
        sources = [*(source for source, _ in before), *after, *(each.name for each in residuals)]
        values = [*inputs, *arrays]
        self._constants = [
            None if each is None or each is values[places[source]] else each
            for each, source in zip(kept, sources, strict=True)
        ]
        self._pick = picker(
            [
                n if each is self._constants[n] else len(kept) + places[source]
                for n, (each, source) in enumerate(zip(kept, sources, strict=True))
            ]
        )
        # Only the first call gets a costly value, since it turns that into a gradient.
        self._spends = any(each.is_costly for each in residuals)
        self._first_only = [len(kept) - 1] * self._spends
        self._copied: list[int] = []
        self._held: list[tuple[int, str]] = []
        for n, source, label in read_by_backward(operator):
            if kept[n] is None or not (isinstance(source, int) or source in operator.visible):
                continue
            is_array = type(kept[n]) is np.ndarray
            if is_array and kept[n].nbytes < LEAST_HELD_BYTES:
                self._copied.append(n)
                continue
            self._held.append((n, label))
            # Later calls recompute a large result, which spares the first one its checksum.
            self._first_only += [n] * (is_array and n >= self._count and isinstance(source, str))
        self._spent = {label for n, label in self._held if n in self._first_only}

    def pullback(
        self, inputs: Sequence[Any], arrays: Sequence[Any], attrs: Sequence[Any], key: Any
    ) -> Callable[..., Any]:
        kept, hold = [*self._pick((*self._constants, *inputs, *arrays))], None
        for n in self._copied:
            kept[n] = kept[n].copy()
        if self._held:
            hold = Hold(self._backend)
            for n, label in self._held:
                kept[n] = hold.keep(kept[n], label)
        leading, saved, first = kept[: self._count], kept[self._count :], {}
        if self._first_only:
            first["saved"], saved = saved, saved.copy()
            for n in self._first_only:
                saved[n - self._count] = None
        grad = self._grad

        def pullback(*gradients: Any, wrt: Collection[str] | None = None) -> Any:
            if hold:
                hold.check()
            given = first.pop("saved", saved)
            arguments: Sequence[Any] = (*leading, *gradients, *given)
            call = mark = None
            try:
                mark = (self, wrt, given is saved, *map(layout_of, gradients))
                call, numbers = grad.cache[mark][grad.free_values(attrs)]
            except UNSEEN:
                pass
            try:
                if call is None:
                    wanted = self._wanted(gradients, wrt)
                    if is_taken_over(arguments):
                        return grad.package(grad.run(arguments, attrs, wanted, key))
                    mark = mark if isinstance(wrt, str | tuple | None) else None
                    call, numbers, arguments = grad.prepare(arguments, attrs, wanted, mark)
                rest = call.hidden(key)
                if self._spends and given is not saved and call.heir is not None:
                    rest = (*rest, *[None] * call.heir, given[-1])
                return call.package(call.run(numbers, *arguments, *rest))
            finally:
                if hold:
                    hold.unlock(self._spent)

        return pullback

    def _wanted(self, gradients: Sequence[Any], wrt: Collection[str] | None) -> tuple[str, ...]:
        if len(gradients) != len(self._grad.incoming):
            raise TypeError(
                f"{self._grad.name}: expected the gradients {', '.join(self._grad.incoming)},"
                f" but got {len(gradients)}"
            )
        return self._grad.wanted_for(wrt)


def _taken_over(
    operator: Operator, inputs: Sequence[Any], attrs: Sequence[Any]
) -> tuple[Any, Callable[..., Any]]:
    outputs = operator.run(inputs, attrs, key=(key := operator.lazy_key()))
    inputs, arrays = converted(operator, inputs), [*outputs.values()]
    backward = _Backward(operator, inputs, arrays, {name: n for n, name in enumerate(outputs)})
    pullback = backward.pullback(inputs, arrays, operator.checked_attrs(attrs), key)
    return operator.package(outputs), pullback


def vjp(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    """The result of a call, and its pullback.

    The pullback takes a gradient for each differentiable output, where None is zero, and
    `wrt=` to name the inputs of interest. It returns their gradients as a named tuple.
    A large array that it will read is read-only until it has run, or is dropped.
    """
    operator, inputs, attrs = bind(op, args, kwargs)
    call = mark = None
    try:
        mark = operator.key(inputs, attrs, vjp)
        call, numbers = operator.cache[mark][operator.free_values(attrs)]
    except UNSEEN:
        pass
    try:
        if call is None:
            _ = operator.grad  # an operator without one is refused before it runs
            if is_taken_over(inputs):
                return _taken_over(operator, inputs, attrs)
            wanted = (*operator.everything._fields, *worth_keeping(operator, inputs, attrs))
            call, numbers, inputs = operator.prepare(inputs, attrs, wanted, mark)
            attrs = operator.checked_attrs(attrs)  # values, where a list or an array could change
        key = operator.lazy_key() if operator.random else None
        arrays = call.run(numbers, *inputs, *call.hidden(key))
    except (MemoryError, OverflowError):
        if is_taken_over(inputs):
            raise
        raise operator.too_large(inputs, attrs, operator.visible) from None
    if call.backward is None:
        call.backward = _Backward(operator, inputs, arrays, call.slots)
    return call.package(arrays), call.backward.pullback(inputs, arrays, attrs, key)
