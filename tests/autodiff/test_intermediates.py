"""`vjp` keeps the intermediate outputs, and no input that they make needless."""

import gc
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og


@og.define(order=2)
def clamp_slope(op):
    x, condition_1 = op.input("x"), op.attr("condition_1", 0.25)
    slope = og.where(x < -1, condition_1, og.where(x > 1, 2, 1))
    slope = op.output("slope", slope, intermediate=True)
    out = op.output("out", x * x * slope)
    op.grad(x, out.grad * 2 * x * slope)


@og.define
def jitter(op):
    x = op.input("x")
    factor = op.output("factor", 0.5 + op.uniform(like=x), intermediate=True)
    op.output("out", x * factor)
    op.output("twice", 2 * x * factor)


@og.define
def gate_by_row(op):
    x = op.input("x", "n k")
    gate = op.output("gate", og.where(x > og.mean(x, "k"), 3.0, 0.5), "n k", intermediate=True)
    out = op.output("out", x * gate, "n k")
    op.grad(x, out.grad * gate)


@og.define
def masked_scale(op):
    x, mask = op.input("x"), op.input("mask", dtype=bool)
    scale = op.output("scale", og.where(mask, 2.0, 0.5), intermediate=True)
    op.output("out", x * scale)


@og.define
def leaky_noise(op):
    x = op.input("x")
    slope = op.output("slope", og.where(x > 0, 1, op.uniform(like=x)), intermediate=True)
    out = op.output("out", og.where(x > 0, 3 * x, x * slope))
    op.grad(x, out.grad * og.where(x > 0, 3, slope))


@pytest.fixture(scope="module")
def own():
    return og.compile([clamp_slope, jitter, gate_by_row, masked_scale, leaky_noise])


def normal(*shape, seed=0, dtype="float32"):
    return 2 * np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("attrs", [{}, {"is_test": True}, {"fix_seed": True, "seed": 5}])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (513, 1031)])
def test_the_pullback_has_the_bits_of_the_grad_op(shape, dtype, attrs):
    x, g = normal(*shape, dtype=dtype), normal(*shape, seed=1, dtype=dtype)
    ops.seed(3)
    full = ops.forward(ops.rrelu, x, **attrs)
    ops.seed(3)
    out, pullback = ops.vjp(ops.rrelu, x, **attrs)
    ops.rrelu(x)
    assert_array_equal(out, full.out)
    for _ in range(2):
        assert_array_equal(pullback(g).x_grad, g * full.noise)
    assert type(pullback(g)) is type(ops.rrelu_grad(x, full.noise, g))
    assert_array_equal(pullback(None).x_grad, np.zeros_like(x))


@pytest.mark.parametrize("name", ["rrelu", "gate_by_row"])
def test_a_pullback_holds_the_intermediate_alone(own, name):
    function, size = getattr(ops if name == "rrelu" else own, name), 410 * 1024
    ops.vjp(function, normal(410, 1024))
    tracemalloc.start()
    pullback = ops.vjp(function, normal(410, 1024))[1]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert callable(pullback)
    assert round(held / size) == 4


@pytest.mark.parametrize("name", ["rrelu", "leaky_noise"])
def test_every_call_of_a_pullback_has_the_same_draws(own, name):
    package, x, g = ops if name == "rrelu" else own, -abs(normal(2**18)), normal(2**18, seed=1)
    for _ in range(3):  # the later ones take the shortcuts
        out, pullback = package.vjp(getattr(package, name), x)
        first = pullback(g).x_grad
        assert_allclose(first, g * out / x, rtol=1e-6)
        assert_array_equal(pullback(2 * g).x_grad, 2 * first)


def test_draws_are_repeated_for_several_outputs(own):
    x, g = normal(40), normal(40, seed=1)
    (out, _), pullback = own.vjp(own.jitter, x)
    assert_allclose(pullback(g, None).x_grad, g * out / x, rtol=1e-6)
    assert_allclose(pullback(g, g).x_grad, 3 * g * out / x, rtol=1e-6)


def test_two_conditions_against_pytorch(own):
    x, g = torch.tensor(normal(200), requires_grad=True), normal(200, seed=1)
    expected = x * x * torch.where(x < -1, 0.1, torch.where(x > 1, 2.0, 1.0))
    expected.backward(torch.tensor(g))
    out, pullback = own.vjp(own.clamp_slope, x.detach().numpy(), condition_1=0.1)
    assert_allclose(out, expected.detach(), rtol=1e-6)
    assert_allclose(pullback(g).x_grad, x.grad, rtol=1e-6)


def test_the_pullback_reads_no_input_that_the_grad_op_does_not(own):
    x, mask = normal(9), normal(9, seed=1) > 0
    expected = np.where(mask, 2, 0.5)
    pullback = own.vjp(own.masked_scale, x, mask)[1]
    mask[:] = False
    assert_array_equal(pullback(np.ones_like(x)).x_grad, expected)


def test_a_pullback_can_be_differentiated_and_traced():
    x, g = normal(50), normal(50, seed=1)
    out, pullback = ops.vjp(ops.rrelu, x)
    slopes = ops.grad(lambda incoming: ops.reduce_sum(pullback(incoming).x_grad))(g)
    assert_allclose(slopes, out / x, rtol=1e-6)
    program = ops.trace(lambda incoming: pullback(incoming).x_grad, g.shape)
    assert_array_equal(program(g), pullback(g).x_grad)


def test_errors_name_the_operator_and_its_grad_op():
    with pytest.raises(ValueError, match=r"^rrelu: lower must"):
        ops.vjp(ops.rrelu, normal(3), lower=-1.0)
    with pytest.raises(ValueError, match=r"^rrelu_grad: out_grad"):
        ops.vjp(ops.rrelu, normal(3))[1](normal(4))


@pytest.mark.parametrize("declaration", [clamp_slope, jitter, gate_by_row])
def test_the_checker_passes_them(declaration):
    og.check(declaration)


def test_a_traced_pullback_has_both_inputs_and_intermediates(own):
    x, g = normal(50), normal(50, seed=1)
    pullback = own.vjp(own.leaky_noise, x)[1]
    program = own.trace(lambda incoming: pullback(incoming).x_grad, g.shape)
    assert_array_equal(program(g)[x > 0], 3 * g[x > 0])
