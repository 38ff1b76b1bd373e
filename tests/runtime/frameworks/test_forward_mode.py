"""Forward mode in NumPy, PyTorch and JAX, against PyTorch's own."""

from functools import partial

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from arrays import normal64 as normal
from bound_operators import assert_all_close, differentiable, several, stock
from torch import func
from torch.autograd import forward_ad

import generated as ops
import opgen as og

KINDS = stock("mish", "fc", "layer_norm", "multiply", "topk", "segment_softmax", "sequence_pool")


@pytest.fixture(autouse=True)
def _wide_types():
    with jax.enable_x64():
        yield


def of_floats(function, case, convert):
    """The first output, as a function of the differentiable inputs."""
    inputs, moving = list(map(convert, case.inputs)), differentiable(case)

    def first(*changed):
        given = dict(enumerate(inputs)) | dict(zip(moving, changed, strict=True))
        return several(function(*given.values()))[0]

    primals = tuple(inputs[n] for n in moving)
    return first, primals, tuple(convert(normal(*x.shape, seed=5)) for x in primals)


@KINDS
def test_tangents(case):
    expected = torch.autograd.functional.jvp(*of_floats(case.reference, case, torch.tensor))
    expected = [each.numpy() for each in expected]
    tangents = [normal(*x.shape, seed=5) if x.dtype == float else None for x in case.inputs]
    found = ops.jvp(getattr(ops, case.operator), case.inputs, tangents, **case.attrs)
    assert_all_close([several(each)[0] for each in found], expected)
    for module, jvp, convert in (ops.torch, func.jvp, torch.tensor), (ops.jax, jax.jvp, np.array):
        function = partial(getattr(module, case.operator), **case.attrs)
        assert_all_close(jvp(*of_floats(function, case, convert)), expected)


def loss(module, x, w):
    return (module.mish(module.layer_norm(x, w)) ** 2).sum()


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_second_derivatives_in_each_order(outer, inner):
    def reference(x, w):
        return (F.mish(F.layer_norm(x, [3], w)) ** 2).sum()

    arrays = normal(2, 3), normal(3)
    tensors = tuple(map(torch.tensor, arrays))
    rows = torch.autograd.functional.hessian(reference, tensors)
    expected = [b.numpy() for row in rows for b in row]
    for library, module, inputs in (func, ops.torch, tensors), (jax, ops.jax, arrays):
        slope = getattr(library, inner)(partial(loss, module), (0, 1))
        hessian = getattr(library, outer)(slope, (0, 1))
        if outer == inner == "jacfwd":
            with pytest.raises((ValueError, TypeError), match=r"forward.mode"):
                hessian(*inputs)
        else:
            hessian = jax.jit(hessian) if library is jax else hessian
            assert_all_close([block for row in hessian(*inputs) for block in row], expected)


def test_dual_tensors():
    x, dx = torch.tensor(normal(5)), torch.tensor(normal(5, seed=1))
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(ops.torch.mish(forward_ad.make_dual(x, dx)))
    torch.testing.assert_close(tuple(found), func.jvp(F.mish, (x,), (dx,)))


def test_a_tangent_follows_the_draws_of_its_call():
    x = normal(1000)
    for out, tangent in (
        ops.jvp(ops.dropout, (x,), (x,)),
        func.jvp(ops.torch.dropout, *[(torch.tensor(x),)] * 2),
        jax.jvp(partial(ops.jax.dropout, key=jax.random.key(0)), (x,), (x,)),
    ):
        assert 400 < (out == 0).sum() < 600
        np.testing.assert_allclose(tangent, out)


def test_absent_tangents_and_outputs_without_one():
    x = normal(4)
    assert ops.jvp(ops.sort, (x,), (x,))[1].indices is None
    assert_all_close([ops.jvp(ops.multiply, (x, 3.0), (x, None))[1]], [3 * x])
    assert ops.jvp(ops.mish, (x,), (None,))[1].tolist() == [0] * 4


def test_misuse():
    x = normal(4)
    with pytest.raises(ValueError, match=r"cumsum: forward mode .*order=2"):
        ops.jvp(ops.cumsum, (x,), (x,))
    with pytest.raises(ValueError, match=r"cumsum: forward mode .*order=2"):
        func.jvp(ops.torch.cumsum, *[(torch.tensor(x),)] * 2)
    with pytest.raises(ValueError, match=r"tangent of x must have the shape \(4,\)"):
        ops.jvp(ops.mish, (x,), (x[:1],))
    with pytest.raises(TypeError, match="tuple of inputs"):
        ops.jvp(ops.mish, x, x)


def test_a_hessian_that_need_not_be_symmetric_is_refused():
    @og.define(order=2)
    def lopsided(op):
        x, y = op.input("x"), op.input("y")
        op.grad(x, op.output("out", x + y).grad * y, surrogate=True)

    function, x = og.compile([lopsided]).torch.lopsided, torch.tensor(2.0)
    assert func.jacrev(func.grad(function), 1)(x, x) == 1
    with pytest.raises(ValueError, match="surrogate=True"):
        func.jacfwd(func.grad(function), 1)(x, x)
