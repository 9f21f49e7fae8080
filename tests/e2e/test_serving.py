"""predict as CSV and from weights alone, and export with the preprocessing."""

import csv
import io
import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import images, photos, task_data
from support.host import BUILD, ROOT

onnxruntime.disable_telemetry_events()

MLP = {"model.plugin": "mlp", "model.hidden": "9, 5"}
SIZES = [(20, 24), (97, 61), (5, 9), (14, 12), (200, 17), (33, 130), (1, 1)]


def with_metadata(source, to, change):
    with safe_open(source, "pt") as file:
        save_file(load_file(source), to, change(file.metadata()))


@pytest.mark.sanitized
def test_csv_holds_what_json_does_and_no_formula(host):
    photos.write_run(host)
    for old, new in ("ant", "=1+1"), ("bee", "-1"), ("eel", " @a,b"):
        (host.folder / "photos" / old).rename(host.folder / "photos" / new)
    host.run("-c", "run.ini")
    photos.picture(0).save(host.folder / "+x.png")
    arguments = "absent.png", "+x.png", "photos/fox", "--top", 7
    lines, _ = photos.predict(host, *arguments, status=1)
    printed = host.run("predict", "-c", "run.ini", *arguments, "--format", "csv", status=1).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["file"] for row in rows[:2]] == ["absent.png", "'+x.png"]
    assert (rows[0]["error"], rows[0]["top_7_logit"]) == (lines[0]["error"], "")
    guarded = {"=1+1": "'=1+1", " @a,b": "' @a,b"}
    for row, line in zip(rows[1:], lines[1:], strict=True):
        for place, one in enumerate(line["top"], 1):
            assert row[f"top_{place}_name"] == guarded.get(one["name"], one["name"])
            for key in "class", "probability", "logit":
                assert float(row[f"top_{place}_{key}"]) == one[key]


def test_csv_of_samples_that_differ_in_their_members(host):
    torch.manual_seed(0)
    settings = task_data.write(host, [task_data.images()], torch.randint(3, (11, 5, 6)))
    settings |= {"task.plugin": "segmentation", "model.classes": 3}
    host.run("-c", "run.ini", settings=settings)
    photos.write_pictures(host.folder / "new", 4, 5, 6)
    lines, _ = photos.predict(host, "new", settings=settings)
    printed = host.run("predict", "--checkpoint", "runs/run", "new", "--format", "csv").stdout
    for row, line in zip(csv.DictReader(io.StringIO(printed)), lines, strict=True):
        assert json.loads(row["mask"]) == line["mask"]
        pixels = [int(cell) for key, cell in row.items() if key.endswith("pixels") and cell]
        assert pixels == [one["pixels"] for one in line["classes"]]


@pytest.mark.sanitized
def test_weights_alone(host):
    photos.train_and_remove_the_data(host, MLP | {"train.channels": 1})
    photos.write_pictures(host.folder / "new", 2)
    expected = host.run("predict", "-c", "run.ini", "new", settings=MLP).stdout
    (host.folder / "run.ini").unlink()
    shutil.copy(host.output().path / "model.safetensors", host.folder / "w")
    for choice in "w", "runs/run", host.output().latest():
        assert host.run("predict", "--checkpoint", choice, "new").stdout == expected

    def changed(change, status):
        with_metadata(host.folder / "w", host.folder / "other", change)
        return host.run("predict", "--checkpoint", "other", "new", status=status)

    strange = {"model.hidden": "9, 5", "model.from": "x", "run.backend": "x", "store.file.x": "x"}
    assert changed(lambda own: own | {"settings": json.dumps(strange)}, 0).stdout == expected
    assert "does not say which model it is" in changed(lambda _: {"format": "pt"}, 2).stderr
    old = changed(lambda own: {key: own[key] for key in own if key != "settings"}, None)
    assert old.returncode
    assert "give its config.ini with -c, or --set model.KEY=VALUE" in old.stderr
    mended = host.run("predict", "--checkpoint", "other", "new", settings=MLP)
    assert mended.stdout == expected
    assert "needs -c" in host.run("predict", "--checkpoint", "best", "new", status=2).stderr


def test_the_weights_of_1_0_alone(host):
    host.env["TRAINHOST_PLUGIN_PATH"] = str(BUILD / "templates")
    photos.write_pictures(host.folder / "new", 1, 7, 7)
    release = ROOT / "tests/abi/1.0"
    arguments = "predict", "--checkpoint", release / "finished.safetensors", "new"
    expected = host.run(*arguments, "-c", release / "run.ini").stdout
    alike = {"model.width": 4, "run.backend": "reference"}
    assert host.run(*arguments, settings=alike).stdout == expected != ""


def exported(host, settings):
    host.run("export", "-c", "run.ini", "--with-preprocessing", "m.onnx", settings=settings)
    onnx.checker.check_model(host.folder / "m.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(host.folder / "m.onnx", options, ["CPUExecutionProvider"])


@pytest.mark.parametrize(
    ("transforms", "channels", "levels"),
    [
        ("resize([6, 7])", 3, 1),
        ("resize(9, bicubic), center_crop([6, 7])", 3, 2),
        ("resize(8), center_crop([6, 7], down)", 1, 1),
        ("center_crop([6, 7])", 3, 0),
        ("normalize([0.4, 0.5, 0.1], 0.3), resize([6, 7], bicubic)", 3, 0),
    ],
)
def test_an_export_prepares_images_of_any_size(host, transforms, channels, levels):
    """The model's weights are the identity, so its scores are the prepared pixels."""
    count = channels * 6 * 7
    save_file({"fc1.weight": torch.eye(count), "fc1.bias": torch.zeros(count)}, host.folder / "w")
    host.write("run.ini", photos.CONFIG)
    settings = MLP | {"model.hidden": "[]", "model.classes": count, "model.weights": "w"}
    settings |= {"train.transforms": transforms, "train.channels": channels}
    pictures = [images.noise_picture(*size, "L" if channels == 1 else "RGB") for size in SIZES]
    for number, each in enumerate(pictures):
        each.save(host.folder / f"{number}.png")
    expected = photos.logits(host, *(f"{n}.png" for n in range(len(SIZES))), settings=settings)
    session = exported(host, settings)
    assert session.get_inputs()[0].shape == ["batch", "height", "width", channels]
    distances = []
    for each, scores in zip(pictures, expected, strict=True):
        batch = np.stack([np.atleast_3d(each)] * 2)
        logits, probabilities = map(torch.from_numpy, session.run(None, {"input": batch}))
        torch.testing.assert_close(probabilities, logits.softmax(1))
        distances.append(255 * (logits - scores).abs())
    assert torch.cat(distances).max() < levels + 0.02
    assert (torch.cat(distances) > 0.02).float().mean() < 0.02


@pytest.mark.parametrize("transforms", ["resize(8)", ""])
def test_an_export_needs_a_size(host, transforms):
    settings = MLP | {"train.transforms": transforms}
    photos.train_and_remove_the_data(host, settings)
    arguments = "export", "--checkpoint", "runs/run", "--with-preprocessing", "m.onnx"
    assert "do not bring every image to one size" in host.run(*arguments, status=2).stderr
    host.run(*arguments, settings={"train.transforms": f"resize([20, 24]), {transforms}"})
