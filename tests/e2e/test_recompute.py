"""[run] recompute: the same run in less memory."""

import functools
import re
import signal

import numpy as np
import pytest
import torch
from imported import exported
from support import ranks
from support.backends import weights
from support.host import warnings_in
from support.small_memory import bytes_of, with_memory
from support.small_run import EACH_STEP, faulty
from torch import nn

ON, OFF = {"run.recompute": "true"}, {"run.recompute": "false"}
TRANSFORMER = """\
[run]
duration = 3ba
batch_size = 3
microbatch = 2
log_every = 1ba
threads = 1
[model]
plugin = gpt2
n_layer = 6
n_embd = 16
n_head = 2
[optimizer]
plugin = sgd
lr = 0.5
[train]
plugin = tokens
source = ids.npy
vocabulary = 50
block = 16
"""


class Block(nn.Module):
    """It reads a running mean before that is updated, and updates it twice."""

    def __init__(self):
        super().__init__()
        self.norm, self.conv = nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, padding=1)
        self.noise = nn.Dropout(0.2)

    def forward(self, x):
        y = (x - self.norm.running_mean.view(4, 1, 1)).tanh()
        y = self.norm(self.conv(self.norm(y).relu()))
        return x + self.noise(nn.functional.silu(y))


def transformer(run):
    np.save(run.folder / "ids.npy", np.random.default_rng(0).integers(50, size=4000, dtype="u2"))
    run.host.write("run.ini", TRANSFORMER)
    return {}


def resnet(_):
    """Its widest layers are frozen, for the reference backend's sake."""
    short = {"run.duration": "2ba", "run.batch_size": 2, "schedule.warmup": "0ba"}
    return short | {
        "model.plugin": "resnet18",
        "model.freeze": "layer3.*, layer4.*",
        "eval.batches": 1,
    }


@functools.cache
def exported_blocks():
    torch.manual_seed(0)
    blocks = [Block() for _ in range(4)]
    model = nn.Sequential(nn.Conv2d(1, 4, 4, 4), *blocks, nn.Flatten(), nn.Linear(196, 10))
    return exported(model, [torch.rand(2, 1, 28, 28)])


def imported(run):
    torch.export.save(exported_blocks(), run.folder / "model.pt2")
    return {"model.plugin": "torch", "model.file": "model.pt2"}


def arithmetic(output):
    """The GFLOP of a step."""
    table = (output.path / "profile.txt").read_text().split("\n\n")[1]
    return sum(map(float, re.findall(r"% +(\d+\.\d+) ", table)))


def assert_same(ours, theirs, tolerance=1e-5):
    """A backend that fuses may round otherwise."""
    assert ours.metric("train/loss") == pytest.approx(theirs.metric("train/loss"), abs=tolerance)
    np.testing.assert_allclose(weights(ours.path), weights(theirs.path), rtol=0, atol=tolerance)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("model", [transformer, resnet, imported])
def test_losses_and_weights_stay_the_same(run, model, backend):
    settings = model(run) | {"run.backend": backend, "run.profile": "true"}
    stored, recomputed = run.named("off", settings), run.named("on", settings | ON)
    assert arithmetic(stored) < arithmetic(recomputed) < 1.5 * arithmetic(stored)
    assert_same(recomputed, stored, 0 if backend == "reference" else 1e-5)


def test_they_do_on_a_gpu(gpu):
    settings = imported(gpu) | {"run.duration": "2ba", "run.backend": "cuda"}
    assert_same(gpu.named("on", settings | ON), gpu.named("off", settings))


def test_ranks_sum_the_same_gradients_and_statistics(run):
    settings = imported(run)
    ranks.train(run.host, 2, settings | {"run.name": "off"})
    ranks.train(run.host, 2, settings | ON)
    assert_same(run.output, run.host.output("off"))


def test_the_key_is_no_part_of_a_runs_identity(run):
    transformer(run)
    run.train({"run.stop_after": "1ba"}, status=75)
    assert "recompute was false and is true" in run.train(ON).stderr
    assert_same(run.output, run.named("whole"))


def test_a_run_that_does_not_fit_recomputes_and_keeps_doing_so(run):
    transformer(run)
    settings = {"run.batch_size": 8, "run.microbatch": 8, "train.block": 128}

    def needed(more):
        said = run.refusal(settings | more, wrapper=with_memory(run.host, 2**20))
        return bytes_of(*re.search(r"needs ([\d.]+) (\w+) of memory", said).groups())

    plain, least = needed(OFF), needed({})
    assert least < 0.6 * plain
    ample = with_memory(run.host, 1.05 * plain)
    assert "recomputing" not in run.train(settings | {"run.name": "fits"}, wrapper=ample).stderr
    small = with_memory(run.host, 0.95 * plain)
    assert "set [run] recompute = auto" in run.train(settings | OFF, wrapper=small, status=2).stderr

    killing = EACH_STEP | faulty("kill", 2, "optimizer.safetensors")
    said = run.train(settings | killing, wrapper=small, status=-signal.SIGKILL).stderr
    assert "recomputing activations, so the run needs" in said
    said = run.train(settings).stderr
    assert "as at the run's last start" in said
    assert "resuming from" in said
    assert not warnings_in(said)
    assert run.output.model_bytes() == run.named("whole", settings | ON).model_bytes()


def test_a_run_that_does_not_fit_its_gpu_recomputes(gpu):
    transformer(gpu)
    settings = {"run.batch_size": 8, "run.microbatch": 8, "run.duration": "1ba"}
    settings |= {"train.block": 64, "model.n_layer": 12, "model.n_inner": 512, "model.n_embd": 8}
    said = gpu.refusal(settings | OFF, env={"EMULATED_MEMORY": "1"}, status=1)
    needed = bytes_of(*re.search(r"needs ([\d.]+) (GiB) on the GPU", said).groups())
    small = {"EMULATED_MEMORY": f"{needed / 2**20 - 8:.0f}"}  # the figure is rounded to 10 MiB
    assert "the device has too little memory" in gpu.train(settings, env=small).stderr
