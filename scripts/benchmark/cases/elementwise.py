"""Activations, arithmetic and losses of each element."""

from __future__ import annotations

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch
import torch.nn.functional as F

from ..case import Case, Floats, Function, images, matrix, one_matrix, two_matrices

_rng = np.random.default_rng(0)


def numpy_sigmoid(x: Any) -> Any:
    """Several times as fast as scipy.special.expit."""
    return 1 / (1 + np.exp(-x))


def numpy_rrelu(x: Any) -> Any:
    return np.maximum(x, x * (1 / 8 + (1 / 3 - 1 / 8) * _rng.random(x.shape, x.dtype)))


def jax_rrelu(x: Any, key: Any) -> Any:
    return jnp.where(x < 0, x * jax.random.uniform(key, x.shape, x.dtype, 1 / 8, 1 / 3), x)


def jax_fake_quantize(x: Any, scale: float) -> Any:
    steps = jnp.round(x * (1 / scale))
    clipped = jnp.clip(steps, -128, 127)
    passed = jnp.where(clipped == steps, x - jax.lax.stop_gradient(x), 0)
    return jax.lax.stop_gradient(clipped * scale) + passed


def focal_loss(sigmoid: Function, entropy: Function) -> Function:
    """As torchvision writes it."""

    def loss(logits: Any, targets: Any) -> Any:
        p = sigmoid(logits)
        right = p * targets + (1 - p) * (1 - targets)
        balance = 0.25 * targets + 0.75 * (1 - targets)
        return balance * entropy(logits, targets) * (1 - right) ** 2

    return loss


def rotary(join: Function) -> Function:
    def rotate(x: Any, cos: Any, sin: Any) -> Any:
        first, second = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
        return join([first * cos - second * sin, second * cos + first * sin], -1)

    return rotate


ACTIVATIONS = [
    Case(
        "mish",
        one_matrix,
        F.mish,
        jax.nn.mish,
        lambda x: x * np.tanh(np.log1p(np.exp(x))),
    ),
    Case(
        "rrelu",
        one_matrix,
        lambda x: F.rrelu(x, training=True),
        jax_rrelu,
        numpy_rrelu,
        variant="training",
        random=True,
    ),
    Case("relu", one_matrix, torch.relu, jax.nn.relu, lambda x: np.maximum(x, 0)),
    Case(
        "leaky_relu", one_matrix, F.leaky_relu, jax.nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x)
    ),
    Case(
        "prelu",
        lambda n: [Floats(images(n)), Floats((64,), (0, 0.5))],
        F.prelu,
        lambda x, w: jnp.where(x > 0, x, w[:, None, None] * x),
        lambda x, w: np.maximum(x, 0) + w[:, None, None] * np.minimum(x, 0),
    ),
    Case(
        "elu",
        one_matrix,
        F.elu,
        jax.nn.elu,
        lambda x: np.maximum(x, 0) + (np.exp(np.minimum(x, 0)) - 1),
    ),
    Case("sigmoid", one_matrix, torch.sigmoid, jax.nn.sigmoid, numpy_sigmoid),
    Case("tanh", one_matrix, torch.tanh, jnp.tanh, np.tanh),
    Case("softplus", one_matrix, F.softplus, jax.nn.softplus, lambda x: np.log1p(np.exp(x))),
    Case("silu", one_matrix, F.silu, jax.nn.silu, lambda x: x / (1 + np.exp(-x))),
    Case(
        "gelu",
        one_matrix,
        F.gelu,
        lambda x: jax.nn.gelu(x, approximate=False),
        lambda x: x * scipy.special.ndtr(x),
    ),
    Case(
        "gelu",
        one_matrix,
        F.gelu,
        lambda x, **_: jax.nn.gelu(x),
        lambda x, **_: 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))),
        {"approximate": "tanh"},
        variant="tanh",
    ),
    Case(
        "swiglu",
        two_matrices,
        lambda x, y: F.silu(x) * y,
        lambda x, y: jax.nn.silu(x) * y,
        lambda x, y: x / (1 + np.exp(-x)) * y,
    ),
    Case(
        "dropout",
        one_matrix,
        F.dropout,
        lambda x, key: jnp.where(jax.random.bernoulli(key, 0.5, x.shape), 2 * x, 0),
        lambda x: x * (_rng.random(x.shape, np.float32) >= 0.5) * 2,
        variant="training",
        random=True,
    ),
    Case(
        "fake_quantize",
        one_matrix,
        lambda x, scale: torch.fake_quantize_per_tensor_affine(x, scale, 0, -128, 127),
        jax_fake_quantize,
        lambda x, scale: np.clip(np.rint(x * (1 / scale)), -128, 127) * scale,
        {"scale": 1 / 64},
    ),
]

ELEMENTWISE_MUL = Case(
    "elementwise_mul",
    lambda n: [Floats(matrix(n)), Floats(matrix(n)[1:])],
    operator.mul,
    operator.mul,
    operator.mul,
)

ARITHMETIC = [
    ELEMENTWISE_MUL,
    Case("add", two_matrices, torch.add, jnp.add, np.add),
    Case("subtract", two_matrices, torch.sub, jnp.subtract, np.subtract),
    Case("multiply", two_matrices, torch.mul, jnp.multiply, np.multiply),
    Case(
        "divide",
        lambda n: [Floats(matrix(n)), Floats(matrix(n), (0.5, 2))],
        torch.div,
        jnp.divide,
        np.divide,
    ),
    Case(
        "power",
        lambda n: [Floats(matrix(n), (0.5, 2)), Floats(matrix(n))],
        torch.pow,
        jnp.power,
        np.power,
    ),
    Case("maximum", two_matrices, torch.maximum, jnp.maximum, np.maximum),
    Case("minimum", two_matrices, torch.minimum, jnp.minimum, np.minimum),
    Case(
        "rotary_embedding",
        lambda n: [Floats((n // 2**16, 1024, 64)), *2 * [Floats((1024, 32), (-1, 1), grad=False)]],
        rotary(torch.cat),
        rotary(jnp.concatenate),
        rotary(np.concatenate),
    ),
    Case(
        "sigmoid_focal_loss",
        lambda n: [Floats(matrix(n)), Floats(matrix(n), (0, 1), grad=False)],
        focal_loss(
            torch.sigmoid, lambda x, t: F.binary_cross_entropy_with_logits(x, t, reduction="none")
        ),
        focal_loss(jax.nn.sigmoid, lambda x, t: jax.nn.softplus(x) - t * x),
        focal_loss(numpy_sigmoid, lambda x, t: np.log1p(np.exp(x)) - t * x),
    ),
]
