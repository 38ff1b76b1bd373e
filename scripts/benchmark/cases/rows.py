"""Reductions, norms, losses of each sample, and lookups."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F

from ..case import Case, Floats, Indices, Inputs, images, matrix, one_matrix, two_matrices

LAST = {"axis": -1}


def numpy_softmax(x: Any, axis: int) -> Any:
    e = np.exp(x - x.max(axis, keepdims=True))
    e /= e.sum(axis, keepdims=True)
    return e


def numpy_logsumexp(x: Any, axis: int) -> Any:
    peak = x.max(axis, keepdims=True)
    return np.log(np.exp(x - peak).sum(axis)) + peak.squeeze(axis)


def numpy_segment_sum(x: Any, ids: Any, num_segments: int) -> Any:
    totals = np.zeros((num_segments, *x.shape[1:]), x.dtype)
    np.add.at(totals, ids, x)
    return totals


def smooth_l1(xp: Any, x: Any, y: Any) -> Any:
    size = abs(x - y)
    return xp.where(size < 1 / 9, 4.5 * size * size, size - 1 / 18).sum(1, keepdims=True)


def layer_norm(x: Any, scale: Any, bias: Any) -> Any:
    z = x - x.mean(-1, keepdims=True)
    return z * ((z * z).mean(-1, keepdims=True) + 1e-5) ** -0.5 * scale + bias


def rms_norm(x: Any, scale: Any) -> Any:
    return x * ((x * x).mean(-1, keepdims=True) + 1e-5) ** -0.5 * scale


def group_norm(x: Any, scale: Any, bias: Any, num_groups: int) -> Any:
    groups = x.reshape(len(x), num_groups, -1)
    z = groups - groups.mean(-1, keepdims=True)
    normalised = z * ((z * z).mean(-1, keepdims=True) + 1e-5) ** -0.5
    return normalised.reshape(x.shape) * scale[:, None, None] + bias[:, None, None]


def batch_norm(x: Any, old_mean: Any, old_var: Any, scale: Any, bias: Any) -> Any:
    mean = x.mean((0, 2, 3))
    z = x - mean[:, None, None]
    var, count = (z * z).mean((0, 2, 3)), x.size // len(mean)
    out = z * (scale * (var + 1e-5) ** -0.5)[:, None, None] + bias[:, None, None]
    return out, 0.9 * old_mean + 0.1 * mean, 0.9 * old_var + 0.1 * count / (count - 1) * var


def distances(xp: Any, x: Any, y: Any) -> Any:
    """By a matrix product, like torch.cdist: far faster than differences, and less accurate."""
    squared = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
    return xp.sqrt(xp.maximum(squared, 0))


def with_row_weights(count: int, elements: int) -> Inputs:
    return [Floats(matrix(elements)), *count * [Floats(matrix(elements)[1:])]]


def lookup(elements: int) -> Inputs:
    count = max(1, elements // 256)
    return [Indices((count,), count), Floats((count, min(elements, 256)))]


def along_axis(operator: str, method: Any, jax: Any, numpy: Any, **more: Any) -> Case:
    return Case(operator, one_matrix, lambda x, axis: method(x, axis), jax, numpy, LAST, **more)


REDUCTIONS = [
    along_axis("reduce_sum", torch.sum, jnp.sum, np.sum),
    along_axis("reduce_mean", torch.mean, jnp.mean, np.mean),
    along_axis("reduce_max", torch.amax, jnp.max, np.max),
    along_axis("logsumexp", torch.logsumexp, jax.nn.logsumexp, numpy_logsumexp),
    along_axis("argmax", torch.argmax, jnp.argmax, np.argmax, differentiable=False),
    along_axis("cumsum", torch.cumsum, jnp.cumsum, np.cumsum),
    along_axis("softmax", torch.softmax, jax.nn.softmax, numpy_softmax),
    along_axis(
        "log_softmax",
        torch.log_softmax,
        jax.nn.log_softmax,
        lambda x, axis: x - np.expand_dims(numpy_logsumexp(x, axis), axis),
    ),
]

NORMS = [
    Case(
        "layer_norm",
        partial(with_row_weights, 2),
        lambda x, scale, bias: F.layer_norm(x, scale.shape, scale, bias),
        layer_norm,
        layer_norm,
    ),
    Case(
        "rms_norm",
        partial(with_row_weights, 1),
        lambda x, scale: F.rms_norm(x, scale.shape, scale, 1e-5),
        rms_norm,
        rms_norm,
    ),
    Case(
        "group_norm",
        lambda n: [Floats(images(n)), Floats((64,)), Floats((64,))],
        lambda x, scale, bias, num_groups: F.group_norm(x, num_groups, scale, bias),
        group_norm,
        group_norm,
        {"num_groups": 32},
    ),
    Case(
        "batch_norm",
        lambda n: [Floats(images(n)), *2 * [Floats((64,), (1, 2), False)], *2 * [Floats((64,))]],
        partial(F.batch_norm, training=True),
        batch_norm,
        batch_norm,
        variant="training",
    ),
]

LOSSES = [
    Case(
        "smooth_l1_loss",
        two_matrices,
        lambda x, y: F.smooth_l1_loss(x, y, reduction="none", beta=1 / 9).sum(1, keepdim=True),
        partial(smooth_l1, jnp),
        partial(smooth_l1, np),
    ),
    Case(
        "softmax_cross_entropy",
        lambda n: [Floats(matrix(n)), Indices(matrix(n)[:1], matrix(n)[1])],
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        lambda x, labels: jax.nn.logsumexp(x, 1) - jnp.take_along_axis(x, labels[:, None], 1)[:, 0],
        lambda x, labels: numpy_logsumexp(x, 1) - x[np.arange(len(x)), labels],
    ),
    Case(
        "pairwise_distance",
        lambda n: [Floats((count, 16)) for count in matrix(n)],
        torch.cdist,
        partial(distances, jnp),
        partial(distances, np),
    ),
]

LOOKUPS = [
    Case(
        "embedding",
        lookup,
        F.embedding,
        lambda ids, weight: weight[ids],
        lambda ids, weight: weight[ids],
    ),
    Case(
        "gather",
        lambda n: [Floats(matrix(n)), Indices(matrix(n), matrix(n)[1])],
        lambda x, index: torch.gather(x, -1, index),
        lambda x, index: jnp.take_along_axis(x, index, -1),
        lambda x, index: np.take_along_axis(x, index, -1),
    ),
    Case(
        "segment_sum",
        lambda n: [Floats((n // 64, 64)), Indices((n // 64,), 1024)],
        lambda x, ids, num_segments: x.new_zeros(num_segments, 64).index_add_(0, ids, x),
        jax.ops.segment_sum,
        numpy_segment_sum,
        {"num_segments": 1024},
    ),
]
