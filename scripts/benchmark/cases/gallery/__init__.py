"""The gallery's operators, at sizes that they are used at, whatever the elements asked for."""

from __future__ import annotations

from dataclasses import replace

from .elements import ELEMENTS
from .pairs import PAIRS
from .recurrences import RECURRENCES
from .windows import WINDOWS

GALLERY = [replace(case, in_gallery=True) for case in [*RECURRENCES, *PAIRS, *WINDOWS, *ELEMENTS]]
