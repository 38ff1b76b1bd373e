"""Time generated packages against each other on the stock library's rows, in one interleaved run.

Each figure is a package's speed over that of the first. For the package of an earlier commit, run
`git archive COMMIT generated | tar -x -C FOLDER`.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from opgen.precompiling import import_package

from .case import Job
from .cases import AWKWARD, LIBRARY
from .cli import CORES, KEEP_MEMORY
from .options import Options
from .results import BOTH, FORWARD
from .sides import opgen_side
from .speed import passes
from .timing import race


def _speeds(
    packages: Sequence[ModuleType], job: Job, rounds: int
) -> Iterator[tuple[str, list[float]]]:
    for mode, incoming in passes(job, Options([], None, [], [FORWARD, BOTH], 1, rounds, Path())):
        calls = {each.__name__: opgen_side(job, incoming, each) for each in packages}
        for threads in sorted({1, len(CORES)}):
            for each in packages:
                each.set_num_threads(threads)
            first, *others = race(calls, rounds).values()
            yield f"{job.case.name}, {mode}, {threads}", [first / each for each in others]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.benchmark.compare", description=__doc__
    )
    parser.add_argument("packages", nargs="+", type=Path)
    parser.add_argument("-o", "--operators", nargs="*", help="default: all")
    parser.add_argument("-r", "--rounds", type=int, default=3, help="turns for each (default: 3)")
    given = parser.parse_args()
    if not KEEP_MEMORY.items() <= os.environ.items():  # glibc reads them as a process starts
        sys.exit(
            subprocess.call(sys.orig_argv, executable=sys.executable, env=os.environ | KEEP_MEMORY)
        )
    packages = [import_package(folder.resolve()) for folder in given.packages]
    groups: dict[str, list[list[float]]] = {}
    for case in [*LIBRARY, *AWKWARD]:
        group = "awkward shapes" if case in AWKWARD else "products" if case.blas else "library"
        if not given.operators or case.operator in given.operators:
            for label, speeds in _speeds(packages, Job.of(case, 2**20), given.rounds):
                groups.setdefault(group, []).append(speeds)
                print(f"{label:<62}", *(f"{each:5.2f}x" for each in speeds), flush=True)
    for group, rows in groups.items():
        means = (f"{statistics.geometric_mean(each):.3f}x" for each in zip(*rows, strict=True))
        print(f"{group}, geometric mean of {len(rows)} rows:", *means)


if __name__ == "__main__":
    main()
