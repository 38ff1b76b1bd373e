"""The arguments of a kernel's decorator, which tell the scheduler about its loops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from opgen.codegen.cpu.selection import Invoke
from opgen.codegen.literals import literal
from opgen.ir.nodes import Node, Position, Size
from opgen.lowering.loops import (
    Compute,
    Element,
    For,
    Load,
    LoopNest,
    Statement,
    cost_of,
    flatten,
    operands_of,
)
from opgen.runtime.spec.kernel import Access, Use


def tensor_order(use: Use) -> tuple[bool, bool]:
    """As `kernel` lists them: what is only read, what is only written, and then the others."""
    return not _is_plain(use, "read"), not _is_plain(use, "write")


def _is_plain(use: Use, mode: str) -> bool:
    return use.mode == mode and use == Use(use.name, use.mode, fetched=use.fetched)


def _keywords(**values: object) -> list[str]:
    return [f"{name}={literal(value)}" for name, value in values.items() if value]


def steps_and_shifts(nest: LoopNest) -> dict[Node, str]:
    """The kinds of the integers that move an index."""
    return _shifts(nest.body) | dict.fromkeys(_integer_factors(nest.body), "step")


def facts_of(nest: LoopNest, scalars: Iterable[Node]) -> list[str]:
    kinds = steps_and_shifts(nest)
    others = (use for use in nest.uses if all(tensor_order(use)))
    results = (each.result.node for each in flatten(nest.body) if each.result)
    return [
        *_loops(nest.body, ()),
        *_keywords(
            reads=" ".join(use.name for use in nest.uses if _is_plain(use, "read")),
            writes=" ".join(use.name for use in nest.uses if _is_plain(use, "write")),
            others=tuple(use._replace(fetched=False) for use in others),
            fetched=" ".join(use.name for use in nest.uses if use.fetched),
            outer=" ".join(nest.outer),
            scalars=" ".join(kinds.get(each) or _kind_of(each) for each in scalars),
            reads_positions=any(isinstance(node, Position) for node in results),
        ),
    ]


def _kind_of(scalar: Node) -> str:
    return f"size:{scalar.name}" if isinstance(scalar, Size) else scalar.dtype.__name__


def _integers(statement: Compute) -> list[Node]:
    return [each for each in statement.operands if isinstance(each, Node) and each.dtype is int]


def _integer_factors(body: Sequence[Statement]) -> set[Node]:
    products = (s for s in flatten(body) if isinstance(s, Compute) and s.function == "mul")
    return {factor for each in products for factor in _integers(each)}


def _shifts(body: Sequence[Statement]) -> dict[Node, str]:
    """The kinds of the integers that are added to a multiple of one loop's position."""
    axes: dict[object, str] = {}
    found: dict[Node, str] = {}
    for each in flatten(body):
        if each.result and isinstance(each.result.node, Position):
            axes[each.result] = each.result.node.axis
        elif isinstance(each, Compute) and each.function in ("mul", "add", "sub"):
            for scalar, axis in product(
                _integers(each), filter(None, map(axes.get, each.operands))
            ):
                axes[each.result] = axis
                if each.function != "mul" and not isinstance(scalar, Size):
                    found[scalar] = f"int:{axis}"
    return found


def _loops(body: Sequence[Statement], path: tuple[str, ...]) -> Iterator[str]:
    for loop in (each for each in flatten(body, into_loops=False) if isinstance(each, For)):
        inner, accesses = (*path, loop.axis), _accesses(loop)
        plain = [access for access in accesses if access.moves is None]
        arguments = [repr(" ".join(inner)), repr(loop.role), str(cost_of(loop.body))]
        arguments += _keywords(
            reads=" ".join(access.tensor for access in plain if not access.writes),
            writes=" ".join(access.tensor for access in plain if access.writes),
            others=tuple(access for access in accesses if access.moves is not None),
            backwards=loop.backwards,
            ragged=loop.ragged,
        )
        yield f"loop({', '.join(arguments)})"
        yield from _loops(loop.body, inner)


def _accesses(loop: For) -> list[Access]:
    return [
        Access(operand.tensor, not isinstance(statement, Load), operand.moves)
        for statement in flatten(loop.body, into_loops=False)
        if not (isinstance(statement, Invoke) and statement.word == "fetch_next")
        for operand in operands_of(statement)
        if isinstance(operand, Element)
    ]
