"""How a traced function sees a size that is not known until the program runs."""

from __future__ import annotations

from typing import Any, NoReturn

from ..spec.shapes import Dim, Shape


class UnknownSize(str):
    """A size's name, or "?". None or a plain name would pass silently in `x[:n]` or `2 * n`."""

    dim: Dim

    def __new__(cls, dim: Dim) -> UnknownSize:
        size = super().__new__(cls, "?" if dim is None else dim)
        size.dim = dim
        return size

    def refuse(self, *operands: Any) -> NoReturn:
        raise TypeError(
            f"the size {self!r} is not known while tracing, so it cannot be used as a number; "
            "trace with a fixed size, or use an operator that needs none, such as a mean"
        )

    __index__ = __int__ = __float__ = __bool__ = __neg__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __mod__ = refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = refuse


def guarded(shape: Shape) -> Shape:
    return tuple(dim if isinstance(dim, int) else UnknownSize(dim) for dim in shape)


def unguarded(shape: Shape) -> Shape:
    return tuple(getattr(dim, "dim", dim) for dim in shape)
