# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Sequences of different lengths, packed along the first axis, with their offsets beside them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..calls import arguments
from ..spec.dtypes import Array
from ..spec.schema import TensorSpec
from ..spec.shapes import Shapes
from . import primitives
from .trees import map_leaves
from .values import ArrayMethods, as_tensor

_DATA = TensorSpec("LoDTensor: data", "")
_ARITHMETIC = {
    np.add: primitives.plus,
    np.subtract: primitives.minus,
    np.multiply: primitives.times,
    np.divide: primitives.over,
}


def _checked_levels(lod: Any, rows: int) -> tuple[tuple[int, ...], ...]:
    try:
        levels = [list(level) for level in lod]
    except TypeError:
        raise TypeError(
            f"LoDTensor: lod must be a list of offsets for each level, such as [[0, 2, 5]], "
            f"but is {lod!r}"
        ) from None
    end, unit = rows, "rows in data"
    for number, level in reversed(list(enumerate(levels))):
        label = f"LoDTensor: lod[{number}] must"
        for offset in level:
            if isinstance(offset, bool) or not isinstance(offset, int | np.integer):
                raise TypeError(f"{label} hold integers, but has {offset!r}")
        if not level or level[0] != 0:
            found = f"starts at {level[0]}" if level else "is empty"
            raise ValueError(f"{label} start at 0, but {found}")
        for before, after in itertools.pairwise(level):
            if after < before:
                raise ValueError(f"{label} not decrease, but goes from {before} to {after}")
        if level[-1] != end:
            raise ValueError(f"{label} end at {end}, the number of {unit}, but ends at {level[-1]}")
        end, unit = len(level) - 1, f"sequences in lod[{number}]"
    return tuple(tuple(map(int, level)) for level in levels)


def _first_axis(shapes: Shapes, name: str) -> tuple[tuple[str, int], ...]:
    """What a tensor's first dimension is made of: axes, each with a dimension from its end."""
    for item, taken in shapes.cuts.get(name, ()):
        if 0 in taken:
            axes = [axis for axis in item.axes if axis in shapes.axes[name]]
            if item.group:
                return tuple((a, n) for a in axes for n in range(len(shapes.extents[a]), 0, -1))
            return tuple((axis, len(taken)) for axis in axes)
    return ()


def _has_own_rows(shapes: Shapes, output: str) -> bool:
    """Whether its first axis is one that no input has."""
    rows = {axis for axis, _ in _first_axis(shapes, output)}
    return all(rows.isdisjoint(shapes.axes[name]) for name in shapes.shapes)


class LoDTensor(ArrayMethods, NDArrayOperatorsMixin):
    """An array whose rows are packed sequences. `[[0, 2, 5]]` is two, of 2 and 3 rows.

    `lod` has a list of offsets for each level of nesting. The last level counts rows, and each
    other one counts the sequences of the next. An output or gradient whose first axis is this
    tensor's first axis keeps the offsets, and one with a row for each sequence keeps the upper
    levels. `data` is not copied.
    """

    _opgen_level = 0

    def __init__(self, data: Any, lod: Iterable[Iterable[int]]) -> None:
        self._data = arguments.as_array(_DATA, data)
        if not self._data.ndim:
            raise ValueError("LoDTensor: data must have rows, but its shape is ()")
        self._levels = _checked_levels(lod, len(self._data))

    @property
    def data(self) -> Array:
        return self._data

    @property
    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._levels]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._data, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """`array * tensor` keeps the offsets. Other ufuncs, and `array -= tensor`, see data."""
        if ufunc in _ARITHMETIC and method == "__call__" and not options:
            return _ARITHMETIC[ufunc](*(as_tensor(_DATA, each) for each in inputs))
        plain_inputs, plain_options = map_leaves(
            lambda each, _: each.data if isinstance(each, LoDTensor) else each, (inputs, options)
        )
        result = getattr(ufunc, method)(*plain_inputs, **plain_options)
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def __repr__(self) -> str:
        return f"LoDTensor({self._data!r}, lod={self.lod})"

    def _around(self, data: Array) -> LoDTensor:
        """These offsets on other data, without checking each of them again."""
        result = object.__new__(type(self))
        result._data, result._levels = data, self._levels
        return result

    def _opgen_call(
        self, operator: Any, inputs: Sequence[Any], attrs: Any, wanted: Any, key: Any
    ) -> Any:
        # isinstance would miss the LoD tensors of another package.
        plain = [each.data if hasattr(each, "_opgen_call") else each for each in inputs]
        packed = {
            spec.name: each
            for spec, each in zip(operator.tensors, inputs, strict=True)
            if hasattr(each, "_opgen_call") and each._levels
        }
        owners = []
        for place, spec in enumerate(operator.tensors):
            if plain[place] is None and spec.offsets_of in packed:
                owners.append(packed[spec.offsets_of])
                plain[place] = np.array(owners[-1]._levels[-1])
        outputs = operator.run(plain, attrs, wanted, key)
        if hasattr(operator, "keeps_rows"):

            def shares_rows(source: str, output: str) -> Any:
                return operator.keeps_rows(packed[source].shape, outputs[output].shape, *attrs)

        else:
            packed = {name: packed[name] for name in operator.incoming if name in packed} | packed
            shapes = operator.infer(
                [None if each is None else np.shape(each) for each in plain],
                operator.checked_attrs(attrs),
            )

            def shares_rows(source: str, output: str) -> Any:
                return () != _first_axis(shapes, source) == _first_axis(shapes, output)

        for name, data in outputs.items():
            for source, tensor in packed.items():
                if tensor.shape[:1] == data.shape[:1] and shares_rows(source, name):
                    outputs[name] = tensor._around(data)
                    break
            else:
                for *upper, offsets in (each._levels for each in owners):
                    is_pooled = data.shape[:1] == (len(offsets) - 1,)
                    if upper and is_pooled and _has_own_rows(shapes, name):
                        outputs[name] = LoDTensor(data, upper)
        return outputs
