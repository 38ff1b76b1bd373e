"""A mistake in a declaration gives the file, the line, the cause and the fix."""

import math
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import opgen as og
from opgen.errors import BuildError
from opgen.project import loading

PREAMBLE = """\
import math
import numpy as np
import opgen as og

@og.define
def faulty(op):
    x, w = op.input("x", "n k"), op.input("w", "k")
    ids = op.input("ids", "n", dtype=int)
    alpha, mode, pair = op.attr("alpha", 1.0), op.attr("mode", "a"), op.attr("pair", (1, 1))
    k = op.axis("k")
"""
ENDING = '    op.output("last", x)\n'

# The line at fault is the first, or the one marked "#!". Then words of the cause, and of the fix.
# fmt: off
MISTAKES = [
    # Python's own control flow and functions
    ("if x > 0: x = -x", "cannot be used in `if`", "og.where(condition, then, otherwise)"),
    ("if mode == 'a or b': x = -x  # and more", "in `if`", "og.where"),
    ("y = x if alpha > 0 else -x", "in `if`", "og.where"),
    ("while x > 1: x = x / 2", "in `while`", "og.where"),
    ("y = (x > 0) and (x < 1)", "in `and`", "&, | and ~"),
    ("y = not x > 0", "in `not`", "&, | and ~"),
    ("y = max(x, 0)", "Python's `max`", "og.maximum(a, b)"),
    ("y = min(0, x)", "Python's `min`", "og.minimum(a, b)"),
    ("assert alpha > 0", "in `assert`", "op.require"),
    ("y = og.where(0 < x < 1, x, 0)", "neither true nor false", "(a < b) & (b < c)"),
    ("y = mode in ('a', 'b')", "neither true nor false", "`in`"),
    ("y = x > 0 & x < 1", "take conditions", "parentheses"),
    ("y = x ^ 2", "take conditions", "a ** b"),
    ("y = sum(x)", "indexed or iterated", "og.sum(x, axis)"),
    ("y = x[0]", "indexed or iterated", "x.at(axis=index)"),
    ("x[x < 0] = 0", "changed in place", "og.where"),
    ("y = x @ w", "no `@`", "og.sum(a * b, axis)"),
    ("for _ in range(op.size('k')): pass", "not a Python integer", "op.axis(name, size=v)"),
    ("y = float(alpha)", "not a Python number", "og.cast(v, float)"),
    ("y = round(x)", "`round`", "og.round"),
    ("y = {'a': x}[mode]", "KeyError", "has no value yet"),
    # Habits from other libraries
    ("y = math.exp(x)", "math.exp cannot take a formula", "og.exp"),
    ("y = math.floor(x)", "math.floor cannot take a formula", "og.floor"),
    ("y = np.exp(x)", "np.exp cannot take a formula", "og.exp"),
    ("y = np.abs(x)", "cannot take a formula", "og.abs"),
    ("y = np.where(x > 0, x, 0)", "np.where cannot take", "og.where"),
    ("y = np.sum(x, axis=1)", "np.sum cannot take", "og.sum(x, axis)"),
    ("y = np.sinc(x)", "np.sinc cannot take", "dir(og)"),
    ("y = np.asarray(x)", "cannot become an array", "dir(og)"),
    ("y = x * np.ones(3)", "ndarray", "op.input"),
    ("y = x.sum()", "no attribute 'sum'", "og.sum(x, axis)"),
    ("y = x.shape", "no attribute 'shape'", "op.size(axis)"),
    ("y = w.T", "no attribute 'T'", "by axis name"),
    ("y = (x + 1).rank", "no attribute 'rank'", "op.input"),
    ("y = og.sum(x, axis=-1)", "keyword argument 'axis'", 'og.sum(x, "k")'),
    ("y = og.sum(x)", "must name its axes", 'og.sum(x, "k")'),
    ("y = og.mean(x, -1)", "must name its axes", 'og.sum(x, "k")'),
    ("y = og.max(x, 0)", "og.max is a reduction", "og.maximum(a, b)"),
    ("y = og.clip(x, min=0)", "keyword argument 'min'", "by position"),
    ("y = og.clip(x, 0, None)", "cannot hold None", ".given"),
    ("y = og.where(x > 0, x)", "takes 3 operands, not 2", "og.where(condition, then, otherwise)"),
    ("y = og.clip(x, 0)", "takes 3 operands, not 2", "og.clip(x, low, high)"),
    ("y = og.sum(x, ('n', 'k'))", "one by one", 'og.sum(x, "n", "k")'),
    ("y = og.sinc(x)", "no attribute 'sinc'", "Write it with opgen's own functions"),
    ("y = og.arctanh(x)", "no attribute 'arctanh'", "Use og.atanh."),
    ("y = np.arcsin(x)", "np.arcsin cannot take a formula", "Use og.asin."),
    ("y = math.atan2(x, 1)", "math.atan2 cannot take a formula", "Use og.atan2."),
    ("y = og.atan2(x)", "takes 2 operands, not 1", "og.atan2(y, x)"),
    ("y = op.integers(2.5, like=x)", "high must be int, not float", "og.cast(v, int)"),
    ("y = op.integers(0, like=x)", "no integer in [0, 0)", "1 or more"),
    ("y = og.sigmod(x)", "no attribute 'sigmod'", "Did you mean og.sigmoid?"),
    ("y = og.pi * x", "no attribute 'pi'", "math.pi"),
    ("y = og.pow(x, 2)", "no attribute 'pow'", "og.power"),
    ("y = og.size('k')", "no attribute 'size'", "op.size"),
    ("y = op.exp(x)", "no attribute 'exp'", "og.exp"),
    ("y = op.inputs('y')", "no attribute 'inputs'", "op.input,"),
    ("y = og.cast(x, np.int32)", "cannot cast", "int, float or bool"),
    ("y = og.sum(x, n)", "name 'n' is not defined", "in quotes"),
    ("y = 1 / 0", "ZeroDivisionError", "ordinary Python"),
    # Axes and patterns
    ("y = og.sum(x, 'j')", "unknown axis 'j': the axes of this formula are k, n", "pattern"),
    ("y = og.sum(w, 'n')", "unknown axis 'n'", "pattern"),
    ("y = og.sum(op.input('y'), 'k')", "without a pattern", '"*rest k"'),
    ("y = x.at(j=0)", "unknown axis 'j'", "pattern"),
    ("y = op.axis('j')", "unknown axis 'j'", 'op.axis("j", size=...)'),
    ("y = op.size(x)", "does not name an axis", "as a string"),
    ("op.output('out', x, 'n')", "the axis 'k' is left over", 'og.sum(..., "k")'),
    ("op.output('out', x, 'n k j')", "unknown axis 'j'", "op.axis"),
    ("op.output('out', x, ('n k', 'k n'))", "one shape", "og.where"),
    ("op.output('out', x * op.input('y'), 'n k')", "an input that has none", "every input"),
    ("op.output('out', x * op.input('y', 'j'))", "needs a pattern", "after the formula"),
    ("op.input('y', '*a *b')", "cannot resolve y's pattern '*a *b'", "op.locate"),
    ("op.input('y', '(a b)')", "how to split a dimension", "op.axis(name, size=...)"),
    ("op.input('y', 'n, k')", "cannot read the pattern", "spaces between"),
    ("op.input('y', '... k')", "'...' is not a dimension", "*run"),
    ("op.input('y', (3, 4))", "is not a pattern", '"n 3"'),
    ("op.input('y', 'n n')", "same axis twice", "two names"),
    ("op.input('y', '3 3')", "same axis twice", "give one its size"),
    ("op.output('out', op.input('y', 'n 3'), 'n')", "the axis '3' is left over", "og.sum"),
    ("op.output('out', w, og.where(alpha > 0, 'n k', 'k'))", "only some of the patterns", "in all"),
    ("op.input('y', 'fill')", "reserved for a keyword of .at", "another name"),
    ("op.input('y', 'k', dtype=int, default=0.5)", "holds ints, but its default is 0.5", "agree"),
    ("op.input('y', '*k')", "a run in one pattern", "*k in both"),
    ("op.input('y', shape='n')", "keyword argument 'shape'", "op.input(name, pattern=None, *"),
    ("op.input('y', dtype=np.dtype(float))", "y cannot be", "dtype=float"),
    ("op.input('y', 'k', default=0)\nop.input('z', 'k')  #!", "follows the optional", "last"),
    ("op.locate('j', at=0)", "unknown axis 'j'", "axis of an input"),
    ("op.locate('k', at=0)", "has no effect", '"*pre k *post"'),
    ("op.locate('k')", "either at= or dims=", "one of them"),
    ("op.locate('k', at=alpha)", "must be int, not float", "//"),
    ("op.locate('k', dims=0)", "dims= places a run", "at="),
    ("op.locate('k', dims=(0, 1))", "og.Axes", "op.attr"),
    ("op.locate('k', at=0)\nop.locate('k', at=1)  #!", "already located", "og.where"),
    ("op.axis('j', size=op.size('k') / 2)", "must be int, not float", "//"),
    ("op.axis('j', size=og.max(ids, 'n'))", "depends on the data", "attrs, ranks, sizes"),
    ("op.input('y', '*j')\nop.axis('j', size=2)  #!", "j is a run", "op.require"),
    # Lookups and recurrences
    ("y = x.at(k=k / 2)", "must be int, not float", "//"),
    ("y = x.at(0)", "positional argument", "x.at(t=position"),
    ("y = x.at(fill=0)", "names no axis", "x.at(axis=position)"),
    ("y = og.scatter_add(x, 'n')", "no destination", "s=ids"),
    ("y = og.scatter_add(x, 'n', s=ids)", "unknown axis 's'", "op.axis"),
    ("y = og.scatter_add(x, 'n', k=ids)", "already have", "new one"),
    ("y = og.recur('n k', lambda h: h + x)", "reads ahead of itself", "earlier positions"),
    ("y = og.recur('k', lambda h: h.at(k=k - 1, fill=0) + h.at(k=k + 1, fill=0))",
     "reads ahead of itself", "one direction"),
    ("y = og.recur('k', lambda h: h.at(k=k - 1, fill=0) + x)", "has the axis 'n'", "pattern"),
    ("y = og.recur(lambda h: h, 'k')", "takes a pattern, then a function", "og.recur("),
    ("y = og.recur('k', lambda h: None)", "cannot hold None", "Return a value"),
    # Attrs and checkers
    ("op.attr('p', 2.0, check=og.ge(0) & og.lt(1))",
     "the default of p is 2.0, but it must be >= 0 and < 1", "Change the default"),
    ("op.attr('p', 'c', check=og.one_of('a', 'b'))", "must be one of 'a', 'b'", "default"),
    ("op.attr('p', (1, 0), check=og.ge(1))", "the default of p is (1, 0)", "default"),
    ("op.attr('p', 2, check=og.satisfies(lambda v: v % 2 == 1, 'must be odd'))",
     "the default of p is 2, but it must be odd", "default"),
    ("op.attr('p', 1, check=og.ge(1), inference=0)", "inference value of p is 0", "checker"),
    ("op.attr('p', 1, check=lambda v: v > 0)", "not a checker", "og.satisfies"),
    ("op.attr('p', 1, check=og.ge(0) and og.le(2))", "joined with `and`", "& or |"),
    ("op.attr('p', 1, check=og.le(op.size('k')))", "a number or an attr", "op.require"),
    ("op.attr('p', 1, check=og.one_of([1, 2]))", "numbers or strings", "each on its own"),
    ("op.attr('p')", "no usable type", "type="),
    ("op.attr('p', 0.5, type=int)", "p must be an integer, but is 0.5", "agree"),
    ("y = x * mode", "a string is used as a number", "=="),
    ("y = x * pair", "pair is a tuple", "pair[0]"),
    ("y = 2 * pair", "TupleAttr", "Pick an item"),
    ("y = pair[2]", "no item 2", "Count from 0"),
    ("y = pair == (1, 1)", "as a whole", "items"),
    ("y = x * op.attr('p', 0, type=og.Axes)", "no single value", "op.locate"),
    ("op.require(alpha is None, 'no alpha')", "always false", ".given"),
    # Names
    ("op.input('x')", "'x' is already taken, on line 7", "its own name"),
    ("op.output('alpha', x)", "'alpha' is already taken", "its own name"),
    ("op.attr('lambda', 0.5)", "Python keyword", "another name"),
    ("op.input('my input')", "not a Python identifier", "another name"),
    ("op.input('out')", "reserved for the destination", "another name"),
    ("op.attr('wrt', 0)", "reserved", "another name"),
    ("op.input('y_grad')", "end in _grad", "another name"),
    ("op.input('_y')", "underscore", "another name"),
    ("op.input('saved_last')", "reserved for a keyword of the grad op", "another name"),
    ("op.attr('\\u00b5', 0.5)", "would be read by Python as '\u03bc'", "another name"),
    ("op.output(x, 'out')", "has no name", "name first"),
    ("op.output(x)", "missing 1 required", "op.output(name, formula"),
    # Sorting, ranges and several states
    ("y = og.topk(x, 'k', 3)", "name of an axis for its results", "op.axis("),
    ("y = og.sort(x, 'n k')", "one axis", "og.sort(x"),
    ("y = og.sort(x, 'k', descending=x > 0)", "condition on attrs", "op.attr("),
    ("y = og.searchsorted(w, 'k', x, side='up')", '"left" or "right"', "string attr"),
    ("y = og.sum(x, 'n', 'k', stop=ids)", "bound one axis", "others first"),
    ("y = og.sum(x, 'k', stop=k)", "varies along 'k' itself", "second axis"),
    ("y = og.scatter_max(x, 'n')", "no destination", "s=ids"),
    ("y = og.recur(('k', 'k'), lambda h, c: w)", "each of 2 states", "tuple of patterns"),
    ("y = og.recur(('k', 'k'), lambda h, c: (c + w, h))", "reads ahead", "earlier positions"),
    # Operators inside others
    ("y = og.stock.softmax(x)", "needs a signature", "*pre k *post -> "),
    ("y = og.stock.softmax('k -> k', x)", "axis 'n'", "Add it to the signature"),
    ("y = og.stock.softmax('n k', x)", "cannot read the signature", "an arrow"),
    ("y = og.stock.softmax('n k -> n', x)", "rank 2", "each dimension"),
    ("y = og.stock.softmax('n k -> n k', x, axis=pair[0])", "must be a constant", "plain value"),
    ("y = og.stock.dropout(x, p=1.5)", "dropout: p must be", "Change this call"),
    ("y = og.stock.dropout(x, p=w)", "depends on the data", "attrs and sizes"),
    ("y = og.stock.gelu(x, fast=True)", "unexpected keyword", "approximate"),
    ("y = og.stock.embedding('n k, n k -> n k k', x, x)", "ids must be int", "og.cast"),
    # Gradients
    ("op.grad(ids, 1)", "needs a float input", "op.input returned"),
    ("op.grad(x * 2, 1)", "needs a float input", "op.input returned"),
    ("op.grad(x, x.grad)", "no attribute 'grad'", "op.output"),
    ("op.grad(x, op.output('y', x, intermediate=True).grad)", "no gradient comes in", "visible"),
    ("op.grad(x, 1)\nop.grad(x, 2)  #!", "already has a gradient", "Add the two"),
    ("op.output('z', op.output('y', x).grad)", "incoming gradient", "op.grad only"),
]
# fmt: on


def mistakes_in(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")
    with pytest.raises(BuildError) as caught:
        loading.load(folder)
    return [str(problem) for problem in caught.value.problems]


@pytest.mark.parametrize(("code", "cause", "fix"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_mistake_in_a_body(tmp_path, monkeypatch, code, cause, fix):
    monkeypatch.chdir(tmp_path)
    lines = code.splitlines()
    at_fault = next((number for number, line in enumerate(lines) if line.endswith("#!")), 0)
    text = PREAMBLE + textwrap.indent(code, "    ") + "\n" + ENDING

    (message,) = mistakes_in(tmp_path, losses=text)

    heading, source, advice = message.splitlines()
    line = PREAMBLE.count("\n") + 1 + at_fault
    assert heading.startswith(f"losses.py:{line}: in faulty: ")
    assert cause in heading
    assert source == f"    {lines[at_fault]}"
    assert fix in advice


def test_the_preamble_is_sound(tmp_path):
    (tmp_path / "losses.py").write_text(PREAMBLE + ENDING)
    assert [each.name for each in loading.load(tmp_path)] == ["faulty"]


BODY = '\n    op.output("out", op.input("x"))'


@pytest.mark.parametrize(
    ("code", "line", "cause", "fix"),
    [
        ("@og.define\ndef vjp(op):" + BODY, 2, "'vjp' is reserved", "another name"),
        ("@og.define\ndef cuda(op):" + BODY, 2, "'cuda' is reserved", "another name"),
        ("@og.define\ndef f_grad(op):" + BODY, 2, "end in _grad", "another name"),
        ("@og.define(name='class')\ndef f(op):" + BODY, 2, "Python keyword", "another name"),
        ("@og.define(order=3)\ndef f(op):" + BODY, 2, "order=3", "1 or 2"),
        ("@og.define('f')\ndef f(op):" + BODY, 2, "needs a function", 'name="..."'),
        ("@og.define\ndef f(op, x):" + BODY, 2, "one parameter", "op.input"),
        ("@og.define\ndef f(op):\n    return op.input('x')", 2, "no visible output", "op.output"),
        (
            "@og.define\ndef f(op):" + BODY + "\nf(1)",
            5,
            "only another declaration",
            "og.compile(f)",
        ),
        (2 * ("@og.define\ndef f(op):" + BODY + "\n"), 5, "already declared at a.py:2", "Rename"),
        ("def f(op)\n    pass", 2, "SyntaxError", "syntax"),
        ("def f(op):\npass", 3, "IndentationError", "syntax"),
        ("import no_such_module", 2, "No module named 'no_such_module'", "Install"),
        ("del og\n@og.define\ndef f(op):" + BODY, 3, "'og' is not defined", "import opgen as og"),
    ],
)
def test_mistake_around_a_declaration(tmp_path, monkeypatch, code, line, cause, fix):
    monkeypatch.chdir(tmp_path)
    (message,) = mistakes_in(tmp_path, a=f"import opgen as og\n{code}\n")
    heading, _, advice = message.splitlines()
    assert heading.startswith(f"a.py:{line}: ")
    assert cause in heading
    assert fix in advice


def test_a_mistake_in_a_helper_is_shown_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (message,) = mistakes_in(
        tmp_path,
        helpers="def rectify(x):\n    return max(x, 0)\n",
        layer="""
            import opgen as og
            from helpers import rectify

            @og.define
            def layer(op):
                op.output("out", rectify(op.input("x")))
            """,
    )
    assert message.startswith("helpers.py:2: in layer: ")


def test_a_formula_of_another_declaration_is_refused():
    shared = []

    @og.define
    def first(op):
        shared.append(op.attr("gain", 2.0))
        op.output("out", op.input("x") * shared[0])

    @og.define
    def second(op):
        op.output("out", op.input("x") * shared[0])

    with pytest.raises(og.DeclarationError, match="gain, which belongs to another declaration"):
        og.compile(second)


def test_compile_raises_the_mistake_at_the_users_line():
    @og.define
    def wrong(op):
        op.output("out", math.tanh(op.input("x")))

    with pytest.raises(og.DeclarationError, match=r"test_diagnostics.py:\d+: in wrong: math.tanh"):
        og.compile(wrong)


def test_the_command_reports_every_mistake_in_one_run(tmp_path):
    (tmp_path / "defs").mkdir()
    (tmp_path / "defs" / "broken.py").write_text("def f(:\n")
    (tmp_path / "defs" / "losses.py").write_text(
        textwrap.dedent("""\
            import opgen as og

            @og.define
            def huber(op):
                diff, delta = op.input("diff"), op.attr("delta", 1.0)
                if abs(diff) < delta:
                    op.output("out", diff**2 / 2)

            @og.define
            def total(op):
                op.output("out", og.sum(op.input("x", "n k"), "j"))
            """)
    )
    command = [sys.executable, "-m", "opgen", "build", "--defs", "defs"]
    environment = {"PYTHONPATH": str(Path(og.__file__).parents[1])}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "defs/broken.py:1: SyntaxError" in result.stderr
    assert "defs/losses.py:11: in total: unknown axis 'j'" in result.stderr
    assert (
        "defs/losses.py:6: in huber: a formula cannot be used in `if`\n"
        "    if abs(diff) < delta:\n"
        "Use og.where(condition, then, otherwise).\n"
    ) in result.stderr
    assert not (tmp_path / "generated").exists()
