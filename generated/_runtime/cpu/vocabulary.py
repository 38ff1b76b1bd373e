# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The vocabulary of kernels.

A kernel reads like scalar code. Which of its loops fills the SIMD lanes is a matter of the types
that it is compiled for, so one source serves rows, columns and short last dimensions.
"""

# isort: skip_file

from math import inf, nan

from .math.arithmetic import (
    abs, ceil, clip, faint_product, floor, floor_divide, gated, isnan, maximum, minimum, relu,
    remainder, round, rsqrt, share, sign, sqrt, to_float, to_int,
)  # fmt: skip
from .math.draws import uniform, uniform_from
from .math.exponential import (
    exp, exp_nonpositive, exp_of_gap, expm1, sigmoid, sigmoid_from, sigmoid_slope, tanh, tanh_slope,
)  # fmt: skip
from .math.gaussian import erf, erfc
from .math.logarithmic import log, log1p, logaddexp, softplus, softplus_from
from .math.powers import power
from .math.trigonometric import cos, sin
from .llvm.indexing import backwards, position
from .access.leaders import include_leader, leading_place, start_argmax, start_argmin
from .math.masks import patch, reaches
from .access.memory import add_to, fetch_next
from .llvm.control import unset
from .access.reductions import (
    include, include_first, include_unless, result, start_first, start_max, start_min, start_sum,
)  # fmt: skip
from .access.scans import running_sum, scan, start_scan
from .llvm.values import where

__all__ = [
    "abs", "add_to", "backwards", "ceil", "clip", "cos", "erf", "erfc", "exp", "exp_nonpositive",
    "exp_of_gap", "expm1", "faint_product", "fetch_next", "floor", "floor_divide", "gated",
    "include", "include_first", "include_leader", "include_unless", "inf",
    "isnan", "leading_place", "log", "log1p", "logaddexp", "maximum", "minimum",
    "nan", "patch", "position", "power", "reaches", "relu", "remainder", "result", "round", "rsqrt",
    "running_sum", "scan", "share", "sigmoid", "sigmoid_from", "sigmoid_slope", "sign", "sin",
    "softplus", "softplus_from", "sqrt", "start_argmax", "start_argmin", "start_first", "start_max",
    "start_min", "start_scan", "start_sum", "tanh", "tanh_slope", "to_float", "to_int", "uniform",
    "uniform_from", "unset", "where",
]  # fmt: skip
