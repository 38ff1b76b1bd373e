"""Calls from Dask: map an operator over blocks, and sum the outputs that span several."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..calls.arguments import WeakScalar
from ..spec.dtypes import Array
from ..spec.independence import Subaxis, dimensions_of
from ..spec.shapes import Shapes
from .binding import Binding, Result, binding_of, bound, draws, shapes_of
from .dask_chunks import Chunks, choose_chunks, draw_offsets

_HALVES = ("float16", "bfloat16")


def call(
    package: str,
    name: str,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    out: Any = None,
    wrt: Collection[str] | None = None,
) -> Any:
    """What each function of the package's `dask` module does."""
    if out is not None:
        raise TypeError(f"{name}: out must be None; use dask.array.store to write a result")
    binding = binding_of(package, name)
    outputs = _apply(binding, *_prepare(binding, inputs, attrs), binding.wanted(wrt))
    return binding.operator.package(outputs)


def forward(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Every output of a call, the intermediate ones too, as a named tuple of Dask arrays."""
    binding, inputs, attrs, key = _bind(op, args, kwargs)
    outputs = _apply(binding, inputs, attrs, key, binding.outputs)
    return binding.operator.everything._make(map(outputs.get, binding.outputs))


def vjp(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    """The result of a call and its pullback, both of which give Dask arrays."""
    binding, inputs, attrs, key = _bind(op, args, kwargs)
    grad = binding.grad
    outputs = _apply(binding, inputs, attrs, key, binding.outputs)
    kept = {name: copy(outputs[name]) for name in binding.kept}

    def pullback(*gradients: Any, wrt: Collection[str] | None = None) -> Any:
        arrays = _as_arrays(grad, binding.grad_inputs(inputs, kept, binding.incoming(gradients)))
        return grad.operator.package(_apply(grad, arrays, attrs, key, grad.wanted(wrt)))

    return binding.operator.package(outputs), pullback


def _bind(
    op: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Binding, list[Any], tuple[Any, ...], int | None]:
    binding, inputs, attrs = bound(op, args, kwargs)
    return binding, *_prepare(binding, inputs, attrs)


def _prepare(
    binding: Binding, inputs: Sequence[Any], attrs: Sequence[Any]
) -> tuple[list[Any], tuple[Any, ...], int | None]:
    """The arrays, the checked attrs, and the one key that all blocks draw from."""
    operator = binding.operator
    arrays, attrs = _as_arrays(binding, inputs), operator.checked_attrs(attrs)
    afresh = operator.random and draws(binding, shapes_of(arrays), attrs)
    return arrays, attrs, operator.fresh_key() if afresh else None


def _as_arrays(binding: Binding, inputs: Sequence[Any]) -> list[Any]:
    """Dask arrays that later assignments leave alone. Beside half precision, a number stays one."""
    samples = [each._meta if isinstance(each, da.Array) else each for each in inputs]
    arrays: list[Any] = binding.operator.arrays(samples)
    for number, (spec, each) in enumerate(zip(binding.operator.tensors, inputs, strict=True)):
        if isinstance(each, da.Array):
            if np.isnan(each.shape).any():
                raise ValueError(
                    f"{binding.name}: {spec.name} has chunks of unknown size;"
                    " call its compute_chunk_sizes() first"
                )
            arrays[number] = copy(each)
        elif each is not None and type(arrays[number]) is not WeakScalar:
            arrays[number] = da.from_array(arrays[number].copy(), chunks=-1)
    return arrays


def _apply(
    binding: Binding,
    inputs: Sequence[Any],
    attrs: tuple[Any, ...],
    key: int | None,
    wanted: tuple[str, ...],
) -> dict[str, da.Array]:
    operator, independence = binding.operator, binding.independence
    given = {s.name: x for s, x in zip(operator.tensors, inputs, strict=True) if x is not None}
    numbers = {name: x.item() for name, x in given.items() if type(x) is WeakScalar}
    arrays = {name: x for name, x in given.items() if name not in numbers}
    dtypes = [bool if type(x) is WeakScalar else getattr(x, "dtype", None) for x in inputs]
    results = binding.results(shapes_of(inputs), dtypes, attrs)
    shapes = operator.infer(shapes_of(inputs), attrs)
    wanted = tuple(name for name in wanted if name in results)
    chosen = choose_chunks(shapes, independence, arrays)
    operands: list[Any] = []
    for name, array in arrays.items():
        cut = _cut(shapes, chosen, name)
        operands += [
            array.rechunk(tuple(chosen[cut[p]] if p in cut else -1 for p in range(array.ndim))),
            _indices(name, cut, array.ndim),
        ]
    for subaxis, offsets in draw_offsets(shapes, independence, chosen).items():
        operands += [da.from_array(np.array(offsets), chunks=1), (str(subaxis),)]
    lacking = {name: _lacking(binding, shapes, chosen, name) for name in wanted}
    widens = any(results[n].dtype.itemsize == 2 and any(lacking[n].values()) for n in wanted)
    # Each block of this array is a dict of outputs, so that one pass computes them all.
    blocks = da.blockwise(
        partial(_run_block, binding, tuple(arrays), numbers, attrs, wanted, key, widens),
        tuple(map(str, chosen)),
        *operands,
        token=binding.name,
        align_arrays=False,
        adjust_chunks=dict.fromkeys(map(str, chosen), 1),
        meta=np.empty((0,) * len(chosen), object),
    )
    return {
        name: _collect(binding, blocks, shapes, chosen, name, results[name], lacking[name])
        for name in wanted
    }


def _cut(shapes: Shapes, chosen: Chunks, name: str, output: bool = False) -> dict[int, Subaxis]:
    return {place: s for s, place in dimensions_of(shapes, name, output).items() if s in chosen}


def _indices(name: str, cut: Mapping[int, Subaxis], rank: int) -> tuple[str, ...]:
    """For `blockwise`: tensors share those of the cut dimensions, and no others."""
    return tuple(str(cut.get(place, f"{name} {place}")) for place in range(rank))


def _run_block(
    binding: Binding,
    names: Sequence[str],
    numbers: Mapping[str, float],
    attrs: Sequence[Any],
    wanted: tuple[str, ...],
    key: int | None,
    widens: bool,
    *blocks: Any,
) -> dict[str, Array]:
    """`widens` makes a call in half precision give float32, so that no partial sum is rounded."""
    given = dict(zip(names, map(_only, blocks), strict=False))
    if widens:
        given |= {n: x.astype(np.float32) for n, x in given.items() if x.dtype.name in _HALVES}
    given |= numbers
    offset = sum(int(each[0]) for each in blocks[len(names) :])
    inputs = [given.get(spec.name) for spec in binding.operator.tensors]
    return binding.operator.run(inputs, attrs, wanted, key, offset)


def _only(block: Any) -> Any:
    """Dask wraps a block in a list for each dimension that is not mapped over."""
    while isinstance(block, list):
        (block,) = block
    return block


def _lacking(binding: Binding, shapes: Shapes, chosen: Chunks, name: str) -> dict[Subaxis, bool]:
    """The cut subaxes that an output lacks, and for each whether the output is summed over it."""
    own = dimensions_of(shapes, name, True)
    # The gradient of an input that was broadcast has the axis, and is summed along it too.
    return {
        (axis, number): axis in shapes.axes[name] or name in binding.independence.summed[axis]
        for axis, number in chosen
        if (axis, number) not in own
    }


def _collect(
    binding: Binding,
    blocks: da.Array,
    shapes: Shapes,
    chosen: Chunks,
    name: str,
    result: Result,
    lacking: Mapping[Subaxis, bool],
) -> da.Array:
    """One output. The subaxes that it lacks come first, one element a block, and then go."""
    own, summed = _cut(shapes, chosen, name, True), list(lacking.values())
    dtype = np.dtype(np.float32) if any(summed) and result.dtype.name in _HALVES else result.dtype
    places = _indices(name, own, len(result.shape))
    parts = da.blockwise(
        partial(_pick, name, len(lacking), dtype),
        (*map(str, lacking), *places),
        blocks,
        tuple(map(str, chosen)),
        token=f"{binding.name}-{name}",
        new_axes={places[p]: size for p, size in enumerate(result.shape) if p not in own},
        adjust_chunks={str(subaxis): chosen[subaxis] for subaxis in own.values()},
        meta=np.empty((0,) * (len(lacking) + len(places)), dtype),
    )
    if not all(summed):
        parts = parts[tuple(slice(None) if each else 0 for each in summed)]
    if not any(summed):
        return parts  # type: ignore[no-any-return]
    wide = result.dtype if result.dtype.kind == "i" else np.float64
    return parts.sum(tuple(range(sum(summed))), dtype=wide).astype(result.dtype)  # type: ignore[no-any-return]


def _pick(name: str, leading: int, dtype: np.dtype[Any], outputs: Mapping[str, Array]) -> Array:
    return outputs[name].astype(dtype, copy=False).reshape((1,) * leading + outputs[name].shape)
