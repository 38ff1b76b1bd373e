# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The way to the CUDA back end, which a package for the CPU alone does not have."""

from __future__ import annotations

from functools import cache
from importlib import import_module, util
from typing import Any

from ..locking import importing


@cache
def gpu_module(name: str) -> Any:
    """A module of this folder that needs the back end."""
    if util.find_spec("..cuda", __package__) is None:
        raise TypeError(
            'this package was built for the CPU only; add "cuda" to targets in [tool.opgen],'
            " and build it again"
        )
    with importing():
        return import_module(f".{name}", __package__)
