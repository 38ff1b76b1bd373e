# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The native code that runs a kernel's tasks, on the calling thread and on a pool of workers.

Waking a Python thread takes longer than many whole kernels. These workers never take the GIL:
they poll briefly after a job, then sleep on a lock. The caller works too and waits only for workers
that have begun, so a slow or missing worker costs nothing. A second caller runs its job alone.
Each thread has scratch memory, which a task may use as it likes and which stays in its cache.
"""

from __future__ import annotations

import os
from enum import IntEnum

from llvmlite import ir

from ..llvm.caching import finish_writes
from ..llvm.control import Variable, branch, count_to, defining, loop_while, stack_words, when
from ..llvm.float_mode import default_mode
from ..llvm.values import ELEMENTS, Operand, Value, clear, least, lift, target
from ..llvm.words import read_word, write_word
from ..machine import LINE, SCRATCH_BYTES
from ..threads import NEXT_TASK, WORKER_WORDS, Word
from .cpython import call, data_of

_WORD = ELEMENTS["int64"]
_POLLS_BEFORE_SLEEP = 400
_OPEN, _WORKER = 1, 2  # the gate: a bit for tasks being left, and this much for each worker within


class Job(IntEnum):
    """The words at the head of a job; a frame for each task follows."""

    KERNEL = 0
    TASKS = 1
    FRAME_WORDS = 2
    POOL = 3  # the address of the pool's state, or 0 for a job too short to release the GIL
    NONE = 4  # the address of None, which stands for an absent array
    SPARE = 5  # where callers leave their scratch memory for the next, or 0 if none is needed
    CLEARS = 6  # a frame ends with so many stretches to zero first: slot, offset and bytes
    FRAMES = 7


def _pointer(base: Value, word: Operand) -> ir.Value:
    return target().builder.inttoptr((base + lift(word + 0) * 8).ir, _WORD.as_pointer())


def _get(base: Value, word: Operand) -> Value:
    return Value(target().builder.load_atomic(_pointer(base, word), "seq_cst", 8), "int64")


def _update(how: str, base: Value, word: Operand, value: Operand) -> Value:
    """Gives the word as it was."""
    builder = target().builder
    return Value(builder.atomic_rmw(how, _pointer(base, word), lift(value).ir, "seq_cst"), "int64")


def _swap_if(base: Value, word: Operand, expected: Operand, new: Operand) -> Value:
    builder = target().builder
    outcome = builder.cmpxchg(_pointer(base, word), lift(expected).ir, lift(new).ir, "seq_cst")
    return Value(builder.extract_value(outcome, 1), "bool")


def _new_scratch() -> Value:
    return call("malloc", SCRATCH_BYTES + LINE)


def _call_kernel(kernel: Value, frame: Value, addresses: Value, scratch: Value) -> None:
    # Numba's calling convention puts a place for the result and one for an exception first.
    # Its kernels do not look at the last argument.
    builder, unused = target().builder, Variable(lift(0)).location()
    signature = ir.FunctionType(ELEMENTS["int32"], [_WORD] * 5)
    arguments = [each.ir for each in (unused, unused, frame, addresses, scratch)]
    builder.call(builder.inttoptr(kernel.ir, signature.as_pointer()), arguments)


def run_task(job: Value, addresses: Value, task: Value, scratch: Value) -> None:
    frame = job + (task * _get(job, Job.FRAME_WORDS) + Job.FRAMES) * 8
    with count_to(_get(job, Job.CLEARS)) as number:
        slot, offset, size = (
            _get(frame, _get(job, Job.FRAME_WORDS) - 3 * number - n) for n in (3, 2, 1)
        )
        clear(_get(addresses, slot) + offset, size)
    _call_kernel(_get(job, Job.KERNEL), frame, addresses, (scratch + (LINE - 1)) & -LINE)
    finish_writes()


def _share(pool: Value, number: Value, tasks: Value) -> tuple[Value, Value, Value]:
    """The word that counts through a share of the tasks, and where that share starts and stops."""
    start, stop = (tasks * (number + end) / _get(pool, Word.SHARES) for end in (0, 1))
    return number * WORKER_WORDS + (Word.WORKERS + NEXT_TASK), start, stop


def _take_tasks(pool: Value, thread: Operand, scratch: Value) -> None:
    """Work through a thread's own share and then the others, and shut the gate.

    So a thread meets the same elements in one kernel after another, and finds them in its cache.
    """
    job, addresses, shares = (_get(pool, word) for word in (Word.JOB, Word.ADDRESSES, Word.SHARES))
    with count_to(shares) as turn:
        counter, _, stop = _share(pool, (turn + thread) % shares, _get(job, Job.TASKS))
        with loop_while(lambda: _get(pool, counter) < stop):
            task = _update("add", pool, counter, 1)
            with when(task < stop):
                run_task(job, addresses, task, scratch)
    _update("and", pool, Word.GATE, ~_OPEN)


def _define_worker(module: ir.Module) -> None:
    with defining(module, "worker", 1) as (own,):
        lock, number, pool = (_get(own, word) for word in (1, 2, 3))
        idle, scratch = Variable(lift(0)), _new_scratch()
        if hasattr(os, "sched_setaffinity"):
            with when(_get(pool, Word.AFFINITY) != 0):
                mask = (_get(pool, word) for word in (Word.AFFINITY_BYTES, Word.AFFINITY))
                call("sched_setaffinity", 0, *mask)
        with default_mode(), loop_while(lambda: scratch != 0):
            gate = _get(pool, Word.GATE)
            is_wanted = ((gate & _OPEN) != 0) & (number < _get(pool, Word.LIMIT))
            with branch(is_wanted) as (wanted, unwanted):
                with wanted, when(_swap_if(pool, Word.GATE, gate, gate + _WORKER)):
                    # A job cannot end while a worker is within the gate.
                    _take_tasks(pool, number, scratch)
                    _update("sub", pool, Word.GATE, _WORKER)
                    idle.set(0)
                with unwanted:
                    call("yield")
                    idle.set(idle.get() + 1)
            with when(idle.get() > _POLLS_BEFORE_SLEEP):
                _update("xchg", own, 0, 1)
                call("PyThread_acquire_lock", lock, 1)
                idle.set(0)
        target().builder.ret(lift(0).ir)


def _rouse_workers(pool: Value, tasks: Value) -> None:
    builder, limit = target().builder, _get(pool, Word.LIMIT)
    with count_to(limit - 1) as worker, when(worker < tasks - 1):
        own = pool + (worker * WORKER_WORDS + Word.WORKERS) * 8
        with when(worker == _get(pool, Word.STARTED)):
            lock = call("PyThread_allocate_lock")
            call("PyThread_acquire_lock", lock, 1)
            for word, value in enumerate([lock, worker + 1, pool], 1):
                _update("xchg", own, word, value)
            entry = Value(builder.ptrtoint(builder.module.globals["worker"], _WORD), "int64")
            call("PyThread_start_new_thread", entry, own)
            _update("add", pool, Word.STARTED, 1)
        with when(_swap_if(own, 0, 1, 0)):
            call("PyThread_release_lock", _get(own, 1))


def _run_job(job: Value, addresses: Value, pool: Value, scratch: Value) -> None:
    tasks, shared = _get(job, Job.TASKS), Variable(lift(False))
    with when((pool != 0) & (tasks > 1)), when(_get(pool, Word.LIMIT) > 1):
        shared.set(_swap_if(pool, Word.BUSY, 0, 1))
    with branch(shared.get()) as (together, alone):
        with together:
            _update("xchg", pool, Word.SHARES, least(_get(pool, Word.LIMIT), tasks))
            with count_to(_get(pool, Word.SHARES)) as number:
                counter, first, _ = _share(pool, number, tasks)
                _update("xchg", pool, counter, first)
            _update("xchg", pool, Word.JOB, job)
            _update("xchg", pool, Word.ADDRESSES, addresses)
            _update("xchg", pool, Word.GATE, _OPEN)
            _rouse_workers(pool, tasks)
            _take_tasks(pool, 0, scratch)
            with loop_while(lambda: _get(pool, Word.GATE) != 0):
                call("yield")
            _update("xchg", pool, Word.BUSY, 0)
        with alone, count_to(tasks) as task:
            run_task(job, addresses, task, scratch)


def _define_start(module: ir.Module) -> None:
    with defining(module, "start", 2) as (job, addresses):
        spare, scratch = _get(job, Job.SPARE), Variable(lift(0))
        with when(spare != 0):
            scratch.set(_update("xchg", spare, 0, 0))
            with when(scratch.get() == 0):
                scratch.set(_new_scratch())
            with when(scratch.get() == 0):
                target().builder.ret(call("PyErr_NoMemory").ir)
        pool, thread = _get(job, Job.POOL), Variable(lift(0))
        with when(pool != 0):
            thread.set(call("PyEval_SaveThread"))
        with default_mode():
            _run_job(job, addresses, pool, scratch.get())
        with when(pool != 0):
            call("PyEval_RestoreThread", thread.get())
        with when(spare != 0):
            call("free", _update("xchg", spare, 0, scratch.get()))
        target().builder.ret(lift(1).ir)
    module.globals["start"].attributes.add("noinline")
    module.globals["start"].linkage = "internal"


def start(job: Value, addresses: Value) -> Value:
    """Run a job, from a thread that holds the GIL. False means that an exception is set."""
    builder = target().builder
    return job.like(builder.call(builder.module.globals["start"], [job.ir, addresses.ir])) != 0


def define(module: ir.Module) -> None:
    """Emit `launch(self, arguments, count)`, for a job and its arrays. It returns the last one."""
    _define_worker(module)
    _define_start(module)
    with defining(module, "launch", 3) as (_, arguments, count):
        table, job = stack_words(count), data_of(read_word(arguments, 0))
        with count_to(count) as number:
            array = read_word(arguments, number)
            with when(array != _get(job, Job.NONE)):
                write_word(table, number, data_of(array))
        with when(~start(job, table + 8)):
            target().builder.ret(lift(0).ir)
        last = read_word(arguments, count - 1)
        call("Py_IncRef", last)
        target().builder.ret(last.ir)
