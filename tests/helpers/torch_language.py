"""The language of declarations, run eagerly by PyTorch on inputs that it draws itself.

It shares no code with opgen. Each axis has a dimension of its own in every tensor, of size 1
where the tensor does not vary along it.
"""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

RANK = 14
BLANKS = {torch.amax: -math.inf, torch.amin: math.inf, torch.logsumexp: -1e300}


class Named(torch.Tensor):
    """A tensor with `.at`. Arithmetic keeps the subclass."""

    def at(self, fill=0, **indices):
        return Named.language.look_up(self, fill, indices)


def named(value):
    if not isinstance(value, torch.Tensor):
        value = torch.tensor(np.full((1,) * RANK, value))
    return value.as_subclass(Named)


def where(condition, then, otherwise):
    return torch.where(named(condition), named(then), named(otherwise))


def in_domain(function):
    """PyTorch lets the NaN of an untaken branch into the gradient, unless it is never made."""
    return lambda x: function(where(x > 0, x, 1.0))


def ranked(part):
    return lambda x, dim, **order: x.sort(dim=dim, stable=True, **order)[part]


class Eager:
    """Stands for both `og` and `op`. It keeps the call that it made up, and the results."""

    def __init__(self, seed, lengths):
        Named.language = self
        self.rng = np.random.default_rng(seed)
        self.extents, self.arrays, self.leaves, self.attrs, self.outputs = {}, {}, {}, {}, {}
        self.lengths, self.hidden, self.looked_up = lengths, {}, set()
        plain = ["tanh", "sigmoid", "relu", "erf", "exp", "log1p", "rsqrt", "clip", "logaddexp"]
        plain += ["tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"]
        plain += ["exp2", "log2", "log10", "hypot", "lgamma", "digamma", "isinf", "isfinite"]
        reductions = {"sum": torch.sum, "mean": torch.mean, "logsumexp": torch.logsumexp}
        reductions |= {"max": torch.amax, "min": torch.amin, "any": torch.any, "all": torch.all}
        along = {name: getattr(torch, name) for name in ("softmax", "log_softmax", "cumsum")}
        along |= {name: partial(getattr(torch, name), keepdim=True) for name in ("prod", "argmin")}
        along |= {"sort": ranked(0), "argsort": ranked(1)}
        stock = {name: partial(self.stock, along[name]) for name in ("softmax", "cumsum")}
        self.og = SimpleNamespace(
            **{name: getattr(torch, name) for name in plain},
            **{name: partial(self.reduce, how) for name, how in reductions.items()},
            **{name: partial(self.along, how) for name, how in along.items()},
            stock=SimpleNamespace(gelu=torch.nn.functional.gelu, **stock),
            surrogate=lambda value, smooth: value.detach() + (smooth - smooth.detach()),
            topk=self.topk,
            searchsorted=self.searchsorted,
            scatter_max=partial(self.scatter, torch.amax),
            scatter_min=partial(self.scatter, torch.amin),
            sin=lambda x: x.double().sin(),
            cos=lambda x: x.double().cos(),
            softplus=partial(torch.nn.functional.softplus, threshold=700),
            sqrt=in_domain(torch.sqrt),
            log=in_domain(torch.log),
            stop_grad=torch.detach,
            maximum=lambda a, b: where(a >= b, a, b),
            minimum=lambda a, b: where(a <= b, a, b),
            argmax=lambda x, axis: x.argmax(self.dim(axis), keepdim=True),
            where=where,
            scatter_add=partial(self.scatter, torch.sum),
            recur=self.recur,
            ge=lambda bound: 0,
            le=lambda bound: 0,
        )

    def dim(self, axis):
        return list(self.extents).index(axis)

    def size(self, axis):
        return math.prod(self.extents[axis])

    def axis(self, name, size=None):
        if size is not None:
            self.extents[name] = (size,)
        shape = [self.size(name) if dim == self.dim(name) else 1 for dim in range(RANK)]
        return named(torch.arange(self.size(name)).reshape(shape))

    def spread(self, value, axes):
        sizes = {self.dim(axis): self.size(axis) for axis in axes}
        return named(value).expand([sizes.get(dim, -1) for dim in range(RANK)])

    def attr(self, name, default, check=None):
        choices = {bool: [False, True], int: [1, 2, 3], float: [-0.75, 1.5]}[type(default)]
        self.attrs[name] = choices[self.rng.integers(len(choices))]
        return self.attrs[name]

    def input(self, name, pattern, dtype=float, default=None):
        if default is not None and self.rng.random() < 0.3:
            return named(float(default))
        axes, shape = [item.lstrip("*#") for item in pattern.split()], []
        for item, axis in zip(pattern.split(), axes, strict=True):
            broadcasts = "#" in item and axis in self.extents
            drawn = self.rng.integers(2, 5, self.rng.integers(1, 3) if "*" in item else 1)
            if axis in self.lengths:
                drawn[-1] = max(self.lengths[axis] // drawn[:-1].prod(), 1)
            extent = self.extents.setdefault(axis, tuple(drawn.tolist()))
            shape += [1 if broadcasts and self.rng.random() < 0.5 else n for n in extent]
        values = self.rng.normal(size=shape) if dtype is float else self.rng.integers(-1, 5, shape)
        if dtype is bool:
            values = self.mask(shape)
        self.arrays[name] = values = np.asarray(values)
        tensor = torch.tensor(values)
        if dtype is float:
            self.leaves[name] = tensor.requires_grad_()
        full = tensor.expand([n for axis in axes for n in self.extents[axis]])
        flat = full.reshape([*map(self.size, axes), *[1] * (RANK - len(axes))])
        return named(flat.movedim(list(range(len(axes))), list(map(self.dim, axes))))

    def mask(self, shape):
        """It leaves out single elements, and whole slices along each dimension."""
        kept = self.rng.random(shape) < 0.7
        for dim, length in enumerate(shape):
            kept.swapaxes(0, dim)[self.rng.random(length) < 0.2] = False
        return kept

    def hide(self, name, value, guard):
        """Note the elements of an input at which a guard never holds."""
        (uses,) = torch.autograd.grad(
            where(guard, value, 0).sum(), self.leaves[name], retain_graph=True
        )
        self.hidden[name] = uses.numpy() == 0

    def output(self, name, value, pattern, intermediate=False):
        axes = [item.lstrip("*") for item in pattern.split()]
        full = self.spread(value, axes).movedim(list(map(self.dim, axes)), list(range(len(axes))))
        if not intermediate:
            shape = [n for axis in axes for n in self.extents[axis]]
            self.outputs[name] = full.reshape(shape).as_subclass(torch.Tensor)

    def reduce(self, how, value, axes, start=None, stop=None):
        if start is None:
            return how(self.spread(value, axes.split()), list(map(self.dim, axes.split())), True)
        inside = (start <= self.axis(axes)) & (self.axis(axes) < stop)
        terms = where(inside, value, BLANKS.get(how, 0))
        if how is torch.mean:
            return self.reduce(torch.sum, terms, axes) / (stop - start).clamp(min=1)
        return self.reduce(how, terms, axes)

    def along(self, how, value, axis, **options):
        return how(self.spread(value, [axis]), self.dim(axis), **options)

    def stock(self, how, signature, value, axis):
        return self.along(how, value, signature.split()[axis])

    def topk(self, value, axis, to, largest):
        values = self.along(ranked(0), value, axis, descending=largest)
        return [self.look_up(values, 0, {axis: self.axis(to)})]

    def searchsorted(self, edges, axis, value):
        spare = RANK - 1
        return (edges.transpose(self.dim(axis), spare) < value).sum(spare, keepdim=True)

    def look_up(self, source, fill, indices):
        self.looked_up |= indices.keys()
        places = [named(0)] * RANK
        inside = named(True)
        for axis in self.extents:
            place = named(indices[axis]) if axis in indices else self.axis(axis)
            inside = (
                inside & (place >= 0) & (place < self.size(axis)) if axis in indices else inside
            )
            if (length := source.shape[self.dim(axis)]) > 1:
                places[self.dim(axis)] = place.clamp(0, length - 1)
        return where(inside, source[tuple(places)], fill)

    def scatter(self, how, value, axes, **target):
        ((axis, index),) = target.items()
        return self.reduce(how, where(index == self.axis(axis), value, BLANKS.get(how, 0)), axes)

    def recur(self, patterns, step):
        """Each round settles at least one more diagonal, whichever way the recurrence runs."""
        if isinstance(patterns, str):
            return self.recur([patterns], lambda state: [step(state)])[0]
        self.looked_up = set()
        states = step(*[named(0.0)] * len(patterns))
        for _ in range(len(patterns) * sum(map(self.size, self.looked_up))):
            states = step(*states)
        return states


def run(operator, lengths):
    """Run a `RandomOperator`. The axes without one of these lengths are short."""
    language = Eager(operator.seed, lengths)
    notes = [f'    op.hide("{name}", {name}, {guard})\n' for name, guard in operator.guards.items()]
    call = f"random_{operator.seed}(op)"
    exec("".join([operator.source, *notes, call]), {"og": language.og, "op": language})
    return language
