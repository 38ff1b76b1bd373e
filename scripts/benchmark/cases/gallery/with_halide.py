"""The gallery's windows in Halide, whose autoscheduler plans their loops.

Halide lists the innermost dimension first. Each input's shape is fixed at compile time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np
import torch

from ...case import Array, Job, Shape
from .windows import WINDOW

hl.load_plugin(str(next(Path(hl.install_dir()).glob("lib*/libautoschedule_adams2019.so"))))
x, y, c, n = (hl.Var(name) for name in "xycn")


def _stage(variables: Sequence[Any], value: Any) -> Any:
    stage = hl.Func()
    stage[tuple(variables)] = value
    return stage


def _zero_outside(image: Any) -> Any:
    return hl.BoundaryConditions.constant_exterior(image, hl.f32(0))


def ssim(a: Any, b: Any) -> Any:
    def blur(value: Any) -> Any:
        image = _stage((x, y, c), value)
        across = _stage(
            (x, y, c), sum(hl.f32(w) * image[x + r, y, c] for r, w in enumerate(WINDOW))
        )
        down = sum(hl.f32(w) * across[x, y + r, c] for r, w in enumerate(WINDOW))
        return _stage((x, y, c), down)[x, y, c]

    p, q, low, high = a[x, y, c], b[x, y, c], hl.f32(1e-4), hl.f32(9e-4)
    mp, mq = blur(p), blur(q)
    spread, shared = blur(p * p + q * q) - mp * mp - mq * mq, blur(p * q) - mp * mq
    top = (2 * mp * mq + low) * (2 * shared + high)
    return _stage((x, y, c), top / ((mp * mp + mq * mq + low) * (spread + high)))


def periodic_stencil(u: Any) -> Any:
    v = hl.BoundaryConditions.repeat_image(u)
    around = sum(v[x + s, y, c] + v[x, y + s, c] + v[x, y, c + s] for s in (-1, 1))
    return _stage((x, y, c), u[x, y, c] + hl.f32(0.1) * (around - 6 * u[x, y, c]))


def causal_conv(signal: Any, w: Any, bias: Any) -> Any:
    past = _zero_outside(signal)
    total = _stage((x, c, n), sum(past[x + k - 3, c, n] * w[k, c] for k in range(4)) + bias[c])
    return _stage((x, c, n), total[x, c, n] / (1 + hl.exp(-total[x, c, n])))


def bilateral(image: Any) -> Any:
    wide, top, total = hl.BoundaryConditions.repeat_edge(image), 0, 0
    for r, s in product(range(-2, 3), repeat=2):
        near = wide[x + s, y + r, c]
        step = near - image[x, y, c]
        weight = hl.exp(-(r * r + s * s + step * step) / 2)
        top, total = top + weight * near, total + weight
    return _stage((x, y, c), top / total)


def cost_volume(a: Any, b: Any) -> Any:
    channels = a.dim(2).extent()
    k, wide = hl.RDom([(0, channels)]), _zero_outside(b)
    total = _stage((x, y, c, n), hl.f32(0))
    total[x, y, c, n] += a[x, y, k, n] * wide[x + c % 7 - 3, y + c / 7 - 3, k, n]
    return _stage((x, y, c, n), total[x, y, c, n] / channels)


def grid_sample(image: Any, grid: Any) -> Any:
    def neighbours(dim: int) -> list[tuple[Any, Any]]:
        size = image.dim(dim).extent()
        place = ((grid[dim, x, y, n] + 1) * size - 1) / 2
        first, part = hl.clamp(hl.i32(hl.floor(place)), -2, size), place - hl.floor(place)
        return [(first, 1 - part), (first + 1, part)]

    wide = _zero_outside(image)
    corners = (a * b * wide[i, j, c, n] for i, a in neighbours(0) for j, b in neighbours(1))
    return _stage((x, y, c, n), sum(corners))


PIPELINES = {
    each.__name__: each
    for each in (ssim, periodic_stencil, causal_conv, bilateral, cost_volume, grid_sample)
}


def compiled(job: Job, shape: Shape) -> Callable[[], list[Array]]:
    """A call that gives the job's output, which has this shape."""
    output = PIPELINES[job.case.operator](*map(hl.Buffer, job.arrays))
    for axis, size in zip(output.args(), reversed(shape), strict=True):
        output.set_estimate(axis, 0, size).bound(axis, 0, size)
    pipeline, target = hl.Pipeline(output), hl.get_host_target()
    cores = {"parallelism": str(torch.get_num_threads())}
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams("Adams2019", cores))
    function = pipeline.compile_to_callable([], target)

    def call() -> list[Array]:
        result = np.empty(shape, np.float32)
        function(result)
        return [result]

    return call
