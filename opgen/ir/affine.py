"""Index formulas as sums of terms."""

from __future__ import annotations

from opgen.ir.nodes import Const, Node, const, position, walk

ONE = const(1)
Terms = dict[Node, int]


def terms_of(index: Node) -> Terms:
    """An integer formula as multiples of its parts; the constant is the multiple of `ONE`."""
    found: dict[Node, Terms] = {}

    def is_linear(node: Node) -> bool:
        scaled = node.calls("mul") and any(isinstance(arg, Const) for arg in node.args)
        return scaled or node.calls("add", "sub", "neg")

    for node in walk([index], lambda node: node.args if is_linear(node) else ()):
        if not is_linear(node):
            found[node] = {ONE: int(node.value)} if isinstance(node, Const) else {node: 1}
            continue
        if node.calls("mul"):
            factor, other = node.args if isinstance(node.args[0], Const) else node.args[::-1]
            parts = [(other, found[factor][ONE])]
        else:
            signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[node.function]
            parts = list(zip(node.args, signs, strict=True))
        total = found[node] = {}
        for part, weight in parts:
            for term, multiple in found[part].items():
                total[term] = total.get(term, 0) + weight * multiple
    return {term: multiple for term, multiple in found[index].items() if multiple}


def from_terms(terms: Terms) -> Node:
    total = const(0)
    for term, multiple in sorted(terms.items(), key=lambda item: (item[0] is ONE, item[1] < 0)):
        total = total + multiple * term if multiple > 0 else total - -multiple * term
    return total


def shift_along(axis: str, index: Node) -> Terms | None:
    """`index` minus the position along `axis`, if what is left does not involve that axis."""
    terms = terms_of(index)
    if terms.pop(position(axis), 0) != 1 or any(axis in term.axes for term in terms):
        return None
    return terms
