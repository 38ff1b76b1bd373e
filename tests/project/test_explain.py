"""`opgen explain`."""

import pytest

SPREAD = """\
import opgen as og


@og.define
def spread(op):
    x, y = op.input("x", "i"), op.input("y", "j")
    pairs = x * y
    ranked = og.sort(og.sort(pairs, "j"), "i")
    op.output("out", og.sum(ranked * x * y, "i", "j"), "")


@og.define
def logistic_map(op):
    rate, t = op.input("rate", "t"), op.axis("t")
    state = og.recur("t", lambda s: rate * og.sin(s.at(t=t - 1, fill=0.5)))
    op.output("out", state, "t")
"""


def test_it_shows_both_passes_with_their_vectors_tasks_and_temporaries(project):
    assert project.opgen("init").status == project.opgen("add", "fc").status == 0
    status, out, _ = project.opgen("explain", "fc", "256,1024", "1024,512")
    forward, backward = out.split("Backward pass")
    assert status == 0 and "256×1024×512" in forward and "lanes along n" in forward
    assert "tasks of" in backward and "temporary dz: 512.0 KiB" in backward
    assert "fc.py:" not in out


def test_it_names_the_line_of_a_scalar_loop_and_of_a_huge_temporary(project):
    project.write("defs/mine.py", SPREAD)
    out = project.opgen("explain", "logistic_map", "1000000").out
    assert any("mine.py:16:" in line and "stay scalar" in line for line in out.splitlines())
    out = project.opgen("explain", "spread", "4000", "4000").out
    assert any("mine.py:7:" in line and "2000 times the size" in line for line in out.splitlines())


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["spread", "4,4", "4"], "x"), (["spread", "4"], "y"), (["spread", "4", "four"], "four")],
)
def test_a_wrong_shape_is_named(project, words, cause):
    project.write("defs/mine.py", SPREAD)
    status, _, err = project.opgen("explain", *words)
    assert status == 1 and cause in err
