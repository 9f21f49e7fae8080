"""What follows from the task in a run: resumes, monitored metrics, predictions and refusals."""

import json
from functools import partial

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from support import ranks, task_data
from support.formats import image_file
from support.small_run import as_begun_by_1_0
from support.task_data import CLASSES, FEATURES, SAMPLES, TwoLayers, as_the_model_gets

LONGER = {"run.duration": "3ep", "run.batch_size": 4, "train.shuffle": "true"}
OF_IMAGES = {"model.plugin": "mlp", "model.hidden": "[]"}
STOP = {"run.stop_after": "4ba"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def command(host, settings, *arguments, status=0):
    return host.run(*arguments, "-c", "run.ini", settings=settings, status=status)


def of_classes(host, shards=1):
    labels = torch.randint(CLASSES, (SAMPLES,))
    data = task_data.write(host, [task_data.images()], labels, shards)
    return data | OF_IMAGES | {"model.classes": CLASSES}


def of_reals(host, inputs=1):
    data = task_data.write(host, [torch.randn(SAMPLES, FEATURES)] * inputs, torch.randn(SAMPLES, 2))
    return data | {"task.plugin": "regression"}


@pytest.mark.parametrize("count", [1, 2])
def test_a_resume_with_mixing_and_balanced_weights_is_exact(host, count):
    plain = of_classes(host, shards=3) | LONGER
    settings = plain | {"task.mixup": 0.4, "task.cutmix": 1, "task.class_weights": "balanced"}
    ranks.train(host, count, settings | {"run.name": "unbroken"})
    ranks.train(host, count, settings | STOP, status=75)
    ranks.train(host, count, settings)
    resumed, unbroken = host.output(), host.output("unbroken")
    assert resumed.model_bytes() == unbroken.model_bytes()
    for name in ("train/loss", "train/epoch_loss", "train/epoch_accuracy", "eval/loss"):
        assert resumed.metric(name) == unbroken.metric(name) != {}


def test_the_classes_of_shards_that_are_not_at_hand_are_counted_once(host):
    labels = torch.randint(CLASSES, (SAMPLES,))
    settings = task_data.write(host, [torch.randn(SAMPLES, FEATURES)], labels, shards=SAMPLES)
    settings |= {"model.classes": CLASSES, "task.class_weights": "balanced"}
    ranks.train(host, 2, settings | {"train.shard_samples": 1})
    identity = host.output().json("attempts/1")["identity"]
    assert identity["class_counts"] == labels.bincount(minlength=CLASSES).tolist()


def test_the_task_is_part_of_the_run(host):
    settings = of_reals(host) | LONGER
    command(host, settings | STOP, status=75)
    said = command(host, settings | {"task.loss": "l1"}, status=2).stderr
    assert "[task] loss was mse, and is now l1" in said
    command(host, settings)
    assert "plugin = regression" in (host.output().path / "config.ini").read_text()


def test_a_run_of_1_0_has_the_default_task(host):
    settings = of_classes(host) | LONGER
    command(host, settings | STOP, status=75)
    as_begun_by_1_0(host.output())
    said = command(host, settings | {"task.mixup": 0.2}, status=2).stderr
    assert "[task] mixup was unset, and is now 0.2" in said
    command(host, settings | {"task.plugin": "classification"})


@pytest.mark.parametrize(("task", "metric"), [("regression", "rmse"), ("multilabel", "f1")])
def test_the_task_says_which_way_is_better(host, task, metric):
    """Training improves the metric at first, and the rate stays for as long as it does."""
    inputs = torch.randn(40, FEATURES)
    settings = task_data.write(host, [inputs], (inputs[:, :3] > 0).float()) | LONGER
    name = f"eval/{metric}"
    settings |= {"task.plugin": task, "checkpoint.best": name, "run.batch_size": 10}
    settings["optimizer.momentum"] = 0.5
    watching = {"schedule.plugin": "plateau", "schedule.monitor": name, "schedule.patience": 0}
    command(host, settings | watching)
    scores, summary = host.output().metric(name), host.output().summary()
    assert list(scores.values()) == sorted(set(scores.values()), reverse=metric == "rmse")
    assert summary[f"best/{name}"] == scores[summary["model/step"]] == scores[12]
    assert set(host.output().metric("train/lr").values()) == {0.1}
    assert json.loads(command(host, settings, "eval").stdout)[name] == scores[12]


def test_keras_lines_have_no_accuracy_where_the_task_has_none(host):
    style = {"run.loggers": "console", "logger.console.style": "keras"}
    said = command(host, of_reals(host) | style).stderr
    assert "val_loss" in said
    assert "accuracy" not in said


def predict(host, settings, model, image):
    """Our line for an image after training, and the output of PyTorch with those weights."""
    command(host, settings)
    (host.folder / "one.png").write_bytes(image_file(image.numpy()))
    line = json.loads(command(host, settings, "predict", "--top", 2, "one.png").stdout)
    assert line.pop("file") == "one.png"
    weights = host.output().path / "model.safetensors"
    with safe_open(weights, "pt") as stored:
        assert stored.metadata()["task"] == settings["task.plugin"]
    model.load_state_dict(load_file(weights))
    return line, model.double()(as_the_model_gets(image[None]))[0].detach()


@pytest.mark.sanitized
def test_predicting_labels(host):
    images, labels = task_data.images(), (torch.rand(SAMPLES, CLASSES) < 0.5).float()
    settings = task_data.write(host, [images], labels) | OF_IMAGES | {"task.plugin": "multilabel"}
    line, logits = predict(host, settings, task_data.Linear(90), images[0])
    order = logits.argsort(descending=True).tolist()
    assert [each["class"] for each in line["labels"]] == [k for k in order if logits[k] > 0] != []
    assert [each["class"] for each in line["top"]] == order[:2]
    assert line["top"][0]["probability"] == pytest.approx(logits.max().sigmoid().item(), rel=1e-5)


def test_predicting_reals(host):
    images = task_data.images()
    settings = task_data.write(host, [images], torch.randn(SAMPLES, 2)) | OF_IMAGES
    settings["task.plugin"] = "regression"
    line, values = predict(host, settings, task_data.Linear(90, 2), images[0])
    assert line == {"values": pytest.approx(values.tolist(), abs=1e-5)}


@pytest.mark.sanitized
def test_predicting_a_mask(host):
    images = task_data.images()
    settings = task_data.write(host, [images], images.argmax(3))
    settings |= {"task.plugin": "segmentation", "model.classes": 3, "run.duration": "30ba"}
    line, logits = predict(host, settings | {"eval.every": "30ba"}, TwoLayers(3, 3), images[0])
    mask = logits.argmax(0)
    assert line["mask"] == mask.tolist()
    areas = [{"class": k, "pixels": (mask == k).sum().item()} for k in mask.unique().tolist()]
    assert line["classes"] == areas
    assert len(areas) > 1


@pytest.mark.sanitized
def test_a_model_with_its_own_loss_predicts_its_further_output(host):
    images = task_data.images()
    settings = task_data.write(host, [images], torch.rand(SAMPLES, 2))
    settings |= {"task.plugin": "model_loss", "model.plugin": "own_loss"}
    model = TwoLayers(90, 2)
    model.register_forward_pre_hook(lambda _, x: x[0].flatten(1))
    line, values = predict(host, settings, model, images[0])
    assert line == {"estimate": pytest.approx(values.tolist(), abs=1e-5)}


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (of_classes, {"task.plugin": "regresion"}, 'did you mean "regression"'),
        (of_classes, {"task.plugin": ""}, "the value is empty"),
        (of_classes, {"task.class_weights": "1, 2"}, "has 2 numbers, but there are 7 classes"),
        (of_classes, {"task.class_weights": "1, -2"}, "but item 2 is neither"),
        (of_classes, {"task.class_weights": "0,0,0,0,0,0,0"}, "are all 0"),
        (of_classes, {"task.plugin": "next_token"}, "a target must be a row of ids"),
        (of_classes, {"task.plugin": "model_loss"}, "must return one number, its loss"),
        (of_classes, {"model.plugin": "two_layers", "model.hidden": None}, "plugin = segmentation"),
        (of_classes, {"checkpoint.best": "eval/samples"}, "that is no score"),
        (of_reals, {"task.mixup": 0.2}, '[task] has no key "mixup"'),
        (of_reals, {"model.label_smoothing": 0.1}, "has no labels that it could smooth"),
        (of_reals, {"model.classes": 3}, "output is [11, 3], but the targets are [11, 2]"),
        (of_reals, {"run.target_accuracy": 0.5}, "has eval/loss, eval/mae, eval/rmse"),
        (of_reals, {"checkpoint.best": "eval/f1"}, "has eval/loss, eval/mae, eval/rmse"),
        (of_reals, {"model.plugin": "two_heads"}, "it reads 2 inputs, but a sample has 1"),
        (partial(of_reals, inputs=2), {}, 'nothing reads "x1.npy"'),
        (of_reals, {"task.plugin": "two_heads"}, '"log_deviation", but the model has logits'),
    ],
)
def test_refusals(host, data, settings, message):
    settings = {key: value for key, value in (data(host) | settings).items() if value is not None}
    assert message in command(host, settings, status=2).stderr
    assert not (host.folder / "runs").exists()
