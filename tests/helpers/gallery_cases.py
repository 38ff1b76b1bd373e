"""A call of each gallery operator, with the same thing in PyTorch."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from projects import ROOT
from torch_cases import below, between, case, normal

import opgen as og
from opgen.project import loading

DECLARATIONS = {each.name: each for each in loading.load(ROOT / "examples" / "gallery")}


@cache
def compiled(name):
    return og.compile(DECLARATIONS[name])


def lstm(x, bias, w_ih, w_hh, h0, c0):
    weights = [w_ih, w_hh, bias, torch.zeros_like(bias)]
    out, _, cell = torch.lstm(x, (h0[None], c0[None]), weights, True, 1, 0.0, False, False, False)
    return out, cell[0]


def selective_scan(u, delta, a, into, out_of, skip):
    h, ys = 0, []
    for t in range(u.shape[1]):
        step = delta[:, t, :, None]
        h = (step * a).exp() * h + step * into[:, t, None] * u[:, t, :, None]
        ys.append((h * out_of[:, t, None]).sum(-1))
    return torch.stack(ys, 1) + skip * u


class _FreeCtc(torch.autograd.Function):
    """PyTorch's gradient assumes a log_softmax before it, and so has exp(log_probs) added."""

    @staticmethod
    def forward(ctx, log_probs, labels, frames, count):
        with torch.enable_grad():
            leaf = log_probs.detach().requires_grad_()
            loss = F.ctc_loss(leaf, labels, frames, count, reduction="none")
            used = torch.arange(len(leaf))[:, None, None] < frames[:, None]
            ctx.slope = torch.autograd.grad(loss.sum(), leaf)[0] - leaf.detach().exp() * used
        return loss.detach()

    @staticmethod
    def backward(ctx, incoming):
        return ctx.slope * incoming[:, None], None, None, None


def spiking_neuron(current):
    v, spike, spikes = 0, 0, []
    for each in current:
        v = 0.9 * v * (1 - spike) + each
        smooth = torch.sigmoid(4 * (v - 1))
        spikes.append(spike := (v > 1) + (smooth - smooth.detach()))
    return torch.stack(spikes)


def biquad(x, b, a):
    xs, ys = F.pad(x, (2, 0)).unbind(-1), [0, 0]
    for t in range(2, len(xs)):
        fed = b[0] * xs[t] + b[1] * xs[t - 1] + b[2] * xs[t - 2]
        ys.append(fed - a[0] * ys[-1] - a[1] * ys[-2])
    return torch.stack(ys[2:], -1)


def ssim(x, y):
    window = torch.exp(-((torch.arange(11, dtype=x.dtype) - 5) ** 2) / (2 * 1.5**2))
    window = torch.outer(window, window) / window.sum() ** 2
    mx, my, xx, yy, xy = (
        F.conv2d(each[:, None], window[None, None])[:, 0] for each in (x, y, x * x, y * y, x * y)
    )
    top = (2 * mx * my + 1e-4) * (2 * (xy - mx * my) + 9e-4)
    return top / ((mx**2 + my**2 + 1e-4) * (xx - mx**2 + yy - my**2 + 9e-4))


def squared_distances(x, y):
    return ((x[..., :, None, :] - y[..., None, :, :]) ** 2).sum(-1)


def chamfer(x, y):
    gap = squared_distances(x, y)
    return gap.min(-1).values.mean(-1) + gap.min(-2).values.mean(-1)


def topk_routing(logits):
    best, experts = logits.topk(2)
    return best.softmax(-1), experts


def sparsemax(x):
    ranked = x.sort(descending=True).values
    count = (1 + torch.arange(1, x.shape[-1] + 1) * ranked > ranked.cumsum(-1)).sum(-1, True)
    return (x - (ranked.cumsum(-1).gather(-1, count - 1) - 1) / count).relu()


def adamw(*tensors):
    from torch.optim.adamw import adamw

    param, slope, m, v = ([each.clone()] for each in tensors)
    options = {"beta1": 0.9, "beta2": 0.999, "lr": 1e-3, "weight_decay": 0.01, "eps": 1e-8}
    steps = [torch.tensor(2.0, dtype=torch.float64)]
    flags = {"amsgrad": False, "maximize": False, "differentiable": True}
    adamw(param, slope, m, v, [], steps, **options, **flags)
    return param[0], m[0], v[0]


def fused_block(x, residual, bias, scale, shift):
    return F.layer_norm(F.gelu(x + bias) + residual, bias.shape, scale, shift)


def lennard_jones(x):
    distances = torch.stack([(x[i] - x[j]).norm() for i in range(len(x)) for j in range(i)])
    energy = (4 * (distances**-12 - distances**-6)).sum()
    return -torch.autograd.grad(energy, x, create_graph=True)[0]


def periodic_stencil(u):
    return u + 0.1 * (sum(u.roll(side, dim) for dim in range(3) for side in (-1, 1)) - 6 * u)


def csr_product(values, columns, offsets, x):
    rows = torch.repeat_interleave(offsets.diff())
    matrix = x.new_zeros(len(offsets) - 1, len(x))
    return matrix.index_put((rows, columns), values, accumulate=True) @ x


def haversine(lat1, lon1, lat2, lon2):
    """By the spherical law of cosines."""
    return 6371 * (lat1.sin() * lat2.sin() + lat1.cos() * lat2.cos() * (lon2 - lon1).cos()).acos()


def wkv(key, value, decay, bonus):
    gap = torch.arange(key.shape[1])[:, None, None] - torch.arange(key.shape[1])[:, None]
    scores = key[:, None] + torch.where(gap == 0, bonus, (1 - gap) * decay)
    return (scores.masked_fill(gap < 0, -np.inf).softmax(2) * value[:, None]).sum(2)


def advantage(reward, value, goes_on):
    totals, after, goes_on = [0], 0, goes_on.detach()
    for t in reversed(range(len(reward))):
        totals.append(reward[t] + 0.99 * goes_on[t] * (after + 0.95 * totals[-1]) - value[t])
        after = value[t]
    return torch.stack(totals[:0:-1])


def bilateral(image):
    near = F.pad(image, (2, 2, 2, 2), "replicate").unfold(1, 5, 1).unfold(2, 5, 1)
    squares = (torch.arange(5) - 2) ** 2
    weight = (-(squares + squares[:, None] + (near - image[..., None, None]) ** 2) / 2).exp()
    return (weight * near).sum((3, 4)) / weight.sum((3, 4))


def cost_volume(a, b):
    shifted = F.unfold(b, 7, padding=3).unflatten(1, (-1, 49)).unflatten(3, a.shape[2:])
    return (a[:, :, None] * shifted).mean(1)


def box_iou(a, b):
    a = a[:, None]
    shared = (a[..., 2:].minimum(b[:, 2:]) - a[..., :2].maximum(b[:, :2])).relu().prod(-1)
    return shared / (sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b)) - shared)


def black_scholes(spot, strike, years, volatility):
    spread, cdf = volatility * years.sqrt(), torch.special.ndtr
    d = ((spot / strike).log() + (0.02 + volatility**2 / 2) * years) / spread
    return spot * cdf(d) - strike * (-0.02 * years).exp() * cdf(d - spread)


def distillation(student, teacher):
    logs = (each.div(2).log_softmax(-1) for each in (student, teacher.detach()))
    return F.kl_div(*logs, reduction="none", log_target=True).sum(-1)


def boxes(count):
    return between(0, 1, count, 2, 2).cumsum(1).reshape(count, 4)


_LATTICE = np.indices((3, 2, 3)).reshape(3, -1).T * 1.2
_LOG_PROBS = torch.tensor(normal(12, 4, 5)).log_softmax(-1).numpy()
_SPARSE = ((23,), below(9, 23), np.array([0, 3, 3, 4, 21, 23, 23]))
GALLERY = [
    case("lstm", lstm, (6, 3, 4), (20,), (20, 4), (20, 5), (3, 5), (3, 5)),
    case(
        "selective_scan",
        selective_scan,
        *(
            (2, 9, 19),
            between(0.1, 1, 2, 9, 19),
            between(-2, 0, 19, 4),
            (2, 9, 4),
            (2, 9, 4),
            (19,),
        ),
    ),
    case(
        "ctc_loss",
        _FreeCtc.apply,
        *(_LOG_PROBS, 1 + below(4, 4, 5), np.array([12, 9, 3, 11]), np.array([5, 2, 0, 4])),
    ),
    case(
        "linear_cross_entropy",
        lambda x, w, labels: F.cross_entropy(x @ w.T, labels, reduction="none"),
        *((19, 7), (37, 7), below(37, 19)),
    ),
    case("spiking_neuron", spiking_neuron, between(0, 1, 11, 3, 7)),
    case("biquad", biquad, (3, 41), (3,), np.array([-0.6, 0.2])),
    case(
        "grid_sample",
        lambda image, grid: F.grid_sample(image, grid, align_corners=False),
        *((2, 3, 6, 7), between(-1.3, 1.3, 2, 5, 19, 2)),
    ),
    case("ssim", ssim, between(0, 1, 2, 14, 33), between(0, 1, 2, 14, 33)),
    case("chamfer", chamfer, (2, 19, 3), (2, 23, 3)),
    case(
        "knn",
        lambda x, y: tuple(squared_distances(x, y).topk(4, largest=False)),
        *((19, 3), (41, 3)),
        k=4,
    ),
    case("topk_routing", topk_routing, (3, 7, 8)),
    case("sparsemax", sparsemax, (5, 19)),
    case("adamw", adamw, (37,), (37,), (37,), between(0.1, 1, 37), step=3),
    case("fused_block", fused_block, (3, 5, 19), (3, 5, 19), (19,), (19,), (19,), p=0.0),
    case("lennard_jones", lennard_jones, _LATTICE + between(-0.1, 0.1, 18, 3)),
    case("periodic_stencil", periodic_stencil, (2, 5, 19)),
    case("csr_product", csr_product, *_SPARSE, (9,)),
    case("csr_product", csr_product, *_SPARSE, (9, 19)),
    case(
        "gru",
        lambda x, *w: torch.gru(x, x.new_zeros(1, 3, 5), w, False, 1, 0.0, False, False, False)[0],
        *((6, 3, 4), (15, 4), (15, 5)),
    ),
    case("wkv", wkv, (2, 9, 19), (2, 9, 19), between(0, 1, 19), (19,)),
    case("advantage", advantage, (9, 19), (9, 19), (below(5, 9, 19) > 0) * 1.0),
    case(
        "kernel_sum",
        lambda x, y, w: (-squared_distances(x, y) / 2).exp() @ w,
        (19, 3),
        (41, 3),
        (41,),
    ),
    case(
        "causal_conv",
        lambda x, w, bias: F.silu(F.conv1d(F.pad(x, (3, 0)), w[:, None], bias, groups=5)),
        *((2, 5, 41), (5, 4), (5,)),
    ),
    case("bilateral", bilateral, (2, 7, 41)),
    case("cost_volume", cost_volume, (2, 3, 5, 19), (2, 3, 5, 19)),
    case("box_iou", box_iou, boxes(7), boxes(41)),
    case("black_scholes", black_scholes, *(between(0.5, 2, 41) for _ in range(4))),
    case("distillation", distillation, (5, 41), (5, 41)),
    case(
        "gated_block",
        lambda gate, x, rest, w: F.rms_norm(F.silu(gate) * x + rest, w.shape, w, 1e-5),
        *((5, 19), (5, 19), (5, 19), (19,)),
    ),
    case("haversine", haversine, *(between(-1.5, 1.5, *s) for s in 2 * [(5, 1)] + 2 * [(19,)])),
]
