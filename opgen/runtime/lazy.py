"""Import each part of a generated package on first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from .locking import importing


def loader(namespace: dict[str, Any], modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds each name in the relative module given for it."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        with importing():
            module = importlib.import_module(modules[name], namespace["__package__"])
        namespace[name] = module if modules[name] == f".{name}" else getattr(module, name)
        return namespace[name]

    return load
