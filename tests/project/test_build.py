"""`opgen build`: what it writes, what it leaves alone, and what survives its failure."""

import codecs
import errno
import os
import signal
import sys
from pathlib import Path

import black
import pytest
from projects import ROOT, Project, environment, finish, output_of, scaling, start

from opgen.codegen import render
from opgen.project import loading, memo


@pytest.fixture
def built(project):
    project.write("defs/first.py", scaling("first", 2))
    project.write("defs/second.py", scaling("second", 3))
    project.build()
    return project


def stamps(project):
    return {path: (project.package / path).stat().st_mtime_ns for path in project.files()}


def test_a_new_operator_is_declared_built_and_called_in_an_empty_folder(project):
    declaration = '''
        import opgen as og

        @og.define
        def snake(op: og.Op) -> None:
            """Periodic activation."""
            x, alpha = op.input("x"), op.input("alpha")
            op.output("out", x + og.sin(alpha * x) ** 2 / alpha)
    '''
    project.write("defs/snake.py", declaration)
    assert "defs/ -> generated/: 1 operator" in output_of(project.start_opgen("build"))
    project.python("""
        import numpy as np, generated as ops
        x, alpha = np.linspace(-3, 3, 24).reshape(6, 4), np.arange(1.0, 5.0)
        y, pullback = ops.vjp(ops.snake, x, alpha)
        np.testing.assert_allclose(y, x + np.sin(alpha * x) ** 2 / alpha)
        np.testing.assert_allclose(pullback(x).x_grad, x * (1 + np.sin(2 * alpha * x)))
        assert ops.infer_shape(ops.snake, ("batch", 4), (4,)) == {"out": ("batch", 4)}
        assert ops.snake.__doc__.startswith("Periodic activation.")
    """)


def test_the_output_depends_on_neither_the_folder_nor_the_hash_seed(tmp_path):
    results = []
    for seed in (1, 2):
        project = Project(tmp_path / f"copy {seed}")
        project.opgen("add", "fc", "softmax_cross_entropy", "linear_scan")
        output_of(project.start_opgen("build", PYTHONHASHSEED=seed))
        results.append(project.files())
    assert results[0] == results[1]
    assert not any(os.fsencode(tmp_path) in content for content in results[0].values())


def test_only_what_changed_is_rendered_and_written(built, monkeypatch):
    before, rendered, original = stamps(built), [], render.render_operator
    monkeypatch.setattr(
        render, "render_operator", lambda op, cuda: rendered.append(op.name) or original(op, cuda)
    )
    assert "up to date" in built.build().out
    assert (stamps(built), rendered) == (before, [])

    built.write("defs/second.py", scaling("second", 2))
    built.build()
    changed = {path for path, stamp in stamps(built).items() if stamp != before[path]}
    assert rendered == ["second"]
    assert "_kernels/second.py" in changed
    assert {path for path in changed if "second" not in path} <= {"README.md", "_manifest.txt"}
    assert built.opgen("build", "--check").status == 0


def test_a_change_outside_the_declaration_file_is_noticed(project):
    reading = 'float(open(__file__ + ".txt").read())'
    project.write("defs/first.py", scaling("first", reading))
    for factor in (2.0, 3.0):
        project.write("defs/first.py.txt", str(factor))
        project.build()
    assert project.value("first(1.0)") == 3


def test_a_change_to_names_and_docs_alone_is_noticed(project):
    text = scaling("first", 2).replace('op.input("x") * 2', "twice + 1")
    text = text.replace("    op.output", '    twice = op.input("x", doc="Old.") * 2\n    op.output')
    for edited in (text, text.replace("twice", "double"), text.replace("Old", "New")):
        project.write("defs/first.py", edited)
        assert "written" in project.build().out
        assert project.opgen("build", "--check").status == 0


def test_stock_operators_have_distinct_fingerprints_that_repeat():
    first, second = (
        [memo.fingerprint(each._operator()) for each in loading.load(ROOT / "defs")]
        for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == len(first)


def test_a_damaged_memo_is_ignored(built):
    file, before = built.package / "__pycache__" / "rendered", built.files()
    file.write_bytes(file.read_bytes().replace(b"Multiply", b"Mu1tiply"))
    built.build()
    assert built.files() == before


def test_a_deleted_operator_loses_its_files_and_the_users_stay(built):
    mine = {"notes.txt": b"mine", "_ops/extra.py": b"x = 1", "_kernels/second_old.py": b"y = 2"}
    for path, content in mine.items():
        built.write(f"generated/{path}", content)
    assert built.value("second(1.0)") == 3
    (built.root / "defs/second.py").unlink()
    built.build()
    assert mine.items() <= built.files().items()
    assert [file.name for file in built.package.rglob("second*")] == ["second_old.py"]
    assert built.python("import generated; print(hasattr(generated, 'second'))") == "False"


def test_a_file_that_the_user_replaced_outlives_its_operator(built):
    file = built.write("generated/_ops/second.py", "# mine now")
    (built.root / "defs/second.py").unlink()
    assert "was edited, so it stays" in built.build().err
    assert file.read_text() == "# mine now"
    assert built.opgen("build", "--check").status == 0


def test_the_users_files_are_never_overwritten(project):
    project.write("defs/first.py", scaling("first", 2))
    project.write("mine/__init__.py", "# mine")
    status, _, err = project.opgen("build", "--out", "mine")
    assert status == 1 and "did not write" in err and "__init__.py" in err
    assert project.files("mine") == {"__init__.py": b"# mine"}


def test_a_mistake_changes_nothing(built):
    before = built.files()
    built.write("defs/first.py", scaling("first", 3))
    built.write("defs/second.py", "def broken(:\n")
    status, _, err = built.opgen("build")
    assert status == 1 and err.startswith("defs/second.py:1: SyntaxError")
    assert built.files() == before


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Disk full"), 1)]
)
def test_a_fault_between_renames_is_undone(built, monkeypatch, fault, status):
    before, replace = built.files(), Path.replace
    built.write("defs/first.py", scaling("first", 3))
    (built.root / "defs/second.py").rename(built.root / "second.txt")
    for survivors in (0, 1, 3):
        turns = iter(range(1000))

        def failing(source, target, turns=turns, survivors=survivors):
            if next(turns) == survivors:
                raise fault
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", failing)
        assert built.opgen("build").status == status
        assert built.files() == before


SIGNALLED_BUILD = """
import itertools, os, pathlib, sys
from opgen import cli

number, survivors = map(int, sys.argv[1:])
turns, replace = itertools.count(), pathlib.Path.replace

def signalling(source, target):
    if next(turns) == survivors:
        os.kill(os.getpid(), number)
    return replace(source, target)

pathlib.Path.replace = signalling
sys.exit(cli.main(["build"]))
"""


@pytest.mark.parametrize(
    ("number", "survivors"), [(signal.SIGTERM, 3), (signal.SIGKILL, 2), (signal.SIGKILL, 6)]
)
def test_a_killed_build_leaves_a_working_package_that_the_next_one_finishes(
    built, number, survivors
):
    built.write("defs/second.py", scaling("second", 2))
    built.write("defs/third.py", scaling("third", 3))
    command = (sys.executable, "-c", SIGNALLED_BUILD, int(number), survivors)
    status, _, err = finish(start(*command, cwd=built.root, env=environment(ROOT)))
    assert status in (-number, 128 + number) and "Traceback" not in err
    built.python("""
        import generated as ops
        assert ops.first(1.0) == 2 and ops.second(1.0) in (2, 3)
        assert "third" not in ops.__all__ or ops.third(1.0) == 3
    """)
    built.build()
    assert built.opgen("build", "--check").status == 0


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda p: p.write("defs/first.py", scaling("first", 3)), "first.py: out of date"),
        (lambda p: p.write("defs/third.py", scaling("third", 3)), "third.py: missing"),
        (lambda p: (p.root / "defs/first.py").unlink(), "first.py: obsolete"),
        (lambda p: p.write("generated/_ops/first.py", "pass"), "first.py: edited by hand"),
        (lambda p: (p.package / "_runtime/locking.py").unlink(), "locking.py: missing"),
    ],
)
def test_check_fails_on_a_stale_package_and_writes_nothing(built, spoil, reason):
    spoil(built)
    before = stamps(built)
    status, _, err = built.opgen("build", "--check")
    assert status == 1 and reason in err
    assert stamps(built) == before
    built.build()
    assert built.opgen("build", "--check").status == 0


def test_check_ignores_the_version_of_black_and_line_ends(built, monkeypatch):
    format_str = black.format_str
    monkeypatch.setattr(
        black, "format_str", lambda text, mode: format_str(text, mode=black.Mode(line_length=50))
    )
    for path, content in built.files().items():
        built.write(f"generated/{path}", content.replace(b"\n", b"\r\n"))
    assert built.opgen("build", "--check").status == 0
    assert "up to date" in built.build().out


def test_the_output_is_formatted_by_black(built):
    mode = black.Mode(target_versions={black.TargetVersion.PY311}, line_length=100)
    for path in ("__init__.py", "torch.py", "_ops/first.py", "_kernels/first.py"):
        text = (built.package / path).read_text("utf-8")
        assert black.format_str(text, mode=mode) == text


def test_a_build_after_edits_gives_the_files_of_a_first_build(built):
    built.write("defs/first.py", scaling("first", 'op.attr("gain", 1.5)'))
    built.write("defs/second.py", scaling("second", 3).replace("by a", "by  a"))
    binding = built.package / "jax.py"
    binding.write_text(binding.read_text().replace("return _call(", "return  _call("))
    built.build()
    built.build("--out", "fresh")
    assert built.files() == built.files("fresh")


def test_a_rebuild_within_the_same_second_is_not_hidden_by_bytecode(built, tmp_path):
    """The bytecode lies where the build cannot see it, and the old source is from the future."""
    kernels = built.package / "_kernels/first.py"
    os.utime(kernels, (soon := kernels.stat().st_mtime + 60, soon))
    size, call = kernels.stat().st_size, "import generated; print(generated.first(1.0))"
    assert built.python(call, PYTHONPYCACHEPREFIX=tmp_path) == "2.0"
    built.write("defs/first.py", scaling("first", 3))
    built.build()
    assert kernels.stat().st_size == size and int(kernels.stat().st_mtime) > int(soon)
    assert built.python(call, PYTHONPYCACHEPREFIX=tmp_path) == "3.0"


def test_two_builds_at_once_take_turns(project):
    waiting = "import sys\nprint('loading', flush=True)\nsys.stdin.readline()\n"
    project.write("defs/first.py", waiting + scaling("first", 2))
    earlier = project.start_opgen("build")
    assert earlier.stdout.readline() == "loading\n"
    project.write("defs/first.py", scaling("first", 3))
    later = project.start_opgen("build")
    assert later.stderr.readline().startswith("Waiting for another build")
    assert "written" in output_of(earlier) and "written" in output_of(later)
    assert project.value("first(1.0)") == 3


@pytest.mark.parametrize(
    "statement",
    [
        "from shared import FACTOR",
        "from .shared import FACTOR",
        "from defs.shared import FACTOR",
        "from . import shared; FACTOR = shared.FACTOR",
        "import nested.more; FACTOR = nested.more.FACTOR",
    ],
)
def test_declarations_import_each_others_helpers(project, statement):
    project.write("defs/shared.py", "FACTOR = 3\n" + scaling("other", 2))
    project.write("defs/nested/more.py", "from ..shared import FACTOR")
    project.write("defs/first.py", f"{statement}\nassert FACTOR == 3\n{scaling('first', 'FACTOR')}")
    status, out, err = project.opgen("list")
    assert status == 0, err
    assert [line.split()[0] for line in out.splitlines()] == ["first", "other"]


def test_a_declaration_file_does_not_shadow_a_library(project):
    project.write("defs/math.py", "import math\n" + scaling("first", "math.sqrt(4)"))
    project.write("defs/numpy.py", "import math, numpy\n" + scaling("second", "numpy.pi * math.e"))
    assert "2 operators" in project.build().out


def test_files_as_editors_save_them_give_the_same_package(built):
    before, clean = built.files(), scaling("first", 2)
    built.write("defs/first.py", codecs.BOM_UTF8 + clean.replace("\n", "\r\n").encode())
    built.write("defs/._first.py", b"\x00\x05\x16\x07")
    built.write("defs/.ipynb_checkpoints/first-checkpoint.py", clean)
    assert built.opgen("build", "--check").status == 0
    built.build()
    assert built.files() == before


def test_names_and_folders_need_not_be_ascii(tmp_path):
    project = Project(tmp_path / "größe 大小")
    project.write("defs/maß einheit.py", scaling("größe", 2))
    output_of(project.start_opgen("build", PYTHONIOENCODING="ascii"))
    assert project.value("größe(1.0)") == 2
