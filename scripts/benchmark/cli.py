"""Time opgen against PyTorch, torch.compile, JAX, NumPy, Numba, Halide and KeOps. Needs Linux."""

from __future__ import annotations

import argparse
import multiprocessing
import os
from pathlib import Path

from .options import ROOT, Options
from .results import BOTH, FORWARD, PEER_SECTIONS, PEERS, Results

CORES = sorted(os.sched_getaffinity(0))
ON_ANY_THREADS = [*PEER_SECTIONS, "chains", "bandwidth", "torch-binding", "in-place", "layouts"]
ON_ONE_THREAD = ["overhead", "growth", "bindings"]
ON_ALL_THREADS = ["scaling", "memory", "gallery-memory", "gallery-startup", "startup", "rebuild"]
SECTIONS = [*ON_ANY_THREADS, *ON_ONE_THREAD, *ON_ALL_THREADS]

# By default glibc maps and unmaps large blocks, by a threshold that moves with what was freed
# last, so that a side's page faults would depend on who ran before it. This keeps all memory.
KEEP_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_ARENA_MAX": "1",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    add = parser.add_argument
    add("operators", nargs="*", help="default: all")
    add("-s", "--sections", nargs="*", choices=SECTIONS, default=SECTIONS, help="default: all")
    add(
        "-p",
        "--peers",
        nargs="*",
        choices=PEERS,
        default=list(PEERS),
        help="default: all. With fewer or none, the others' saved times are shown, and nothing"
        " is saved",
    )
    add("-t", "--threads", choices=["one", "all"], help="default: both")
    add("-m", "--mode", choices=["forward", "backward"], help="default: both")
    add("-r", "--rounds", type=int, default=15, help="turns for each side (default: 15)")
    add(
        "--results",
        type=Path,
        default=ROOT / "build/benchmark.json",
        metavar="FILE",
        help="where rows are saved as they come (default: build/benchmark.json)",
    )
    add(
        "--page",
        type=Path,
        metavar="FILE",
        help="then write all saved rows to this Markdown file, with charts beside it",
    )
    return parser


def _work(options: Options) -> None:
    from . import worker

    worker.run(options)


def _run_on(options: Options) -> bool:
    """In a new process, because libraries size their thread pools as they load."""
    pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "HL_NUM_THREADS")
    os.environ.update(KEEP_MEMORY | dict.fromkeys(pools, str(options.threads)))
    os.sched_setaffinity(0, CORES[-options.threads :])  # the only limit that XLA obeys
    process = multiprocessing.get_context("spawn").Process(target=_work, args=(options,))
    process.start()
    process.join()
    return process.exitcode == 0


def main() -> int:
    parser = _parser()
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    modes = {"forward": [FORWARD], "backward": [BOTH], None: [FORWARD, BOTH]}[given.mode]
    succeeded = True
    for name, threads, own in [("one", 1, ON_ONE_THREAD), ("all", len(CORES), ON_ALL_THREADS)]:
        sections = [each for each in given.sections if each in ON_ANY_THREADS + own]
        if sections and given.threads in (name, None):
            operators = given.operators or None
            succeeded &= _run_on(
                Options(
                    sections, operators, given.peers, modes, threads, given.rounds, given.results
                )
            )
    if given.page:
        from .page import write_page

        write_page(Results(given.results), given.page)
    return 0 if succeeded else 1
