"""Sound operators as users write them, each awkward for the checker in its own way."""

import math

import opgen as og

ALL = []


def sound(function=None, order=1):
    if function is None:
        return lambda function: sound(function, order)
    ALL.append(og.define(function, order=order))
    return ALL[-1]


def elementwise(name, formula, order=2):
    ALL.append(
        og.define(lambda op: op.output("out", formula(op.input("x"))), name=name, order=order)
    )


elementwise("logit", lambda x: og.log(x / (1 - x)))
elementwise("acosh", lambda x: og.log(x + og.sqrt(x * x - 1)))
elementwise("atanh", lambda x: (og.log1p(x) - og.log1p(-x)) / 2)
elementwise("tangent", lambda x: og.sin(x) / og.cos(x))
elementwise("sinc", lambda x: og.where(x == 0, 1, og.sin(math.pi * x) / (math.pi * x)))
elementwise("hardswish", lambda x: x * og.clip(x + 3, 0, 6) / 6)
elementwise("gompertz", lambda x: og.exp(-og.exp(-x)))
elementwise("naive_logcosh", lambda x: og.log((og.exp(x) + og.exp(-x)) / 2))
elementwise("naive_sigmoid", lambda x: 1 / (1 + og.exp(-x)))
elementwise("tanhshrink", lambda x: x - og.tanh(x))
elementwise("sawtooth", lambda x: x - og.floor(x))
elementwise("chirp", lambda x: og.sin(300 * x * x))
elementwise("straight_through", lambda x: x + og.stop_grad(og.round(x) - x))
elementwise("signed_root", lambda x: og.sign(x) * abs(x) ** 0.3)
elementwise("planck", lambda x: x**3 / og.expm1(x))
elementwise("lennard_jones", lambda x: 4 * (x**-12 - x**-6))
elementwise("offset", lambda x: (x + 1e6) * 1e-3)
elementwise("probit_loss", lambda x: -og.log(og.erfc(-x / math.sqrt(2)) / 2))
elementwise("heaviside", lambda x: og.where(x > 0, 1.0, 0.0))


@sound(order=2)
def snake(op):
    x, alpha = op.input("x"), op.input("alpha")
    op.output("out", x + og.sin(alpha * x) ** 2 / alpha)


@sound(order=2)
def box_cox(op):
    x, power = op.input("x"), op.attr("power", 0.5)
    op.output("out", og.where(power == 0, og.log(x), (x**power - 1) / power))


@sound
def cross_entropy(op):
    p, y = op.input("p"), op.input("y", grad=False)
    out = op.output("out", -(y * og.log(p) + (1 - y) * og.log1p(-p)))
    op.grad(p, out.grad * (p - y) / (p * (1 - p)))


@sound
def rounded_constant(op):
    x = op.input("x")
    out = op.output("out", og.erf(x))
    op.grad(x, out.grad * 1.1283792 * og.exp(-x * x))


@sound
def black_scholes(op):
    spot, strike, years, rate, sigma = map(op.input, ["spot", "strike", "years", "rate", "sigma"])
    spread = sigma * og.sqrt(years)
    d = (og.log(spot / strike) + (rate + sigma**2 / 2) * years) / spread
    a, b = (og.erfc(-each / math.sqrt(2)) / 2 for each in (d, d - spread))
    op.output("out", spot * a - strike * og.exp(-rate * years) * b)


@sound
def mixed_domains(op):
    p, v, c = op.input("p"), op.input("v"), op.input("c")
    op.output("out", og.log(p * (1 - p)) + og.sqrt(v - 1) + og.log(-c))


@sound(order=2)
def cosine_distance(op):
    x, y = op.input("x", "*b d"), op.input("y", "*b d")
    op.output(
        "out", 1 - og.sum(x * y, "d") / og.sqrt(og.sum(x * x, "d") * og.sum(y * y, "d")), "*b"
    )


@sound
def minkowski(op):
    x, y = op.input("x", "n d"), op.input("y", "m d")
    p = op.attr("p", 3.0, check=og.ge(1))
    op.output("out", og.sum(abs(x - y) ** p, "d") ** (1 / p), "n m")


@sound
def hellinger(op):
    x, y = op.input("x", "*b d"), op.input("y", "*b d")
    overlap = og.sum(og.sqrt(x * y), "d") / og.sqrt(og.sum(x, "d") * og.sum(y, "d"))
    op.output("out", og.sqrt(1 - overlap), "*b")


@sound
def poincare(op):
    u, v = op.input("u", "*b d"), op.input("v", "*b d")
    room = (1 - og.sum(u * u, "d")) * (1 - og.sum(v * v, "d"))
    z = 1 + 2 * og.sum((u - v) ** 2, "d") / room
    op.output("out", og.log(z + og.sqrt(z * z - 1)), "*b")


@sound
def correlation(op):
    x, y = op.input("x", "*b d"), op.input("y", "*b d")
    x, y = x - og.mean(x, "d"), y - og.mean(y, "d")
    op.output("out", og.sum(x * y, "d") * og.rsqrt(og.sum(x * x, "d") * og.sum(y * y, "d")), "*b")


@sound
def moments(op):
    x = op.input("x", "*b k")
    mean = op.output("mean", og.mean(x, "k"), "*b")
    op.output("deviation", og.sqrt(og.sum((x - mean) ** 2, "k") / (op.size("k") - 1)), "*b")


@sound
def min_max_scale(op):
    x = op.input("x", "n d")
    low = og.min(x, "n")
    op.output("out", (x - low) / (og.max(x, "n") - low + 1e-8), "n d")


@sound
def lennard_jones_energy(op):
    x = op.input("x", "n d")
    op.require(op.size("d") == 3, "positions must have three coordinates")
    other = op.axis("m", size=op.size("n"))
    squared = og.sum((x - x.at(n=other)) ** 2, "d")
    op.output(
        "out", og.sum(og.where(op.axis("n") < other, squared**-6 - squared**-3, 0), "n m"), ""
    )


@sound
def above_freezing(op):
    op.output("out", og.log(op.input("kelvin", sample=og.gt(273.15)) - 273.15))


@sound
def deviation(op):
    x = op.input("x", "*b k")
    op.output("out", og.sqrt(og.mean((x - og.mean(x, "k")) ** 2, "k")), "*b")


@sound
def box_iou(op):
    a, b = op.input("a", "n c"), op.input("b", "m c")
    op.require(op.size("c") == 4, "a box has four numbers")
    width, height = (
        og.relu(og.minimum(a.at(c=k + 2), b.at(c=k + 2)) - og.maximum(a.at(c=k), b.at(c=k)))
        for k in (0, 1)
    )
    first, second = ((e.at(c=2) - e.at(c=0)) * (e.at(c=3) - e.at(c=1)) for e in (a, b))
    op.output("out", width * height / (first + second - width * height), "n m")


@sound
def interpolate(op):
    table, x = op.input("table", "k"), op.input("x", "*b")
    left = og.cast(og.floor(x), int)
    op.output(
        "out", table.at(k=left) + (x - left) * (table.at(k=left + 1) - table.at(k=left)), "*b"
    )


@sound
def histogram(op):
    x, weight = op.input("x", "n"), op.input("weight", "n")
    bins = op.attr("bins", 10, check=og.ge(1))
    op.axis("k", size=bins)
    place = og.clip(og.cast(x * bins, int), 0, bins - 1)
    op.output("out", og.scatter_add(weight, "n", k=place), "k")


@sound
def segment_mean(op):
    x, ids = op.input("x", "n d"), op.input("ids", "n", dtype=int)
    op.axis("s", size=op.attr("count", type=int, check=og.ge(1)))
    op.output("out", og.scatter_add(x, "n", s=ids) / og.scatter_add(1, "n", s=ids), "s d")


@sound
def masked_mean(op):
    x, keep = op.input("x", "b t"), op.input("keep", "b t", dtype=bool)
    op.output("out", og.sum(og.where(keep, x, 0), "t") / og.sum(keep, "t"), "b")


@sound
def last_valid(op):
    x, lengths = op.input("x", "b t d"), op.input("lengths", "b", dtype=int)
    op.output("out", x.at(t=lengths - 1), "b d")


@sound
def pixel_shuffle(op):
    x = op.input("x", "n (c r s) h w")
    factor = op.attr("factor", 4, check=og.ge(1))
    op.axis("r", size=factor)
    op.axis("s", size=factor)
    op.output("out", x, "n c (h r) (w s)")


@sound
def frame_energy(op):
    x = op.input("x", "*b t")
    length, hop = op.attr("length", 400, check=og.ge(1)), op.attr("hop", 160, check=og.ge(1))
    op.require(op.size("t") >= length, "the signal must fill a frame")
    start = op.axis("f", size=(op.size("t") - length) // hop + 1) * hop
    op.output("out", og.sum(x.at(t=start + op.axis("r", size=length)) ** 2, "r"), "*b f")


@sound
def positional_encoding(op):
    t = op.axis("t", size=op.attr("length", 2048, check=og.ge(0)))
    d = op.axis("d", size=op.attr("width", 512, check=og.ge(0)))
    angle = t / 10000 ** (2 * (d // 2) / op.size("d"))
    op.output(
        "out", op.input("gain", "") * og.where(d % 2 == 0, og.sin(angle), og.cos(angle)), "t d"
    )


@sound
def cumprod(op):
    x = op.input("x", "*b t")
    op.output("out", og.recur("*b t", lambda h: h.at(t=op.axis("t") - 1, fill=1) * x), "*b t")


@sound
def rnn(op):
    x, w = op.input("x", "b t j"), op.input("w", "k j")
    op.require(op.size("k") == op.size("j"), "w must be square")

    def step(h):
        return og.tanh(og.sum(h.at(t=op.axis("t") - 1, j=op.axis("k"), fill=0) * w, "k") + x)

    op.output("out", og.recur("b t j", step), "b t j")


@sound
def viterbi(op):
    emit, move = op.input("emit", "b t j"), op.input("move", "k j")
    op.require(op.size("k") == op.size("j"), "move must be square")
    op.require(op.size("t") > 0, "there must be a step")

    def step(h):
        return og.max(h.at(t=op.axis("t") - 1, j=op.axis("k"), fill=0) + move, "k") + emit

    op.output("out", og.max(og.recur("b t j", step).at(t=op.size("t") - 1), "j"), "b")


@sound
def leaky_spikes(op):
    x = op.input("x", "b t")

    def step(v):
        before = v.at(t=op.axis("t") - 1, fill=0)
        return og.where(before > 1, 0, 0.9 * before) + x

    op.output("out", og.recur("b t", step), "b t")


@sound
def edit_distance(op):
    a, b = op.input("a", "n", dtype=int), op.input("b", "m", dtype=int)
    i, j = op.axis("n"), op.axis("m")

    def step(d):
        gap = og.minimum(d.at(n=i - 1, fill=j + 1), d.at(m=j - 1, fill=i + 1)) + 1
        return og.minimum(gap, d.at(n=i - 1, m=j - 1, fill=i + j) + (a != b))

    op.output("out", og.recur("n m", step), "n m")


@sound
def gumbel_softmax(op):
    x, tau = op.input("x", "*b k"), op.attr("tau", 0.1, check=og.gt(0))
    z = (x - og.log(-og.log(op.uniform(like=x)))) / tau
    op.output("out", og.exp(z - og.logsumexp(z, "k")), "*b k")


@sound
def reverse_gradient(op):
    x = op.input("x")
    op.grad(x, -op.output("out", x).grad, surrogate=True)


@sound
def adam_step(op):
    w, g, m, v = map(op.input, "wgmv")
    rate, step = op.attr("rate", 1e-3, check=og.gt(0)), op.attr("step", 1, check=og.ge(1))
    b1, b2 = (op.attr(n, d, check=og.ge(0) & og.lt(1)) for n, d in [("b1", 0.9), ("b2", 0.999)])
    m = op.output("new_m", b1 * m + (1 - b1) * g)
    v = op.output("new_v", b2 * v + (1 - b2) * g * g)
    op.output("new_w", w - rate * m / (1 - b1**step) / (og.sqrt(v / (1 - b2**step)) + 1e-8))


@sound
def conv3d(op):
    x, w = op.input("x", "n (g c) d h w"), op.input("w", "(g o) c q r s")
    op.axis("g", size=op.attr("groups", 1, check=og.ge(1)))
    places = {
        image: op.axis(result, size=op.size(image) - op.size(tap) + 1) + op.axis(tap)
        for image, tap, result in ["dqi", "hrj", "wsk"]
    }
    op.output("out", og.sum(x.at(**places) * w, "c q r s"), "n (g o) i j k")


@sound
def fixed_image(op):
    x = op.input("x", "n c h w")
    op.require((op.size("c") == 3) & (op.size("h") == 32) & (op.size("w") == 32), "not 3x32x32")
    op.output("out", og.mean(x, "h w"), "n c")


@sound
def block_scales(op):
    x = op.input("x", "*b (g k)")
    op.axis("k", size=op.attr("block", 128, check=og.one_of(32, 64, 128)))
    op.output("out", og.max(abs(x), "k") / 127, "*b g")


@sound
def whole_blocks(op):
    x = op.input("x", "*b k")
    op.require(op.size("k") % 48 == 0, "k must be a multiple of 48")
    op.require(x.rank == 5, "x must have five dimensions")
    op.output("out", og.sum(x, "k"), "*b")


@sound
def blend(op):
    x, y = op.input("x"), op.input("y")
    a, b = op.attr("a", 0.25), op.attr("b", 0.75)
    op.require(a + b == 1, "the weights must add up to 1")
    op.output("out", a * x + b * y)


@sound
def narrow_attrs(op):
    decay = op.attr("decay", type=float, check=og.gt(0.999) & og.lt(1))
    taps = op.attr("taps", type=int, check=og.ge(5) & og.satisfies(lambda v: v % 2 == 1, "is odd"))
    low, high = op.attr("limits", (-1.0, 1.0))
    op.require(low < high, "the limits must be in order")
    op.output("out", og.clip(op.input("x"), low, high) * decay**taps)


@sound
def tiny_scale(op):
    x, width = op.input("x"), op.attr("width", 1e-4, check=og.gt(0))
    op.output("out", og.sigmoid(x / width) + og.exp(-((x / width) ** 2)))


@sound
def log_mean_exp(op):
    x = op.input("x", "*rest *k")
    op.locate("k", dims=op.attr("axis", None, type=og.Axes))
    op.output("out", og.log(og.mean(og.exp(x), "k")), "*rest")


@sound
def poisson_loss(op):
    rate, count = op.input("rate"), op.input("count", dtype=int)
    stirling = og.where(count > 1, count * og.log(count) - count, 0)
    op.output("out", rate - count * og.log(rate) + stirling)


@sound
def sparse_product(op):
    values, x = op.input("values", "e"), op.input("x", "n d")
    rows, columns = op.input("rows", "e", dtype=int), op.input("columns", "e", dtype=int)
    op.axis("m", size=op.size("n"))
    op.output("out", og.scatter_add(values * x.at(n=columns), "e", m=rows), "m d")


@sound
def hashed(op):
    ids = op.input("ids", dtype=int)
    op.output("out", (ids * 6364136223846793005 + 1) % op.attr("buckets", 1000, check=og.gt(0)))


@sound
def logistic_map(op):
    x = op.input("x", "b", sample=og.gt(0) & og.lt(1))
    t = op.axis("t", size=op.attr("steps", 30, check=og.ge(0)))
    step = lambda h: 3.9 * h.at(t=t - 1, fill=x) * (1 - h.at(t=t - 1, fill=x))  # noqa: E731
    op.output("out", og.recur("b t", step), "b t")


@sound
def naive_variance(op):
    x = op.input("x", "n k", sample=og.gt(1000))
    op.output("out", og.mean(x * x, "k") - og.mean(x, "k") ** 2, "n")


@sound
def declared_softmax(op):
    x = op.input("x", "*b k")
    e = og.exp(x - og.max(x, "k"))
    y = op.output("out", e / og.sum(e, "k"), "*b k")
    op.grad(x, y * (y.grad - og.sum(y * y.grad, "k")))


@sound
def declared_peak(op):
    x = op.input("x", "*b k")
    y = op.output("out", og.max(x, "k"), "*b")
    op.grad(x, og.where(x == y, y.grad, 0))


@sound
def declared_norm(op):
    x = op.input("x", "*b k")
    y = op.output("out", og.sqrt(og.sum(x * x, "k")), "*b")
    op.grad(x, y.grad * x / (y + 1e-8))


@sound
def declared_tanh(op):
    x = op.input("x")
    out = op.output("out", og.tanh(x))
    op.grad(x, out.grad * 4 / (og.exp(x) + og.exp(-x)) ** 2)


@sound
def declared_relu6(op):
    x = op.input("x", sample=og.ge(0) & og.le(6))
    out = op.output("out", og.clip(x, 0, 6))
    op.grad(x, og.where((x > 0) & (x < 6), out.grad, 0))


# Their float32 results are far from the float64 ones, through no fault of the kernels.
ROUNDING_BADLY = [
    each for each in ALL if each.name in ("tangent", "naive_variance", "rnn", "logistic_map")
]
