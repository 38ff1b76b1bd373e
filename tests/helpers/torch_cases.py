"""Calls of every stock operator, each with the same thing in PyTorch.

Where a case gives no attrs, PyTorch's own defaults are what is tested.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

_rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    operator: str
    reference: Callable
    inputs: tuple
    attrs: dict


def case(operator, reference, *inputs, **attrs):
    """A tuple among the inputs is the shape of normal values. The reference gets no attrs."""
    arrays = tuple(normal(*each) if isinstance(each, tuple) else each for each in inputs)
    return Case(operator, reference, arrays, attrs)


def normal(*shape):
    return np.asarray(_rng.standard_normal(shape))


def between(low, high, *shape):
    return _rng.uniform(low, high, shape)


def below(count, *shape):
    return _rng.integers(count, size=shape)


def mish_with_shortcuts(x):
    softplus = torch.where(x > 20, x, torch.where(x < -20, x.exp(), x.exp().log1p()))
    return x * softplus.tanh()


def weighted_smooth_l1(x, y, inside, outside):
    cost = F.smooth_l1_loss(x * inside, y * inside, reduction="none", beta=1 / 1.5**2)
    return (cost * outside).sum((1, 2))[:, None]


def batch_norm(training, **options):
    def reference(x, mean, var, scale=None, bias=None):
        mean, var = mean.clone(), var.clone()
        return F.batch_norm(x, mean, var, scale, bias, training, **options), mean, var

    return reference


def fake_quantize(scale, zero_point, lowest, highest):
    return lambda x: torch.fake_quantize_per_tensor_affine(x, scale, zero_point, lowest, highest)


def rotate(x, cos, sin):
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)
    return torch.cat([turned.real, turned.imag], -1)


def focal_loss(alpha, gamma):
    def reference(logits, targets):
        entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        right = logits.sigmoid() * targets + (-logits).sigmoid() * (1 - targets)
        balance = alpha * targets + (1 - alpha) * (1 - targets) if alpha >= 0 else 1
        return balance * entropy * (1 - right) ** gamma

    return reference


def linear_scan(a, x, initial=0):
    states = [initial]
    for t in range(x.shape[-1]):
        states.append(a.expand_as(x)[..., t] * states[-1] + x[..., t])
    return torch.stack(states[1:], -1)


def soft_dtw(x, y, gamma=1.0):
    table = {(-1, -1): x.new_zeros(len(x))}
    for i in range(x.shape[1]):
        for j in range(y.shape[1]):
            paths = [table[at] for at in [(i - 1, j), (i, j - 1), (i - 1, j - 1)] if at in table]
            smooth_minimum = -gamma * (torch.stack(paths) / -gamma).logsumexp(0)
            table[i, j] = ((x[:, i] - y[:, j]) ** 2).sum(-1) + smooth_minimum
    return table[i, j]


def attend(**options):
    return lambda *inputs: F.scaled_dot_product_attention(*inputs, **options)


def cross_entropy(**options):
    return lambda logits, labels: F.cross_entropy(logits, labels, reduction="none", **options)


# Odd sizes, so that whole vectors and their tails both run.
M, IMAGES = (5, 37), (2, 6, 9, 11)
WIDE = np.concatenate([3 * normal(150), between(-30, 30, 34), [0.0]]).reshape(M)
NONZERO = np.where(WIDE == 0, 1e-3, WIDE)  # for a kink at 0, where no second derivative exists
HIDDEN_KEYS = np.where(between(0, 1, 7, 19) < 0.3, -math.inf, normal(7, 19))
HIDDEN_KEYS[2] = -math.inf
QKV = (2, 3, 7, 8), (2, 3, 19, 8), (2, 3, 19, 5)
STATISTICS = (6,), between(0.5, 2, 6)

ACTIVATIONS = [
    case("mish", mish_with_shortcuts, WIDE / 2),
    case("mish", F.mish, WIDE, threshold=0.0),
    case("rrelu", F.rrelu, M, is_test=True),
    case("relu", F.relu, WIDE),
    case("leaky_relu", F.leaky_relu, WIDE),
    case("leaky_relu", lambda x: F.leaky_relu(x, -1.5), WIDE, negative_slope=-1.5),
    case("prelu", F.prelu, IMAGES, (6,)),
    case("prelu", F.prelu, NONZERO, (1,)),
    case("elu", F.elu, NONZERO),
    case("elu", lambda x: F.elu(x, 0.5), NONZERO, alpha=0.5),
    case("sigmoid", torch.sigmoid, WIDE),
    case("tanh", torch.tanh, WIDE),
    case("softplus", F.softplus, WIDE),
    case("softplus", lambda x: F.softplus(x, 2.5, 3.0), WIDE, beta=2.5, threshold=3.0),
    case("silu", F.silu, WIDE),
    case("gelu", F.gelu, WIDE),
    case("gelu", lambda x: F.gelu(x, approximate="tanh"), WIDE, approximate="tanh"),
    case("swiglu", lambda x, y: F.silu(x) * y, WIDE, M),
    case("swiglu", lambda x: F.silu(x[:, :19]) * x[:, 19:], (5, 38)),
    case("dropout", lambda x: F.dropout(x, training=False), M, is_test=True),
    case("dropout", lambda x: F.dropout(x, 1.0), M, p=1.0),
    case("fake_quantize", fake_quantize(1 / 8, 0, -128, 127), WIDE, scale=1 / 8),
    case(
        "fake_quantize",
        fake_quantize(0.5, 3, 0, 15),
        np.round(WIDE * 4) / 4,  # many ties
        scale=0.5,
        zero_point=3,
        quant_min=0,
        quant_max=15,
    ),
    case("softmax", lambda x: x.softmax(-1), WIDE),
    case("log_softmax", lambda x: x.log_softmax(-1), WIDE),
]

ARITHMETIC = [
    case("elementwise_mul", lambda x, y: x * y[:, :, None], IMAGES, (6, 9), axis=1),
    case("add", torch.add, M, (37,)),
    case("subtract", torch.sub, (5, 1), M),
    case("multiply", torch.mul, (3, 1, 37), (5, 1)),
    case("divide", torch.div, M, between(0.5, 2, *M)),
    case("power", torch.pow, between(0.2, 3, *M), M),
    case("maximum", torch.maximum, M, M),
    case("minimum", torch.minimum, M, ()),
]

NORMS = [
    case("layer_norm", lambda x, *weights: F.layer_norm(x, [37], *weights), M, (37,), (37,)),
    case("layer_norm", lambda x: F.layer_norm(x, [9, 11], eps=0.1), IMAGES, axis=2, epsilon=0.1),
    case("rms_norm", lambda x, scale: F.rms_norm(x, [37], scale, 1e-5), M, (37,)),
    case(
        "group_norm",
        lambda x, *weights: F.group_norm(x, 3, *weights),
        *(IMAGES, (6,), (6,)),
        num_groups=3,
    ),
    case("batch_norm", batch_norm(True), IMAGES, *STATISTICS, (6,), (6,)),
    case(
        "batch_norm",
        batch_norm(False, eps=0.1),
        *(IMAGES, *STATISTICS, (6,), (6,)),
        is_test=True,
        epsilon=0.1,
    ),
]

FOUNDING_LAYERS = [
    case("fc", lambda x, w, b: (x @ w + b).relu(), M, (37, 19), (19,), activation_type="relu"),
    case("fc", lambda x, w: x.flatten(2) @ w, IMAGES, (99, 4), in_num_col_dims=2),
    case(
        "smooth_l1_loss",
        lambda x, y: F.smooth_l1_loss(x, y, reduction="none", beta=1 / 9).sum(1, keepdim=True),
        *(normal(*M) / 5, normal(*M) / 5),
    ),
    case("smooth_l1_loss", weighted_smooth_l1, *4 * [(4, 3, 7)], sigma=1.5),
]

OTHERS = [
    case("prelu", F.prelu, WIDE, (1,)),
    case("elu", lambda x: F.elu(x, 0.5), WIDE, alpha=0.5),
    case("softmax", lambda x: x.softmax(1), IMAGES, axis=1),
    case("batch_norm", batch_norm(True, momentum=0.3), (37, 6), *STATISTICS, momentum=0.3),
    case("reduce_sum", torch.sum, M),
    case("reduce_sum", lambda x: x.sum((0, 2), keepdim=True), IMAGES, axis=(0, -2), keepdims=True),
    case("reduce_mean", lambda x: x.mean((1, 3)), IMAGES, axis=(3, 1)),
    case("reduce_max", lambda x: x.max(-1).values, np.round(normal(*M)), axis=-1),
    case("reduce_max", lambda x: x.amax(0, keepdim=True), M, axis=0, keepdims=True),
    case("logsumexp", lambda x: x.logsumexp(1), 10 * WIDE, axis=1),
    case("argmax", lambda x: x.argmax(-1), np.round(normal(*M))),
    case("argmax", lambda x: x.argmax(0, keepdim=True), M, axis=0, keepdims=True),
    case("cumsum", lambda x: x.cumsum(-1), M),
    case("cumsum", lambda x: x.cumsum(1), IMAGES, axis=1),
    case("matmul", torch.matmul, M, (37, 19)),
    case("matmul", torch.matmul, (2, 1, 5, 7), (3, 7, 19)),
    case("conv2d", F.conv2d, IMAGES, (4, 6, 3, 3)),
    case(
        "conv2d",
        lambda *inputs: F.conv2d(*inputs, (2, 3), (1, 2), (2, 1), 2),
        *(IMAGES, (4, 3, 2, 3), (4,)),
        stride=(2, 3),
        padding=(1, 2),
        dilation=(2, 1),
        groups=2,
    ),
    case(
        "conv2d",
        lambda x, w: F.conv2d(x, w, padding=1, groups=6),
        *(IMAGES[1:], (6, 1, 3, 3)),
        padding=1,
        groups=6,
    ),
    case("max_pool2d", lambda x: F.max_pool2d(x, 2), IMAGES, size=2),
    case(
        "max_pool2d",
        lambda x: F.max_pool2d(x, 3, (2, 1), 1),
        np.round(normal(*IMAGES)) - 3,  # ties, and all below the zeros of a wrong padding
        size=3,
        stride=(2, 1),
        padding=1,
    ),
    case("avg_pool2d", lambda x: F.avg_pool2d(x, (2, 3)), IMAGES, size=(2, 3)),
    case("avg_pool2d", lambda x: F.avg_pool2d(x, 3, 2, 1), IMAGES, size=3, stride=2, padding=1),
    case(
        "avg_pool2d",
        lambda x: F.avg_pool2d(F.pad(x, 4 * [2]), 3, 2),  # PyTorch itself refuses this much padding
        IMAGES,
        size=3,
        stride=2,
        padding=2,
    ),
    case("attention", attend(is_causal=True), *QKV, is_causal=True),
    case("attention", attend(scale=0.7), *QKV, HIDDEN_KEYS, scale=0.7),
    case("attention", attend(), QKV[0], (2, 1, 19, 8), (2, 1, 19, 5)),
    case("rotary_embedding", rotate, (2, 3, 5, 38), (5, 19), (5, 19)),
    case("embedding", F.embedding, below(5, 4, 6), M),
    case("gather", lambda x, index: x.gather(-1, index), M, below(37, 5, 50)),
    case("gather", lambda x, index: x.gather(0, index), M, below(5, 9, 37), axis=0),
    case(
        "segment_sum",
        lambda x, ids: x.new_zeros(7, 19).index_add(0, ids, x),
        *((23, 19), below(6, 23)),
        num_segments=7,
    ),
    case("softmax_cross_entropy", cross_entropy(), WIDE, np.array([3, -100, 36, 0, 3])),
    case(
        "softmax_cross_entropy",
        cross_entropy(ignore_index=2),
        *(IMAGES, below(6, 2, 9, 11)),
        ignore_index=2,
    ),
    case("sigmoid_focal_loss", focal_loss(0.25, 2), WIDE, below(2, *M).astype(float)),
    case("sigmoid_focal_loss", focal_loss(-1, 1.5), WIDE, between(0, 1, *M), alpha=-1, gamma=1.5),
    case("pairwise_distance", torch.cdist, (7, 19), (21, 19)),
    case("pairwise_distance", torch.cdist, WIDE[:4], WIDE[2:]),  # some rows are equal
    case("pairwise_distance", torch.cdist, (2, 1, 7, 19), (3, 21, 19)),
    case("linear_scan", linear_scan, between(-1, 1, *M), M),
    case("linear_scan", linear_scan, between(-1, 1, 19, 1), (2, 19, 21), (19,)),
    case("soft_dtw", soft_dtw, (3, 6, 2), (3, 9, 2)),
    case("soft_dtw", lambda x, y: soft_dtw(x, y, 0.1), (19, 5, 2), (19, 4, 2), gamma=0.1),
]

# Sizes at which the planner splits reductions, tiles products or vectorises another axis.
TALL, LONG, MAPS = (50_001, 3), (1, 300_007), (3, 16, 57, 55)
LARGE = [
    case("multiply", torch.mul, TALL, (3,)),
    case("prelu", F.prelu, MAPS, (16,)),
    case("softmax", lambda x: x.softmax(-1), TALL),
    case("softmax", lambda x: x.softmax(-1), LONG),
    case("log_softmax", lambda x: x.log_softmax(0), (1031, 131), axis=0),
    case("reduce_max", lambda x: x.max(0).values, np.round(normal(*TALL)), axis=0),
    case("argmax", lambda x: x.argmax(-1), np.round(normal(*LONG))),
    case("cumsum", lambda x: x.cumsum(-1), LONG),
    case("layer_norm", lambda x, *w: F.layer_norm(x, [768], *w), (257, 768), (768,), (768,)),
    case("rms_norm", lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), LONG, LONG[1:]),
    case("batch_norm", batch_norm(True), (50_001, 6), *STATISTICS, (6,), (6,)),
    case("fc", torch.matmul, (1, 768), (768, 769)),
    case("matmul", torch.matmul, (20_001, 3, 3), (20_001, 3, 3)),
    case(
        "conv2d",
        lambda *inputs: F.conv2d(*inputs, 2, 1),
        *(MAPS, (64, 16, 3, 3), (64,)),
        stride=2,
        padding=1,
    ),
    case("max_pool2d", lambda x: F.max_pool2d(x, 3, 2, 1), MAPS, size=3, stride=2, padding=1),
    case("attention", attend(is_causal=True), *3 * [(1, 2, 515, 64)], is_causal=True),
    case("embedding", F.embedding, below(7, TALL[0]), (7, 3)),
    case("softmax_cross_entropy", cross_entropy(), (5, 50_257), below(50_257, 5)),
    case("pairwise_distance", torch.cdist, (301, 3), (303, 3)),
    case("soft_dtw", soft_dtw, normal(67, 21, 17) / 4, normal(67, 23, 17) / 4),
]


def segment_max(x, ids):
    blank = x.new_full((7, 19), -math.inf)
    return blank.scatter_reduce(0, ids[:, None].expand_as(x), x, "amax")


def segment_softmax(x, ids):
    return x.exp() / x.new_zeros(7, 19).index_add(0, ids, x.exp())[ids]


def pooled(reduce):
    def reference(x, offsets):
        parts = x.split(offsets.diff().tolist())
        return torch.stack([reduce(each, 0) if len(each) else 0 * x[0] for each in parts])

    return reference


_IDS, _OFFSETS = _rng.permutation(23) % 7, np.array([0, 3, 3, 4, 23])
ORDERED_AND_RAGGED = [
    case("sort", lambda x: tuple(x.sort(stable=True)), np.round(normal(5, 71))),
    case(
        "sort",
        lambda x: tuple(x.sort(dim=0, descending=True, stable=True)),
        np.round(normal(41, 19)),
        axis=0,
        descending=True,
    ),
    case("topk", lambda x: tuple(x.topk(4)), (5, 71), k=4),
    case("topk", lambda x: tuple(x.topk(9, 1, False)), (2, 19, 5), k=9, axis=1, largest=False),
    case("segment_max", segment_max, (23, 19), _IDS, num_segments=7),
    case("segment_softmax", segment_softmax, (23, 19), _IDS, num_segments=7),
    case("sequence_pool", pooled(torch.mean), (23, 19), _OFFSETS),
    case("sequence_pool", pooled(torch.sum), (23,), _OFFSETS, pool_type="sum"),
    case("sequence_pool", pooled(torch.amax), (23, 2, 3), _OFFSETS, pool_type="max"),
]
LARGE += [
    case("sort", lambda x: tuple(x.sort(stable=True)), np.round(normal(*LONG), 2)),
    case("topk", lambda x: tuple(x.topk(10)), LONG, k=10),
    case("sequence_pool", pooled(torch.mean), TALL, np.array([0, 1, 49_000, 49_000, 50_001])),
]

TWICE_DIFFERENTIABLE = [*ACTIVATIONS, *ARITHMETIC, *NORMS, *FOUNDING_LAYERS, *ORDERED_AND_RAGGED]
ALL = [*TWICE_DIFFERENTIABLE, *OTHERS]
