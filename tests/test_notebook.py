"""`og.compile`, on cells that are run as a notebook runs them: from text, with no file."""

import inspect
import pickle
import sys

import numpy as np
import pytest
from projects import ROOT, environment, output_of, scaling, start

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


def test_a_list_of_declarations_gives_a_package_with_the_helpers():
    namespace = {}
    exec(scaling("double", 2) + scaling("triple", 3), namespace)
    ops = og.compile([namespace["double"], namespace["triple"]])
    gradient = ops.grad(lambda x: ops.triple(ops.double(x)))
    assert gradient(np.array(1.0)) == 6


def test_a_mistake_is_raised_with_its_line():
    with pytest.raises(og.DeclarationError, match="<cell>:7: in scale: NameError"):
        run_cell(scaling("scale", "missing"), {})
    with pytest.raises(TypeError, match=r"decorated with @og\.define"):
        og.compile(lambda op: None)


def test_another_process_unpickles_the_operator_without_the_cell():
    pickled = pickle.dumps(run_cell(scaling("scale", 3), {}))
    code = f"import pickle; print(pickle.loads({pickled!r})(2.0))"
    assert output_of(start(sys.executable, "-c", code, env=environment(ROOT))) == "6.0"
