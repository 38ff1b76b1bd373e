"""An operator as the compiler sees it. A grad op is one too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opgen.ir.nodes import Names, Node, TensorRef, base_axis, const, size, tensor
from opgen.runtime.spec.schema import AttrSpec, Autocast, Schema, TensorSpec


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class Tensor:
    """An input or output, with the axes that its elements vary along.

    Its shape is matched against `pattern`, computed from it, or copied from the input `like`.
    `pattern` is a string, or a `where` of strings. `repeats` says that it may be broadcast.
    """

    spec: TensorSpec
    axes: tuple[str, ...]
    pattern: Node
    like: str | None = None
    repeats: bool = False

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def leaf(self) -> TensorRef:
        return tensor(self.name, self.spec.dtype, self.axes)


@dataclass(frozen=True)
class Require:
    condition: Node
    message: str


@dataclass(frozen=True)
class Declare:
    axis: str
    size: Node


@dataclass(frozen=True)
class Locate:
    """An axis starts at dimension `place`, or with `scattered` has the dimensions `place`."""

    axis: str
    place: Node
    scattered: bool


@dataclass(frozen=True)
class Bind:
    """Match an input's shape against its pattern."""

    input: str
    located: tuple[Locate, ...]


@dataclass(frozen=True)
class Divide:
    """Work out, or check, the axes that share one dimension of an input."""

    input: str


ShapeRule: TypeAlias = Require | Declare | Bind | Divide


@dataclass(frozen=True)
class IndexCheck:
    """`index` must lie within `axis` wherever `reached` holds. A bound may also be at its end.

    Without an axis it is a requirement on data, which fails wherever it is reached.
    """

    index: Node
    reached: Node
    axis: str | None
    description: str
    is_bound: bool = False

    @property
    def limit(self) -> Node:
        """The least index that is too large."""
        return const(0) if self.axis is None else size(self.axis) + int(self.is_bound)


@dataclass(frozen=True)
class Gradient:
    """A declared gradient. It may have axes that its input lacks, which are summed."""

    formula: Node
    surrogate: bool


@dataclass(frozen=True)
class Operator:
    """`formulas` gives each output. `shape_rules` stand in an order in which they can run.

    `axis_order` lists every axis from the outermost in memory to the innermost. `samples` holds
    the `sample=` checkers and `checkers` the `check=` ones, by attr or input name. `forward` is
    the operator that this one is the grad op of, and `order` how many more can be derived.
    """

    name: str
    doc: str
    location: Location
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    attrs: tuple[AttrSpec, ...]
    formulas: Mapping[str, Node]
    shape_rules: tuple[ShapeRule, ...]
    index_checks: tuple[IndexCheck, ...]
    axis_order: tuple[str, ...]
    names: Names
    order: int
    gradients: Mapping[str, Gradient] = field(default_factory=dict)
    checkers: Mapping[str, Any] = field(default_factory=dict)
    samples: Mapping[str, Any] = field(default_factory=dict)
    gradient_checks: tuple[IndexCheck, ...] = ()  # with those of the declared gradients
    saved: tuple[Tensor, ...] = ()
    forward: Operator | None = None
    autocast: Autocast = "float32"

    @property
    def schema(self) -> Schema:
        inputs, outputs, saved = (
            tuple(each.spec for each in group) for group in (self.inputs, self.outputs, self.saved)
        )
        return Schema(self.name, inputs, outputs, self.attrs, saved, self.doc, self.autocast)

    def axis_rank(self, axis: str) -> tuple[int, str]:
        """A sort key that puts axes in memory order."""
        return self.axis_order.index(base_axis(axis)), axis


def gradient_name(name: str) -> str:
    return f"{name}_grad"


def incoming_gradient(output: Tensor) -> TensorRef:
    return tensor(gradient_name(output.name), float, output.axes)
