# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Nested lists, tuples and dicts of arrays. None is an empty tree, as in JAX."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any


def map_leaves(
    function: Callable[[Any, str], Any],
    tree: Any,
    path: str = "",
    is_leaf: Callable[[Any, str], bool] = lambda tree, path: False,
) -> Any:
    """The same containers, with `function(leaf, path)` in place of each leaf."""
    if tree is None:
        return None
    if not isinstance(tree, dict | list | tuple) or is_leaf(tree, path):
        return function(tree, path)
    entries = tree.items() if isinstance(tree, dict) else enumerate(tree)
    mapped = {key: map_leaves(function, each, f"{path}[{key!r}]", is_leaf) for key, each in entries}
    if isinstance(tree, dict):
        result = copy.copy(tree)  # keeps the class, and what a defaultdict was made with
        result.update(mapped)
        return result
    return getattr(tree, "_make", type(tree))(mapped.values())


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(lambda leaf, _: found.append(leaf), tree)
    return found
