"""opgen as users get it: from a wheel or a git URL, in a clean environment of its own."""

import shutil
import sys
import tomllib
import zipfile

import pytest
import sample_calls
from projects import ROOT, environment, finish, output_of, platform_python, start

pytestmark = pytest.mark.slow

USE = """
import numpy as np, generated as ops
rng = np.random.default_rng(0)
x, w = rng.standard_normal((600, 8), np.float32), rng.standard_normal((8, 500), np.float32)
z = ops.fc(x, w)
y, pullback = ops.vjp(ops.mish, z)
t = np.tanh(np.logaddexp(0, z))
np.testing.assert_allclose(z, x @ w, atol=1e-4)
np.testing.assert_allclose(y, z * t, atol=1e-5)
slope = t + z * (1 - t * t) / (1 + np.exp(-z))
np.testing.assert_allclose(pullback(np.ones_like(y)).x_grad, slope, atol=1e-4)
assert ops.example(1.5) == 2
"""


# A free-threaded Python really runs these side by side, unless some import turns the GIL back on.
AT_ONCE = """
import sys, sysconfig, numpy as np, generated as ops
from concurrent.futures import ThreadPoolExecutor

def work(seed):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        x = rng.standard_normal((rng.choice([2, 3, 5, 300]), 515), np.float32)
        y, pullback = ops.vjp(ops.multiply, x, x[0])
        assert (y == x * x[0]).all() and (pullback(x).x_grad == y).all()

list(ThreadPoolExecutor(8).map(work, range(8)))
assert not (sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled())
"""


def interpreter(version):
    """The path of a Python on PATH. pyenv's shims answer only for the version that is chosen."""
    if version.startswith("3.14"):
        return platform_python(version)
    if shutil.which(program := f"python{version}"):
        where = "import sys; print(sys.executable)"
        found = finish(start(program, "-c", where, env=environment(PYENV_VERSION=version)))
        if found.status == 0:
            return found.out.strip()
    pytest.skip(f"{program} is not installed")


class Installation:
    def __init__(self, python, folder, project):
        self.folder, self.project = folder, project
        output_of(start(python, "-m", "venv", folder))

    def pip(self, *arguments):
        pip = (
            self.folder / "bin/python",
            "-m",
            "pip",
        )  # an older one misses free-threaded wheels
        return output_of(start(*pip, *arguments, cwd=self.project.root, env=environment()))

    def run(self, program, *arguments):
        env = environment(self.project.root, NUMBA_CACHE_DIR=None)
        command = (self.folder / "bin" / program, *arguments)
        return output_of(start(*command, cwd=self.project.root, env=env))

    def do_the_whole_job(self):
        self.run("opgen", "init")
        self.run("opgen", "add", "fc", *sample_calls.STOCK)
        assert "written" in self.run("opgen", "build")
        assert "@kernel" in self.run("opgen", "show", "mish")
        assert "example" in self.run("opgen", "check", "example")
        # Other versions of Python, NumPy and black generate the same, in both directions.
        assert self.project.opgen("build", "--check").status == 0
        self.run("opgen", "build", "--check", "--defs", ROOT / "defs", "--out", ROOT / "generated")
        self.run("python", sample_calls.__file__, self.folder)
        sample_calls.assert_ours_agree_with(self.folder)
        self.run("python", "-c", AT_ONCE)
        self.pip("uninstall", "--yes", "opgen", "jinja2", "black", "filelock")
        self.run("python", "-c", USE)


@pytest.fixture
def repository(tmp_path):
    """The working tree as a fresh git repository, so that uncommitted edits are tested too."""
    copy = tmp_path / "repository"
    for folder in ("opgen", "defs", "generated"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (ROOT / "pyproject.toml", *ROOT.glob("README*"), *ROOT.glob("LICENSE*")):
        shutil.copy(file, copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy"]):
        output_of(start("git", *author, *command, cwd=copy))
    return copy


def test_from_a_wheel_with_the_oldest_dependencies(repository, project, tmp_path):
    # NumPy's lower bound has no wheel for Python 3.13.
    python = sys.executable if sys.version_info < (3, 13) else interpreter("3.11")
    clean = Installation(python, tmp_path / "environment", project)
    clean.pip("wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.split("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"opgen"}
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    clean.pip("install", "--no-compile", wheel, *(need.replace(">=", "==") for need in needs))
    clean.do_the_whole_job()
    # A user's type checker, in an environment that has none of the frameworks.
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable")
    output_of(
        start(
            *mypy, clean.folder / "bin/python", project.package, cwd=project.root, env=environment()
        )
    )


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.14t"])
def test_from_a_git_url_with_the_newest_dependencies(version, repository, project, tmp_path):
    clean = Installation(interpreter(version), tmp_path / "environment", project)
    clean.pip("install", "--no-compile", f"git+{repository.as_uri()}")
    clean.do_the_whole_job()
