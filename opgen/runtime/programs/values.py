"""What stands for an array inside a function: Python's syntax for it, and what it refuses."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..calls import arguments
from ..calls.operator import level_of
from ..spec.dimensions import product
from ..spec.schema import TensorSpec
from ..spec.shapes import Shape
from . import primitives
from .unknown_sizes import UnknownSize, guarded, unguarded

_OPERAND = TensorSpec("an operand", "")


def as_tensor(spec: TensorSpec, value: Any) -> Any:
    """An array, unless it takes over calls, or is a Python number and so must not widen others."""
    if level_of(value) >= 0 or arguments.is_python_number(value):
        return value
    if isinstance(value, UnknownSize):
        value.refuse()
    return arguments.as_array(spec, value)


def _binary(primitive: primitives.Primitive) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (
        lambda self, other: primitive(self, as_tensor(_OPERAND, other)),
        lambda self, other: primitive(as_tensor(_OPERAND, other), self),
    )


def _unpacked(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """NumPy's methods take `f(2, 3)` and `f((2, 3))` alike."""
    several = len(items) == 1 and isinstance(items[0], tuple | list | range | np.ndarray)
    return tuple(items[0]) if several else items


def _index_item(item: Any) -> Any:
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        parts = item.start, item.stop, item.step
        return slice(*(None if part is None else operator.index(part) for part in parts))
    if isinstance(item, bool) or not isinstance(item, int | np.integer | UnknownSize):
        raise TypeError(
            f"an index must be made of integers, slices, None and ..., but has a "
            f"{type(item).__name__}; use an operator to look up by an array"
        )
    return int(item)


class ArrayMethods:
    """The arithmetic and the views of an array, for a value that takes over calls."""

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return guarded((product(unguarded(self.shape)),))[0]

    __add__, __radd__ = _binary(primitives.plus)
    __sub__, __rsub__ = _binary(primitives.minus)
    __mul__, __rmul__ = _binary(primitives.times)
    __truediv__, __rtruediv__ = _binary(primitives.over)

    def __neg__(self) -> Any:
        return primitives.times(self, -1)

    def __pow__(self, exponent: float) -> Any:
        if not isinstance(exponent, int | float | np.integer | np.floating):
            raise TypeError(
                f"** needs a number as its exponent, but got a {type(exponent).__name__}; "
                "use an operator"
            )
        return primitives.raised(self, np.asarray(exponent).item())

    def reshape(self, *shape: Any) -> Any:
        target: list[int | None] = []
        for axis, size in enumerate(_unpacked(shape)):
            if not isinstance(size, str):
                target.append(max(operator.index(size), -1))
            elif self.shape[axis : axis + 1] == (size,):
                target.append(None)
            else:
                raise ValueError(
                    f"reshape: the unknown size {size!r} must keep its place in {self.shape}, "
                    "or be written as -1"
                )
        return primitives.reshaped(self, tuple(target))

    def transpose(self, *axes: Any) -> Any:
        order = normalize_axis_tuple(_unpacked(axes) or range(self.ndim)[::-1], self.ndim)
        if len(order) != self.ndim:
            raise ValueError(f"transpose: {self.shape} needs {self.ndim} axes, but got {order}")
        return primitives.transposed(self, order)

    @property
    def T(self) -> Any:
        return self.transpose()

    def __getitem__(self, index: Any) -> Any:
        items = [_index_item(item) for item in (index if isinstance(index, tuple) else [index])]
        if Ellipsis not in items:
            items.append(Ellipsis)
        rest = self.ndim - sum(isinstance(item, int | slice) for item in items)
        if rest < 0 or items.count(Ellipsis) > 1:
            raise IndexError(f"the index {index!r} does not fit the shape {self.shape}")
        at = items.index(Ellipsis)
        return primitives.indexed(self, (*items[:at], *[slice(None)] * rest, *items[at + 1 :]))

    def __len__(self) -> int:
        if not self.shape or not isinstance(self.shape[0], int):
            raise TypeError(f"a value of the shape {self.shape} has no known length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


class Recorder:
    """One use of `grad` or `trace`. It sees the calls on its values until its `with` block ends."""

    def __init__(self) -> None:
        # An inner recorder starts later, and goes first. A clock also orders those of two packages.
        self.level = time.perf_counter_ns()
        self.is_open = True

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.is_open = False

    def owns(self, value: object) -> bool:
        return isinstance(value, Traced) and value._recorder is self

    def record(self, operator: Any, inputs: Any, attrs: Any, wanted: Any, key: Any) -> Any:
        raise NotImplementedError


def _refuse(use: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(_refusal(use))

    return refuse


def _refusal(use: str) -> str:
    return (
        f"a traced value cannot be {use}, because that step would not be recorded and would "
        "have no gradient; use generated operators on it, or return it"
    )


class Traced(ArrayMethods):
    """A recorder's value. Nothing can read its data, so no step escapes the record."""

    __array_priority__ = 100  # `array * traced` comes to __rmul__

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._opgen_level = recorder, recorder.level

    def _opgen_call(self, operator: Any, *call: Any) -> Any:
        if not self._recorder.is_open:
            raise ValueError(
                f"{operator.name}: a traced value is used after its function has returned; "
                "return it from that function (with has_aux=True under grad)"
            )
        return self._recorder.record(operator, *call)

    __array__ = _refuse("passed to NumPy, alone or in a list")
    __float__ = __int__ = __complex__ = _refuse("converted to a number")
    __bool__ = _refuse("used as a condition")
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse("compared")
    __setitem__ = _refuse("changed in place")
    __matmul__ = __rmatmul__ = _refuse("used with @")
    __rpow__ = _refuse("the exponent of **")
    __abs__ = _refuse("passed to abs")
    __reduce__ = _refuse("pickled")

    def __array_function__(self, function: Any, *call: Any) -> NoReturn:
        raise TypeError(_refusal(f"passed to NumPy's {function.__name__}"))

    def __copy__(self, memo: object = None) -> Traced:
        return self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a traced value has no .{name}; use generated operators on it")
