"""Arithmetic and views, which join operators into a function and run in NumPy.

A primitive has as much of an `Operator` as the recorders use. Its gradient is made of primitives,
so it can be traced and differentiated in turn, in a package that has any operators at all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..calls.arguments import is_python_number
from ..calls.operator import level_of
from ..spec.dtypes import FLOATS, common_float
from ..spec.schema import AttrSpec, Schema, TensorSpec
from ..spec.shapes import Dim, Shape, Shapes

_FEW_TERMS = 16  # a sum of more is kept in float64


class _Inferred(NamedTuple):
    derived: dict[str, Shape]


class Primitive:
    """Each function takes the inputs, or their shapes, and then the attr if there is one.

    `gradients` gives an input's gradient from the incoming one, which it takes first.
    `keeps_rows` says whether the first axis of an input is still the first.
    `reads_constants` says whether a gradient needs the values of the other inputs.
    """

    def __init__(
        self,
        name: str,
        inputs: str,
        compute: Callable[..., Any],
        shape: Callable[..., Shape],
        gradients: dict[str, Callable[..., Any]],
        attr: str | None = None,
        keeps_rows: Callable[..., bool] = lambda shape, result, *attr: len(shape) == len(result),
        reads_constants: bool = False,
    ) -> None:
        self.reads_constants = reads_constants
        self.name, self.gradients, self.keeps_rows = name, gradients, keeps_rows
        self._compute, self._shape = compute, shape
        self.tensors = tuple(TensorSpec(n, "", grad=n in gradients) for n in inputs.split())
        attrs = (AttrSpec(attr, object),) if attr else ()
        self.schema = Schema(name, self.tensors, (TensorSpec("out", ""),), attrs)

    def __call__(self, *operands: Any) -> Any:
        count = len(self.tensors)
        return self.run(operands[:count], operands[count:], ("out",))["out"]

    def run(
        self, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any = None
    ) -> Any:
        owner = max(inputs, key=level_of)
        if level_of(owner) >= 0:
            return owner._opgen_call(self, inputs, attrs, wanted, key)
        return {"out": np.asarray(self._compute(*inputs, *attrs))}

    def infer(self, shapes: Sequence[Any], attrs: Sequence[Any]) -> _Inferred:
        return _Inferred({"out": self._shape(*shapes, *attrs)})

    def checked_attrs(self, attrs: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(attrs)

    def lazy_key(self) -> None:
        return None


def _broadcast_shape(x: Shape, y: Shape) -> Shape:
    shapes = Shapes("arithmetic", {"x": x, "y": y}, {})
    shapes.bind("x", "*#shape")
    shapes.bind("y", "*#shape")
    return shapes.extents["shape"]


def _float_of(like: Any) -> np.dtype[Any]:
    return common_float([np.asarray(like).dtype])


def _widened(x: Any, terms: int) -> Any:
    """In a type that so many terms can be added in."""
    least = np.dtype(np.float32 if terms <= _FEW_TERMS else np.float64)
    return np.asarray(x, common_float([_float_of(x), least]))


def _with_exact_numbers(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """NumPy would round a Python number to the half precision of the other operand."""

    def compute(x: Any, y: Any) -> Any:
        if is_python_number(x) != is_python_number(y):
            dtype = (y if is_python_number(x) else x).dtype
            if dtype.itemsize == 2 and dtype.name in FLOATS:
                return ufunc(x, y, dtype=np.float32).astype(common_float([dtype]))
        return ufunc(x, y)

    return compute


def _sum_like(x: Any, like: Any) -> Any:
    """Undo broadcasting. Always a new array, so that no two gradients share one."""
    shape = np.shape(like)
    if np.shape(x) != shape:
        padded = (1,) * (np.ndim(x) - len(shape)) + shape
        axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
        x = np.sum(x, axes, np.float64).reshape(shape)
    return np.array(x, _float_of(like))


def _place_like(x: Any, like: Any, index: Any) -> Any:
    result = np.zeros(np.shape(like), _float_of(like))
    result[index] = x
    return result


def _kept(shape: Shape, target: Shape) -> list[Any]:
    """None in a target keeps the size that is there."""
    return [shape[axis] if size is None else size for axis, size in enumerate(target)]


def _reshaped(shape: Shape, target: Shape) -> Shape:
    moved = [size for axis, size in enumerate(shape) if target[axis : axis + 1] != (None,)]
    unknown = [size for size in moved if not isinstance(size, int)]
    have = math.prod(size for size in moved if isinstance(size, int))
    need = math.prod(size for size in target if isinstance(size, int) and size >= 0)
    fits = need and have % need == 0 if -1 in target else have == need
    if target.count(-1) > 1 or not (fits or unknown):
        raise ValueError(f"reshape: {shape} does not fit into {tuple(_kept(shape, target))}")
    rest: Dim = unknown[0] if len(unknown) == 1 and have == need else None
    if not unknown and need:
        rest = have // need
    return tuple(rest if size == -1 else size for size in _kept(shape, target))


def _indexed(shape: Shape, index: tuple[Any, ...]) -> Shape:
    """`index` has an int or a slice for each dimension, and None for each new one."""
    sizes = iter(shape)
    result: list[Dim] = []
    for item in index:
        size = 1 if item is None else next(sizes)
        if item is None or item == slice(None):
            result.append(size)
        elif isinstance(item, slice):
            result.append(len(range(size)[item]) if isinstance(size, int) else None)
        elif isinstance(size, int) and not -size <= item < size:
            raise IndexError(f"index {item} is out of range for a dimension of size {size}")
    return tuple(result)


def _arithmetic(
    ufunc: np.ufunc, x: Callable[..., Any], y: Callable[..., Any], reads_constants: bool = False
) -> Primitive:
    gradients = {
        "x": lambda g, left, right: sum_like(x(g, left, right), left),
        "y": lambda g, left, right: sum_like(y(g, left, right), right),
    }
    name, compute = f"numpy.{ufunc.__name__}", _with_exact_numbers(ufunc)
    return Primitive(
        name, "x y", compute, _broadcast_shape, gradients, reads_constants=reads_constants
    )


def _power_gradient(g: Any, x: Any, exponent: float) -> Any:
    if not exponent:
        return fill_like(0.0, x)
    return round_like(times(g, times(raised(widened(x, 1), exponent - 1), exponent)), x)


def _like(
    name: str, compute: Callable[..., Any], gradient: Callable[..., Any], attr: str | None = None
) -> Primitive:
    """A step of the backward pass, whose result has the shape of its input `like`."""
    return Primitive(
        name,
        "x like",
        compute,
        lambda x, like, *attr: like,
        {"x": gradient},
        attr,
        lambda shape, result, *attr: shape == result,
    )


plus: Primitive = _arithmetic(np.add, lambda g, x, y: g, lambda g, x, y: g)
minus: Primitive = _arithmetic(np.subtract, lambda g, x, y: g, lambda g, x, y: times(g, -1))
times: Primitive = _arithmetic(
    np.multiply,
    lambda g, x, y: times(widened(g, 1), y),
    lambda g, x, y: times(widened(g, 1), x),
    reads_constants=True,
)
over: Primitive = _arithmetic(
    np.divide,
    lambda g, x, y: over(widened(g, 1), y),
    lambda g, x, y: times(times(over(widened(g, 1), y), over(x, widened(y, 1))), -1),
    reads_constants=True,
)
raised: Primitive = Primitive(
    "numpy.power",
    "x",
    _with_exact_numbers(np.power),
    lambda x, exponent: x,
    {"x": _power_gradient},
    "exponent",
)
reshaped: Primitive = Primitive(
    "numpy.reshape",
    "x",
    lambda x, target: np.reshape(x, _kept(np.shape(x), target)),
    _reshaped,
    {"x": lambda g, x, target: reshape_like(g, x)},
    "shape",
    lambda shape, result, target: True,
)
transposed: Primitive = Primitive(
    "numpy.transpose",
    "x",
    np.transpose,
    lambda x, axes: tuple(x[axis] for axis in axes),
    {"x": lambda g, x, axes: transposed(g, tuple(map(axes.index, range(len(axes)))))},
    "axes",
    lambda shape, result, axes: axes[0] == 0,
)
indexed: Primitive = Primitive(
    "numpy.getitem",
    "x",
    lambda x, index: np.asarray(x)[index],
    _indexed,
    {"x": lambda g, x, index: place_like(g, x, index)},
    "index",
    lambda shape, result, index: index[0] == slice(None),
)
widened: Primitive = Primitive(
    "widen", "x", _widened, lambda x, terms: x, {"x": lambda g, x, terms: round_like(g, x)}, "terms"
)
round_like: Primitive = _like(
    "round_like",
    lambda x, like: np.asarray(x, _float_of(like)),
    lambda g, x, like: round_like(g, x),
)
sum_like: Primitive = _like("sum_like", _sum_like, lambda g, x, like: fill_like(g, x))
fill_like: Primitive = _like(
    "fill_like",
    lambda x, like: np.full(np.shape(like), x, _float_of(like)),
    lambda g, x, like: sum_like(g, x),
)
reshape_like: Primitive = _like(
    "reshape_like",
    lambda x, like: np.reshape(x, np.shape(like)),
    lambda g, x, like: reshape_like(g, x),
)
place_like: Primitive = _like(
    "place_like", _place_like, lambda g, x, like, index: indexed(g, index), "index"
)
