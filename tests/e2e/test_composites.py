"""The composites that no backend claims, against PyTorch: on each backend, and exported."""

import random
import shlex

import onnx
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import emulation, one_step
from support import host as hosts
from support.host import BUILD, ROOT
from support.one_step import assert_gradients_agree, gradient_error, our_step, their_step
from support.sdk import STRICT, build_module, call
from torch import nn
from torch.nn import functional

onnxruntime.disable_telemetry_events()


@pytest.fixture(params=["reference", "cpu", "cuda"])
def backend(request, host):
    folders = [host.folder, BUILD / "test-plugins"]
    if request.param == "cuda":
        emulation.skip_unless_built()
        host.env |= emulation.ENVIRONMENT
        folders.append(emulation.EMULATED)
    host.env["TRAINHOST_PLUGIN_PATH"] = ":".join(map(str, folders))
    return {"run.backend": request.param}


def activations(_, x):
    x = 8 * x
    parts = [functional.gelu(x, approximate="tanh"), functional.leaky_relu(x, 0.2)]
    names = ["elu", "softplus", "relu6", "hardsigmoid", "hardswish", "tanh"]
    return 0.1 * torch.cat(parts + [getattr(functional, name)(x) for name in names], 2)


def upsampled(_, x):
    x = functional.interpolate(x, (10, 5), mode="bilinear")
    x = functional.interpolate(functional.interpolate(x, (13, 4)), (26, 4))
    return functional.interpolate(x, (9, 6), mode="bilinear", align_corners=True)


def attended(_, x):
    steps = torch.arange(7, dtype=x.dtype)
    angles = steps[:, None] / 100 ** (torch.arange(3) / 3)
    turned = torch.complex(4 * x[..., :3], 4 * x[..., 3:6]) * torch.polar(angles**0, angles)
    operands = torch.cat([turned.real, turned.imag], -1), x[:, 2:, :, 1:], x[:, ::2]
    mask = torch.where(steps[:, None] > steps, steps.cos(), -torch.inf)
    attend = functional.scaled_dot_product_attention
    causal = attend(*operands, is_causal=True, enable_gqa=True)
    return causal + attend(*operands, mask, scale=0.7, enable_gqa=True)


def tokens(own, x):
    x = torch.cat([own.token.expand(len(x), 1, 4), x.flatten(2).mT], 1)
    x = x * torch.arange(4) + own.positions
    highest = x.argmax(2, keepdim=True)
    sums = x.new_zeros(len(x), 4, 1).scatter_add(1, highest, x.amax(2, keepdim=True))
    picked = functional.pad(x, (1, 0), value=0.5).gather(2, highest)
    return 0.1 * torch.cat([picked, sums], 1) @ x.mean(1, keepdim=True)


def in_turn(own, x):
    return own.second(own.first(x))


class Branch(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.stem = function, nn.Conv2d(1, 4, 4, 4)
        for name, part in parts.items():
            setattr(self, name, part)
        self.head = nn.Linear(function(self, torch.zeros(1, 4, 7, 7)).numel(), 10)

    def forward(self, x):
        return self.head(self.function(self, self.stem(x)).flatten(1))


class Composites(nn.ModuleDict):
    """The twin of tests/plugins/composites.c."""

    def __init__(self):
        branches = {
            "activations": Branch(activations),
            "softmaxes": Branch(lambda _, x: x.softmax(1) + x.log_softmax(-2)),
            "norms": Branch(
                lambda own, x: own.rms(own.group(x)),
                group=nn.GroupNorm(2, 4),
                rms=nn.RMSNorm(7, 1e-6),
            ),
            "dilated": Branch(
                in_turn,
                first=nn.Conv2d(4, 6, 3, padding=2, dilation=2, groups=2),
                second=nn.Conv2d(6, 3, 2, stride=2, padding=1, dilation=3),
            ),
            "transposed": Branch(
                in_turn,
                first=nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
                second=nn.ConvTranspose2d(6, 2, 2, stride=2, bias=False),
            ),
            "one_dimensional": Branch(
                lambda own, x: in_turn(own, x.flatten(2)),
                first=nn.Conv1d(4, 5, 3, padding=1),
                second=nn.Conv1d(5, 3, 4, stride=2, dilation=2),
            ),
            "upsampled": Branch(upsampled),
            "attended": Branch(attended),
            "tokens": Branch(
                tokens,
                token=nn.Parameter(torch.randn(1, 1, 4)),
                positions=nn.Parameter(torch.randn(50, 4)),
            ),
        }
        super().__init__(branches)

    def forward(self, x):
        return sum(branch(x) for branch in self.values())


def assert_step_agrees(host, model, settings):
    images, labels = one_step.samples(host, 11, 0)
    ours = our_step(host, "run", model, 11, settings | {"run.microbatch": 5})
    theirs = their_step(model, one_step.as_floats(images), labels)
    assert_gradients_agree([gradient_error(ours, theirs)])


def assert_export_agrees(host, model, inputs, config, settings):
    """With the run's weights, for any batch size."""
    host.run("export", "-c", config, "model.onnx", settings=settings | {"run.name": "run"})
    onnx.checker.check_model(host.folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(host.folder / "model.onnx")
    model.load_state_dict(load_file(host.output().path / "model.safetensors"))
    for batch in (inputs, inputs[:1]):
        (got,) = session.run(["logits"], {"input": batch.numpy()})
        torch.testing.assert_close(torch.from_numpy(got), model(batch), rtol=1e-4, atol=1e-5)
    return session


@pytest.mark.sanitized
def test_each_composite(host, backend):
    torch.manual_seed(0)
    model, settings = one_step.unsettle(Composites()), backend | {"model.plugin": "composites"}
    assert_step_agrees(host, model, settings)
    assert_export_agrees(host, model, torch.rand(4, 1, 28, 28), "step.ini", settings)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        parts = self.qkv(self.norm1(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.mix(y.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    def __init__(self, words, length, width=32):
        super().__init__()
        self.words = nn.Parameter(0.3 * torch.randn(words, width))
        self.positions = nn.Parameter(0.3 * torch.randn(length, width))
        self.blocks, self.norm = nn.Sequential(Block(width), Block(width)), nn.LayerNorm(width)

    def forward(self, ids):
        return self.norm(self.blocks(self.words[ids] + self.positions)) @ self.words.T


TEXT = """\
[run]
duration = 1ba
batch_size = 6
log_every = 1ba
loggers = jsonl
[model]
plugin = transformer
[optimizer]
plugin = sgd
momentum = 0.9
[train]
plugin = wikitext
source = words.txt
block = 9
shuffle = false
"""


def test_a_transformer_from_the_installed_sdk(host, prefix, backend):
    source = prefix / "share/trainhost/templates/model_transformer.c"
    build_module(source, host.folder / "model_transformer.so", prefix / "include", STRICT)
    cycle = [f"w{word}" for word in random.Random(0).sample(range(20), 20)]
    host.write("words.txt", " ".join(["<unk>", *cycle * 10]))
    host.write("run.ini", TEXT)
    host.run("data", "-c", "run.ini", "--dump", "batch.safetensors")
    batch = load_file(host.folder / "batch.safetensors")
    torch.manual_seed(0)
    model = one_step.unsettle(Transformer(int(batch["inputs"].max()) + 2, 9))
    save_file(model.state_dict(), host.folder / "first.safetensors")
    settings = backend | {"model.weights": "first.safetensors", "model.classes": len(model.words)}
    host.run("-c", "run.ini", settings=settings)
    momentum = load_file(host.output().latest() / "optimizer.safetensors")
    gradients = {key.removesuffix(".momentum_buffer"): value for key, value in momentum.items()}
    ours = host.output().metric("train/loss")[1], {}, gradients
    theirs = their_step(model, batch["inputs"], batch["targets"])
    assert_gradients_agree([gradient_error(ours, theirs)])
    assert_export_agrees(host, model, batch["inputs"], "run.ini", settings)

    if backend["run.backend"] == "cpu":
        host.run(
            "-c",
            "run.ini",
            settings={"run.name": "long", "run.duration": "150ba", "optimizer.lr": 0.05},
        )
        assert host.output("long").metric("train/loss")[150] < 0.2


MISH_FUNCTION = """\
static th_value mish(const application *op)
{
    return th_multiply(op->in[0], th_tanh(th_softplus(op->in[0])));
}
"""
MISH_ROW = '{900, "mish", "x", .decompose = mish},'
MISH_MODEL = """\
#include <trainhost/plugin.h>
static th_value describe(th_scope root, th_value x, const th_model_context *context)
{
    x = th_unary(900, th_conv2d(root, "0", x, (th_conv){.channels = 4, .kernel = 4, .stride = 4}));
    return th_linear(root, "3", th_flatten(x), context->classes);
}
static const th_model model = {.size = sizeof model, .describe = describe};
TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_MODEL, .name = "mish", .table = &model))
"""


@pytest.fixture(scope="module")
def host_with_mish(tmp_path_factory):
    """Linked again with one file changed. The backends stay as they were built."""
    folder = tmp_path_factory.mktemp("mish")
    operations = ROOT / "sdk/ir/operations"
    table = "const operation activation_operations[] = {"
    source = (operations / "activation.c").read_text()
    (folder / "activation.c").write_text(source.replace(table, MISH_FUNCTION + table + MISH_ROW))
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(BUILD / "lib")
    libraries = call("pkg-config", "--libs", "inih", "jansson", "libisal", "libutf8proc")
    call(
        *("cc", "-D_GNU_SOURCE", "-DTH_TARGET_SDK=2", "-o", folder / "bin/trainhost"),
        *(f"-I{path}" for path in (operations, ROOT / "sdk", ROOT / "sdk/include")),
        *(folder / "activation.c", *BUILD.glob("core/CMakeFiles/trainhost.dir/cli/main.c.o")),
        *(BUILD / "core/libtrainhost_core.a", BUILD / "sdk/ir/libtrainhost_ir.a"),
        *(*shlex.split(libraries), "-lm", "-ldl", "-pthread"),
    )
    return folder / "bin/trainhost"


def test_a_new_composite_is_one_row_and_one_function(host, host_with_mish, backend, monkeypatch):
    build_module(host.write("mish.c", MISH_MODEL), host.folder / "model_mish.so")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 4, 4, 4), nn.Mish(), nn.Flatten(), nn.Linear(196, 10))
    settings = backend | {"model.plugin": "mish"}
    with pytest.raises(AssertionError, match="knows no operation 900"):
        assert_step_agrees(host, model, settings)
    monkeypatch.setattr(hosts, "BINARY", host_with_mish)
    assert_step_agrees(host, model, settings)
    assert_export_agrees(host, model, torch.rand(4, 1, 28, 28), "step.ini", settings)


def test_a_model_that_depends_on_the_batch_size_is_exported_for_one_sample(host):
    source = MISH_MODEL.replace("th_unary(900,", "th_add(th_mean_over(x, 0, 2, 3),")
    flags = ["-DTH_TARGET_SDK=2"]
    build_module(host.write("mean.c", source), host.folder / "model_mish.so", flags=flags)
    host.env["TRAINHOST_PLUGIN_PATH"] = str(host.folder)
    one_step.samples(host, 4, 0)
    settings = {"model.plugin": "mish"}
    host.run("-c", host.write("run.ini", one_step.CONFIG), settings=settings)
    said = host.run("export", "-c", "run.ini", "model.onnx", settings=settings).stderr
    assert "takes one sample at a time" in said
    session = onnxruntime.InferenceSession(host.folder / "model.onnx")
    assert session.get_inputs()[0].shape == [1, 1, 28, 28]
