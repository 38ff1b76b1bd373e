"""The commands beside `build`, and how all of them find their folders."""

import io
import shlex
import shutil
import sys
from math import exp, log1p, tanh

import pytest
from projects import ROOT, finish, manual_block, output_of, scaling

import opgen
from opgen.project import progress

COMMANDS = ["init", "add", "build", "list", "show", "check", "explain", "compile", "cache"]


def test_help_version_and_exit_statuses(project):
    status, out, _ = project.opgen("--help")
    assert status == 0 and all(f"\n    {name} " in out for name in COMMANDS)
    for name in COMMANDS:
        status, out, _ = project.opgen(name, "--help")
        assert status == 0 and out.startswith(f"usage: opgen {name}")
    assert project.opgen("--version") == (0, f"opgen {opgen.__version__}\n", "")
    for wrong in [(), ("frobnicate",), ("show",), ("build", "--fast")]:
        assert project.opgen(*wrong).status == 2
    status, _, err = project.opgen("build")
    assert status == 1 and "there is no folder" in err and "opgen init" in err
    assert not any(project.root.iterdir())


def test_a_closed_pipe_ends_the_command_quietly(project):
    process = project.start_opgen("list", "--defs", ROOT / "defs")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")


def test_the_commands_that_open_the_manual_work(project):
    lines = manual_block("cli.md", "sh").splitlines()
    *commands, (_, _, code) = (shlex.split(line, comments=True) for line in lines)
    for _, *arguments in commands:
        assert project.opgen(*arguments).status == 0
    printed = map(float, project.python(code).strip("[]").split())
    assert list(printed) == pytest.approx([x * tanh(log1p(exp(x))) for x in (-1, 2)])


def test_init_makes_a_working_project_and_overwrites_nothing(project):
    assert project.opgen("init").status == 0
    assert project.value("example(1.5)") == 2
    project.write("defs/example.py", scaling("mine", 2))
    before = project.files(".")
    assert project.opgen("init").status == 0
    assert project.files(".") == before


def test_init_starts_here_even_inside_another_project(project):
    project.write("defs/first.py", scaling("first", 2))
    (project.root / "inner").mkdir()
    assert project.opgen("init", inside="inner").status == 0
    assert (project.root / "inner/generated/_ops/example.py").exists()
    assert not project.package.exists()


def test_init_records_other_folders_but_leaves_an_existing_pyproject(project):
    assert project.opgen("init", "--defs", "my defs", "--out", "src/mypkg/ops").status == 0
    assert project.build().out == "my defs/ -> src/mypkg/ops/: 1 operator, up to date\n"
    settings = project.write("pyproject.toml", "# mine")
    assert 'out = "elsewhere"' in project.opgen("init", "--out", "elsewhere").out
    assert settings.read_text() == "# mine"


def test_add_copies_the_stock_files_that_declare_the_names(project):
    assert project.opgen("add", "mish", "fc", "log_softmax").status == 0
    names = ("mish.py", "fc.py", "softmax.py")
    stock = {name: (ROOT / "defs" / name).read_bytes() for name in names}
    assert stock.items() <= project.files("defs").items()
    status, out, _ = project.opgen("add", "mish")
    assert status == 0 and "Already there" in out


def test_add_brings_the_files_that_a_stock_file_imports(project, monkeypatch):
    project.write("_stock/first.py", "from shared import FACTOR\n" + scaling("first", "FACTOR"))
    project.write("_stock/shared.py", "from deeper import FACTOR")
    project.write("_stock/deeper.py", "FACTOR = 2")
    project.write("_stock/second.py", scaling("second", 3))
    monkeypatch.setattr("opgen.project.starting._OPGEN", project.root)
    assert project.opgen("add", "first").status == 0
    assert set(project.files("defs")) == {"first.py", "shared.py", "deeper.py"}


@pytest.mark.parametrize(
    ("file", "names", "cause"),
    [
        ("mish.py", ["fc", "mish"], "defs/mish.py exists, and differs"),
        ("mine.py", ["fc", "mish"], "declares mish, and so does defs/mine.py"),
        ("mine.py", ["fc", "mihs"], "no stock operator 'mihs'. Did you mean 'mish'?"),
    ],
)
def test_add_copies_all_or_nothing(project, file, names, cause):
    project.write(f"defs/{file}", scaling("mish", 2))
    before = project.files("defs")
    status, _, err = project.opgen("add", *names)
    assert status == 1 and cause in err
    assert project.files("defs") == before


def test_folders_come_from_flags_then_pyproject_from_any_subfolder(project):
    project.write("pyproject.toml", '\ufeff[tool.opgen]\r\ndefs = "decl"\r\nout = "src/mypkg/ops"')
    project.write("decl/first.py", scaling("first", 2))
    project.write("src/mypkg/__init__.py", "")
    assert project.opgen("build", inside="src/mypkg").status == 0
    assert project.value("first(1.0)", "src.mypkg.ops") == 2
    project.build("--out", "other")
    assert project.files("other") == project.files("src/mypkg/ops")


def test_settings_written_on_windows_or_with_a_tilde_name_the_same_folders(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    project.write("pyproject.toml", "[tool.opgen]\ndefs = '~/decl'\nout = 'src\\ops\\'")
    project.write("decl/first.py", scaling("first", 2))
    assert project.build().out.startswith("decl/ -> src/ops/: 1 operator")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[tool.opgen", "is not valid TOML"),
        ('[tool.opgen]\noutput = "x"', "no setting 'output'"),
        ("[tool.opgen]\nout = 3", "tool.opgen.out must name a folder, but is 3"),
        ('[tool.opgen]\nout = "src\\new"', "must name a folder, but is 'src\\new'"),
        ('[tool.opgen]\nout = "defs/out"', "would lie inside the declarations folder"),
        ('[tool.opgen]\nout = "."', "would fill the project's own folder"),
        ('[tool.opgen]\nout = "pyproject.toml"', "is not a folder"),
    ],
)
def test_bad_settings_are_explained(project, settings, cause):
    project.write("defs/first.py", scaling("first", 2))
    project.write("pyproject.toml", settings)
    status, _, err = project.opgen("build")
    assert status == 1 and cause in err


def test_list_and_show_need_no_build(project):
    project.write("defs/cube.py", scaling("cube", 'op.attr("gain", 1.5)'))
    assert project.opgen("list").out == "cube  Multiply by a constant.\n"
    status, out, _ = project.opgen("show", "cube")
    assert status == 0 and out.startswith("cube(x, *, gain=1.5) -> out\nDeclared at defs/cube.py:")
    assert "gain : float, default 1.5" in out and "@kernel" in out
    assert r"\mathrm{x\_grad} = \mathrm{out\_grad} \cdot \mathrm{gain}" in out and "derived" in out
    assert project.opgen("show", "cube_grad").out.startswith("cube_grad(x, out_grad, *, gain=1.5)")
    for wrong in ("cueb", "cube_grad_grad"):
        status, _, err = project.opgen("show", wrong)
        assert status == 1 and f"there is no operator {wrong!r}. Did you mean" in err
    assert not project.package.exists()


def test_check_reports_each_operator_and_fails_on_a_wrong_gradient(project):
    wrong = """
        import opgen as og

        @og.define
        def wrong(op):
            x = op.input("x")
            op.grad(x, op.output("out", x * 2).grad * 3)
    """
    project.write("defs/right.py", scaling("right", 2))
    project.write("defs/wrong.py", wrong)
    status, out, _ = project.opgen("check", "right")
    assert status == 0 and "right" in out and "wrong" not in out
    status, out, _ = project.opgen("check")
    assert status == 1 and "right" in out and "wrong" in out


def test_check_does_not_pass_on_nothing(project):
    (project.root / "defs").mkdir()
    assert project.opgen("check").status == 1


def test_after_compile_a_new_process_needs_no_compiler(project):
    project.opgen("add", "mish")
    compiling = project.start_opgen("compile", "--dtype", "float32", NUMBA_CACHE_DIR=None)
    assert "Compiled 1 operator into generated/__pycache__" in output_of(compiling)
    project.package.rename(project.root / "deployed")
    script = """
        import sys, numpy as np, deployed as ops
        for shape in [(5,), (700, 300)]:
            x = np.ones(shape, np.float32)
            ops.mish(x), ops.vjp(ops.mish, x)[1](x)
        print("numba" in sys.modules)
    """
    assert project.python(script, NUMBA_CACHE_DIR=None) == "False"


def test_after_compile_a_long_call_makes_do_without_its_variant(project):
    project.opgen("add", "softmax")
    output_of(project.start_opgen("compile", "softmax", "--dtype", "float32", NUMBA_CACHE_DIR=None))
    script = """
        import sys, numpy as np, generated as ops
        x = np.ones((2048, 1024), np.float32)
        assert (ops.vjp(ops.softmax, x)[0] == 1 / 1024).all()
        print("numba" in sys.modules)
    """
    assert project.python(script, NUMBA_CACHE_DIR=None) == "False"


def test_compile_fails_when_it_cannot_store_its_work(project):
    project.write("defs/first.py", scaling("first", 2))
    project.build()
    shutil.rmtree(project.package / "__pycache__")
    in_the_way = project.write("generated/__pycache__", "a file")
    status, _, err = finish(project.start_opgen("compile", NUMBA_CACHE_DIR=in_the_way))
    assert status == 1 and "no folder to store kernels in" in err


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_at_once_and_in_a_log_when_slow(monkeypatch, terminal):
    stream, clock = io.StringIO(), iter([0, 0.1, 5, 5, 5.1])
    stream.isatty = lambda: terminal
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(progress, "monotonic", lambda: next(clock))
        assert list(progress.counted("Doing", "abc")) == ["a", "b", "c"]
    shown = [line for line in stream.getvalue().split("\r\x1b[K") if line]
    every = ["Doing 1/3: a", "Doing 2/3: b", "Doing 3/3: c"]
    assert shown == (every if terminal else ["Doing 2/3: b\n"])


def test_compile_for_a_gpu_reports_registers_and_spills(project):
    project.write("defs/double.py", scaling("double", 2))
    status, out, _ = project.opgen("compile", "--target", "cuda", "--arch", "sm_90")
    assert status == 0 and "registers, 0 bytes spilled" in out
