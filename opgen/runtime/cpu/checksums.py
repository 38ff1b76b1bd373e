"""A checksum of an array's elements, which tells whether they have changed."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..spec.dtypes import Array
from .execute.jobs import jobs_of
from .jit import loader
from .routines import checksum

_TASK_BYTES, _MOST_TASKS = 2**19, 32
_BYTES_A_CYCLE = 16
_BUFFER_ELEMENTS = 2**15


@lru_cache(maxsize=256)
def _hasher(size: int) -> Callable[[Array], bytes]:
    """For contiguous arrays of so many bytes. The number of threads changes no bit."""
    if size < checksum.BLOCK:
        return np.ndarray.tobytes
    tasks = min(-(-size // _TASK_BYTES), _MOST_TASKS)
    cuts = [size * n // tasks // checksum.BLOCK * checksum.BLOCK for n in range(tasks)]
    frames = [
        (start, stop - start, n * checksum.BLOCK)
        for n, (start, stop) in enumerate(itertools.pairwise([*cuts, size]))
    ]
    address = loader.routine_address(checksum, "float32")
    jobs, length = list(jobs_of(address, frames, size / _BYTES_A_CYCLE)), tasks * checksum.BLOCK

    def hasher(array: Array) -> bytes:
        hashes = np.empty(length, np.uint8)
        for job in jobs:
            job.launch(job.words, array, hashes)
        return hashes.tobytes()

    return hasher


def checksum_of(array: Array) -> object:
    if array.flags.forc:
        return _hasher(array.nbytes)(array)
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    parts = np.nditer(
        distinct.view(f"u{array.itemsize}"),
        ["external_loop", "buffered", "grow_inner"],
        [["readonly", "contig"]],  # type: ignore[list-item]  # the stubs misspell it
        buffersize=_BUFFER_ELEMENTS,
    )
    return [hash(_hasher(part.nbytes)(part)) for part in parts]  # type: ignore[attr-defined, arg-type]
