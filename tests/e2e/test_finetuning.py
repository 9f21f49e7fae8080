"""Starting from pretrained weights, and the configs of the large image models."""

import json
import re
import shutil

import numpy as np
import pytest
import timm
import torch
import torch_models
import torch_zoo
from PIL import Image
from safetensors.torch import load_file, save_file
from support import idx
from support.host import ROOT
from support.manual import commands_of_the_manual
from support.photos import logits
from support.real_data import pretrained
from torchvision import transforms
from torchvision.ops._utils import split_normalization_params

STILL = {"model.weights": "weights", "optimizer.lr": 0, "run.duration": "1ba"}
PHOTOS = ROOT / "configs" / "photos-finetune.ini"
WALK_THROUGH = [f"trainhost {each}-c configs/photos-" for each in ("", "eval ", "predict ")]
ON_IMAGENET = """\
[run]
duration = 1ep
[model]
plugin = resnet18
classes = 1000
[train]
plugin = imagefolder
source = photos/val
transforms = random_resized_crop(224),
    normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
[eval]
source = photos/val
"""


def store(run, state):
    save_file(state, run.folder / "weights")
    return state


def small_state(classes, channels=1):
    torch.manual_seed(0)
    return torch_models.build("mnist_cnn", classes, (channels, 28, 28)).state_dict()


def fresh_layers(run, given, settings):
    """The layers that have the first values of a run without weights, and the messages. All the
    others must have the given ones."""
    said = run.train(STILL | settings).stderr
    final = load_file(run.output.path / "model.safetensors")
    plain = {k: v for k, v in (STILL | settings).items() if not k.endswith("weights")}
    first = load_file(run.named("scratch", plain).path / "model.safetensors")
    fresh = set()
    for name in (name for name in final if name.endswith(("weight", "bias"))):
        if name not in given or not torch.equal(final[name], given[name]):
            assert torch.equal(final[name], first[name]), name
            fresh.add(name.rpartition(".")[0])
    return fresh, said


@pytest.mark.sanitized
@pytest.mark.parametrize("classes", [3, 1000])
def test_a_head_of_another_size_starts_afresh(run, classes):
    fresh, said = fresh_layers(run, store(run, small_state(classes)), {})
    assert fresh == {"fc2"}
    assert f"{classes:,} outputs, so these start afresh: fc2.weight, fc2.bias" in said


def test_a_head_may_be_a_convolution(run):
    given = store(run, torch_zoo.build("squeezenet1_1", 1000).state_dict())
    fresh, said = fresh_layers(run, given, {"model.plugin": "squeezenet1_1", "train.channels": 3})
    assert fresh == {"classifier.1"}
    assert "start afresh: classifier.1.weight, classifier.1.bias" in said


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("change", "listed"),
    [
        ({"fc2.weight": torch.zeros(3, 31)}, "2 of another shape or type: fc2.weight (F32 [3, 31]"),
        ({"fc2.bias": torch.zeros(4)}, "fc2.bias (F32 [4], not [10])"),
        ({"fc1.bias": torch.zeros(3)}, "1 of another shape or type: fc1.bias (F32 [3], not [32])"),
        ({"aux.weight": torch.zeros(3)}, "1 unexpected: aux.weight"),
    ],
)
def test_any_other_difference_is_listed(run, change, listed):
    store(run, small_state(3) | change)
    message = run.refusal(STILL, status=1)
    assert listed in message
    assert "[model] skip_weights" in message
    assert "afresh" not in message


@pytest.mark.sanitized
def test_skipped_tensors_start_afresh_or_are_left_out(run):
    given = store(run, small_state(10, channels=3) | {"aux.weight": torch.zeros(3)})
    fresh, said = fresh_layers(run, given, {"model.skip_weights": "conv1.*, aux.*"})
    assert fresh == {"conv1"}
    assert "skip_weights, these start afresh: conv1.weight, conv1.bias\n" in said


@pytest.mark.sanitized
def test_an_evaluation_starts_nothing_afresh(run):
    store(run, small_state(3, channels=3) | {"aux.weight": torch.zeros(3)})
    settings = STILL | {"model.skip_weights": "conv1.*, aux.*"}
    message = run.command("eval", settings=settings, status=1).stderr
    assert "3 of another shape or type: conv1.weight" in message
    assert "fc2.weight (F32 [3, 32], not [10, 32])" in message
    assert "aux.weight" not in message


def test_a_resume_keeps_what_the_new_head_has_learnt(run):
    store(run, small_state(1000))
    settings = {"model.weights": "weights", "model.skip_weights": "conv1.*"}
    whole = run.named("whole", settings)
    run.train(settings | {"run.stop_after": "2ba"}, status=75)
    assert "afresh" not in run.train(settings).stderr
    assert run.output.model_bytes() == whole.model_bytes()


def write_photos(folder, prefix, count):
    """Three classes of garments, as colour JPEGs of various sizes."""
    images, labels = idx.fashion(prefix)
    for label, name in (1, "trouser"), (7, "sneaker"), (8, "bag"):
        (folder / name).mkdir(parents=True)
        for i, image in enumerate(images[labels == label][:count]):
            tinted = Image.fromarray(np.dstack([image, image // 2, 255 - image]))
            tinted.resize((300 + 9 * i, 280 - 5 * i)).save(folder / name / f"{i}.jpg")
    return sorted(folder.glob("*/*.jpg"))


def test_timms_resnet18_gives_timms_logits(host):
    weights = pretrained("resnet18.a1_in1k")
    files = write_photos(host.folder / "photos" / "val", "t10k", 1)
    settings = {"model.weights": weights}
    host.write("run.ini", ON_IMAGENET)
    ours = logits(host, *files, settings=settings)

    model = timm.create_model("resnet18").eval()
    model.load_state_dict(load_file(weights))
    prepare = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
        ]
    )
    with torch.no_grad():
        theirs = model(torch.stack([prepare(Image.open(file)) for file in files]))
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-4)


def test_photos_finetune(host):
    """By the commands of getting-started.md."""
    base = pretrained("resnet18.a1_in1k", "config.json").parent
    files = write_photos(host.folder / "photos", "train", 12)
    shutil.copy(files[-1], host.folder / "new-photo.jpg")
    host.write("configs/photos-finetune.ini", PHOTOS.read_text())
    host.env["TRAINHOST_MODEL"] = str(base)
    short = {"run.duration": "3ep", "run.batch_size": 6, "eval.every": "3ep"}
    trained, scored, predicted = (
        host.run(*commands_of_the_manual(start)[0].split()[1:], settings=short)
        for start in WALK_THROUGH
    )
    assert "1,000 outputs, so these start afresh: fc.weight, fc.bias" in trained.stderr
    assert "bag (10), sneaker (10), trouser (10)" in trained.stderr

    output = host.output("photos-finetune")
    assert output.summary()["eval/samples"] == 6
    assert json.loads(scored.stdout)["eval/accuracy"] == output.summary()["eval/accuracy"] >= 0.75
    assert "sneaker" in (host.folder / "report.html").read_text()
    assert json.loads(predicted.stdout)["top"][0]["name"] == "trouser"
    given, final = (load_file(each / "model.safetensors") for each in (base, output.path))
    kept = {name.split(".")[0] for name in given if torch.equal(given[name], final[name])}
    assert kept == {"conv1", "bn1", "layer1", "layer2"}


@pytest.mark.parametrize("example", [PHOTOS, ROOT / "docs" / "optimizers.md"], ids=lambda p: p.name)
def test_an_examples_no_decay_spares_just_the_norms_and_biases(run, example):
    """A step with decay differs from one without in the other parameters alone."""
    model = torch_zoo.build("resnet18", 10)
    for parameter in model.parameters():
        torch.nn.init.uniform_(parameter, 0.01, 0.1)
    store(run, model.state_dict())
    settings = {
        "model.plugin": "resnet18",
        "model.weights": "weights",
        "train.channels": 3,
        "run.duration": "1ba",
        "checkpoint.every": "never",
        "schedule.warmup": "0ba",
        "optimizer.no_decay": re.search("^no_decay = ([^;\n]*)", example.read_text(), re.M)[1],
    }
    without, decayed = (
        load_file(
            run.named(str(rate), settings | {"optimizer.weight_decay": rate}).path
            / "model.safetensors"
        )
        for rate in (0, 1)
    )
    norms, _ = split_normalization_params(model)
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    wanted = {names[id(each)] for each in norms} | {"fc.bias"}
    assert {name for name in names.values() if torch.equal(without[name], decayed[name])} == wanted


def test_skipping_weights_needs_some(run):
    assert "it needs `weights`" in run.refusal({"model.skip_weights": "conv1.*"})
