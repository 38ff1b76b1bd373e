"""Seeded random operators that mix every construct of the language."""

import math
import random
import re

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
# Each is kept inside its domain. They are drawn less often, being slower to compile.
RARE_UNARY = [
    "og.tan(og.sin({}))", "og.asin(0.9 * og.sin({}))", "og.acos(0.9 * og.cos({}))", "og.atan({})",
    "og.sinh(2 * og.sin({}))", "og.cosh(2 * og.sin({}))", "og.asinh({})", "og.acosh(2 + abs({}))",
    "og.atanh(0.9 * og.sin({}))", "og.exp2(og.cos({}))", "og.log2(2 + abs({}))",
    "og.log10(2 + abs({}))", "og.lgamma(0.25 + abs({}))", "og.digamma(0.25 + abs({}))",
]  # fmt: skip
RARE_BINARY = [
    "og.atan2({0}, 0.5 + abs({1}))", "og.hypot({0}, 0.5 + abs({1}))",
    "og.where(og.isinf({0}) | ~og.isfinite({1}), 1, {0} - {1})",
]  # fmt: skip
REDUCTIONS = ["sum", "sum", "sum", "mean", "max", "min", "logsumexp"]
TERMS = [
    *["{u} * {d}"] * 5, "{d} * {u} * {v}", "{u} * og.sin({d})", "-{d} * {u} / (2 + og.cos({u}))",
    "({u} - {d})**2", "og.tanh({u} + {d})", "gain * {u} * {d}**2", "{u} * {d} - {v} * {d}",
]  # fmt: skip
# The planner's thresholds are near powers of two, in lengths and in their products.
LENGTHS = [1, 2, 3, 5, 6, *(2**power + off for power in range(3, 17) for off in (-1, 0, 1))]
MOST_ELEMENTS, MOST_STEPS, MOST_AXES = 2**20, 33, 11


class Writer:
    """Writes a declaration line by line, and knows the axes of each variable."""

    def __init__(self, seed):
        self.rng, self.rarities = random.Random(seed), random.Random(f"rare {seed}")
        self.lines, self.axes, self.known = [], {}, list(AXES)
        self.runs = {"a"} if self.rng.random() < 0.5 else set()
        self.declared = {}  # for each axis that no input has: the one that it is as long as, if any
        self.stepped = set()  # the axes along which a recurrence reads its state
        self.guards = {}  # for some inputs: the condition outside which they are hidden
        self.spans = []  # for each line, all the axes that it works over
        self.last_masked = None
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
        words = set(re.findall(r"\w+", text))
        operands = (self.axes[word] for word in words & self.axes.keys())
        self.spans.append(words.intersection(self.known).union(axes, *operands))

    def new_axis(self, size):
        name = f"n{len(self.known)}"
        self.known.append(name)
        self.lines.append(f'op.axis("{name}", size={size})')
        like = re.search(r'"(\w+)"', size)
        self.declared[name] = like and self.declared.get(like[1], like[1])
        return name

    def new_column(self):
        self.known.append(f"n{len(self.known)}")
        return self.known[-1]

    def new_input(self, stem, axes, flags=""):
        name = f"{stem}{len(self.lines)}"
        self.lines.insert(3, f'{name} = op.input("{name}", "{self.pattern(axes)}"{flags})')
        return name

    def few(self, axes):
        return {axis for axis in sorted(axes - self.declared.keys()) if self.rng.random() < 0.25}

    def dimension_of(self, name):
        choices = sorted(self.axes[name] - self.runs)
        return self.rng.choice(choices) if choices else None

    def form(self, usual, rare):
        """Rare forms have a stream of their own, so adding one leaves the rest of a seed alone."""
        chosen = self.rng.choice(usual)
        return self.rarities.choice(rare) if self.rarities.random() < 0.25 else chosen

    def unary(self, u):
        self.assign(self.form(UNARY, RARE_UNARY).format(u), self.axes[u])

    def binary(self, u):
        v = self.rng.choice(list(self.axes))
        self.assign(self.form(BINARY, RARE_BINARY).format(u, v), self.axes[u] | self.axes[v])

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
        column = self.new_column()
        axes, over, rows = {k, column} | self.few(self.axes[u]), [k], u
        if (along := sorted(self.axes[u] - axes - self.runs)) and self.rng.random() < 0.4:
            t, tap = along[0], self.new_column()
            axes, over = axes | {tap}, [k, tap]
            rows = f'{u}.at({t}=op.axis("{t}") + step * op.axis("{tap}") - 1, fill=0)'
        w = self.new_input("w", axes)
        self.assign(f'og.sum({rows} * {w}, "{" ".join(over)}")', self.axes[u] - {k} | {column})

    def chain(self, u):
        """A product of three factors, each of which may have some of the batch."""
        own = sorted(self.axes[u] - self.declared.keys())
        if not own or len(self.axes[u]) > 3:
            return
        k, inner, column = self.rng.choice(own), self.new_column(), self.new_column()
        first = {k, inner} | self.few(self.axes[u])
        second = self.rng.choice([{inner, column}, {k, column}, {inner}, {column, inner, own[0]}])
        factors = [u, self.new_input("w", first), self.new_input("w", second)]
        self.rng.shuffle(factors)
        if column not in second:
            self.known.pop()
        over = self.rng.choice([{k, inner}, {k, inner}, {k}])
        text = f'og.sum({" * ".join(factors)}, "{" ".join(sorted(over))}")'
        self.assign(text, (self.axes[u] | first | second) - over)

    def condition(self, axes, u):
        """A mask over some of these axes: by position, by data or by a boolean input."""
        if not axes:
            return "flag"
        picked = self.rng.sample(sorted(axes), min(len(axes), self.rng.choice([1, 2, 2, 2])))
        choices = ["ids > 0"] * (self.id_axes <= axes) + [f"{u} > 0.1"] * (self.axes[u] <= axes)
        if self.runs.isdisjoint(picked):
            i, j = (f'op.axis("{axis}")' for axis in (picked[0], picked[-1]))
            choices += [f'2 * {i} < op.size("{picked[0]}")', f"{i} % 3 != 1"]
            choices += [f"{i} <= {j}", f"{i} < {j}", f"abs({i} - {j}) < step"] * 2 * (i != j)
        if self.declared.keys().isdisjoint(picked) and self.rng.random() < 0.4:
            if self.rng.random() < 0.5:
                return self.new_input("mask", set(picked), ", dtype=bool")
            choices = [f"{self.new_input('score', set(picked))} > 0"]
        name = f"keep{len(self.lines)}"
        self.lines.append(f"{name} = {self.rng.choice(choices or ['flag'])}")
        return name

    def masked(self, u):
        """A reduction over data of its own, which is hidden inside it, outside it or both."""
        own = sorted(self.axes[u] - self.declared.keys())
        if not own or len(self.axes[u]) > 3:
            return
        rng, k = self.rng, self.rng.choice(own)
        axes = {k} | self.few(self.axes[u]) | ({self.new_column()} if rng.random() < 0.8 else set())
        if self.axes[u] <= axes and rng.random() < 0.7:  # a matrix product needs rows
            rows = {k, self.new_column()}
            self.assign(f"{u} + {self.new_input('w', rows)}", self.axes[u] | rows)
            u = list(self.axes)[-1]
        d, span = self.new_input("data", axes), self.axes[u] | axes
        v = rng.choice([name for name in self.axes if self.axes[name] <= span])
        text, guards = rng.choice(TERMS).format(u=u, d=d, v=v), []
        inside, outside = rng.choice([(1, 0), (1, 0), (2, 0), (0, 1), (1, 1), (1, 1)])
        for _ in range(inside):
            guards.append(c := self.condition(rng.choice([span, self.axes[u], axes]), u))
            forms = [f"og.where({c}, {text}, 0)"] * 4 + [f"og.where({c} ^ True, 0, {text})"]
            text = rng.choice([*forms, f"og.where({c}, {text}, {v})", f"{v} * {forms[0]}"])
        text = f'og.{rng.choice(["sum"] * 7 + REDUCTIONS)}({text}, "{k}")'
        if outside:
            guards.append(c := self.condition(span - {k}, u))
            text = f"og.where({c}, {rng.choice([text, text, f'og.tanh({text})'])}, 0)"
        self.guards[d] = " & ".join(guards)
        self.assign(text, span - {k})
        self.last_masked = list(self.axes)[-1]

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
        step = self.rng.choice(steps)
        self.stepped |= {self.declared.get(a, a) for a in re.findall(r"\b(\w\d*)=", step)}
        self.assign(f'og.recur("{self.pattern(axes)}", lambda h: {step})', axes)

    def along_an_axis(self, u):
        if not (k := self.dimension_of(u)):
            return
        axes, rest, v = self.axes[u], self.axes[u] - {k}, self.rng.choice(list(self.axes))
        signature = " ".join(order := sorted(axes))
        forms = [
            (f'og.prod(1 + og.sin({u}) / op.size("{k}"), "{k}")', rest),
            (f'og.softmax({u}, "{k}")', axes), (f'og.log_softmax({u}, "{k}")', axes),
            (f'og.cumsum({u}, "{k}")', axes), (f'{u}.at({k}=og.argmin({u}, "{k}"))', rest),
            (f'og.where(og.any({u} > 1, "{k}"), {u}, -{u})', axes),
            (f'og.where(og.all({u} > -1, "{k}"), {u}, 0)', axes),
            (f'og.sort({u}, "{k}", descending=flag)', axes),
            (f'{u}.at({k}=og.argsort({u}, "{k}"))', axes),
            (f'{v} * og.cos(og.searchsorted(og.sort({u}, "{k}"), "{k}", {v} + 0.3))',
             rest | self.axes[v]),
            (f"og.stock.gelu({u})", axes), (f"og.surrogate(og.tanh({u}), og.sin({u}))", axes),
            *((f'og.stock.{name}("{signature} -> {signature}", {u}, axis={order.index(k)})', axes)
              for name in ("softmax", "cumsum")),
        ]  # fmt: skip
        self.assign(*self.rng.choice(forms))

    def largest(self, u):
        if k := self.dimension_of(u):
            j = self.new_axis(f'op.size("{k}") // 2 + 1')
            self.assign(f'og.topk({u}, "{k}", "{j}", largest=flag)[0]', self.axes[u] - {k} | {j})

    def ragged(self, u):
        if not (k := self.dimension_of(u)):
            return
        size, rest = f'op.size("{k}")', self.axes[u] - {k}
        if k in self.id_axes or self.rng.random() < 0.5:
            row = self.new_axis("step + 2")
            first, rows = f'op.axis("{row}") * 2', {row}
        else:
            first, rows = "(ids + 1)", self.id_axes
        start, stop = (f"{place} % ({size} + 1)" for place in (first, f"({first} + step)"))
        how, v = self.rng.choice(REDUCTIONS), self.rng.choice(list(self.axes))
        term, axes = self.rng.choice([(u, rest), (f"{u} * {v}", rest | self.axes[v] - {k})])
        text = f'og.{how}({term}, "{k}", start={start}, stop={stop})'
        self.assign(f"og.where({start} < {stop}, {text}, 0)", axes | rows)

    def scattered_extreme(self, u):
        target, over = self.new_axis("step + 2"), self.some(self.id_axes)
        index, how = f'{target}=ids % op.size("{target}")', self.rng.choice(["max", "min"])
        text = f'og.tanh(og.scatter_{how}({u}, "{" ".join(sorted(over))}", {index}))'
        self.assign(text, (self.axes[u] | self.id_axes) - over | {target})

    def two_states(self, u):
        if not (t := self.dimension_of(u)):
            return
        v = self.rng.choice(list(self.axes))
        axes, back = self.axes[u] | self.axes[v], f'{t}=op.axis("{t}") {self.rng.choice("-+")} 1'
        h, c = f"h.at({back}, fill=0.5)", f"c.at({back}, fill={v})"
        first = self.rng.choice([f"og.tanh({c}) * {u}", f"og.sin(c) + {h} / 2", f"{h} / 2 + {u}"])
        second = self.rng.choice([f"{c} * og.sigmoid({h}) + {v}", f"og.cos({h} + {u})"])
        self.stepped.add(self.declared.get(t, t))
        patterns = self.pattern(axes), self.pattern(axes)
        text = f"og.recur({patterns}, lambda h, c: ({first}, {second}))"
        self.assign(f"{text}[{self.rng.randrange(2)}]", axes)

    def output(self, name, u, flags=""):
        self.lines.append(f'op.output("{name}", {u}, "{self.pattern(self.axes[u])}"{flags})')


class RandomOperator:
    """`guards` and `source` are text, so that PyTorch can run them too."""

    def __init__(self, seed):
        self.seed = seed
        self._writer = writer = Writer(seed)
        rng = writer.rng
        moves = [writer.unary, writer.binary, writer.reduction, writer.masked] * 3
        moves += [writer.binary, writer.product, writer.chain, writer.shift, writer.window]
        moves += [writer.lookup, writer.scatter, *[writer.recurrence, writer.layer] * 2]
        length = 3 + rng.randint(2, 7)
        rare = [writer.largest, writer.scattered_extreme, writer.two_states]
        rare += [writer.ragged] * 2 + [writer.along_an_axis] * 4
        while len(writer.axes) < length:
            has_room = len(writer.known) <= MOST_AXES
            (writer.form(moves, rare) if has_room else rng.choice(moves[:3]))(writer.operand())
        *earlier, last = list(writer.axes)[3:]
        writer.output("out", last)
        if writer.last_masked in earlier and rng.random() < 0.5:
            writer.output("other", writer.last_masked)
        elif rng.random() < 0.5:
            writer.output("other", rng.choice(earlier), rng.choice(["", ", intermediate=True"]))
        self.guards, body = writer.guards, "".join(f"    {line}\n" for line in writer.lines)
        self.source = f"def random_{seed}(op):\n{body}"

    def declaration(self, order=1):
        namespace = {"og": og}
        exec(self.source, namespace)
        return og.define(order=order)(namespace[f"random_{self.seed}"])

    def lengths(self):
        """Lengths of all magnitudes for the axes of the inputs, within what can be interpreted."""
        writer, rng = self._writer, random.Random(self.seed)
        spans = [*writer.spans, *writer.axes.values(), writer.id_axes]
        spans = [[writer.declared.get(axis, axis) for axis in span] for span in spans]
        free = [axis for axis in writer.known if axis not in writer.declared]
        lengths = dict.fromkeys([*free, None], 3)
        # A recurrence keeps every step's values for its gradient.
        most = MOST_ELEMENTS // (16 if writer.stepped else 1)

        def fits(axis, length):
            new = lengths | {axis: length}
            is_short = axis not in writer.stepped or length <= MOST_STEPS
            return is_short and all(math.prod(map(new.get, span)) <= most for span in spans)

        for axis in rng.sample(free, len(free)):
            lengths[axis] = rng.choice([n for n in LENGTHS if n < 3 or fits(axis, n)])
        return {axis: lengths[axis] for axis in free}
