"""The C functions of Python, NumPy and the system that native code calls, and the way back."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import Any

from numpy._core.multiarray import _ARRAY_API

from ..llvm.values import ELEMENTS, Operand, Value, declare, lift, read_memory, target

_METH_FASTCALL = 0x80
_DATA_OFFSET = object.__basicsize__  # an array's data pointer follows the object header
_FLAGS_OFFSET, WRITEABLE = _DATA_OFFSET + 48, 0x400
_PYTHON_FUNCTIONS = (
    "PyEval_SaveThread", "PyEval_RestoreThread", "Py_IncRef", "Py_DecRef", "PyErr_NoMemory",
    "PyErr_CheckSignals", "PyThread_allocate_lock", "PyThread_acquire_lock",
    "PyThread_release_lock", "PyThread_start_new_thread", "PyList_New", "PyList_SetItem",
    "PySequence_GetItem", "PyTuple_GetItem", "PyObject_CallOneArg", "PyBool_FromLong",
)  # fmt: skip
# Places in NumPy's table, which are part of its binary interface.
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}


def functions() -> dict[str, int | None]:
    """Addresses, by the symbols that `call` uses."""
    found = {name: getattr(ctypes.pythonapi, name) for name in _PYTHON_FUNCTIONS}
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_void_p)
    table = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(_ARRAY_API, None)
    found |= {name: table[place] for name, place in _NUMPY_FUNCTIONS.items()}
    system = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    # Python's own allocator takes the GIL while tracemalloc runs.
    found |= {"malloc": system.malloc, "free": system.free}
    if hasattr(os, "sched_setaffinity"):
        found["sched_setaffinity"] = system.sched_setaffinity
    found["yield"] = (
        ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else system.sched_yield
    )
    return {f"opgen_{name}": ctypes.cast(f, ctypes.c_void_p).value for name, f in found.items()}


def call(name: str, *arguments: Operand) -> Value:
    """All arguments are machine words, and so is the result."""
    word = ELEMENTS["int64"]
    function = declare(f"opgen_{name}", word, *[word] * len(arguments))
    return Value(target().builder.call(function, [lift(a).ir for a in arguments]), "int64")


def data_of(array: Value) -> Value:
    return read_memory(array + _DATA_OFFSET, "int64")


def is_writable(array: Value) -> Value:
    return (read_memory(array + _FLAGS_OFFSET, "int32") & WRITEABLE) != 0


@cache
def _definition(address: int) -> Any:
    """It is never freed, since a function reads it to the last."""
    name = ctypes.create_string_buffer(b"kernel")
    definition = (ctypes.c_int64 * 4)(ctypes.addressof(name), address, _METH_FASTCALL, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))
    return definition


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def as_builtin(address: int, *held: object) -> Any:
    """A native `f(self, arguments, count)` as a Python function. Its `self` is the tuple `held`."""
    return _new_builtin(_definition(address), held, None)
