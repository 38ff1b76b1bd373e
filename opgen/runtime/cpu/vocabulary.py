"""The vocabulary of kernels.

A kernel reads like scalar code. Which of its loops fills the SIMD lanes is a matter of the types
that it is compiled for, so one source serves rows, columns and short last dimensions.
"""

# isort: skip_file

from math import inf, nan

from .math.arithmetic import (
    abs, ceil, clip, faint_product, floor, floor_divide, gated, isfinite, isinf, isnan, maximum,
    minimum, relu, remainder, round, rsqrt, share, sign, sqrt, to_float, to_int,
)  # fmt: skip
from .math.bases import exp2, log2, log10
from .math.draws import integers, uniform, uniform_from
from .math.exponential import (
    exp, exp_nonpositive, exp_of_gap, expm1, sigmoid, sigmoid_from, sigmoid_slope, tanh, tanh_slope,
)  # fmt: skip
from .math.gamma import digamma, lgamma, tetragamma, trigamma
from .math.gaussian import erf, erfc
from .math.hyperbolic import acosh, asinh, atanh, cosh, sinh
from .math.logarithmic import log, log1p, logaddexp, softplus, softplus_from
from .math.powers import power
from .math.triangles import (
    acos, asin, atan, atan2, atan2_slope, hypot, hypot_slope, one_minus_square,
)  # fmt: skip
from .math.trigonometric import cos, sin, tan
from .llvm.indexing import backwards, band_of, in_bands, position
from .access.leaders import include_leader, leading_place, start_argmax, start_argmin
from .math.masks import patch, reaches
from .access.memory import add_to, fetch_next, max_into, min_into
from .access.factors import include_factor, product_of, start_prod
from .access.ragged import balanced, between, within
from .llvm.control import unset
from .access.reductions import (
    include, include_first, include_unless, result, start_first, start_max, start_min, start_sum,
)  # fmt: skip
from .access.scans import running_sum, scan, start_scan
from .llvm.choices import where

__all__ = [
    "abs", "acos", "acosh", "add_to", "asin", "asinh", "atan", "atan2", "atan2_slope", "atanh",
    "backwards", "balanced", "band_of", "between", "ceil", "clip", "cos", "cosh", "digamma", "erf",
    "erfc", "exp", "exp2", "exp_nonpositive", "exp_of_gap", "expm1", "faint_product", "fetch_next",
    "floor", "floor_divide", "gated", "hypot", "hypot_slope", "in_bands", "include",
    "include_factor", "include_first", "include_leader", "include_unless", "inf", "integers",
    "isfinite", "isinf", "isnan", "leading_place", "lgamma", "log", "log1p", "log2", "log10",
    "logaddexp", "max_into", "maximum", "min_into", "minimum", "nan", "one_minus_square", "patch",
    "position", "power", "product_of", "reaches", "relu", "remainder", "result", "round", "rsqrt",
    "running_sum", "scan", "share", "sigmoid", "sigmoid_from", "sigmoid_slope", "sign", "sin",
    "sinh", "softplus", "softplus_from", "sqrt", "start_argmax", "start_argmin", "start_first",
    "start_max", "start_min", "start_prod", "start_scan", "start_sum", "tan", "tanh", "tanh_slope",
    "tetragamma", "to_float", "to_int", "trigamma", "uniform", "uniform_from", "unset", "where",
    "within",
]  # fmt: skip
