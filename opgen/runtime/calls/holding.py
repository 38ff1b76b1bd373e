"""Keep the arrays that a backward pass will read from changing unnoticed.

A small array is copied. A large one is made read-only where that protects its memory, and else
has its checksum taken. Only one hold locks an array: any other finds it read-only and takes the
checksum, so holds need not know of each other, whichever thread or package they belong to.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from ..spec.backend import Backend
from ..spec.dtypes import Array

LEAST_HELD_BYTES = 2**16  # a copy of less is as quick as a lock
_PROBES = 61
_CHANGED = "has changed since the forward call"


def _has_own_memory(array: Array) -> bool:
    """Whether it is the owner, or the only reference to the owner, as a large result is.

    Any other base has to stay writable: someone may be filling another part of it.
    """
    if type(array.base) is not np.ndarray:
        return array.flags.owndata
    return sys.getrefcount(array.base) == 2 and array.base.flags.owndata


def _lock(array: Array) -> bool:
    """False if it is read-only already. With no call after the test, no thread cuts in."""
    flags = array.flags
    if was_writable := flags.writeable:
        flags.writeable = False
    return was_writable


class Hold:
    """The arrays of one backward pass. Its locks end with `release`, or when it is dropped."""

    __slots__ = ("_checksum", "_locked", "_probed", "_summed")

    def __init__(self, backend: Backend) -> None:
        self._checksum = backend.checksum
        self._locked: list[Array] = []
        self._probed: dict[int, tuple[Array, Array, str, Array, bytes]] = {}
        self._summed: list[tuple[str, Array, object]] = []

    def keep(self, value: Any, label: str) -> Any:
        """What to read in place of a value."""
        if type(value) is not np.ndarray:
            is_packed = getattr(value, "_opgen_level", None) == 0  # a LoD tensor of any package
            return value._around(self.keep(value.data, label)) if is_packed else value
        if value.nbytes < LEAST_HELD_BYTES:
            return value.copy()
        if known := self._probed.get(id(value)):
            return known[0]
        is_lockable = value.flags.forc and _has_own_memory(value)
        view = value.view()  # even a read-only array can be given another shape
        if not (is_lockable and self._take(value)):
            self._summed.append((label, view, self._checksum(view)))
            return view
        # NumPy cannot lock the views that exist already. A few elements show a sweep through one.
        probe = view.ravel("K")[:: view.size // _PROBES | 1]
        self._probed[id(value)] = view, value, label, probe, probe.tobytes()
        return view

    def _take(self, array: Array) -> bool:
        """Lock it and its base. NumPy unlocks a view only after its base, which so comes last."""
        base = array.base
        if (base is not None and not base.flags.writeable) or not _lock(array):
            return False
        self._locked.append(array)
        if base is not None and _lock(base):
            self._locked.append(base)
        return True

    def check(self) -> None:
        """Raise if an array has changed."""
        for label, view, checksum in self._summed:
            if self._checksum(view) != checksum:
                _refuse(label, _CHANGED)
        for _, array, label, probe, sample in self._probed.values():
            if probe.tobytes() != sample:
                _refuse(label, _CHANGED)
            if array.flags.writeable and self._probed:  # else another thread has just unlocked it
                _refuse(label, "was made writable after the forward call")

    def unlock(self, spent: Collection[str]) -> None:
        """Go by checksums from now on, but for the arrays with these labels, which are done with.

        It is cheapest right after a kernel has read the arrays. One that nobody else can reach
        needs no checksum.
        """
        views = [(each[2], each[0]) for each in self._probed.values() if each[2] not in spent]
        self._probed = {}
        self.release()
        for label, view in views:
            if not _has_own_memory(view):
                self._summed.append((label, view, self._checksum(view)))

    def release(self) -> None:
        try:
            while self._locked:
                self._locked.pop().setflags(write=True)
        except IndexError:  # another thread took the last
            pass

    __del__ = release


def _refuse(label: str, event: str) -> NoReturn:
    raise ValueError(
        f"{label} {event}, and the gradient needs its old values;"
        " change a copy, or make the call again"
    )
