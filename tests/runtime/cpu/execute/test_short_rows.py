"""Many short rows, which kernels take as the columns of tiles."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_agrees_with_pytorch(ours, theirs, *arrays):
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in arrays]
    out, pullback = ops.vjp(ours, *arrays)
    g, expected = normal(*out.shape, seed=9, dtype=out.dtype), theirs(*leaves)
    expected.backward(torch.tensor(g))
    assert_allclose(out, expected.detach(), 1e-4, 1e-5)
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_allclose(gradient, leaf.grad, 1e-3, 1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [9, 16, 17, 21, 25, 70])
def test_rows_of_any_length_stay_within_their_arrays(columns, dtype):
    for rows, at_end in [(9001, True), (9016, False)]:
        x = between_guard_pages(normal(rows, columns, dtype=dtype), at_end)
        out = between_guard_pages(np.zeros_like(x), at_end)
        assert_allclose(ops.softmax(x, out=out), torch.tensor(x).double().softmax(-1), 1e-5)


def test_gradients_of_the_rows_and_of_what_they_share():
    x, scale, bias = normal(10007, 11), normal(11, seed=1), normal(11, seed=2)
    assert_agrees_with_pytorch(
        ops.layer_norm, lambda x, *affine: F.layer_norm(x, (11,), *affine), x, scale, bias
    )
    assert_agrees_with_pytorch(ops.multiply, torch.mul, x, normal(10007, 1, seed=3))


def test_a_lookup_within_each_row():
    x, labels = normal(10009, 13), np.random.default_rng(1).integers(13, size=10009)
    expected = F.cross_entropy(torch.tensor(x).double(), torch.tensor(labels), reduction="none")
    assert_allclose(ops.softmax_cross_entropy(x, labels), expected, 1e-5)


def test_a_view_is_read_without_its_gaps_and_may_be_overwritten():
    wide = normal(20011, 30)
    wide[:, 12:] = np.nan
    assert_array_equal(ops.reduce_max(wide[:, :12], axis=1), wide[:, :12].max(1))
    x, row = normal(20011, 12), normal(12, seed=1)
    expected = x + row
    assert_array_equal(ops.add(x, row, out=x), expected)


def test_rows_of_two_dimensions():
    x = normal(3001, 7, 5)
    assert_allclose(ops.cumsum(x, axis=1), x.cumsum(1, float), 1e-5, 1e-5)
    assert_array_equal(ops.argmax(x, axis=1), x.argmax(1))


def test_a_nan_stays_in_its_row_and_threads_change_no_bit(any_threads):
    x = normal(30011, 10)
    x[[0, 777, -1], 3] = np.nan
    ops.set_num_threads(1)
    alone = ops.log_softmax(x)
    assert_array_equal(np.flatnonzero(np.isnan(alone).any(1)), [0, 777, 30010])
    ops.set_num_threads(3)
    assert_array_equal(ops.log_softmax(x), alone)
