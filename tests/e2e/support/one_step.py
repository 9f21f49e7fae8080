"""One step of trainhost beside the same step of PyTorch in fp64."""

import copy
import math
import statistics

import torch
from kinks import clear_the_kinks
from safetensors.torch import load_file, save_file
from torch.nn import functional

from support import idx

CONFIG = """\
[run]
duration = 1ba
loggers = jsonl
[model]
plugin = mlp
[optimizer]
plugin = sgd
momentum = 0.9
[train]
plugin = mnist
source = data
shuffle = false
"""

LOSS_TOLERANCE = 1e-5
STATISTICS_TOLERANCE = 1e-5
MEDIAN_GRADIENT_TOLERANCE = 1e-4
WORST_GRADIENT_TOLERANCE = 2e-2  # a ReLU can flip


def samples(host, count, seed):
    """Writes `count` samples as the data, and returns their pixels [N, H, W] and labels."""
    idx.write_fashion(host.folder / "data", count, count, start=seed * count)
    images, labels = (array[seed * count :][:count] for array in idx.fashion("train"))
    return images, torch.tensor(labels, dtype=torch.int64)


def as_floats(images):
    return torch.tensor(images).unsqueeze(1) / 255


def unsettle(model):
    """Moves batch norm off its first values, where a mistake could hide."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            tensor += 0.1 * torch.randn_like(tensor).abs() * (1 if "var" in name else -1)
    return model


def like_a_trained_one(model, inputs):
    """With its first statistics a deep model's outputs explode or vanish in evaluation, and
    ConvNeXt's first scales hide its blocks."""
    norms = [module for module in model.modules() if hasattr(module, "running_mean")]
    with torch.no_grad():
        for norm in norms:
            norm.momentum = 1
        model(inputs)
        for norm in norms:
            norm.momentum = 0.1
        for name, parameter in model.named_parameters():
            if name.endswith(("layer_scale", "gamma")):
                parameter.uniform_(0.2, 1)
    clear_the_kinks(unsettle(model), inputs)
    return model


def our_step(host, name, model, batch_size, settings, *arguments):
    """Loss, new weights and gradients. After one step, SGD's momentum is the gradient itself."""
    save_file(model.state_dict(), host.folder / f"{name}.safetensors")
    start = {"run.name": name, "run.batch_size": batch_size, "model.weights": f"{name}.safetensors"}
    host.run("-c", host.write("step.ini", CONFIG), *arguments, settings=start | settings)
    output = host.output(name)
    momentum = load_file(output.latest() / "optimizer.safetensors")
    gradients = {key.removesuffix(".momentum_buffer"): value for key, value in momentum.items()}
    return output.metric("train/loss")[1], load_file(output.path / "model.safetensors"), gradients


def their_step(model, inputs, labels, microbatch=None, label_smoothing=0.0, dtype=torch.float64):
    model = copy.deepcopy(model).to(dtype)
    inputs = inputs.to(dtype) if inputs.is_floating_point() else inputs
    loss = 0.0
    size = microbatch or len(labels)
    for piece, classes in zip(inputs.split(size), labels.split(size), strict=True):
        scores = model(piece).movedim(-1, 1)
        part = functional.cross_entropy(scores, classes, label_smoothing=label_smoothing)
        part = part * len(classes) / len(labels)
        part.backward()
        loss += part.item()
    trained = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    return loss, model.state_dict(), trained


def step_errors(ours, theirs):
    """The loss's error, the worst statistic's, and the worst gradient's by relative L2 norm."""
    (loss, state, gradients), (their_loss, their_state, their_gradients) = ours, theirs
    of_statistics = [
        ((state[name].double() - expected).abs() / (1 + expected.abs())).max().item()
        for name, expected in their_state.items()
        if "running_" in name or "num_batches" in name
    ]
    assert gradients.keys() == their_gradients.keys()
    norms = {name: gradient.norm().item() for name, gradient in their_gradients.items()}
    whole = math.hypot(*norms.values())
    of_gradients = []
    for name, expected in their_gradients.items():
        # A bias before batch norm has no gradient: it is held to the whole one's size.
        scale = norms[name] if norms[name] > 1e-9 * whole else whole
        of_gradients.append(
            gradients[name].to(torch.float64, copy=True).sub_(expected).norm().item() / scale
        )
    assert all(map(math.isfinite, of_statistics + of_gradients))
    return {
        "loss": abs(loss - their_loss) / max(1, their_loss),
        "statistics": max(of_statistics, default=0),
        "gradients": max(of_gradients),
    }


def gradient_error(ours, theirs):
    """Checks the loss and the statistics, and returns the worst gradient's error."""
    errors = step_errors(ours, theirs)
    assert errors["loss"] <= LOSS_TOLERANCE, errors
    assert errors["statistics"] <= STATISTICS_TOLERANCE, errors
    return errors["gradients"]


def assert_gradients_agree(errors):
    assert statistics.median(errors) <= MEDIAN_GRADIENT_TOLERANCE, errors
    assert max(errors) <= WORST_GRADIENT_TOLERANCE, errors


def assert_same_distribution(ours, model):
    """Each of our tensors looks drawn as the fresh model's parameter of that name."""
    for key, expected in model.named_parameters():
        stride = 1 + expected.numel() // 100_000
        a, b = (t.detach().flatten()[::stride].sort().values for t in (ours[key], expected))
        if b[0] == b[-1]:
            assert torch.equal(a, b), key
            continue
        # Kolmogorov and Smirnov's distance, at a level of 1e-5.
        ranks = torch.searchsorted(b, a, right=True) - torch.searchsorted(a, a, right=True)
        assert ranks.abs().max() / len(a) < 2.47 * (2 / len(a)) ** 0.5, key
