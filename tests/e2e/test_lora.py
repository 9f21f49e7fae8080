"""[model] lora against PEFT, and the checkpoints that leave the frozen weights out."""

import collections
import json
import shutil
import signal

import onnxruntime
import peft
import pytest
import torch
from imported import exported
from safetensors.torch import load_file, save_file
from support import emulation, lora_step, one_step
from support.gcs_server import GcsServer
from support.host import warnings_in
from support.s3_server import S3Server
from support.small_run import EACH_STEP, faulty, files_below, flip_byte
from test_precision import BF16, autocast_gradients, needs_bf16
from torch import nn
from transformers.pytorch_utils import Conv1D

pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")

MLP = {"model.plugin": "mlp", "model.hidden": "24, 20", "model.weights": "weights"}
LORA = MLP | {"model.lora": "fc[12]", "model.lora_rank": 3}
SAMPLES = 13


def mlp(classes=10, hidden=24):
    torch.manual_seed(0)
    layers = {"flat": nn.Flatten(), "fc1": nn.Linear(784, hidden), "relu1": nn.ReLU()}
    layers |= {"fc2": nn.Linear(hidden, 20), "relu2": nn.ReLU(), "fc3": nn.Linear(20, classes)}
    return nn.Sequential(collections.OrderedDict(layers))


def second_steps(host, base, settings, *arguments, samples=SAMPLES):
    """Our output and step, PEFT's model before that step, and the batch."""
    images, labels = one_step.samples(host, samples, 0)
    host.write("step.ini", one_step.CONFIG)
    settings = settings | {"run.batch_size": samples, "optimizer.lr": 0.5}
    output, ours = lora_step.our_step(host, "run", settings, *arguments)
    return (
        output,
        ours,
        lora_step.opened(base, output.path / "first"),
        (one_step.as_floats(images), labels),
    )


def assert_step_agrees(ours, model, batch):
    theirs = lora_step.with_our_names(one_step.their_step(model, *batch))
    assert all(gradient.any() for gradient in theirs[2].values())
    one_step.assert_gradients_agree([one_step.gradient_error(ours, theirs)])


def assert_is_merged(output, base):
    merged = lora_step.opened(base, output.path / "adapter").merge_and_unload().state_dict()
    torch.testing.assert_close(load_file(output.path / "model.safetensors"), dict(merged))


WAYS = {
    "cpu": ({}, ()),
    "reference": ({"run.backend": "reference"}, ()),
    "cuda": ({"run.backend": "cuda"}, ()),
    "microbatches": ({"run.microbatch": 5, "model.lora_alpha": 2.5}, ()),
    "ranks": ({"run.threads": 1}, ("-n", 2)),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_step_with_a_new_head_agrees_with_peft(host, way):
    if way == "cuda":
        emulation.skip_unless_built()
        host.env |= emulation.ENVIRONMENT
    save_file(mlp(classes=7).state_dict(), host.folder / "weights")
    base, (settings, arguments) = mlp(), WAYS[way]
    output, ours, model, batch = second_steps(host, base, LORA | settings, *arguments)
    assert sum("lora" in name for name in ours[2]) == 4
    assert {name for name in ours[2] if "lora" not in name} == {"fc3.weight", "fc3.bias"}
    assert model.peft_config["default"].lora_alpha == settings.get("model.lora_alpha", 6)
    assert_step_agrees(ours, model, batch)
    assert_is_merged(output, base)


@needs_bf16
def test_bf16_rounds_about_as_autocast_does(host):
    save_file(mlp(hidden=48).state_dict(), host.folder / "weights")
    settings = LORA | BF16 | {"model.hidden": "48, 20"}  # thinner products stay in fp32
    _, ours, model, batch = second_steps(host, mlp(hidden=48), settings, samples=40)
    exact = lora_step.with_our_names(one_step.their_step(model, *batch))[2]
    theirs = lora_step.with_our_names((0, {}, autocast_gradients(model, *batch)))[2]

    def error(gradients):
        return max((gradients[name] - g).norm() / g.norm() for name, g in exact.items())

    assert 1e-4 < error(ours[2]) < 2 * error(theirs)


class Mixed(nn.Module):
    """Weights of either layout, one of them square, on inputs of every rank; and tied ones."""

    def __init__(self):
        super().__init__()
        self.rows, self.square = nn.Linear(28, 6).requires_grad_(False), Conv1D(6, 6)
        self.wide, self.norm = Conv1D(12, 168), nn.BatchNorm1d(12).eval()
        self.first, self.tied, self.head = nn.Linear(12, 12), nn.Linear(12, 12), nn.Linear(12, 10)
        self.tied.weight = self.first.weight

    def forward(self, x):
        x = self.square(self.rows(x).tanh())
        return self.head(self.tied(self.first(self.norm(self.wide(x.flatten(1))))))


def test_an_imported_model(host):
    torch.manual_seed(0)
    base = one_step.unsettle(Mixed())
    torch.export.save(exported(base, [torch.rand(2, 1, 28, 28)]), host.folder / "model.pt2")
    settings = {"model.plugin": "torch", "model.file": "model.pt2", "model.lora": "*"}
    output, ours, model, batch = second_steps(host, base, settings)
    assert {name.split(".")[0] for name in ours[2]} == {"rows", "square", "wide", "head"}
    model.norm.eval()
    assert_step_agrees(ours, model, batch)
    assert_is_merged(output, base)

    scored = settings | {"eval.source": "data", "run.name": "run"}
    losses = [
        host.run("eval", "-c", "step.ini", "--checkpoint", choice, settings=scored).stdout
        for choice in ("latest", output.path / "model.safetensors")
    ]
    assert losses[0] == losses[1]


@pytest.fixture
def tuning(run):
    save_file(mlp(classes=7).state_dict(), run.folder / "weights")
    return run


def test_adapters_start_as_pefts_do(tuning):
    tuning.train(LORA | {"optimizer.lr": 0, "model.lora_rank": 16})
    ours = load_file(tuning.output.latest() / "model.safetensors")
    theirs = peft.get_peft_model(mlp(), peft.LoraConfig(r=16, target_modules=["fc1", "fc2"]))
    named = {n: p for n, p in theirs.named_parameters() if p.requires_grad}
    ours = {
        n: ours[key]
        for n, key in zip(named, lora_step.with_our_names((0, {}, named))[2], strict=True)
    }
    for name, parameter in theirs.named_parameters():
        ours.setdefault(name, parameter)
    one_step.assert_same_distribution(ours, theirs)


@pytest.mark.sanitized
def test_what_is_refused(tuning):
    said = tuning.refusal(LORA | {"model.lora": "fc1, q_proj"})
    assert '"q_proj" matches no linear layer' in said
    assert "there are fc1, fc2 " in said
    assert "a new one, which is trained whole" in tuning.refusal(LORA | {"model.lora": "fc3"})
    assert "it needs `lora`" in tuning.refusal(MLP | {"model.lora_rank": 4})
    tuning.host.write("runs/run/adapter/adapter_model.safetensors", "mine")
    assert "this new run would replace it" in tuning.train(LORA, status=2).stderr


def loss_of(run, choice, settings=LORA, **options):
    scored = run.command("eval", "--checkpoint", choice, settings=settings, **options)
    return json.loads(scored.stdout)["eval/loss"]


@pytest.mark.sanitized
def test_a_checkpoint_serves_every_command(tuning):
    run, output = tuning, tuning.output
    run.train(LORA)
    (frozen,) = output.path.glob("checkpoints/frozen-*.safetensors")
    state = json.loads((output.latest() / "state.json").read_text())
    assert (state["format"], state["frozen"]["file"]) == (2, frozen.name)
    assert {name[:4] for name in load_file(frozen)} == {"fc1.", "fc2."}
    assert not load_file(frozen).keys() & load_file(output.latest() / "model.safetensors").keys()

    expected = loss_of(run, output.path / "model.safetensors", MLP)
    assert expected == pytest.approx(output.summary()["eval/loss"], rel=1e-5)
    for choice in "latest", output.path, output.latest(), output.latest() / "model.safetensors":
        assert loss_of(run, choice) == expected
    for name, choice in ("a", output.latest()), ("b", output.path / "model.safetensors"):
        run.command("export", "--checkpoint", choice, f"{name}.onnx", settings=LORA)
    assert (run.folder / "a.onnx").read_bytes() == (run.folder / "b.onnx").read_bytes()
    onnxruntime.InferenceSession(run.folder / "a.onnx")
    (run.folder / "a.pgm").write_bytes(b"P5 28 28 255\n" + bytes(784))
    assert "top" in json.loads(run.command("predict", "a.pgm", settings=LORA).stdout)

    still = {"model.weights": output.latest(), "optimizer.lr": 0}
    for name, settings in ("plain", MLP), ("again", LORA):
        assert run.named(name, settings | still).model_bytes() == output.model_bytes()
    assert run.host.output("plain").json("checkpoints/ep2-ba6-a1/state.json")["format"] == 1


@pytest.mark.sanitized
def test_a_copy_needs_the_frozen_file(tuning):
    run = tuning
    whole = run.named("whole", LORA)
    run.train(LORA | {"run.stop_after": "2ba"}, status=75)
    copy = shutil.copytree(run.output.latest(), run.folder / "away/copy")
    (frozen,) = run.output.path.glob("checkpoints/frozen-*")
    foreign = LORA | {"checkpoint.resume": copy, "run.name": "moved"}
    for said in run.train(foreign, status=1), run.command("eval", "--checkpoint", copy, status=1):
        assert f"the frozen weights are missing; copy {frozen.name}" in said.stderr

    shutil.copy(frozen, copy)
    (run.folder / "weights").unlink()
    moved = run.named("moved", foreign)
    assert moved.model_bytes() == whole.model_bytes()
    assert (moved.path / "checkpoints" / frozen.name).read_bytes() == frozen.read_bytes()
    flip_byte(frozen)
    assert f"{frozen.name}: is damaged" in run.train(LORA, status=1).stderr


@pytest.mark.sanitized
def test_the_best_checkpoint_is_merged(tuning):
    settings = LORA | {"eval.every": "1ba", "checkpoint.best": "eval/loss", "optimizer.lr": 1}
    tuning.train(settings | {"run.stop_after": "2ba", "optimizer.lr": 0.01}, status=75)
    tuning.train(settings | {"checkpoint.accept_changes": "true", "optimizer.lr": 5})
    scores = tuning.output.metric("eval/loss")
    assert min(scores.values()) < 0.9 * scores[6]
    result = loss_of(tuning, tuning.output.path / "model.safetensors")
    assert result == loss_of(tuning, "best") == pytest.approx(min(scores.values()), rel=1e-5)
    assert_is_merged(tuning.output, mlp())


def test_kills_while_each_kind_of_file_is_written_lose_nothing(run):
    save_file(mlp(hidden=5500).state_dict(), run.folder / "weights")
    settings = LORA | EACH_STEP | {"model.hidden": "5500, 20", "run.duration": "2ba"}
    whole = run.named("whole", settings)
    assert_is_merged(whole, mlp(hidden=5500))
    stops = [("frozen-", 3), ("a2/state.json", 1), ("ba2-a3/optimizer", 1), ("adapter_config", 1)]
    for only, at in [*stops, ("run/model.safetensors", 3)]:
        run.train(settings | faulty("kill", at, only), status=-signal.SIGKILL)
    assert not warnings_in(run.train(settings).stderr)
    assert run.output.model_bytes() == whole.model_bytes()
    for name in files_below(whole.path / "adapter"):
        ours, theirs = (each.path / "adapter" / name for each in (run.output, whole))
        assert ours.read_bytes() == theirs.read_bytes()
    assert not [name for name in files_below(run.output.path) if "unfinished" in name]


@pytest.mark.parametrize("kind", [S3Server, GcsServer])
def test_it_resumes_from_a_bucket(run, kind):
    save_file(mlp(hidden=5500).state_dict(), run.folder / "weights")
    settings = LORA | {"model.hidden": "5500, 20", "run.duration": "2ba"}
    with kind() as server:
        there = settings | server.settings | {"run.output": server.url}
        run.train(there | {"run.stop_after": "1ba"}, env=server.env, status=75)
        run.train(there, env=server.env)
        result = server.read(f"{server.url}/run/model.safetensors")
    assert result == run.named("here", settings).model_bytes()
