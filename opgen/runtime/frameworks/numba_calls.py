"""The instructions by which compiled code calls a `Site`. They use Python's C functions only."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.np import numpy_support

from .numba_sites import Shortcut, StoredSite

Typed = tuple[Any, ir.Value]  # a Numba type, and a value of it


class _Emitter:
    """It holds the GIL, and owns each object that it makes until `release`."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder, self.api = context, builder, context.get_python_api(builder)
        self._gil, self._owned = self.api.gil_ensure(), list[ir.Value]()

    def own(self, made: ir.Value) -> ir.Value:
        """A failure leaves the compiled function, with the exception that is set."""
        holder = cgutils.alloca_once(self.builder, self.api.pyobj, zfill=True)
        self.builder.store(made, holder)
        self._owned.append(holder)
        with cgutils.if_unlikely(self.builder, cgutils.is_null(self.builder, made)):
            self.release()
            self.context.call_conv.return_exc(self.builder)
        return made

    def release(self) -> None:
        for holder in self._owned:
            self.api.decref(self.builder.load(holder))
            self.builder.store(self.api.pyobj(None), holder)
        self.api.gil_release(self._gil)

    def pack(self, *items: ir.Value) -> ir.Value:
        return self.own(self.api.tuple_pack(items))

    def apply(self, function: ir.Value, *arguments: ir.Value) -> ir.Value:
        return self.own(self.api.call_function_objargs(function, arguments))

    def loaded(self, site: StoredSite) -> ir.Value:
        """The first call unpickles it, and it is never freed."""
        builder, api = self.builder, self.api
        kept = ir.GlobalVariable(builder.module, api.pyobj, builder.module.get_unique_name("site"))
        kept.linkage, kept.initializer = "internal", api.pyobj(None)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(kept))):
            made = self.own(api.unserialize(api.serialize_object(site)))
            api.incref(made)
            builder.store(made, kept)
        return builder.load(kept)

    def boxed(self, kind: Any, value: ir.Value) -> ir.Value:
        self.context.nrt.incref(self.builder, kind, value)  # boxing takes a reference
        return self.own(self.api.from_native_value(kind, value))

    def view(self, kind: Any, value: ir.Value, layouts: list[ir.Value]) -> ir.Value:
        """Numba's own way to box an array runs Python. Its sizes and strides join `layouts`."""
        if not isinstance(kind, types.Array):
            return self.api.borrow_none()
        builder, api, number = self.builder, self.api, ir.IntType(32)
        array = self.context.make_array(kind)(self.context, builder, value)
        layouts += [array.shape, array.strides]
        dtype, fields = numpy_support.as_dtype(kind.dtype), ("shape", "strides")
        pointers = [*map(array._get_ptr_by_name, fields), array.data]
        arguments = [
            number(kind.ndim),
            *(builder.bitcast(each, api.voidptr) for each in pointers),
            *map(number, (dtype.num, dtype.itemsize)),
        ]
        signature = ir.FunctionType(api.pyobj, [each.type for each in arguments])
        new = cgutils.get_or_insert_function(builder.module, signature, "numba_ndarray_new")
        return self.own(builder.call(new, arguments))

    def as_bytes(self, values: Sequence[ir.Value]) -> ir.Value:
        builder, packed = self.builder, cgutils.make_anonymous_struct(self.builder, values)
        address = builder.bitcast(cgutils.alloca_once_value(builder, packed), self.api.cstring)
        size = self.api.py_ssize_t(self.context.get_abi_sizeof(packed.type))
        return self.own(self.api.bytes_from_string_and_size(address, size))


def emit_call(
    context: Any,
    builder: ir.IRBuilder,
    site: StoredSite,
    inputs: Sequence[Typed],
    attrs: Sequence[Typed],
    outs: Sequence[Typed],
    results: Sequence[Any],
) -> list[ir.Value]:
    """New references to arrays of the types `results`. An absent array has the type of None."""
    emit, layouts = _Emitter(context, builder), list[ir.Value]()
    api = emit.api
    find, call = (api.tuple_getitem(methods, n) for methods in [emit.loaded(site)] for n in (0, 1))
    given, targets = ([emit.view(*each, layouts) for each in group] for group in (inputs, outs))
    key = emit.pack(emit.as_bytes(layouts), *(emit.boxed(*each) for each in attrs))
    leading, trailing, found = emit.pack(*given), emit.pack(*targets), emit.apply(find, key)
    is_quick = cgutils.alloca_once_value(
        builder, builder.icmp_unsigned("!=", found, api.borrow_none())
    )

    def field(name: str) -> ir.Value:
        return api.tuple_getitem(found, Shortcut._fields.index(name))

    places = [place for place, (kind, _) in enumerate(outs) if isinstance(kind, types.Array)]
    for number, place in enumerate(places):
        with builder.if_then(builder.load(is_quick)):
            test = api.tuple_getitem(field("tests"), number)
            is_clear = api.object_istrue(emit.apply(test, *given, *targets[: place + 1]))
            builder.store(cgutils.is_not_null(builder, is_clear), is_quick)
    arrays = cgutils.alloca_once(builder, api.pyobj)
    with builder.if_else(builder.load(is_quick), likely=True) as (quick, ordinary):
        with quick:
            arguments = emit.own(api.sequence_concat(leading, field("hidden")))
            arguments = emit.own(api.sequence_concat(arguments, trailing))
            every = emit.own(api.call(field("run"), arguments))
            builder.store(emit.own(api.sequence_tuple(emit.apply(field("pick"), every))), arrays)
        with ordinary:
            builder.store(emit.apply(call, key, leading, trailing), arrays)
    values = []
    for place, (kind, (own, value)) in enumerate(zip(results, outs, strict=True)):
        if isinstance(own, types.Array):
            context.nrt.incref(builder, own, value)
        else:
            value = api.to_native_value(kind, api.tuple_getitem(builder.load(arrays), place)).value
        values.append(value)
    emit.release()
    return values
