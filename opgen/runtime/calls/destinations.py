"""`out=`: write straight into the caller's array where that is safe, else through a copy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..locking import compiling
from ..spec.dtypes import Array
from .prepared import PreparedCall

# Both take the inputs and then a destination: whether the second may be called, and the call.
Filler: TypeAlias = tuple[Callable[..., bool], Callable[..., Array]]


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


def _suits(program: PreparedCall, out: Array) -> bool:
    """Whether the kernels may write into such an array, if no input is in the way."""
    return (
        not program.executable.writes_before_checks
        and out.flags.c_contiguous
        and out.dtype.isnative
    )


def _may_coincide(program: PreparedCall, name: str, out: Array, source: str, array: Array) -> bool:
    """An input may be overwritten only if each element is read just before its place is written."""
    return program.executable.may_overwrite(source, name) and (
        array.dtype,
        array.shape,
        array.strides,
    ) == (out.dtype, out.shape, out.strides)


def _is_safe(
    program: PreparedCall, name: str, out: Array, inputs: Mapping[str, Array | None]
) -> bool:
    return _suits(program, out) and all(
        _may_coincide(program, name, out, source, array) and array.ctypes.data == out.ctypes.data
        for source, array in inputs.items()
        if array is not None and np.may_share_memory(array, out)
    )


def has_filler(program: PreparedCall, out: Any) -> bool:
    return type(out) is np.ndarray and not program.takes_hidden and _suits(program, out)


def filler(program: PreparedCall, inputs: Mapping[str, Array | None], out: Array) -> Filler:
    """For later calls with the layouts of this one, which has been checked and has one output."""
    with compiling():
        from ..cpu.jit import loader
        from ..cpu.routines import cpython, overlap
    (name,), neighbours = program.slots, []
    for place, (source, array) in enumerate(inputs.items()):
        if array is not None:
            first, end = (bound - array.ctypes.data for bound in byte_bounds(array))
            coincides = _may_coincide(program, name, out, source, array)
            neighbours.append(overlap.Neighbour(place, first - out.nbytes, end, coincides))
    words = np.array([len(neighbours), *itertools.chain(*neighbours)], np.int64)
    return cpython.as_builtin(loader.support_address("is_clear"), words), program.function(name)


def _checked(
    operator: str, program: PreparedCall, names: Sequence[str], out: Any
) -> dict[str, Array]:
    """The destinations by the name of their output. None in a tuple asks for a new array."""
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
        _check(label, each, program.shapes[name], program.dtypes[name])
        if any(np.shares_memory(each, other) for other in chosen.values()):
            raise ValueError(f"{label} overlaps the destination of another output")
        chosen[name] = each
    return chosen


def run_into(
    operator: str,
    program: PreparedCall,
    inputs: Mapping[str, Array | None],
    hidden: Sequence[Array],
    names: Sequence[str],
    out: Any,
) -> dict[str, Any]:
    """Run a program with the destinations that a caller gave, and return the outputs by name."""
    chosen = _checked(operator, program, names, out)
    direct = {
        program.slots[name]: np.asarray(each)
        for name, each in chosen.items()
        if _is_safe(program, name, each, inputs)
    }
    arrays = program.run(*inputs.values(), *hidden, *map(direct.get, program.slots.values()))
    for name, each in chosen.items():
        if program.slots[name] not in direct:
            np.copyto(each, arrays[program.slots[name]])
    return {name: arrays[slot] for name, slot in program.slots.items()} | chosen
