"""Calls from PyTorch, and their place in autograd.

An ordinary eager call goes straight to the kernels. Whatever traces or transforms a call gets the
custom op, whose dispatch costs many times as much.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.autograd.function import FunctionCtx
from torch.overrides import has_torch_function

from .binding import Binding, binding_of, draws
from .derivatives import Apply, gradients_of_tangents, tangents
from .torch_devices import run_kernels
from .torch_keys import LazyTensorKey, traced_key
from .torch_library import CustomOp, Invocation
from .torch_sizes import example_shapes, named_results
from .torch_tensors import NUMPY_TYPES, check_inputs, gpu_of, write_out
from .torch_types import converted, rounded

_is_tracing: Any = torch.jit.is_tracing  # type: ignore[attr-defined]
# PyTorch 2.6 cannot batch the absent gradient of an unused output, and 2.13 can.
_VMAP_NEEDS_ZEROS = torch.__version__ < "2.13"
_IMMUTABLE = frozenset((bool, int, float, str, type(None)))
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_CONCRETE = {torch.SymFloat: float, torch.SymInt: int, torch.SymBool: bool}


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call(
    package: str,
    name: str,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    out: Any = None,
    wrt: Collection[str] | None = None,
) -> Any:
    """What each function of the package's `torch` module does."""
    binding = _registered(package, name)
    operator = binding.operator
    direct, types = _is_direct(inputs), None
    if not direct or torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        check_inputs(binding, inputs)
        (inputs, types), attrs = converted(binding, inputs), _concrete(attrs)
        direct = _is_direct(inputs)
    key: Any = None
    # A grad op replays draws, so without a key it is refused as in NumPy.
    if operator.random and not operator.incoming:
        if direct:
            key = LazyTensorKey()
        else:
            shapes = example_shapes(inputs)
            if shapes is None or draws(binding, shapes, operator.checked_attrs(attrs)):
                key = traced_key(gpu_of(binding, inputs))
    wanted = operator.visible if wrt is None else operator.wanted_for(wrt)
    if direct and out is None and (order := _memory_order(binding, inputs)):
        outputs = _in_order(order, binding, inputs, attrs, wanted)
    else:
        outputs = (_apply_directly if direct else _apply)(binding, inputs, attrs, wanted, key)
    if types:
        outputs = rounded(outputs, types)
    return operator.package(outputs if out is None else write_out(binding, outputs, out))


@cache
def _registered(package: str, name: str) -> Binding:
    binding = binding_of(package, name)
    _custom_op(binding)
    return binding


@cache
def _custom_op(binding: Binding) -> CustomOp:
    op = CustomOp(binding)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        this, tensors, key = op.parse(inputs)
        outputs = op.named(output)
        _save(ctx, Invocation(binding, this.attrs, tuple(outputs)), tensors, key, outputs)
        ctx.computed = this.wanted

    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        named = zip(ctx.call.wanted, gradients, strict=True)
        return _backward(ctx, *(each if name in ctx.computed else None for name, each in named))

    op.definition.register_autograd(backward, setup_context=setup_context)
    return op


def _concrete(value: Any) -> Any:
    """An attr's value, which a compiler may have made symbolic."""
    if isinstance(value, tuple | list):
        return tuple(map(_concrete, value))
    return _CONCRETE[type(value)](value) if type(value) in _CONCRETE else value


def _is_direct(inputs: Sequence[Any]) -> bool:
    """Whether the inputs are memory that kernels can read, and nothing but autograd is watching."""
    # PyTorch has no public test for the last three.
    if (
        has_torch_function(inputs)
        or _is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
    ):
        return False
    for each in inputs:
        if each is not None and not (
            type(each) in _PLAIN_TYPES
            and (each.is_cpu or each.is_cuda)
            and each.dtype in NUMPY_TYPES
            and not (each.is_neg() or each.is_nested)
            and _has_memory(each)
        ):
            return False
    return True


def _has_memory(tensor: Tensor) -> bool:
    try:
        return bool(tensor.data_ptr()) or not tensor.numel()
    except RuntimeError:  # it is sparse, or a transform's wrapper
        return False


def _requires_grad(inputs: Sequence[Tensor | None]) -> bool:
    for each in inputs:  # noqa: SIM110 - `any` takes three times as long
        if each is not None and each.requires_grad:
            return True
    return False


def _is_immutable(attrs: Sequence[Any]) -> bool:
    return _IMMUTABLE.issuperset(map(type, attrs)) or all(
        _is_immutable(each) if type(each) is tuple else type(each) in _IMMUTABLE for each in attrs
    )


def _apply_directly(
    binding: Binding, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any
) -> dict[str, Tensor]:
    if not (torch.is_grad_enabled() and _requires_grad(inputs)):
        return run_kernels(binding, inputs, attrs, wanted, key)
    if attrs and not _is_immutable(attrs):  # an array or a list could change before `backward`
        attrs = binding.operator.checked_attrs(attrs)
    this = Invocation(binding, attrs, binding.with_kept(wanted) if binding.kept else wanted)
    outputs = _apply_direct_function(*inputs, key, this)
    return dict(zip(this.wanted, outputs, strict=True))


def _memory_order(binding: Binding, inputs: Sequence[Any]) -> list[int] | None:
    """For a map whose largest input is transposed or channels-last: its dimensions in memory."""
    for each in inputs:
        if each is not None and not each.is_contiguous():
            break
    else:
        return None
    given = [each for each in inputs if each is not None]
    model = max(given, key=torch.numel)
    if not binding.is_map or any(each.ndim > model.ndim for each in given):
        return None
    order = sorted(range(model.ndim), key=model.stride().__getitem__, reverse=True)
    return order if not model.is_contiguous() and model.permute(*order).is_contiguous() else None


def _in_order(
    order: list[int],
    binding: Binding,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    wanted: tuple[str, ...],
) -> dict[str, Tensor]:
    """Run a map along memory. Its results then keep the layout, as PyTorch's own do."""
    permuted = list(inputs)
    for position, each in enumerate(inputs):
        if each is not None and each.ndim:
            missing = len(order) - each.ndim
            permuted[position] = (each[(None,) * missing] if missing else each).permute(*order)
    back = sorted(range(len(order)), key=order.__getitem__)
    try:
        outputs = _apply_directly(binding, permuted, attrs, wanted, None)
    except ValueError:  # it would name the shapes in the wrong order
        return _apply_directly(binding, inputs, attrs, wanted, None)
    return {name: each.permute(*back) for name, each in outputs.items()}


def _apply(
    binding: Binding, inputs: Sequence[Any], attrs: Sequence[Any], wanted: tuple[str, ...], key: Any
) -> dict[str, Tensor]:
    attrs = binding.operator.checked_attrs(attrs)
    results = named_results(binding, inputs, attrs)
    this = Invocation(binding, attrs, binding.with_kept(tuple(n for n in wanted if n in results)))
    if _is_tracing():  # TorchScript cannot store a Python function
        return _custom_op(binding)(this, inputs, key)
    outputs = _Transformable.apply(*inputs, key, this)  # type: ignore[no-untyped-call]
    return dict(zip(this.wanted, outputs, strict=True))


def _save(
    ctx: Any,
    this: Invocation,
    inputs: Sequence[Tensor | None],
    key: Tensor | None,
    outputs: Mapping[str, Tensor],
    aliases: Mapping[str, Tensor] | None = None,
) -> None:
    # Inputs that the grad op does not read are saved too: a second derivative must reach them.
    binding, ctx.call = this.binding, this
    ctx.save_for_backward(key, *inputs, *map((aliases or outputs).__getitem__, binding.kept))
    ctx.set_materialize_grads(False)
    if binding.constant:
        ctx.mark_non_differentiable(*[outputs[n] for n in binding.constant if n in outputs])


@cache
def _gradients_for(binding: Binding, needed: tuple[bool, ...]) -> tuple[str, ...]:
    return tuple(name for name, position in binding.gradient_positions.items() if needed[position])


# A compiled function that calls `backward()` must not trace into the runtime.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
    this, needed = ctx.call, ctx.needs_input_grad
    binding = this.binding
    found: list[Tensor | None] = [None] * len(needed)
    incoming = {n: g for n, g in zip(this.wanted, gradients, strict=True) if g is not None}
    if incoming and binding.is_second_grad:
        key, *inputs = ctx.saved_tensors
        positions = [position for position, flag in enumerate(needed) if flag]
        by_position = gradients_of_tangents(
            binding, _applier(this, key), inputs, incoming, positions
        )
        return tuple(map(by_position.get, range(len(needed))))
    if incoming and (wanted := _gradients_for(binding, needed)):
        key, *saved = ctx.saved_tensors
        count = len(binding.operator.tensors)
        kept = dict(zip(binding.kept, saved[count:], strict=True)) if binding.kept else {}
        for name, witness in this.watched:
            # With `create_graph` it could still change before the next backward pass.
            if witness._version or torch.is_grad_enabled():
                del kept[name]
        inputs = binding.grad_inputs(saved[:count], kept, incoming)
        apply = _apply_directly if _is_direct(inputs) else _apply
        for name, gradient in apply(binding.grad, inputs, this.attrs, wanted, key).items():
            found[binding.gradient_positions[name]] = gradient
    return tuple(found)


def _applier(this: Invocation, key: Tensor | None) -> Apply:
    return lambda binding, inputs, wanted: _apply(binding, inputs, this.attrs, wanted, key)


def _version_of(tensor: Tensor) -> Tensor:
    """A tensor that shares this one's count of changes, but does not keep its memory alive."""
    witness = tensor.detach()
    witness.data = tensor.new_empty(0)
    return witness


class _Direct(Function):
    """Takes the inputs, the key and the call."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, ...]:
        inputs, key, this = args[:-2], args[-2], args[-1]
        outputs = run_kernels(this.binding, inputs, this.attrs, this.wanted, key)
        this.wanted = tuple(outputs)  # without the gradients of absent inputs
        # A visible output only spares the grad op work, so the caller may change it in place.
        # Autograd gets an alias that it does not watch, and the backward pass checks instead.
        aliases = outputs.copy()
        for name in this.binding.spare:
            this.watched += ((name, _version_of(outputs[name])),)
            aliases[name] = outputs[name].data
        _save(ctx, this, inputs, key.drawn if type(key) is LazyTensorKey else key, outputs, aliases)
        return tuple(outputs.values())

    backward = staticmethod(_backward)


# `Function.apply` only looks for transforms, which `_is_direct` has ruled out.
_apply_direct_function: Any = super(Function, _Direct).apply


class _Transformable(Function):
    """Around a bare custom op, `torch.func.grad` raises and `torch.func.jvp` gives zeros."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*args: Any) -> tuple[Tensor, ...]:
        *inputs, key, this = args
        return tuple(_custom_op(this.binding)(this, inputs, key).values())

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        *tensors, key, this = inputs
        outputs = dict(zip(this.wanted, output, strict=True))
        _save(ctx, this, tensors, key, outputs)
        ctx.save_for_forward(key, *tensors, *map(outputs.__getitem__, this.binding.kept))
        if _VMAP_NEEDS_ZEROS and not isinstance(ctx, FunctionCtx):  # `vmap` has wrapped it
            ctx.set_materialize_grads(True)
        ctx.results = [(each.shape, each.dtype, each.device) for each in output]

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, *given: Tensor | None) -> Any:
        this, (key, *saved) = ctx.call, ctx.saved_tensors
        binding, count = this.binding, len(this.binding.operator.tensors)
        zeros = {
            name: torch.zeros((), dtype=dtype, device=device).expand(shape)
            for name, (shape, dtype, device) in zip(this.wanted, ctx.results, strict=True)
            if name in binding.differentiable
        }
        kept = dict(zip(binding.kept, saved[count:], strict=True))
        moving = {position: each for position, each in enumerate(given) if each is not None}
        apply = _applier(this, key)
        found = tangents(binding, apply, saved[:count], kept, zeros, moving) if zeros else {}
        return tuple(map(found.get, this.wanted))
