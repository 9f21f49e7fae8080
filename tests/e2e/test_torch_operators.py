"""Each operator of the `torch` model against the live module, in a training step and an evaluation.

A module has a branch for each function, with a weight of its own, whose gradient tells the branch.
"""

import pytest
import torch
from imported import TOLERANCES, Trial, exported
from torch import nn
from torch.nn import functional as F


def written_through_views(x):
    y = x.clone()
    row, turned = y[:, 1], y.transpose(2, 3)
    turned[..., 1::2].mul_(2)
    y[:, 2:, 0] += x[:, :2, 1]
    row.neg_()
    y.view(x.shape[0], -1)[:, :5] = 0.5
    return y + row.unsqueeze(1) + turned.sum(2, keepdim=True).mT


def written_to_a_copy(x):
    y = x.clone()
    y.transpose(1, 2).reshape(x.shape[0], -1).mul_(3)
    y.transpose(1, 2).contiguous().add_(1)
    y.reshape(x.shape[0], -1).sub_(0.25)
    return y


def masked_in_place(x):
    y = x.clone()
    y[x > 0.5] = -1.0
    return y.masked_fill_(x < -1, 2)


def without_gradient(x):
    with torch.no_grad():
        scale = x.abs().mean(1, keepdim=True)
    return x * scale + x.detach().sin()


def up(x, *size, **how):
    return F.interpolate(x, *size, **how)


STEPS = torch.tensor([3, 0, -1, 3])
# Each takes [N, 4, 6, 8].
FUNCTIONS = {
    "arithmetic": [
        lambda x: torch.add(x, x.sin(), alpha=2) - torch.sub(1, x.cos()) + (3 - x),
        lambda x: (
            x / (x.square() + 1)
            + torch.div(7 * x, 2, rounding_mode="trunc")
            + (9 * x.detach()) // 2
        ),
        lambda x: (5 * x) % 1.5 + torch.fmod(5 * x, 1.5) + x.ceil() + x.trunc() + (3 * x).round(),
        lambda x: x**3 + 2**x + (x.abs() + 1) ** -1.5 + (x**2 + 1) ** 0.5 + (x.abs() + 1) ** x,
        lambda x: x.addcmul(x, x.erf(), value=0.5).addcdiv(x, x.exp()).lerp(-x, 0.3),
        lambda x: (x.exp() + 1).reciprocal() + (x**2 + 1).rsqrt() + x.expm1() + x.sign(),
        lambda x: x.exp().log2() + x.exp().log10() + x.exp().log1p() + x.exp().sqrt().log(),
        lambda x: x.clamp(-0.5, 0.7) + x.clamp_min(0.1) + x.clamp(max=x.mean(1, keepdim=True)),
        lambda x: torch.maximum(x, x.flip(1)) + torch.min(x, -x.flip(2)),
        lambda x: torch.where((x > 0) & (x <= 1) | ~(x >= -1), x, 0.5) + ((x < 0) ^ (x != 0)),
        lambda x: x * (x == x.amax(1, True)).float() + (3 * x).long() + x.relu().bool(),
        lambda x: x.masked_fill(x.log().isnan() | (1 / x.floor()).isinf(), 2),
    ],
    "activations": [
        *(F.mish, F.selu, F.logsigmoid, F.hardswish, F.hardsigmoid, F.silu, torch.tanh),
        lambda x: F.relu6(5 * x) + F.hardtanh(x, -0.3, 0.4) + F.leaky_relu(x, 0.3),
        lambda x: (
            F.elu(x, 0.7) + F.celu(x, 0.6) + F.softplus(x, 2, 3) + F.gelu(x, approximate="tanh")
        ),
        lambda x: F.prelu(x, torch.linspace(0, 1, 4, dtype=x.dtype)),
        lambda x: F.glu(x, 2),
        lambda x: x.softmax(1) + x.log_softmax(-1),
    ],
    "views": [
        *(written_through_views, written_to_a_copy, masked_in_place, without_gradient),
        lambda x: x.movedim((1, 3), (3, 0)).swapaxes(0, 1).permute(0, 3, 1, 2),
        lambda x: x[:, -3:, 1:-1:2, -1].unsqueeze(-1).expand(-1, -1, -1, 3),
        lambda x: x.narrow(3, -5, 3).unflatten(2, (2, 3)).flatten(1, 2),
        lambda x: torch.stack([*x.unbind(1)[::-1], x.split([1, 3], 1)[0].squeeze(1)], -1),
        lambda x: torch.cat([*x.chunk(3, 3)[::-1], x[..., :0]], -1),
        lambda x: x.unfold(2, 3, 2),
        lambda x: torch.mul(*torch.broadcast_tensors(x[:, :1], x[..., :1])),
    ],
    "joining": [
        lambda x: x.repeat(1, 2, 1, 3) + x.tile(2, 1, 3),
        lambda x: x.repeat_interleave(2, 2).roll((1, -3), (1, 3)).flip(1, 2),
        lambda x: F.pad(x, (2, -1, -2, 1, 1, 0), value=0.3),
        *(lambda x, m=m: F.pad(x, (2, 1, 0, 3), m) for m in ("reflect", "replicate", "circular")),
        lambda x: F.pixel_unshuffle(F.pixel_shuffle(x, 2).tril(2), 4),
        lambda x: F.channel_shuffle(x, 2).triu(-1),
        lambda x: x * torch.sub(*torch.meshgrid(torch.arange(8), torch.arange(6), indexing="xy")),
    ],
    "indexing": [
        lambda x: x[:, :, STEPS] + x.index_select(2, STEPS.abs()),
        lambda x: x[:, STEPS, STEPS.view(4, 1)],
        lambda x: x[:, STEPS, :, STEPS].movedim(1, 0),
        lambda x: x.gather(3, x.argmax(3, keepdim=True)[:, :3]),
        lambda x: F.one_hot(x.argmin(1), 4) * x.movedim(1, 3) + torch.eye(8, 4),
        lambda x: F.fold(
            F.unfold(x, (2, 3), (2, 1), 1, (1, 2)).sin(), (6, 8), (2, 3), (2, 1), 1, (1, 2)
        ),
        lambda x: x + x.new_ones(8) + torch.full_like(x, 2) + torch.arange(1, 17, 2) / 9,
    ],
    "reductions": [
        lambda x: x.sum((1, 3)) + x.mean((-1, 1)) + x.amin((1, 3)),
        lambda x: x.mean((2, 3)) + x.flatten(2).max(2).values + x.flatten(2).min(2).indices,
        lambda x: x.var(1) + x.std(1, unbiased=False) + sum(torch.var_mean(x, 1, correction=2)),
        lambda x: x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.norm(torch.inf, 1),
        lambda x: F.normalize(x, dim=2) + x.logsumexp(3, keepdim=True) + x.cumsum(2),
        lambda x: x.diff(2, 2, prepend=x[:, :, :1]),
        lambda x: F.cosine_similarity(x, x.cos()) + (x > 1).any(1) + (x > -1).all(1),
    ],
    "products": [
        lambda x: x @ x[:, :1].mT + (x @ x.new_ones(8)).unsqueeze(-1),
        lambda x: torch.baddbmm(x[:, 0, :, :6], x[:, 1], x[:, 2].mT, beta=0.5, alpha=2),
        lambda x: torch.addmm(x[:, 0, 0], x[:, 1, 0], torch.outer(x.new_ones(8), torch.arange(8))),
        lambda x: torch.einsum("nchw,ncgw->nghc", x, x.sin()),
        lambda x: torch.einsum("n...w,nw,nq->nq...", x, x[:, 0, 0], x[:, 1, 0, :3]),
        lambda x: torch.einsum("nchw->nw", x),
        lambda x: F.scaled_dot_product_attention(x[:, 0], x[:, 1], x[:, 2], torch.eye(6) < 0.5),
    ],
    "windows": [
        lambda x: F.max_pool2d(x, (2, 3), (2, 2), (1, 0), ceil_mode=True),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: F.avg_pool2d(x, (3, 2), 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.max_pool1d(x[:, 0], 2) + F.avg_pool1d(x[:, 1], 3, 2, 1),
        lambda x: F.adaptive_avg_pool2d(x, (4, 3)),
        lambda x: F.adaptive_max_pool2d(x, (2, 4)) + F.adaptive_avg_pool1d(x[:, 0, :1], 4)[:, None],
        lambda x: up(x, scale_factor=1.5) + up(x, (9, 12), mode="bilinear", align_corners=True),
        lambda x: up(x, (4, 11), mode="bicubic") + up(x, (4, 11), None, "bicubic", True),
        lambda x: up(x[:, 0], 11, mode="linear") + up(x[:, 1], 11),
    ],
    "losses": [
        lambda x: F.cross_entropy(x, x.argmin(1), x.new_tensor([1, 2, 3, 4]), ignore_index=2) * x,
        lambda x: F.cross_entropy(x, x.argmax(1), reduction="none", label_smoothing=0.2),
        # With probabilities as targets, PyTorch fixes the number of rows.
        lambda x: F.cross_entropy(x.mean(0)[0], x.mean(0)[1].softmax(1)) * x,
        lambda x: F.nll_loss(x, x.argmax(1), reduction="sum") / 99 + x,
        lambda x: x * (F.mse_loss(x, x.cos()) + F.l1_loss(x, x.cos())),
        lambda x: F.huber_loss(x, -x, "none", 0.7) + F.smooth_l1_loss(x, -x, reduction="none"),
        lambda x: F.binary_cross_entropy(x.sigmoid(), x.detach().cos().abs(), reduction="none"),
        lambda x: F.binary_cross_entropy_with_logits(x, x.cos(), pos_weight=x.new_ones(8) * 2) * x,
        lambda x: F.kl_div(x.log_softmax(1), x.cos().softmax(1), reduction="none"),
    ],
}


class Through(nn.Module):
    def __init__(self, layer, before=lambda x: x, after=lambda y: y):
        super().__init__()
        self.layer, self.before, self.after = layer, before, after

    def forward(self, x):
        return self.after(self.layer(self.before(x)))


def rows(x):
    return x[:, 0]


def all_states(results):
    output, states = results
    states = states if isinstance(states, tuple) else (states,)
    shaped = (each.reshape(-1, output.shape[0], 5).transpose(0, 1) for each in states)
    return torch.cat([each.flatten(1) for each in (output, *shaped)], 1)


def by_last_states(hidden):
    scores = torch.cat([hidden[-2], hidden[-1]], -1).softmax(1)
    return scores.reshape(-1, 10)


class FromGivenState(nn.LSTM):
    def forward(self, x):
        return super().forward(x[:, 0].transpose(0, 1), (x[None, :, 1, 0], x[None, :, 2, 0]))


def layers():
    return [
        nn.Conv2d(4, 2, (2, 4), padding="same", dilation=(3, 1)),
        nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect", groups=4),
        nn.ConvTranspose2d(4, 2, (3, 2), (2, 1), (1, 0), (1, 0)),
        Through(nn.Sequential(nn.Conv1d(6, 4, 3, 2, 1), nn.ConvTranspose1d(4, 3, 2, 2)), rows),
        nn.BatchNorm2d(4, affine=False),
        nn.BatchNorm2d(4, track_running_stats=False),
        Through(nn.BatchNorm1d(6, momentum=0.3), rows),
        *(nn.InstanceNorm2d(4, affine=True), nn.GroupNorm(2, 4), nn.RMSNorm(8)),
        *(nn.LayerNorm((6, 8)), nn.LayerNorm(8, elementwise_affine=False), nn.Linear(8, 3)),
        Through(nn.Embedding(4, 3, padding_idx=1), lambda x: x.argmax(1)),
        Through(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), rows),
    ]


def recurrent_layers():
    both_ways = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    return [
        Through(nn.LSTM(8, 5, **both_ways), rows, lambda y: all_states((y[0], y[1][0]))),
        Through(nn.LSTM(8, 5, bias=False, batch_first=True), rows, all_states),
        Through(FromGivenState(8, 8), after=lambda y: y[0].transpose(0, 1)),
        Through(nn.LSTM(8, 5, **both_ways), rows, lambda y: by_last_states(y[1][0])),
        Through(nn.GRU(8, 5, **both_ways), rows, all_states),
        Through(nn.RNN(8, 5, batch_first=True), rows, all_states),
    ]


class Branches(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.parts = nn.ModuleList(p if isinstance(p, nn.Module) else Through(p) for p in parts)
        self.weights = nn.ParameterList(torch.rand(4, 6, 8) + 0.5 for _ in parts)

    def forward(self, x):
        results = (part(x * weight) for part, weight in zip(self.parts, self.weights, strict=True))
        return torch.cat([each.flatten(1) for each in results], 1)


@pytest.mark.sanitized
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "is_functional"),
    [(each, False) for each in (*FUNCTIONS, "layers", "recurrent")]
    + [("views", True), ("layers", True)],
)
def test_operators(host, family, is_functional):
    torch.manual_seed(0)
    makers = {"layers": layers, "recurrent": recurrent_layers}
    model = Branches(makers[family]() if family in makers else FUNCTIONS[family])
    trial = Trial(model, [torch.randn(3, 4, 6, 8)], host.folder, host.run_unchecked)
    program = exported(model, trial.inputs)
    program = program.run_decompositions({}) if is_functional else program
    torch.export.save(program, host.folder / "model.pt2")
    errors = trial.errors()
    limits = TOLERANCES | {"worst": TOLERANCES["gradients"]}
    assert all(errors[name] <= limits[name] for name in errors), errors
