"""The stock declarations, for use inside your own, as in `og.stock.gelu(x)`."""

from __future__ import annotations

from difflib import get_close_matches as _close_matches
from functools import cache as _cache

from opgen.dsl.define import Declaration as _Declaration


@_cache
def _declarations() -> dict[str, _Declaration]:
    from opgen.project import loading, starting  # most declarations need none of this

    return {each.name: each for each in loading.load(starting.stock_folder())}


def __getattr__(name: str) -> _Declaration:
    if name.startswith("_") or name not in _declarations():
        known = () if name.startswith("_") else _declarations()
        hint = "".join(f". Did you mean {each}?" for each in _close_matches(name, known, n=1))
        raise AttributeError(f"there is no stock operator {name!r}{hint}")
    return _declarations()[name]


def __dir__() -> list[str]:
    return list(_declarations())
