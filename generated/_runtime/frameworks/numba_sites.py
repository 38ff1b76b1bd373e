# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""What a call from compiled code keeps for each signature, so that a repeat runs no Python."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..calls import destinations
from ..calls.operator import Operator
from ..calls.prepared import PreparedCall, picker
from ..locking import importing

_MOST_SHORTCUTS = 256


class Shortcut(NamedTuple):
    """`pick(run(*inputs, *hidden, *outs))` gives the results, provided that each of `tests`
    passes the inputs and the destinations up to its own."""

    run: Callable[..., Any]
    hidden: tuple[Any, ...]
    pick: Callable[[Any], Any]
    tests: tuple[Callable[..., bool], ...]


class Site:
    """The calls of an operator with one set of Numba types. `forms` has the dtype and the rank of
    each result that the compiled code expects."""

    def __init__(self, module: str, forms: dict[str, tuple[str, int]]) -> None:
        with importing():
            self._operator: Operator = importlib.import_module(module)._operator
        self._forms, self._wanted = forms, tuple(forms)
        self._shortcuts: dict[object, Shortcut] = {}
        self._untuned: WeakKeyDictionary[PreparedCall, PreparedCall] = WeakKeyDictionary()
        self.find = self._shortcuts.get

    def call(
        self, key: tuple[Any, ...], inputs: Sequence[Any], outs: Sequence[Any]
    ) -> tuple[Any, ...]:
        """An ordinary call. `key` is the layouts of the arrays, followed by the attrs."""
        try:
            return self._call(key, inputs, outs)
        except Exception as error:
            del inputs, outs  # they do not own their memory, so no traceback may keep them
            raise error.with_traceback(None) from None

    def _call(
        self, key: tuple[Any, ...], inputs: Sequence[Any], outs: Sequence[Any]
    ) -> tuple[Any, ...]:
        operator, attrs, wanted = self._operator, key[1:], self._wanted
        call, numbers, _ = operator.prepare(inputs, attrs, wanted)
        for name, form in self._forms.items():
            if (found := (call.signature.dtypes[name].name, len(call.shapes[name]))) != form:
                raise TypeError(
                    f"{operator.name}: {name} has the dtype and rank {found}, but Numba compiled"
                    f" the call for {form}; write the attrs that decide its rank as constants"
                )
        if call not in self._untuned:  # Python would have to time the ways of storing its results
            plan, signature = operator.planned(inputs, attrs, wanted)
            untuned = PreparedCall(operator, plan, signature._replace(visible=()), len(inputs))
            self._untuned[call] = untuned
        call = self._untuned[call]
        results = destinations.run_into(call, numbers, inputs, call.hidden(None), wanted, (*outs,))
        tests = destinations.joint_tests(call, dict(zip(wanted, outs, strict=True)))
        if tests is not None and tuple(call.slots) == wanted:
            if len(self._shortcuts) >= _MOST_SHORTCUTS:
                self._shortcuts.clear()
            run: Callable[..., Any] = partial(call.run, numbers)
            hidden = () if call.draws else tuple(call.hidden(None))
            if call.draws:
                run = partial(_drawing, call, numbers, len(inputs))
            self._shortcuts[key] = Shortcut(run, hidden, picker([*call.slots.values()]), tests)
        return tuple(map(results.get, wanted))


def _drawing(call: PreparedCall, numbers: Any, count: int, *arrays: Any) -> Any:
    return call.run(numbers, *arrays[:count], *call.hidden(None), *arrays[count:])


class StoredSite(NamedTuple):
    """Compiled code holds this as a pickle, so that Numba can cache it. It loads as a `Site`."""

    module: str
    forms: tuple[tuple[str, tuple[str, int]], ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _methods_of, (self.module, dict(self.forms))


def _methods_of(module: str, forms: dict[str, tuple[str, int]]) -> tuple[Any, Any]:
    site = Site(module, forms)
    return site.find, site.call
