"""Make operators known to Numba once a program imports it, which takes too long to do for all."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: list[Callable[..., Any]] = []


def _register_waiting() -> None:
    from .numba_binding import register

    while _waiting:
        register(_waiting.pop())


class _Watcher:
    """A finder of modules that only adds a step to the import of Numba, and then leaves."""

    _is_asking = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "numba" or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and (loader := spec.loader):
            loader.exec_module = partial(self._load, loader.exec_module)  # type: ignore[method-assign]
        return spec

    def _load(self, load: Callable[[ModuleType], None], module: ModuleType) -> None:
        load(module)
        if module.__name__ == "numba":
            sys.meta_path = [each for each in sys.meta_path if each is not self]
            _register_waiting()


def offer(function: Callable[..., Any]) -> None:
    """Let `@njit` functions call an operator."""
    _waiting.append(function)
    if any(type(each) is _Watcher for each in sys.meta_path):
        return
    if "numba" in sys.modules:
        importlib.import_module("numba")  # another thread may be halfway through it
        _register_waiting()
    else:
        sys.meta_path.insert(0, _Watcher())
