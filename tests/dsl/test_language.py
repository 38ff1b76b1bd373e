"""Operators that the stock library lacks, against plain loops in PyTorch and NumPy."""

import math
import re

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og

F = torch.nn.functional


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape) for shape in shapes]


def agree(declaration, reference, inputs, **attrs):
    """The result and every gradient match those of a PyTorch function."""
    result, pullback = ops.vjp(og.compile(declaration), *inputs, **attrs)
    tensors = [torch.tensor(each, requires_grad=each.dtype == float) for each in inputs]
    expected = reference(*tensors)
    assert_allclose(result, expected.detach().numpy(), atol=1e-12, strict=True)
    (incoming,) = normal(result.shape)
    floats = [each for each in tensors if each.requires_grad]
    gradients = torch.autograd.grad(expected, floats, torch.tensor(incoming))
    for got, want in zip(pullback(incoming), gradients, strict=True):
        assert_allclose(got, want.numpy(), atol=1e-12, strict=True)


def test_broadcasting_without_patterns():
    @og.define
    def snake(op):
        x, alpha = op.input("x"), op.input("alpha")
        op.output("out", x + og.sin(alpha * x) ** 2 / alpha)

    agree(snake, lambda x, a: x + torch.sin(a * x) ** 2 / a, normal((2, 3, 5), (3, 1)))


def test_rnn():
    @og.define
    def rnn(op):
        x, w = op.input("x", "b t i"), op.input("w", "j i")
        initial = op.input("initial", "b i")
        op.require(op.size("i") == op.size("j"), "w must be square")
        t, j = op.axis("t"), op.axis("j")

        def step(h):
            before = h.at(t=t - 1, i=j, fill=initial.at(i=j))
            return og.tanh(x + og.sum(before * w, "j"))

        op.output("out", og.recur("b t i", step), "b t i")

    def reference(x, w, h):
        return torch.stack([h := torch.tanh(step + h @ w) for step in x.unbind(1)], 1)

    agree(rnn, reference, normal((3, 6, 5), (5, 5), (3, 5)))


def test_viterbi_score_and_path():
    def scores(op):
        emit, move = op.input("emit", "b t s"), op.input("move", "p s")
        t, p = op.axis("t"), op.axis("p")

        def step(best):
            return emit + og.where(t > 0, og.max(best.at(t=t - 1, s=p) + move, "p"), 0)

        return og.recur("b t s", step), move, t, op.size("t") - 1

    @og.define
    def score(op):
        best, _, _, last = scores(op)
        op.output("out", og.max(best.at(t=last), "s"), "b")

    @og.define
    def path(op):
        best, move, t, last = scores(op)
        came_from = og.argmax(best.at(s=op.axis("p")) + move, "p")

        def back(state):
            return og.where(t == last, og.argmax(best, "s"), came_from.at(s=state.at(t=t + 1)))

        op.output("out", og.recur("b t", back), "b t")

    def every_path(emit, move):
        paths = torch.cartesian_prod(*[torch.arange(3)] * 5)
        totals = emit[:, torch.arange(5), paths].sum(-1) + move[paths[:, :-1], paths[:, 1:]].sum(-1)
        return totals, paths

    inputs = normal((4, 5, 3), (3, 3))
    agree(score, lambda *tensors: every_path(*tensors)[0].amax(1), inputs)
    totals, paths = every_path(*map(torch.tensor, inputs))
    assert_array_equal(og.compile(path)(*inputs), paths[totals.argmax(1)].numpy(), strict=True)


def test_edit_distance_with_lengths():
    @og.define
    def edit_distance(op):
        a, b = op.input("a", "batch n", dtype=int), op.input("b", "batch m", dtype=int)
        a_length, b_length = (op.input(f"{s}_length", "batch", dtype=int) for s in "ab")
        i, j = op.axis("i", size=op.size("n") + 1), op.axis("j", size=op.size("m") + 1)

        def step(d):
            change = d.at(i=i - 1, j=j - 1) + (a.at(n=i - 1) != b.at(m=j - 1))
            best = og.minimum(og.minimum(d.at(i=i - 1), d.at(j=j - 1)) + 1, change)
            return og.where((i == 0) | (j == 0), i + j, best)

        op.output("out", og.recur("batch i j", step).at(i=a_length, j=b_length), "batch")

    pairs = [("kitten", "sitting"), ("flaw", "lawn"), ("", "abc"), ("same", "same"), ("ab", "")]
    sides = list(zip(*pairs, strict=True))
    codes = [[list(word.encode().ljust(8)) for word in side] for side in sides]
    operator = og.compile(edit_distance)
    lengths = [list(map(len, side)) for side in sides]
    assert_array_equal(operator(*codes, *lengths), np.array([3, 2, 3, 0, 2]), strict=True)
    with pytest.raises(IndexError, match=r"edit_distance: a_length has 9\b"):
        operator(*codes, [9] * 5, lengths[1])


def test_reverse_recurrence_with_lengths():
    @og.define
    def returns(op):
        reward, length = op.input("reward", "b t"), op.input("length", "b", dtype=int)
        discount, t = op.attr("discount", 0.9), op.axis("t")

        def step(total):
            return og.where(t < length, reward + discount * total.at(t=t + 1, fill=0), 0)

        op.output("out", og.recur("b t", step))

    def reference(reward, length):
        t = torch.arange(7.0, dtype=torch.float64)
        return (reward * (t < length[:, None])) @ (0.5 ** (t[:, None] - t)).tril()

    agree(returns, reference, [*normal((3, 7)), np.array([7, 0, 3])], discount=0.5)


def test_recurrence_of_second_order():
    @og.define
    def resonator(op):
        x, a, b = op.input("x", "*c t"), op.input("a", ""), op.input("b", "")
        t = op.axis("t")
        y = og.recur("*c t", lambda y: x + a * y.at(t=t - 1, fill=0) + b * y.at(t=t - 2, fill=0))
        op.output("out", y)

    def reference(x, a, b):
        y = [0, 0]
        for step in x.unbind(-1):
            y.append(step + a * y[-1] + b * y[-2])
        return torch.stack(y[2:], -1)

    agree(resonator, reference, normal((2, 3, 9), (), ()))


def test_recurrence_with_two_states():
    @og.define
    def pendulum(op):
        force = op.input("force", "b t")
        t, part = op.axis("t"), op.axis("part", size=2)

        def step(state):
            angle, speed = (state.at(t=t - 1, part=number, fill=0) for number in range(2))
            return og.where(part == 0, angle + speed / 4, speed + force - og.sin(angle))

        op.output("out", og.recur("b t part", step).at(part=0), "b t")

    def reference(force):
        angles, speed = [force.new_zeros(3)], 0
        for push in force.unbind(1):
            angles.append(angles[-1] + speed / 4)
            speed = speed + push - angles[-2].sin()
        return torch.stack(angles[1:], 1)

    agree(pendulum, reference, normal((3, 8)))


def test_recurrence_that_reads_its_whole_past():
    @og.define
    def deconvolve(op):
        x, taps, t = op.input("x", "t"), op.input("taps", "u"), op.axis("t")
        back = t - 1 - op.axis("u")
        op.output("out", og.recur("t", lambda h: x - og.sum(taps * h.at(t=back, fill=0), "u")))

    def reference(x, taps):
        bands = sum(torch.diag(tap.expand(5 - lag), -1 - lag) for lag, tap in enumerate(taps))
        return torch.linalg.solve(torch.eye(6) + bands, x)

    agree(deconvolve, reference, normal((6,), (5,)))


def test_conventions_at_kinks():
    @og.define
    def kinks(op):
        a, b = op.input("a"), op.input("b")
        formulas = [abs(a), og.relu(a), og.maximum(a, b), og.minimum(b, a), og.clip(a, b, b), a**b]
        for number, formula in enumerate(formulas):
            op.output(f"out{number}", formula)

    _, pullback = ops.vjp(og.compile(kinks), 0.0, 0.0)
    slopes = [pullback(*incoming) for incoming in np.eye(6)]
    assert_array_equal(slopes, [(0, 0), (0, 0), (1, 0), (0, 1), (1, 0), (0, 0)])


def test_histogram_skips_what_its_guard_excludes():
    @og.define
    def histogram(op):
        x, bins = op.input("x", "*n"), op.attr("bins", type=int, check=og.ge(1))
        op.axis("bin", size=bins)
        inside = (x >= 0) & (x < 1)
        place = og.where(inside, og.cast(x * bins, int), 0)
        op.output("counts", og.scatter_add(inside, "n", bin=place), "bin")

    (x,) = normal((300, 700))
    x[0, :3] = np.nan, np.inf, -np.inf
    counts = og.compile(histogram)(x, bins=8)
    assert_array_equal(counts, np.histogram(x, 8, (0, 1))[0], strict=True)


def test_lookup_and_its_opposite():
    @og.define
    def pooled(op):
        table, ids = op.input("table", "v d"), op.input("ids", "n", dtype=int)
        bags = op.input("bags", "n", dtype=int)
        op.axis("s", size=op.attr("num_segments", type=int))
        rows = og.where(ids >= 0, table.at(v=ids), 0)
        op.output("out", og.scatter_add(rows, "n", s=bags), "s d")

    def reference(table, ids, bags):
        return table.new_zeros(4, 3).index_add(0, bags, table[ids] * (ids >= 0)[:, None])

    inputs = [*normal((5, 3)), np.array([4, -1, 4, 0]), np.array([0, 0, 3, 3])]
    agree(pooled, reference, inputs, num_segments=4)
    with pytest.raises(IndexError, match=r"pooled: ids has 5\b"):
        og.compile(pooled)(inputs[0], [5], [0], num_segments=1)
    with pytest.raises(IndexError, match=r"pooled: bags has -1\b"):
        og.compile(pooled)(inputs[0], [0], [-1], num_segments=1)


def test_self_pairing():
    @og.define
    def soft_rank(op):
        x = op.input("x", "*b t")
        other = x.at(t=op.axis("u", size=op.size("t")))
        op.output("out", og.sum(og.sigmoid(x - other), "u"))

    agree(soft_rank, lambda x: (x[..., None] - x[..., None, :]).sigmoid().sum(-1), normal((2, 19)))


def test_window():
    @og.define
    def conv1d(op):
        x, w = op.input("x", "n c t"), op.input("w", "o c r")
        stride, pad = op.attr("stride", 1), op.attr("pad", 0)
        i = op.axis("i", size=(op.size("t") + 2 * pad - op.size("r")) // stride + 1)
        y = og.sum(x.at(t=i * stride + op.axis("r") - pad, fill=0) * w, "c", "r")
        op.output("out", y, "n o i")

    inputs = normal((2, 3, 11), (4, 3, 3))
    agree(conv1d, lambda x, w: F.conv1d(x, w, stride=2, padding=2), inputs, stride=2, pad=2)


def test_split_axes():
    @og.define
    def shuffle(op):
        x, factor = op.input("x", "n (c p q) h w"), op.attr("factor", 2)
        op.axis("p", size=factor)
        op.axis("q", size=factor)
        op.output("out", x, "n c (h p) (w q)")

    @og.define
    def maxout(op):
        x = op.input("x", "*b (g c)")
        op.axis("c", size=op.attr("pieces", 3))
        op.output("out", og.max(x, "c"), "*b g")

    agree(shuffle, lambda x: F.pixel_shuffle(x, 2), normal((2, 8, 3, 5)))
    agree(maxout, lambda x: x.unflatten(-1, (4, 3)).amax(-1), normal((2, 5, 12)))


@pytest.mark.parametrize(("axis", "keepdims"), [((0, 2), False), ((-1, 1), True), (None, False)])
def test_scattered_axes(axis, keepdims):
    @og.define
    def variance(op):
        x, keep = op.input("x", "*rest *k"), op.attr("keepdims", False)
        op.locate("k", dims=op.attr("axis", None, type=og.Axes))
        spread = og.mean((x - og.mean(x, "k")) ** 2, "k")
        op.output("out", spread, og.where(keep, "*rest *k", "*rest"))

    def reference(x):
        return x.var(axis, correction=0, keepdim=keepdims)

    agree(variance, reference, normal((2, 3, 4, 5)), axis=axis, keepdims=keepdims)


def test_a_fixed_size_is_an_axis():
    @og.define
    def spread(op):
        x, w = op.input("x", "n 3"), op.input("w", ("3", "1"))
        op.output("out", og.sum(x * w, "3") * (op.axis("n") + 1), "3 n 2")

    @og.define
    def cross(op):
        a, b = op.input("a", "*n 3"), op.input("b", "*n 3")

        def turned(v, by):
            return v.at(**{"3": (op.axis("3") + by) % 3})

        op.output("out", turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1))

    def reference(x, w):
        return ((x * w).sum(1) * torch.arange(1, 6))[:, None].expand(3, 5, 2)

    agree(spread, reference, normal((5, 3), (3,)))
    agree(spread, reference, normal((5, 3), (1,)))
    agree(cross, torch.linalg.cross, normal((2, 5, 3), (2, 5, 3)))


def test_concatenation_by_guarded_lookups():
    @og.define
    def concatenate(op):
        x, y = op.input("x", "*pre n *post"), op.input("y", "*pre m *post")
        axis, n = op.attr("axis", 0), op.size("n")
        op.locate("n", at=axis)
        i = op.axis("i", size=n + op.size("m"))
        op.output("out", og.where(i < n, x.at(n=i), y.at(m=i - n)), "*pre i *post")

    agree(concatenate, lambda *pair: torch.cat(pair, 1), normal((2, 3, 4), (2, 5, 4)), axis=1)


def test_integers_follow_python():
    @og.define
    def divide(op):
        a, b = op.input("a", dtype=int), op.input("b", dtype=int)
        op.output("quotient", a // b)
        op.output("rest", a % b)
        op.output("ratio", a / b)
        op.output("square", a**2)
        op.output("truncated", og.cast(a / b, int))
        op.output("less", a < b)

    a, b = np.array([[7], [-7], [0], [2**31 + 1]]), np.array([2, -2, 3])
    expected = a // b, a % b, a / b, a**2 + 0 * b, (a / b).astype(int), a < b
    for got, want in zip(og.compile(divide)(a, b), expected, strict=True):
        assert_array_equal(got, want, strict=True)


def test_positions_sizes_and_optional_attrs_keep_float32():
    @og.define
    def ramp(op):
        x, scale = op.input("x", "t"), op.attr("scale", None, type=float)
        op.output("out", x * og.where(scale.given, scale, 1 / op.size("t")) + op.axis("t"))

    x, operator = np.float32([4, 8, 12, 16]), og.compile(ramp)
    assert_array_equal(operator(x), np.float32([1, 3, 5, 7]), strict=True)
    assert_array_equal(operator(x, scale=0), np.float32([0, 1, 2, 3]), strict=True)


def test_an_operator_without_inputs():
    @og.define
    def hann(op):
        t = op.axis("t", size=op.attr("length", type=int))
        op.output("out", og.sin(math.pi * t / (op.size("t") - 1)) ** 2)

    assert_allclose(og.compile(hann)(length=9), np.hanning(9), atol=1e-15, strict=True)


def test_reductions_at_ties_and_over_nothing():
    @og.define
    def summary(op):
        x = op.input("x", "n k")
        for reduction in (og.sum, og.mean, og.max, og.min, og.logsumexp):
            op.output(reduction.__name__, reduction(x, "k"))

    operator = og.compile(summary)
    empty = np.ravel(operator(np.ones((1, 0))))
    assert_array_equal(empty, [0, np.nan, -np.inf, np.inf, -np.inf])
    assert np.isnan(operator([[1, np.nan, 2]])).all()
    _, pullback = ops.vjp(operator, [[0.0, 3, 3, 0]])
    assert_array_equal(pullback(None, None, [1.0], [2.0], None).x_grad, [[2, 1, 0, 0]])
    assert ops.argmax([0.0, 3, 3]) == 1
    with pytest.raises(ValueError, match="argmax: an empty axis has no maximum"):
        ops.argmax(np.ones((2, 0)))


def test_logsumexp_keeps_small_terms_and_infinities():
    x = np.float32([[0, -20], [3, 3], [np.inf, 0], [-np.inf, -np.inf], [-np.inf, 1000]])
    result, pullback = ops.vjp(ops.logsumexp, x, axis=1)
    assert_allclose(result, [2.0611537e-9, 3 + math.log(2), np.inf, -np.inf, 1000], rtol=1e-6)
    slopes = pullback(np.ones_like(result)).x_grad[[0, 1, 3, 4]]
    assert_allclose(slopes, [[1, 2.0611537e-9], [0.5, 0.5], [0, 0], [0, 1]], rtol=1e-6)


@pytest.mark.slow
def test_type_checkers_see_every_function_and_no_other(tmp_path):
    from mypy import api

    from opgen.dsl.functions import SCALAR_FUNCTIONS

    assert set(og.__all__) >= SCALAR_FUNCTIONS and not hasattr(og, "__getattr__")
    program = "import opgen as og\nog.exp(1.0).at(k=0)\nog.expp(1.0)\nog.hypot(1.0)"
    options = ["--follow-imports=silent", "--cache-dir", str(tmp_path), "--config-file="]
    report = api.run([*options, "-c", program])[0]
    assert re.findall(r"<string>:(\d): error", report) == ["3", "4"]
