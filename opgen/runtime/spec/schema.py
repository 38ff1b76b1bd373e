"""What an operator takes and gives, as `ops.schema` and `ops.grad_op` report it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

# The float type under `torch.autocast`: at least float32, autocast's own, that of the widest
# input, or that of the first input.
Autocast: TypeAlias = Literal["float32", "lower", "promote", "first"]


class Axes:
    """The type of an attr that names dimensions: an int, a tuple of ints, or None for all."""


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. An absent optional input reads as `default` everywhere.

    `booleans` are the numbers that False and True stand for, if those are not 0 and 1.
    `offsets_of` names the input whose LoD tensor supplies this one, unless it is passed.
    """

    name: str
    pattern: str
    dtype: type = float
    doc: str = ""
    grad: bool = True
    optional: bool = False
    default: float = 0.0
    intermediate: bool = False
    extra: bool = False
    booleans: tuple[float, float] | None = None
    offsets_of: str = ""


@dataclass(frozen=True)
class AttrSpec:
    """An attr. With a `length` it is a tuple of that many values of `type`.

    `inference` is its value in a program prepared for inference, if that differs from None.
    """

    name: str
    type: type
    default: Any = None
    doc: str = ""
    required: bool = False
    length: int | None = None
    check: str = ""
    extra: bool = False
    inference: Any = None

    @property
    def optional(self) -> bool:
        return self.default is None and not self.required

    @property
    def holds_several(self) -> bool:
        return self.length is not None or self.type is Axes


@dataclass(frozen=True)
class Schema:
    """`saved` holds a grad op's `saved_*` keywords: visible outputs that it can recompute."""

    name: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    attrs: tuple[AttrSpec, ...] = ()
    saved: tuple[TensorSpec, ...] = ()
    doc: str = field(default="", repr=False)
    autocast: Autocast = field(default="float32", repr=False)


@dataclass(frozen=True)
class Residual:
    """A hidden output that a pullback may keep. The grad op computes it again if it is absent.

    A summary is a reduction, such as a row's norm. A state is that of a recurrence with products.
    The last residual may be a costly value: a slow function of each element, or a sum of products.
    """

    name: str
    kind: Literal["summary", "state", "function", "product"]

    @property
    def is_costly(self) -> bool:
        return self.kind in ("function", "product")


@dataclass(frozen=True)
class GradMaker:
    """How to call an operator's grad op.

    `reads` names the inputs whose values it uses; of the others it needs shape and dtype only.
    `saved` names the visible outputs that spare it work when passed as `saved_<name>=`.
    """

    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: tuple[str, ...]
    reads: tuple[str, ...]
    saved: tuple[str, ...]
