"""Calls whose memory comes from the driver, and not from a framework."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..spec.dtypes import Array
from .device import DeviceArray, Driver, Place, raise_failure, reach


@contextmanager
def borrowing(driver: Driver, stream: int) -> Iterator[Callable[[int], int]]:
    """It gives a function that allocates bytes, which last until the stream gets to the exit."""
    addresses: list[int] = []

    def allocate(nbytes: int) -> int:
        addresses.append(driver.allocate(max(nbytes, 1), stream))
        return addresses[-1]

    with driver.current():
        try:
            yield allocate
        finally:
            for address in addresses:
                driver.free(address, stream)


def run(
    driver: Driver,
    call: Callable[[Place, Sequence[Any]], list[Any]],
    inputs: Sequence[Array | None],
) -> list[Array]:
    """Run a call on copies of NumPy arrays, which keep their strides."""
    with borrowing(driver, 0) as allocate:

        def empty(_: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Any, int]:
            address = allocate(math.prod(shape) * dtype.itemsize)
            return (shape, dtype, address), address

        def uploaded(array: Array) -> DeviceArray:
            span = reach(array.shape, array.strides, array.itemsize)
            address = allocate(len(span))
            driver.upload(address, array.ctypes.data + span.start, len(span))
            return DeviceArray(place, address - span.start, array.dtype, array.shape, array.strides)

        place, results = Place(driver, 0, empty), []
        for shape, dtype, address in call(place, [x if x is None else uploaded(x) for x in inputs]):
            results.append(np.empty(shape, dtype))
            driver.download(results[-1].ctypes.data, address, results[-1].nbytes)
    raise_failure(driver)
    return results
