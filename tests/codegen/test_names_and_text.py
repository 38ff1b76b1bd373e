"""Whatever users call things, and whatever their text holds, the generated package works."""

import inspect

import numpy as np
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose

import generated as ops
import opgen as og

# Names that Python, NumPy, the runtime or a printer uses, and names that are not ASCII.
NAMES = [
    "i", "np", "sum", "float", "int", "repr", "exp", "total", "kernel", "count", "index", "self",
    "range", "len", "tuple", "type", "op", "function", "args", "schedule", "annotations", "Use",
    "where", "v1", "lambda_", "match", "mro", "größe", "λ", "输入",
]  # fmt: skip
X = np.random.default_rng(0).normal(size=(3, 5))


def weighted(names):
    """One operator that takes all of its names from a list."""
    name, x_name, w_name, attr, pair, row, column, hidden, first, second = names

    @og.define(name=name)
    def declaration(op):
        x, w = op.input(x_name, f"*{row} {column}"), op.input(w_name, column, default=1)
        gain, offset = op.attr(attr, 1.0, check=og.gt(0)), op.attr(pair, (0, 1))
        grown = op.output(hidden, og.exp(gain * x), intermediate=True)
        op.output(first, og.sum(grown * w, column) + offset[1])
        op.output(second, op.axis(column) + offset[0])

    return declaration


@pytest.mark.parametrize("start", range(0, len(NAMES), 5))
def test_any_legal_name_works(start):
    """Running kernels is slow, so only some rotations of the names do it."""
    names = (NAMES * 2)[start : start + 10]
    operator = og.compile(weighted(names))
    arguments = dict(zip(names[1:5], [X, X[0], 2.0, (3, 4)], strict=True))
    result, pullback = ops.vjp(operator, **arguments)
    assert result._fields == tuple(names[8:])
    assert_allclose(result[0], np.exp(2 * X) @ X[0] + 4)
    assert_allclose(operator(**arguments)[1], np.arange(5) + 3)
    assert_allclose(pullback(np.ones(3), wrt=[names[2]])[1], np.exp(2 * X).sum(0))


@pytest.mark.parametrize("start", range(len(NAMES)))
def test_any_legal_name_builds_in_any_role(start):
    names = (NAMES * 2)[start : start + 10]
    operator = og.compile(weighted(names))
    assert operator.__name__ == names[0]
    assert list(inspect.signature(operator).parameters) == [*names[1:5], "out"]
    shapes = ops.infer_shape(operator, **{names[1]: ("b", 5), names[3]: 2.0})
    assert shapes == dict(zip(names[7:], [("b", 5), ("b",), (5,)], strict=True))
    # An empty call compiles little, but runs the schedules.
    assert ops.vjp(operator, np.ones((3, 0)))[1](None)[0].shape == (3, 0)


def test_variables_of_a_declaration_may_have_any_name():
    @og.define
    def shadows(op):
        x, gain = op.input("x", "n k"), op.attr("gain", 2.0)
        float, bool = gain * 2, gain > 1
        range = exp = og.exp(x * float)
        k = og.where(bool, exp, 0)
        n = og.sum(k * range, "k")
        kernel = load = n + op.axis("n")
        op.output("out", kernel * load)

    expected = (np.exp(8 * X).sum(1) + np.arange(3)) ** 2
    assert_allclose(og.compile(shadows)(X), expected)


TEXTS = [
    'say "hi"', "it's", '"""', "'''", "back\\slash \\N \\u12 \\", "{0} {x} }{ %s", "{{ 1 + 1 }}",
    "{% raw %} {# note #}", "$a$ | `b` *c* <d> [e](f) &amp;", "```", "naïve 数 \u2028 \x00 \x0c",
    "two\nlines", "# fmt: off", "_np. _scalars.",
]  # fmt: skip


def wordy(text):
    def declaration(op):
        x = op.input("x", doc=f"<{text}>")
        mode = op.attr("mode", text, check=og.one_of(text, "other"), doc=f"<{text}>")
        op.require(x.rank < 2, text)
        op.output("out", og.where(mode == text, x, -x), doc=f"<{text}>")

    declaration.__doc__ = f"<{text}>"
    return og.define(declaration, name="wordy")


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text(text):
    operator = og.compile(wordy(text))
    assert (operator(2.0), operator(2.0, mode=text), operator(2.0, mode="other")) == (2, 2, -2)
    schema = ops.schema(operator)
    assert (schema.doc, schema.inputs[0].doc, schema.attrs[0].default) == (*[f"<{text}>"] * 2, text)
    assert inspect.getdoc(operator).startswith(f"<{text}>")
    with pytest.raises(ValueError, match="wordy") as caught:
        operator(X)
    assert str(caught.value).startswith(f"wordy: {text}, but x has the shape (3, 5)")


def test_text_survives_the_formatter_and_the_reference_page(project):
    project.write(
        "defs/wordy.py",
        f"import opgen as og\n{inspect.getsource(wordy)}".replace('"wordy"', "f'wordy{number}'")
        + f"for number, text in enumerate({TEXTS!r}):\n    wordy(text)\n",
    )
    project.build()
    project.python(f"""
        import inspect
        import generated as ops
        for number, text in enumerate({TEXTS!r}):
            operator = getattr(ops, f"wordy{{number}}")
            assert inspect.getdoc(operator).startswith(f"<{{text}}>"), operator.__doc__
            assert inspect.signature(operator).parameters["mode"].default == text
    """)

    page = (project.package / "README.md").read_text("utf-8")
    tokens = MarkdownIt("commonmark").enable("table").parse(page)
    inlines = [token.children for token in tokens if token.children]
    shown = ["".join(part.content for part in parts if part.type == "text") for parts in inlines]
    for text in TEXTS:
        words = " ".join(f"<{text}>".split()).replace("\x00", "\ufffd")
        assert shown.count(words) == 3  # the summary, and the cells of the input and the output
    assert [token.info for token in tokens if token.type == "fence"] == ["python", "math"] * len(
        TEXTS
    )
