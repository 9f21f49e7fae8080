"""Modules from torch.export, as their users train, resume and serve them."""

import io
import json
import re
import signal
import zipfile

import onnxruntime
import pytest
import torch
import torch_models
import zoo_models
from imported import TOLERANCES, Trial, exported, misses, unsettled, without_randomness
from safetensors.torch import load_file, save_file
from support import ranks
from support.host import ROOT, wait_until, warnings_in
from support.sdk import STRICT, call
from torch import nn
from torch.export.pt2_archive._package import package_pt2
from torch.nn import functional
from torchvision.ops import StochasticDepth

pytestmark = pytest.mark.filterwarnings("ignore")

IMPORTED = {"model.plugin": "torch", "model.file": "model.pt2"}
IMAGES = [torch.rand(2, 1, 28, 28)]


def assert_agrees(host, model, inputs, has_loss=False):
    trial = Trial(model, inputs, host.folder, host.run_unchecked, has_loss)
    trial.export()
    errors = trial.errors()
    assert not misses(errors), (errors, TOLERANCES)
    return trial


@pytest.mark.parametrize(
    ("collection", "name"),
    [("torchvision", "shufflenet_v2_x0_5")]
    + [("transformers", name) for name in ("gpt2", "llama", "bert")],
)
def test_a_model_of_a_library(host, collection, name):
    torch.manual_seed(0)
    model, inputs = zoo_models.COLLECTIONS[collection]()[name]()
    assert_agrees(host, unsettled(without_randomness(model)), inputs)


def test_the_lstm_of_the_recipe(host):
    torch.manual_seed(0)
    model = without_randomness(torch_models.LstmClassifier(50))
    assert_agrees(host, model, [torch.randint(50, (5, 7))])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True))
        self.bottom = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 8, 3, padding=1), nn.GELU())
        self.up, self.out = nn.ConvTranspose2d(8, 4, 2, 2), nn.Conv2d(8, 3, 1)

    def forward(self, x):
        skip = self.down(x)
        y = functional.pad(self.up(self.bottom(skip)), (0, x.shape[3] % 2, 0, x.shape[2] % 2))
        return {"mask": self.out(torch.cat([skip, y], 1)), "features": skip}


def test_a_unet_with_named_outputs(host):
    torch.manual_seed(0)
    trial = assert_agrees(host, UNet(), [torch.randn(3, 3, 9, 12)])
    trial.trainhost("export", "model.onnx")
    session = onnxruntime.InferenceSession(host.folder / "model.onnx")
    assert [each.name for each in session.get_outputs()] == ["mask", "features"]


class WithItsOwnLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.picture, self.words = nn.Linear(12, 6), nn.Embedding(9, 6)
        self.log_noise = nn.Parameter(torch.tensor(0.3))

    def forward(self, picture, words, target):
        guess = (self.picture(picture.flatten(1)) * self.words(words).mean(1)).sum(1)
        return ((guess - target).square() * (-self.log_noise).exp() + self.log_noise).mean(), guess


@pytest.mark.sanitized
def test_two_inputs_and_a_loss_of_its_own(host):
    torch.manual_seed(0)
    inputs = [torch.randn(5, 3, 4), torch.randint(9, (5, 4)), torch.randn(5)]
    assert_agrees(host, WithItsOwnLoss(), inputs, has_loss=True)


class OddState(nn.Module):
    """Tied, frozen, unused and strided weights, and buffers of every kind."""

    def __init__(self):
        super().__init__()
        self.first, self.tied, self.frozen, self.unused = (nn.Linear(6, 6) for _ in range(4))
        self.tied.weight = self.first.weight
        self.frozen.requires_grad_(False)
        self.turned = nn.Parameter(torch.randn(6, 6).T)
        self.fixed_norm, self.norm = nn.BatchNorm1d(6), nn.BatchNorm1d(6).requires_grad_(False)
        self.norm.num_batches_tracked += 41
        self.register_buffer("order", torch.randperm(6))
        self.register_buffer("mask", torch.tensor([0, 0, 0, 0, 0, -torch.inf]))
        self.register_buffer("signs", torch.rand(6) < 0.5, persistent=False)
        self.register_buffer("halves", torch.rand(6).half(), persistent=False)

    def train(self, mode=True):
        super().train(mode)
        self.fixed_norm.eval()
        return self

    def forward(self, x):
        x = self.frozen(self.tied(self.norm(self.first(x)).tanh()))[:, self.order] @ self.turned
        x = self.fixed_norm(torch.where(self.signs, x, self.halves.to(x.dtype)))
        return x + (x + self.mask).softmax(1)


@pytest.mark.sanitized
def test_every_kind_of_state(host):
    torch.manual_seed(0)
    model = OddState()
    trial = assert_agrees(host, model, [torch.randn(5, 6)])
    state = {name: each.clone().contiguous() for name, each in model.state_dict().items()}
    del state["tied.weight"]  # as safetensors' own save_model does
    state["first.weight"] += 1
    save_file(state, host.folder / "given.safetensors")
    trial.trainhost("--set=model.weights=given.safetensors", "--set=run.name=again", "-n", "2")
    result = load_file(host.output("again").path / "model.safetensors")
    assert torch.equal(result["tied.weight"], state["first.weight"])


class Noisy(nn.Module):
    def __init__(self, depth=0.3):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 4, 4, 4), nn.BatchNorm2d(4), nn.Dropout2d(0.2))
        self.branch = nn.Sequential(nn.Conv2d(4, 4, 1), StochasticDepth(depth, "row"))
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.3), nn.Linear(196, 10))

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.branch(x))


def save(host, model, inputs=IMAGES):
    torch.export.save(exported(model, inputs), host.folder / "model.pt2")
    return model


def save_both(host, model, inputs=IMAGES):
    programs = {"train": exported(model.train(), inputs), "eval": exported(model.eval(), inputs)}
    package_pt2(str(host.folder / "model.pt2"), exported_programs=programs)
    return model


@pytest.mark.parametrize("count", [1, 2])
def test_a_killed_run_ends_in_the_same_bytes(run, count):
    save_both(run.host, Noisy())
    settings = IMPORTED | {"run.duration": "150ep", "checkpoint.every": "2ba", "run.threads": 1}
    ranks.train(run.host, count, settings | {"run.name": "whole", "checkpoint.every": "never"})
    process = run.host.start("-c", "run.ini", "-n", count, settings=settings)
    wait_until((run.output.path / "checkpoints/latest.json").exists)
    everyone = ranks.descendants(process.pid)
    for each in [process.pid, *everyone]:
        ranks.send(each, signal.SIGKILL)
    process.communicate()
    ranks.wait_for_end(everyone)
    assert "resuming from" in run.host.run("-c", "run.ini", "-n", count, settings=settings).stderr
    assert run.output.model_bytes() == run.host.output("whole").model_bytes()


class Drawn(nn.Module):
    """Its loss is the mean square of a random factor, which says how that is distributed."""

    def __init__(self, draw):
        super().__init__()
        self.draw, self.weight = draw, nn.Parameter(torch.ones(()))

    def forward(self, x, _):
        x = self.weight + 0 * x[:, :, :8, :8].reshape(-1, 4, 4, 4)
        return (self.draw(x) if self.training else x).square().mean()


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (StochasticDepth(0.2, "row"), 1 / 0.8),
        (nn.Dropout2d(0.6), 1 / 0.4),
        (lambda x: x * torch.empty_like(x).bernoulli_(0.3), 0.3),
        (lambda x: x * torch.rand_like(x), 1 / 3),
    ],
)
def test_random_factors_have_their_distributions(run, draw, expected):
    save_both(run.host, Drawn(draw), [*IMAGES, torch.zeros(2, dtype=torch.int64)])
    settings = {"task.plugin": "model_loss", "optimizer.lr": 0, "run.duration": "30ep"}
    run.train(IMPORTED | settings)
    losses = run.output.metric("train/epoch_loss").values()
    assert sum(losses) / len(losses) == pytest.approx(expected, rel=0.05)
    assert len(set(losses)) > 1
    assert set(run.output.metric("eval/loss").values()) == {1}


def test_a_file_from_evaluation_mode_trains_as_one_from_training_mode(run):
    model = save(run.host, Noisy(depth=0).train())
    assert not warnings_in(run.train(IMPORTED | {"run.name": "train"}).stderr)
    save(run.host, model.eval())
    (notice,) = warnings_in(run.train(IMPORTED).stderr)
    assert "exported in evaluation mode" in notice
    assert run.output.model_bytes() == run.host.output("train").model_bytes()


def test_the_run_keeps_its_model_and_knows_it_by_its_content(run):
    save(run.host, Noisy(depth=0))
    whole = run.named("whole", IMPORTED | {"run.batch_size": 20})  # the last has one sample
    settings = IMPORTED | {"run.batch_size": 20}
    run.train(settings | {"run.stop_after": "1ba"}, status=75)
    (run.folder / "model.pt2").rename(run.folder / "moved.pt2")
    run.train(settings | {"run.stop_after": "1ba", "model.file": "moved.pt2"}, status=75)
    assert "the run's copy serves" in run.train(settings).stderr
    assert run.output.model_bytes() == whole.model_bytes()

    save(run.host, nn.Sequential(nn.Flatten(), nn.Linear(784, 10)))
    assert "[model] file was" in run.train(settings, status=2).stderr
    scores = json.loads(run.command("eval", settings=settings).stdout)
    assert scores["eval/loss"] == pytest.approx(whole.summary()["eval/loss"])
    run.command("export", "model.onnx", settings=settings)
    run.host.run("export", "--checkpoint", run.output.path, "alone.onnx")
    assert (run.folder / "alone.onnx").read_bytes() == (run.folder / "model.onnx").read_bytes()
    run.host.run("selftest", "model_torch", "--set", "model.file=moved.pt2")


class Through(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.scores = function, nn.Linear(784, 10)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        return self.scores(self.function(self, x).flatten(1))


def test_check_lists_all_that_is_missing(run):
    first = Through(lambda _, x: x.sort().values)
    save(run.host, nn.Sequential(nn.Tanhshrink(), nn.Softshrink(), nn.Sequential(first)))
    said = run.command("check", settings=IMPORTED, status=2).stderr
    assert "lacks: softshrink (in 1), sort (in 2.0)" in said


def counting(own, x):
    own.seen += 1
    return x


def rewritten(host, member, change):
    path, packed = host.folder / "model.pt2", io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(member) else old.read(name))
    path.write_bytes(packed.getvalue())


def with_member(member, change):
    def write(host):
        save(host, Noisy(depth=0))
        rewritten(host, member, change)

    return write


def cut_short(host):
    save(host, Noisy(depth=0))
    path = host.folder / "model.pt2"
    path.write_bytes(path.read_bytes()[:-100])


def with_fixed_batch(host):
    torch.export.save(torch.export.export(Noisy(depth=0), tuple(IMAGES)), host.folder / "model.pt2")


def functional_counting(host):
    program = exported(Through(counting), IMAGES).run_decompositions({})
    torch.export.save(program, host.folder / "model.pt2")


BAD_FILES = {
    "exported for one batch size": with_fixed_batch,
    "exported as [batch, 1, 30, 28]": lambda host: save(
        host, nn.ReLU(), [torch.rand(2, 1, 30, 28)]
    ),
    "write both modes with": lambda host: save(host, Noisy()),
    "which only a batch norm may": lambda host: save(host, Through(counting)),
    "it changes seen": functional_counting,
    "what torch.save writes": lambda host: torch.save({}, host.folder / "model.pt2"),
    "no whole zip file": cut_short,
    "version 9 of the export schema": with_member(
        "model.json", lambda text: text.replace(b'"major": 8', b'"major": 9')
    ),
    "is pickled": with_member(
        "weights_config.json", lambda text: text.replace(b'pickle": false', b'pickle": true')
    ),
    "lacks the values of stem.0.weight": with_member("weight_0", lambda data: data[:-4]),
    "unpacks to more than": with_member("weight_0", lambda _: bytes(80 << 20)),
    "more than 8000000 values": with_member("model.json", lambda _: b"[" + b"0," * 9_000_000),
    "maximum parsing depth": with_member("model.json", lambda _: b"[" * 5000),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("words", BAD_FILES)
def test_a_file_that_will_not_do_is_refused(run, words):
    BAD_FILES[words](run.host)
    done = run.train(IMPORTED, status=None)
    assert (done.returncode in (1, 2), words in done.stderr) == (True, True), done.stderr
    assert not (run.folder / "runs").exists()


@pytest.mark.parametrize("write", [with_fixed_batch, BAD_FILES["write both modes with"]])
def test_the_lines_that_a_refusal_offers_write_a_file_that_will_do(run, write, monkeypatch):
    write(run.host)
    lines = run.refusal(IMPORTED).partition(" with: ")[2].partition(" (the samples")[0]
    monkeypatch.chdir(run.folder)
    model = Noisy(depth=0.3 * (write is not with_fixed_batch))
    exec(lines, {"torch": torch, "model": model, "x": IMAGES[0]})
    run.train(IMPORTED)


def test_the_plugin_needs_only_the_installed_sdk(prefix):
    sources = (ROOT / "plugins/models/torch").rglob("*.c")
    flags = [flag for flag in STRICT if flag != "-Wpedantic"]
    call("cc", "-fsyntax-only", "-DTH_TARGET_SDK=2", *flags, "-I", prefix / "include", *sources)


def test_the_manual_and_the_recipe(run, monkeypatch):
    monkeypatch.chdir(run.folder)
    page = (ROOT / "docs/pytorch.md").read_text()
    export, load, export_both = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (of_readme,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    recipe, names = ("-c", ROOT / "configs/own-model.ini"), {}
    exec(export, names)
    run.host.run(*recipe, settings={"run.duration": "150ba", "eval.batches": 10})
    assert run.host.output("own-model").summary()["eval/accuracy"] > 0.75
    exec(load, names)
    for lines in (of_readme, export_both):
        exec(lines, names)
        run.command("check", settings=IMPORTED | {"run.name": "other"})
