"""What each section measures. Those that compare sides leave out operators only to save time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from . import footprint, processes, speed
from .case import Floats
from .cases import AWKWARD, LIBRARY, LONG_ROWS, PER_ELEMENT_OR_ROW, pick
from .cases.gallery import GALLERY
from .options import Options
from .results import Row

SAMPLE = pick(
    "mish relu gelu elementwise_mul reduce_sum softmax layer_norm smooth_l1_loss embedding"
    " linear_scan"
)
LARGE_SAMPLE = pick("mish relu elementwise_mul reduce_sum softmax layer_norm")
TINY = pick(
    "mish rrelu relu sigmoid gelu dropout elementwise_mul add reduce_sum cumsum softmax layer_norm"
    " smooth_l1_loss softmax_cross_entropy embedding fc matmul"
)
MEMORY_BOUND = pick("relu leaky_relu add elementwise_mul reduce_sum rms_norm")
COMPUTE_BOUND = pick("mish softplus gelu power sigmoid_focal_loss soft_dtw")
GROWING = [
    *(case for case in LONG_ROWS if case.operator in ("softmax", "cumsum")),
    *pick("embedding pairwise_distance max_pool2d"),
    replace(
        pick("conv2d")[0],
        variant="3×3, one tall image",
        inputs=lambda n: [Floats((1, 32, n // 2**12, 128)), Floats((32, 32, 3, 3))],
        attrs={"stride": 1, "padding": 1},
    ),
]
# With the inputs that the results replace. Repeated calls keep the values in range.
IN_PLACE = [
    *((case, [0, 2, 3]) for case in GALLERY if case.operator == "adamw"),
    *((case, [0]) for case in pick("add sigmoid")),
]

MEASURES: dict[str, Callable[[str, Options], Iterator[Row]]] = {
    "gallery": partial(speed.against_peers, cases=GALLERY, elements=2**20),
    "gallery-memory": partial(footprint.backward_memory, cases=GALLERY),
    "gallery-startup": partial(processes.first_gradient, cases=GALLERY),
    "in-place": partial(footprint.in_place, cases=IN_PLACE),
    "layouts": partial(speed.layouts, cases=pick("relu mish add")),
    "library": partial(speed.against_peers, cases=LIBRARY, elements=2**20),
    "awkward": partial(speed.against_peers, cases=AWKWARD, elements=2**20),
    "float64": partial(speed.against_peers, cases=SAMPLE, elements=2**20, dtype="float64"),
    "small": partial(speed.against_peers, cases=SAMPLE, elements=2**12),
    "large": partial(speed.against_peers, cases=LARGE_SAMPLE, elements=2**24),
    "chains": partial(speed.chains, cases=pick("relu leaky_relu sigmoid mish softmax")),
    "bandwidth": partial(speed.bandwidth, cases=MEMORY_BOUND),
    "scaling": partial(speed.scaling, cases=COMPUTE_BOUND),
    "overhead": partial(speed.overhead, cases=TINY),
    "memory": partial(footprint.memory, cases=PER_ELEMENT_OR_ROW),
    "growth": partial(footprint.growth, cases=GROWING),
    "startup": partial(processes.startup, cases=pick("mish softmax fc conv2d attention soft_dtw")),
    "rebuild": processes.rebuild,
    "bindings": speed.binding_cost,
    "torch-binding": partial(speed.torch_binding, cases=pick("mish soft_dtw")),
}
