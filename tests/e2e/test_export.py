"""trainhost export: ONNX Runtime must give our outputs from the file."""

import json
import random
import shutil

import onnx
import onnxruntime
import pytest
import torch
import torch_models
import torch_zoo
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import photos
from support.small_run import TEST_PLUGINS
from torch import nn
from torch.nn import functional

onnxruntime.disable_telemetry_events()

SIDES = {"alexnet": 95, "inception_v3": 107, "squeezenet1_1": 47}
TEXT = {
    "train.plugin": "wikitext",
    "train.source": "text.txt",
    "train.transforms": "",
    "train.block": 7,
    "eval.source": "text.txt",
}


class Exported:
    def __init__(self, host, settings=None):
        host.run("export", "-c", "run.ini", "model.onnx", settings=settings)
        path = host.folder / "model.onnx"
        onnx.checker.check_model(path, full_check=path.stat().st_size < 10**8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        path.unlink()
        (given,), (result,) = self.session.get_inputs(), self.session.get_outputs()
        self.shapes = given.shape, result.shape
        self.metadata = self.session.get_modelmeta().custom_metadata_map

    def __call__(self, inputs):
        return torch.from_numpy(self.session.run(["logits"], {"input": inputs.numpy()})[0])

    def assert_gives(self, expected, inputs):
        """For a batch and for one sample, within a thousandth of what tells the samples apart."""
        allowed = 1e-3 * expected.std(dim=0).mean()
        assert (self(inputs) - expected).abs().max() < allowed
        assert (self(inputs[-1:]) - expected[-1:]).abs().max() < allowed


@torch.no_grad()
def lively(name, inputs):
    """With their first weights, most of these models give the same scores for any image."""
    torch.manual_seed(0)
    with torch.device("meta"):
        model = torch_zoo.build(name, 10)
    model.to_empty(device="cpu").eval()
    for key, tensor in model.state_dict().items():
        if "num_batches" in key:
            tensor.zero_()
        elif tensor.dim() in (2, 4):
            nn.init.kaiming_uniform_(tensor)
        else:
            tensor.uniform_(*((-0.1, 0.1) if key.endswith(("bias", "mean")) else (0.4, 0.8)))
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1
    if any(module.training for module in model.modules()):
        model(inputs)
    return model


@pytest.mark.parametrize("name", [family[0] for family in torch_zoo.FAMILIES.values()])
def test_one_model_of_each_family(host, name):
    side = SIDES.get(name, 64)
    inputs = photos.write_pictures(host.folder / "new", 3, side, side + 3)
    weights = host.folder / "weights.safetensors"
    save_file(lively(name, inputs).state_dict(), weights)
    host.write("run.ini", photos.CONFIG)
    settings = {
        "model.plugin": name,
        "model.classes": 10,
        "model.weights": weights,
        "train.transforms": f"resize([{side}, {side + 3}])",
    }
    expected = photos.logits(host, "new", settings=settings)
    exported = Exported(host, settings)
    weights.unlink()
    assert exported.shapes == (["batch", 3, side, side + 3], ["batch", 10])
    exported.assert_gives(expected, inputs)


def unsettle(host):
    """Moves the run's weights off their first values, where a mistake could hide."""
    with safe_open(host.output().path / "model.safetensors", "pt") as file:
        metadata, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    torch.manual_seed(0)
    for tensor in tensors.values():
        if tensor.is_floating_point():
            tensor *= 0.5 + torch.rand_like(tensor)
    save_file(tensors, host.folder / "weights.safetensors", metadata)
    shutil.rmtree(host.folder / "runs")
    return {"model.weights": "weights.safetensors"}


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("name", "height", "width"),
    [("mlp", 5, 6), ("mnist_cnn", 12, 16), ("odd_images", 10, 15), ("odd_images", 17, 13)],
)
def test_a_trained_model_needs_no_data(host, name, height, width):
    host.env |= TEST_PLUGINS
    settings = {"model.plugin": name, "train.transforms": f"resize([{height}, {width}])"}
    photos.train_and_remove_the_data(host, settings)
    settings |= unsettle(host)
    inputs = photos.write_pictures(host.folder / "new", 5, height, width)
    exported = Exported(host, settings)
    exported.assert_gives(photos.logits(host, "new", settings=settings), inputs)
    assert json.loads(exported.metadata.pop("class_names")) == photos.CLASSES
    assert exported.metadata == {
        "model": name,
        "task": "classification",
        "classes": "7",
        "channels": "3",
        "exif": "true",
        "transforms": f"resize(size=[{height}, {width}])",
        "input_shape": f"[3, {height}, {width}]",
        "inputs": f'[{{"name": "input", "type": "float32", "shape": [3, {height}, {width}]}}]',
        "target_shape": "[]",
        "target_type": "int64",
    }


def test_where_the_size_of_the_inputs_comes_from(host):
    plain = {"train.transforms": ""}
    photos.train_and_remove_the_data(host, plain)
    assert Exported(host, plain).shapes[0] == ["batch", 3, 20, 24]
    cropped = {"train.transforms": "resize(18), center_crop(16)"}
    assert Exported(host, cropped).shapes[0] == ["batch", 3, 16, 16]

    scaled = {"train.transforms": "resize(10)"}
    said = host.run("export", "-c", "run.ini", "model.onnx", settings=scaled, status=1).stderr
    assert "the data is needed for the size of the inputs" in said
    photos.write_run(host)
    assert Exported(host, scaled).shapes[0] == ["batch", 3, 10, 12]


def train_on_text(host, settings):
    """Returns the settings, and the text as inputs and targets."""
    words = ["<unk>", *(f"w{n}" for n in random.Random(0).choices(range(20), k=70))]
    host.write("text.txt", " ".join(words) + "\n")
    host.write("run.ini", photos.CONFIG)
    host.env |= TEST_PLUGINS
    host.run("-c", "run.ini", settings=TEXT | settings)
    vocabulary = list(dict.fromkeys([*words, "<eos>"]))
    ids = torch.tensor([vocabulary.index(word) for word in words])
    return TEXT | settings, vocabulary, ids[:70].view(-1, 7), ids[1:71].view(-1, 7)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lstm_lm", {"embedding_dim": 12, "hidden_dim": 20, "layers": 2, "dropout": 0.3}),
        ("lstm_classifier", {"embedding_dim": 12, "hidden_dim": 20, "output_dim": 7}),
        ("odd_text", {}),
    ],
)
def test_models_of_text(host, name, options):
    model = {"model.plugin": name} | {f"model.{key}": value for key, value in options.items()}
    settings, vocabulary, inputs, targets = train_on_text(host, model)
    (host.folder / "text.txt").unlink()
    exported = Exported(host, settings)
    assert json.loads(exported.metadata["vocabulary"]) == vocabulary
    scores = exported(inputs).double()
    loss = functional.cross_entropy(
        scores.movedim(-1, 1), targets if name == "lstm_lm" else targets.double()
    )
    assert loss.item() == pytest.approx(host.output().summary()["eval/loss"], rel=1e-6)
    if name == "odd_text":
        assert exported.shapes == (["batch", 7], ["batch", 7])
        return

    kind = torch_models.LstmLm if name == "lstm_lm" else torch_models.LstmClassifier
    twin = kind(len(vocabulary), **options).eval()
    twin.load_state_dict(load_file(host.output().path / "model.safetensors"))
    for batch in inputs, inputs.view(2, 35):
        exported.assert_gives(twin(batch).detach(), batch)


def test_what_is_only_for_images_refuses_a_model_of_text(host):
    settings, *_ = train_on_text(host, {"model.plugin": "lstm_lm"})
    assert "a model of text" in photos.predict(host, "a.png", settings=settings, status=2)[1]
    watching = settings | {"checkpoint.best": "eval/top5_accuracy"}
    said = host.run("check", "-c", "run.ini", settings=watching, status=2).stderr
    assert "the task next_token has eval/loss, eval/accuracy, eval/perplexity" in said


def test_a_failure_leaves_the_old_file(host):
    photos.train_and_remove_the_data(host)
    old = host.write("model.onnx", "old")
    tensors = load_file(host.output().path / "model.safetensors")
    tensors["fc2.bias"][0] = torch.nan
    save_file(tensors, host.folder / "nan.safetensors", {"classes": "7"})
    for arguments, status, message in [
        ([], 2, "usage: trainhost export"),
        (["nan.safetensors"], 2, "--checkpoint chooses the weights"),
        ([old, "--checkpoint", "nan.safetensors"], 1, "fc2.bias holds a NaN"),
        ([old, "--set", "model.plugin=mlp"], 1, "does not fit the model"),
        (
            [old, "--set", "train.transforms=resize([2, 2]), normalize(0.4, 0.3)"],
            2,
            "smaller than its 3x3 window",
        ),
    ]:
        assert message in host.run("export", "-c", "run.ini", *arguments, status=status).stderr
    assert old.read_text() == "old"


@pytest.mark.parametrize("name", ["weights.pt", "run.ini"])
def test_a_file_of_another_kind_is_not_overwritten(run, name):
    run.host.write("weights.pt", "mine")
    before = (run.folder / name).read_bytes()
    assert "such as model.onnx" in run.command("export", name, status=2).stderr
    assert (run.folder / name).read_bytes() == before
