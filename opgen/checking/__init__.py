"""`opgen check`: test an operator with nothing but its declaration."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence

from opgen.checking import devices
from opgen.checking.candidates import NoSampleError
from opgen.checking.examination import Examination
from opgen.checking.findings import Mismatch
from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError
from opgen.project import loading, settings

_QUIET_SECONDS = 10

Report = Callable[[str], None]


def run(declarations: Iterable[Declaration], report: Report, target: str = "cpu") -> bool:
    """Check each operator, and say whether all passed. `report` gets the output line by line."""
    pending = list(declarations)
    width = max((len(each.name) for each in pending), default=0)
    failed = []
    if target == "cuda":
        report(f"Checking on {devices.driver().title}")
    for number, declaration in enumerate(pending, 1):
        counter = f"{number}/{len(pending)}".rjust(2 * len(str(len(pending))) + 1)
        if not _examine(declaration, f"[{counter}] {declaration.name:{width}}", report, target):
            failed.append(declaration.name)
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


def _examine(declaration: Declaration, heading: str, report: Report, target: str) -> bool:
    from opgen.project.scratch import build_in_memory

    start = last_line = time.monotonic()

    def progress(stage: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _QUIET_SECONDS:
            last_line = time.monotonic()
            report(f"{heading}  ... trying {stage}")

    try:
        examination = Examination(declaration._operator(), progress)
        examination.formulas()
        package = build_in_memory([declaration], target == "cuda")
        examination.kernels(devices.on_cuda(package) if target == "cuda" else package)
    except Mismatch as fault:
        details = fault.lines()
    except NoSampleError as error:
        details = [*str(error).splitlines(), "Guide the search with sample= on attrs and inputs."]
    except (DeclarationError, BuildError) as mistake:
        details = str(mistake).splitlines()
    else:
        summary = f"{examination.calls} samples, {time.monotonic() - start:.1f} s"
        report(f"{heading}  ok ({'; '.join([summary, *examination.remarks])})")
        return True
    report(f"{heading}  FAILED")
    for line in details:
        report(f"    {line}")
    return False
