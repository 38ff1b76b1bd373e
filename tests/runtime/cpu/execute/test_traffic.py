"""Large tensors take shortcuts through memory, none of which may change a result."""

import numpy as np
import pytest
import torch
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("offset", [0, 8, 16])
def test_stores_past_the_cache_at_any_alignment(dtype, offset):
    x, y = normal(513, 16_403, dtype=dtype), normal(16_403, seed=1, dtype=dtype)
    memory = np.empty(x.nbytes + 256, np.uint8)
    start = 64 + -memory.ctypes.data % 64 + offset
    out = np.ndarray(x.shape, dtype, memory, start)
    memory[:] = 7
    assert_array_equal(ops.multiply(x, y, out=out), x * y)
    assert set(memory[:start]) == set(memory[start + x.nbytes :]) == {7}


def test_an_input_beyond_the_caches_may_be_overwritten():
    x = np.zeros(2**22 + 3, np.float32)
    for count in (1, 2, 3):
        assert_array_equal(ops.add(x, np.float32(1), out=x), count)


def test_both_ways_of_an_autotuned_store_give_the_same_bits():
    x, y = normal(2**19 + 3), normal(2**19 + 3, seed=1)
    for _ in range(60):  # both have had their turn by then
        assert_array_equal(ops.subtract(x, y), x - y)


def test_fetching_ahead_touches_nothing():
    x = between_guard_pages(np.ones(2**23 + 5, np.float32), at_end=True)
    assert ops.reduce_sum(x) == x.size


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("count", [1, 4, 5, 67, 3001])
def test_lookups_stay_within_the_ids(count, threads, any_threads):
    ops.set_num_threads(threads)
    table, rng = np.round(normal(2500, 70) * 4), np.random.default_rng(1)
    for at_end in (True, False):
        ids = between_guard_pages(rng.integers(len(table), size=count), at_end)
        rows, pullback = ops.vjp(ops.embedding, ids, table)
        assert_array_equal(rows, table[ids])
        repeats = np.bincount(ids, minlength=len(table))[:, None]
        assert_array_equal(pullback(rows).weight_grad, repeats * table)


@pytest.mark.parametrize("shape", [(3000, 100), (4, 700, 257), (1000, 1000)])
def test_rows_whose_exponentials_wait_in_the_result(shape):
    x = normal(*shape)
    assert_allclose(ops.softmax(x), torch.tensor(x).double().softmax(-1), rtol=2e-6)


@pytest.mark.parametrize(
    ("shape", "axis"), [((300, 1001), 1), ((300, 1001), 0), ((7, 90, 333), 1), ((5, 3, 20011), 2)]
)
def test_each_task_clears_its_own_part_of_a_scatter(shape, axis):
    index = np.random.default_rng(0).integers(shape[axis] // 2, size=shape)
    g = np.round(normal(*shape) * 4)
    expected = torch.zeros(shape).scatter_add_(axis, torch.tensor(index), torch.tensor(g))
    for _ in range(2):
        np.full(shape, np.nan, np.float32)  # what the next result may be allocated over
        assert_array_equal(ops.gather_grad(g, index, g, axis=axis).x_grad, expected)


@pytest.mark.parametrize("bad", [-1, 1000, 2**40, -(2**62)])
def test_a_lookup_that_checks_as_it_goes_leaves_out_alone(bad):
    x, index = normal(500, 1000), np.zeros((500, 1000), np.int64)
    index[321, 999] = bad
    out = np.full(x.shape, 5, np.float32)
    for call in (lambda: ops.gather(x, index, out=out), lambda: ops.gather_grad(x, index, x)):
        with pytest.raises(IndexError, match=f"index has {bad},"):
            call()
    assert_array_equal(out, 5)


@og.define
def fading(op):
    x = op.input("x", "b t")
    op.output("out", og.recur("b t", lambda h: x * h.at(t=op.axis("t") - 2, fill=1)))


def test_a_gradient_fades_through_the_subnormal_numbers():
    x = np.random.default_rng(0).uniform(0.25, 0.75, (70, 279)).astype(np.float32)
    x[:, 0], g = 2.0**100, np.zeros_like(x)
    g[:, -1] = 1
    expected = np.ones(len(x), np.float32)
    for column in x.T[:0:-2]:
        expected *= column
    assert 0 < np.median(expected) < np.finfo(np.float32).tiny
    assert_array_equal(ops.vjp(og.compile(fading), x)[1](g).x_grad[:, 0], expected)


def test_equal_points_give_no_gradient_and_an_infinite_one_spoils_only_its_own():
    x, y = normal(200, 16), normal(300, 16, seed=1)
    y[:100], g = x[:100], normal(200, 300, seed=2)
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in (x, y)]
    torch.cdist(*leaves, compute_mode="donot_use_mm_for_euclid_dist").backward(torch.tensor(g))
    np.fill_diagonal(g[:100], np.inf)
    for gradient, leaf in zip(ops.pairwise_distance_grad(x, y, g), leaves, strict=True):
        assert_allclose(gradient, leaf.grad, atol=1e-4)
    x[150, 3] = np.inf
    spoiled = np.isnan(ops.pairwise_distance_grad(x, y, g).x_grad)
    assert_array_equal(np.argwhere(spoiled), [[150, 3]])
