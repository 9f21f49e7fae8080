"""trainhost predict, and the top-5 accuracy of evaluations, against PyTorch."""

import json

import pytest
import torch
import torch_models
from PIL import Image
from safetensors.torch import load_file, save_file
from support import idx, images, photos
from support.photos import CLASSES, predict
from support.s3_server import S3Server
from support.small_run import EVAL_SAMPLES
from torchvision.transforms import functional


def their_logits(weights, pictures, size=(14, 12)):
    model = torch_models.mnist_cnn(len(CLASSES), 3).eval()
    model.load_state_dict(load_file(weights))
    resized = [each.resize(size, Image.BILINEAR) if size else each for each in pictures]
    with torch.no_grad():
        return model(functional.normalize(images.stack(resized), 0.4, 0.3))


def assert_top(line, expected, count=5, names=CLASSES):
    best = expected.topk(count)
    assert [one["class"] for one in line["top"]] == best.indices.tolist()
    assert [one.get("name") for one in line["top"]] == [names and names[k] for k in best.indices]
    assert [one["logit"] for one in line["top"]] == pytest.approx(best.values.tolist(), abs=1e-5)
    probabilities = expected.softmax(0)[best.indices].tolist()
    assert [one["probability"] for one in line["top"]] == pytest.approx(probabilities, rel=1e-4)


@pytest.fixture
def trained(host):
    photos.train_and_remove_the_data(host)
    return host.output().path / "model.safetensors"


def test_files_and_folders_get_pytorchs_classes_without_the_data(host, trained):
    names = [f"new/{number:02}.png" for number in range(18)] + ["new/deep/x.JPG", "no suffix"]
    (host.folder / "new/deep").mkdir(parents=True)
    for number, name in enumerate(names):
        kind = "PNG" if name.endswith("png") else "JPEG"
        photos.picture(50 + number, 20 + number, 30).save(host.folder / name, kind)
    host.write("new/notes.txt", "no image")
    host.write("new/._00.png", "macOS's attributes")
    lines, said = predict(host, "new", "no suffix")
    assert [line["file"] for line in lines] == names
    assert "warning" not in said
    pictures = [Image.open(host.folder / name) for name in names]
    for line, expected in zip(lines, their_logits(trained, pictures), strict=True):
        assert_top(line, expected)

    for asked, given in (1, 1), (100, len(CLASSES)):
        (line,), _ = predict(host, "--top", asked, names[0])
        assert_top(line, their_logits(trained, pictures)[0], given)


@pytest.mark.sanitized
def test_a_bad_file_costs_no_other(host, trained):
    photos.write_pictures(host.folder / "new", 3)
    good = (host.folder / "new/01.png").read_bytes()
    (host.folder / "new/01.png").write_bytes(good[: len(good) // 2])
    host.write("empty.png", "")
    host.write("texts/notes.txt", "no image")
    arguments = "absent.png", "new", "empty.png", "texts", "texts/notes.txt"
    lines, said = predict(host, *arguments, status=1)
    bad = ["absent.png", "new/01.png", "empty.png", "texts", "texts/notes.txt"]
    assert [line["file"] for line in lines if "error" in line] == bad
    for line in lines:
        assert "top" in line or (line["file"] in line["error"] and line["error"] in said)
    assert "5 of 7 files could not be classified" in said
    expected = their_logits(trained, [photos.picture(100), photos.picture(102)])
    assert_top(lines[1], expected[0])
    assert_top(lines[3], expected[1])


@pytest.mark.sanitized
def test_images_of_other_sizes_than_the_models(host):
    settings = {"train.transforms": "normalize(mean=0.4, std=0.3)"}
    photos.train_and_remove_the_data(host, settings)
    sizes = [(20, 24), (31, 17), (2, 2), (20, 24), (31, 17)]
    pictures = [photos.picture(number, *size) for number, size in enumerate(sizes)]
    for number, each in enumerate(pictures):
        each.save(host.folder / f"{number}.png")
    lines, said = predict(host, *(f"{n}.png" for n in range(5)), settings=settings, status=1)
    assert said.count("but the model was trained on [3, 20, 24]") == 1
    assert "smaller than its 3x3 window" in lines[2]["error"]
    for number in 0, 1, 3, 4:
        weights = host.output().path / "model.safetensors"
        assert_top(lines[number], their_logits(weights, [pictures[number]], None)[0])


def test_the_checkpoint_and_evals_transforms_are_the_ones_used(host):
    settings = {
        "eval.source": "photos",
        "eval.transforms": "resize([16, 18]), normalize(mean=0.4, std=0.3)",
        "checkpoint.keep": "all",
    }
    photos.train_and_remove_the_data(host, settings)
    photos.write_pictures(host.folder / "new", 1)
    first = host.output().path / "checkpoints" / host.output().checkpoints()[0]
    (line,), _ = predict(host, "new", "--checkpoint", first, settings=settings)
    assert_top(line, their_logits(first / "model.safetensors", [photos.picture(100)], (18, 16))[0])
    _, said = predict(host, "new")
    assert 'the weights were made for the transforms "resize(size=[16, 18]), ' in said


def test_weights_from_pytorch_take_their_classes_from_the_data_or_the_config(host):
    photos.write_run(host)
    photos.write_pictures(host.folder / "new", 1)
    torch.manual_seed(0)
    weights = host.folder / "theirs.safetensors"
    save_file(torch_models.mnist_cnn(len(CLASSES), 3).state_dict(), weights)
    (expected,) = their_logits(weights, [photos.picture(100)])
    settings = {"model.weights": weights}
    assert_top(predict(host, "new", settings=settings)[0][0], expected)

    (host.folder / "photos/gnu").rename(host.folder / "gnu")  # its names are not these classes'
    stated = {"model.classes": len(CLASSES)}
    assert_top(predict(host, "new", settings=settings | stated)[0][0], expected, names=None)
    settings["train.source"] = "absent"
    assert_top(predict(host, "new", settings=settings | stated)[0][0], expected, names=None)
    assert "set [model] classes" in predict(host, "new", settings=settings, status=1)[1]


def test_a_model_of_grey_pixels_reads_colour_files(run):
    run.train({"run.threads": 1})
    model = torch_models.mnist_cnn(10, 1).eval()
    model.load_state_dict(load_file(run.output.path / "model.safetensors"))
    photos.write_pictures(run.folder / "new", 1, 28, 28)
    (line,), _ = predict(run.host, "new", settings={"train.source": "absent"})
    grey = images.stack([photos.picture(100, 28, 28).convert("L")])
    assert_top(line, model(grey).detach()[0], names=None)


def test_files_and_exports_may_be_on_any_store(host, trained):
    with S3Server() as server:
        host.env |= server.env
        server.write(f"{server.url}/a/1.png", images.encode(photos.picture(1), "PNG"))
        (line,), _ = predict(host, server.url, settings=server.settings)
        for url in f"{server.url}/model.onnx", "model.onnx":
            host.run("export", "-c", "run.ini", url, settings=server.settings)
        assert server.read(f"{server.url}/model.onnx") == (host.folder / "model.onnx").read_bytes()
    assert line["file"] == f"{server.url}/a/1.png"
    assert_top(line, their_logits(trained, [photos.picture(1)])[0])

    lost = server.settings | {"store.s3.retries": 0}
    photos.write_pictures(host.folder / "new", 1)
    lines, _ = predict(host, line["file"], "new", settings=lost, status=75)
    assert ["top" in line for line in lines] == [False, True]


@pytest.mark.sanitized
def test_weights_of_another_model_are_no_fault_of_the_files(host, trained):
    photos.write_pictures(host.folder / "new", 20)
    lines, said = predict(host, "new", settings={"model.plugin": "mlp"}, status=1)
    assert lines == []
    assert said.count("does not fit the model") == 1


def test_bad_usage(host):
    photos.write_run(host)
    assert "usage: trainhost predict" in predict(host, status=2)[1]
    assert "--top 0: it must be at least 1" in predict(host, "photos", "--top", 0, status=2)[1]
    assert "has no checkpoint; train first" in predict(host, "photos", status=1)[1]


@pytest.mark.parametrize("settings", [{}, {"run.microbatch": 7}], ids=str)
def test_top5_accuracy_is_that_of_topk(run, settings):
    run.train({"run.threads": 1, "checkpoint.best": "eval/top5_accuracy"} | settings)
    model = torch_models.mnist_cnn(10, 1).eval()
    model.load_state_dict(load_file(run.output.path / "model.safetensors"))
    pixels, labels = (torch.tensor(array[:EVAL_SAMPLES]) for array in idx.fashion("t10k"))
    top = model(pixels.unsqueeze(1) / 255).topk(5).indices
    expected = (top == labels.unsqueeze(1)).sum().item() / EVAL_SAMPLES
    summary = run.output.summary()
    assert summary["eval/accuracy"] < summary["eval/top5_accuracy"] == expected < 1
    assert json.loads(run.command("eval").stdout)["eval/top5_accuracy"] == expected

    highest = max(run.output.metric("eval/top5_accuracy").values())
    best = json.loads(run.command("eval", "--checkpoint", "best").stdout)
    assert best["eval/top5_accuracy"] == summary["best/eval/top5_accuracy"] == highest


def test_five_classes_have_no_top5_accuracy_to_report_or_watch(run):
    for prefix in "train", "t10k":
        pixels, labels = (array[:20] for array in idx.fashion(prefix))
        idx.write_split(run.folder / "data", prefix, pixels, labels % 5)
    few = {"model.classes": 5, "run.threads": 1}
    for watching in (
        {"checkpoint.best": "eval/top5_accuracy"},
        {"schedule.plugin": "plateau", "schedule.monitor": "eval/top5_accuracy"},
    ):
        assert "has eval/loss, eval/accuracy, eval/balanced_accuracy," in run.refusal(
            few | watching
        )
    unknown = {"schedule.plugin": "halving", "schedule.monitor": "val_loss"}
    assert "monitor = val_loss: no evaluation gives that" in run.refusal(few | unknown)
    run.train(few)
    assert not [key for key in run.output.summary() if "top5" in key]
