"""Peers of the gallery's recurrences. PyTorch takes a Python loop where it has no operator."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.signal
import torch
import torch.nn.functional as F

from ...case import Case, Floats, Made
from .common import by_hand, fixed, in_both, prange


def torch_lstm(x: Any, bias: Any, w_ih: Any, w_hh: Any) -> Any:
    state, weights = 2 * [x.new_zeros(1, x.shape[1], w_hh.shape[1])], [w_ih, w_hh, bias, 0 * bias]
    return torch.lstm(x, state, weights, True, 1, 0.0, x.requires_grad, False, False)[0]


def jax_lstm(x: Any, bias: Any, w_ih: Any, w_hh: Any) -> Any:
    def step(state: Any, drive: Any) -> Any:
        i, f, g, o = jnp.split(drive + state[0] @ w_hh.T, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (h := jax.nn.sigmoid(o) * jnp.tanh(c), c), h

    return jax.lax.scan(step, 2 * (jnp.zeros((x.shape[1], w_hh.shape[1])),), x @ w_ih.T + bias)[1]


def torch_gru(x: Any, w_ih: Any, w_hh: Any) -> Any:
    state = x.new_zeros(1, x.shape[1], w_hh.shape[1])
    return torch.gru(x, state, [w_ih, w_hh], False, 1, 0.0, x.requires_grad, False, False)[0]


def jax_gru(x: Any, w_ih: Any, w_hh: Any) -> Any:
    def step(h: Any, drive: Any) -> Any:
        a, b = jnp.split(drive, 3, -1), jnp.split(h @ w_hh.T, 3, -1)
        reset, keep = jax.nn.sigmoid(a[0] + b[0]), jax.nn.sigmoid(a[1] + b[1])
        return 2 * (keep * h + (1 - keep) * jnp.tanh(a[2] + reset * b[2]),)

    return jax.lax.scan(step, jnp.zeros((x.shape[1], w_hh.shape[1])), x @ w_ih.T)[1]


def scanned(xp: Any, step: Any, state: Any, *rows: Any) -> Any:
    """The outputs of each step along the first dimension."""
    if xp is jnp:
        return jax.lax.scan(lambda state, given: step(state, *given), state, rows)[1]
    outputs = []
    for given in zip(*rows, strict=True):
        state, out = step(state, *given)
        outputs.append(out)
    return torch.stack(outputs)


def selective_scan(xp: Any, u: Any, delta: Any, a: Any, into: Any, out_of: Any) -> Any:
    def step(h: Any, u: Any, delta: Any, into: Any, out_of: Any) -> Any:
        h = xp.exp(delta[..., None] * a) * h + (delta * u)[..., None] * into[:, None]
        return h, (h * out_of[:, None]).sum(-1)

    rows = (each.swapaxes(0, 1) for each in (u, delta, into, out_of))
    return scanned(xp, step, xp.zeros_like(u[:, 0, :, None] * a), *rows).swapaxes(0, 1)


@by_hand
def numba_selective_scan(u: Any, delta: Any, a: Any, into: Any, out_of: Any) -> Any:
    out = np.empty_like(u)
    for b in prange(len(u)):
        h = np.zeros_like(a)
        for t in range(u.shape[1]):
            for d in range(len(a)):
                total, step = np.float32(0), delta[b, t, d]
                for n in range(a.shape[1]):
                    h[d, n] = np.exp(step * a[d, n]) * h[d, n] + step * u[b, t, d] * into[b, t, n]
                    total += h[d, n] * out_of[b, t, n]
                out[b, t, d] = total
    return out


def torch_ctc(log_probs: Any, labels: Any, frames: Any, count: Any) -> Any:
    loss = F.ctc_loss(log_probs, labels, frames, count, reduction="none")
    if not log_probs.requires_grad:
        return loss
    # Its gradient has exp(log_probs) added, on the assumption that a log_softmax came before.
    mass = log_probs.exp().sum((0, 2))
    return loss - (mass - mass.detach())


def jax_ctc(log_probs: Any, labels: Any, frames: Any, count: Any) -> Any:
    """For sequences that all have the full length."""
    symbols = jnp.zeros((len(labels), 2 * labels.shape[1] + 1), int).at[:, 1::2].set(labels)
    emitted = jnp.take_along_axis(log_probs, symbols[None], 2)

    def back(array: Any, steps: int, fill: float) -> Any:
        return jnp.pad(array[:, :-steps], ((0, 0), (steps, 0)), constant_values=fill)

    def step(alpha: Any, row: Any) -> Any:
        skip = jnp.where(symbols != back(symbols, 2, 0), back(alpha, 2, -1e30), -1e30)
        return row + jnp.logaddexp(jnp.logaddexp(alpha, back(alpha, 1, -1e30)), skip), None

    alpha, _ = jax.lax.scan(step, emitted[0].at[:, 2:].set(-1e30), emitted[1:])
    return -jnp.logaddexp(alpha[:, -1], alpha[:, -2])


def spiking(xp: Any, current: Any) -> Any:
    def step(state: Any, given: Any) -> Any:
        v = 0.9 * state[0] * (1 - state[1]) + given
        smooth = (torch.sigmoid if xp is torch else jax.nn.sigmoid)(4 * (v - 1))
        spike = (v > 1) + (
            smooth - (smooth.detach() if xp is torch else jax.lax.stop_gradient(smooth))
        )
        return (v, spike), spike

    return scanned(xp, step, 2 * (xp.zeros_like(current[0]),), current)


@by_hand
def numba_spiking(current: Any) -> Any:
    out, (steps, cells) = np.empty_like(current), current.shape
    for block in prange(cells // 512):
        v = np.zeros(512, np.float32)
        for t in range(steps):
            given, fired = current[t, block * 512 :], out[t, block * 512 :]
            for n in range(512):
                v[n] = (np.float32(0) if v[n] > 1 else np.float32(0.9) * v[n]) + given[n]
                fired[n] = v[n] > 1
    return out


def biquad(xp: Any, x: Any, b: Any, a: Any) -> Any:
    def step(state: Any, given: Any) -> Any:
        y = b[0] * given + state[0]
        return (b[1] * given - a[0] * y + state[1], b[2] * given - a[1] * y), y

    return scanned(xp, step, 2 * (xp.zeros_like(x[:, 0]),), x.T).T


@by_hand
def numba_biquad(x: Any, b: Any, a: Any) -> Any:
    out = np.empty_like(x)
    for row in prange(len(x)):
        first = second = np.float32(0)
        for t in range(x.shape[1]):
            y = out[row, t] = b[0] * x[row, t] + first
            first, second = b[1] * x[row, t] - a[0] * y + second, b[2] * x[row, t] - a[1] * y
    return out


def wkv(xp: Any, key: Any, value: Any, decay: Any, bonus: Any) -> Any:
    fade, boost = xp.exp(-decay), xp.exp(bonus)

    def step(state: Any, weight: Any, value: Any) -> Any:
        out = (state[0] + boost * weight * value) / (state[1] + boost * weight)
        return (fade * state[0] + weight * value, fade * state[1] + weight), out

    rows = xp.exp(key).swapaxes(0, 1), value.swapaxes(0, 1)
    return scanned(xp, step, 2 * (xp.zeros_like(key[:, 0]),), *rows).swapaxes(0, 1)


def advantage(xp: Any, reward: Any, value: Any, goes_on: Any) -> Any:
    def step(state: Any, reward: Any, value: Any, goes_on: Any) -> Any:
        total = reward + 0.99 * goes_on * (state[0] + 0.95 * state[1]) - value
        return (value, total), total

    rows = (xp.flip(each, (0,)) for each in (reward, value, goes_on))
    return xp.flip(scanned(xp, step, 2 * (xp.zeros_like(value[0]),), *rows), (0,))


@by_hand
def numba_advantage(reward: Any, value: Any, goes_on: Any) -> Any:
    out, gamma, trace = np.empty_like(reward), np.float32(0.99), np.float32(0.95)
    out[-1] = reward[-1] - value[-1]
    for block in prange(reward.shape[1] // 512):
        for t in range(len(reward) - 2, -1, -1):
            for b in range(np.uint64(block * 512), np.uint64(block * 512 + 512)):
                later = value[t + 1, b] + trace * out[t + 1, b]
                out[t, b] = reward[t, b] + gamma * goes_on[t, b] * later - value[t, b]
    return out


def weights(*shape: int) -> Floats:
    return Floats(shape, (-0.06, 0.06))


RECURRENCES = [
    Case(
        "lstm",
        fixed(Floats((100, 32, 256)), weights(1024), weights(1024, 256), weights(1024, 256)),
        torch_lstm,
        jax_lstm,
        compiles=False,
    ),
    Case(
        "gru",
        fixed(Floats((100, 32, 256)), weights(768, 256), weights(768, 256)),
        torch_gru,
        jax_gru,
        compiles=False,
    ),
    in_both(
        "selective_scan",
        fixed(
            *(Floats((2, 512, 768)), Floats((2, 512, 768), (0.01, 0.1))),
            *(Floats((768, 16), (-2, 0)), Floats((2, 512, 16)), Floats((2, 512, 16))),
        ),
        selective_scan,
        numba=numba_selective_scan,
        compiles=False,
    ),
    Case(
        "ctc_loss",
        fixed(
            Floats((200, 32, 32), (-5, -2)),
            Made(lambda rng: rng.integers(1, 32, (32, 40))),
            *(Made(lambda _: np.full(32, 200)), Made(lambda _: np.full(32, 40))),
        ),
        torch_ctc,
        jax_ctc,
        compiles=False,
    ),
    in_both(
        "spiking_neuron",
        fixed(Floats((100, 16384), (0, 0.5))),
        spiking,
        numba=numba_spiking,
        compiles=False,
    ),
    in_both(
        "biquad",
        fixed(Floats((64, 8000)), Floats((3,)), Made(lambda _: np.array([-1.2, 0.5]), grad=True)),
        biquad,
        numpy=lambda x, b, a: scipy.signal.lfilter(b, np.insert(a, 0, 1), x),
        numba=numba_biquad,
        compiles=False,
    ),
    in_both(
        "wkv",
        fixed(*2 * [Floats((4, 512, 768))], Floats((768,), (0, 1)), Floats((768,))),
        wkv,
        compiles=False,
    ),
    in_both(
        "advantage",
        fixed(*2 * [Floats((256, 4096))], Made(lambda rng: 1.0 * (rng.random((256, 4096)) > 0.02))),
        advantage,
        numba=numba_advantage,
        compiles=False,
    ),
]
