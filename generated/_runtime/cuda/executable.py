# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A plan as a list of launches, which runs on any arrays of one signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ..spec import plan as steps
from ..spec.backend import Signature
from ..spec.dtypes import Array, computed_in
from ..spec.plan import HIDDEN_INPUTS, Plan
from . import routines, staging
from .device import DeviceArray, Driver, Place, Region, code_of, raise_failure, reach
from .frames import Launch, Precision, as_word
from .kernel import Kernel
from .launches import Launches
from .layout import WORD, Space, lay_out
from .tiling import groups

_ALIGNMENT, _BYTE = 256, np.dtype(np.uint8)
_EARLIER = " (in an earlier call on this GPU, whose results are spoilt)"


def launches_of(plan: Plan, signature: Signature, most_bytes: int) -> Launches:
    """A temporary of more than `most_bytes` is worked in tiles, if its steps allow that."""
    whole, named, results = lay_out(plan, signature)
    pack = max(16 // signature.floating.itemsize, 4)
    launches = Launches(Precision(computed_in(signature.floating), pack))
    given = {*HIDDEN_INPUTS, *(spec.name for spec in signature.inputs), *results, None}
    for group in groups(plan, whole, named, most_bytes):
        for tile in group.tiles:
            space, views = Space(whole.extents, tile), dict(named)
            for name in group.own:
                views[name] = space.dense(
                    name, named[name].kind, named[name].dtype, named[name].strides
                )
            for name in sorted(steps.tensors_of(*group.steps)):
                if views[name].array not in given:
                    launches.reserve(views[name])
            for step in group.steps:
                if isinstance(step, steps.Launch):
                    own = [views[use.name] for use in step.uses]
                    launches.run(cast(Kernel, step.kernel), space, own, step.scalars)
                elif isinstance(step, steps.Contract):
                    routines.contract(launches, step, space, views)
                elif isinstance(step, steps.Sort):
                    routines.sort(launches, step, space, views)
                elif isinstance(step, steps.Search):
                    routines.search(launches, step, space, views)
    written = steps.writes(*plan.steps)
    for name, result in results.items():
        if name not in written:
            launches.clear(result)
        elif named[name].array != name:
            launches.copy(named[name], result)
    for check in (step for step in plan.steps if isinstance(step, steps.Verify)):
        for result in results.values():
            routines.report(launches, code_of(check.error), named[check.name], result)
    return launches


class CudaExecutable:
    """It takes `DeviceArray`s and host scalars, or else copies NumPy arrays to a GPU and back."""

    writes_before_checks = True

    def __init__(
        self, plan: Plan, signature: Signature, host_driver: Callable[[], Driver], most_bytes: int
    ) -> None:
        self._host_driver, self._signature = host_driver, signature
        self._inputs = [spec.name for spec in signature.inputs] + [
            *HIDDEN_INPUTS
        ] * plan.takes_hidden
        shapes: Mapping[str, Any] = plan.shapes.derived
        self._outputs = {n: (shapes[n], t) for n, t in signature.dtypes.items() if plan.wanted(n)}
        self.slots: Mapping[str, int] = {name: slot for slot, name in enumerate(self._outputs)}
        launches = launches_of(plan, signature, most_bytes)
        self.launches, self._workspace = launches.all, launches.workspace
        self.nbytes = sum(8 * len(each.words) + 1024 for each in self.launches)
        self._offsets, self.workspace_bytes = {}, 0
        for name, (_, nbytes) in self._workspace.items():
            self._offsets[name] = self.workspace_bytes
            self.workspace_bytes += (nbytes // _ALIGNMENT + 1) * _ALIGNMENT

    def may_overwrite(self, source: str, output: str) -> bool:
        return False

    def function(self, output: str | None = None) -> Callable[..., Any]:
        def call(numbers: Array, *given: Any) -> Any:
            inputs = given[: len(self._inputs)]
            if place := next((x.place for x in inputs if type(x) is DeviceArray), None):
                results = self._run(numbers, place, inputs)
            else:
                results = staging.run(self._host_driver(), partial(self._run, numbers), inputs)
            return results[self.slots[output]] if output else [*results, None]

        return call

    def _run(self, numbers: Array, place: Place, inputs: Sequence[Any]) -> list[Any]:
        driver, results = place.driver, []
        raise_failure(driver, _EARLIER)
        arrays: dict[str, Any] = {routines.FAILURE: driver.failure_address}
        for name, each in zip(self._inputs, inputs, strict=True):
            arrays[name] = each.address if type(each) is DeviceArray else each
        for name, (shape, dtype) in self._outputs.items():
            result, arrays[name] = place.empty(name, shape, dtype)
            results.append(result)
        if self.workspace_bytes:
            _workspace, start = place.empty("", (self.workspace_bytes,), _BYTE)
            arrays |= {name: start + offset for name, offset in self._offsets.items()}
        table = numbers.view(WORD).tolist()
        with driver.current():
            for launch in self.launches:
                words = list(launch.words)
                for word, name, kind in launch.addresses:
                    if type(array := arrays[name]) is int:
                        words[word] = array
                    else:
                        words[word + 1] = as_word(array.item(), kind)
                for word, number in launch.numbers:
                    words[word] = table[number]
                grid = launch.schedule.blocks, launch.schedule.threads, launch.shared_bytes
                regions = partial(self._regions, launch, arrays)
                driver.launch(launch.program, grid, place.stream, words, regions)
        return results

    def _regions(self, launch: Launch, arrays: Mapping[str, Any]) -> list[Region]:
        spans = dict.fromkeys(HIDDEN_INPUTS, (range(8), 8, False))
        spans[routines.FAILURE] = range(16), 8, True
        for spec, each in self._signature.inputs.items():
            if each is not None:
                width = each.dtype.itemsize
                spans[spec.name] = reach(each.shape, each.strides, width), width, False
        for name, (shape, dtype) in self._outputs.items():
            spans[name] = range(int(np.prod(shape)) * dtype.itemsize), dtype.itemsize, True
        for name, (dtype, nbytes) in self._workspace.items():
            spans[name] = range(nbytes), dtype.itemsize, True
        used = {each.array for each in launch.addresses if type(arrays[each.array]) is int}
        return [
            Region(arrays[name] + span.start, len(span), width, is_writable)
            for name, (span, width, is_writable) in spans.items()
            if name in used
        ]
