"""`out=`: write straight into the caller's array where that is safe, else through a copy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..spec.backend import Neighbour
from ..spec.dtypes import Array
from .cache import layout_of
from .prepared import PreparedCall


def _overlaps_itself(array: Array) -> bool:
    """If two elements meet, so do two that start with zeros and next have a 0 and a later index."""
    blocks = (array[(0,) * axis] for axis in range(array.ndim))
    return any(np.shares_memory(block[:1], block[1:]) for block in blocks)


def _check(label: str, out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
        raise TypeError(f"{label} must be a plain NumPy array, but is a {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"{label} must have the shape {shape}, but has {out.shape}")
    if out.dtype != dtype and out.dtype.name != dtype.name:
        raise TypeError(f"{label} must have the dtype {dtype}, but has {out.dtype}")
    if not out.flags.writeable:
        raise ValueError(
            f"{label} must be writable, but is read-only,"
            " as a large array also is while a backward pass has yet to read it"
        )
    if not out.flags.forc and _overlaps_itself(np.asarray(out)):
        raise ValueError(
            f"{label} must have a place for each element,"
            f" but its strides {out.strides} make them overlap"
        )


def _neighbours(call: PreparedCall, name: str, out: Array) -> list[Neighbour]:
    """An input may be overwritten only if each element is read just before its place is written."""
    neighbours = []
    for place, (spec, operand) in enumerate(call.signature.inputs.items()):
        if operand is not None:
            reaches = [(n - 1) * s for n, s in zip(operand.shape, operand.strides, strict=True)]
            first = sum(each for each in reaches if each < 0)
            end = sum(reaches) - first + operand.dtype.itemsize
            is_alike = operand == (out.dtype, out.shape, out.strides)
            may_coincide = is_alike and call.executable.may_overwrite(spec.name, name)
            neighbours.append(Neighbour(place, first - out.nbytes, end, may_coincide))
    return neighbours


def _may_take(call: PreparedCall, out: Array) -> bool:
    is_dense = out.flags.c_contiguous and out.dtype.isnative
    return is_dense and not call.executable.writes_before_checks


def joint_tests(
    call: PreparedCall, outs: Mapping[str, Array | None]
) -> tuple[Callable[..., bool], ...] | None:
    """For each destination, whether it is clear of the inputs and of the destinations before it,
    which are its arguments. None means that arrays of these layouts always need a copy."""
    tests, earlier = [], dict[int, int]()
    for place, (name, out) in enumerate(outs.items(), call.input_count):
        if out is not None:
            if not _may_take(call, out):
                return None
            others = (Neighbour(at, -out.nbytes, nbytes, False) for at, nbytes in earlier.items())
            tests.append(
                call.operator.backend.overlap_test([*_neighbours(call, name, out), *others])
            )
            earlier[place] = out.nbytes
    return tuple(tests)


def _is_safe(call: PreparedCall, name: str, out: Array, inputs: Sequence[Array | None]) -> bool:
    """Whether the kernels may write into a checked array. Generated functions reuse the test."""
    if not _may_take(call, out):
        return False
    if (key := (name, layout_of(out))) not in call.overlap_tests:
        call.overlap_tests[key] = call.operator.backend.overlap_test(_neighbours(call, name, out))
    return call.overlap_tests[key](*inputs, out)


def _checked(call: PreparedCall, names: Sequence[str], out: Any) -> dict[str, Array]:
    """The destinations by the name of their output. None in a tuple asks for a new array."""
    operator = call.operator.name
    outs = out if isinstance(out, tuple) else (out,)
    if len(outs) != len(names):
        expected = f"a tuple with an item for each of {', '.join(names)}"
        came = f"has {len(out)}" if outs is out else f"is a {type(out).__name__}"
        raise TypeError(f"{operator}: out must be {expected}, but {came}")
    chosen: dict[str, Array] = {}
    for name, each in zip(names, outs, strict=True):
        if each is None:
            continue
        label = f"{operator}: out for {name}" if len(names) > 1 else f"{operator}: out"
        _check(label, each, call.shapes[name], call.signature.dtypes[name])
        if any(np.shares_memory(each, other) for other in chosen.values()):
            raise ValueError(f"{label} overlaps the destination of another output")
        chosen[name] = each
    return chosen


def run_into(
    call: PreparedCall,
    numbers: Array,
    inputs: Sequence[Array | None],
    hidden: Sequence[Array | None],
    names: Sequence[str],
    out: Any,
) -> dict[str, Any]:
    """Run a call with the destinations that a caller gave, and return the outputs by name."""
    chosen = _checked(call, names, out)
    plain = {name: np.asarray(each) for name, each in chosen.items()}
    direct = {name: each for name, each in plain.items() if _is_safe(call, name, each, inputs)}
    arrays = call.run(numbers, *inputs, *hidden, *map(direct.get, call.slots))
    for name in chosen.keys() - direct.keys():
        np.copyto(chosen[name], arrays[call.slots[name]])
    return {name: arrays[slot] for name, slot in call.slots.items()} | chosen
