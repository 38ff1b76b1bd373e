"""The gallery's reductions over pairs in KeOps, through its PyTorch binding."""

from __future__ import annotations

from typing import Any

import pykeops
from pykeops.torch import LazyTensor

pykeops.set_verbose(False)


def _apart(x: Any, y: Any) -> Any:
    return LazyTensor(x[..., :, None, :]) - LazyTensor(y[..., None, :, :])


def chamfer(x: Any, y: Any) -> Any:
    gap = _apart(x.detach(), y.detach()).sqnorm2()
    # KeOps has no gradient of a minimum, so its users look the nearest point up.
    there = x - y.take_along_dim(gap.argmin(dim=2), 1)
    back = y - x.take_along_dim(gap.argmin(dim=1), 1)
    return (there**2).sum(2).mean(1) + (back**2).sum(2).mean(1)


def knn(queries: Any, points: Any, k: int) -> Any:
    nearest = _apart(queries.detach(), points.detach()).sqnorm2().argKmin(k, dim=1)
    return ((queries[:, None] - points[nearest]) ** 2).sum(2)


def lennard_jones(x: Any) -> Any:
    apart = _apart(x, x)
    square = apart.sqnorm2()
    inverse = 1 / (square + (-square).step())  # a particle's own term is then 0 times a number
    sixth = inverse**2 * inverse
    return (24 * (2 * sixth - 1) * sixth * inverse * apart).sum(1)


def kernel_sum(x: Any, y: Any, weight: Any) -> Any:
    return (-_apart(x, y).sqnorm2() / 2).exp() @ weight


REDUCTIONS = {each.__name__: each for each in (chamfer, knn, lennard_jones, kernel_sum)}
