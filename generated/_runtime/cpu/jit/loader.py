# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Load object code into the process. Numba is imported only when something must be compiled."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

from llvmlite import binding, ir

from ... import kernel_cache
from ...locking import compiling, deferring_interrupts
from ..access import scattered
from ..access.frame import ParameterClass
from ..llvm.control import defining
from ..llvm.values import Target, emitting, lift, target
from ..machine import host
from ..routines import cpython, launcher, overlap, runner
from . import cache as disk

_addresses: dict[str, int] = {}
compiling_ahead = ContextVar("compiling_ahead", default=False)


def _target_machine() -> binding.TargetMachine:
    triple = binding.get_process_triple()
    # The default model spends an instruction on the address of each constant.
    is_near = host().is_x86 and "linux" in triple
    reloc, model = ("pic", "small") if is_near else ("default", "jitdefault")
    family = binding.Target.from_triple(triple)
    return family.create_target_machine(host().name, host().features, 3, reloc, model, jit=True)


def _optimised(module: binding.ModuleRef) -> bytes:
    machine = _target_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = binding.create_pipeline_tuning_options(2)
    options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)  # type: ignore[no-any-return]


def _compile_support() -> bytes:
    module = ir.Module()
    scattered.define_routines(module)
    launcher.define(module)
    runner.define(module)
    overlap.define(module)
    return _optimised(binding.parse_assembly(str(module)))


def _add(engine: binding.ExecutionEngine, code: bytes) -> None:
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()


@cache
def _engine() -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    for name, address in cpython.functions().items():
        binding.add_symbol(name, address)
    # llvmlite's own memory manager keeps an object's code and constants near each other.
    engine = binding.create_mcjit_compiler(
        binding.parse_assembly(""), _target_machine(), use_lmm=True
    )
    # Worker threads may still be in this code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    engine.close = lambda: None
    _add(engine, disk.cached(disk.key_of("support"), _compile_support))
    for name in scattered.ROUTINES:
        binding.add_symbol(name, engine.get_function_address(scattered.body_of(name)))
    return engine


@cache
def launch_function() -> Any:
    """`launch(job, *arrays)`, as a built-in function."""
    return cpython.as_builtin(support_address("launch"))


def _key_of(function: FunctionType, *facts: object) -> str:
    code = function.__code__
    return disk.key_of(code.co_code, code.co_consts, code.co_names, code.co_argcount, *facts)


def kernel_address(
    function: FunctionType,
    real: str,
    lanes: int,
    general: Sequence[ParameterClass],
    special: Sequence[ParameterClass],
) -> int:
    """The faster `special` variant, unless that would mean a pause which the user has ruled out.

    Compiling ahead stores the general kernel, with a mark that says to make do with it.
    """
    mark = partial(_key_of, function, "compiled ahead", real)
    if compiling_ahead.get():
        disk.cached(mark(), bytes)
        special = general
    elif special != general and kernel_cache.load(mark()) is not None:
        special = special if kernel_cache.load(_key_of(function, real, lanes, special)) else general
    return _variant_address(function, real, lanes, special)


def _variant_address(
    function: FunctionType, real: str, lanes: int, parameters: Sequence[ParameterClass]
) -> int:
    key = _key_of(function, real, lanes, parameters)

    def make() -> bytes:
        from .binding import compile_kernel

        symbol, source = compile_kernel(function, real, lanes, parameters)
        module = binding.parse_assembly(str(source))
        module.get_function(symbol).name = f"kernel_{key}"
        return _optimised(module)

    return _address(key, make)


@cache
def routine_address(routine: ModuleType, real: str, *facts: str) -> int:
    """A kernel that is written for single registers, as a module with `emit_task`."""
    key = disk.key_of(routine.__name__.rpartition(".")[2], real, *facts)
    lanes = host().lanes(real)

    def make() -> bytes:
        module = ir.Module()
        # A call of `memset` needs a writable section for its address, or llvmlite aborts.
        ir.GlobalVariable(module, ir.IntType(8), f"room_{key}").initializer = ir.IntType(8)(1)
        with (
            defining(module, f"kernel_{key}", 5) as (_, _, frame, addresses, scratch),
            emitting(Target(target().builder, real, lanes)),
        ):
            routine.emit_task(frame, addresses, scratch, *facts)
            target().builder.ret(lift(0).ir)
        return _optimised(binding.parse_assembly(str(module)))

    return _address(key, make)


@cache
def support_address(name: str) -> int:
    """One of the functions that all kernels share."""
    with compiling(), deferring_interrupts():
        return _engine().get_function_address(name)  # type: ignore[no-any-return]


def _address(key: str, make: Callable[[], bytes]) -> int:
    # A kernel that is already loaded must not wait for another thread's compiler.
    if key in _addresses:
        return _addresses[key]
    with compiling(), deferring_interrupts():
        if key not in _addresses:
            engine = _engine()
            _add(engine, disk.cached(key, make))
            _addresses[key] = engine.get_function_address(f"kernel_{key}")
    return _addresses[key]
