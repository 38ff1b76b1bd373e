"""A real GPU, through CUDA's driver interface. The emulator replaces only this module."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ..locking import compiling
from .device import Region
from .frames import ENTRY
from .nvrtc import cubin_of, library, returned


class Gpu:
    def __init__(self, number: int) -> None:
        self._cuda = cuda = library("driver")
        returned(cuda.cuInit(0))
        device = returned(cuda.cuDeviceGet(number))
        self.title = returned(cuda.cuDeviceGetName(256, device)).split(b"\0")[0].decode()
        attributes = cuda.CUdevice_attribute
        major, minor = (
            returned(cuda.cuDeviceGetAttribute(each, device))
            for each in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.arch = f"sm_{major}{minor}"
        self._context = returned(cuda.cuDevicePrimaryCtxRetain(device))  # which frameworks use
        self._functions: dict[str, Any] = {}
        with self.current():
            flags = cuda.CU_MEMHOSTALLOC_PORTABLE | cuda.CU_MEMHOSTALLOC_DEVICEMAP
            host = int(returned(cuda.cuMemHostAlloc(16, flags)))
            self.failure_address = int(returned(cuda.cuMemHostGetDevicePointer(host, 0)))
        self.failure = np.ctypeslib.as_array((ctypes.c_int64 * 2).from_address(host))
        self.failure[:] = 0

    @contextmanager
    def current(self) -> Iterator[None]:
        returned(self._cuda.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            returned(self._cuda.cuCtxPopCurrent())

    def _function(self, program: str) -> Any:
        with compiling():
            if program not in self._functions:
                module = returned(self._cuda.cuModuleLoadData(cubin_of(program, self.arch)))
                function = returned(self._cuda.cuModuleGetFunction(module, ENTRY.encode()))
                self._functions[program] = function
        return self._functions[program]

    def launch(
        self,
        program: str,
        grid: tuple[int, int, int],
        stream: int,
        words: Sequence[int],
        regions: Callable[[], Sequence[Region]],
    ) -> None:
        function, (blocks, threads, shared) = self._functions.get(program), grid
        # The list of the arguments' addresses, and then the only argument.
        frame = array("q", [0, *words])
        start = frame.buffer_info()[0]
        frame[0] = start + 8
        function = self._function(program) if function is None else function
        returned(
            self._cuda.cuLaunchKernel(
                function, blocks, 1, 1, threads, 1, 1, shared, stream, start, 0
            )
        )

    def allocate(self, nbytes: int, stream: int) -> int:
        return int(returned(self._cuda.cuMemAllocAsync(nbytes, stream)))

    def free(self, address: int, stream: int) -> None:
        returned(self._cuda.cuMemFreeAsync(address, stream))

    def upload(self, address: int, source: int, nbytes: int) -> None:
        if nbytes:
            returned(self._cuda.cuMemcpyHtoD(address, source, nbytes))

    def download(self, target: int, address: int, nbytes: int) -> None:
        returned(self._cuda.cuStreamSynchronize(0))
        if nbytes:
            returned(self._cuda.cuMemcpyDtoH(target, address, nbytes))


@cache
def driver_of(number: int) -> Gpu:
    return Gpu(number)
