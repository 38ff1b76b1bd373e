"""Arrays that crash the process if a kernel strays outside them."""

import ctypes
import mmap

import numpy as np


def between_guard_pages(array, at_end):
    """A copy that touches a page which nothing may read or write."""
    pages = -(-array.nbytes // mmap.PAGESIZE)
    memory = mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE)
    start = mmap.PAGESIZE + at_end * (pages * mmap.PAGESIZE - array.nbytes)
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    for page in (0, pages + 1):
        address = ctypes.c_void_p(copy.ctypes.data - start + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return copy
