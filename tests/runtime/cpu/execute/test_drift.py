"""Long sums of one sign keep their accuracy, whatever the ids or the shape of the product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og

TENTH = np.float32(0.1)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 2**20, 4), (1, 2**20 + 77, 1), (3, 2**18, 100), (8, 2**21, 16), (200, 2**17 + 5, 9)],
)
def test_a_deep_product(m, k, n):
    out = ops.matmul(np.full((m, k), TENTH), np.ones((k, n), np.float32))
    assert_allclose(out, k * float(TENTH), rtol=1e-5)


def test_an_infinity_in_a_deep_product_stays_one():
    x = np.ones((8, 2**16), np.float32)
    x[0, 0] = np.inf
    assert_array_equal(ops.matmul(x, np.ones((2**16, 16), "f4"))[:2, 0], [np.inf, 2**16])


@pytest.mark.parametrize("channels", [2, 32])
def test_a_product_that_is_summed_over_a_batch(channels):
    x, y = np.full((2**15, channels, 16), TENTH), np.ones((16, 32), np.float32)
    x = np.ascontiguousarray(x.transpose(1, 0, 2)).transpose(1, 0, 2)
    y_grad = ops.matmul_grad(x, y, np.ones((2**15, channels, 32), "f4"), wrt="y").y_grad
    assert_allclose(y_grad, 2**15 * channels * float(TENTH), rtol=1e-5)


def test_a_product_that_is_summed_over_tiles():
    x, w = np.full((40, 8, 200, 200), TENTH), np.ones((16, 8, 3, 3), np.float32)
    g = np.ones((40, 16, 198, 198), np.float32)
    w_grad = ops.conv2d_grad(x, w, None, g, wrt="weight").weight_grad
    assert_allclose(w_grad, 40 * 198**2 * float(TENTH), rtol=1e-5)


@pytest.mark.parametrize("columns", [26, 13, 1])
def test_one_id_that_keeps_coming_back(columns):
    ids = np.random.default_rng(0).integers(1, 10**6, (65536, columns))
    ids[:, -1] = 0
    table = np.zeros((10**6, 2), np.float32)
    gradient = ops.embedding_grad(ids, table, np.full((*ids.shape, 2), TENTH)).weight_grad
    assert_allclose(gradient[0], 65536 * float(TENTH), rtol=1e-5)


def test_a_run_of_one_id_within_one_task():
    ids = np.arange(2**20) % 5000
    ids[:15_000] = 7
    out = ops.segment_sum(np.full(2**20, TENTH), ids, num_segments=5000)
    assert_allclose(out, np.bincount(ids) * float(TENTH), rtol=1e-5)


@og.define
def clamped(op):
    x, t = op.input("x", "t"), op.axis("t")
    op.output("out", x.at(t=og.minimum(t, op.attr("last", 0))))


def test_positions_that_pile_up():
    own, x = og.compile([clamped]), np.zeros(2**20, np.float32)
    x_grad = own.clamped_grad(x, np.full(2**20, TENTH), last=9).x_grad
    assert_allclose(x_grad[9], (2**20 - 9) * float(TENTH), rtol=1e-5)
