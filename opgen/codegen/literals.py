"""Values as Python source. Users' text stays text."""

from __future__ import annotations

import dataclasses
import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any


def tuple_of(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' * (len(listed) == 1)})"


def literal(value: Any, numbers: str = "_np.", classes: str = "") -> str:
    """`numbers` is the prefix under which `inf` and `nan` are found, `classes` that of ours."""

    def text(item: Any) -> str:
        if isinstance(item, type):
            return classes * (item.__module__ != "builtins") + item.__name__
        if dataclasses.is_dataclass(item):
            defaults = {field.name: field.default for field in dataclasses.fields(item)}
            return record(item, defaults, dataclasses.MISSING)
        if hasattr(item, "_fields"):
            return record(item, dict.fromkeys(item._fields, ...) | item._field_defaults, ...)
        if isinstance(item, tuple):
            return tuple_of(map(text, item))
        if isinstance(item, Mapping):
            return f"{{{', '.join(f'{text(key)}: {text(each)}' for key, each in item.items())}}}"
        if isinstance(item, float) and not math.isfinite(item):
            return "-" * (item < 0) + numbers + repr(abs(item))
        return repr(item)

    def record(item: Any, defaults: Mapping[str, Any], missing: object) -> str:
        arguments = [
            text(getattr(item, name)) if default is missing else f"{name}={text(own)}"
            for name, default in defaults.items()
            if repr(own := getattr(item, name)) != repr(default)
        ]
        return f"{text(type(item))}({', '.join(arguments)})"

    return text(value)


def docstring_literal(text: str, indent: str = "") -> str:
    """Raw where that can hold the text, so that LaTeX reads as it is written."""
    plain = text.replace("\n", "").isprintable() and '"""' not in text
    is_raw = plain and not text.endswith(("\\", '"'))
    if not is_raw:
        text = "".join(c if c == "\n" else '\\"' if c == '"' else repr(c)[1:-1] for c in text)
    body = textwrap.indent(text, indent).removeprefix(indent) + f"\n{indent}" * ("\n" in text)
    return "r" * (is_raw and "\\" in text) + f'"""{body}"""'
