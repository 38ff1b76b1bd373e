"""Each checker and shape rule refuses what it should, and names the operator and the values."""

import numpy as np
import pytest

import generated as ops
import opgen as og


def call(operator, *shapes, **attrs):
    return operator(*(None if shape is None else np.ones(shape) for shape in shapes), **attrs)


ROWS, WEIGHTED = [(2, 3), (2, 3)], [(2, 3)] * 4

# fmt: off
FOUNDING = [
    ("rrelu", [(3,)], {"lower": -0.1}, "lower must be >= 0 and < 1, but lower=-0.1"),
    ("rrelu", [(3,)], {"lower": 1, "upper": 1}, "lower must be >= 0 and < 1, but lower=1.0"),
    ("rrelu", [(3,)], {"lower": np.nan}, "lower must be >= 0 and < 1, but lower=nan"),
    ("rrelu", [(3,)], {"lower": 0, "upper": 0}, "upper must be > 0 and <= 1, but upper=0.0"),
    ("rrelu", [(3,)], {"upper": 1.5}, "upper must be > 0 and <= 1, but upper=1.5"),
    ("rrelu", [(3,)], {"lower": 0.5, "upper": 0.25}, "but lower=0.5, upper=0.25"),
    ("rrelu_grad", [(3,), (4,), (3,)], {}, "noise must have the shape (3,), but has (4,)"),
    ("mish_grad", [(2, 3), (3, 2)], {}, "out_grad must have the shape (2, 3), but has (3, 2)"),
    ("mish_grad", [(2, 3), (3,)], {}, "out_grad must have the shape (2, 3), but has (3,)"),
    ("elementwise_mul", [(2, 3), (3,)], {"axis": -2}, "axis must be >= -1, but axis=-2"),
    ("elementwise_mul", [(3,), (1, 3)], {}, "x has the shape (3,), y has the shape (1, 3)"),
    ("elementwise_mul", [(2, 3, 4, 5), (5, 1)], {}, "(5, 1) in y"),
    ("elementwise_mul", [(2, 3, 4, 5), (3, 4)], {"axis": 0}, "(3, 4) in y"),
    ("elementwise_mul", [(2, 3, 4, 5), (4, 5)], {"axis": 3}, "axis=3"),
    ("elementwise_mul", [(2, 3), ()], {"axis": 3}, "axis=3"),
    ("elementwise_mul", [(2, 1), (2, 3)], {}, "(2, 3) in y"),
    ("fc", [(2, 3), (3, 4)], {"in_num_col_dims": 0}, "must be >= 1, but in_num_col_dims=0"),
    ("fc", [(2, 3), (1, 4)], {"in_num_col_dims": 2}, "=2, input has the shape (2, 3)"),
    ("fc", [(3,), (3, 4)], {}, "=1, input has the shape (3,)"),
    ("fc", [(2, 3), (3, 4)], {"activation_type": "gelu"},
     "activation_type must be one of '', 'relu', but activation_type='gelu'"),
    ("fc", [(2, 3), (3,)], {}, "w has rank 1, but its pattern needs 2"),
    ("fc", [(2, 3), (3, 4, 1)], {}, "w has rank 3, but its pattern needs 2"),
    ("fc", [(2, 3), (3, 4), (5,)], {}, "n is 5 in bias, which differs from 4 in w"),
    ("fc", [(2, 3), (3, 4), (1,)], {}, "n is 1 in bias, which differs from 4 in w"),
    ("fc", [(2, 3), (3, 4), (1, 5)], {}, "n is 5 in bias, which differs from 4 in w"),
    ("fc", [(2, 3), (3, 4), (2, 4)], {}, "bias has the shape (2, 4), which fits none"),
    ("fc", [(2, 3), (3, 4), ()], {}, "bias has the shape (), which fits none"),
    ("fc_grad", [(2, 3), (3, 4), None, (4, 2)], {}, "out_grad must have the shape (2, 4)"),
    ("smooth_l1_loss", [(3,), (3,)], {}, "x has the shape (3,)"),
    ("smooth_l1_loss", [(2, 2, 3), (2, 3, 2)], {}, "(3, 2) in y, which differs from (2, 3) in x"),
    ("smooth_l1_loss", [(2, 3), (1, 3)], {}, "n is 1 in y, which differs from 2 in x"),
    ("smooth_l1_loss", [*ROWS, (2, 3)], {}, "(2, 3), outside_weight is None"),
    ("smooth_l1_loss", [*ROWS, None, (2, 3)], {}, "both weights or neither, but inside_weight is"),
    ("smooth_l1_loss", [*ROWS, (2, 1), (2, 3)], {}, "(1,) in inside_weight"),
    ("smooth_l1_loss", [*ROWS, (2, 3), (3, 3)], {}, "n is 3 in outside_weight"),
    ("smooth_l1_loss_grad", [*WEIGHTED, (2, 3), (2,)], {}, "shape (2, 1), but has (2,)"),
    ("smooth_l1_loss_grad", [*WEIGHTED, (3, 2), (2, 1)], {}, "diff must have the shape (2, 3)"),
]
# fmt: on


@pytest.mark.parametrize(("name", "shapes", "attrs", "words"), FOUNDING)
def test_founding_operator_refuses(name, shapes, attrs, words):
    operator = getattr(ops, name)
    with pytest.raises(ValueError, match=f"^{name}: ") as called:
        call(operator, *shapes, **attrs)
    assert words in str(called.value).splitlines()[0]
    with pytest.raises(ValueError, match=f"^{name}: ") as inferred:
        ops.infer_shape(operator, *shapes, **attrs)
    assert str(inferred.value) == str(called.value)


def test_a_shape_error_shows_patterns_beside_shapes():
    with pytest.raises(ValueError, match="fc") as caught:
        call(ops.fc, (8, 3, 4), (10, 5))
    assert str(caught.value).splitlines() == [
        "fc: w has 10 rows, but input flattens to 12 columns",
        "  input  *m *k  (8, 3, 4)   m=(8,) k=(3, 4), from in_num_col_dims=1",
        "  w      (k) n  (10, 5)",
    ]


def matching(*patterns):
    """An operator that only matches its inputs against these patterns."""

    @og.define
    def match(op):
        inputs = [op.input(name, pattern) for name, pattern in zip("xyz", patterns, strict=False)]
        op.output("out", inputs[0])

    return og.compile(match)


# fmt: off
PATTERNS = [
    (["n 3"], [(2, 3)], [(2, 4)], "x has 4 columns, but its pattern needs 3"),
    (["n k"], [(2, 3)], [(2,)], "x has rank 1, but its pattern needs 2"),
    ([""], [()], [(1,)], "x has rank 1, but its pattern needs 0"),
    (["n *r k"], [(2, 3)], [(2,)], "x has rank 1, but its pattern needs 2 or more"),
    (["n", "n"], [(2,), (2,)], [(2,), (1,)], "n is 1 in y, which differs from 2 in x"),
    (["*r", "*r"], [(2, 3)] * 2, [(2, 3), (6,)], "r is (6,) in y, which differs from (2, 3) in x"),
    (["n", "#n"], [(2,), (1,)], [(1,), (2,)], "n is 2 in y, which does not broadcast to 1 in x"),
    (["#n", "n"], [(1,), (2,)], [(2,), (1,)], "n is 1 in y, which cannot be broadcast from 2 in x"),
    (["*b", "*#b"], [(2, 3), (3,)], [(3,), (1, 3)], "(1, 3) in y, which does not broadcast to"),
    ([None, None], [(3, 1), (2,)], [(3,), (2,)], "(2,) in y, which does not broadcast with (3,)"),
    ([None] * 3, [(3, 1), (2,), ()], [(3, 1), (2,), (4,)], "with (3, 2) in x and y"),
    (["*k", "(k)"], [(2, 3), (6,)], [(2, 3), (5,)], "y has 5 in dimension 0, but x flattens to 6"),
    (["(g c)", "g"], [(6,), (3,)], [(7,), (3,)], "7 in dimension 0, which g=3 does not divide"),
    (["(g c)", "g"], [(0,), (0,)], [(6,), (0,)], "which g=0 does not divide"),
    (["(g c)", "g c"], [(6,), (3, 2)], [(6,), (2, 2)], "(g c) is 4, as g=2, c=2"),
    (["n", ("n", "1 n")], [(2,), (1, 2)], [(2,), (2, 2)], "(2, 2), which fits none of its"),
]
# fmt: on


@pytest.mark.parametrize(("patterns", "good", "bad", "words"), PATTERNS)
def test_pattern_accepts_and_refuses(patterns, good, bad, words):
    operator = matching(*patterns)
    assert "out" in ops.infer_shape(operator, *good)
    with pytest.raises(ValueError, match=r"^match: ") as caught:
        call(operator, *bad)
    assert words in str(caught.value)


@og.define
def ruled(op):
    x = op.input("x", "*pre k *post")
    y = op.input("y", "*kept *gone", optional=True)
    op.locate("k", at=op.attr("axis", 0))
    op.locate("gone", dims=op.attr("dims", None, type=og.Axes))
    op.axis("i", size=op.size("k") - op.attr("trim", 0))
    op.attr("above", 1.0, check=og.gt(0))
    op.attr("outside", 2, check=og.le(-1) | og.ge(1))
    op.attr("odd", 3, check=og.satisfies(lambda v: v % 2 == 1, "must be odd"))
    op.attr("pair", (1, 1), check=og.ge(1))
    op.attr("maybe", None, type=int, check=og.one_of(1, 2))
    op.attr("high", 2, check=og.gt(op.attr("low", 1)))
    op.attr("flag", False)
    op.attr("mode", "a")
    op.require(op.size("k") < 9, "k must be short")
    op.output("out", x.at(k=op.axis("i")) + og.sum(y, "kept gone"), "*pre i *post")


@pytest.fixture(scope="module")
def operator():
    return og.compile(ruled)


@pytest.mark.parametrize(
    ("attrs", "error", "words"),
    [
        ({"axis": 2}, ValueError, "x has rank 2, so it has no dimension 2 (from axis=2)"),
        ({"axis": -3}, ValueError, "x has rank 2, so it has no dimension -3 (from axis=-3)"),
        ({"axis": 1}, ValueError, "k must be short, but k=9"),
        ({"dims": (0, 2)}, ValueError, "y has rank 2, so it has no dimension 2 (from dims=(0, 2))"),
        ({"dims": (1, -1)}, ValueError, "a dimension of y is named twice (from dims=(1, -1))"),
        ({"trim": 3}, ValueError, "the axis i would have the size -1, as k=2, trim=3"),
        ({"above": 0}, ValueError, "above must be > 0, but above=0.0"),
        ({"outside": 0}, ValueError, "outside must be <= -1 or >= 1, but outside=0"),
        ({"odd": 4}, ValueError, "odd must be odd, but odd=4"),
        ({"pair": (1, 0)}, ValueError, "pair must be >= 1, but pair=(1, 0)"),
        ({"pair": (1, 2, 3)}, ValueError, "pair must have 2 items, but is (1, 2, 3)"),
        ({"maybe": 3}, ValueError, "maybe must be one of 1, 2, but maybe=3"),
        ({"low": 2}, ValueError, "high must be > low, but high=2, low=2"),
        ({"trim": 2**63}, ValueError, f"trim must fit in 64 bits, but is {2**63}"),
        ({"axis": 0.0}, TypeError, "axis must be an integer, but is 0.0"),
        ({"axis": np.float32(0)}, TypeError, "axis must be an integer, but is 0.0"),
        ({"axis": False}, TypeError, "axis must be an integer, but is False"),
        ({"axis": None}, TypeError, "axis must be an integer, but is None"),
        ({"dims": (0.0,)}, TypeError, "dims must be an integer, but is 0.0"),
        ({"above": "1"}, TypeError, "above must be a number, but is '1'"),
        ({"above": 1j}, TypeError, "above must be a number, but is 1j"),
        ({"flag": "False"}, TypeError, "flag must be True or False, but is 'False'"),
        ({"flag": 2}, TypeError, "flag must be True or False, but is 2"),
        ({"mode": 1}, TypeError, "mode must be a string, but is 1"),
    ],
)
def test_attr_is_refused(operator, attrs, error, words):
    with pytest.raises(error) as caught:
        call(operator, (2, 9), (3, 4), **attrs)
    assert str(caught.value).splitlines()[0] == f"ruled: {words}"


def test_attrs_may_be_numpy_values(operator):
    attrs = {"axis": np.int8(-2), "trim": np.array(1), "above": np.float16(2), "flag": np.True_}
    attrs |= {"pair": np.array([1, 2]), "dims": [np.int64(0)], "mode": np.str_("b")}
    np.testing.assert_array_equal(call(operator, (2, 9), (3, 4), **attrs), np.full((1, 9), 13))


def test_a_remembered_call_does_not_excuse_an_equal_value_of_another_type():
    x = np.ones((2, 3))
    for good, bad in [(1, 1.0), (1, True), ((1,), (1.0,))]:
        ops.reduce_sum(x, axis=good)
        with pytest.raises(TypeError, match="axis must be an integer"):
            ops.reduce_sum(x, axis=bad)
