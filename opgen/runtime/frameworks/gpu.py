"""An operator on the arrays of a GPU, whichever framework they belong to."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np

from ..calls.cache import Cache
from ..calls.operator import Operator
from ..calls.pullbacks import stand_in
from ..cuda import backend
from ..cuda.device import DeviceArray


class GpuOperator(Operator):
    """Its inputs are `DeviceArray`s and the host's scalars. `dtypes` overrule those of outputs."""

    dtypes: Mapping[str, np.dtype[Any]]

    def arrays(self, inputs: Sequence[Any]) -> list[Any]:
        samples = [stand_in(x.shape, x.dtype) if type(x) is DeviceArray else x for x in inputs]
        checked = super().arrays(samples)
        return [x if type(x) is DeviceArray else y for x, y in zip(inputs, checked, strict=True)]

    def output_dtypes(self, inputs: Sequence[Any]) -> dict[str, np.dtype[Any]]:
        return {**super().output_dtypes(inputs), **self.dtypes}


@cache
def on_gpu(operator: Operator, dtypes: tuple[tuple[str, np.dtype[Any]], ...] = ()) -> Operator:
    twin = cast(GpuOperator, copy.copy(operator))
    twin.__class__, twin.cache, twin.dtypes = GpuOperator, Cache(), dict(dtypes)
    twin.retarget(backend.Cuda(), backend.kernels_of(operator.module))
    return twin
