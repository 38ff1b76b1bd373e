"""Seeded random operators that mix every construct of the language."""

import random

import opgen as og

AXES = "abc"
UNARY = [
    "og.tanh({})", "og.sin({})", "og.sigmoid({})", "abs({})", "og.relu({})", "-({})", "({})**2",
    "og.softplus({})", "og.erf({})", "og.exp(og.cos({}))", "og.log1p(abs({}))", "0.5 * ({})",
    "og.clip({}, -1, 1.5)", "og.stop_grad({})", "gain * ({})", "og.rsqrt(1 + ({})**2)",
]  # fmt: skip
BINARY = [
    "{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} * {1}", "{0} / (2 + og.sin({1}))",
    "og.maximum({0}, {1})", "og.minimum({0}, {1})", "og.logaddexp({0}, {1})",
    "og.where({0} > 0.1, og.sqrt({0}), {1})", "og.where({0} < {1}, {1} * 2, {0})",
    "og.where(flag, {0}, {1})", "og.where(({0} > 0) & ({1} > 0), og.log({0} * {1} + 1), 0)",
]  # fmt: skip
REDUCTIONS = ["sum", "sum", "sum", "mean", "max", "min", "logsumexp"]


class Writer:
    """Writes a declaration line by line, and knows the axes of each variable."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.lines, self.axes, self.known = [], {}, list(AXES)
        self.runs = {"a"} if self.rng.random() < 0.5 else set()
        self.inputs()

    def pattern(self, axes, broadcasting=0):
        order = [axis for axis in self.known if axis in axes]
        if self.rng.random() < 0.15:
            self.rng.shuffle(order)
        marks = ("#" * (self.rng.random() < broadcasting) for _ in order)
        return " ".join("*" * (a in self.runs) + m + a for a, m in zip(order, marks, strict=True))

    def some(self, axes, least=1):
        return set(self.rng.sample(sorted(axes), self.rng.randint(least, len(axes))))

    def inputs(self):
        first = self.some(AXES)
        self.known = [axis for axis in AXES if axis in first or self.rng.random() < 0.6]
        self.lines.append(f'x = op.input("x", "{self.pattern(first)}")')
        self.axes["x"] = first
        self.axes["y"] = (set(self.known) - first) | self.some(self.known)
        self.lines.append(f'y = op.input("y", "{self.pattern(self.axes["y"], 0.3)}")')
        self.id_axes = self.some(self.known)
        self.lines.append(f'ids = op.input("ids", "{self.pattern(self.id_axes)}", dtype=int)')
        self.axes["z"] = self.some(self.known, 0)
        self.lines.append(f'z = op.input("z", "{self.pattern(self.axes["z"], 0.3)}", default=1)')
        self.lines.append('gain, flag = op.attr("gain", 1.5), op.attr("flag", True)')
        self.lines.append('step = op.attr("step", 1, check=og.ge(1) & og.le(3))')

    def operand(self):
        names = list(self.axes)
        return names[-1] if self.rng.random() < 0.55 else self.rng.choice(names)

    def assign(self, text, axes):
        name = f"v{len(self.axes)}"
        self.lines.append(f"{name} = {text}")
        self.axes[name] = set(axes)

    def new_axis(self, size):
        name = f"n{len(self.known)}"
        self.known.append(name)
        self.lines.append(f'op.axis("{name}", size={size})')
        return name

    def dimension_of(self, name):
        choices = sorted(self.axes[name] - self.runs)
        return self.rng.choice(choices) if choices else None

    def unary(self, u):
        self.assign(self.rng.choice(UNARY).format(u), self.axes[u])

    def binary(self, u):
        v = self.rng.choice(list(self.axes))
        self.assign(self.rng.choice(BINARY).format(u, v), self.axes[u] | self.axes[v])

    def reduction(self, u):
        if self.axes[u]:
            over = self.some(self.axes[u])
            over = {self.rng.choice(sorted(over))} if self.rng.random() < 0.6 else over
            text = f'og.{self.rng.choice(REDUCTIONS)}({u}, "{" ".join(sorted(over))}")'
            self.assign(text, self.axes[u] - over)

    def product(self, u):
        v = self.rng.choice(list(self.axes))
        if axes := self.axes[u] | self.axes[v]:
            over = self.some(self.axes[u] & self.axes[v] or axes)
            self.assign(f'og.sum({u} * {v}, "{" ".join(sorted(over))}")', axes - over)

    def layer(self, u):
        """A matrix product or a convolution with weights of its own."""
        if (k := self.dimension_of(u)) not in set(AXES) or len(self.axes[u]) > 3:
            return
        w, column = f"w{len(self.known)}", f"n{len(self.known)}"
        self.known.append(column)
        batch = {axis for axis in AXES if axis in self.axes[u] and self.rng.random() < 0.25}
        axes, over, rows = {k, column} | batch, [k], u
        if (along := sorted(self.axes[u] - axes - self.runs)) and self.rng.random() < 0.4:
            t, tap = along[0], f"n{len(self.known)}"
            self.known.append(tap)
            axes, over = axes | {tap}, [k, tap]
            rows = f'{u}.at({t}=op.axis("{t}") + step * op.axis("{tap}") - 1, fill=0)'
        self.lines.insert(3, f'{w} = op.input("{w}", "{self.pattern(axes)}")')
        self.assign(f'og.sum({rows} * {w}, "{" ".join(over)}")', self.axes[u] - {k} | {column})

    def shift(self, u):
        if k := self.dimension_of(u):
            here, size = f'op.axis("{k}")', f'op.size("{k}")'
            index = self.rng.choice(
                [f"{here} - 1", f"{here} + step", f"{size} - 1 - {here}", f"2 * {here}",
                 f"{here} // 2", f"({here} + 1) % {size}"]
            )  # fmt: skip
            fill = self.rng.choice(["0", "0", "0.5", self.operand()])
            self.assign(
                f"{u}.at({k}={index}, fill={fill})", self.axes[u] | self.axes.get(fill, set())
            )

    def window(self, u):
        if (k := self.dimension_of(u)) and len(self.axes[u]) < 4:
            tap = self.new_axis(self.rng.choice(["2", "3", "step + 1"]))
            start = k if self.rng.random() < 0.5 else self.new_axis(f'op.size("{k}") // step + 1')
            stride = "" if start == k else " * step"
            patch = f'{u}.at({k}=op.axis("{start}"){stride} + op.axis("{tap}") - 1, fill=0)'
            weighted = self.rng.choice([patch, f'{patch} * og.cos(op.axis("{tap}"))'])
            text = f'og.{self.rng.choice(REDUCTIONS)}({weighted}, "{tap}")'
            self.assign(text, self.axes[u] - {k} | {start})

    def lookup(self, u):
        if not (k := self.dimension_of(u)):
            return
        rest = self.axes[u] - {k}
        index, axes = self.rng.choice(
            [("ids, fill=0", self.id_axes), ("ids, fill=2", self.id_axes),
             (f'ids % op.size("{k}")', self.id_axes), (f'og.argmax({u}, "{k}")', rest),
             ("0", set()), *((f'op.axis("{a}"), fill=0', {a}) for a in self.known if a != "a")]
        )  # fmt: skip
        self.assign(f"{u}.at({k}={index})", rest | axes)

    def scatter(self, u):
        target, over = self.new_axis("step + 2"), self.some(self.id_axes)
        index = f'{target}=ids % op.size("{target}")'
        text = f'og.scatter_add({u}, "{" ".join(sorted(over))}", {index})'
        self.assign(text, (self.axes[u] | self.id_axes) - over | {target})

    def recurrence(self, u):
        if not (t := self.dimension_of(u)):
            return
        v = self.rng.choice(list(self.axes))
        axes, way = self.axes[u] | self.axes[v], self.rng.choice("-+")
        back = f'{t}=op.axis("{t}") {way} {self.rng.choice(["1", "1", "2", "step"])}'
        last = f"h.at({back}, fill={self.rng.choice(['0', '0.5', v])})"
        steps = [
            f"{last} + {u}", f"og.tanh({v}) * {last} + {u}", f"og.tanh({last} * {u}) + {v}",
            f"og.maximum({last}, {u})", f"og.where({u} > 0, {last} / 2 + {u}, {v})",
        ]  # fmt: skip
        if others := sorted(axes - {t} - self.runs):
            j, how = self.rng.choice(others), self.rng.choice(REDUCTIONS)
            side = f'h.at({j}=op.axis("{j}") {self.rng.choice("-+")} 1, fill=0)'
            steps += [
                f"og.tanh({last} - {side} / 2) + {u}",
                f'og.tanh(og.{how}({last} * {v} / 4, "{j}")) + {u}',
                f"h.at({back}, {j}=0, fill=0) * og.sin({v}) + {u}",
                f'h.at({back}, {j}=op.size("{j}") - 1 - op.axis("{j}"), fill=1) / 2 + {u} * {v}',
            ]
            if self.rng.random() < 0.3:
                k = self.new_axis(f'op.size("{j}")')
                link = f'og.sin(op.axis("{j}") - 2 * op.axis("{k}") + {v}) / op.size("{j}")'
                old = f'h.at({back}, {j}=op.axis("{k}"), fill=0)'
                steps = [f'og.tanh(og.{how}({old} * {link}, "{k}") + {u})']
        self.assign(f'og.recur("{self.pattern(axes)}", lambda h: {self.rng.choice(steps)})', axes)

    def output(self, name, u, flags=""):
        self.lines.append(f'op.output("{name}", {u}, "{self.pattern(self.axes[u])}"{flags})')


def source(seed):
    writer = Writer(seed)
    rng = writer.rng
    moves = [writer.unary, writer.binary, writer.reduction] * 3 + [writer.binary, writer.product]
    moves += [writer.shift, writer.window, writer.lookup, writer.scatter, *[writer.recurrence] * 2]
    moves += [writer.layer] * 2
    length = 3 + rng.randint(2, 7)
    while len(writer.axes) < length:
        rng.choice(moves)(writer.operand())
    *earlier, last = list(writer.axes)[3:]
    writer.output("out", last)
    if rng.random() < 0.5:
        writer.output("other", rng.choice(earlier), rng.choice(["", ", intermediate=True"]))
    head = f"@og.define(order={rng.choice([1, 1, 2])})\ndef random_{seed}(op):\n"
    return head + "".join(f"    {line}\n" for line in writer.lines)


def declaration(seed):
    namespace = {"og": og}
    exec(source(seed), namespace)
    return namespace[f"random_{seed}"]
