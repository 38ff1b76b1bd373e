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

from ..calls.arguments import WeakScalar, is_python_number
from ..cpu.subnormals import keeping_subnormals
from ..spec.dtypes import Array
from .batching import run_folded
from .binding import Binding, binding_of, draws, shapes_of
from .derivatives import Apply, gradients_of_tangents, has_forward_mode, tangents
from .devices import gpu_module
from .jax_linear import linear_call

Outputs: TypeAlias = dict[str, Any]
_DLPACK_CUDA = 2


@dataclass(frozen=True)
class _Call:
    """All of a call but its arrays. Equal ones share what XLA has compiled."""

    binding: Binding
    attrs: tuple[Any, ...]
    wanted: tuple[str, ...]
    weak: tuple[int, ...]  # the inputs that stand for Python numbers, and so widen no result

    def run(self, inputs: Sequence[Any], key: Any, buffers: Outputs | None = None) -> Outputs:
        """The outputs, in JAX's types. They are written to XLA's buffers, if there are any."""
        operator = self.binding.operator
        number = None if key is None else int(np.asarray(key).view(np.int64)[0])
        arrays: list[Any] = [None if each is None else np.asarray(each) for each in inputs]
        for place in self.weak:
            arrays[place] = arrays[place].view(WeakScalar)
        if buffers is None:
            results = operator.run(arrays, self.attrs, self.wanted, number)
            return {
                name: self._narrowed(name, each, _canonical(each.dtype), arrays)
                for name, each in results.items()
            }
        given = {name: np.asarray(buffers[name]) for name in self.wanted}
        dtypes = operator.output_dtypes(arrays)
        out = tuple(each if each.dtype == dtypes[name] else None for name, each in given.items())
        for name, each in operator.run(arrays, self.attrs, self.wanted, number, out=out).items():
            if each is not given[name]:
                given[name][...] = self._narrowed(name, each, given[name].dtype, arrays)
        return given

    def _narrowed(self, name: str, result: Array, dtype: Any, inputs: Sequence[Any]) -> Array:
        """A float may be rounded to fit, unless it is one of the integers that came in."""
        narrow = _converted(f"{self.binding.name}: {name}", result, dtype)
        if narrow is not result and result.dtype.kind == "f":
            rounded = result[(abs(result) > 2**24) & (narrow != result)]
            for each in inputs:
                if rounded.size and each is not None and each.dtype.kind in "iu":
                    _refuse(f"{self.binding.name}: {name}", rounded[np.isin(rounded, each)], dtype)
        return narrow

    def __call__(self, context: Any, buffers: Outputs, inputs: Sequence[Any], key: Any) -> None:
        if any(each.__dlpack_device__()[0] == _DLPACK_CUDA for each in buffers.values()):
            run = gpu_module("jax_cuda").run_on_gpu
            run(self.binding.operator, self.attrs, context.stream, buffers, inputs, key)
        else:
            keeping_subnormals(self.run, inputs, key, buffers)


def _canonical(dtype: np.dtype[Any]) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype.newbyteorder("="))


def _converted(label: str, array: Array, dtype: Any) -> Array:
    """An array in the type that JAX has for it. An integer must not wrap."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    if array.dtype.kind in "iu":
        _refuse(label, array[converted != array], dtype)
    return converted


def _refuse(label: str, integers: Array, dtype: Any) -> None:
    if integers.size:
        raise OverflowError(
            f"{label} holds the integer {int(integers[0])}, which does not fit in {dtype};"
            " enable JAX's 64-bit types (jax_enable_x64)"
        )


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
    (inputs, weak), attrs = _as_arrays(binding, inputs), operator.checked_attrs(attrs)
    bits = None
    if operator.random and draws(binding, shapes_of(inputs), attrs):
        if key is None:
            raise TypeError(f"{name}: this call draws at random, so it needs a key from jax.random")
        bits = jax.random.bits(key, (2,), np.uint32)
    this = _Call(binding, attrs, binding.wanted(wrt), weak)
    return operator.package(_apply(this, inputs, bits))


def _is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _as_arrays(binding: Binding, inputs: Sequence[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """JAX arrays, and the positions of the Python numbers, traced or not, that must stay weak.

    The others take the float type of the call. These would be rounded to half precision by that,
    or would make a call on integers run in float32.
    """
    operator = binding.operator
    if all(each is None or (isinstance(each, jax.Array) and not each.weak_type) for each in inputs):
        return list(inputs), ()
    samples = list(map(_sample, inputs))
    checked = list(zip(operator.tensors, operator.arrays(samples), strict=True))
    has_integers = any(
        s.dtype is float and a is not None and a.dtype.kind in "iu" for s, a in checked
    )
    arrays, weak = list(inputs), []
    for place, (spec, array) in enumerate(checked):
        if array is None:
            continue
        dtype, is_number = _canonical(array.dtype), is_python_number(samples[place])
        if not isinstance(inputs[place], jax.Array):
            label = f"{binding.name}: {spec.name}"
            arrays[place] = jnp.asarray(_converted(label, np.asarray(array), dtype))
        elif is_number:
            arrays[place] = inputs[place].astype(dtype)
        if is_number and spec.dtype is float and (has_integers or type(array) is WeakScalar):
            weak.append(place)
    return arrays, tuple(weak)


def _sample(value: Any) -> Any:
    """What NumPy's rules are to see of an input. Integers widen nothing, and stay integers."""
    if isinstance(value, jax.Array):
        is_float = jnp.issubdtype(value.dtype, jnp.floating)
        return 0.0 if value.weak_type and is_float else np.zeros((), value.dtype)
    return np.array(value) if type(value) is int and 2**24 < abs(value) < 2**31 else value


def _manual_axes(array: Any, *kinds: str) -> set[Any]:
    """Before JAX 0.10, a type told only the varying axes, as `vma`."""
    typed = jax.typeof(array)
    manual = getattr(typed, "manual_axis_type", None)
    return set().union(*(getattr(manual, kind) for kind in kinds)) if manual else set(typed.vma)


def _mesh_axes(*values: Any) -> set[Any]:
    """The axes of a `shard_map` along which some value is not simply replicated."""
    leaves = jax.tree.leaves(values)
    return set().union(*(_manual_axes(x, "varying", "reduced", "unreduced") for x in leaves))


def _varying(axes: set[Any], values: Any) -> Any:
    """The values, typed as differing from device to device along these axes."""

    def cast(leaf: Any) -> Any:
        for axis in sorted(axes - _manual_axes(leaf, "varying"), key=str):
            leaf = jax.lax.pcast(leaf, axis, to="varying")
        return leaf

    return jax.tree.map(cast, values)


def _apply(this: _Call, inputs: Sequence[Any], key: Any) -> Outputs:
    if not _is_traced(inputs, key):
        return _evaluate(this, inputs, key)
    binding = this.binding
    inputs = [
        each if spec.grad and binding.differentiable else jax.lax.stop_gradient(each)
        for spec, each in zip(binding.operator.tensors, inputs, strict=True)
    ]
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return _with_rules(this, inputs, key)
    # The transpose of this cast sums a replicated input's gradient over the devices.
    return _compiled(this, _varying(_mesh_axes(inputs, key), inputs), key)  # type: ignore[no-any-return]


def _evaluate(this: _Call, inputs: Sequence[Any], key: Any) -> Outputs:
    if not _is_traced(inputs, key):
        if jax.default_backend() != "cpu":  # XLA then tells the callback where the arrays are
            return _jitted(this, inputs, key)  # type: ignore[no-any-return]
        return {name: jax.device_put(array) for name, array in this.run(inputs, key).items()}
    dtypes = [bool if n in this.weak else getattr(x, "dtype", None) for n, x in enumerate(inputs)]
    every = this.binding.results(shapes_of(inputs), dtypes, this.attrs)
    results = {
        name: jax.ShapeDtypeStruct(shape, _canonical(dtype))
        for name, (shape, dtype) in every.items()
        if name in this.wanted
    }
    this = replace(this, wanted=tuple(results))
    on_each_device = buffer_callback(this, results, vmap_method="sequential")

    def callback(inputs: Sequence[Any], key: Any) -> Any:
        # JAX takes a callback's results to be replicated, whatever its inputs are.
        return _varying(_mesh_axes(inputs, key), on_each_device(inputs, key))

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


_jitted = jax.jit(_evaluate, static_argnums=0)


def _forward(this: _Call, primals: Sequence[Any], key: Any) -> tuple[Outputs, Any]:
    binding = this.binding
    inputs, key = custom_vjp_primal_tree_values((primals, key))
    # Through `_apply`, because a second derivative differentiates this call too.
    outputs = _apply(replace(this, wanted=binding.with_kept(this.wanted)), inputs, key)
    # Only the structure of the residuals is static, so the keys of a dict carry the positions.
    moving = {n: None for n, each in enumerate(primals) if each is not None and each.perturbed}
    kept = {name: outputs[name] for name in binding.kept}
    return {n: outputs[n] for n in this.wanted if n in outputs}, (inputs, kept, key, moving)


def _applier(this: _Call, key: Any) -> Apply:
    def apply(binding: Binding, inputs: list[Any], wanted: tuple[str, ...]) -> Outputs:
        return _apply(_Call(binding, this.attrs, wanted, this.weak), inputs, key)

    return apply


def _backward(this: _Call, residuals: Any, gradients: Mapping[str, Any]) -> tuple[Any, None]:
    binding = this.binding
    inputs, kept, key, moving = residuals
    found, apply = {}, _applier(this, key)
    incoming = {
        name: each
        for name, each in gradients.items()
        if name in binding.differentiable and not isinstance(each, SymbolicZero | None)
    }
    if incoming and binding.is_second_grad:
        found = gradients_of_tangents(binding, apply, inputs, incoming, moving)
    elif incoming:
        positions = binding.gradient_positions
        wanted = tuple(name for name, position in positions.items() if position in moving)
        results = apply(binding.grad, binding.grad_inputs(inputs, kept, incoming), wanted)
        found = {positions[name]: each for name, each in results.items()}
    return [found[n].astype(x.dtype) if n in found else None for n, x in enumerate(inputs)], None


def _jvp(this: _Call, primals: Sequence[Any], given: Sequence[Any]) -> tuple[Outputs, Outputs]:
    binding, (inputs, key) = this.binding, primals
    every = _apply(replace(this, wanted=binding.with_kept(this.wanted)), inputs, key)
    outputs = {name: every[name] for name in this.wanted if name in every}
    moving = {n: t for n, t in enumerate(given[0]) if not isinstance(t, SymbolicZero | None)}
    names, positions = [name for name in outputs if name in binding.differentiable], list(moving)
    types = {name: (outputs[name].shape, outputs[name].dtype) for name in names}
    residuals, tree = jax.tree.flatten((inputs, {name: every[name] for name in binding.kept}, key))

    def forward(residuals: Sequence[Any], changes: Sequence[Any]) -> list[Any]:
        inputs, kept, key = jax.tree.unflatten(tree, residuals)
        zeros = {name: jnp.zeros(*types[name]) for name in names}
        along = dict(zip(positions, changes, strict=True))
        found = tangents(binding, _applier(this, key), inputs, kept, zeros, along)
        return [found[name].astype(types[name][1]) for name in names]

    def transpose(residuals: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
        named = dict(zip(names, gradients, strict=True))
        found, _ = _backward(this, (*jax.tree.unflatten(tree, residuals), positions), named)
        return [found[position] for position in positions]

    changes = {name: SymbolicZero(jax.typeof(x).to_tangent_aval()) for name, x in outputs.items()}
    if names and moving:
        like = [outputs[name] for name in names]
        found = linear_call(forward, transpose, like, residuals, [*moving.values()])
        changes |= zip(names, found, strict=True)
    return outputs, changes


def _with_rules(this: _Call, inputs: Sequence[Any], key: Any) -> Outputs:
    function = _both_modes if has_forward_mode(this.binding) else _reverse_mode
    return function(this, inputs, key)


_reverse_mode = jax.custom_vjp(_evaluate, nondiff_argnums=(0,))
_reverse_mode.defvjp(_forward, _backward, symbolic_zeros=True)
_both_modes = jax.custom_jvp(_evaluate, nondiff_argnums=(0,))
_both_modes.defjvp(_jvp, symbolic_zeros=True)
# An eager `shard_map` cannot run a rule that takes symbolic zeros.
_compiled = jax.jit(_with_rules, static_argnums=0)
