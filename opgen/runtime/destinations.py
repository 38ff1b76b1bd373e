"""`out=`: write straight into the caller's array where that is safe, and through a copy elsewhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .arguments import Array

if TYPE_CHECKING:
    from .planning.program import Program


def _check(label: str, out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
        raise TypeError(f"{label} must be a NumPy array, but is a {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"{label} must have the shape {shape}, but has {out.shape}")
    if out.dtype != dtype and out.dtype.name != dtype.name:
        raise TypeError(f"{label} must have the dtype {dtype}, but has {out.dtype}")
    if not out.flags.writeable:
        raise ValueError(f"{label} must be writable, but is read-only")


def _is_safe(program: Program, name: str, out: Array, inputs: Mapping[str, Array | None]) -> bool:
    if program.checks_late or not (out.flags.c_contiguous and out.dtype.isnative):
        return False
    for source, array in inputs.items():
        if array is not None and np.may_share_memory(array, out):
            same = array.__array_interface__ == out.__array_interface__
            if not (
                same and program.is_one_pass and program.strides[source] == program.strides[name]
            ):
                return False
    return True


def run_into(
    operator: str,
    program: Program,
    inputs: Mapping[str, Array | None],
    hidden: Sequence[Array],
    names: Sequence[str],
    out: Any,
) -> dict[str, Any]:
    outs = out if isinstance(out, tuple) else (out,)
    if len(outs) != len(names):
        raise TypeError(
            f"{operator}: out must be a tuple of {len(names)} for {', '.join(names)}, but has {len(outs)}"
        )
    chosen = {name: each for name, each in zip(names, outs, strict=True) if each is not None}
    for number, (name, each) in enumerate(chosen.items()):
        label = f"{operator}: out" + (f" for {name}" if len(names) > 1 else "")
        _check(label, each, program.shapes[name], program.dtypes[name])
        if any(np.shares_memory(each, other) for other in list(chosen.values())[:number]):
            raise ValueError(f"{label} overlaps the destination of another output")
    direct = {
        program.slots[n]: np.asarray(each)
        for n, each in chosen.items()
        if _is_safe(program, n, each, inputs)
    }
    arrays = program.run([*inputs.values(), *hidden], direct)
    for name, each in chosen.items():
        if program.slots[name] not in direct:
            np.copyto(each, arrays[program.slots[name]])
    return {name: arrays[slot] for name, slot in program.slots.items()} | chosen
