"""Models against PyTorch, one step at a time."""

import json

import pytest
import torch
import torch_models
from kinks import clear_the_kinks
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from support import idx, one_step
from support.one_step import assert_gradients_agree, gradient_error, our_step, their_step
from support.small_run import EVAL_SAMPLES, TEST_PLUGINS
from torch import nn
from torchvision import transforms

SEEDS = range(5)
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def colour_inputs(images, size):
    prepare = transforms.Compose(
        [transforms.Resize(size), transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
    )
    return torch.stack([prepare(Image.fromarray(image).convert("RGB")) for image in images])


def compare(host, name, count, settings=None, size=None, adjust=None, **step):
    errors = []
    settings = {"model.plugin": name} | (settings or {})
    if size:
        settings["train.channels"] = 3
        settings["train.transforms"] = f"resize({size}), normalize(mean={MEAN}, std={DEVIATION})"
    for seed in SEEDS:
        torch.manual_seed(seed)
        images, labels = one_step.samples(host, count, seed)
        inputs = colour_inputs(images, size) if size else one_step.as_floats(images)
        model = one_step.unsettle(torch_models.build(name, 10, inputs.shape[1:]))
        if adjust:
            adjust(model, inputs)
        ours = our_step(host, f"seed{seed}", model, count, settings)
        errors.append(gradient_error(ours, their_step(model, inputs, labels, **step)))
    assert_gradients_agree(errors)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", ["mlp", "mnist_cnn"])
def test_a_small_models_step(host, name, backend):
    compare(host, name, 37, {"run.backend": backend})


@pytest.mark.parametrize(("size", "count"), [(32, 16), (75, 4)])
def test_resnet18s_step(host, size, count):
    compare(host, "resnet18", count, size=size, adjust=clear_the_kinks)


def test_microbatches_accumulate(host):
    compare(host, "mnist_cnn", 37, {"run.microbatch": 16}, microbatch=16)


def test_label_smoothing(host):
    compare(host, "mlp", 37, {"model.label_smoothing": 0.2}, label_smoothing=0.2)


def test_frozen_layers_keep_their_weights_and_statistics(host):
    def freeze(model, _):
        model.conv1.requires_grad_(False)
        model.bn.requires_grad_(False).eval()

    compare(host, "mnist_cnn", 37, {"model.freeze": "conv1.*, bn.*"}, adjust=freeze)
    before = load_file(host.folder / "seed0.safetensors")
    after = load_file(host.output("seed0").path / "model.safetensors")
    unchanged = {name.split(".")[0] for name in before if torch.equal(before[name], after[name])}
    assert unchanged == {"conv1", "bn"}


def test_batch_norm_of_a_single_value_uses_its_running_statistics(host):
    """PyTorch refuses this case, so its last stage, at 1x1 pixels, is put in evaluation mode."""
    torch.manual_seed(0)
    images, labels = one_step.samples(host, 1, 0)
    model = one_step.unsettle(torch_models.build("resnet18", 10, (1, 28, 28)))
    model.layer4.eval()
    loss, state, _ = our_step(host, "single", model, 1, {"model.plugin": "resnet18"})
    assert loss == pytest.approx(their_step(model, one_step.as_floats(images), labels)[0], rel=1e-5)
    assert torch.equal(state["layer4.1.bn2.running_var"], model.layer4[1].bn2.running_var)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.tied, self.last = nn.Linear(784, 16), nn.Linear(16, 16), nn.Linear(16, 10)

    def forward(self, x):
        x = self.first(x.flatten(1))
        return self.last(x + self.tied(self.tied(x).relu()))


def test_a_shared_layer_gets_the_sum_of_its_gradients(host):
    host.env |= TEST_PLUGINS
    torch.manual_seed(0)
    model = Tied()
    images, labels = one_step.samples(host, 21, 0)
    ours = our_step(host, "tied", model, 21, {"model.plugin": "tied", "run.microbatch": 8})
    theirs = their_step(model, one_step.as_floats(images), labels)
    assert_gradients_agree([gradient_error(ours, theirs)])


@pytest.mark.parametrize("name", ["mlp", "mnist_cnn", "resnet18"])
def test_first_weights_are_distributed_as_pytorchs(run, name):
    run.train({"model.plugin": name, "optimizer.lr": 0, "run.duration": "1ba"})
    ours = load_file(run.output.path / "model.safetensors")
    torch.manual_seed(0)
    one_step.assert_same_distribution(ours, torch_models.build(name, 10, (1, 28, 28)))


@pytest.mark.parametrize("name", ["mlp", "mnist_cnn", "resnet18"])
def test_pytorch_loads_the_model_and_gets_our_metrics(run, name):
    settings = {"model.plugin": name, "train.transforms": "noise, normalize(0.3, 0.4)"}
    run.train(settings)
    path = run.output.path / "model.safetensors"
    model = torch_models.build(name, 10, (1, 28, 28)).eval()
    model.load_state_dict(load_file(path), strict=True)
    images, labels = (array[:EVAL_SAMPLES] for array in idx.fashion("t10k"))
    labels = torch.tensor(labels, dtype=torch.int64)
    scores = model.double()(((one_step.as_floats(images) - 0.3) / 0.4).double())
    loss = nn.functional.cross_entropy(scores, labels).item()

    for reported in run.output.summary(), json.loads(run.command("eval", settings=settings).stdout):
        assert reported["eval/samples"] == EVAL_SAMPLES
        assert reported["eval/accuracy"] == (scores.argmax(1) == labels).sum().item() / EVAL_SAMPLES
        assert reported["eval/loss"] == pytest.approx(loss, rel=1e-5)
    with safe_open(path, "pt") as file:
        assert file.metadata()["classes"] == "10"
        assert file.metadata()["transforms"] == "normalize(mean=0.3, std=0.4)"
