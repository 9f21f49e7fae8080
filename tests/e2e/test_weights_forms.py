"""Weights as people keep them: behind wrappers, in shards, pickled, or not fetched at all."""

import argparse
import json
import struct
import textwrap

import huggingface_hub
import pytest
import torch
import torch_models
from safetensors.torch import load_file, save_file
from support import sdk
from support.web_server import WebServer

STILL = {"model.weights": "weights", "optimizer.lr": 0, "run.duration": "1ba"}
CAPPED = {"wrapper": ["prlimit", f"--as={10**9}"], "env": {"MALLOC_ARENA_MAX": "1"}}
INDEX = "model.safetensors.index.json"


@pytest.fixture
def model():
    torch.manual_seed(0)
    return torch_models.build("mnist_cnn", 10, (1, 28, 28))


def holding(inner, name):
    return torch.nn.ModuleDict({name: inner})


def assert_trains_from(run, model, settings=None, fresh=()):
    """Returns what was said."""
    said = run.train(STILL | (settings or {})).stderr
    final = load_file(run.output.path / "model.safetensors")
    for name, tensor in model.named_parameters():
        assert name in fresh or torch.equal(final[name], tensor), name
    return said


def score(run, choice):
    return json.loads(run.command("eval", "--checkpoint", choice).stdout)["eval/loss"]


WRAPPERS = {
    "module.": torch.nn.DataParallel,
    "model.": lambda model: holding(model, "model"),
    "_orig_mod.module.": lambda model: holding(torch.nn.DataParallel(model), "_orig_mod"),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("prefix", WRAPPERS)
def test_a_wrappers_prefix_is_taken_off(run, model, prefix):
    save_file(WRAPPERS[prefix](model).state_dict(), run.folder / "weights")
    assert assert_trains_from(run, model).count(f'the prefix "{prefix}" is taken off') == 1


@pytest.mark.sanitized
def test_every_command_takes_it_off(run, model):
    save_file(model.state_dict(), run.folder / "plain")
    save_file(torch.nn.DataParallel(model).state_dict(), run.folder / "wrapped")
    assert score(run, "wrapped") == score(run, "plain")
    for name in "plain", "wrapped":
        run.command("export", "--checkpoint", name, f"{name}.onnx")
    assert (run.folder / "wrapped.onnx").read_bytes() == (run.folder / "plain.onnx").read_bytes()


@pytest.mark.sanitized
def test_what_stands_beside_the_wrapped_model_must_be_skipped(run, model):
    averaged = torch.optim.swa_utils.AveragedModel(model)
    head = {"module.fc2.weight": torch.zeros(3, 32), "module.fc2.bias": torch.zeros(3)}
    save_file(averaged.state_dict() | head, run.folder / "weights")
    assert "1 unexpected: n_averaged\n" in run.refusal(STILL, status=1)
    settings = {"model.skip_weights": "n_averaged"}
    said = assert_trains_from(run, model, settings, fresh=("fc2.weight", "fc2.bias"))
    assert "start afresh: fc2.weight, fc2.bias" in said


def test_a_prefix_that_the_model_has_stays(run):
    source = (sdk.TEMPLATES / "model_tiny.c").read_text()
    for layer in "conv", "norm", "scores":
        source = source.replace(f'root, "{layer}"', f'root, "model.{layer}"')
    sdk.build_module(run.host.write("tiny.c", source), run.folder / "model_tiny.so")
    run.host.env["TRAINHOST_PLUGIN_PATH"] = str(run.folder)
    tiny = {"model.plugin": "tiny"}
    given = load_file(run.named("first", tiny).path / "model.safetensors")
    for number, prefix in enumerate(["", "model.", "module."]):
        save_file({prefix + name: t for name, t in given.items()}, run.folder / "weights")
        said = run.train(STILL | tiny | {"run.name": number}).stderr
        assert (f'the prefix "{prefix}" is' in said) == bool(prefix)
        final = load_file(run.host.output(str(number)).path / "model.safetensors")
        assert torch.equal(final["model.scores.weight"], given["model.scores.weight"])


class Classifier:
    """A model with its body under `base.`, as transformers' task classes have theirs."""

    def __init__(self, run):
        source = (sdk.TEMPLATES / "model_tiny.c").read_text()
        source = source.replace('root, "conv"', 'root, "base.0.conv"')
        source = source.replace('root, "norm"', 'root, "base.norm"')
        sdk.build_module(run.host.write("tiny.c", source), run.folder / "model_tiny.so")
        run.host.env["TRAINHOST_PLUGIN_PATH"] = str(run.folder)
        self.run, self.settings = run, STILL | {"model.plugin": "tiny"}
        first = run.named("first", {"model.plugin": "tiny", "run.seed": 5})
        self.state = load_file(first.path / "model.safetensors")

    def start(self, name, state, **options):
        save_file(state, self.run.folder / "weights")
        return self.run.train(self.settings | {"run.name": name}, **options).stderr

    def differences(self, name):
        final = load_file(self.run.host.output(name).path / "model.safetensors")
        learnt = (n for n in final if n.endswith(("weight", "bias")))
        return {n for n in learnt if not torch.equal(final[n], self.state[n])}


def test_checkpoints_as_transformers_has_them(run):
    model = Classifier(run)
    bare = {name.removeprefix("base."): t for name, t in model.state.items()}
    bare["norm.gamma"], bare["norm.beta"] = bare.pop("norm.weight"), bare.pop("norm.bias")
    spare = {"0.attn.bias": torch.ones(2, 2), "position_ids": torch.arange(3, dtype=torch.int32)}
    said = model.start("bare", bare | spare)
    assert model.differences("bare") == set()
    assert said.count("no use for 2 of its tensors: base.0.attn.bias, base.position_ids") == 1
    assert "no use for 2" in run.command("eval", settings=model.settings).stderr

    body = {name: t for name, t in model.state.items() if name.startswith("base.")}
    said = model.start("headless", body | {"cls.predictions.weight": torch.ones(3)})
    assert model.differences("headless") == {"scores.weight", "scores.bias"}
    assert "has no head for this model, so these start afresh: scores.weight, scores.bias" in said
    assert "2 missing: scores" in run.command("eval", settings=model.settings, status=1).stderr

    for name in "base.1.conv.weight", "base.0.conv.scale":  # of another architecture
        said = model.start("other", model.state | {name: torch.ones(3)}, status=1)
        assert f"1 unexpected: {name}" in said
    del body["base.0.conv.weight"]
    assert "1 missing: base.0.conv.weight" in model.start("other", body, status=1)


@pytest.mark.sanitized
def test_a_base_that_the_model_lacks_is_taken_off(run, model):
    state = {name if "fc2" in name else f"vit.{name}": t for name, t in model.state_dict().items()}
    save_file(state, run.folder / "weights")
    assert 'the prefix "vit." is taken off' in assert_trains_from(run, model)


@pytest.fixture
def shards(run, model):
    """The folder `weights`, as Hugging Face's library writes it."""
    folder = run.folder / "weights"
    folder.mkdir()
    huggingface_hub.save_torch_state_dict(model.state_dict(), folder, max_shard_size=10_000)
    assert len(list(folder.glob("*.safetensors"))) > 2
    return folder


@pytest.mark.sanitized
@pytest.mark.parametrize("choice", [f"weights/{INDEX}", "weights", "weights/"])
def test_shards_load_by_their_index_or_folder(run, model, shards, choice):
    assert_trains_from(run, model, {"model.weights": choice})
    save_file(model.state_dict(), run.folder / "whole")
    assert score(run, choice) == score(run, "whole")


@pytest.mark.sanitized
def test_a_folder_with_one_file_loads(run, model):
    (run.folder / "weights").mkdir()
    assert f"no model.safetensors or {INDEX} is below it" in run.refusal(STILL, status=1)
    huggingface_hub.save_torch_state_dict(model.state_dict(), run.folder / "weights")
    assert_trains_from(run, model)


@pytest.mark.sanitized
def test_shards_on_a_server_get_the_indexs_query(run, model, shards):
    with WebServer() as web:
        for path in shards.iterdir():
            mark = b"\xef\xbb\xbf" if path.name == INDEX else b""
            web.write(f"{web.url}/{path.name}", mark + path.read_bytes())
        assert_trains_from(run, model, {"model.weights": f"{web.url}/{INDEX}?sig=1"})
    assert all(request.target.endswith("?sig=1") for request in web.requests)


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def remap(folder, **places):
    index = json.loads((folder / INDEX).read_text())
    (folder / INDEX).write_text(json.dumps({"weight_map": index["weight_map"] | places}))


BROKEN = {
    "so fetch it too": lambda folder, first: first.unlink(),
    "is a Git LFS pointer": lambda folder, first: first.write_bytes(POINTER),
    "is truncated": lambda folder, first: first.write_bytes(first.read_bytes()[:-1]),
    'lacks "more"': lambda folder, first: remap(folder, more=first.name),
    'puts "more" in no file of its folder': lambda folder, first: remap(folder, more="../other"),
    'has no "weight_map"': lambda folder, first: (folder / INDEX).write_text("{}"),
    "nor whole JSON": lambda folder, first: (folder / INDEX).write_text('{"weight_map": {'),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_set_of_shards_is_named(run, shards, cause):
    BROKEN[cause](shards, min(shards.glob("*.safetensors")))
    assert cause in run.refusal(STILL, status=1)


def test_one_shard_alone_is_told_of_the_index(run, shards):
    settings = STILL | {"model.weights": min(shards.glob("*.safetensors"))}
    assert f"set [model] weights to the {INDEX}" in run.refusal(settings, status=1)


PICKLED = {
    "bare": lambda state: state,
    "imagenet": lambda state: {"arch": "cnn", "state_dict": state, "best_acc1": torch.tensor(1.0)},
    "references": lambda state: {"model": state, "optimizer": {}, "args": argparse.Namespace(a=1)},
    "tutorial": lambda state: {"epoch": 3, "model": "cnn", "model_state_dict": state},
}


@pytest.mark.parametrize("form", PICKLED)
def test_the_offered_lines_convert_a_pickle(run, model, monkeypatch, form):
    model.to(memory_format=torch.channels_last)
    model.bn.bias = model.bn.weight
    state = torch.nn.DataParallel(model).state_dict()
    assert not state["module.conv2.weight"].is_contiguous()
    monkeypatch.chdir(run.folder)
    torch.save(PICKLED[form](state), "in.pt", _use_new_zipfile_serialization=form != "imagenet")
    message = run.refusal(STILL | {"model.weights": "in.pt"}, status=1)
    exec(textwrap.dedent(message.partition("in Python:\n")[2]), {})
    assert_trains_from(run, model, {"model.weights": "out.safetensors"})


def framed(header):
    return struct.pack("<Q", len(header)) + header


def repeated(item, megabytes):
    return (item + b",") * (megabytes * 10**6 // (len(item) + 1)) + item


SWOLLEN = {
    "numbers": (lambda: framed(b'{"a":{"shape":[%s]}}' % repeated(b"0", 90)), "may have 1,000,000"),
    "objects": (lambda: framed(b'{"a":[%s]}' % repeated(b"{}", 15)), "may have 1,000,000"),
    "an index": (lambda: b'{"weight_map":[%s]}' % repeated(b"{}", 15), "200,000 values"),
    "names": (
        lambda: framed(b'{"__metadata__":{"class_names":"[%s]"}}' % repeated(b"{}", 15)),
        "far more than it has weights",
    ),
}


@pytest.mark.parametrize("kind", SWOLLEN)
def test_a_header_of_tiny_values_is_refused_within_a_gigabyte(run, kind):
    content, cause = SWOLLEN[kind]
    (run.folder / "weights").write_bytes(content())
    assert cause in run.command("eval", settings=STILL, status=1, **CAPPED).stderr


def test_a_vocabulary_with_more_words_than_a_header_may_have_values_opens(run, model):
    words = [f'w"{number},' for number in range(1_100_000)]
    metadata = {"classes": "10", "class_names": json.dumps(words), "channels": "1"}
    save_file(
        model.state_dict() | {"rows": torch.zeros(len(words))}, run.folder / "weights", metadata
    )
    (run.folder / "a.pgm").write_bytes(b"P5 28 28 255\n" + bytes(784))
    settings = STILL | {"model.skip_weights": "rows"}
    line = json.loads(run.command("predict", "a.pgm", settings=settings, **CAPPED).stdout)
    assert all(one["name"] == words[one["class"]] for one in line["top"])
