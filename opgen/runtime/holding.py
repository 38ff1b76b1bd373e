"""Keep the arrays that a backward pass will read from changing unnoticed.

A small array is copied. A large one is made read-only where that protects its memory, and else
has its checksum taken. Only one hold locks an array: any other finds it read-only and takes the
checksum, so holds need not know of each other, whichever thread or package they belong to.
"""

from __future__ import annotations

import sys
from typing import Any, NoReturn

import numpy as np

from .arguments import Array
from .checksums import checksum_of

LEAST_HELD_BYTES = 2**16  # a copy of less is as quick as a lock
_PROBES = 61


def _to_lock(array: Array) -> tuple[Array, ...]:
    """The owner of an array's memory and the array, or nothing if locks would not do.

    A base that others refer to stays writable, since they may be filling another part of it.
    """
    flags = array.flags
    if flags.owndata:
        return (array,) if flags.forc and flags.writeable else ()
    if type(array.base) is not np.ndarray or sys.getrefcount(array.base) > 2:
        return ()
    owner = array.base.flags
    is_free = flags.forc and owner.owndata and owner.writeable and flags.writeable
    return (array.base, array) if is_free else ()


class Hold:
    """The arrays of one backward pass. Its locks end with `release`, or when it is dropped."""

    __slots__ = ("_locked", "_probed", "_summed")

    def __init__(self) -> None:
        self._locked: list[Array] = []
        self._probed: dict[int, tuple[str, Array, Array, bytes, bool]] = {}
        self._summed: list[tuple[str, Array, object]] = []

    def keep(self, value: Any, label: str, is_read_again: bool = False) -> Any:
        """What to read in place of a value. `is_read_again` is for after the first `check`."""
        if type(value) is not np.ndarray:
            is_packed = getattr(value, "_opgen_level", None) == 0  # a LoD tensor of any package
            return (
                value._around(self.keep(value.data, label, is_read_again)) if is_packed else value
            )
        if value.nbytes < LEAST_HELD_BYTES:
            return value.copy()
        if known := self._probed.get(id(value)):
            return known[1]
        arrays = _to_lock(value)
        view = value.view()  # even a read-only array can be given another shape
        if not arrays:
            self._summed.append((label, view, checksum_of(view)))
            return view
        for each in arrays:
            each.setflags(False)
        self._locked += arrays[::-1]
        # NumPy cannot lock the views that exist already. A few elements show a sweep through one.
        probe = view.ravel("K")[:: view.size // _PROBES | 1]
        self._probed[id(value)] = label, view, probe, probe.tobytes(), is_read_again
        return view

    def check(self) -> None:
        """Raise if an array has changed. Then end the locks, and go by checksums from now on."""
        for label, view, checksum in self._summed:
            if checksum_of(view) != checksum:
                _refuse(label)
        if probed := self._probed:
            summed = []
            for label, view, probe, sample, is_read_again in probed.values():
                if probe.tobytes() != sample:
                    _refuse(label)
                if is_read_again:
                    summed.append((label, view, checksum_of(view)))
            self._summed, self._probed = self._summed + summed, {}
            self.release()

    def release(self) -> None:
        try:
            while self._locked:
                self._locked.pop().setflags(True)
        except IndexError:  # another thread took the last
            pass

    __del__ = release


def _refuse(label: str) -> NoReturn:
    raise ValueError(
        f"{label} has changed since the forward call, and the gradient needs its old values;"
        " change a copy, or make the call again"
    )
