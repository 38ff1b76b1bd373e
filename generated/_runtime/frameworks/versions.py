# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Refuse a framework that is too old, before it fails on some name that it lacks."""

from __future__ import annotations

import importlib
import re

OLDEST = {"torch": "2.6", "jax": "0.8.2", "dask": "2024.8"}


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version))]


def require(framework: str) -> None:
    found, oldest = importlib.import_module(framework).__version__, OLDEST[framework]
    if _numbers(found) < _numbers(oldest):
        raise ImportError(
            f"these operators need {framework} {oldest} or later, but {found} is installed"
        )
