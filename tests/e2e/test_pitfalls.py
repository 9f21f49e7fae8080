"""Settings that could give a wrong result with exit 0: each gives the right one, or is refused."""

import io
import json

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from support import idx, tiny_shards
from support.formats import tar_file
from support.host import warnings_in
from support.small_run import EVAL_SAMPLES, as_begun_by_1_0
from torchvision import transforms

HALF = "normalize(mean=0.5, std=0.25)"
STOP = {"run.stop_after": "1ba"}


def first_evaluated(run, settings):
    run.command("data", "--split", "eval", "--dump", "batch.safetensors", settings=settings)
    return load_file(run.folder / "batch.safetensors")["inputs"][0]


@pytest.mark.parametrize(
    ("random", "fixed"),
    [
        ("random_resized_crop(56)", [transforms.Resize(64), transforms.CenterCrop(56)]),
        ("random_resized_crop([96, 96])", [transforms.Resize(109), transforms.CenterCrop(96)]),
        (
            "random_resized_crop([14, 21])",
            [transforms.Resize([16, 24]), transforms.CenterCrop([14, 21])],
        ),
        (
            "resize(40), random_crop(32, padding=2)",
            [transforms.Resize(40), transforms.CenterCrop(32)],
        ),
    ],
)
def test_eval_inherits_a_random_transforms_fixed_form(run, random, fixed):
    steps = [*fixed, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
    expected = transforms.Compose(steps)(Image.fromarray(idx.fashion("t10k")[0][0]))
    found = first_evaluated(run, {"train.transforms": f"{random}, random_flip, {HALF}"})
    torch.testing.assert_close(torch.from_numpy(found), expected)


def test_an_export_has_the_size_of_training_and_says_that_photos_are_upright(run):
    settings = {"train.transforms": "random_resized_crop(20)"}
    run.train(settings)
    run.command("export", "model.onnx", settings=settings)
    session = onnxruntime.InferenceSession(run.folder / "model.onnx")
    assert session.get_inputs()[0].shape[1:] == [1, 20, 20]
    assert session.get_modelmeta().custom_metadata_map["exif"] == "true"


def test_a_photo_is_upright_by_default_in_training_and_in_predict(host):
    upright = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 4, 3), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("a", "b"):
        (host.folder / "photos" / name).mkdir(parents=True)
    upright.save(host.folder / "photos/a/plain.png")
    upright.rotate(90, expand=True).save(host.folder / "photos/b/turned.png", exif=exif)
    text = "[run]\nduration = 1ep\n[model]\nplugin = mlp\n[train]\nplugin = imagefolder\n"
    host.write("run.ini", text + "source = photos\n")
    host.run("data", "-c", "run.ini", "--dump", "batch.safetensors")
    np.testing.assert_array_equal(*load_file(host.folder / "batch.safetensors")["inputs"])
    host.run("-c", "run.ini")
    plain, turned = map(
        json.loads, host.run("predict", "-c", "run.ini", "photos").stdout.splitlines()
    )
    assert plain["top"] == turned["top"]


@pytest.mark.parametrize(
    ("train", "own", "named"),
    [
        (HALF, "resize(28)", "has no `normalize`, but [train] has normalize(mean=0.5, std=0.25)"),
        (HALF, "normalize(0.5, 0.5)", "has normalize(mean=0.5, std=0.5), but"),
        ("", HALF, "but [train] has no `normalize`"),
    ],
)
def test_an_eval_that_normalizes_otherwise_is_refused(run, train, own, named):
    settings = {"train.transforms": train, "eval.transforms": own}
    for said in (run.refusal(settings), run.command("check", settings=settings, status=2).stderr):
        assert named in said
        assert "[eval] check_normalize = false" in said
    assert not warnings_in(run.train(settings | {"eval.check_normalize": "false"}).stderr)


def test_the_same_normalization_may_be_spelt_otherwise(run):
    other = "normalize(std=[0.5, 0.5, 0.5], mean=0.5), normalize(0, 0.5)"
    run.train({"train.channels": 3, "train.transforms": HALF, "eval.transforms": other})


@pytest.mark.parametrize("command", [["eval"], ["predict", "a.png"], ["export", "model.onnx"]])
def test_recorded_weights_are_not_used_with_another_normalization(run, command):
    Image.new("L", (28, 28)).save(run.folder / "a.png")
    run.train({"train.transforms": HALF})
    said = run.command(*command, status=2).stderr
    assert f"model.safetensors was made for {HALF}" in said
    run.command(*command, settings={"train.transforms": HALF})
    run.command(*command, settings={"eval.check_normalize": "false"})


def test_fine_tuning_without_the_recorded_normalization_is_warned_of(run):
    first = run.named("first", {"train.transforms": HALF})
    tuning = {"model.weights": first.path / "model.safetensors"}
    (warning,) = warnings_in(run.train(tuning).stderr)
    assert f"was made for {HALF}, but [train] transforms has no `normalize`" in warning
    alike = tuning | {"train.transforms": HALF, "run.name": "alike"}
    assert not warnings_in(run.train(alike).stderr)


def test_color_jitter_after_normalize_is_refused(run):
    said = run.refusal({"train.transforms": f"{HALF}, color_jitter(0.4)"})
    assert "color_jitter clamps to 0..1" in said
    assert "put it before `normalize`" in said
    run.train({"train.transforms": f"normalize(0, 1), color_jitter(0.4), {HALF}"})


def test_a_new_refusal_only_warns_a_run_that_1_0_began(run):
    wrong = {"train.transforms": HALF, "eval.transforms": "resize(28)"}
    run.train(wrong | STOP | {"eval.check_normalize": "false"}, status=75)
    run.train(wrong, status=2)
    as_begun_by_1_0(run.output)
    for more, status in ((STOP, 75), ({}, 0)):
        (warning,) = warnings_in(run.train(wrong | more, status=status).stderr)
        assert "so the scores would be wrong" in warning


def write_rows(host, *shards):
    """Each shard is a list of targets."""
    tiny_shards.write_shards(host, [])
    for number, rows in enumerate(shards):
        members = []
        for index, row in enumerate(rows):
            np.save(target := io.BytesIO(), np.array(row))
            members += [(f"{number}-{index}.ppm", tiny_shards.image(index, 4))]
            members += [(f"{number}-{index}.target.npy", target.getvalue())]
        (host.folder / f"shards/{number}.tar").write_bytes(tar_file(members))
    return {"model.classes": 3, "train.shuffle": "false", "train.shard_samples": 8}


@pytest.mark.parametrize("late", [False, True])
def test_rows_of_several_ones_are_not_taken_for_softmax_weights(host, late):
    one_hot, several = [[0, 1, 0]] * 8, [[1, 0, 0]] * 7 + [[1, 0, 1]]
    settings = write_rows(host, *[one_hot] * (3 * late), several)
    for _ in range(2):
        said = host.run("-c", "run.ini", settings=settings, status=2).stderr
        assert f'sample "{3 * late}-7": its target marks several classes' in said
    host.run(
        "-c", "run.ini", settings=settings | {"run.name": "one"} | write_rows(host, *[one_hot] * 4)
    )


@pytest.mark.parametrize("source", ["shards", "shards/*.tar", "./shards/../shards/00{1,2}.tar"])
def test_training_on_the_shards_of_eval_is_refused(host, source):
    tiny_shards.write_shards(host, [8, 8, 8])
    settings = {"train.source": source, "eval.source": host.folder / "shards/002.tar"}
    said = host.run("-c", "run.ini", settings=settings, status=2).stderr
    assert f"[train] takes in {host.folder}/shards/002.tar, which [eval] scores too" in said
    apart = host.run("-c", "run.ini", settings=settings | {"train.source": "shards/00[01].tar"})
    assert "very samples" not in apart.stderr


def test_training_on_a_folder_that_holds_that_of_eval_is_refused(host):
    for name in ("cat", "dog", "aside/cat", "aside/dog"):
        (host.folder / "photos" / name).mkdir(parents=True)
        Image.new("L", (2, 2)).save(host.folder / "photos" / name / "0.png")
    text = "[run]\nduration = 1ep\n[model]\nplugin = mlp\n[train]\nplugin = imagefolder\n"
    host.write("run.ini", text + "source = photos/\n[eval]\nsource = photos/aside\n")
    assert "[train] takes in photos/aside" in host.run("-c", "run.ini", status=2).stderr
    said = host.run("-c", "run.ini", settings={"eval.source": "./photos"}).stderr
    assert "[eval] has the very samples of [train]" in said


def test_eval_on_the_very_shards_of_training_is_said_to_be_that(host):
    tiny_shards.write_shards(host, [8, 8])
    said = host.run("-c", "run.ini", settings={"eval.source": "shards/*.tar"}).stderr
    assert "[eval] has the very samples of [train]" in said


def test_some_batches_of_an_image_folder_are_of_all_its_classes_and_always_the_same(host):
    for number in range(240):
        path = host.folder / f"photos/{'abcd'[number // 60]}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), number).save(path)
    host.write(
        "run.ini",
        "[run]\nduration = 3ba\nbatch_size = 20\n[model]\nplugin = mlp\n[optimizer]\nlr = 0\n"
        "[train]\nplugin = imagefolder\nsource = photos\n"
        "[eval]\nsource = photos\nbatches = 2\nevery = 1ba\n",
    )
    keys = host.run("data", "-c", "run.ini", "--split", "eval", "--keys").stdout.split()
    assert (len(keys), {key[0] for key in keys}) == (40, set("abcd"))
    host.run("-c", "run.ini")
    losses = host.output().metric("eval/loss")
    assert (len(losses), len(set(losses.values()))) == (3, 1)


def test_an_epoch_has_the_means_of_its_samples_also_across_a_resume(run):
    settings = {"run.loggers": "console, jsonl, csv"}
    run.train(settings | {"run.stop_after": "4ba"}, status=75)
    said = run.train(settings).stderr
    for name in ("loss", "accuracy"):
        steps = run.output.metric(f"train/{name}")
        means = {
            end: np.average([steps[end - 2], steps[end - 1], steps[end]], weights=[16, 16, 9])
            for end in (3, 6)
        }
        assert run.output.metric(f"train/epoch_{name}") == pytest.approx(means)
        assert run.output.summary()[f"train/epoch_{name}"] == pytest.approx(means[6])
    assert "epoch_loss" in said
    tables = {path.name.partition("-")[0] for path in run.output.path.glob("metrics/*.csv")}
    assert tables == {"train", "epoch", "eval"}


class TestTheBestModel:
    """[eval] has [train]'s images under wrong labels, so training makes the model worse."""

    @pytest.fixture(autouse=True)
    def mislabel(self, run):
        images, labels = (each[:EVAL_SAMPLES] for each in idx.fashion("train"))
        idx.write_split(run.folder / "data", "t10k", images, (labels + 1) % 10)

    @staticmethod
    def settings(**keys):
        settings = {"model.plugin": "mlp", "run.duration": "12ba", "eval.every": "1ba"}
        return settings | {name.replace("__", "."): value for name, value in keys.items()}

    @pytest.mark.parametrize("metric", ["eval/accuracy", "eval/loss"])
    def test_is_what_the_run_and_the_commands_hand_over(self, run, metric):
        settings = self.settings(checkpoint__best=metric)
        run.train(settings | {"run.stop_after": "10ba"}, status=75)
        said = run.train(self.settings()).stderr  # it need not be said again
        scores = run.output.metric(metric)
        step = (max if metric == "eval/accuracy" else min)(scores, key=scores.get)
        assert step < 10
        assert f"the model is the best, of step {step}" in said
        summary = run.output.summary()
        assert summary["model/step"] == step
        assert summary["model/accuracy"] == run.output.metric("eval/accuracy")[step]

        def score(*choice):
            printed = run.command("eval", *choice, settings=self.settings()).stdout
            return json.loads(printed)["eval/loss"]

        losses = run.output.metric("eval/loss")
        assert score() == score("--checkpoint", run.output.path) == losses[step]
        assert score("--checkpoint", run.output.path / "model.safetensors") == losses[step]
        assert score("--checkpoint", "latest") == losses[12] != losses[step]
        Image.new("L", (28, 28)).save(run.folder / "a.png")
        for command in (["export", "model.onnx"], ["predict", "a.png"]):
            assert f"-ba{step}-a1/" in run.command(*command, settings=self.settings()).stderr

    def test_is_what_a_target_implies_and_judges(self, run):
        scores = list(run.named("plain", self.settings()).metric("eval/accuracy").values())
        target = max(scores) - 0.5 / EVAL_SAMPLES
        assert scores[-1] < target
        run.train(self.settings(run__target_accuracy=target))
        assert run.output.summary()["model/accuracy"] == max(scores)
        last = self.settings(run__target_accuracy=target, checkpoint__best="", run__name="last")
        assert f"accuracy, {scores[-1]:.4f}, is under" in run.train(last, status=21).stderr
        run.train(last, status=21)

    def test_gives_way_to_the_last_where_it_is_damaged(self, run):
        settings = self.settings(checkpoint__best="eval/loss")
        run.train(settings | {"run.stop_after": "10ba"}, status=75)
        best = run.output.json("checkpoints/latest.json")["best"]
        (run.output.path / "checkpoints" / best / "model.safetensors").write_bytes(b"spoilt")
        assert "--checkpoint latest" in run.command("eval", settings=settings, status=1).stderr
        assert "the last model is the result" in run.train(settings).stderr
        assert run.output.summary()["model/step"] == 12
        assert run.output.model_bytes() == (run.output.latest() / "model.safetensors").read_bytes()
        run.command("eval", settings=settings)
