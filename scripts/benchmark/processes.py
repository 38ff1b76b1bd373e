"""The sections that time whole processes. They work on copies of the project."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .case import Case, Job
from .options import ROOT, Options
from .results import BOTH, FORWARD, Row
from .sides import gradient_arguments, package_of

_FIRST_CALL = """
import numpy, generated
generated.{operator}(*[numpy.load(f"{{n}}.npy") for n in range({count})], **{attrs!r})
"""
_FIRST_GRADIENT = """
import numpy, generated
arrays = [numpy.load(f"{{n}}.npy") for n in range({count})]
out, pullback = generated.vjp(generated.{operator}, *arrays, **{attrs!r})
pullback(numpy.ones_like(out[0] if isinstance(out, tuple) else out), *{others}, wrt={wrt})
"""


def _copy(folder: str, project: Path) -> None:
    shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__"))


def _python(project: Path, *arguments: str) -> float:
    """Seconds for a process with the allocator and thread settings that a user has."""
    tuned = ("MALLOC_", "OMP_", "MKL_", "OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(tuned)}
    environment |= {"NUMBA_CACHE_DIR": str(project / "cache"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    start = time.perf_counter()
    subprocess.run(command, cwd=project, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def startup(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    for case in options.chosen(cases):
        job = Job.of(case, 2**20)
        code = _FIRST_CALL.format(operator=case.operator, count=len(job.arrays), attrs=case.attrs)
        with tempfile.TemporaryDirectory() as folder:
            project = Path(folder)
            _copy("generated", project)
            for number, array in enumerate(job.arrays):
                np.save(project / f"{number}.npy", array)
            cold = _python(project, "-c", code)
            cached = min(_python(project, "-c", code) for _ in range(options.rounds))
        values = {"cold": cold, "cached": cached}
        yield Row(section, case.name, FORWARD, options.threads, values, job.shape)


def first_gradient(section: str, options: Options, cases: Sequence[Case]) -> Iterator[Row]:
    """A process that makes one call and its backward pass, with no kernel in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        shutil.copytree(ROOT / "examples" / "gallery", project / "defs")
        _python(project, "-m", "opgen", "build")
        for case in options.chosen(cases):
            job = Job.of(case, 2**20)
            wrt, others = gradient_arguments(job, package_of(case))
            code = (_FIRST_GRADIENT if case.differentiable else _FIRST_CALL).format(
                operator=case.operator,
                count=len(job.arrays),
                attrs=case.attrs,
                others=others,
                wrt=wrt,
            )
            for number, array in enumerate(job.arrays):
                np.save(project / f"{number}.npy", array)
            values = {"cold": _python(project, "-c", code)}
            shutil.rmtree(project / "cache")
            yield Row(section, case.name, BOTH, options.threads, values, job.shape)


def rebuild(section: str, options: Options) -> Iterator[Row]:
    """Change the default of an attr, and build the whole library."""
    for operator, default in [("mish", "20.0"), ("soft_dtw", "1.0")]:
        if not options.wants(operator):
            continue
        with tempfile.TemporaryDirectory() as folder:
            project = Path(folder)
            _copy("defs", project)
            _copy("generated", project)
            _python(project, "-m", "opgen", "build")
            file = project / "defs" / f"{operator}.py"
            source, times = file.read_text("utf-8"), []
            for edit in range(1, options.rounds + 1):
                edited = f"{default}{edit}1"  # a final zero would not be printed
                file.write_text(source.replace(default, edited, 1), "utf-8")
                times.append(_python(project, "-m", "opgen", "build"))
                if edited not in (project / "generated/_ops" / file.name).read_text("utf-8"):
                    raise RuntimeError(f"the edit of {file.name} did not reach the package")
        yield Row(section, operator, "build", options.threads, {"build": min(times)})
