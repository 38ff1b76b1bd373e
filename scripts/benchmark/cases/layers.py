"""Matrix products, attention and windows."""

from __future__ import annotations

import math
from functools import reduce
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

from ..case import Case, Floats, Shape, images, matrix
from .rows import numpy_softmax


def padded(x: Any, padding: int, fill: float = 0) -> Any:
    if padding == 0:
        return x
    return np.pad(x, 2 * [(0, 0)] + 2 * [(padding, padding)], constant_values=fill)


def numpy_conv2d(x: Any, weight: Any, stride: int, padding: int) -> Any:
    windows = sliding_window_view(padded(x, padding), weight.shape[2:], (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), weight[0].size, -1)
    out = weight.reshape(len(weight), -1) @ columns
    return out.reshape(len(x), len(weight), *windows.shape[2:4])


def jax_conv2d(x: Any, weight: Any, stride: int, padding: int) -> Any:
    return jax.lax.conv_general_dilated(x, weight, (stride, stride), 2 * [(padding, padding)])


def numpy_pool(combine: Any, x: Any, size: int, stride: int) -> Any:
    windows = sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]
    return reduce(combine, (windows[..., r, s] for r, s in product(range(size), repeat=2)))


def jax_pool(combine: Any, start: float, x: Any, size: int, stride: int, padding: int = 0) -> Any:
    margins = 2 * [(0, 0)] + 2 * [(padding, padding)]
    return jax.lax.reduce_window(
        x, start, combine, (1, 1, size, size), (1, 1, stride, stride), margins
    )


def causal_attention(xp: Any, softmax: Any, query: Any, key: Any, value: Any) -> Any:
    length, width = query.shape[-2:]
    mask = xp.triu(xp.full((length, length), -math.inf, query.dtype), 1)
    return softmax(query * width**-0.5 @ key.swapaxes(-1, -2) + mask, -1) @ value


def conv2d(variant: str, x: Shape, weight: Shape, stride: int = 1) -> Case:
    return Case(
        "conv2d",
        lambda _: [Floats(x), Floats(weight)],
        F.conv2d,
        jax_conv2d,
        numpy_conv2d,
        {"stride": stride, "padding": weight[-1] // 2},
        variant,
        blas=True,
    )


def attention(variant: str, shape: Shape) -> Case:
    return Case(
        "attention",
        lambda _: 3 * [Floats(shape)],
        F.scaled_dot_product_attention,
        lambda *inputs, **_: causal_attention(jnp, jax.nn.softmax, *inputs),
        lambda *inputs, **_: causal_attention(np, numpy_softmax, *inputs),
        {"is_causal": True},
        variant,
        blas=True,
    )


POOLS = [
    Case(
        "max_pool2d",
        lambda n: [Floats(images(n))],
        lambda x, size, stride, padding: F.max_pool2d(x, size, stride, padding),
        lambda x, **attrs: jax_pool(jax.lax.max, -math.inf, x, **attrs),
        lambda x, padding, **attrs: numpy_pool(np.maximum, padded(x, padding, -math.inf), **attrs),
        {"size": 3, "stride": 2, "padding": 1},
        variant="3×3 by 2",
    ),
    Case(
        "avg_pool2d",
        lambda n: [Floats(images(n))],
        lambda x, size: F.avg_pool2d(x, size),
        lambda x, size: jax_pool(jax.lax.add, 0.0, x, size, size) / size**2,
        lambda x, size: numpy_pool(np.add, x, size, size) / size**2,
        {"size": 2},
        variant="2×2",
    ),
]

PRODUCTS = [
    Case(
        "fc",
        lambda n: [
            Floats((matrix(n)[0] // 4, matrix(n)[1])),
            Floats(matrix(n)[1:] * 2),
            Floats(matrix(n)[1:]),
        ],
        lambda x, w, bias, **_: torch.addmm(bias, x, w).relu(),
        lambda x, w, bias, **_: jax.nn.relu(x @ w + bias),
        lambda x, w, bias, **_: np.maximum(x @ w + bias, 0),
        {"activation_type": "relu"},
        variant="bias and relu",
        blas=True,
    ),
    Case(
        "matmul",
        lambda n: [Floats(matrix(n)), Floats(matrix(n)[1:] * 2)],
        torch.matmul,
        jnp.matmul,
        np.matmul,
        blas=True,
    ),
    Case(
        "matmul",
        lambda _: 2 * [Floats((64, 128, 128))],
        torch.matmul,
        jnp.matmul,
        np.matmul,
        variant="batched",
        blas=True,
    ),
    conv2d("ResNet 7×7 by 2", (4, 3, 224, 224), (64, 3, 7, 7), stride=2),
    conv2d("ResNet 3×3, early", (4, 64, 56, 56), (64, 64, 3, 3)),
    conv2d("ResNet 3×3, late", (4, 256, 14, 14), (256, 256, 3, 3)),
    conv2d("ResNet 1×1", (4, 256, 56, 56), (64, 256, 1, 1)),
    attention("GPT-2, 1024 tokens", (1, 12, 1024, 64)),
    attention("GPT-2, 128 tokens", (8, 12, 128, 64)),
]
