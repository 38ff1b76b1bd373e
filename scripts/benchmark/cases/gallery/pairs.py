"""Peers of the gallery's operators over all pairs."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
import scipy.spatial
import torch
import torch.nn.functional as F

from ...case import Case, Floats, Indices, Made
from .common import by_hand, fixed, in_both, prange


def squares(x: Any, y: Any) -> Any:
    return sum((x[..., :, None, d] - y[..., None, :, d]) ** 2 for d in range(x.shape[-1]))


def chamfer(xp: Any, x: Any, y: Any) -> Any:
    gap = squares(x, y)
    return xp.amin(gap, -1).mean(-1) + xp.amin(gap, -2).mean(-1)


@by_hand
def numba_chamfer(x: Any, y: Any) -> Any:
    out = np.empty(len(x), np.float32)
    for b in prange(len(x)):
        u, v, w = y[b, :, 0].copy(), y[b, :, 1].copy(), y[b, :, 2].copy()
        columns, total = np.full(len(u), 1e30, np.float32), 0.0
        for p, q, r in x[b]:
            least = np.float32(1e30)
            for m in range(len(u)):
                gap = (p - u[m]) ** 2 + (q - v[m]) ** 2 + (r - w[m]) ** 2
                least, columns[m] = min(least, gap), min(columns[m], gap)
            total += least
        out[b] = total / x.shape[1] + columns.mean()
    return out


def scipy_knn(queries: Any, points: Any, k: int) -> Any:
    distances, _ = scipy.spatial.KDTree(points).query(queries, k, workers=torch.get_num_threads())
    return np.float32(distances**2)


def lennard_jones(xp: Any, x: Any) -> Any:
    alone = xp.eye(
        len(x), dtype=x.dtype, device=getattr(x, "device", None) if xp is torch else None
    )
    inverse = (1 - alone) / (squares(x, x) + alone)
    push = 24 * (2 * inverse**3 - 1) * inverse**4
    return xp.stack([(push * (x[:, None, d] - x[:, d])).sum(1) for d in range(3)], 1)


@by_hand
def numba_lennard_jones(x: Any) -> Any:
    out, (u, v, w), one = (
        np.empty_like(x),
        (x[:, 0].copy(), x[:, 1].copy(), x[:, 2].copy()),
        np.float32(1),
    )
    for i in prange(len(x)):
        a = b = c = np.float32(0)
        for j in range(len(x)):
            p, q, r = u[i] - u[j], v[i] - v[j], w[i] - w[j]
            inverse = one / (p * p + q * q + r * r) if i != j else np.float32(0)
            sixth = inverse * inverse * inverse
            push = np.float32(24) * (sixth + sixth - one) * sixth * inverse
            a, b, c = a + push * p, b + push * q, c + push * r
        out[i, 0], out[i, 1], out[i, 2] = a, b, c
    return out


def jax_cross_entropy(x: Any, w: Any, labels: Any) -> Any:
    return jax.nn.logsumexp(x @ w.T, 1) - (x * w[labels]).sum(1)


def box_iou(xp: Any, first: Any, second: Any) -> Any:
    a, b = first.T[:, :, None], second.T
    width, height = (xp.minimum(a[n + 2], b[n + 2]) - xp.maximum(a[n], b[n]) for n in range(2))
    shared = xp.clip(width, 0) * xp.clip(height, 0)
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - shared)


def lattice(rng: np.random.Generator) -> Any:
    return 1.2 * np.indices((20, 10, 10)).reshape(3, -1).T + rng.uniform(-0.1, 0.1, (2000, 3))


BOXES = Made(lambda rng: rng.random((2000, 2, 2)).cumsum(1).reshape(-1, 4), grad=True)
PAIRS = [
    in_both("chamfer", fixed(*2 * [Floats((4, 1024, 3))]), chamfer, numba=numba_chamfer),
    Case(
        "knn",
        fixed(Floats((2000, 16)), Floats((4000, 16))),
        lambda x, y, k: torch.cdist(x, y).topk(k, largest=False).values ** 2,
        lambda x, y, k: (
            -jax.lax.top_k(2 * x @ y.T - (x * x).sum(1)[:, None] - (y * y).sum(1), k)[0]
        ),
        scipy_knn,
        {"k": 8},
    ),
    in_both(
        "lennard_jones", fixed(Made(lattice, grad=True)), lennard_jones, numba=numba_lennard_jones
    ),
    Case(
        "linear_cross_entropy",
        fixed(Floats((1024, 256)), Floats((16000, 256), (-0.1, 0.1)), Indices((1024,), 16000)),
        lambda x, w, labels: F.cross_entropy(x @ w.T, labels, reduction="none"),
        jax_cross_entropy,
    ),
    in_both(
        "kernel_sum",
        fixed(Floats((3000, 3)), Floats((3000, 3)), Floats((3000,))),
        lambda xp, x, y, weight: (xp.exp(-squares(x, y) / 2) * weight).sum(1),
    ),
    in_both("box_iou", fixed(BOXES, BOXES), box_iou),
]
