"""Recurrences, for which no peer has an operator. Each step works on the whole batch."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F

from ..case import Case, Floats, Function, matrix

FAR = 1e9  # the cost of leaving the table; inf would make the peers' gradients NaN


def torch_scan(a: Any, x: Any) -> Any:
    states = [x.new_zeros(len(x))]
    for decay, term in zip(a.T.contiguous(), x.T.contiguous(), strict=True):
        states.append(torch.addcmul(term, decay, states[-1]))
    return torch.stack(states[1:]).T


def doubling_scan(a: Any, x: Any) -> Any:
    """In log(t) steps, because torch.compile unrolls loops."""
    reach = 1
    while reach < x.shape[-1]:
        x = x + a * F.pad(x[:, :-reach], (reach, 0))
        a = a * F.pad(a[:, :-reach], (reach, 0))
        reach *= 2
    return x


def jax_scan(a: Any, x: Any) -> Any:
    def step(state: Any, given: Any) -> Any:
        return 2 * (given[0] * state + given[1],)

    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), (a.T, x.T))[1].T


def numpy_scan(a: Any, x: Any) -> Any:
    decays, states = a.T.copy(), x.T.copy()
    for t in range(1, len(states)):
        states[t] += decays[t] * states[t - 1]
    return states.T


def diagonals(pad: Function, x: Any, y: Any) -> Any:
    """The squared distances, sheared so that [:, i, k] is cell (i, k - i) of the table."""
    cost = (x * x).sum(-1)[:, :, None] + (y * y).sum(-1)[:, None] - 2 * x @ y.swapaxes(1, 2)
    batch, n, m = cost.shape
    return pad(cost, 0, n).reshape(batch, -1)[:, :-n].reshape(batch, n, n + m - 1)


def array_pad(xp: Any, array: Any, before: int, after: int) -> Any:
    return xp.pad(array, (array.ndim - 1) * [(0, 0)] + [(before, after)], constant_values=FAR)


def torch_pad(array: Any, before: int, after: int) -> Any:
    return F.pad(array, (before, after), value=FAR)


def next_diagonal(xp: Any, pad: Function, older: Any, last: Any, cost: Any) -> Any:
    """Each diagonal has a border cell in front."""
    up, left, corner = last[:, :-1], last[:, 1:], older[:, :-1]
    best = xp.minimum(xp.minimum(up, left), corner)
    if xp is not np:
        best = best.detach() if xp is torch else jax.lax.stop_gradient(best)
    # Without the floor, exp takes its slow path for results that underflow.
    total = sum(xp.exp(xp.clip(best - path, -80, None)) for path in (up, left, corner))
    return pad(cost + best - xp.log(total), 1, 0)


torch_diagonal = partial(next_diagonal, torch, torch_pad)


def torch_soft_dtw(step: Function, x: Any, y: Any) -> Any:
    costs = diagonals(torch_pad, x, y).permute(2, 0, 1).contiguous()
    border = torch_pad(x.new_zeros(len(x), 1), 0, x.shape[1])
    # With gradients on the first diagonals too, one compiled step serves them all.
    older = border.requires_grad_(x.requires_grad)
    last = torch.full_like(older, FAR, requires_grad=x.requires_grad)
    for cost in costs:
        older, last = last, step(older, last, cost)
    return last[:, -1]


def numpy_soft_dtw(x: Any, y: Any) -> Any:
    pad = partial(array_pad, np)
    older = pad(np.zeros((len(x), 1), x.dtype), 0, x.shape[1])
    last = np.full_like(older, FAR)
    for cost in diagonals(pad, x, y).transpose(2, 0, 1).copy():
        older, last = last, next_diagonal(np, pad, older, last, cost)
    return last[:, -1]


def jax_soft_dtw(x: Any, y: Any) -> Any:
    pad = partial(array_pad, jnp)

    def step(state: Any, cost: Any) -> Any:
        return (state[1], next_diagonal(jnp, pad, state[0], state[1], cost)), None

    older = pad(jnp.zeros((len(x), 1), x.dtype), 0, x.shape[1])
    start = older, jnp.full_like(older, FAR)
    (_, last), _ = jax.lax.scan(step, start, diagonals(pad, x, y).transpose(2, 0, 1))
    return last[:, -1]


RECURRENCES = [
    Case(
        "linear_scan",
        lambda n: [Floats(matrix(n), (0.5, 1)), Floats(matrix(n))],
        torch_scan,
        jax_scan,
        numpy_scan,
        compiled=torch.compile(doubling_scan, fullgraph=True, dynamic=False),
    ),
    Case(
        "soft_dtw",
        lambda n: 2 * [Floats((n // 64**2, 64, 8))],  # n cells in all
        partial(torch_soft_dtw, torch_diagonal),
        jax_soft_dtw,
        numpy_soft_dtw,
        compiled=partial(
            torch_soft_dtw, torch.compile(torch_diagonal, fullgraph=True, dynamic=False)
        ),
    ),
]
