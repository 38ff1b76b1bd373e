"""ONNX's node cases as calls of stock operators. Run as a script, it prints how many there are.

A translation may rename attrs and rearrange data, but does none of the operator's arithmetic.
It raises `Beyond`, with the reason, where no call of the operator means the same.
"""

import warnings
from collections import Counter
from functools import partial

import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.helper import get_attribute_value

import generated as ops


class Beyond(Exception):
    pass


def need(condition, reason):
    if not condition:
        raise Beyond(reason)


def binary(operator):
    def call(*inputs):
        need(len(inputs) == 2, "other than two inputs")
        return operator(*inputs)

    return call


def prelu(x, slope):
    return ops.prelu(x.reshape(-1, slope.size), slope.ravel()).reshape(x.shape)


def swish(operator, *inputs, alpha=1.0):
    need(alpha == 1, "a factor `alpha` or `beta`")
    return operator(*inputs)


def dropout(x, given_ratio=None, training=False, *, ratio=0.5, seed=0):
    p = ratio if given_ratio is None else given_ratio
    need(not training or p == 0, "ONNX's own random numbers")
    return tuple(reversed(ops.forward(ops.dropout, x, p=p, is_test=not training)))


def reduction(operator, x, axes=(), *, keepdims=1, noop_with_empty_axes=0):
    axis = tuple(axes) if len(axes) or noop_with_empty_axes else None
    return operator(x, axis=axis, keepdims=bool(keepdims))


def global_pool(operator, x):
    return operator(x, axis=tuple(range(2, x.ndim)), keepdims=True)


def argmax(x, *, axis=0, keepdims=1, select_last_index=0):
    need(not select_last_index, "the last maximum")
    return ops.argmax(x, axis=axis, keepdims=bool(keepdims))


def cumsum(x, axis, *, exclusive=0, reverse=0):
    need(not exclusive, "an exclusive running sum")
    order = partial(np.flip, axis=axis) if reverse else np.asarray
    return order(ops.cumsum(order(x), axis=axis))


def batch_norm(x, scale, bias, mean, var, *, epsilon=1e-5, momentum=0.9, training_mode=0):
    attrs = {"epsilon": epsilon, "momentum": 1 - momentum, "is_test": not training_mode}
    # ONNX's running variance is biased and PyTorch's is not, so that one is left out.
    return ops.batch_norm(x, mean, var, scale, bias, **attrs)[:2]


def matmul(x, y):
    out = ops.matmul(x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y)
    return out.squeeze(tuple(axis for axis, each in [(-2, x), (-1, y)] if each.ndim == 1))


def gemm(x, w, bias=None, *, alpha=1.0, beta=1.0, transA=0, transB=0):
    need(alpha == beta == 1, "a factor `alpha` or `beta`")
    x, w = x.mT if transA else x, w.T if transB else w
    if bias is not None:
        need(bias.size in (1, bias.shape[-1:] and bias.shape[-1]), "a bias for each row")
        bias = np.broadcast_to(bias.ravel(), w.shape[1:])
    if x.ndim == 1:
        return ops.fc(x[None], w, bias)[0]
    return ops.fc(x, w, bias, in_num_col_dims=x.ndim - 1)


def window(operator, x, kernel_shape, strides=None, pads=None, auto_pad="", ceil_mode=0):
    """A call with stride and padding. One dimension becomes an image of one row."""
    sizes, rank = np.array(x.shape[2:]), x.ndim - 2
    need(rank <= 2, "three-dimensional windows")
    strides = np.array(strides or rank * [1])
    before, after = np.reshape(pads or 2 * rank * [0], (2, rank))
    if auto_pad.startswith("SAME"):
        total = (-(-sizes // strides) - 1) * strides + kernel_shape - sizes
        before, after = total // 2, total - total // 2
    need((before == after).all(), "unequal padding on two sides")
    slack = sizes + 2 * before - kernel_shape
    extra_window = (slack % strides > 0) & ((slack // strides + 1) * strides < sizes + before)
    need(not (ceil_mode and extra_window.any()), "`ceil_mode`")
    if rank == 1:
        attrs = {"stride": (1, *strides), "padding": (0, *before)}
        return operator(x[:, :, None], (1, *kernel_shape), attrs)[:, :, 0]
    return operator(x, kernel_shape, {"stride": strides, "padding": before})


def conv(x, weight, *, kernel_shape, **placement):
    return window(lambda x, _, attrs: ops.conv2d(x, weight, **attrs), x, kernel_shape, **placement)


def pool(operator, x, *, dilations=(), count_include_pad=0, storage_order=0, **placement):
    need(all(step == 1 for step in dilations), "dilated pooling")

    def call(x, size, attrs):
        counted = operator is ops.max_pool2d or count_include_pad or not any(attrs["padding"])
        need(counted, "a mean that leaves out the padding")
        return operator(x, size=size, **attrs)

    return window(call, x, **placement)


def split_heads(x, count):
    return x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2) if x.ndim == 3 else x


def join_heads(x, rank):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1) if rank == 3 else x


def visible_keys(queries, keys, first, lengths, attrs):
    """ONNX's rules for hiding keys, as one mask. `first` is the first query's position."""
    key = np.arange(keys)
    ahead = key - np.arange(queries)[:, None] - first
    left, right = (attrs.get(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if attrs.get("is_causal") else right
    return (key < lengths) & ((left < 0) | (-ahead <= left)) & ((right < 0) | (ahead <= right))


def attention(q, k, v, mask=None, past_k=None, past_v=None, lengths=None, **attrs):
    need(not attrs.get("softcap"), "`softcap`")
    causal, rank, first = bool(attrs.get("is_causal")), q.ndim, 0
    q = split_heads(q, attrs.get("q_num_heads"))
    k, v = (split_heads(each, attrs.get("kv_num_heads")) for each in (k, v))
    if past_k is not None:
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
        first = past_k.shape[2]
    if mask is not None and mask.dtype == bool:
        mask = np.where(mask, 0, -np.inf).astype(q.dtype)

    if first or lengths is not None or any("window" in name for name in attrs):
        queries, keys, limit = q.shape[2], k.shape[2], np.inf
        if lengths is not None:
            limit = lengths.reshape(-1, 1, 1, 1)
            first = limit - queries
        mask = np.zeros(keys, q.dtype) if mask is None else mask
        margins = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
        mask = np.pad(mask, margins, constant_values=-np.inf)
        mask = np.where(visible_keys(queries, keys, first, limit, attrs), mask, -np.inf)
        causal = False

    def grouped(x):
        """The query heads that share keys get a dimension, along which the keys broadcast."""
        x = x.reshape((1,) * (4 - x.ndim) + x.shape)
        return x.reshape(len(x), min(k.shape[1], x.shape[1]), -1, *x.shape[2:])

    inputs = [grouped(each) for each in (q, k, v, mask) if each is not None]
    out = ops.attention(*inputs, is_causal=causal, scale=attrs.get("scale"))
    return join_heads(out.reshape(*q.shape[:3], -1), rank)


def rotary(x, cos, sin, positions=None, *, interleaved=0, num_heads=0, rotary_embedding_dim=0):
    heads = split_heads(x, num_heads).copy()
    cos, sin = ((each if positions is None else each[positions])[:, None] for each in (cos, sin))
    features = np.arange(rotary_embedding_dim or heads.shape[-1])
    if interleaved:
        features = features.reshape(-1, 2).T.ravel()
    heads[..., features] = ops.rotary_embedding(heads[..., features], cos, sin)
    return join_heads(heads, x.ndim)


def gather(x, index, *, axis=0):
    need((index >= 0).all(), "negative indices")
    table = np.moveaxis(x, axis, 0)
    rows = ops.embedding(index, table.reshape(len(table), -1))
    rows = rows.reshape(index.shape + table.shape[1:])
    return np.moveaxis(rows, range(index.ndim), range(axis, axis + index.ndim))


def gather_elements(x, index, *, axis=0):
    need((index >= 0).all(), "negative indices")
    return ops.gather(x, index, axis=axis)


def cross_entropy(logits, labels, weights=None, *, reduction="mean", ignore_index=-100):
    need(weights is None, "class weights")
    losses = ops.softmax_cross_entropy(logits, labels, ignore_index=ignore_index)
    if reduction != "none":
        counted = losses[labels != ignore_index]
        losses = getattr(ops, f"reduce_{reduction}")(counted)
    return losses, ops.log_softmax(logits, axis=1)


TRANSLATIONS = {
    "Relu": ops.relu,
    "LeakyRelu": lambda x, alpha=0.01: ops.leaky_relu(x, negative_slope=alpha),
    "PRelu": prelu,
    "Elu": ops.elu,
    "Sigmoid": ops.sigmoid,
    "Tanh": ops.tanh,
    "Softplus": ops.softplus,
    "Swish": partial(swish, ops.silu),
    "SwiGLU": partial(swish, ops.swiglu),
    "Gelu": ops.gelu,
    "Mish": ops.mish,
    "Dropout": dropout,
    "Add": ops.add,
    "Sum": binary(ops.add),
    "Sub": ops.subtract,
    "Mul": ops.multiply,
    "Div": ops.divide,
    "Pow": lambda x, y: ops.power(x, y.astype(x.dtype)),
    "Max": binary(ops.maximum),
    "Min": binary(ops.minimum),
    "ReduceSum": partial(reduction, ops.reduce_sum),
    "ReduceMean": partial(reduction, ops.reduce_mean),
    "ReduceMax": partial(reduction, ops.reduce_max),
    "ReduceLogSumExp": partial(reduction, ops.logsumexp),
    "GlobalAveragePool": partial(global_pool, ops.reduce_mean),
    "GlobalMaxPool": partial(global_pool, ops.reduce_max),
    "ArgMax": argmax,
    "CumSum": cumsum,
    "Softmax": ops.softmax,
    "LogSoftmax": ops.log_softmax,
    "LayerNormalization": ops.layer_norm,
    "RMSNormalization": ops.rms_norm,
    "GroupNormalization": ops.group_norm,
    "InstanceNormalization": lambda x, *w, **a: ops.group_norm(x, *w, num_groups=x.shape[1], **a),
    "BatchNormalization": batch_norm,
    "MatMul": matmul,
    "Gemm": gemm,
    "Conv": conv,
    "MaxPool": partial(pool, ops.max_pool2d),
    "AveragePool": partial(pool, ops.avg_pool2d),
    "Attention": attention,
    "RotaryEmbedding": rotary,
    "Gather": gather,
    "GatherElements": gather_elements,
    "SoftmaxCrossEntropyLoss": cross_entropy,
}


def kind_of(case):
    return case.model.graph.node[0].op_type


def load_cases():
    """Those of the operators above whose first input is float32 or float64."""
    with warnings.catch_warnings(action="ignore"):
        everything = collect_testcases()
    return [
        case
        for case in everything
        if "_expanded" not in case.name
        and kind_of(case) in TRANSLATIONS
        and case.data_sets[0][0][0].dtype in (np.float32, np.float64)
    ]


def check(case):
    """Compare the outputs that the stock operator has, at the case's own tolerances."""
    (node,) = case.model.graph.node
    attrs = {each.name: get_attribute_value(each) for each in node.attribute}
    attrs = {k: v.decode() if isinstance(v, bytes) else v for k, v in attrs.items()}
    for arrays, expected in case.data_sets:
        given = iter(arrays)
        inputs = [next(given) if name else None for name in node.input]
        outputs = TRANSLATIONS[node.op_type](*inputs, **attrs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        for actual, wanted in zip(outputs, expected, strict=False):
            np.testing.assert_allclose(
                actual, wanted, case.rtol, case.atol, err_msg=case.name, strict=True
            )


def outcomes(cases):
    """How many cases pass, and how many are beyond the library for each reason."""
    counts = Counter()
    for case in cases:
        try:
            check(case)
            counts["pass"] += 1
        except Beyond as reason:
            counts[str(reason)] += 1
    return counts


if __name__ == "__main__":
    for outcome, count in outcomes(load_cases()).most_common():
        print(f"{count:4} {outcome}")
