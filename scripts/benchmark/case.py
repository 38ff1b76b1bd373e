"""One piece of work, as each side writes it, and the inputs that all sides get."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Function = Callable[..., Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Floats:
    """Standard normal values, or uniform ones between two bounds."""

    shape: Shape
    between: tuple[float, float] | None = None
    grad: bool = True

    def draw(self, rng: np.random.Generator, dtype: Any) -> Array:
        if self.between is None:
            return np.asarray(rng.standard_normal(self.shape, dtype))
        return rng.uniform(*self.between, self.shape).astype(dtype)


@dataclass(frozen=True)
class Indices:
    shape: Shape
    below: int
    grad: bool = False

    def draw(self, rng: np.random.Generator, dtype: Any) -> Array:
        return rng.integers(self.below, size=self.shape)


@dataclass(frozen=True)
class Made:
    """Values with a structure, such as offsets or boxes."""

    make: Callable[[np.random.Generator], Array]
    grad: bool = False
    shape: Shape = ()

    def draw(self, rng: np.random.Generator, dtype: Any) -> Array:
        values = self.make(rng)
        return values.astype(dtype) if values.dtype.kind == "f" else values


Inputs = Sequence[Floats | Indices | Made]


@dataclass(frozen=True)
class Case:
    """Every side is called with the inputs by position and the attrs by name."""

    operator: str
    inputs: Callable[[int], Inputs]  # for a number of elements
    torch: Function
    jax: Function
    numpy: Function | None = None  # or SciPy
    attrs: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""
    compiled: Function | None = None  # where users would not compile `torch` as it stands
    blas: bool = False
    random: bool = False  # then `jax` also takes `key=`
    differentiable: bool = True
    compiles: bool = True  # false where torch.compile would unroll a long loop, or cannot trace it
    numba: Function | None = None  # a hand-written forward pass
    in_gallery: bool = False

    @property
    def name(self) -> str:
        return f"{self.operator}, {self.variant}" if self.variant else self.operator


@dataclass(frozen=True)
class Job:
    """A case with its arrays."""

    case: Case
    arrays: list[Array]
    differentiated: list[int]  # positions among the arrays

    @classmethod
    def of(cls, case: Case, elements: int, dtype: str = "float32") -> Job:
        rng, inputs = np.random.default_rng(0), case.inputs(elements)
        arrays = [aligned(each.draw(rng, dtype)) for each in inputs]
        return cls(case, arrays, [n for n, each in enumerate(inputs) if each.grad])

    @property
    def shape(self) -> str:
        return "×".join(map(str, self.arrays[0].shape))


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as the arrays of PyTorch and JAX do."""
    raw = np.empty(array.nbytes + 64, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, raw, -raw.ctypes.data % 64)
    copy[...] = array
    return copy


def matrix(elements: int) -> tuple[int, int]:
    """Square up to rows of 1024, and taller from there."""
    columns = min(1024, math.isqrt(elements))
    return elements // columns, columns


def images(elements: int) -> Shape:
    return elements // 2**16, 64, 32, 32


def one_matrix(elements: int) -> Inputs:
    return [Floats(matrix(elements))]


def two_matrices(elements: int) -> Inputs:
    return 2 * [Floats(matrix(elements))]
