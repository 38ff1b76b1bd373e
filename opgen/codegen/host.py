"""Print the formulas of attrs and shapes, which Python evaluates once for each signature."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from opgen.codegen.expressions import LONGEST_INLINE, Expression, Namer, applied, choice, number
from opgen.codegen.literals import literal
from opgen.ir.functions import FUNCTIONS
from opgen.ir.nodes import AttrRef, Const, Names, Node, Query, walk
from opgen.ir.operator import Operator

_LOGIC = {"and": "{0} and {1}", "or": "{0} or {1}", "not": "not {0}"}
# NumPy's integers would wrap, and a size that is too large must be seen as such.
_ON_INTEGERS = {
    "floor_divide": "_shapes.quotient({0}, {1})",
    "remainder": "_shapes.remainder({0}, {1})",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "relu": "max({0}, 0)",
    "clip": "min(max({0}, {1}), {2})",
    "abs": "abs({0})",
    "sign": "int(_np.sign({0}))",
    "to_int": "int(_scalars.to_int({0}))",
}
_BUILT_IN = ("abs", "bool", "float", "int", "max", "min")


class Host:
    """The body of a function of `_shapes` and the attrs. Helper variables join `lines`.

    The conditions among the `repeated` nodes get a variable too.
    """

    def __init__(self, op: Operator, names: Names, repeated: Collection[Node] = ()) -> None:
        self.lines: list[str] = []
        self.asked: list[Node] = []
        self._repeated = repeated
        self._names, self._namer = names, Namer(_BUILT_IN)
        self._attrs = {attr.name: self._namer.fresh(attr.name) for attr in op.attrs}
        self._known: dict[Node, Expression] = {}

    @property
    def parameters(self) -> list[str]:
        return list(self._attrs.values())

    @property
    def repeated(self) -> set[Node]:
        """What it has printed more than once."""
        uses = Counter([*self.asked, *(arg for node in self._known for arg in node.args)])
        return {node for node, count in uses.items() if count > 1}

    def text(self, root: Node) -> str:
        self.asked.append(root)
        return self.expression(root)

    def expression(self, root: Node) -> str:
        """As `text`, but it does not count as `asked`."""
        for node in walk([root], lambda each: () if each in self._known else each.args):
            if node not in self._known:
                self._known[node] = self._named(node) if node.args else self._leaf(node)
        return self._known[root].text

    def _leaf(self, node: Node) -> Expression:
        if isinstance(node, Const):
            return number(literal(node.value))
        assert isinstance(node, Query)
        if isinstance(node, AttrRef):
            name, item = node.name, node.item
            return Expression(self._attrs[name] + ("" if item is None else f"[{item}]"))
        question = f"{'_plan' if node.kind == 'wanted' else '_shapes'}.{node.kind}({node.name!r})"
        if node.dtype is bool:
            return self._assigned(f"{node.name}_{node.kind}", question)
        return Expression(question)

    def _named(self, node: Node) -> Expression:
        operands = [self._known[arg] for arg in node.args]
        form = _LOGIC.get(node.function, FUNCTIONS[node.function].numpy)
        form = form.replace("np.", "_np.").replace("scalars.", "_scalars.")
        form = _ON_INTEGERS.get(node.function, form) if node.dtype is int else form
        expression = choice(*operands) if node.calls("where") else applied(form, operands)
        if node in self._repeated and node.calls("and", "or"):
            return self._assigned(self._names.get(node, "needed"), expression.text)
        if node not in self._names and len(expression.text) <= 2 * LONGEST_INLINE:
            return expression
        return self._assigned(self._names.get(node), expression.text)

    def _assigned(self, wish: str | None, text: str) -> Expression:
        name = self._namer.fresh(wish)
        self.lines.append(f"{name} = {text}")
        return Expression(name)


def host_imports(lines: Iterable[str]) -> dict[str, bool]:
    """Which of the modules that these formulas may use they mention."""
    text = "\n".join(lines)
    return {"uses_numpy": "_np." in text, "uses_scalars": "_scalars." in text}
