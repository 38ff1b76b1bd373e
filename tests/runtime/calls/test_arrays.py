"""Arrays as users have them give the result of a clean array, or an error with the cause."""

import array

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops

RANDOM = np.random.default_rng(0)
X, Y, W = (RANDOM.normal(size=size).astype(np.float32) for size in [(6, 20), (6, 20), (20, 4)])
IDS = np.array([[5, 0, 2], [2, 2, 1]])


def unaligned(a):
    view = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    view[...] = a
    return view


def read_only(a):
    copy = a.copy()
    copy.flags.writeable = False
    return copy


def field_of_records(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


class OnlyDLPack:
    def __init__(self, a):
        a = a.copy()
        self.__dlpack__, self.__dlpack_device__ = a.__dlpack__, a.__dlpack_device__


class OnlyArrayProtocol:
    def __init__(self, a):
        self.a = a.copy()

    def __array__(self, dtype=None, copy=None):
        return self.a


class Subclass(np.ndarray):
    pass


LAYOUTS = {
    "transposed": lambda a: a.T.copy().T,
    "sliced": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "padded rows": lambda a: np.pad(a, 1)[1:-1, 1:-1],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "field of records": field_of_records,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "subclass": lambda a: a.copy().view(Subclass),
}
SOURCES = LAYOUTS | {
    "read-only": read_only,
    "dlpack": OnlyDLPack,
    "array protocol": OnlyArrayProtocol,
    "buffer": lambda a: memoryview(a.copy()),
}
# One operator for each way in which a kernel or BLAS reads its inputs.
CALLS = {
    "elementwise": (ops.subtract, X, Y),
    "rows": (ops.softmax, X),
    "product": (ops.fc, X, W),
    "lookup": (lambda table, ids, **out: ops.embedding(weight=table, ids=ids, **out), X, IDS),
    "recurrence": (ops.linear_scan, X / 4, Y),
    "gradient": (lambda x, g: ops.softmax_grad(x, g).x_grad, X, Y),
}


def assert_same(actual, expected):
    assert type(actual) is np.ndarray
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.parametrize("source", SOURCES)
def test_inputs_of_any_layout_and_origin(kind, source):
    function, *clean = CALLS[kind]
    given = list(map(SOURCES[source], clean))
    for _ in range(2):  # the second call takes the remembered path
        assert_same(function(*given), function(*clean))
    for after, before in zip(given, clean, strict=True):
        if isinstance(after, np.ndarray):
            assert_array_equal(after, before)


@pytest.mark.parametrize("kind", [kind for kind in CALLS if kind != "gradient"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_destinations_of_any_layout(kind, layout):
    function, *inputs = CALLS[kind]
    expected = function(*inputs)
    flat = LAYOUTS[layout](np.zeros_like(expected).reshape(len(expected), -1))
    out = flat.reshape(expected.shape)
    assert function(*inputs, out=out) is out
    assert_allclose(out, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", CALLS)
def test_broadcast_views(kind):
    function, *inputs = CALLS[kind]
    views = [np.broadcast_to(each[:1], each.shape) for each in inputs]
    assert_same(function(*views), function(*(view.copy() for view in views)))


def test_memory_maps(tmp_path):
    np.save(tmp_path / "x.npy", X)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", X.dtype, X.shape)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same(ops.subtract(mapped, Y), X - Y)
    ops.subtract(mapped, Y, out=out).flush()
    assert_same(np.load(tmp_path / "out.npy"), X - Y)


def test_tensors_of_frameworks():
    torch = pytest.importorskip("torch")
    assert_same(ops.subtract(torch.tensor(X.T).T, torch.tensor(Y)), X - Y)
    halves = torch.tensor(X, dtype=torch.float16)
    assert ops.subtract(halves, 1).dtype == np.float16
    with pytest.raises(TypeError, match=r"subtract: x cannot be read .*requires grad.*`torch`"):
        ops.subtract(torch.ones(2, requires_grad=True), 1)
    with pytest.raises(TypeError, match="subtract: y cannot be read as an array on the CPU"):
        ops.subtract(1, torch.ones(2, device="meta"))


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [
        (X, 0.1, np.float32),
        (3, X, np.float32),
        (X, True, np.float32),
        (X, np.float64(0.5), np.float64),
        (X, np.array(0.5, np.float32), np.float32),
        (X, Y.astype(float), np.float64),
        (X, np.arange(20), np.float32),
        (X, Y > 0, np.float32),
        (np.arange(3, dtype=np.uint8), np.int8(5), np.float64),
        ([[1, 2], [3, 4]], (0.5, 1.5), np.float64),
        (range(3), array.array("f", [1, 2, 3]), np.float32),
        (10**30, 1.0, np.float64),
        (5, 2, np.float64),
        (np.float32(5), np.array(2, np.float32), np.float32),
        (np.ones((0, 3), np.float32), np.ones(3, np.float32), np.float32),
        ([], [], np.float64),
    ],
)
def test_scalars_lists_and_promotion(x, y, dtype):
    for _ in range(2):
        assert_same(ops.subtract(x, y), np.asarray(np.asarray(x, dtype) - np.asarray(y, dtype)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint32, np.uint64, ">i4"])
def test_indices_of_any_integer_type(dtype):
    assert_same(ops.embedding(weight=X, ids=IDS.astype(dtype)), X[IDS])


def test_an_index_too_large_for_int64_does_not_wrap():
    with pytest.raises(IndexError, match=r"embedding: ids has \d{19}"):
        ops.embedding(weight=X, ids=np.array([2**64 - 1], np.uint64))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_are_stored_as_such_and_computed_in_float32(dtype):
    x, w = X.astype(dtype), W.astype(dtype)
    for function, inputs in [(ops.softmax, [x]), (ops.fc, [x, w]), (ops.subtract, [x, x[::-1]])]:
        got, wide = function(*inputs), function(*(each.astype(np.float32) for each in inputs))
        assert got.dtype == dtype
        assert_allclose(got.astype(np.float32), wide, rtol=float(ml_dtypes.finfo(dtype).eps))
    assert ops.reduce_sum(np.ones(4096, dtype)) == 4096  # a running half sum stalls earlier
    assert ops.subtract(x, Y).dtype == np.float32
    assert ops.vjp(ops.subtract, x, Y)[1](Y).x_grad.dtype == dtype


def test_every_float16_is_read_and_rounded_as_numpy_does():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for factor in np.float16([1, 0.5, 1.5, -1.001]):
        with np.errstate(all="ignore"):
            assert_array_equal(ops.multiply(every, factor), every * factor, strict=True)


def test_a_strided_destination_leaves_the_gaps():
    buffer = np.full(6, 9, np.float32)
    ops.subtract(X[0, :3], Y[0, :3], out=buffer[::2])
    assert_array_equal(buffer[::2], X[0, :3] - Y[0, :3])
    assert_array_equal(buffer[1::2], 9)


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a, a, a),
        lambda a: (a[:-1], a[1:], a[1:]),
        lambda a: (a[1:], a[:-1], a[:-1]),
        lambda a: (a, a[0], a),
        lambda a: (a, a[:, :1], a),
        lambda a: (a[::-1], a, a),
        lambda a: (a[:, :6].T, a[:, :6], a[:, :6]),
    ],
)
def test_a_destination_may_overlap_the_inputs(views):
    for function in (ops.subtract, lambda x, _, **out: ops.softmax(x, **out), ops.linear_scan):
        for _ in range(3):  # the last call finds its layouts known
            x, y, out = views(X.copy())
            y = np.broadcast_to(y, x.shape) if function is ops.linear_scan else y
            expected = function(x.copy(), y.copy())
            assert_same(function(x, y, out=out), expected)


@pytest.mark.parametrize("step", [1, -1, 2])
def test_known_layouts_are_still_searched_for_overlap_at_every_distance(step):
    for start in [0, 0, *range(331)]:
        memory = np.arange(400, dtype=np.float32) ** 2
        x, out = memory[130:][: 70 * abs(step)][::step], memory[start:][:70]
        expected = memory.copy()
        expected[start:][:70] = x + x
        assert ops.add(x, x, out=out) is out
        assert_same(memory, expected)


def test_a_read_only_destination_of_a_known_layout_is_refused():
    out = np.zeros_like(X)
    for _ in range(3):
        ops.add(X, Y, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ops.add(X, X, out=out)
    assert_same(out, X + Y)


def test_repeated_destinations_beside_absent_inputs_and_intermediates():
    sequences, table = X[None], np.zeros((2, X.shape[1]), X.dtype)
    for function, inputs in [(ops.layer_norm, [X]), (ops.soft_dtw, [sequences, sequences + 1])]:
        expected = function(*inputs)
        for _ in range(3):
            assert_same(function(*inputs, out=np.zeros_like(expected)), expected)
    for _ in range(3):
        ops.embedding(np.array([0, 1]), X, out=table)
    with pytest.raises(IndexError):
        ops.embedding(np.array([1, 99]), X, out=table)
    assert_same(table, X[:2])


def test_a_product_may_overwrite_its_factor():
    square = X[:, :6].copy()
    expected = square @ square
    assert_same(ops.fc(square, square, out=square), expected)


@pytest.mark.parametrize(
    ("x", "error", "cause"),
    [
        (np.ma.masked_less(X, 0), TypeError, "masked array"),
        ([np.ma.masked_less(X[0], 0)], TypeError, "masked array"),
        (X.astype(complex), TypeError, "dtype is complex128"),
        (1j, TypeError, "dtype is complex128"),
        (X.astype(object), TypeError, "dtype is object"),
        ([1.0, None], TypeError, "dtype is object"),
        ({"a": 1}, TypeError, "must be an array, but is of type dict"),
        ("1.5", TypeError, "dtype is <U3"),
        (np.zeros(2, "timedelta64[s]"), TypeError, "dtype is timedelta64"),
        ([[1.0, 2.0], [3.0]], ValueError, "ragged"),
    ],
)
def test_unusable_data_is_refused_with_the_cause(x, error, cause):
    ops.subtract(X, Y)  # a remembered call of the same shape must not let it through
    with pytest.raises(error, match=f"^subtract: x .*{cause}"):
        ops.subtract(x, Y)


def test_floats_and_masks_are_not_indices():
    with pytest.raises(TypeError, match="ids must hold integers, but its dtype is bool"):
        ops.embedding(weight=X, ids=X[:, 0] > 0)
    with pytest.raises(TypeError, match="ids must hold integers, but its dtype is float64"):
        ops.embedding(weight=X, ids=[0.0, 1.0])
    assert ops.embedding(weight=X, ids=[]).shape == (0, 20)
