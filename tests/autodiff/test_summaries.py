"""`vjp` keeps the reductions of long rows, so that its pullback need not repeat them."""

import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og


@og.define(order=2)
def unit_rows(op):
    x, summary_1 = op.input("x", "*n k"), op.attr("summary_1", 1e-3)
    op.output("out", x / (og.sqrt(og.sum(x * x, "k")) + summary_1), "*n k")


@og.define
def squared_total(op):
    """Its gradient needs the sums alone."""
    x = op.input("x", "n k")
    op.output("out", og.sum(x, "k") ** 2, "n")


@og.define
def spread_of_points(op):
    x = op.input("x", "n 3")
    op.output("out", (x - og.mean(x, "n")) / (og.max(x, "n", "3") - og.min(x, "n", "3")), "n 3")


PEERS = {
    "unit_rows": (lambda x: x / (x.norm(dim=-1, keepdim=True) + 1e-3), (2, 50, 301)),
    "squared_total": (lambda x: x.sum(-1) ** 2, (70, 300)),
    "spread_of_points": (lambda x: (x - x.mean(0)) / (x.max() - x.min()), (7001, 3)),
}


@pytest.fixture(scope="module")
def own():
    return og.compile([unit_rows, squared_total, spread_of_points])


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def gradient(peer, x, g):
    x = torch.tensor(x.astype(float), requires_grad=True)
    return torch.autograd.grad(peer(x), x, torch.tensor(g.astype(float)))[0].numpy()


def bytes_held(function, x):
    """By a pullback, beyond the result."""
    ops.vjp(function, x, axis=-1)
    tracemalloc.start()
    out, pullback = ops.vjp(function, x, axis=-1)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert callable(pullback)
    return held - out.nbytes


@pytest.mark.parametrize("name", PEERS)
def test_gradients_against_pytorch(own, name):
    (peer, shape), function = PEERS[name], getattr(own, name)
    x = normal(*shape)
    assert "summary" in [each.kind for each in function._operator.residuals]
    for _ in range(2):
        out, pullback = own.vjp(function, x)
        g = normal(*out.shape, seed=1)
        assert_array_equal(out, function(x))
        assert_allclose(pullback(g).x_grad, gradient(peer, x, g), rtol=1e-4, atol=1e-4)
    traced = own.trace(lambda incoming: pullback(incoming).x_grad, g.shape)
    assert_allclose(traced(g), gradient(peer, x, g), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("axis", [None, 0, (0, 2), -1])
@pytest.mark.parametrize("keepdims", [False, True])
def test_scattered_axes_and_masked_rows(axis, keepdims):
    x = normal(130, 3, 140)
    x[::2, 0], x[:, :, ::3] = -np.inf, -np.inf
    out, pullback = ops.vjp(ops.logsumexp, x, axis=axis, keepdims=keepdims)
    g, dims = normal(*out.shape, seed=1), (0, 1, 2) if axis is None else axis
    expected = np.nan_to_num(gradient(lambda x: x.logsumexp(dims, keepdims), x, g))
    assert_allclose(pullback(g).x_grad, expected, rtol=1e-5)


def test_only_long_rows_are_summarised():
    rows = 2**15 + 1  # too many for the exponentials to be kept as well
    assert round(bytes_held(ops.logsumexp, normal(rows, 128)) / rows / 4) == 3
    assert round(bytes_held(ops.logsumexp, normal(rows, 16)) / rows / 4) == 0


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_sum_is_not_rounded_to_half_precision(own, dtype):
    x, g = (100 * normal(64, 512)).astype(dtype), normal(64, 512, seed=1, dtype=dtype)
    pullback = own.vjp(own.unit_rows, x)[1]
    assert_array_equal(pullback(g).x_grad, own.unit_rows_grad(x, g).x_grad)
    expected = gradient(PEERS["unit_rows"][0], x, g)
    assert_allclose(pullback(g).x_grad.astype(float), expected, rtol=2e-2, atol=1e-5)


@pytest.mark.parametrize("declaration", [unit_rows, squared_total, spread_of_points])
def test_the_checker_passes_them(declaration):
    og.check(declaration)


@pytest.mark.parametrize("is_test", [False, True])
def test_statistics_that_an_attr_chooses_are_kept(is_test):
    x, g = normal(8, 5, 700), normal(8, 5, 700, seed=1)
    mean, var = normal(5, seed=2), np.exp(normal(5, seed=3))
    assert [each.kind for each in ops.batch_norm._operator.residuals] == ["summary"] * 2

    def peer(leaf):
        running = (torch.tensor(each.astype(float)) for each in (mean, var))
        return torch.nn.functional.batch_norm(leaf, *running, training=not is_test)

    found = ops.vjp(ops.batch_norm, x, mean, var, is_test=is_test)[1](g).x_grad
    assert_allclose(found, gradient(peer, x, g), rtol=1e-4, atol=1e-5)


def test_residuals_are_hidden():
    x = normal(200, 300)
    assert ops.forward(ops.logsumexp, x, axis=1)._fields == ("out",)
    assert ops.infer_shape(ops.logsumexp, x.shape, axis=1) == {"out": (200,)}
    assert [each.name for each in ops.schema(ops.logsumexp).outputs] == ["out"]
    assert [each.name for each in ops.schema(ops.logsumexp_grad).saved] == ["saved_out"]
    assert ops.grad_op(ops.logsumexp).reads == ("x", "out_grad")
