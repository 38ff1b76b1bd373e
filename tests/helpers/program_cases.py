"""What the tests of grad, trace and LoDTensor share: small models and unusual operators."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from arrays import normal64
from torch.utils import _pytree as pytree

import generated as ops
import opgen as og


def weights():
    return {
        "hidden": [normal64(3, 4), normal64(4)],
        "gain": normal64(4, seed=1),
        "last": {"w": normal64(4, 2), "bias": None},
    }


def loss(weights, x, y):
    hidden = ops.elementwise_mul(ops.mish(ops.fc(x, *weights["hidden"])), weights["gain"])
    return ops.reduce_sum(ops.smooth_l1_loss(ops.fc(hidden, **weights["last"]), y, sigma=1.0))


def torch_loss(weights, x, y):
    w, bias = weights["hidden"]
    hidden = F.mish(x @ w + bias) * weights["gain"]
    return F.smooth_l1_loss(hidden @ weights["last"]["w"], y, reduction="sum")


def to_torch(tree):
    return pytree.tree_map_only(np.ndarray, lambda a: torch.tensor(a, requires_grad=True), tree)


def torch_value_and_grad(function, *args):
    """The value, and a gradient for every argument."""
    tensors = to_torch(args)
    value = function(*tensors)
    value.backward()
    return value, pytree.tree_map_only(torch.Tensor, lambda each: each.grad, tensors)


def assert_same(ours, theirs):
    """The same containers, with the same shapes, dtypes and nearly the same numbers."""
    (found, structure), (expected, expected_structure) = map(pytree.tree_flatten, (ours, theirs))
    assert structure == expected_structure
    for each, other in zip(found, expected, strict=True):
        if other is None:
            assert each is None
        else:
            other = other.detach().numpy() if torch.is_tensor(other) else np.asarray(other)
            np.testing.assert_allclose(np.asarray(each), other, 1e-9, 1e-11, strict=True)


@og.define
def polar(op):
    """Two differentiable outputs, and an extra one."""
    radius, angle = op.input("radius"), op.input("angle")
    op.output("x", radius * og.cos(angle))
    op.output("y", radius * og.sin(angle))
    op.output("area", radius * radius, extra=True, grad=False)


@og.define(order=2)
def jitter(op):
    """Its grad op has no saved noise, and must draw the same numbers again."""
    x = op.input("x")
    op.output("out", x * x * op.uniform(like=x))


@og.define(order=2)
def wave(op):
    """Its grad op reads only the saved slope, but its second derivative reads the inputs."""
    rate, t = op.input("rate", "n", grad=False), op.input("t", "n")
    slope = op.output("slope", rate * og.cos(rate * t), "n", intermediate=True)
    out = op.output("out", og.sin(rate * t), "n")
    op.grad(t, out.grad * slope)


@og.define
def windows(op):
    """Its attrs, one extra and one that inference switches, decide the length of its output."""
    x = op.input("x", "t")
    skip = op.attr("skip", 0, extra=True, check=og.ge(0))
    stride = op.attr("stride", 2, inference=1, check=og.ge(1))
    i = op.axis("i", size=(op.size("t") - skip) // stride)
    op.output("out", x.at(t=skip + i * stride), "i")


@functools.cache
def second_package():
    return og.compile([polar, jitter, wave, windows])
