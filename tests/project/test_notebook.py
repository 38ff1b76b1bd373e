"""`og.compile`, on cells that are run as a notebook runs them: from text, with no file."""

import inspect
import pickle
import sys

import pytest
from projects import ROOT, environment, manual_block, output_of, scaling, start

import opgen as og


def run_cell(text, namespace):
    exec(compile(text, "<cell>", "exec"), namespace)
    return og.compile(namespace["scale"])


def test_an_edited_cell_gives_the_new_operator_and_the_old_one_lives_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    first, edited, restored = (run_cell(scaling("scale", n), namespace) for n in (2, 3, 2))
    assert [each(1.0) for each in (first, edited, restored)] == [2, 3, 2]
    assert "x" in inspect.signature(edited).parameters and "Multiply" in edited.__doc__
    assert inspect.getsource(edited).startswith("def scale(")
    assert not any(tmp_path.iterdir())


def test_the_manuals_cell_gives_an_operator_and_a_package_with_the_helpers():
    namespace = {}
    exec(manual_block("cli.md", "python"), namespace)
    ops = namespace["ops"]
    assert (ops.cube(2.0), ops.grad(ops.cube)(2.0)) == (8, 12)


def test_a_declaration_displays_its_formula():
    namespace = {}
    exec(scaling("scale", 3), namespace)
    shown = namespace["scale"]._repr_latex_()
    assert shown.startswith("$$") and shown.endswith("$$") and r"= x \cdot 3" in shown


def test_a_mistake_is_raised_with_its_line():
    with pytest.raises(og.DeclarationError, match="<cell>:7: in scale: NameError"):
        run_cell(scaling("scale", "missing"), {})
    with pytest.raises(TypeError, match=r"decorated with @og\.define"):
        og.compile(lambda op: None)


def test_another_process_unpickles_the_operator_without_the_cell():
    pickled = pickle.dumps(run_cell(scaling("scale", 3), {}))
    code = f"import pickle; print(pickle.loads({pickled!r})(2.0))"
    assert output_of(start(sys.executable, "-c", code, env=environment(ROOT))) == "6.0"
