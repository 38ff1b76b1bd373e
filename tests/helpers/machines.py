"""Machines to schedule for, and ways to hand one to an operator."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from generated._runtime.calls.api import bind
from generated._runtime.cpu.backend import Cpu
from generated._runtime.cpu.machine import describe, host
from generated._runtime.cpu.schedule.call import schedule_call

AVX2 = describe("x86_64", "znver3", "+avx,+avx2,+fma,+f16c")
AVX512 = describe("x86_64", "icelake-server", f"{AVX2.features},+avx512dq,+avx512vl,+avx512bw")
NEON = describe("aarch64", "neoverse-n1", "+neon")
GENERIC = describe("x86_64", "generic", "")
ALL = {"AVX2": AVX2, "AVX-512": AVX512, "NEON": NEON, "generic": GENERIC}
# The host with tiny caches and cheap threads, on which small inputs get large plans.
MINIATURE = replace(
    host(), task_cycles=100, variant_cycles=10, near_bytes=1024, core_bytes=128, shared_elements=256
)


@contextmanager
def running_on(backend, *functions):
    operators = [each._operator for each in functions]
    before = [each.backend for each in operators]
    for each in operators:
        each.backend = backend
    try:
        yield
    finally:
        for each, own in zip(operators, before, strict=True):
            each.backend = own


class _Scheduled(Exception):
    pass


class _Scheduler(Cpu):
    def prepare(self, plan, signature):
        raise _Scheduled(schedule_call(plan, signature, self.machine))


def schedule_of(function, *inputs, machine=AVX2, **attrs):
    """A shape stands for a float32 array. Nothing is compiled or run."""
    arrays = [np.empty(each, np.float32) if type(each) is tuple else each for each in inputs]
    operator, arrays, values = bind(function, arrays, attrs)
    with running_on(_Scheduler(machine), function):
        try:
            operator.prepare(arrays, values, operator.visible)
        except _Scheduled as scheduled:
            return scheduled.args[0]
    raise AssertionError("the call had been planned before")
