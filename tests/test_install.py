"""opgen as users get it: from a wheel or a git URL, in a clean environment, outside the checkout.

OPGEN_TEST_PYTHON names another interpreter to try.
"""

import os
import shutil
import sys
import tomllib
import zipfile

import pytest
from projects import ROOT, environment, output_of, start

pytestmark = pytest.mark.installs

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
NOTEBOOK = """
import opgen as og
assert og.compile(og.define(lambda op: op.output("y", -op.input("x")), name="f"))(2.0) == -2
"""


class Installation:
    def __init__(self, folder, project):
        self.programs, self.project = folder / "bin", project
        python = os.environ.get("OPGEN_TEST_PYTHON", sys.executable)
        output_of(start(python, "-m", "venv", "--without-pip", folder))

    def pip(self, *arguments):
        pip = (sys.executable, "-m", "pip", "--python", self.programs / "python")
        return output_of(start(*pip, *arguments, cwd=self.project.root, env=environment()))

    def run(self, program, *arguments):
        env = environment(NUMBA_CACHE_DIR=None)
        return output_of(start(self.programs / program, *arguments, cwd=self.project.root, env=env))

    def do_the_whole_job(self):
        self.run("opgen", "init")
        self.run("opgen", "add", "mish", "fc")
        assert "3 operators" in self.run("opgen", "build")
        assert "@kernel" in self.run("opgen", "show", "mish")
        assert "example" in self.run("opgen", "check", "example")
        self.run("python", "-c", NOTEBOOK)
        # The checkout's black is another version, and must find nothing stale.
        assert self.project.opgen("build", "--check").status == 0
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
    clean = Installation(tmp_path / "environment", project)
    clean.pip("wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.split("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"opgen"}
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    clean.pip("install", "--no-compile", wheel, *(need.replace(">=", "==") for need in needs))
    clean.do_the_whole_job()


def test_from_a_git_url_with_the_newest_dependencies(repository, project, tmp_path):
    clean = Installation(tmp_path / "environment", project)
    clean.pip("install", "--no-compile", f"git+{repository.as_uri()}")
    clean.do_the_whole_job()
