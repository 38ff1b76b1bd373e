"""Names for the temporaries that a declaration gave none."""

from __future__ import annotations

from itertools import islice

from opgen.ir.build import Reduce
from opgen.ir.nodes import Names, Node, TensorRef, walk
from opgen.rewrite.contractions import is_contraction

_NOUNS = {
    "add": "sum", "sub": "difference", "mul": "product", "div": "ratio", "where": "choice",
    "gather": "lookup", "recur": "recurrence", "swept": "recurrence",
}  # fmt: skip


def title_of(node: Node, names: Names) -> str:
    """The declaration's name, or else what the node does to the first named values in it."""

    def name_of(each: Node) -> str:
        if isinstance(each, TensorRef):
            return each.name.lstrip("_")
        return "" if each.uniform else names.get(each, "")

    while node.calls("where") and node.args[0].uniform and not name_of(node):
        node = node.args[2] if node.args[1].uniform else node.args[1]
    if name_of(node):
        return name_of(node)
    action = node.combiner.name if isinstance(node, Reduce) else node.function or node.kind
    if isinstance(node, Reduce) and node.dtype is bool:
        action = "any" if action == "max" else "all"
    noun = "product" if is_contraction(node) else _NOUNS.get(action, action)
    below = walk([node], lambda each: () if name_of(each) else each.args)
    subjects = "_and_".join(islice(filter(None, map(name_of, below)), 2))
    return f"{noun}_of_{subjects}" if subjects else noun
