"""What a call needs of a GPU, and of the framework whose arrays it takes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..spec.dtypes import Array


class Region(NamedTuple):
    """Memory that a launch may touch."""

    address: int
    nbytes: int
    itemsize: int
    is_writable: bool


class Driver(Protocol):
    """One GPU. All but `current` need that context."""

    title: str
    failure: Array  # two words of the host that kernels can write: a code, and an index
    failure_address: int

    def current(self) -> AbstractContextManager[object]: ...

    def launch(
        self,
        program: str,
        grid: tuple[int, int, int],
        stream: int,
        words: Sequence[int],
        regions: Callable[[], Sequence[Region]],
    ) -> None:
        """`grid` has the blocks, their threads and their shared bytes. A GPU needs no `regions`."""

    def allocate(self, nbytes: int, stream: int) -> int: ...

    def free(self, address: int, stream: int) -> None: ...

    def upload(self, address: int, source: int, nbytes: int) -> None: ...

    def download(self, target: int, address: int, nbytes: int) -> None:
        """It waits for the default stream."""


class Place(NamedTuple):
    """Where a call runs. `empty(name, shape, dtype)` gives a new array, and its address.

    The array may be dropped as soon as its kernels are queued on the stream.
    """

    driver: Driver
    stream: int
    empty: Callable[[str, tuple[int, ...], np.dtype[Any]], tuple[Any, int]]


class DeviceArray(NamedTuple):
    """Strides are in bytes."""

    place: Place
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def reach(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> range:
    """The bytes that an array spans, counted from its first element."""
    ends = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    low = sum(each for each in ends if each < 0)
    return range(0) if 0 in shape else range(low, sum(ends) - low + itemsize)


_errors: dict[int, Callable[[int], Exception]] = {}
_codes: dict[str, int] = {}
_next_code = itertools.count(1)


def code_of(error: Callable[[int], Exception]) -> int:
    code = _codes.setdefault(repr(error(0)), next(_next_code))
    _errors.setdefault(code, error)
    return code


def raise_failure(driver: Driver, when: str = "") -> None:
    """Raise the error of a bad index that a kernel has met since the last time."""
    if code := int(driver.failure[0]):
        error = _errors[code](int(driver.failure[1]))
        driver.failure[0] = 0
        raise type(error)(f"{error}{when}")
