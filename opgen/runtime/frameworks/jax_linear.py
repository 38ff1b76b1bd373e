"""A linear function with a transpose of our own, which also has a rule for `vmap`.

`jax.custom_derivatives.linear_call` has none, and `jacfwd` needs one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_Function = Callable[[Sequence[Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class _Linear:
    """The primitive's operands are models of its results, the residuals, and the linear ones."""

    forward: _Function
    transpose: _Function
    results: int
    residuals: int

    def split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        end = self.results + self.residuals
        return operands[: self.results], operands[self.results : end], operands[end:]


def linear_call(
    forward: _Function,
    transpose: _Function,
    like: Sequence[Any],
    residuals: Sequence[Any],
    operands: Sequence[Any],
) -> list[Any]:
    """`forward(residuals, operands)`, whose results have the types of `like`.

    `transpose(residuals, cotangents)` takes and gives None for zero.
    """
    rule = _Linear(forward, transpose, len(like), len(residuals))
    return _LINEAR.bind(*like, *residuals, *operands, rule=rule)  # type: ignore[no-any-return]


def _evaluate(*operands: Any, rule: _Linear) -> list[Any]:
    return rule.forward(*rule.split(operands)[1:])


def _transpose(cotangents: Sequence[Any], *operands: Any, rule: _Linear) -> list[Any]:
    _, residuals, linear = rule.split(operands)
    found = rule.transpose(residuals, [None if type(c) is ad.Zero else c for c in cotangents])
    own = [g if ad.is_undefined_primal(x) else None for x, g in zip(linear, found, strict=True)]
    return [None] * (rule.results + rule.residuals) + own


def _batch(operands: Sequence[Any], dims: Sequence[int | None], rule: _Linear) -> tuple[Any, Any]:
    pairs = list(zip(operands, dims, strict=True))
    count = next(each.shape[dim] for each, dim in pairs if dim is not None)

    def leading(each: Any, dim: int | None) -> Any:
        if dim is None:
            return jnp.broadcast_to(each, (count, *each.shape))
        return jnp.moveaxis(each, dim, 0)

    like, residuals, linear = rule.split(pairs)
    axes = [dim for _, dim in residuals], 0
    results = linear_call(
        lambda fixed, moving: jax.vmap(rule.forward, axes, axis_size=count)([*fixed], moving),
        lambda fixed, moving: jax.vmap(rule.transpose, axes, axis_size=count)([*fixed], moving),
        [leading(*each) for each in like],
        [each for each, _ in residuals],
        [leading(*each) for each in linear],
    )
    return results, [0] * len(results)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], rule: _Linear) -> Any:
    moving = {n: each for n, each in enumerate(tangents) if type(each) is not ad.Zero}

    def function(changed: dict[int, Any]) -> list[Any]:
        return _evaluate(*(changed.get(n, each) for n, each in enumerate(primals)), rule=rule)

    return jax.jvp(function, ({n: primals[n] for n in moving},), (moving,))


_LINEAR = Primitive("opgen_linear")
_LINEAR.multiple_results = True
_LINEAR.def_impl(_evaluate)
_LINEAR.def_abstract_eval(lambda *operands, rule: rule.split(operands)[0])
mlir.register_lowering(_LINEAR, mlir.lower_fun(_evaluate))
ad.primitive_transposes[_LINEAR] = _transpose
ad.primitive_jvps[_LINEAR] = _jvp
batching.primitive_batchers[_LINEAR] = _batch
