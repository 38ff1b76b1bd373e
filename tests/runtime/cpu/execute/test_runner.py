"""The native code that allocates a call's arrays and starts its jobs."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import generated as ops

REPEATS = 30  # enough for every action to have left its job with the runner
CALLS = {
    "one kernel": lambda x, ids: ops.relu(x),
    "a product": lambda x, ids: ops.matmul(x, x),
    "a check": lambda x, ids: ops.embedding(ids, x),
    "partial sums": lambda x, ids: ops.reduce_sum(x, axis=0),
    "a destination": lambda x, ids: ops.relu(x, out=x),
    "a pullback": lambda x, ids: ops.vjp(ops.relu, x)[1](x).x_grad,
}


def references(*objects):
    gc.collect()
    return [sys.getrefcount(each) for each in objects]


@pytest.mark.parametrize("size", [4, 600])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_calls_keep_no_reference_and_no_memory(call, size):
    x, ids = np.ones((size, size), np.float32), np.arange(size)
    for _ in range(3):
        call(x, ids)
    watched = x, ids, x.dtype, np.dtype(np.uint8)
    before = references(*watched)
    tracemalloc.start()
    try:
        for _ in range(REPEATS):
            call(x, ids)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert references(*watched) == before
    assert kept < 20_000


def test_a_call_that_raises_lets_go_of_its_arrays():
    table, ids = np.ones((9, 300), np.float32), np.zeros(1000, np.int64)
    ops.embedding(ids, table)
    ids[-1], before = 9, references(table, ids)
    for _ in range(REPEATS):
        with pytest.raises(IndexError, match="has 9,"):
            ops.embedding(ids, table)
    assert references(table, ids) == before


@pytest.mark.parametrize("size", [2**25, 2**31])
def test_a_result_beyond_all_memory_is_refused(size):
    column = np.broadcast_to(np.float32(1), (size, 1))
    with pytest.raises(MemoryError):
        ops.add(column, column.T)


@pytest.mark.parametrize("size", [3, 2**20 + 1])
def test_a_result_is_an_ordinary_array_that_frees_its_memory(size):
    x = np.ones((1, size), np.float32)
    results = [ops.relu(x) for _ in range(8)]
    for result in results:
        assert type(result) is np.ndarray
        assert result.flags.carray
        assert size == 3 or result.ctypes.data % 64 == 0
    owner = weakref.ref(result if result.base is None else result.base)
    del results, result
    assert owner() is None


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_repeated_calls_give_the_bits_of_the_first(call, threads, any_threads):
    rng = np.random.default_rng(0)
    x, ids = rng.standard_normal((701, 701), np.float32), rng.integers(701, size=999)
    ops.set_num_threads(1)
    first = call(x.copy(), ids)
    for turn in range(REPEATS):
        ops.set_num_threads(threads if turn % 7 else 1)
        assert_array_equal(call(x.copy(), ids), first)


def page_distance(first, second):
    gap = (first.ctypes.data - second.ctypes.data) % 4096
    return min(gap, 4096 - gap)


@pytest.mark.parametrize("starts", [(0, 0), (5, 2000), (1020, 3), (512, 1023), (700, 100)])
def test_results_start_far_from_the_large_arrays_of_their_call_within_a_page(starts):
    x, y = (np.ones(2**17, np.float32)[start:][: 2**16] for start in starts)
    out, pullback = ops.vjp(ops.multiply, x, y)
    assert min(page_distance(out, x), page_distance(out, y)) >= 1024 - 128
    x_grad, y_grad = pullback(out)
    assert min(page_distance(x_grad, each) for each in (x, y, out, y_grad)) >= 512 - 128
