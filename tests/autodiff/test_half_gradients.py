"""A backward pass does not read a result that was rounded to half precision."""

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import generated as ops
import generated.jax as jax_ops
import generated.torch as torch_ops
import opgen as og


@og.define
def decaying_peak(op):
    x, t = op.input("x", "t"), op.axis("t")
    op.output("out", og.recur("t", lambda h: og.maximum(0.9 * h.at(t=t - 1, fill=0), x)), "t")


@og.define
def running_product(op):
    x, t = op.input("x", "t"), op.axis("t")
    op.output("out", og.recur("t", lambda h: h.at(t=t - 1, fill=1) * x), "t")


@pytest.fixture(scope="module")
def own():
    return og.compile([decaying_peak, running_product])


@pytest.mark.parametrize(
    ("name", "x", "last", "expected"),
    [
        ("decaying_peak", [1.5, 0, 1.21484375], 1, [0.81, 0, 0]),
        ("running_product", [300, 300, 0.001], 0.01, [0.003, 0.003, 900]),
    ],
)
def test_a_near_tie_and_a_state_that_overflows(own, name, x, last, expected):
    for _ in range(3):  # the later ones take the shortcuts
        pullback = own.vjp(getattr(own, name), np.float16(x))[1]
        assert_allclose(pullback(np.float16([0, 0, last])).x_grad, expected, rtol=2e-3)


def by_torch(x):
    leaf = torch.tensor(x, requires_grad=True)
    return torch.autograd.grad(torch_ops.sigmoid(leaf).sum(), leaf)[0]


@pytest.mark.parametrize(
    "gradient",
    [
        lambda x: ops.vjp(ops.sigmoid, x)[1](np.ones_like(x)).x_grad,
        ops.grad(lambda x: ops.reduce_sum(ops.sigmoid(x))),
        jax.grad(lambda x: jax_ops.sigmoid(x).sum()),
        by_torch,
    ],
)
def test_a_result_that_rounds_to_one(gradient):
    x = np.float16([7, 9])
    assert_allclose(gradient(x), 0.25 / np.cosh(x.astype(float) / 2) ** 2, rtol=2e-3)


def test_an_intermediate_table_is_not_rounded():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1, 200, 16)).astype(ml_dtypes.bfloat16)
    assert ops.forward(ops.soft_dtw, x, y).table.dtype == np.float32
    half, exact = (
        ops.vjp(ops.soft_dtw, x.astype(dtype), y.astype(dtype))[1](np.ones(1, dtype)).x_grad
        for dtype in (x.dtype, np.float64)
    )
    assert half.dtype == x.dtype
    assert np.linalg.norm(half.astype(float) - exact) < 0.01 * np.linalg.norm(exact)


@og.define
def shifted(op):
    op.output("out", op.input("x") - op.input("shift", default=1000.3))


def test_python_numbers_and_defaults_are_not_rounded():
    x = np.float16([32768])
    out, pullback = ops.vjp(ops.divide, x, 65536.0)
    gradients = pullback(np.float16([4096]))
    assert out.dtype == gradients.y_grad.dtype == np.float16
    assert (out, gradients.x_grad, gradients.y_grad) == (0.5, 1 / 16, -1 / 32)
    assert_allclose(og.compile(shifted)(np.float16([1000])), [-0.3], rtol=1e-3)
