"""Teach Numba the kernel vocabulary, and compile a kernel to an LLVM module.

Each word of the vocabulary is a Python function that emits LLVM instructions. Its result type
is found by running it once on a scratch module, so nothing is typed by hand.
"""

from __future__ import annotations

import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba.core import cgutils, compiler, imputils, registry, types
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_model

from .. import vocabulary
from ..access import memory
from ..access.frame import ParameterClass, TensorClass, address_of
from ..llvm import indexing
from ..llvm.control import Unset, defining, mark_loop
from ..llvm.values import ELEMENTS, Target, Value, any_lane, emitting, target
from ..llvm.words import flatten, read_word
from ..math import exponential, gaussian, logarithmic, masks, powers, trigonometric
from .flattening import Description, leaf_types, pack, unpack

_vector: ContextVar[tuple[str, int]] = ContextVar("vector")  # the float type, and the lanes
_is_long: ContextVar[bool] = ContextVar("is_long")
_loops: ContextVar[list[tuple[ir.Block, bool]]] = ContextVar("loops")  # and whether each unrolls
_parameters: ContextVar[tuple[Packed, ...]] = ContextVar("parameters")
_WORD = ELEMENTS["int64"]
_LONG_KERNEL = 6000  # bytes of bytecode
_ELEMENTARY = (exponential, gaussian, logarithmic, powers, trigonometric)


def _emitting(builder: ir.IRBuilder) -> AbstractContextManager[None]:
    return emitting(Target(builder, *_vector.get()))


class Packed(types.IterableType):  # type: ignore[misc]
    """Any value of the vocabulary. A parameter also knows where in the frame it starts."""

    def __init__(
        self, description: Description, source: tuple[ParameterClass, int] | None = None
    ) -> None:
        self.description, self.source = description, source
        super().__init__(getattr(description[0], "__name__", "static"))

    @property
    def key(self) -> object:
        return self.description, self.source

    @property
    def iterator_type(self) -> PackedLoop:
        return PackedLoop(_result_of(indexing.start_loop, (self,), _vector.get()).description)

    def unify(self, context: object, other: types.Type) -> Packed | None:
        return other if self.description == (Unset,) and isinstance(other, Packed) else None


class PackedLoop(Packed, types.IteratorType):  # type: ignore[misc]
    @property
    def iterator_type(self) -> PackedLoop:
        return self

    @property
    def yield_type(self) -> Packed:
        return _result_of(_next_index, (self,), _vector.get())  # type: ignore[no-any-return]


def _next_index(cursor: indexing.Cursor) -> indexing.Index:
    return indexing.advance(cursor)[0]


@register_model(PackedLoop)
@register_model(Packed)
class _PackedModel(models.PrimitiveModel):  # type: ignore[misc]
    """Every kernel takes two words, its frame and a table of addresses, whatever it declares."""

    def __init__(self, manager: object, packed: Packed) -> None:
        super().__init__(manager, packed, ir.LiteralStructType(leaf_types(packed.description)))

    def get_argument_type(self) -> tuple[ir.Type, ...]:
        return () if self.fe_type.source[1] else (_WORD, _WORD)

    def from_argument(self, builder: ir.IRBuilder, _: object) -> ir.Value:
        frame, addresses = (Value(word, "int64") for word in builder.function.args[-2:])
        with _emitting(builder):
            kind, start = self.fe_type.source
            item = _read_parameter(kind, start, frame, addresses)
            for other, at in (each.source for each in _parameters.get() if each.source):
                if isinstance(kind, TensorClass) and kind.may_lie_on(other):
                    item = item.beside(address_of(_words_from(at, frame), addresses))
            return _to_numba(builder, item)


def _read_parameter(kind: ParameterClass, start: int, frame: Value, addresses: Value) -> Any:
    return kind.read(_words_from(start, frame), addresses)


def _words_from(start: int, frame: Value) -> Iterator[Value]:
    return (read_word(frame, number) for number in itertools.count(start))


def _from_numba(builder: ir.IRBuilder, kind: types.Type, value: ir.Value | None) -> Any:
    """The Python object for a Numba value, or a stand-in for it if `value` is None."""
    if isinstance(kind, Packed):
        leaves = [
            ir.Constant(leaf, ir.Undefined) if value is None else builder.extract_value(value, n)
            for n, leaf in enumerate(leaf_types(kind.description))
        ]
        return unpack(kind.description, iter(leaves))
    if isinstance(kind, types.BaseTuple):
        items = [None] * len(kind) if value is None else cgutils.unpack_tuple(builder, value)
        return tuple(_from_numba(builder, *pair) for pair in zip(kind, items, strict=True))
    dtype = {types.boolean: "bool", types.float64: "float64"}.get(types.unliteral(kind), "int64")
    number = Value(ir.Constant(ELEMENTS[dtype], 0) if value is None else value, dtype)
    return number.to(_vector.get()[0]) if number.is_float else number


def _to_numba(builder: ir.IRBuilder, item: object) -> ir.Value:
    leaves: list[ir.Value] = []
    pack(item, leaves)
    return cgutils.make_anonymous_struct(builder, leaves)


@cache
def _result_of(function: Callable[..., Any], kinds: tuple[types.Type, ...], _: object) -> Any:
    with defining(ir.Module(), "scratch", 0):
        builder = target().builder
        with _emitting(builder):
            result = function(*(_from_numba(builder, kind, None) for kind in kinds))
            return types.none if result is None else Packed(pack(result, []))


def _outlined(
    module: ir.Module, function: Callable[..., Any], signature: Any, values: list[ir.Value]
) -> ir.Function:
    """A word as a function of its own. Hundreds of inlined copies would take minutes to compile."""
    parameters = [value.type for value in values]
    name = " ".join([function.__name__, *map(str, parameters)])
    if name not in module.globals:
        result = ir.LiteralStructType(leaf_types(signature.return_type.description))
        outlined = ir.Function(module, ir.FunctionType(result, parameters), name)
        outlined.linkage = "internal"
        outlined.attributes.add("noinline")
        builder = ir.IRBuilder(outlined.append_basic_block())
        with _emitting(builder):
            operands = map(_from_numba, itertools.repeat(builder), signature.args, outlined.args)
            builder.ret(_to_numba(builder, function(*operands)))
    return module.globals[name]


def _bind(word: Any, function: Callable[..., Any], operands: Sequence[tuple[Any, ...]]) -> None:
    """Make calls of `word` emit `function`, for each of these classes of operands."""

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = word

        def generic(self, args: tuple[types.Type, ...], _: object) -> Any:
            is_pythons = word is not function or word in _OPERATORS
            if is_pythons and not any(isinstance(arg, Packed) for arg in args[:2]):
                return None
            # Numba goes round again once it has seen the branch that sets the variable.
            if any(getattr(arg, "description", None) == (Unset,) for arg in args):
                return Packed((Unset,))(*args)
            args = tuple(map(types.unliteral, args))
            result = _result_of(function, args, _vector.get())
            return (types.boolean if word is bool else result)(*args)

    def emit(
        context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]
    ) -> ir.Value:
        if _is_long.get() and inspect.getmodule(word) in _ELEMENTARY:
            return builder.call(_outlined(builder.module, function, signature, values), values)
        with _emitting(builder):
            result = function(*map(_from_numba, itertools.repeat(builder), signature.args, values))
            if result is None:
                return context.get_dummy_value()
            return result.ir if word is bool else _to_numba(builder, result)

    templates.infer_global(word, types.Function(templates.infer(Typing)))
    for classes in operands:
        lower_builtin(word, *classes)(emit)


_OPERATORS = [
    *(operator.add, operator.sub, operator.mul, operator.truediv),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
]
_PAIRS = [(Packed, Packed), (Packed, types.Any), (types.Any, Packed)]
for _operator in _OPERATORS:
    _bind(_operator, _operator, _PAIRS)
for _operator in (operator.and_, operator.or_, operator.xor):
    _bind(_operator, masks.logic(_operator), _PAIRS)
_bind(operator.neg, lambda x: -x, [(Packed,)])
_bind(operator.invert, lambda x: ~x, [(Packed,)])
_bind(bool, any_lane, [(Packed,)])
_bind(operator.getitem, memory.load, [(Packed, types.Any)])
_bind(operator.setitem, memory.store, [(Packed, types.Any, types.Any)])
for _word in (getattr(vocabulary, name) for name in vocabulary.__all__):
    if callable(_word):
        _bind(_word, _word, [(types.VarArg(types.Any),)])


@lower_builtin("getiter", Packed)  # type: ignore[untyped-decorator]
def _start_loop(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    with _emitting(builder):
        span = _from_numba(builder, signature.args[0], values[0])
        return _to_numba(builder, indexing.start_loop(span))


@lower_builtin("iternext", PackedLoop)  # type: ignore[untyped-decorator]
@imputils.iternext_impl(imputils.RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, result: Any) -> None:
    with _emitting(builder):
        cursor = _from_numba(builder, signature.args[0], values[0])
        _loops.get().append((builder.block, bool(cursor.span.turns)))
        index, valid = indexing.advance(cursor)
        result.set_valid(valid.ir)
        result.yield_(_to_numba(builder, index))


@lower_cast(Packed, Packed)  # type: ignore[untyped-decorator]
def _settle(context: Any, builder: ir.IRBuilder, source: Packed, result: Packed, value: Any) -> Any:
    return context.get_constant_undef(result) if source.description == (Unset,) else value


def compile_kernel(
    function: FunctionType, real: str, lanes: int, parameters: Sequence[ParameterClass]
) -> tuple[str, ir.Module]:
    """The symbol and the unoptimised module of a kernel, for one class of each parameter."""
    _vector.set((real, lanes))
    _is_long.set(len(function.__code__.co_code) > _LONG_KERNEL)
    _loops.set([])
    _parameters.set(tuple(_parameter_types(parameters)))
    symbol, module = _lower(function, _parameters.get())
    if any(unrolls for _, unrolls in _loops.get()):
        for loop in _loops.get():
            mark_loop(*loop)
    return symbol, module


def _parameter_types(parameters: Sequence[ParameterClass]) -> Iterator[Packed]:
    start = 0
    for kind in parameters:
        with (
            defining(ir.Module(), "scratch", 2) as (frame, addresses),
            _emitting(target().builder),
        ):
            description = pack(_read_parameter(kind, start, frame, addresses), [])
        yield Packed(description, (kind, start))
        start += len(flatten([kind.blank]))


def _lower(function: FunctionType, kinds: tuple[Packed, ...]) -> tuple[str, ir.Module]:
    flags, cpu = compiler.Flags(), registry.cpu_target
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt = False
    # The module is taken before Numba's optimiser, which is tuned for scalar code.
    modules: list[ir.Module] = []
    library = cpu.target_context.codegen().create_library(function.__name__)
    library.add_ir_module = modules.append
    compiled = compiler.compile_extra(
        cpu.typing_context, cpu.target_context, function, kinds, types.none, flags, {}, library
    )
    (module,) = modules
    # Otherwise every other spilled register would straddle two cache lines.
    attributes = module.get_global(compiled.fndesc.mangled_name).attributes
    attributes.add("nounwind")
    attributes.alignstack = 64
    return compiled.fndesc.mangled_name, module
