# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""`vjp`: run an operator, and keep what its grad op needs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from types import FrameType
from typing import Any

import numpy as np

from . import streams
from .api import bind, operator_of
from .arguments import as_array, is_python_number, unless_rounded
from .holding import LEAST_HELD_BYTES, Hold
from .keeping import Keeping, everything_of, keeping_for
from .liveness import calls_once
from .operator import UNSEEN, Operator, layout_of, remember

_SPELLED = frozenset([bool, int, float, str, tuple, type(None)])  # `repr` tells these apart


@lru_cache(maxsize=1024)
def stand_in(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """An array without memory, for a tensor whose values are not read."""
    return np.broadcast_to(np.zeros((), dtype), shape)


@lru_cache(maxsize=1024)
def _sources(
    operator: Operator, original: Operator
) -> tuple[list[tuple[int | str, bool]], list[int | str]]:
    """The input's place or output's name behind each leading and saved tensor of the grad op.

    Each leading one comes with whether its values are read.
    """
    grad, maker = operator.grad, operator.maker
    assert maker is not None
    # A traced gradient goes to the original's grad op, which may be differentiated in turn.
    makers = (maker, original.maker, original.grad.maker)
    reads = {name for each in makers if each for name in each.reads}
    places: dict[str, int | str] = {spec.name: n for n, spec in enumerate(operator.tensors)}
    places |= {spec.name: spec.name for spec in operator.schema.outputs}
    places |= {f"saved_{name}": name for name in maker.saved if name in places}
    leading = [(places[name], name in reads) for name in maker.inputs[: -len(grad.incoming)]]
    return leading, [places.get(spec.name, "") for spec in grad.schema.saved]


def kept_for_backward(
    operator: Operator,
    inputs: Sequence[Any],
    outputs: Mapping[str, Any],
    original: Operator | None = None,
) -> tuple[list[Any], list[Any]]:
    """The grad op's inputs that come before the incoming gradients, and those after them.

    A lean twin comes with its `original`.
    """
    leading, saved = _sources(operator, original or operator)
    kept = []
    for place, is_read in leading:
        each = inputs[place] if isinstance(place, int) else outputs[place]
        is_unread_array = not is_read and type(each) is np.ndarray
        kept.append(stand_in(each.shape, each.dtype) if is_unread_array else each)
    return kept, [
        inputs[at] if isinstance(at, int) else unless_rounded(outputs.get(at)) for at in saved
    ]


@lru_cache(maxsize=1024)
def residuals(operator: Operator, original: Operator) -> list[tuple[int, int | str, str]]:
    """What the grad op reads of `kept_for_backward`: each one's place there, source and label."""
    leading, saved = _sources(operator, original)
    sources = [source if is_read else "" for source, is_read in leading] + saved
    return [
        (n, at, f"{original.name}: {operator.tensors[at].name if isinstance(at, int) else at}")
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


def _restored(
    grad: Operator, lean_grad: Operator, arguments: Sequence[Any], attrs: Sequence[Any], key: Any
) -> list[Any]:
    """The arguments of a grad op from those of its lean twin, which takes plain arrays only."""
    named = dict(zip((spec.name for spec in lean_grad.tensors), arguments, strict=True))
    plain = {name: value for name, value in named.items() if name not in grad.incoming}
    dropped = tuple(spec.name for spec in grad.tensors if spec.name not in named)
    if dropped:
        named |= lean_grad.run([plain.get(name) for name in named], attrs, dropped, key)
    return [named[spec.name] for spec in grad.tensors]


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter` gives a single item bare."""
    if len(places) == 1:
        return itemgetter(slice(places[0], places[0] + 1 or None))
    return itemgetter(*places)


class _Backward:
    """The grad op behind one call."""

    def __init__(
        self,
        operator: Operator,
        keeping: Keeping,
        attrs: Sequence[Any],
        leading: Sequence[Any],
        saved: Sequence[Any],
    ) -> None:
        self._grad, self._keeping, self._attrs = operator.grad, keeping, attrs
        self._count, kept = len(leading), [*leading, *saved]
        self._copied: list[int] = []
        self._held: list[tuple[int, str, bool]] = []
        # Only the first call gets the costly values, since it turns them into a gradient.
        self._first_only = {len(kept) - 1} if keeping.has_costly else set()
        for n, source, label in residuals(keeping.operator, operator):
            if kept[n] is None or not (isinstance(source, int) or source in operator.visible):
                continue
            is_array = type(kept[n]) is np.ndarray
            if is_array and kept[n].nbytes < LEAST_HELD_BYTES:
                self._copied.append(n)
                continue
            # Later calls recompute a large result, which spares the first one its checksum.
            if is_array and n >= self._count and isinstance(source, str):
                self._first_only.add(n)
            self._held.append((n, label, n not in self._first_only))
        self.seen: dict[Any, Callable[..., Any]] | None = None  # for a call that repeats

    def pullback(self, kept: list[Any], key: Any, caller: FrameType) -> Callable[..., Any]:
        """`kept` has the leading tensors, and then the saved ones."""
        for n in self._copied:
            kept[n] = kept[n].copy()
        hold, once = None, False
        if self._held:
            hold, once = Hold(), calls_once(caller)
            for n, label, is_read_again in self._held:
                kept[n] = hold.keep(kept[n], label, is_read_again and not once)
        leading, saved, first = kept[: self._count], kept[self._count :], {}
        if self._first_only or once:
            first["saved"], saved = saved, saved.copy()
            for n in self._first_only:
                saved[n - self._count] = None

        def pullback(*gradients: Any, wrt: Collection[str] | None = None) -> Any:
            given = first.pop("saved", saved)
            if hold:
                if once and given is saved:
                    raise ValueError(
                        f"{self._grad.name}: this pullback cannot run again, since the function"
                        " that made it calls it only once; call vjp again"
                    )
                hold.check()
            arguments, is_first = (*leading, *gradients, *given), given is not saved
            if self.seen:
                try:
                    run = self.seen[wrt, is_first, *map(layout_of, gradients)]
                except UNSEEN:
                    pass
                else:
                    return run(arguments, key)
            return self._checked(arguments, gradients, key, wrt, is_first)

        return pullback

    def _checked(
        self, arguments: Sequence[Any], gradients: Sequence[Any], key: Any, wrt: Any, is_first: bool
    ) -> Any:
        grad, runner, attrs = self._grad, self._keeping.operator.grad, self._attrs
        if len(gradients) != len(grad.incoming):
            raise TypeError(
                f"{grad.name}: expected the gradients {', '.join(grad.incoming)},"
                f" but got {len(gradients)}"
            )
        if runner is not grad and any(hasattr(each, "_opgen_call") for each in gradients):
            runner, arguments = grad, _restored(grad, runner, arguments, attrs, key)
        wanted, spends = grad.wanted_for(wrt), is_first and self._keeping.has_costly
        repeats = self.seen is not None and isinstance(wrt, str | tuple | None)
        if not ((repeats or spends) and all(type(each) is np.ndarray for each in gradients)):
            return grad.package(runner.run(arguments, attrs, wanted, key))
        run, slots = runner.prepared(runner.arrays(arguments), attrs, wanted, spends)
        package = _packager(grad, slots)
        results = package(run(key, *arguments))
        if self.seen is not None and repeats:
            mark = (wrt, is_first, *map(layout_of, gradients))
            remember(self.seen, mark, lambda inputs, key: package(run(key, *inputs)))
        return results


def _packager(operator: Operator, slots: Mapping[str, int]) -> Callable[[Sequence[Any]], Any]:
    """`Operator.package`, from the arrays of a prepared call."""
    places = [slots.get(name, -1) for name in operator.visible]
    if operator.results is None:
        return itemgetter(places[0])
    pick, results = _picker(places), operator.results
    return lambda arrays: tuple.__new__(results, pick(arrays))


class _Repeat:
    """A `vjp` of plain arrays, with all worked out that does not depend on their values.

    A large kernel leaves the interpreter's caches cold, and then each line of Python is slow.
    """

    def __init__(
        self,
        operator: Operator,
        keeping: Keeping,
        places: Sequence[int],
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        kept: Sequence[Any],
        spared: Sequence[Any],
    ) -> None:
        self._inputs, self._random = _picker(places), operator.lazy_key() is not None
        self._run, slots = keeping.operator.prepared(inputs, attrs, keeping.outputs)
        self._package = _packager(operator, slots)
        self._backward = _Backward(operator, keeping, attrs, kept, spared)
        self._backward.seen = {}
        leading, saved = _sources(keeping.operator, operator)
        # They are picked from a stand-in for each leading tensor, the inputs, and the arrays.
        self._stand_ins = [
            None if is_read else each for (_, is_read), each in zip(leading, kept, strict=True)
        ]

        def place(source: int | str) -> int:
            if isinstance(source, int):
                return len(kept) + source
            return len(kept) + len(inputs) + slots[source] if source in slots else -1

        own = [place(source) if is_read else n for n, (source, is_read) in enumerate(leading)]
        own += [-1 if each is None else place(at) for at, each in zip(saved, spared, strict=True)]
        self._kept = _picker(own)

    def __call__(self, given: Sequence[Any], caller: FrameType) -> tuple[Any, Callable[..., Any]]:
        inputs, key = self._inputs((*given, None)), streams.LazyKey() if self._random else None
        arrays = self._run(key, *inputs)
        kept = [*self._kept((*self._stand_ins, *inputs, *arrays))]
        return self._package(arrays), self._backward.pullback(kept, key, caller)


def _places(op: Callable[..., Any], count: int, keywords: Collection[str]) -> list[int]:
    """Where each input is among the arguments; -1 for one that is left out."""
    named = {keyword: count + number for number, keyword in enumerate(keywords)}
    return [-1 if place is None else place for place in bind(op, range(count), named)[1]]


def vjp(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    """The result of a call, and its pullback.

    The pullback takes a gradient for each differentiable output, where None is zero, and
    `wrt=` to name the inputs of interest. It returns their gradients as a named tuple.
    A large array that it will read is read-only until it has run, or is dropped.
    """
    given = (*args, *kwargs.values())
    marks = [
        layout_of(each) if type(each) is np.ndarray else type(each) in _SPELLED and repr(each)
        for each in given
    ]
    signature = (len(args), *kwargs, *marks)
    if repeat := operator_of(op).repeats.get(signature):
        return repeat(given, sys._getframe(1))
    operator, inputs, attrs = bind(op, args, kwargs)
    others = [each for each in inputs if each is not None and type(each) is not np.ndarray]
    is_plain = not others or not any(hasattr(each, "_opgen_call") for each in others)
    if others and is_plain:
        inputs = operator.arrays(inputs)
    keeping = keeping_for(operator, inputs, attrs) if is_plain else everything_of(operator)
    _ = operator.grad  # an operator without one is refused before it runs
    key = operator.lazy_key()
    outputs = keeping.operator.run(inputs, attrs, keeping.outputs, key)
    if not is_plain:
        inputs = converted(operator, inputs)
    items = [item for each in attrs for item in (each if type(each) is tuple else [each])]
    attrs = [*operator.checked_attrs(attrs)]  # values, where a list or an array could change
    leading, saved = kept_for_backward(keeping.operator, inputs, outputs, operator)
    if not others and all(marks) and not any(type(each) is np.ndarray for each in items):
        places = _places(op, len(args), kwargs)
        repeat = _Repeat(operator, keeping, places, inputs, attrs, leading, saved)
        remember(operator.repeats, signature, repeat)
    backward = _Backward(operator, keeping, attrs, leading, saved)
    return operator.package(outputs), backward.pullback([*leading, *saved], key, sys._getframe(1))
