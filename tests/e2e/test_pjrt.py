"""The pjrt backend on XLA's CPU plugin. XLA compiles slowly, so the large models and the recipes
need TRAINHOST_ALL_MODELS."""

import functools
import math
import os
import re
import shutil
import signal

import numpy
import pytest
import torch
import torch_zoo
from PIL import Image
from safetensors.torch import load_file
from support import hub_models, idx, one_step, ranks
from support.backends import ON_CPU, assert_same_run, choose_model, weights
from support.host import BUILD, ROOT, wait_until
from support.photos import logits
from support.pjrt import LIBRARY, needs_pjrt, on_devices
from support.real_data import real_data
from support.small_run import EACH_STEP
from test_models import BATCHES, CLASSES, FAMILY, STEADY, misses, write_photos
from torch import nn
from torchvision.transforms.functional import to_tensor

pytestmark = needs_pjrt
slow = pytest.mark.skipif(not os.environ.get("TRAINHOST_ALL_MODELS"), reason="it takes minutes")

# No batch norm. The last batch has 9 samples, and the evaluation's 14.
MLP = {"model.plugin": "mlp", "model.hidden": 12, "train.lanes": 2}
QUICK_TO_COMPILE = {"XLA_FLAGS": "--xla_backend_optimization_level=0"}  # LLVM's, not XLA's own
ONE_STEP = {"run.duration": "1ba", "optimizer.plugin": "sgd", "optimizer.momentum": 0.9}
FAMILIES = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "inception_v3", "resnet18"),
    *("resnet50v2", "squeezenet1_1", "vgg11_bn"),
]


def assert_steps_agree(steps, tolerance):
    """Each of the two is a loss, and the gradients by name."""
    our_loss, their_loss = (loss for loss, _ in steps)
    (_, ours), (_, theirs) = steps
    assert ours.keys() == theirs.keys()
    off = [(ours[key].double() - theirs[key]).norm() for key in theirs]
    error = math.hypot(*off) / math.hypot(*(each.double().norm() for each in theirs.values()))
    print(f"from cpu: loss {abs(our_loss / their_loss - 1):.1e} whole gradient {error:.1e}")
    assert our_loss == pytest.approx(their_loss, rel=1e-5)
    assert error < tolerance


def assert_same_step(host, settings, devices=1):
    """SGD's first momentum is the gradient."""
    steps = []
    for name, backend in ("pjrt", on_devices(devices)), ("cpu", ON_CPU):
        chosen = settings | ONE_STEP | backend | {"run.name": name}
        host.run("-c", "run.ini", settings=chosen, timeout=1800)
        output = host.output(name)
        gradients = load_file(output.latest() / "optimizer.safetensors")
        steps.append((output.metric("train/loss")[1], gradients))
    assert_steps_agree(steps, 1e-4)


def edit_config(run, old, new):
    run.host.write("run.ini", (run.folder / "run.ini").read_text().replace(old, new))


def without_evaluation(run):
    run.host.write("run.ini", (run.folder / "run.ini").read_text().partition("[eval]")[0])


def test_it_passes_the_selftest(host):
    env = {"TPU_LIBRARY_PATH": str(LIBRARY)}
    host.run("selftest", "pjrt", settings={"backend.pjrt.devices": 2}, env=env)


def test_devices_count_as_ranks_for_the_batch_and_for_batch_norm(run):
    """With microbatches, and a last batch that the devices share unevenly."""
    edit_config(run, "_size = 16", "_size_per_rank = 8")
    settings = {"run.microbatch": 4, "run.duration": "1ep", "eval.every": "2ba", "train.lanes": 2}
    said = run.train(settings | on_devices(2)).stderr
    assert "backend pjrt (PJRT 0.81, cpu, 2 devices)" in said
    ranks.train(run.host, 2, settings | ON_CPU | {"run.name": "ranks"})
    assert_same_run(run.output, run.host.output("ranks"))


def test_any_number_of_devices_and_ranks_gives_the_cpus_run(run):
    expected = run.named("cpu", MLP | ON_CPU)
    for count in 1, 3, 8:
        assert_same_run(run.named(f"on{count}", MLP | on_devices(count)), expected, 1e-5)
    ranks.train(run.host, 2, MLP | on_devices(2))
    assert_same_run(run.output, run.named("on4", MLP | on_devices(4)), 1e-5)

    def scores(backend):
        lines = run.command("predict", *files, settings=MLP | backend).stdout.splitlines()
        return [float(each) for line in lines for each in re.findall(r"\d\.\d+", line)]

    files = [f"{i}.png" for i in range(5)]
    for name, image in zip(files, idx.fashion("t10k")[0], strict=False):
        Image.fromarray(image).save(run.folder / name)
    expected = scores(ON_CPU)
    assert len(set(expected)) >= 5
    assert scores(on_devices(3)) == pytest.approx(expected, abs=2e-4)


def test_a_killed_run_ends_in_the_same_bytes_and_may_move_to_the_cpu(run):
    without_evaluation(run)
    settings = MLP | on_devices(8) | {"run.duration": "40ep", "train.drop_last": "true"}
    expected = run.named("whole", settings)
    process = run.start(settings | EACH_STEP)
    wait_until(lambda: any(run.output.path.glob("checkpoints/ep1-*")))
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    moved = {"checkpoint.resume": run.output.path / "checkpoints" / "latest.json"}
    on_cpu = run.named("moved", settings | moved | ON_CPU)
    assert min(on_cpu.metric("train/loss")) > 1
    numpy.testing.assert_allclose(weights(on_cpu.path), weights(expected.path), atol=1e-4)
    run.train(settings)
    assert run.output.model_bytes() == expected.model_bytes()


def test_an_outside_optimizer_muon_clipping_and_an_average(run):
    run.host.env["TRAINHOST_PLUGIN_PATH"] = str(BUILD / "templates")
    edit_config(run, "momentum = 0.9\n", "")
    settings = MLP | {"optimizer.plugin": "lion", "optimizer.lr": 1e-3, "optimizer.clip_norm": 0.1}
    settings |= {"optimizer.biases.parameters": "*.bias", "optimizer.biases.plugin": "adam"}
    settings |= {"optimizer.hidden.parameters": "fc1.*", "optimizer.hidden.plugin": "muon"}
    settings |= {"model.ema": 0.5, "run.duration": "2ba", "eval.every": "1ba", "eval.batches": 1}
    ours, theirs = run.named("ours", settings | on_devices(2)), run.named("cpu", settings | ON_CPU)
    assert_same_run(ours, theirs)
    assert len(theirs.metric("train/grad_norm")) == 2
    assert ours.metric("train/grad_norm") == pytest.approx(theirs.metric("train/grad_norm"), 1e-4)


def test_an_lstm_with_dropout_on_three_devices(run):
    settings = choose_model(run, "lstm_lm") | {"train.block": 2, "run.batch_size": 6}
    without_evaluation(run)
    edit_config(run, "eps = 1e-4\n", "")
    assert_same_step(run.host, settings | {"train.drop_last": "true"}, devices=3)


def test_a_transformer(host):
    hub_models.save_language_model(host.folder / "base", "gpt2", n_layer=1, attn_pdrop=0.2)
    host.write("text.txt", "\n".join(hub_models.sentences(60)))
    host.write("run.ini", hub_models.CONFIG)
    assert_same_step(host, {"train.plugin": "text", "train.source": "text.txt"})


@pytest.mark.filterwarnings("ignore")
def test_an_imported_model(run):
    without_evaluation(run)
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 4, 3, 2), nn.GroupNorm(2, 4), nn.GELU(), nn.ConvTranspose2d(4, 2, 2, 2)]
    model = nn.Sequential(*layers, nn.AvgPool2d(5), nn.Flatten(), nn.Linear(50, 10))
    batch = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(model, (torch.rand(2, 1, 28, 28),), dynamic_shapes=batch)
    torch.export.save(exported, run.folder / "model.pt2")
    assert_same_step(run.host, {"model.plugin": "torch", "model.file": "model.pt2"})


def test_bf16_rounds_the_products(run):
    without_evaluation(run)
    settings = MLP | {"run.duration": "2ba"}
    rounded = run.named("bf16", settings | on_devices() | {"run.precision": "bf16"})
    exact = run.named("cpu", settings | ON_CPU)
    assert 1e-6 < abs(rounded.metric("train/loss")[1] / exact.metric("train/loss")[1] - 1) < 5e-3


def test_products_ask_for_the_highest_precision_and_the_state_is_updated_in_place(run):
    """The CPU plugin ignores the precision, so this reads the modules that XLA has compiled."""
    without_evaluation(run)
    dump = {"XLA_FLAGS": f"--xla_dump_to={run.folder / 'dump'} --xla_dump_hlo_as_text"}
    run.train({"run.duration": "1ba", "train.drop_last": "true"} | on_devices(2), env=dump)
    train, update = (
        [file.read_text() for file in run.folder.glob(f"dump/*.{name}.before_optimizations.txt")]
        for name in ("train", "update")
    )
    train = max(train, key=len)
    products = [line for line in train.splitlines() if " dot(" in line or " convolution(" in line]
    assert len(products) == 15
    assert all("operand_precision={highest,highest}" in line for line in products)
    assert " all-reduce(" in train
    # Each parameter, and its momentum. The gradients' norm is an update too.
    assert max(module.count("-alias)") for module in update) == 2 * 10


@pytest.mark.parametrize(
    ("library", "said"),
    [
        ("", "this machine has no TPU; set [backend.pjrt] library"),
        ("/nowhere.so", "/nowhere.so: cannot open shared object file"),
        ("libm.so.6", "libm.so.6 has no GetPjrtApi"),
    ],
)
def test_a_library_that_is_none(run, library, said):
    assert said in run.refusal({"run.backend": "pjrt", "backend.pjrt.library": library})


def trained_like(name, options, inputs):
    """Inception's long chain of norms and ReLUs would amplify rounding until no two fp32 losses
    agreed to 1e-5, PyTorch's included. Higher biases cut off fewer values, and so calm it."""
    torch.manual_seed(0)
    model = torch_zoo.build(name, CLASSES, **options)
    for module in model.modules():
        if FAMILY[name] == "inception" and isinstance(module, nn.BatchNorm2d):
            nn.init.ones_(module.bias)
    return one_step.like_a_trained_one(model, inputs)


@slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_step_of_each_family(host, name):
    """Against PyTorch in fp64 within test_models' bounds, and against cpu. -rP shows the errors."""
    host.env |= QUICK_TO_COMPILE
    host.run = functools.partial(host.run, timeout=1800)
    options = STEADY.get(FAMILY[name], {"dropout": 0.0})
    files, settings = write_photos(host, BATCHES[FAMILY[name]])
    settings |= {f"model.{key}": value for key, value in ({"plugin": name} | options).items()}
    inputs = (torch.stack([to_tensor(Image.open(file)) for file in files]) - 0.5) / 0.25
    labels, model = torch.arange(len(files)), trained_like(name, options, inputs)

    truth = one_step.their_step(model, inputs, labels)
    steps = {"PyTorch": one_step.their_step(model, inputs, labels, dtype=torch.float32)}
    outputs = {}
    for who, backend in ("cpu", ON_CPU), ("pjrt", on_devices()):
        steps[who] = one_step.our_step(host, "step", model, len(files), settings | backend)
        shutil.rmtree(host.folder / "runs")
        given = settings | backend | {"model.weights": "step.safetensors"}
        outputs[who] = logits(host, *files, settings=given)
    (host.folder / "step.safetensors").unlink()
    with torch.no_grad():
        outputs["PyTorch"] = model.eval()(inputs)
        exact = model.double()(inputs.double())

    errors = {who: one_step.step_errors(step, truth) for who, step in steps.items()}
    for who, each in errors.items():
        each["outputs"] = ((outputs[who] - exact).norm() / exact.norm()).item()
        print(name, who, *(f"{kind} {error:.1e}" for kind, error in each.items()))
    assert_steps_agree([steps[who][::2] for who in ("pjrt", "cpu")], 2e-2)  # a ReLU can flip
    assert not misses([(errors["pjrt"], errors["PyTorch"])])


@slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("recipe", "each"), [("fashion-resnet18", 2), ("cifar-webdataset", 8)])
def test_a_recipe_on_8_devices(host, recipe, each):
    env = {"TRAINHOST_DATA": str(idx.write_fashion(host.folder / "data", train=33, test=8))}
    env |= {"TRAINHOST_SHARDS": str(real_data("cifar10"))} | QUICK_TO_COMPILE
    short = {"run.duration": "2ba", "run.batch_size_per_rank": each, "train.drop_last": "true"}
    short |= {"eval.batch_size_per_rank": 1, "eval.batches": 1}
    config = ROOT / f"configs/{recipe}.ini"
    host.run("-c", config, settings=short | on_devices(8), env=env, timeout=1800)
    summary = host.output(recipe).summary()
    assert summary["backend"] == "pjrt"
    assert (summary["samples"], summary["eval/samples"]) == (2 * 8 * each, 8)
    assert numpy.isfinite(summary["eval/loss"])
