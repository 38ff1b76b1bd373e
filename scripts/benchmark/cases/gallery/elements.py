"""Peers of the gallery's maps and row passes."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F

from ...case import Case, Floats
from .common import by_hand, fixed, in_both, prange


def routing(xp: Any, logits: Any) -> Any:
    if xp is torch:
        return logits.topk(2).values.softmax(-1)
    return jax.nn.softmax(jax.lax.top_k(logits, 2)[0])


def sparsemax(xp: Any, x: Any) -> Any:
    ranked = x.sort(descending=True).values if xp is torch else -jnp.sort(-x)
    threshold = xp.amax((ranked.cumsum(-1) - 1) / xp.ones_like(x[0]).cumsum(0), -1)
    return xp.clip(x - threshold[:, None], 0)


def adamw(xp: Any, param: Any, slope: Any, m: Any, v: Any, step: int) -> Any:
    m, v = 0.9 * m + 0.1 * slope, 0.999 * v + 0.001 * slope**2
    change = m / (1 - 0.9**step) / (xp.sqrt(v / (1 - 0.999**step)) + 1e-8)
    return param * (1 - 1e-5) - 1e-3 * change, m, v


@by_hand
def numba_adamw(param: Any, slope: Any, m: Any, v: Any, step: int) -> Any:
    new, new_m, new_v, f = np.empty_like(m), np.empty_like(m), np.empty_like(m), np.float32
    first, second = f(1e-3 / (1 - 0.9**step)), f(1 / (1 - 0.999**step))
    for n in prange(len(m)):
        a = new_m[n] = f(0.9) * m[n] + f(0.1) * slope[n]
        b = new_v[n] = f(0.999) * v[n] + f(0.001) * slope[n] * slope[n]
        new[n] = param[n] * f(1 - 1e-5) - first * a / (np.sqrt(b * second) + f(1e-8))
    return new, new_m, new_v


def torch_block(x: Any, residual: Any, bias: Any, scale: Any, shift: Any) -> Any:
    return F.layer_norm(F.dropout(F.gelu(x + bias), 0.1) + residual, bias.shape, scale, shift)


def jax_block(x: Any, residual: Any, bias: Any, scale: Any, shift: Any, key: Any) -> Any:
    kept = jax.random.bernoulli(key, 0.9, x.shape)
    y = jnp.where(kept, jax.nn.gelu(x + bias, approximate=False) / 0.9, 0) + residual
    return jax.nn.standardize(y) * scale + shift


def gated_block(xp: Any, gate: Any, x: Any, residual: Any, scale: Any) -> Any:
    y = (F.silu if xp is torch else jax.nn.silu)(gate) * x + residual
    return y * ((y * y).mean(-1)[:, None] + 1e-5) ** -0.5 * scale


def haversine(xp: Any, lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    across = xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * xp.arcsin(xp.sqrt(xp.clip(xp.sin((lat2 - lat1) / 2) ** 2 + across, 0, 1)))


def black_scholes(xp: Any, spot: Any, strike: Any, years: Any, volatility: Any) -> Any:
    spread, erf = volatility * xp.sqrt(years), torch.erf if xp is torch else jax.lax.erf
    d = (xp.log(spot / strike) + 0.02 * years) / spread + spread / 2
    above, paid = ((1 + erf(each * 0.5**0.5)) / 2 for each in (d, d - spread))
    return spot * above - strike * xp.exp(-0.02 * years) * paid


def distillation(xp: Any, student: Any, teacher: Any) -> Any:
    log_softmax: Any = torch.log_softmax if xp is torch else jax.nn.log_softmax
    ours, theirs = log_softmax(student / 2, -1), log_softmax(teacher / 2, -1)
    return (xp.exp(theirs) * (theirs - ours)).sum(-1)


MANY, ROWS, WEIGHT = (2**20,), Floats((2048, 768)), Floats((768,))
ELEMENTS = [
    in_both("topk_routing", fixed(Floats((16384, 64))), routing),
    in_both("sparsemax", fixed(Floats((2048, 256))), sparsemax),
    in_both(
        "adamw",
        fixed(*3 * [Floats((2**22,))], Floats((2**22,), (0.1, 1))),
        adamw,
        attrs={"step": 3},
        numba=numba_adamw,
        differentiable=False,
    ),
    Case(
        "fused_block",
        fixed(ROWS, ROWS, WEIGHT, WEIGHT, WEIGHT),
        torch_block,
        jax_block,
        random=True,
    ),
    in_both("gated_block", fixed(ROWS, ROWS, ROWS, WEIGHT), gated_block),
    in_both("haversine", fixed(*4 * [Floats(MANY, (-1, 1))]), haversine),
    in_both("black_scholes", fixed(*4 * [Floats(MANY, (0.5, 2))]), black_scholes),
    in_both(
        "distillation", fixed(Floats((128, 16000)), Floats((128, 16000), grad=False)), distillation
    ),
]
