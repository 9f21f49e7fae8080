"""Comparing a run on a device with the same run on the CPU."""

import random

import numpy
import pytest
from safetensors.numpy import load_file

ON_CPU = {"run.backend": "cpu"}
TEXT = """\
[run]
duration = 2ep
batch_size = 5
log_every = 1ba
threads = 1
[model]
plugin = lstm_lm
embedding_dim = 16
hidden_dim = 24
layers = 2
dropout = 0.3
[optimizer]
plugin = adam
eps = 1e-4
clip_norm = 0.05
[train]
plugin = wikitext
source = words.txt
block = 7
[eval]
source = words.txt
"""


def choose_model(run, model):
    if model == "lstm_lm":
        words = random.Random(0).choices(range(50), k=13 * 7)
        run.host.write("words.txt", " ".join(["<unk>", *(f"w{word}" for word in words)]))
        run.host.write("run.ini", TEXT)
    return {"model.plugin": model}


def weights(folder):
    tensors = load_file(folder / "model.safetensors")
    return numpy.concatenate([tensors[name].ravel() for name in sorted(tensors)]).astype(float)


def assert_same_move(start, ours, theirs, tolerance):
    moved = numpy.linalg.norm(weights(theirs) - weights(start))
    assert numpy.linalg.norm(weights(ours) - weights(theirs)) < tolerance * moved


def assert_same_run(ours, theirs, tolerance=1e-4):
    for name in ("train/loss", "eval/loss"):
        assert len(theirs.metric(name)) >= 2
        assert ours.metric(name) == pytest.approx(theirs.metric(name), rel=tolerance)
    numpy.testing.assert_allclose(weights(ours.path), weights(theirs.path), atol=tolerance)
