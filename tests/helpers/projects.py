"""A user's project in a scratch folder, and the commands and processes that run in it."""

import contextlib
import io
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from opgen import cli

ROOT = Path(__file__).parents[2]
PATIENCE = 240  # seconds; only a hang takes this long


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def scaling(name, factor):
    """The text of a small declaration. Equal factors share their compiled kernels."""
    return (
        "import opgen as og\n\n\n@og.define\n"
        f"def {name}(op):\n"
        f'    """Multiply by a constant."""\n'
        f'    op.output("out", op.input("x") * {factor})\n'
    )


def manual_block(page, language):
    """The first block of code in this language on a page of the docs."""
    return (ROOT / "docs" / page).read_text("utf-8").split(f"```{language}\n")[1].split("```")[0]


def environment(*import_paths, **variables):
    """Ours, with nothing importable from the checkout unless named. None removes a variable."""
    merged = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, import_paths))} | variables
    merged.pop("PYTHONDONTWRITEBYTECODE", None)
    return {name: str(value) for name, value in merged.items() if value is not None}


def start(*command, cwd=None, env=None, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=env, encoding="utf-8", **pipes | options
    )


def finish(process, patience=PATIENCE):
    try:
        out, err = process.communicate(timeout=patience)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)


def output_of(process, patience=PATIENCE):
    status, out, err = finish(process, patience)
    assert status == 0, f"exit status {status}\n{out}\n{err}"
    return out.strip()


def platform_python(name):
    if not (python := ROOT / "build" / "platforms" / name / "python").exists():
        pytest.skip(f"run scripts/platform {name} first")
    return python


class Project:
    def __init__(self, root):
        self.root, self.package = root, root / "generated"
        root.mkdir(parents=True, exist_ok=True)

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return file

    def opgen(self, *arguments, inside="."):
        """Run the command in this process, which spares the imports."""
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root / inside),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                status = cli.main(arguments)
            except SystemExit as stop:
                status = stop.code
        return Outcome(status, out.getvalue(), err.getvalue())

    def build(self, *arguments):
        outcome = self.opgen("build", *arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    def start_opgen(self, *arguments, **variables):
        env = environment(ROOT, **variables)
        return start(sys.executable, "-m", "opgen", *arguments, cwd=self.root, env=env)

    def start_python(self, code, **variables):
        code = textwrap.dedent(code)
        return start(sys.executable, "-c", code, cwd=self.root, env=environment(**variables))

    def python(self, code, **variables):
        return output_of(self.start_python(code, **variables))

    def value(self, call, package="generated"):
        """What a call such as `double(3.0)` gives in a new process."""
        return float(self.python(f"import {package} as ops; print(ops.{call})"))

    def files(self, folder="generated"):
        """The content of each file, caches aside."""
        top = self.root / folder
        found = (file for file in top.rglob("*") if "__pycache__" not in file.parts)
        return {f.relative_to(top).as_posix(): f.read_bytes() for f in found if f.is_file()}
