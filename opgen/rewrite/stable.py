"""Forms of textbook formulas that neither overflow nor cancel. They go in before differentiation.

Each rule sees operands that are already rewritten, so rules compose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from opgen.ir import build
from opgen.ir.build import Gather
from opgen.ir.functions import apply, where
from opgen.ir.nodes import Const, Node
from opgen.ir.operator import IndexCheck, Operator
from opgen.rewrite import exponentials
from opgen.rewrite.gates import gated

_LN2 = math.log(2)

# 1 + f(x) and 1 - f(x), by the name of f.
_ONE_PLUS: dict[str, Callable[[Node], Node]] = {
    "tanh": lambda x: 2 * apply("sigmoid", 2 * x),
    "erf": lambda x: apply("erfc", -x),
}
_ONE_MINUS: dict[str, Callable[[Node], Node]] = {
    "exp": lambda x: 0 - apply("expm1", x),  # a negation would give -0.0
    "sigmoid": lambda x: apply("sigmoid", -x),
    "tanh": lambda x: 2 * apply("sigmoid", -2 * x),
    "erf": lambda x: apply("erfc", x),
}
# log(f(x)), by the name of f.
_LOG_OF: dict[str, Callable[[Node], Node]] = {
    "exp": lambda x: x,
    "expm1": lambda x: where(x > 1, x + _log_one_minus_exp(-x), apply("log", apply("expm1", x))),
    "sigmoid": lambda x: -apply("softplus", -x),
    "tanh_slope": lambda x: where(
        apply("abs", x) < 1,
        apply("log1p", -(apply("tanh", x) ** 2)),
        2 * (_LN2 - apply("abs", x) - apply("softplus", -2 * apply("abs", x))),
    ),
}


def _look_up(table: Mapping[str, Callable[[Node], Node]], node: Node) -> Node | None:
    return table[node.function](*node.args) if node.calls(*table) else None


def _root_of_square(node: Node) -> Node | None:
    is_product = node.calls("mul") and node.args[0] is node.args[1]
    return node.args[0] if is_product or (node.calls("power") and node.args[1].equals(2)) else None


def _added_to_one(node: Node) -> Node | None:
    """x, if this is 1 + x."""
    if not node.calls("add", "sub"):
        return None
    a, b = node.args
    if node.calls("sub"):
        return -b if a.equals(1) else None
    return b if a.equals(1) else a if b.equals(1) else None


def _one_plus(x: Node) -> Node | None:
    if not x.calls("neg"):
        return _look_up(_ONE_PLUS, x)
    if (root := _root_of_square(-x)) and root.calls("tanh"):
        return apply("tanh_slope", *root.args)
    return _look_up(_ONE_MINUS, -x)


def _sum(a: Node, b: Node) -> Node | None:
    one, x = (a, b) if isinstance(a, Const) else (b, a)
    if one.equals(-1):
        return apply("expm1", *x.args) if x.calls("exp") else (rest := _one_plus(-x)) and -rest
    return _one_plus(x) if one.equals(1) else None


def _log_one_minus_exp(x: Node) -> Node:
    near = apply("log", 0 - apply("expm1", x))
    return where(x > -_LN2, near, apply("log1p", -apply("exp", x)))


def _log(x: Node) -> Node | None:
    if x.calls("sub") and x.args[0].equals(0) and x.args[1].calls("expm1"):
        return _log_one_minus_exp(*x.args[1].args)
    if x.calls("where") and not any(side.calls("where") for side in x.args[1:]):
        logs = [None if side.uniform else _log(side) for side in x.args[1:]]
        sides = (new or apply("log", old) for new, old in zip(logs, x.args[1:], strict=True))
        return where(x.args[0], *sides) if any(logs) else None
    if isinstance(x, Gather) and not x.states and (whole := _log(x.args[0])):
        return where(build.in_range(x.indices), build.gather(whole, x.indices), -math.inf)
    if known := _look_up(_LOG_OF, x) or exponentials.logarithm(x):
        return known
    return (rest := _added_to_one(x)) and apply("log1p", rest)


def _quotient(top: Node, bottom: Node) -> Node | None:
    root = _root_of_square(bottom)
    term = _added_to_one(root or bottom)
    if not (term and term.calls("exp")):
        return exponentials.quotient(top, bottom)
    (x,) = term.args
    if root:
        return apply("sigmoid_slope", x) if top is term else top * apply("sigmoid", -x) ** 2
    # Exponentials on top would overflow where the sigmoid underflows, so they go into it.
    if top.calls("exp"):
        return exponentials.quotient(top, bottom)
    if top is (rise := apply("expm1", x)) or top is 0 - rise:
        return apply("tanh", (0.5 if top is rise else -0.5) * x)
    if top.calls("mul") and term in top.args:
        top, x = top.args[top.args[0] is term], -x
    share = apply("sigmoid", -x)
    return gated(top, share) or top * share


# For each function: its stable form for these operands, if there is one.
STABLE_FORMS: dict[str, Callable[..., Node | None]] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, -b),
    "mul": lambda a, b: gated(a, b) or gated(b, a),
    "div": _quotient,
    "power": lambda a, b: _quotient(-b, a) if b.equals(-1) else None,
    "log": _log,
    "log1p": lambda x: _log(_one_plus(x) or 1 + x),
}


def _stable(_: Node, node: Node) -> Node:
    applies = node.calls(*STABLE_FORMS) and node.dtype is float and not node.uniform
    return (applies and STABLE_FORMS[node.function](*node.args)) or node


def stable_form(formula: Node) -> Node:
    return build.rewrite([formula], _stable)[formula]


@dataclass(frozen=True, kw_only=True)
class Stabilised(Operator):
    """An operator whose formulas are no longer the `declared` ones, or a grad op of one."""

    declared: Operator


def stabilised(operator: Operator) -> Operator:
    """The operator with the stable forms of its outputs and its declared gradients."""
    names, gradients = dict(operator.names), operator.gradients
    roots = [*operator.formulas.values(), *(each.formula for each in gradients.values())]
    # An index must be checked as it is computed.
    for check in (*operator.index_checks, *operator.gradient_checks):
        roots += [check.index, check.reached]
    new = build.rewrite(roots, _stable, names)
    if all(new[root] is root for root in roots):
        return operator

    def rewritten(checks: tuple[IndexCheck, ...]) -> tuple[IndexCheck, ...]:
        return tuple(replace(c, index=new[c.index], reached=new[c.reached]) for c in checks)

    return replace(
        Stabilised(**{"declared": operator, **vars(operator)}),
        formulas={name: new[formula] for name, formula in operator.formulas.items()},
        gradients={name: replace(g, formula=new[g.formula]) for name, g in gradients.items()},
        index_checks=rewritten(operator.index_checks),
        gradient_checks=rewritten(operator.gradient_checks),
        names=names,
    )
