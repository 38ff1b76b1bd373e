"""Calls from JAX: a callback on XLA's own buffers, with rules for `grad` and `vmap`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jax.experimental.buffer_callback import buffer_callback

from ..arguments import Array, is_python_number
from .batching import run_folded
from .binding import Binding, binding_of, draws, shapes_of
from .subnormals import keeping_subnormals

Outputs: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class _Call:
    """All of a call but its arrays. Equal ones share what XLA has compiled."""

    binding: Binding
    attrs: tuple[Any, ...]
    wanted: tuple[str, ...]

    def run(self, inputs: Sequence[Any], key: Any, out: Any = None) -> dict[str, Array]:
        number = None if key is None else int(np.asarray(key).view(np.int64)[0])
        arrays = [None if each is None else np.asarray(each) for each in inputs]
        return self.binding.operator.run(arrays, self.attrs, self.wanted, number, out=out)

    def __call__(self, _: object, buffers: Outputs, inputs: Sequence[Any], key: Any) -> None:
        keeping_subnormals(self._fill, buffers, inputs, key)

    def _fill(self, buffers: Outputs, inputs: Sequence[Any], key: Any) -> None:
        arrays = {name: np.asarray(buffers[name]) for name in self.wanted}
        dtypes = self.binding.operator.output_dtypes(inputs)
        # Unless JAX has 64-bit types enabled, a buffer may be narrower than its output.
        out = tuple(each if each.dtype == dtypes[n] else None for n, each in arrays.items())
        for name, result in self.run(inputs, key, out).items():
            if result is not arrays[name]:
                arrays[name][...] = result


def call(
    package: str,
    name: str,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    out: Any = None,
    wrt: Collection[str] | None = None,
    key: Any = None,
) -> Any:
    """What each function of the package's `jax` module does."""
    binding = binding_of(package, name)
    operator = binding.operator
    if out is not None:
        raise TypeError(f"{name}: out must be None, as JAX arrays cannot be written to")
    for spec, value in zip(operator.schema.attrs, attrs, strict=True):
        if _is_traced(value):
            raise TypeError(
                f"{name}: the attr {spec.name} is traced, but must be known;"
                " make it a static argument"
            )
    inputs, attrs = _as_arrays(binding, inputs), operator.checked_attrs(attrs)
    bits = None
    if operator.random and draws(binding, shapes_of(inputs), attrs):
        if key is None:
            raise TypeError(f"{name}: this call draws at random, so it needs a key from jax.random")
        bits = jax.random.bits(key, (2,), np.uint32)
    return operator.package(_apply(_Call(binding, attrs, binding.wanted(wrt)), inputs, bits))


def _is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _as_arrays(binding: Binding, inputs: Sequence[Any]) -> list[Any]:
    """A Python number, traced or not, takes the float type of the others."""
    operator = binding.operator
    if all(each is None or (isinstance(each, jax.Array) and not each.weak_type) for each in inputs):
        return list(inputs)
    samples = [np.zeros((), x.dtype) if isinstance(x, jax.Array) else x for x in inputs]
    samples = [
        sample.item() if getattr(each, "weak_type", False) else sample
        for sample, each in zip(samples, inputs, strict=True)
    ]
    arrays: list[Any] = []
    for each, sample, array in zip(inputs, samples, operator.arrays(samples), strict=True):
        if array is None:
            arrays.append(None)
            continue
        dtype = jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("="))
        if not isinstance(each, jax.Array):
            each = jnp.asarray(array.astype(dtype, copy=False))
        arrays.append(each.astype(dtype) if is_python_number(sample) else each)
    return arrays


def _apply(this: _Call, inputs: Sequence[Any], key: Any) -> Outputs:
    if not _is_traced(inputs, key):
        return _evaluate(this, inputs, key)
    binding = this.binding
    inputs = [
        each if spec.grad and binding.differentiable else jax.lax.stop_gradient(each)
        for spec, each in zip(binding.operator.tensors, inputs, strict=True)
    ]
    return _differentiable(this, inputs, key)


def _evaluate(this: _Call, inputs: Sequence[Any], key: Any) -> Outputs:
    if not _is_traced(inputs, key):
        return {name: jax.device_put(array) for name, array in this.run(inputs, key).items()}
    dtypes = [None if each is None else each.dtype for each in inputs]
    results = {
        name: jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))
        for name, (shape, dtype) in this.binding.results(
            shapes_of(inputs), dtypes, this.attrs
        ).items()
        if name in this.wanted
    }
    this = replace(this, wanted=tuple(results))
    callback = buffer_callback(this, results, vmap_method="sequential")
    if this.binding.operator.random:
        return callback(inputs, key)  # type: ignore[no-any-return]
    batchable = custom_vmap(lambda inputs: callback(inputs, None))

    @batchable.def_vmap
    def rule(count: int, batched: Sequence[Any], inputs: Sequence[Any]) -> tuple[Outputs, Any]:
        mapped = [bool(each) for each in batched[0]]
        run = partial(_evaluate, this, key=None)
        outputs = run_folded(jnp, this.binding, run, inputs, mapped, this.attrs, this.wanted)
        if outputs is None:
            axes = [0 if each else None for each in mapped]
            outputs = jax.vmap(callback, (axes, None), axis_size=count)(list(inputs), None)
        return outputs, dict.fromkeys(outputs, True)

    return batchable(list(inputs))  # type: ignore[no-any-return]


def _forward(this: _Call, primals: Sequence[Any], key: Any) -> tuple[Outputs, Any]:
    binding = this.binding
    inputs, key = custom_vjp_primal_tree_values((primals, key))
    # Through `_apply`, because a second derivative differentiates this call too.
    outputs = _apply(replace(this, wanted=binding.with_kept(this.wanted)), inputs, key)
    # Only the structure of the residuals is static, so the keys of a dict carry the positions.
    moving = {n: None for n, each in enumerate(primals) if each is not None and each.perturbed}
    kept = {name: outputs[name] for name in binding.kept}
    return {n: outputs[n] for n in this.wanted if n in outputs}, (inputs, kept, key, moving)


def _backward(this: _Call, residuals: Any, gradients: Mapping[str, Any]) -> tuple[Any, None]:
    binding = this.binding
    inputs, kept, key, moving = residuals
    found: list[Any] = [None] * len(inputs)
    incoming = {
        name: each
        for name, each in gradients.items()
        if name in binding.differentiable and not isinstance(each, SymbolicZero)
    }
    if incoming:
        positions = binding.gradient_positions
        wanted = tuple(name for name, position in positions.items() if position in moving)
        grad = _Call(binding.grad, this.attrs, wanted)
        for name, each in _apply(grad, binding.grad_inputs(inputs, kept, incoming), key).items():
            found[positions[name]] = each
    return found, None


_differentiable = jax.custom_vjp(_evaluate, nondiff_argnums=(0,))
_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)
