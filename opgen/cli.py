"""The `opgen` command. It exits with 0 on success, 1 on failure and 2 on wrong usage."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from opgen import __version__, commands
from opgen.errors import BuildError, DeclarationError
from opgen.project.settings import find_folders


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opgen",
        description="Turn the operator declarations in defs/ into a Python package of fast"
        " kernels, with gradients, shape inference and docs.",
        epilog="Start with `opgen init`. Exit status: 0 success, 1 failure, 2 wrong usage.",
    )
    parser.add_argument("--version", action="version", version=f"opgen {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Callable[..., bool], summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(name, help=summary, description=run.__doc__)
        added.set_defaults(run=run)
        folders = added.add_argument_group(
            "folders", "These override [tool.opgen] in pyproject.toml."
        )
        folders.add_argument(
            "--defs", type=Path, metavar="DIR", help="the declarations (default: defs)"
        )
        folders.add_argument(
            "--out", type=Path, metavar="DIR", help="the generated package (default: generated)"
        )
        return added

    command("init", commands.init, "start a project in this folder")
    command("add", commands.add, "copy stock or gallery declarations").add_argument(
        "names",
        nargs="+",
        metavar="NAME",
        help="an operator; an unknown name lists them all",
    )
    command("build", commands.build, "generate the package").add_argument(
        "--check", action="store_true", help="write nothing, and fail if the package is stale"
    )
    command("list", commands.list_operators, "list the declared operators")
    command(
        "show", commands.show, "print one operator's schema, formulas and kernels"
    ).add_argument("name", metavar="NAME", help="an operator, or its grad op NAME_grad")
    explain = command("explain", commands.explain, "print how a call of some shapes will run")
    explain.add_argument("name", metavar="NAME", help="an operator")
    explain.add_argument(
        "words",
        nargs="*",
        metavar="SHAPE",
        help="such as 256,1024 for each input; then NAME=VALUE for attrs",
    )
    check = command("check", commands.check, "test operators and their gradients")
    ahead = command("compile", commands.compile_ahead, "compile kernels ahead of time")
    for each in (check, ahead):
        each.add_argument("names", nargs="*", metavar="NAME", help="an operator (default: all)")
        each.add_argument("--target", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    ahead.add_argument(
        "--arch", help="with --target cuda, a GPU such as sm_90 (default: the first)"
    )
    ahead.add_argument(
        "--dtype",
        action="append",
        dest="dtypes",
        choices=("float16", "float32", "float64"),
        help="a float type to compile for; may be repeated (default: float32 and float64)",
    )
    command("cache", commands.cache, "show or clear the compiled kernels").add_argument(
        "--clear", action="store_true", help="remove them; they are compiled again when needed"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    run, defs, out = (options.pop(name) for name in ("run", "defs", "out"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # As an exception, termination lets a build undo what it began.
    previous = signal.signal(signal.SIGTERM, lambda number, _: _terminate())
    try:
        # A new project starts here, even inside another one.
        folders = find_folders(defs, out, climb=run is not commands.init)
        return 0 if run(folders, **options) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (BuildError, DeclarationError, OSError) as error:
        print(f"opgen: {error}" if isinstance(error, OSError) else error, file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("opgen: interrupted", file=sys.stderr)
        return 128 + (signal.SIGTERM if interrupt.args else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _terminate() -> None:
    raise KeyboardInterrupt(signal.SIGTERM)
