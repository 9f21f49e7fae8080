"""Each task's step against PyTorch in fp64, and its metrics against scikit-learn's."""

import copy
import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.optimize import minimize_scalar
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from support import emulation, ranks, task_data
from support.host import BUILD
from support.one_step import MEDIAN_GRADIENT_TOLERANCE, gradient_error
from support.task_data import CLASSES, FEATURES, SAMPLES, TwoLayers, as_the_model_gets
from torch.nn import functional

WEIGHTS = [0.5, 2, 0, 1, 3, 0.25, 1.5]
LISTED = {"task.class_weights": ", ".join(map(str, WEIGHTS))}
WITH_CLASSES = {"model.classes": CLASSES}


@dataclass
class Case:
    settings: dict
    inputs: list
    targets: torch.Tensor
    loss: object  # of the output and the targets, in training
    scores: object  # the same, for the evaluation's loss and metrics
    model: torch.nn.Module = field(default_factory=TwoLayers)


def rows():
    return [torch.randn(SAMPLES, FEATURES)]


def cross_entropy(weight=None, **options):
    weight = None if weight is None else torch.tensor(weight, dtype=torch.float64)
    return partial(functional.cross_entropy, weight=weight, **options)


def scores_of_classes(output, targets):
    labels = targets.argmax(1) if targets.dim() == 2 else targets
    loss = functional.cross_entropy(output, targets).item()
    return {
        "loss": loss,
        "accuracy": metrics.accuracy_score(labels, output.argmax(1)),
        "top5_accuracy": metrics.top_k_accuracy_score(labels, output, k=5, labels=range(CLASSES)),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, output.argmax(1)),
        "perplexity": math.exp(loss),
    }


def classes(settings=None, **options):
    labels = torch.randint(CLASSES - 1, (SAMPLES,))  # one class never occurs
    loss = cross_entropy(**options)
    return Case(WITH_CLASSES | (settings or {}), rows(), labels, loss, scores_of_classes)


def balanced():
    case = classes({"task.class_weights": "balanced"})
    weights, occurring = np.zeros(CLASSES), np.unique(case.targets)
    weights[occurring] = compute_class_weight("balanced", classes=occurring, y=case.targets.numpy())
    case.loss = cross_entropy(weights)
    return case


def probabilities():
    targets = torch.randn(SAMPLES, CLASSES).softmax(1)
    return Case(LISTED, rows(), targets, cross_entropy(WEIGHTS), scores_of_classes)


def with_holes(shape, ignored):
    """The first samples, and so some microbatches, have nothing to score."""
    labels = torch.randint(CLASSES - 1, shape)
    labels[torch.rand(shape) < 0.3] = ignored
    labels[:3] = ignored
    return labels


def next_token(settings=None, **options):
    def scores(output, targets):
        scored = targets != -100
        loss = functional.cross_entropy(output[scored], targets[scored]).item()
        accuracy = metrics.accuracy_score(targets[scored], output[scored].argmax(1))
        return {"loss": loss, "accuracy": accuracy, "perplexity": math.exp(loss)}

    def loss(output, targets):
        return cross_entropy(**options)(output.transpose(1, 2), targets)

    inputs, ids = [torch.randn(SAMPLES, 5, FEATURES)], with_holes((SAMPLES, 5), -100)
    return Case(WITH_CLASSES | (settings or {}), inputs, ids, loss, scores)


def segmentation(ignored, settings=None, **options):
    def scores(output, targets):
        truth, predicted = targets[targets != ignored], output.argmax(1)[targets != ignored]
        occurring = np.setdiff1d(np.union1d(truth, predicted), [ignored])
        return {
            "loss": functional.cross_entropy(output, targets, ignore_index=ignored).item(),
            "accuracy": metrics.accuracy_score(truth, predicted),
            "miou": metrics.jaccard_score(truth, predicted, labels=occurring, average="macro"),
        }

    settings = {"task.plugin": "segmentation"} | WITH_CLASSES | (settings or {})
    loss, masks = (
        cross_entropy(ignore_index=ignored, **options),
        with_holes((SAMPLES, 5, 6), ignored),
    )
    return Case(settings, [task_data.images()], masks, loss, scores, TwoLayers(3))


def multilabel():
    loss = functional.binary_cross_entropy_with_logits

    def scores(output, targets):
        f1 = metrics.f1_score(targets, output > 0, average="micro")
        return {"loss": loss(output, targets).item(), "f1": f1}

    targets = (torch.rand(SAMPLES, CLASSES) < 0.4).float()
    return Case({"task.plugin": "multilabel"}, rows(), targets, loss, scores)


def regression(function, shape, **options):
    def of_equal_shapes(output, targets):
        return function(output, targets.view_as(output))

    def scores(output, targets):
        truth, predicted = targets.flatten(), output.flatten()
        return {
            "loss": of_equal_shapes(output, targets).item(),
            "mae": metrics.mean_absolute_error(truth, predicted),
            "rmse": metrics.root_mean_squared_error(truth, predicted),
        }

    settings = {f"task.{key}": value for key, value in (options | {"plugin": "regression"}).items()}
    model = TwoLayers(classes=math.prod(shape))
    return Case(settings, rows(), torch.randn(SAMPLES, *shape), of_equal_shapes, scores, model)


def only(loss):
    return loss, lambda output, targets: {"loss": loss(output, targets).item()}


def model_loss():
    settings = {"task.plugin": "model_loss", "model.plugin": "own_loss"}
    loss = only(lambda output, targets: (output - targets).pow(4).mean())
    return Case(settings, rows(), torch.randn(SAMPLES, CLASSES), *loss)


def two_heads():
    def loss(outputs, targets):
        variance = (2 * outputs[1]).exp()
        return (
            functional.gaussian_nll_loss(outputs[0], targets, variance, reduction="sum") / SAMPLES
        )

    settings = {"task.plugin": "two_heads", "model.plugin": "two_heads"}
    inputs, model = [*rows(), torch.randn(SAMPLES, 2)], task_data.TwoHeads(FEATURES + 2, 3)
    return Case(settings, inputs, torch.randn(SAMPLES, 3), *only(loss), model)


def focal():
    def loss(output, targets):
        plain = functional.cross_entropy(output, targets, reduction="none")
        return ((1 - (-plain).exp()) ** 1.5 * plain).mean()

    def scores(output, targets):
        accuracy = metrics.accuracy_score(targets, output.argmax(1))
        return {"loss": loss(output, targets).item(), "accuracy": accuracy}

    settings = WITH_CLASSES | {"task.plugin": "focal", "task.gamma": 1.5}
    return Case(settings, rows(), torch.randint(CLASSES, (SAMPLES,)), loss, scores)


SMOOTHED = LISTED | {"model.label_smoothing": 0.1}
CASES = {
    "classes": classes,
    "weighted": partial(classes, SMOOTHED, weight=WEIGHTS, label_smoothing=0.1),
    "balanced": balanced,
    "probabilities": probabilities,
    "next_token": next_token,
    "next_token_clipped": partial(
        next_token, LISTED | {"optimizer.clip_norm": 0.3}, weight=WEIGHTS
    ),
    "segmentation": partial(segmentation, 255),
    "segmentation_weighted": partial(
        segmentation, 1, SMOOTHED | {"task.ignore_index": 1}, weight=WEIGHTS, label_smoothing=0.1
    ),
    "multilabel": multilabel,
    "mse": partial(regression, functional.mse_loss, [3]),
    "l1": partial(regression, functional.l1_loss, [], loss="l1"),
    "huber": partial(
        regression, partial(functional.huber_loss, delta=0.7), [2], loss="huber", delta=0.7
    ),
    "model_loss": model_loss,
    "two_heads": two_heads,
    "focal": focal,
}
WAYS = {
    "whole": (1, {"run.backend": "reference"}),
    "microbatches": (1, {"run.backend": "cpu", "run.microbatch": 3}),
    "ranks": (2, {"run.backend": "cpu", "run.microbatch": 4}),
    "gpu": (1, {"run.backend": "cuda", "run.microbatch": 8}),
}


def train(host, model, settings, count=1):
    """The run's output, with one step from the model's weights."""
    save_file(model.state_dict(), host.folder / "first.safetensors")
    settings = settings | {"model.weights": "first.safetensors"}
    if count > 1:
        ranks.train(host, count, settings)
    else:
        host.run("-c", "run.ini", settings=settings)
    return host.output()


def our_step(output):
    """After one step, SGD's momentum is the gradient itself."""
    momentum = load_file(output.latest() / "optimizer.safetensors")
    gradients = {key.removesuffix(".momentum_buffer"): value for key, value in momentum.items()}
    return output.metric("train/loss")[1], {}, gradients


def their_step(model, loss, inputs, targets, clip_norm=None):
    model = copy.deepcopy(model).double()
    mean = loss(model(*inputs), targets)
    mean.backward()
    if clip_norm:
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm) > clip_norm
    return mean.item(), {}, {name: each.grad for name, each in model.named_parameters()}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_a_step_and_the_metrics_agree(host, name, way):
    torch.manual_seed(0)
    case, (count, settings) = CASES[name](), WAYS[way]
    settings = settings | case.settings | task_data.write(host, case.inputs, case.targets)
    host.env["TRAINHOST_PLUGIN_PATH"] += f":{BUILD / 'templates'}"
    if way == "gpu":
        emulation.skip_unless_built()
        path = f"{emulation.EMULATED}:{host.env['TRAINHOST_PLUGIN_PATH']}"
        host.env |= emulation.ENVIRONMENT | {"TRAINHOST_PLUGIN_PATH": path}
    output = train(host, case.model, settings, count)

    inputs, targets = list(map(as_the_model_gets, case.inputs)), as_the_model_gets(case.targets)
    theirs = their_step(case.model, case.loss, inputs, targets, settings.get("optimizer.clip_norm"))
    assert gradient_error(our_step(output), theirs) <= MEDIAN_GRADIENT_TOLERANCE

    summary, model = output.summary(), case.model.double().requires_grad_(False)
    before = case.scores(model(*inputs), targets)
    for metric in before.keys() & {"accuracy", "f1", "mae"}:
        assert summary[f"train/{metric}"] == pytest.approx(before[metric], rel=1e-5)
        assert summary[f"train/epoch_{metric}"] == summary[f"train/{metric}"]
    model.load_state_dict(load_file(output.path / "model.safetensors"))
    expected = case.scores(model(*inputs), targets) | {"samples": SAMPLES}
    ours = {key[5:]: value for key, value in summary.items() if key.startswith("eval/")}
    assert ours == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("settings", [{}, LISTED | {"optimizer.clip_norm": 1}])
def test_with_nothing_to_score_the_loss_and_the_gradients_are_zero(host, settings):
    case = next_token(settings)
    settings = case.settings | task_data.write(host, case.inputs, torch.full((SAMPLES, 5), -100))
    loss, _, gradients = our_step(train(host, case.model, settings))
    assert loss == 0
    assert gradients
    assert not any(gradient.any() for gradient in gradients.values())


def mixed_step(model, pixels, labels, count, mix):
    """`mix` gives a rank's mixed images, and the share that is their own."""
    inputs, targets = [], []
    one_hot = functional.one_hot(labels, CLASSES).double()
    cut = [SAMPLES // 2, SAMPLES - SAMPLES // 2] if count == 2 else [SAMPLES]
    for x, y in zip(pixels.split(cut), one_hot.split(cut), strict=True):
        mixed, own = mix(x)
        inputs.append(mixed)
        targets.append(own * y + (1 - own) * y.roll(1, 0))
    return their_step(model, cross_entropy(), [torch.cat(inputs)], torch.cat(targets))


def blend(own, x):
    return own * x + (1 - own) * x.roll(1, 0), own


def paste(rows, columns, x):
    mixed = x.clone()
    mixed[..., rows, columns] = x.roll(1, 0)[..., rows, columns]
    return mixed, 1 - mixed[0, 0, rows, columns].numel() / mixed[0, 0].numel()


def spans(length):
    return [slice(first, end) for end in range(length + 1) for first in range(end)]


@pytest.mark.parametrize("way", ["microbatches", "ranks"])
@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_a_mixed_step_is_pytorchs_for_some_share_or_box(host, kind, way):
    """The draw is ours, so it is searched for: one number or box must explain all the gradients."""
    torch.manual_seed(0)
    images, labels = task_data.images(), torch.randint(CLASSES, (SAMPLES,))
    model, (count, settings) = task_data.Linear(images[0].numel()), WAYS[way]
    settings = settings | WITH_CLASSES | task_data.write(host, [images], labels)
    settings |= {"model.plugin": "mlp", "model.hidden": "[]", f"task.{kind}": 4}
    ours = our_step(train(host, model, settings, count))
    step = partial(mixed_step, model, as_the_model_gets(images), labels, count)

    def distance(mix):
        return (step(mix)[2]["fc1.weight"] - ours[2]["fc1.weight"]).square().sum().item()

    if kind == "mixup":
        near = min(np.arange(0.05, 1, 0.05), key=lambda own: distance(partial(blend, own)))
        own = minimize_scalar(
            lambda own: distance(partial(blend, own)),
            bounds=(near - 0.04, near + 0.04),
            options={"xatol": 1e-9},
        ).x
        found = partial(blend, own)
    else:
        boxes = (partial(paste, rows, columns) for rows in spans(5) for columns in spans(6))
        found = min(boxes, key=distance)
    assert gradient_error(ours, step(found)) <= MEDIAN_GRADIENT_TOLERANCE
