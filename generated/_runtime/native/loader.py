"""Load object code into the process. Numba is imported only when something must be compiled."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import binding, ir

from ..locking import compiling, deferring_interrupts
from ..simd import scattered
from ..simd.frame import ParameterClass
from . import cache as disk
from . import launcher

_addresses: dict[str, int] = {}


def _machine() -> binding.TargetMachine:
    name, features = disk.cpu()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(name, features, opt=3, jit=True)


def _compile_support() -> bytes:
    module = ir.Module()
    module.triple = binding.get_process_triple()
    scattered.define_routines(module)
    launcher.define(module)
    parsed, machine = binding.parse_assembly(str(module)), _machine()
    parsed.data_layout = str(machine.target_data)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_object(parsed)  # type: ignore[no-any-return]


def _add(engine: binding.ExecutionEngine, code: bytes) -> None:
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()


@cache
def _engine() -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    for name, address in launcher.system_functions().items():
        binding.add_symbol(name, address)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    # Worker threads may still be in this code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    engine.close = lambda: None
    _add(engine, disk.cached(disk.key_of("support"), _compile_support))
    for name in scattered.ROUTINES:
        binding.add_symbol(name, engine.get_function_address(name))
    return engine


@cache
def launch_function() -> Any:
    """`launch(job, *arrays)`, as a built-in function."""
    with compiling(), deferring_interrupts():
        return launcher.as_builtin(_engine().get_function_address("launch"))


def kernel_address(function: FunctionType, real: str, parameters: Sequence[ParameterClass]) -> int:
    code = function.__code__
    key = disk.key_of(
        code.co_code, code.co_consts, code.co_names, code.co_argcount, real, parameters
    )

    def make() -> bytes:
        from ..simd.binding import compile_kernel

        symbol, object_code = compile_kernel(function, f"kernel_{key}", real, parameters)
        return symbol.encode() + b"\n" + object_code

    # A kernel that is already loaded must not wait for another thread's compiler.
    if key in _addresses:
        return _addresses[key]
    with compiling(), deferring_interrupts():
        if key not in _addresses:
            engine = _engine()
            symbol, _, object_code = disk.cached(key, make).partition(b"\n")
            _add(engine, object_code)
            _addresses[key] = engine.get_function_address(symbol.decode())
    return _addresses[key]
