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

from .binding import Binding, binding_of, draws
from .torch_library import Call, CustomOp
from .torch_tensors import as_tensors, named_shapes, results_of

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_CONCRETE = {torch.SymFloat: float, torch.SymInt: int, torch.SymBool: bool}
_KEYS = 2**62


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
    direct = _is_direct(inputs)
    if not direct:
        inputs, attrs = as_tensors(binding, inputs), _concrete(attrs)
        direct = _is_direct(inputs)
    key = None
    # A grad op replays draws, so without a key it is refused as in NumPy.
    if operator.random and not operator.incoming:
        attrs = operator.checked_attrs(attrs)
        if draws(binding, named_shapes(inputs), attrs):
            key = torch.randint(_KEYS, (), device="cpu")
    outputs = _apply(binding, inputs, attrs, binding.wanted(wrt), key, direct)
    return operator.package(outputs if out is None else _write(binding, outputs, out))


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
        _save(ctx, Call(binding, this.attrs, binding.outputs), tensors, key, op.named(output))
        ctx.computed = this.wanted

    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        named = zip(binding.outputs, gradients, strict=True)
        return _backward(ctx, *(each if name in ctx.computed else None for name, each in named))

    op.definition.register_autograd(backward, setup_context=setup_context)
    return op


def _concrete(value: Any) -> Any:
    """An attr's value, which a compiler may have made symbolic."""
    if isinstance(value, tuple | list):
        return tuple(map(_concrete, value))
    return _CONCRETE[type(value)](value) if type(value) in _CONCRETE else value


def _is_direct(inputs: Sequence[Any]) -> bool:
    """Whether the inputs are memory that NumPy can read, and nothing but autograd is watching."""
    for each in inputs:
        if each is not None and not (
            type(each) in _PLAIN_TYPES
            and each.is_cpu
            and torch._C._has_storage(each)
            and not (each.is_neg() or each.is_nested or each._is_zerotensor())
        ):
            return False
    return not (
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()
    )


def _apply(
    binding: Binding,
    inputs: Sequence[Tensor | None],
    attrs: Sequence[Any],
    wanted: tuple[str, ...],
    key: Tensor | None,
    direct: bool,
) -> dict[str, Tensor]:
    function: Any = _Direct
    if not direct:
        function, attrs = _Transformable, binding.operator.checked_attrs(attrs)
        results = results_of(binding, inputs, attrs)
        wanted = tuple(name for name in wanted if name in results)
    elif not (torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)):
        return Call(binding, attrs, wanted).run(inputs, key)
    this = Call(binding, attrs, binding.with_kept(wanted))
    outputs = function.apply(*inputs, key, this)
    return dict(zip(this.wanted, outputs, strict=True))


def _save(
    ctx: Any,
    this: Call,
    inputs: Sequence[Tensor | None],
    key: Tensor | None,
    outputs: Mapping[str, Tensor],
) -> None:
    # Inputs that the grad op does not read are saved too: a second derivative must reach them.
    binding, ctx.call = this.binding, this
    ctx.save_for_backward(key, *inputs, *[outputs[name] for name in binding.kept])
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*[t for n, t in outputs.items() if n not in binding.differentiable])


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
    this, binding, needed = ctx.call, ctx.call.binding, ctx.needs_input_grad
    found: list[Tensor | None] = [None] * len(needed)
    if any(each is not None for each in gradients):
        key, *saved = ctx.saved_tensors
        count, positions = len(binding.operator.tensors), binding.gradient_positions
        inputs = binding.grad_inputs(
            saved[:count],
            dict(zip(binding.kept, saved[count:], strict=True)),
            dict(zip(this.wanted, gradients, strict=True)),
        )
        wanted = tuple(name for name, position in positions.items() if needed[position])
        if wanted:
            outputs = _apply(binding.grad, inputs, this.attrs, wanted, key, _is_direct(inputs))
            for name, gradient in outputs.items():
                found[positions[name]] = gradient
    return tuple(found)


class _Direct(Function):
    """Takes the inputs, the key and the call."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, ...]:
        *inputs, key, this = args
        outputs = this.run(inputs, key)
        this.wanted = tuple(outputs)  # without the gradients of absent inputs
        _save(ctx, this, inputs, key, outputs)
        return tuple(outputs.values())

    backward = staticmethod(_backward)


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
        _save(ctx, this, tensors, key, dict(zip(this.wanted, output, strict=True)))

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(
            f"{ctx.call.binding.name}: forward-mode derivatives are not generated;"
            " use reverse mode, such as torch.func.vjp or torch.func.jacrev"
        )


def _write(binding: Binding, outputs: Mapping[str, Tensor], out: Any) -> dict[str, Tensor]:
    names = binding.operator.visible
    outs = out if isinstance(out, tuple) else (out,)
    if len(outs) != len(names):
        raise TypeError(
            f"{binding.name}: out must be a tuple of {len(names)} for {', '.join(names)},"
            f" but has {len(outs)}"
        )
    chosen = {name: each for name, each in zip(names, outs, strict=True) if each is not None}
    for name, each in chosen.items():
        label, result = f"{binding.name}: out" + f" for {name}" * (len(names) > 1), outputs[name]
        if not isinstance(each, Tensor) or each.device.type != "cpu":
            raise TypeError(f"{label} must be a tensor on the CPU")
        if each.dtype != result.dtype:
            raise TypeError(f"{label} must have the dtype {result.dtype}, but has {each.dtype}")
        if each.shape != result.shape:
            shape = tuple(result.shape)
            raise ValueError(f"{label} must have the shape {shape}, but has {tuple(each.shape)}")
        if result.requires_grad:
            raise ValueError(f"{label} cannot be used while an input requires a gradient")
    return {**outputs, **{name: each.copy_(outputs[name]) for name, each in chosen.items()}}
