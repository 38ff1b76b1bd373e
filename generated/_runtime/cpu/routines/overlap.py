# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Tell whether kernels may write straight into a caller's array. Python takes microseconds."""

from __future__ import annotations

from llvmlite import ir

from ...spec.backend import Neighbour
from ..llvm.control import Variable, count_to, defining
from ..llvm.values import target
from ..llvm.words import read_word, read_words
from .cpython import call, data_of, is_writable


def define(module: ir.Module) -> None:
    """Emit `is_clear(self, arguments, count)`, whose last argument is the destination.

    `self[0]` is an array with the number of neighbours, and then the words of each.
    """
    with defining(module, "is_clear", 3) as (held, arguments, count):
        table, out = data_of(call("PyTuple_GetItem", held, 0)), read_word(arguments, count - 1)
        is_clear = Variable(is_writable(out))
        with count_to(read_word(table, 0)) as number:
            each = read_words(Neighbour, table + 8, number)
            distance = data_of(out) - data_of(read_word(arguments, each.place))
            is_apart = (distance <= each.after) | (distance >= each.before)
            is_clear.set(is_clear.get() & (is_apart | ((distance == 0) & (each.may_coincide != 0))))
        target().builder.ret(call("PyBool_FromLong", is_clear.get().to("int64")).ir)
