"""Peers of the gallery's operators that look up other positions."""

from __future__ import annotations

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F

from ...case import Case, Floats, Indices, Made
from .common import by_hand, fixed, in_both, prange

ROWS, IN_A_ROW = 100_000, 10
BELL = np.exp(-((np.arange(11) - 5) ** 2) / (2 * 1.5**2))
WINDOW = (BELL / BELL.sum()).tolist()


def padded(xp: Any, array: Any, reach: int, repeats: bool = False) -> Any:
    if xp is torch:
        return F.pad(array, 4 * [reach], "replicate" if repeats else "constant")
    sides = (array.ndim - 2) * [(0, 0)] + 2 * [(reach, reach)]
    return jnp.pad(array, sides, "edge" if repeats else "constant")


def jax_grid_sample(image: Any, grid: Any) -> Any:
    def plane(values: Any, points: Any) -> Any:
        places = [((points[..., 1 - n] + 1) * values.shape[n] - 1) / 2 for n in range(2)]
        return jax.scipy.ndimage.map_coordinates(values, places, 1)

    return jax.vmap(jax.vmap(plane, (0, None)))(image, grid)


def ssim(_: Any, x: Any, y: Any) -> Any:
    def blur(image: Any) -> Any:
        rows, columns = (size - 10 for size in image.shape[-2:])
        across: Any = sum(w * image[..., r : r + columns] for r, w in enumerate(WINDOW))
        return sum(w * across[..., r : r + rows, :] for r, w in enumerate(WINDOW))

    mx, my = blur(x), blur(y)
    spread, shared = blur(x * x + y * y) - mx * mx - my * my, blur(x * y) - mx * my
    return (
        (2 * mx * my + 1e-4) * (2 * shared + 9e-4) / ((mx * mx + my * my + 1e-4) * (spread + 9e-4))
    )


def stencil(xp: Any, u: Any) -> Any:
    return u + 0.1 * (sum(xp.roll(u, side, dim) for dim in range(3) for side in (-1, 1)) - 6 * u)


@by_hand
def numba_stencil(u: Any) -> Any:
    out, (a, b, c), rate, own = np.empty_like(u), u.shape, np.float32(0.1), np.float32(0.4)
    for x in prange(a):
        for y in range(b):
            row, new = u[x, y], out[x, y]
            p, q, r, s = (
                u[np.int64(x) - 1, y],
                u[(np.int64(x) + 1) % a, y],
                u[x, y - 1],
                u[x, (y + 1) % b],
            )
            for z in range(c - 2):
                near = p[z + 1] + q[z + 1] + r[z + 1] + s[z + 1] + row[z] + row[z + 2]
                new[z + 1] = own * row[z + 1] + rate * near
            for z in (0, c - 1):
                new[z] = own * row[z] + rate * (
                    p[z] + q[z] + r[z] + s[z] + row[z - 1] + row[(z + 1) % c]
                )
    return out


def torch_csr(values: Any, columns: Any, offsets: Any, x: Any) -> Any:
    if not x.requires_grad:
        return torch.sparse_csr_tensor(offsets, columns, values, (len(offsets) - 1, len(x))) @ x
    # The gradient of a sparse tensor's values goes through a dense matrix.
    return torch.segment_reduce(values * x.index_select(0, columns), "sum", offsets=offsets)


def jax_csr(values: Any, columns: Any, offsets: Any, x: Any) -> Any:
    rows = jnp.zeros_like(columns).at[offsets[1:]].add(1).cumsum()
    return jax.ops.segment_sum(values * x[columns], rows, len(offsets) - 1, indices_are_sorted=True)


@by_hand
def numba_csr(values: Any, columns: Any, offsets: Any, x: Any) -> Any:
    out = np.empty(len(offsets) - 1, np.float32)
    for row in prange(len(out)):
        total = np.float32(0)
        for e in range(offsets[row], offsets[row + 1]):
            total += values[e] * x[columns[e]]
        out[row] = total
    return out


def offsets(rng: np.random.Generator) -> Any:
    return np.insert(rng.multinomial(ROWS * IN_A_ROW, np.full(ROWS, 1 / ROWS)).cumsum(), 0, 0)


def jax_causal_conv(x: Any, w: Any, bias: Any) -> Any:
    past, length = jnp.pad(x, [(0, 0), (0, 0), (3, 0)]), x.shape[-1]
    return jax.nn.silu(
        sum(past[..., k : k + length] * w[:, k, None] for k in range(4)) + bias[:, None]
    )


def bilateral(xp: Any, image: Any) -> Any:
    wide, (rows, columns), top, total = padded(xp, image, 2, True), image.shape[-2:], 0, 0
    for r, s in product(range(5), repeat=2):
        near = wide[..., r : r + rows, s : s + columns]
        weight = xp.exp(-((r - 2) ** 2 + (s - 2) ** 2 + (near - image) ** 2) / 2)
        top, total = top + weight * near, total + weight
    return top / total


def cost_volume(xp: Any, a: Any, b: Any) -> Any:
    wide, (rows, columns) = padded(xp, b, 3), a.shape[-2:]
    shifted = (wide[..., r : r + rows, s : s + columns] for r, s in product(range(7), repeat=2))
    return xp.stack([(a * each).mean(1) for each in shifted], 1)


WINDOWS = [
    Case(
        "grid_sample",
        fixed(Floats((4, 32, 128, 128)), Floats((4, 128, 128, 2), (-1, 1))),
        lambda image, grid: F.grid_sample(image, grid, align_corners=False),
        jax_grid_sample,
    ),
    in_both("ssim", fixed(*2 * [Floats((12, 256, 256), (0, 1))]), ssim),
    in_both("periodic_stencil", fixed(Floats((128, 128, 128))), stencil, numba=numba_stencil),
    Case(
        "csr_product",
        fixed(
            Floats((ROWS * IN_A_ROW,)),
            Indices((ROWS * IN_A_ROW,), ROWS),
            Made(offsets),
            Floats((ROWS,)),
        ),
        torch_csr,
        jax_csr,
        lambda values, columns, offsets, x: (
            scipy.sparse.csr_array((values, columns, offsets), (ROWS, ROWS)) @ x
        ),
        numba=numba_csr,
        compiles=False,
    ),
    Case(
        "causal_conv",
        fixed(Floats((2, 768, 1024)), Floats((768, 4)), Floats((768,))),
        lambda x, w, bias: F.silu(
            F.conv1d(x, w[:, None], bias, padding=3, groups=len(w))[..., :-3]
        ),
        jax_causal_conv,
    ),
    in_both("bilateral", fixed(Floats((3, 384, 384))), bilateral),
    in_both("cost_volume", fixed(*2 * [Floats((2, 64, 48, 64))]), cost_volume),
]
