"""Run sections in this process, whose threads and allocator were set before it started."""

from __future__ import annotations

import os
import platform
import statistics
import traceback
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import jax
import numba
import torch
import torch._inductor.config
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from opgen.runtime.cpu import threads

from .cases import LIBRARY
from .cases.gallery import GALLERY
from .options import Options
from .results import PEER_SECTIONS, PEERS, Results, Row, duration
from .sections import MEASURES
from .sides import library


def _openblas() -> list[dict[str, str]]:
    return [each for each in threadpool_info() if each["internal_api"] == "openblas"]


def _machine() -> str:
    facts = {
        name.strip(): value.strip()
        for name, _, value in (
            line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()
        )
    }
    cpu = facts.get("model name", platform.machine())
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "torch", "jax"))
    blas = "".join(
        sorted({f"; OpenBLAS on its {each['architecture']} kernels" for each in _openblas()})
    )
    return (
        f"{cpu} ({get_host_cpu_name()}) with {torch.backends.cpu.get_cpu_capability()},"
        f" {os.cpu_count()} logical cores; {platform.system()},"
        f" Python {platform.python_version()}, {packages}{blas}"
    )


def _line(row: Row) -> str:
    values = "  ".join(
        f"{name} {value:,.0f}" if name.endswith("bytes") else f"{name} {duration(value)}"
        for name, value in row.values.items()
    )
    ratio = f"{row.speedup:5.2f}x" if _compares(row) else ""
    return f"{row.label:<58}{ratio:>8}  {values}"


def _compares(row: Row) -> bool:
    return "opgen" in row.values and len(row.values) > 1


def _run_section(section: str, options: Options) -> None:
    results, machine, speedups = Results(options.results), _machine(), []
    for row in MEASURES[section](section, options):
        note = ""
        if section not in PEER_SECTIONS or set(options.peers) == set(PEERS):
            results.save(row, machine)
        elif saved := results.rows.get(row.key):
            row = replace(row, values=saved.values | row.values)
            note = f"  (other peers as saved, when opgen took {duration(saved.values['opgen'])})"
        print(_line(row) + note, flush=True)
        if _compares(row) and not row.blas:
            speedups.append(row.speedup)
    if speedups:
        print(f"geometric mean without BLAS: {statistics.geometric_mean(speedups):.2f}x")


def run(options: Options) -> None:
    """A section that fails does not stop the others, but sets the exit status."""
    if unknown := set(options.operators or ()) - {case.operator for case in [*LIBRARY, *GALLERY]}:
        raise SystemExit(f"not in the benchmark: {', '.join(sorted(unknown))}")
    library().set_num_threads(options.threads)
    threads.set_num_threads(options.threads)  # the gallery runs on opgen's own runtime
    numba.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)
    torch._inductor.config.cpp.threads = options.threads
    # Each result is awaited at once, so that handing it to another thread would only cost time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]
    failed = []
    for section in options.sections:
        print(f"\n== {section}", flush=True)
        try:
            _run_section(section, options)
        except Exception:
            traceback.print_exc()
            failed.append(section)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")
