"""The native code that carries out a planned call: it allocates the arrays, and starts the jobs.

A large kernel pushes the interpreter out of the cache. The same few lines of Python then take a
tenth as long as the kernel.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir

from ...spec.scalars import NO_BAD_INDEX
from ..llvm.control import Variable, branch, count_to, defining, loop_while, stack_words, when
from ..llvm.float_mode import default_mode
from ..llvm.values import Operand, Value, intrinsic, lift, lowest_bit, target, where
from ..llvm.words import read_word, read_words, write_word
from ..machine import LINE
from ..threads import Word
from . import launcher
from .cpython import WRITEABLE, call, data_of

PAGE = 4096


class CallWords(NamedTuple):
    """The words of a call. Objects stand as their addresses, and so do tables of further words.

    Its arrays are the constants, the inputs, the new arrays, and a final None.
    """

    state: Any  # of the pool
    none: Any
    array_type: Any
    byte_type: Any
    constant_count: Any
    constants: Any
    input_count: Any
    allocation_count: Any
    allocations: Any
    step_count: Any
    steps: Any
    is_large: Any  # a word for each slot
    result: Any  # the slot of the array to return, or -1 for the list of them all


class Allocation(NamedTuple):
    dtype: Any
    rank: Any
    shape: Any
    padded_size: Any  # the bytes of a buffer in which to align the array, or 0 for not to


class ActionWords(NamedTuple):
    action: Any  # a Python function of the list of arrays
    order: Any  # the words of `JobOrder`
    watched: Any  # a slot whose `NO_BAD_INDEX` makes the action needless, or -1


class JobOrder(NamedTuple):
    """A job to run in place of an action, or 0."""

    job: Any
    threads: Any = 0  # the limit on threads for which it holds, or 0 for any
    calls: Any = 2**62  # for which it holds, counted down


def _new_array(words: CallWords, dtype: Value, rank: Operand, shape: Value, data: Operand) -> Value:
    call("Py_IncRef", dtype)
    flags = where(lift(data) != 0, WRITEABLE, 0)
    return call("PyArray_NewFromDescr", words.array_type, dtype, rank, shape, 0, data, flags, 0)


def _far_from(lines: Value) -> Value:
    """The offset in a page that is furthest from some of its 64 lines, which are given as bits.

    Streams at nearly the same offset get in each other's way. A load may even wait for a store
    to another page, which slows a plain loop by half.
    """

    def widened(bits: Value) -> Value:
        return bits | intrinsic("fshl", bits, bits, 1) | intrinsic("fshr", bits, bits, 1)

    near = Variable(where(lines == 0, 1, lines))
    with loop_while(lambda: widened(near.get()) != -1):
        near.set(widened(near.get()))
    return lowest_bit(~near.get()) * LINE


def _allocate(words: CallWords, wanted: Allocation, busy_lines: Value) -> Value:
    """An array, or 0 with an exception set."""
    array, size = Variable(lift(0)), Variable(wanted.padded_size)
    with branch(wanted.padded_size == 0) as (plain, aligned):
        with plain:
            array.set(_new_array(words, wanted.dtype, wanted.rank, wanted.shape, 0))
        with aligned:
            buffer = _new_array(words, words.byte_type, 1, size.location(), 0)
            with when(buffer != 0):
                start = data_of(buffer) + ((_far_from(busy_lines) - data_of(buffer)) & (PAGE - 1))
                array.set(_new_array(words, wanted.dtype, wanted.rank, wanted.shape, start))
                with branch(array.get() != 0) as (made, failed):
                    with made:
                        call("PyArray_SetBaseObject", array.get(), buffer)
                    with failed:
                        call("Py_DecRef", buffer)
    return array.get()


class _Arrays:
    """The list that actions get, and the table of addresses that jobs get."""

    def __init__(self, words: CallWords) -> None:
        count = words.constant_count + words.input_count + words.allocation_count + 1
        self._script, self._filled = words, Variable(lift(0))
        self.busy_lines = Variable(lift(0))  # of a page, where the large arrays start
        self.list, self.addresses = call("PyList_New", count), stack_words(count)
        self.stop_if(self.list == 0)

    def stop_if(self, has_raised: Value) -> None:
        with when(has_raised, likely=False):
            call("Py_DecRef", self.list)
            target().builder.ret(lift(0).ir)

    def take(self, array: Value) -> None:
        """Append an array, and take over the reference to it."""
        slot = self._filled.get()
        call("PyList_SetItem", self.list, slot, array)
        with when(array != self._script.none):
            write_word(self.addresses, slot, data_of(array))
            line = (data_of(array) & (PAGE - 1)) / LINE
            bit = read_word(self._script.is_large, slot) << line
            self.busy_lines.set(self.busy_lines.get() | bit)
        self._filled.set(slot + 1)

    def share(self, array: Value) -> None:
        call("Py_IncRef", array)
        self.take(array)


def _carry_out(words: CallWords, step: ActionWords, arrays: _Arrays) -> None:
    job, threads, calls = read_words(JobOrder, step.order)
    is_ordered = (job != 0) & ((threads == 0) | (threads == read_word(words.state, Word.LIMIT)))
    with branch(is_ordered & (calls > 0)) as (ordered, asked):
        with ordered:
            write_word(step.order, JobOrder._fields.index("calls"), calls - 1)
            arrays.stop_if(~launcher.start(job, arrays.addresses))
        with asked:
            is_needed = Variable(lift(True))
            with when(step.watched >= 0):
                is_needed.set(
                    read_word(read_word(arrays.addresses, step.watched), 0) != NO_BAD_INDEX
                )
            with when(is_needed.get()):
                with default_mode():
                    answer = call("PyObject_CallOneArg", step.action, arrays.list)
                arrays.stop_if(answer == 0)
                call("Py_DecRef", answer)


def define(module: ir.Module) -> None:
    """Emit `run(self, arguments, count)`, where the array `self[0]` starts with `CallWords`.

    Arguments after the inputs take the place of the new arrays, unless they are None.
    """
    with defining(module, "run", 3) as (held, arguments, count):
        words = read_words(CallWords, data_of(call("PyTuple_GetItem", held, 0)))
        arrays = _Arrays(words)
        with count_to(words.constant_count) as number:
            arrays.share(read_word(words.constants, number))
        with count_to(words.input_count) as number:
            arrays.share(read_word(arguments, number))
        with count_to(words.allocation_count) as number:
            given = Variable(words.none)
            with when(words.input_count + number < count):
                given.set(read_word(arguments, words.input_count + number))
            with branch(given.get() == words.none) as (new, old):
                with new:
                    wanted = read_words(Allocation, words.allocations, number)
                    array = _allocate(words, wanted, arrays.busy_lines.get())
                    arrays.stop_if(array == 0)
                    arrays.take(array)
                with old:
                    arrays.share(given.get())
        arrays.share(words.none)
        with count_to(words.step_count) as number:
            with when(number > 0):
                arrays.stop_if(call("PyErr_CheckSignals").to("int32") != 0)
            _carry_out(words, read_words(ActionWords, words.steps, number), arrays)
        with when(words.result < 0):
            target().builder.ret(arrays.list.ir)
        result = call("PySequence_GetItem", arrays.list, words.result)
        call("Py_DecRef", arrays.list)
        target().builder.ret(result.ir)
