"""The text of `opgen explain`: how a call of some shapes runs on this CPU, and what slows it."""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from opgen.autodiff.grad_op import family
from opgen.autodiff.residuals import with_residuals
from opgen.codegen.cpu.forms import forms_of
from opgen.dsl.define import Declaration
from opgen.errors import BuildError
from opgen.ir.nodes import Node, TensorRef, walk
from opgen.ir.operator import Operator
from opgen.lowering.lower import swept_form
from opgen.project.scratch import build_in_memory
from opgen.project.settings import shown
from opgen.runtime.calls import api, pullbacks
from opgen.runtime.cpu.machine import host
from opgen.runtime.cpu.schedule.call import CallSchedule, schedule_call
from opgen.runtime.cpu.schedule.kernels import KernelSchedule

_DWARFS, _LEAST_BYTES = 2, 2**20  # times all inputs together
_LEAST_CYCLES = 1e5  # of a scalar kernel that is worth a note


def _arguments(words: Sequence[str]) -> tuple[list[tuple[int, ...] | None], dict[str, Any]]:
    shapes: list[tuple[int, ...] | None] = []
    attrs = {}
    for word in words:
        name, is_attr, text = word.partition("=")
        if is_attr:
            try:
                attrs[name] = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                attrs[name] = text
        elif re.fullmatch(r"\(?(\d+(, ?\d+)*,?)?\)?|None", word):
            shapes.append(None if word == "None" else tuple(map(int, re.findall(r"\d+", word))))
        else:
            raise BuildError(f"{word!r} is no shape\nWrite one as 256,1024, and an attr as axis=0.")
    return shapes, attrs


def size(nbytes: float) -> str:
    if nbytes < 2**10:
        return f"{nbytes:.0f} bytes"
    return f"{nbytes / 2**20:.1f} MiB" if nbytes >= 2**20 else f"{nbytes / 2**10:.1f} KiB"


class _Lines:
    """The line of the declaration that each tensor of a member comes from."""

    def __init__(self, member: Operator) -> None:
        self._location, forms = member.location, forms_of(member)
        self._names: dict[str, list[str]] = {}
        for form in filter(
            None, [forms.fused, forms.split, forms.direct, swept_form(member, forms.fused)]
        ):
            for each in (storage for storage in form.storage if storage.node):
                self._names.setdefault(each.name, _nearest_names(each.node, form.names))

    def of(self, tensor: str) -> str:
        file, first = self._location.file, self._location.line
        rest = takewhile(bool, (linecache.getline(file, number) for number in count(first)))
        numbered = list(enumerate(rest, first))
        patterns = (
            rf"""^[\w\s,]*\b{name}\b[\w\s,]*=|output\(["']{name}["']"""
            for name in map(re.escape, self._names.get(tensor, [tensor.removesuffix("_grad")]))
        )
        found = (next((n for n, text in numbered if re.search(p, text)), first) for p in patterns)
        return f"{shown(Path(file))}:{max(found, default=first)}"


def _nearest_names(root: Any, names: Mapping[Node, str]) -> list[str]:
    nearest = walk([root], lambda node: () if node in names else node.args)
    found = []
    for node in nearest:
        if node in names:
            found.append(names[node])
        elif isinstance(node, TensorRef):
            found.append(node.name.removesuffix("_grad"))
    return found


def _described(
    schedule: CallSchedule, lines: _Lines, temporaries: Collection[str], given: int
) -> Iterator[str]:
    yield from str(schedule).splitlines()
    sizes: dict[str, int] = {}
    for group, steps in schedule.groups:
        for name in (use.name for step in group.steps for use in getattr(step, "uses", ())):
            if name in temporaries and (buffer := group.layout.buffers[name]).array.endswith(name):
                sizes[name] = buffer.nbytes
        for step in (each for each in steps if isinstance(each, KernelSchedule)):
            if not step.vectors.along and step.cycles * group.count(group.tile) > _LEAST_CYCLES:
                result = next(use.name for use in step.step.uses if use.mode != "read")
                kernel = step.step.kernel.function.__name__
                yield f"{lines.of(result)}: the loops of {kernel} stay scalar"
    for name, nbytes in sizes.items():
        yield f"temporary {name}: {size(nbytes)}"
    for name, nbytes in sizes.items():
        if nbytes > max(_DWARFS * given, _LEAST_BYTES):
            ratio = nbytes / max(given, 1)
            yield f"{lines.of(name)}: {name} is {ratio:.0f} times the size of the inputs"


def explanation(declaration: Declaration, words: Sequence[str]) -> Iterator[str]:
    """`words` are a shape for each input, and attrs as name=value. Floats are float32."""
    shapes, keywords = _arguments(words)
    members, _ = with_residuals(family(declaration._operator()))
    function = getattr(build_in_memory([declaration], cuda=False), declaration.name)
    try:
        operator, ordered, attrs = api.bind(function, shapes, keywords)
        inputs = [
            shape
            if shape is None
            else np.empty(shape, np.float32 if spec.dtype is float else spec.dtype)
            for spec, shape in zip(operator.tensors, ordered, strict=True)
        ]
        plan, signature = operator.planned(inputs, attrs, operator.visible)
    except (TypeError, ValueError, MemoryError) as error:
        raise BuildError(str(error)) from None
    given = sum(each.nbytes for each in inputs if each is not None)
    passes = [("Forward", members[0], plan, signature)]
    if operator.maker:
        kept = pullbacks.worth_keeping(operator, inputs, attrs)
        every, signature = operator.planned(inputs, attrs, (*operator.everything._fields, *kept))
        derived: Mapping[str, Any] = every.shapes.derived
        outputs = {name: np.empty(derived[name], signature.dtypes[name]) for name in every.outputs}
        leading, saved = pullbacks.kept_for_backward(operator, inputs, outputs)
        incoming = [outputs[name.removesuffix("_grad")] for name in operator.grad.incoming]
        arguments = [*leading, *incoming, *saved, *map(outputs.get, kept)]
        passes.append(
            (
                "Backward",
                members[1],
                *operator.grad.planned(arguments, attrs, operator.grad.visible),
            )
        )
    for title, member, plan, signature in passes:
        yield f"{title} pass"
        schedule = schedule_call(plan, signature, host())
        temporaries = plan.needed.difference(plan.outputs)
        lines = [*_described(schedule, _Lines(member), temporaries, given)]
        if title == "Backward":
            lines += [f"kept by vjp, {name}: {size(outputs[name].nbytes)}" for name in kept]
        yield from (f"  {line}" for line in lines)
