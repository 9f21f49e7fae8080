"""The models of text against PyTorch, and their dropout."""

import json
import math
import random

import pytest
import torch
import torch_models
from safetensors.torch import load_file, save_file
from support.one_step import (
    assert_gradients_agree,
    assert_same_distribution,
    gradient_error,
    our_step,
    their_step,
)

CONFIG = """\
[run]
duration = 2ep
batch_size = 4
log_every = 1ba
threads = 2
[model]
plugin = lstm_lm
embedding_dim = 12
hidden_dim = 20
layers = 2
dropout = 0.3
[optimizer]
plugin = sgd
lr = 0.5
momentum = 0.9
[schedule]
plugin = cosine
warmup = 2ba
[train]
plugin = wikitext
source = train.txt
block = 7
[eval]
source = eval.txt
"""
BLOCK = 7
STEPS = 6
TEXT = {"train.plugin": "wikitext", "train.source": "train.txt"}


def random_words(count, seed, choices=60):
    return [f"w{number}" for number in random.Random(seed).choices(range(choices), k=count)]


def distinct_words(count):
    return [f"w{number}" for number in range(count)]


def write_text(host, words, name="train.txt", vocabulary=None):
    """Writes one line that starts with <unk>. Returns its ids, and the vocabulary."""
    words = ["<unk>", *words]
    host.write(name, " ".join(words) + "\n")
    words.append("<eos>")
    vocabulary = vocabulary or {word: number for number, word in enumerate(dict.fromkeys(words))}
    return torch.tensor([vocabulary.get(word, 0) for word in words]), vocabulary


def blocks(ids, block):
    """Inputs and targets [N, block]."""
    end = (len(ids) - 1) // block * block
    return ids[:end].view(-1, block), ids[1 : end + 1].view(-1, block)


def model_settings(name, options):
    return {"model.plugin": name} | {f"model.{key}": value for key, value in options.items()}


def compare(host, name, options, settings, block=35, count=11, **step):
    errors = []
    for seed in range(3):
        torch.manual_seed(seed)
        ids, vocabulary = write_text(host, random_words(count * block, seed))
        inputs, targets = blocks(ids, block)
        model = torch_models.TEXT_MODELS[name](len(vocabulary), **options)
        given = TEXT | model_settings(name, options) | {"train.block": block} | settings
        ours = our_step(host, f"seed{seed}", model, count, given)
        targets = targets.double() if name == "lstm_classifier" else targets
        errors.append(gradient_error(ours, their_step(model, inputs, targets, **step)))
    assert_gradients_agree(errors)


@pytest.mark.parametrize("name", torch_models.TEXT_MODELS)
def test_a_step_with_the_default_sizes(host, name):
    compare(host, name, {}, {})


@pytest.mark.sanitized
@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("name", "options"), [("lstm_classifier", {"output_dim": BLOCK}), ("lstm_lm", {"layers": 2})]
)
def test_a_step_with_odd_sizes_microbatches_and_smoothing(host, name, options, backend):
    options = options | {"embedding_dim": 13, "hidden_dim": 19}
    settings = {"run.backend": backend, "run.microbatch": 4, "model.label_smoothing": 0.1}
    compare(host, name, options, settings, BLOCK, label_smoothing=0.1)


@pytest.mark.parametrize("name", torch_models.TEXT_MODELS)
def test_first_weights_are_distributed_as_pytorchs(host, name):
    _, vocabulary = write_text(host, distinct_words(200))
    config = host.write("run.ini", f"[run]\nduration = 1ba\n[model]\nplugin = {name}\n")
    host.run("-c", config, settings=TEXT | {"optimizer.lr": 0})
    torch.manual_seed(0)
    model = torch_models.TEXT_MODELS[name](len(vocabulary))
    assert_same_distribution(load_file(host.output().path / "model.safetensors"), model)


@pytest.fixture
def text_run(host):
    """A run of 3 steps an epoch, the last one smaller. Gives the vocabulary and [eval]'s blocks."""
    host.write("run.ini", CONFIG)
    _, vocabulary = write_text(host, random_words(11 * BLOCK, 0, 30))
    ids, _ = write_text(host, random_words(9 * BLOCK, 1, 35), "eval.txt", vocabulary)
    return vocabulary, *blocks(ids, BLOCK)


def test_pytorch_loads_the_model_and_without_dropout_gets_our_perplexity(host, text_run):
    vocabulary, inputs, targets = text_run
    host.run("-c", "run.ini")
    model = torch_models.LstmLm(len(vocabulary), 12, 20, layers=2, dropout=0.3).eval()
    model.load_state_dict(load_file(host.output().path / "model.safetensors"), strict=True)
    scores = model.double()(inputs).flatten(0, 1)
    loss = torch.nn.functional.cross_entropy(scores, targets.flatten()).item()
    correct = (scores.argmax(1) == targets.flatten()).sum().item()

    for reported in host.output().summary(), json.loads(host.run("eval", "-c", "run.ini").stdout):
        assert reported["eval/loss"] == pytest.approx(loss, rel=1e-5)
        assert reported["eval/perplexity"] == pytest.approx(math.exp(loss), rel=1e-5)
        assert reported["eval/accuracy"] == correct / targets.numel()


def test_pytorch_loads_the_classifier_and_gets_our_loss(host, text_run):
    vocabulary, inputs, targets = text_run
    config = CONFIG.replace("layers = 2\ndropout = 0.3", f"output_dim = {BLOCK}")
    host.write("run.ini", config.replace("lstm_lm", "lstm_classifier"))
    host.run("-c", "run.ini", settings={"optimizer.lr": 0.01})
    model = torch_models.LstmClassifier(len(vocabulary), 12, 20, BLOCK)
    model.load_state_dict(load_file(host.output().path / "model.safetensors"), strict=True)
    scores = model.double()(inputs)
    loss = torch.nn.functional.cross_entropy(scores, targets.double()).item()
    correct = (scores.argmax(1) == targets.argmax(1)).sum().item()
    assert host.output().summary()["eval/loss"] == pytest.approx(loss, rel=1e-5)
    assert host.output().summary()["eval/accuracy"] == correct / len(targets)


@pytest.mark.sanitized
@pytest.mark.usefixtures("text_run")
def test_a_stop_after_any_step_changes_nothing(host):
    def train(name, settings=None, status=0):
        settings = {"run.name": name, "run.microbatch": 3} | (settings or {})
        host.run("-c", "run.ini", settings=settings, status=status)
        return host.output(name)

    whole = train("whole")
    assert whole.summary()["steps"] == STEPS
    for k in range(1, STEPS):
        assert f"-ba{k}-" in train(f"k{k}", {"run.stop_after": f"{k}ba"}, 75).latest().name
        pieces = train(f"k{k}")
        assert pieces.model_bytes() == whole.model_bytes()
        assert pieces.metric("train/loss") == whole.metric("train/loss")


def assert_share(kept, share):
    """Within five standard deviations."""
    deviation = math.sqrt(share * (1 - share) / kept.numel())
    assert abs(kept.double().mean().item() - share) < 5 * deviation


class Masks(torch.nn.Module):
    """Stands in for a dropout: its calls multiply by each of the factors in turn."""

    def __init__(self, *factors):
        super().__init__()
        self.factors = list(factors)

    def forward(self, x):
        return x * self.factors.pop(0)


def test_dropout_keeps_its_share_and_scales_it(host):
    """With a single word, the zeros of the gradients show what each dropout dropped."""
    torch.manual_seed(0)
    ids, vocabulary = write_text(host, distinct_words(5))
    options = {"embedding_dim": 700, "hidden_dim": 700, "dropout": 0.3}
    model = torch_models.LstmLm(len(vocabulary), **options)
    settings = TEXT | model_settings("lstm_lm", options) | {"train.block": 1}
    ours = our_step(host, "masked", model, 1, settings)
    before, after = ours[2]["embedding.weight"][0] != 0, ours[2]["fc.weight"][0] != 0
    assert_share(before, 0.7)
    assert_share(after, 0.7)
    assert_share(before & after, 0.7**2)

    model.dropout = Masks(before.double() / 0.7, after.double() / 0.7)
    inputs, targets = blocks(ids[:2], 1)
    assert_gradients_agree([gradient_error(ours, their_step(model, inputs, targets))])


def test_dropout_follows_the_seed_the_step_and_the_sample_alone(host):
    """Each word comes once, so its row of the embedding's momentum shows what was dropped."""
    steps, count = 2, 10
    _, vocabulary = write_text(host, distinct_words(steps * count * BLOCK))
    options = {"embedding_dim": 40, "hidden_dim": 9, "layers": 2, "dropout": 0.25}
    torch.manual_seed(0)
    model = torch_models.LstmLm(len(vocabulary), **options)

    def momentum(name, settings):
        given = TEXT | model_settings("lstm_lm", options) | settings
        given |= {"train.block": BLOCK, "run.duration": f"{steps}ba"}
        rows = our_step(host, name, model, count, given)[2]["embedding.weight"]
        return rows[: steps * count * BLOCK].view(steps, count, -1)

    usual = momentum("usual", {"run.threads": 1})
    kept = usual != 0
    assert_share(kept, 0.75)
    assert_share(kept[0] & kept[1], 0.75**2)
    assert_share(kept[:, ::2] & kept[:, 1::2], 0.75**2)
    assert_share(kept & (momentum("seed", {"run.seed": 7}) != 0), 0.75**2)
    for key, value in ("threads", 3), ("microbatch", 3), ("backend", "reference"):
        other = momentum(key, {f"run.{key}": value})
        assert torch.equal(other != 0, kept), key
        assert (other - usual).norm() < 1e-5 * usual.norm(), key


@pytest.mark.parametrize("name", torch_models.TEXT_MODELS)
def test_a_model_of_text_refuses_images(run, name):
    assert "the data set has no vocabulary" in run.refusal({"model.plugin": name})


def test_scores_that_fit_no_loss_are_refused(host):
    write_text(host, distinct_words(20))
    config = host.write("run.ini", "[run]\nduration = 1ba\n[model]\nplugin = lstm_classifier\n")
    message = host.run("-c", config, settings=TEXT | {"train.block": 9}, status=2).stderr
    assert "scores of shape [2, 9], but gives [2, 35]" in message


@pytest.mark.sanitized
def test_a_gradient_of_few_words_gives_dense_adams_weights(host):
    """Each step sees other words, whose rows straddle the tiles that the backend tracks."""
    torch.manual_seed(0)
    steps, batch, block = 6, 4, 5
    ids, vocabulary = write_text(host, distinct_words(3000))
    inputs, targets = blocks(ids, block)
    model = torch_models.TEXT_MODELS["lstm_lm"](len(vocabulary), embedding_dim=75, hidden_dim=8)
    save_file(model.state_dict(), host.folder / "start.safetensors")
    settings = TEXT | model_settings("lstm_lm", {"embedding_dim": 75, "hidden_dim": 8})
    settings |= {"model.weights": "start.safetensors", "train.block": block, "train.shuffle": "no"}
    settings |= {"run.duration": f"{steps}ba", "run.batch_size": batch, "run.microbatch": 3}
    host.run("-c", host.write("run.ini", "[optimizer]\neps = 1e-4\n"), settings=settings)

    optimizer = torch.optim.Adam(model.double().parameters(), eps=1e-4)
    for piece, words in list(zip(inputs.split(batch), targets.split(batch), strict=True))[:steps]:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(piece).movedim(-1, 1), words).backward()
        optimizer.step()
    ours = load_file(host.output().path / "model.safetensors")["embedding.weight"]
    torch.testing.assert_close(ours.double(), model.embedding.weight.data, rtol=0, atol=2e-6)
