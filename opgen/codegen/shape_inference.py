"""Print an operator's shape rules as the body of its `infer` function."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.codegen.host import Host
from opgen.ir.nodes import AttrRef, Given, Node, Rank, Size, walk
from opgen.ir.operator import Bind, Declare, Divide, Operator, ShapeRule, Tensor


def shape_inference(op: Operator) -> Host:
    host = Host(op, op.names)
    for rule in op.shape_rules:
        call = _rule(op, rule, host)
        host.lines.append(f"_shapes.{call}")
    bound = {rule.input for rule in op.shape_rules if isinstance(rule, Bind)}
    for tensor in (*op.inputs, *op.saved, *op.outputs):
        if tensor.name not in bound:
            call = _derivation(tensor, host)
            host.lines.append(f"_shapes.{call}")
    return host


def _uses(roots: Iterable[Node]) -> list[str]:
    """The `uses` argument: the attrs, inputs and sizes that some formulas depend on."""
    names = dict.fromkeys(
        "#" * (isinstance(node, Size)) + node.name
        for node in walk(roots)
        if isinstance(node, AttrRef | Given | Rank | Size)
    )
    return [f"uses={tuple(names)!r}"] if names else []


def _rule(op: Operator, rule: ShapeRule, host: Host) -> str:
    if isinstance(rule, Divide):
        return f"divide({rule.input!r})"
    if isinstance(rule, Bind):
        (pattern,) = (each.spec.pattern for each in op.inputs if each.name == rule.input)
        method, arguments = "bind", [repr(rule.input), repr(pattern)]
        for keyword, scattered in (("at", False), ("dims", True)):
            located = [each for each in rule.located if each.scattered is scattered]
            places = ", ".join(f"{each.axis!r}: {host.text(each.place)}" for each in located)
            arguments += [f"{keyword}={{{places}}}"] * bool(located)
        arguments += _uses(each.place for each in rule.located)
    elif isinstance(rule, Declare):
        method, arguments = "declare", [repr(rule.axis), host.text(rule.size), *_uses([rule.size])]
        arguments += [f"like={rule.size.name!r}"] if isinstance(rule.size, Size) else []
    else:
        method = "require"
        arguments = [host.text(rule.condition), repr(rule.message), *_uses([rule.condition])]
    return f"{method}({', '.join(arguments)})"


def _derivation(tensor: Tensor, host: Host) -> str:
    if tensor.like:
        return f"copy({tensor.name!r}, like={tensor.like!r})"
    return f"derive({tensor.name!r}, {host.text(tensor.pattern)}, {' '.join(tensor.axes)!r})"
