# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Variables, branches, loops and functions, as `with` blocks that emit LLVM instructions."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from .values import (
    ELEMENTS,
    Operand,
    Target,
    Value,
    align,
    any_lane,
    constant,
    emitting,
    least,
    lift,
    llvm_type,
    target,
    where,
)


class Variable:
    """A value that branches and loops can change."""

    def __init__(self, initial: Value, count: int = 1) -> None:
        """With a `count`, it is the first of a row of variables. The others start undefined."""
        builder = target().builder
        with builder.goto_block(builder.function.entry_basic_block):
            builder.position_at_start(builder.function.entry_basic_block)
            self.address = builder.alloca(llvm_type(initial.dtype, initial.lanes), count)
        self.dtype, self.lanes = initial.dtype, initial.lanes
        self.set(initial)

    def get(self) -> Value:
        return Value(target().builder.load(self.address), self.dtype, self.lanes)

    def set(self, value: Operand) -> None:
        value = value.to(self.dtype) if isinstance(value, Value) else constant(value, self.dtype)
        target().builder.store(value.spread(self.lanes).ir, self.address)

    def sibling(self, number: Value) -> Variable:
        other = copy.copy(self)
        other.address = target().builder.gep(self.address, [number.ir])
        return other

    def location(self) -> Value:
        """The address as a number. Taking it keeps the variable out of registers."""
        return Value(target().builder.ptrtoint(self.address, ELEMENTS["int64"]), "int64")


class Unset:
    """What a kernel's variable holds when the branch that computes it is skipped."""


def unset() -> Unset:
    return Unset()


def stack_memory(size: int) -> Value:
    """The address of some bytes that last until the function returns."""
    builder = target().builder
    with builder.goto_block(builder.function.entry_basic_block):
        builder.position_at_start(builder.function.entry_basic_block)
        memory = builder.alloca(ELEMENTS["int8"], size)
    memory.align = 64
    return Value(builder.ptrtoint(memory, ELEMENTS["int64"]), "int64")


def stack_words(count: Value) -> Value:
    """As `stack_memory`, for a number of words that is known only at run time."""
    builder, word = target().builder, ELEMENTS["int64"]
    return Value(builder.ptrtoint(builder.alloca(word, count.ir), word), "int64")


def zeroed_memory(size: int) -> Value:
    """The address of some zero bytes, which must not be written."""
    builder, name = target().builder, f"zeros_{size}"
    if name not in builder.module.globals:
        zeros = ir.GlobalVariable(builder.module, ir.ArrayType(ELEMENTS["int8"], size), name)
        zeros.initializer, zeros.linkage, zeros.align = zeros.value_type(None), "private", 64
        zeros.global_constant = True
    return Value(builder.ptrtoint(builder.module.globals[name], ELEMENTS["int64"]), "int64")


def when(condition: Value, likely: bool | None = None) -> Any:
    """A `with` block that runs if any lane of the condition is true."""
    return target().builder.if_then(any_lane(condition).ir, likely=likely)


def branch(condition: Value, likely: bool | None = None) -> Any:
    """Gives two `with` blocks: for when any lane of the condition is true, and for when none is."""
    return target().builder.if_else(any_lane(condition).ir, likely=likely)


def unless_rare(usual: Value, rare: Value, compute: Callable[[], Value]) -> Value:
    """`compute()` in the lanes where `rare` holds. It costs nothing when there are none."""
    result = Variable(usual)
    with when(rare, likely=False):
        result.set(where(rare, compute(), usual))
    return result.get()


@contextmanager
def loop_while(condition: Callable[[], Value]) -> Iterator[None]:
    builder = target().builder
    head, body, after = (builder.append_basic_block(name) for name in ("while", "do", "done"))
    builder.branch(head)
    builder.position_at_end(head)
    builder.cbranch(condition().ir, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(head)
    builder.position_at_end(after)


@contextmanager
def count_to(stop: Operand) -> Iterator[Value]:
    counter = Variable(lift(0))
    with loop_while(lambda: counter.get() < stop):
        yield counter.get()
        counter.set(counter.get() + 1)


@contextmanager
def stretches(total: Value, length: Operand) -> Iterator[tuple[Value, Value]]:
    """A loop that gives the start and the length of each; the last may be short."""
    start = Variable(lift(0))
    with loop_while(lambda: start.get() < total):
        yield start.get(), least(total - start.get(), length)
        start.set(start.get() + length)


def _blocks_before(head: ir.Block) -> set[ir.Block]:
    """Those that can be reached without passing this one."""
    found, pending = set(), [head.function.entry_basic_block]
    while pending:
        if (block := pending.pop()) is not head and block not in found:
            found.add(block)
            pending += [each for each in block.terminator.operands if isinstance(each, ir.Block)]
    return found


def mark_loop(head: ir.Block, unrolls: bool) -> None:
    """Tell LLVM whether to write out all turns of the finished loop that starts at this block.

    An unmarked loop could inherit the mark of one within it, and any loop that of a branch which
    only enters one. LLVM would then print a warning.
    """
    mark = "llvm.loop.unroll.full" if unrolls else "llvm.loop.unroll.disable"
    module, before = head.module, _blocks_before(head)
    identity = ir.MDValue(module, [], str(len(module.metadata)))
    identity.operands = (identity, module.add_metadata([mark]))
    for block in head.function.blocks:
        if block not in before and head in block.terminator.operands:
            block.terminator.set_metadata("llvm.loop", identity)


def each_lane(compute: Callable[..., Value], *operands: Value) -> Value:
    """Apply a scalar computation lane by lane, in a loop so that the code stays small."""
    values = align(*operands)
    if values[0].lanes == 1:
        return compute(*values)
    result = Variable(values[0])
    with count_to(values[0].lanes) as number:
        scalar = compute(*(value.lane(number) for value in values))
        updated = target().builder.insert_element(result.get().ir, scalar.ir, number.ir)
        result.set(values[0].like(updated))
    return result.get()


@contextmanager
def defining(module: ir.Module, name: str, arity: int) -> Iterator[list[Value]]:
    """Emit a C function whose parameters and result are machine words."""
    word = ELEMENTS["int64"]
    function = ir.Function(module, ir.FunctionType(word, [word] * arity), name)
    with emitting(Target(ir.IRBuilder(function.append_basic_block("entry")), "float64", 1)):
        yield [Value(argument, "int64") for argument in function.args]
