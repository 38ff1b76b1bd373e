"""`opgen check`: test an operator with nothing but its declaration."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from opgen.checking import devices, workers
from opgen.checking.candidates import NoSampleError
from opgen.checking.emulator import Emulator
from opgen.checking.examination import Examination
from opgen.checking.findings import Mismatch
from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError
from opgen.project import loading, settings

_QUIET_SECONDS = 10
_FAULTS = (Mismatch, NoSampleError, DeclarationError, BuildError)

Report = Callable[[str], None]


class _Outcome(NamedTuple):
    """Of a stage. Only one that failed has `faults`."""

    calls: int = 0
    remarks: Sequence[str] = ()
    faults: Sequence[str] = ()


def run(
    declarations: Iterable[Declaration], report: Report, target: str = "cpu", cores: int = 1
) -> bool:
    """Check each operator, and say whether all passed. `report` gets the output line by line.

    With several `cores`, it gets the lines of progress in forks of this process.
    """
    pending = list(declarations)
    width = max((len(each.name) for each in pending), default=0)
    if target == "cuda":
        report(f"Checking on {devices.driver().title}")
        cores = cores if isinstance(devices.driver(), Emulator) else 1  # no fork can use a GPU
    # The stages of one operator may compile the same kernel twice, so operators go first.
    across, within = (cores, 1) if len(pending) > cores else (1, cores)
    jobs, failed = [], []
    for number, declaration in enumerate(pending, 1):
        counter = f"{number}/{len(pending)}".rjust(2 * len(str(len(pending))) + 1)
        heading = f"[{counter}] {declaration.name:{width}}"
        jobs.append(partial(_examine, declaration, heading, report, target, within))
    with closing(workers.results_of(jobs, across)) as results:
        for lines, declaration in zip(results, pending, strict=True):
            failed += [declaration.name] * bool(lines[1:])
            for line in lines:
                report(line)
    names = f": {', '.join(failed)}" if failed else ""
    report(f"{len(pending) - len(failed)} passed, {len(failed)} failed{names}")
    return not failed


def require_sound(operators: Sequence[Declaration | str]) -> None:
    """Raise AssertionError unless all pass. No operators means all of the project's."""
    for each in operators:
        if not isinstance(each, Declaration | str):
            raise TypeError(
                f"og.check needs names, or functions decorated with @og.define, but got {each!r}"
            )
    declarations = [each for each in operators if isinstance(each, Declaration)]
    names = [each for each in operators if isinstance(each, str)]
    if names or not declarations:
        declarations += loading.select(loading.load(settings.find_folders().defs), names)
    lines: list[str] = []
    if not run(declarations, lines.append):
        raise AssertionError("\n".join(["opgen check failed", *lines]))


def _faults_of(error: Exception) -> list[str]:
    if isinstance(error, NoSampleError):
        return [*str(error).splitlines(), "Guide the search with sample= on attrs and inputs."]
    return error.lines() if isinstance(error, Mismatch) else str(error).splitlines()


def _outcome_of(examination: Examination, stage: Callable[[], None]) -> _Outcome:
    examination.calls, examination.remarks = 0, []
    try:
        stage()
    except _FAULTS as error:
        return _Outcome(faults=_faults_of(error))
    return _Outcome(examination.calls, examination.remarks)


def _examine(
    declaration: Declaration, heading: str, report: Report, target: str, cores: int
) -> list[str]:
    """A line with the verdict, and then any that describe a fault."""
    from opgen.project.scratch import build_in_memory

    start = last_line = time.monotonic()

    def progress(stage: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _QUIET_SECONDS:
            last_line = time.monotonic()
            report(f"{heading}  ... trying {stage}")

    try:
        examination = Examination(declaration._operator(), progress)
        package = build_in_memory([declaration], target == "cuda")
        package = devices.on_cuda(package) if target == "cuda" else package
        stages = [examination.formulas, *examination.kernel_stages(package)]
    except _FAULTS as error:
        return [f"{heading}  FAILED", *(f"    {line}" for line in _faults_of(error))]
    calls, remarks = 0, list[str]()
    jobs = [partial(_outcome_of, examination, stage) for stage in stages]
    with closing(workers.results_of(jobs, cores)) as outcomes:
        for each in outcomes:
            if each.faults:
                return [f"{heading}  FAILED", *(f"    {line}" for line in each.faults)]
            calls, remarks = calls + each.calls, [*remarks, *each.remarks]
    summary = f"{calls} samples, {time.monotonic() - start:.1f} s"
    return [f"{heading}  ok ({'; '.join([summary, *remarks])})"]
