"""The elementary functions against SciPy in higher precision, and against mpmath.

Run as a script, this prints the figures of docs/accuracy.md from a larger sample.
"""

import collections
import ctypes
import functools
import itertools

import llvmlite.binding as llvm
import mpmath as mp
import numpy as np
import pytest
from llvmlite import ir
from scipy import special

from opgen.runtime.cpu import vocabulary
from opgen.runtime.cpu.llvm.control import count_to
from opgen.runtime.cpu.llvm.values import Target, Value, constant, emitting, llvm_type
from opgen.runtime.cpu.machine import describe, host


def lgamma(x):
    """SciPy overflows at subnormal numbers, and gives -inf at -inf."""
    return np.where((abs(x) < 1e-20) | np.isinf(x), abs(np.log(abs(x))), special.gammaln(x) + 0.0)


BOUNDS = collections.defaultdict(lambda: 4, erfc=8, tan=8, lgamma=16, digamma=16)
LANES = {"float32": 16, "float64": 8}
REFERENCES = {
    "exp": (np.exp, mp.exp),
    "expm1": (np.expm1, mp.expm1),
    "log": (np.log, mp.log),
    "log1p": (np.log1p, mp.log1p),
    "tanh": (np.tanh, mp.tanh),
    "sigmoid": (special.expit, lambda x: 1 / (1 + mp.exp(-x))),
    "softplus": (lambda x: np.logaddexp(x, 0), lambda x: mp.log1p(mp.exp(x))),
    "sin": (np.sin, mp.sin),
    "cos": (np.cos, mp.cos),
    "erf": (special.erf, mp.erf),
    "erfc": (special.erfc, mp.erfc),
    "power": (np.power, mp.power),
    "logaddexp": (np.logaddexp, lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b)))),
    "exp2": (np.exp2, lambda x: 2**x),
    "log2": (np.log2, lambda x: mp.log(x, 2)),
    "log10": (np.log10, mp.log10),
    "tan": (np.tan, mp.tan),
    "asin": (np.arcsin, mp.asin),
    "acos": (np.arccos, mp.acos),
    "atan": (np.arctan, mp.atan),
    "atan2": (np.arctan2, lambda y, x: mp.atan2(y, x) if y else None),
    "hypot": (np.hypot, mp.hypot),
    "sinh": (np.sinh, mp.sinh),
    "cosh": (np.cosh, mp.cosh),
    "asinh": (np.arcsinh, mp.asinh),
    "acosh": (np.arccosh, mp.acosh),
    "atanh": (np.arctanh, mp.atanh),
    "lgamma": (lgamma, lambda x: mp.loggamma(x).real),
    "digamma": (special.digamma, mp.digamma),
}
BINARY = ("power", "logaddexp", "atan2", "hypot")
SATURATING = ("exp", "expm1", "exp2", "tanh", "sigmoid", "softplus", "erf", "erfc", "logaddexp")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_function = pytest.mark.parametrize("name", REFERENCES)
each_type = pytest.mark.parametrize("dtype", LANES)
# "narrow" is the host without the tables of AVX-512. The generic x86-64 CPU has no FMA either.
CPUS = ["host", "narrow", "generic"]
each_cpu = pytest.mark.parametrize("cpu", CPUS)


def loop_module(function, arity, dtype, lanes, described):
    module, vector = ir.Module(), llvm_type(dtype, lanes)
    signature = ir.FunctionType(
        ir.VoidType(), [ir.IntType(64), *[vector.as_pointer()] * (arity + 1)]
    )
    loop = ir.Function(module, signature, "loop")
    count, out, *inputs = loop.args
    builder = ir.IRBuilder(loop.append_basic_block())
    target = Target(builder, dtype, lanes, described)
    with emitting(target), count_to(Value(count, "int64")) as step:
        loads = [builder.load(builder.gep(each, [step.ir]), align=4) for each in inputs]
        result = function(*(Value(load, dtype, lanes) for load in loads))
        builder.store(result.ir, builder.gep(out, [step.ir]), align=4)
    builder.ret_void()
    return llvm.parse_assembly(str(module))


@functools.cache
def compile_loop(function, arity, dtype, lanes, cpu):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten() if cpu != "generic" else ""
    name = llvm.get_host_cpu_name() if cpu != "generic" else cpu
    family = llvm.Target.from_default_triple()
    machine = family.create_target_machine(name, features, opt=3, jit=True)
    used = features.replace("+avx512", "-avx512") if cpu == "narrow" else features
    module = loop_module(function, arity, dtype, lanes, describe(host().architecture, name, used))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def evaluate(function, *arrays, cpu="host", lanes=None):
    function = getattr(vocabulary, function) if isinstance(function, str) else function
    dtype, size = arrays[0].dtype.name, arrays[0].size
    lanes = lanes or LANES[dtype]
    engine = compile_loop(function, len(arrays), dtype, lanes, cpu)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (len(arrays) + 1))
    padded = [np.pad(array, (0, -size % lanes)) for array in arrays]
    out = np.empty_like(padded[0])
    loop = signature(engine.get_function_address("loop"))
    loop(out.size // lanes, *(array.ctypes.data for array in (out, *padded)))
    return out[:size]


def special_values(dtype):
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        0.5,
        1,
        2,
        3,
        2 / limits.eps - 1,
        2 / limits.eps,
        limits.max,
        np.inf,
        np.nan,
    ]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def sample(dtype, count, rng):
    """Any bit pattern, ordinary sizes, and the places where formulas change or cancel."""
    limits = np.finfo(dtype)
    edges = np.log([limits.max, limits.tiny, limits.smallest_subnormal], dtype="float64")
    groups = [
        np.frombuffer(rng.bytes(count * limits.bits // 8), dtype),
        rng.choice([-1, 1], count) * 2 ** rng.uniform(-30, 30, count),
        rng.uniform(-1, 1, count) * rng.choice([0.5, 1, 2, 4], count),
        rng.uniform(-1, 1, count) * rng.choice([8, 30, -edges[2]], count),
        rng.choice([*edges, *np.sqrt(-edges[1:])], count) + rng.normal(0, 0.5, count),
        rng.choice([-1, 1], count) + rng.normal(0, 1, count) * 2 ** rng.uniform(-50, 0, count),
        np.round(2 ** rng.uniform(0, 25, count)) * (np.pi / 2),
        2 ** rng.uniform(-limits.nmant, 2, count) * float(limits.tiny),
    ]
    return np.concatenate(groups, dtype=dtype)


def arguments(name, dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    a, edges = sample(dtype, count, rng), special_values(dtype)
    if name in ("lgamma", "digamma"):  # Their zeros, poles and seams.
        places = rng.choice([-7, -2.457, -0.5, 0.5, 1.4616321449683623, 2, 4.5], count)
        near = places + rng.normal(0, 1, count) * 2 ** rng.uniform(-50, 0, count)
        a = np.concatenate([a, near], dtype=dtype)
    if name not in BINARY:
        return [np.concatenate([a, edges])]
    if name == "power":  # Exponents that spread the results from underflow to overflow.
        b = rng.uniform(-1.1, 1.1, a.size) * np.log(np.finfo(dtype).max) / np.log(abs(a))
        b = np.where(rng.random(a.size) < 0.4, rng.uniform(-17, 17, a.size), b)
        b = np.where(a < 0, np.round(b), b)
    else:
        b = a + rng.normal(0, 3, a.size)
    b = np.where(rng.random(a.size) < 0.25, rng.permutation(a), b).astype(dtype)
    pairs = np.array(list(itertools.product(edges, edges))).T
    return [np.concatenate(each) for each in zip((a, b), pairs, strict=True)]


def reference(name, inputs):
    """The true result as the nearest float64, and what that leaves out, in its ulps."""
    fast, precise = REFERENCES[name]
    nearest = fast(*(each.astype("float64") for each in inputs))
    excess = np.zeros_like(nearest)
    if inputs[0].dtype == "float64":
        # SciPy flushes some subnormal results, so a zero at a modest argument is checked too.
        modest = np.all([(abs(each) < 1e3) & (each != 0) for each in inputs], axis=0)
        tame = (abs(inputs[0]) < 1e100) | (name not in SATURATING)
        chosen = np.isfinite([nearest, *inputs]).all(axis=0) & ((nearest != 0) | modest) & tame
        with mp.workprec(160):
            for at in np.flatnonzero(chosen):
                true = precise(*(mp.mpf(float(each[at])) for each in inputs))
                if true is None:  # mpmath has no signed zeros
                    continue
                nearest[at] = float(true)
                excess[at] = (true - float(true)) / float(np.spacing(abs(nearest[at])))
    return nearest, excess


def ulp_errors(name, inputs, actual, nearest, excess):
    """Infinite where a NaN, an infinity or a sign is wrong."""
    expected = nearest.astype(actual.dtype)
    size = abs(expected)
    if name == "logaddexp":  # It adds two terms, which may cancel.
        size = np.maximum(size, abs(nearest - np.maximum(*inputs)).astype(actual.dtype))
    if name in ("lgamma", "digamma"):  # So does the reflection of a negative argument.
        mirrored = abs(REFERENCES[name][0](1 + abs(inputs[0].astype(float)))).clip(1, 1e30)
        size = np.where(inputs[0] < 0, np.fmax(size, mirrored.astype(size.dtype)), size)
    below_largest = np.nextafter(np.finfo(actual.dtype).max, 0, dtype=actual.dtype)
    errors = abs((actual - nearest) / np.spacing(np.minimum(size, below_largest)) - excess)
    errors[~np.isfinite(expected) & (actual == expected)] = 0
    errors[(np.signbit(actual) != np.signbit(expected)) & (size <= abs(expected))] = np.inf
    errors[np.isnan(actual) & np.isnan(expected)] = 0
    return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)


@functools.cache
def case(name, dtype):
    inputs = arguments(name, dtype, {"float32": 60_000, "float64": 300}[dtype])
    return inputs, reference(name, inputs)


@each_cpu
@each_type
@each_function
def test_error_is_within_the_bound(name, dtype, cpu):
    inputs, expected = case(name, dtype)
    errors = ulp_errors(name, inputs, evaluate(name, *inputs, cpu=cpu), *expected)
    assert errors.max() <= BOUNDS[name], [each[errors.argmax()] for each in inputs]


def sigmoid_beside_softplus(x):
    return vocabulary.sigmoid_from(x, vocabulary.exp_nonpositive(-abs(x)))


@each_cpu
@each_type
def test_a_sigmoid_from_a_shared_exponential_keeps_the_bound(dtype, cpu):
    inputs, expected = case("sigmoid", dtype)
    actual = evaluate(sigmoid_beside_softplus, *inputs, cpu=cpu)
    assert ulp_errors("sigmoid", inputs, actual, *expected).max() <= BOUNDS["sigmoid"]


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@each_type
@each_function
def test_a_lane_does_not_depend_on_its_neighbours(name, dtype):
    inputs = arguments(name, dtype, 2000)
    order = np.random.default_rng(1).permutation(inputs[0].size)
    mixed = evaluate(name, *(each[order] for each in inputs))
    assert_same_bits(mixed, evaluate(name, *inputs, lanes=1)[order])


@each_cpu
@each_type
@pytest.mark.parametrize("name", [name for name in REFERENCES if name not in BINARY])
def test_zeros_and_limits_are_exact(name, dtype, cpu):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1.0 if name == "log" else 0.0], dtype)
    expected = REFERENCES[name][0](x.astype("float64")).astype(dtype)
    exact = expected != np.log(2, dtype=dtype)
    assert_same_bits(evaluate(name, x, cpu=cpu)[exact], expected[exact])


@each_cpu
@each_type
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "sin", "cos", "erf"])
def test_bounded_functions_never_pass_one(name, dtype, cpu):
    assert abs(evaluate(name, np.linspace(-40, 40, 1_000_001, dtype=dtype), cpu=cpu)).max() <= 1


@each_cpu
@each_type
def test_special_powers_are_those_of_c(dtype, cpu):
    a, b = np.array(list(itertools.product(special_values(dtype), repeat=2))).T.copy()
    fixed = ~(np.isfinite(a) & np.isfinite(b)) | (a == 0) | (b == 0) | (abs(a) == 1)
    assert_same_bits(evaluate("power", a, b, cpu=cpu)[fixed], np.power(a, b)[fixed])


@each_cpu
@each_type
def test_the_shortcut_for_nonpositive_arguments_matches_exp(dtype, cpu):
    x = -abs(arguments("exp", dtype, 2000)[0])
    assert_same_bits(evaluate("exp_nonpositive", x, cpu=cpu), evaluate("exp", x, cpu=cpu))


@each_type
def test_power_takes_a_scalar_beside_a_vector(dtype):
    a = np.arange(-9, 10, dtype=dtype)
    cubes = evaluate(lambda x: vocabulary.power(x, constant(3, dtype)), a)
    doublings = evaluate(lambda x: vocabulary.power(constant(2, dtype), x), a)
    np.testing.assert_array_max_ulp(cubes, a * a * a, 1)
    np.testing.assert_array_equal(doublings, np.ldexp(np.ones_like(a), a.astype(int)))


@each_cpu
def test_powers_that_float32_can_hold_are_exact(cpu):
    roots = np.arange(1.0, 4097)[:, None, None] * 2.0 ** np.arange(-12, 5)[:, None]
    roots, counts = np.broadcast_arrays(roots, np.arange(1.0, 25))
    for degree in (1, 2):
        a, b, exact = roots**degree, counts / degree, roots**counts
        held = (a.astype("float32") == a) & (exact.astype("float32") == exact)
        actual = evaluate("power", a[held].astype("float32"), b[held].astype("float32"), cpu=cpu)
        np.testing.assert_array_equal(actual, exact[held])


@each_cpu
@each_type
def test_whole_powers_of_two_and_ten_are_exact(dtype, cpu):
    limits = np.finfo(dtype)
    n = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(np.ones(n.size, dtype), n)
    np.testing.assert_array_equal(evaluate("exp2", n.astype(dtype), cpu=cpu), powers)
    np.testing.assert_array_equal(evaluate("log2", powers, cpu=cpu), n)
    n = np.arange(np.ceil(np.log10(limits.tiny)), np.log10(limits.max)).astype(int)
    powers = np.array([float(f"1e{each}") for each in n], dtype)
    np.testing.assert_array_equal(evaluate("log10", powers, cpu=cpu), n)


@each_type
@pytest.mark.parametrize(("name", "order"), [("trigamma", 1), ("tetragamma", 2)])
def test_the_derivatives_of_digamma(name, order, dtype):
    x = np.concatenate([np.geomspace(1e-9, 1e9, 100), np.arange(-9.9, 9, 0.25)], dtype=dtype)
    expected = [float(mp.psi(order, each)) for each in x.tolist()]
    np.testing.assert_allclose(evaluate(name, x), expected, 16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("lanes", [4, 32])
@each_type
def test_one_unusual_lane_is_noticed_at_any_position(dtype, lanes):
    x = 1 - np.eye(lanes, dtype=dtype).ravel()
    np.testing.assert_array_equal(evaluate("log", x, lanes=lanes), np.log(x))


def worst_errors(name, function=None):
    for dtype, count in ("float32", 1_000_000), ("float64", 10_000):
        inputs = arguments(name, dtype, count)
        expected = reference(name, inputs)
        *with_fma, without = (
            ulp_errors(name, inputs, evaluate(function or name, *inputs, cpu=cpu), *expected).max()
            for cpu in CPUS
        )
        yield from (max(with_fma), without)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        for function_name in REFERENCES:
            print(function_name, *(f"{error:.2f}" for error in worst_errors(function_name)))
        shared = worst_errors("sigmoid", sigmoid_beside_softplus)
        print("sigmoid beside softplus", *(f"{error:.2f}" for error in shared))
