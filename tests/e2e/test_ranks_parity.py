"""Several ranks against PyTorch's DistributedDataParallel, and against one rank."""

import copy
import os
import sys

import pytest
import torch
import torch_models
from kinks import clear_the_kinks
from safetensors.torch import load_file
from support import ddp_step, one_step, ranks
from support.one_step import assert_gradients_agree, gradient_error
from support.ranks import Job
from support.small_run import TEST_PLUGINS


class BatchNormOfHalves(torch.nn.BatchNorm2d):
    def forward(self, x):
        return torch.cat([super(BatchNormOfHalves, self).forward(half) for half in x.chunk(2)])


def clear_the_kinks_of_two_ranks(model, inputs):
    twin = copy.deepcopy(model)
    for module in twin.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.__class__ = BatchNormOfHalves
    clear_the_kinks(twin, inputs)
    model.load_state_dict(twin.state_dict())


def their_steps(host, cases):
    """As one_step.their_step. Each rank has running statistics of its own, which ours average."""
    torch.save(cases, host.folder / "cases.pt")
    env = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.path.dirname(torch_models.__file__)}
    command = [sys.executable, "-B", ddp_step.__file__, host.folder]
    for job in [Job(host, [*command, rank], env) for rank in (0, 1)]:
        job.end(0)
    results = (torch.load(host.folder / f"{rank}.pt") for rank in (0, 1))
    for first, second in zip(*results, strict=True):
        (loss, count, buffers, gradients), (other_loss, other_count, others, _) = first, second
        total = count + other_count
        state = {key: (count * buffers[key] + other_count * others[key]) / total for key in others}
        yield (loss + other_loss) / total, state, gradients


def test_two_ranks_agree_with_distributed_data_parallel(host):
    """mnist_cnn's ranks get 18 and 19 samples; resnet18's gradients fill six buckets."""
    trials = [("mnist_cnn", 37, seed) for seed in range(3)] + [("resnet18", 16, 3)]
    cases, ours = [], []
    for name, count, seed in trials:
        torch.manual_seed(seed)
        images, labels = one_step.samples(host, count, seed)
        inputs = one_step.as_floats(images)
        model = one_step.unsettle(torch_models.build(name, 10, inputs.shape[1:]))
        if name == "resnet18":
            clear_the_kinks_of_two_ranks(model, inputs)
        settings = {"model.plugin": name, "run.threads": 1}
        ours.append(one_step.our_step(host, f"seed{seed}", model, count, settings, "-n", 2))
        cases.append((model, inputs, labels))
    errors = [gradient_error(*both) for both in zip(ours, their_steps(host, cases), strict=True)]
    assert_gradients_agree(errors[:3])
    assert_gradients_agree(errors[3:])


def assert_same_to_rounding(output, other):
    for name in ("train/loss", "train/accuracy", "eval/loss", "eval/accuracy", "eval/samples"):
        assert output.metric(name) == pytest.approx(other.metric(name), rel=2e-6)
        assert output.metric(name)
    weights, others = (load_file(each.path / "model.safetensors") for each in (output, other))
    torch.testing.assert_close(weights, others, rtol=1e-5, atol=1e-6)


def test_any_rank_count_gives_the_same_run_without_batch_norm(run):
    """With random transforms, clipping, microbatches, and a last batch of 9."""
    settings = {
        "model.plugin": "mlp",
        "run.microbatch": 3,
        "optimizer.clip_norm": 1,
        "train.lanes": 12,
        "train.transforms": "random_crop(28, padding=2), random_flip",
    }
    for count in (1, 2, 3, 4):
        ranks.train(run.host, count, settings | {"run.name": f"n{count}"})
        assert run.host.output(f"n{count}").summary()["ranks"] == count
        assert_same_to_rounding(run.host.output(f"n{count}"), run.host.output("n1"))


def test_dropout_does_not_depend_on_the_ranks(host):
    host.write("words.txt", " ".join(f"w{number * number % 23}" for number in range(200)))
    host.write(
        "run.ini",
        "[run]\nduration = 1ep\nbatch_size = 8\nlog_every = 1ba\nbackend = reference\n"
        "[model]\nplugin = lstm_lm\ndropout = 0.5\nembedding_dim = 4\nhidden_dim = 4\n"
        "[optimizer]\nplugin = sgd\nlr = 1\n"
        "[train]\nplugin = wikitext\nsource = words.txt\nblock = 5\nlanes = 3\n"
        "[eval]\nsource = words.txt\n",
    )
    for count in (1, 3):
        ranks.train(host, count, {"run.name": f"n{count}"})
    assert_same_to_rounding(host.output("n3"), host.output("n1"))


def test_a_rank_without_samples_leaves_the_statistics_to_the_others(run):
    """Of 3 ranks only the last gets a batch's one sample."""
    settings = {"run.batch_size": 1, "run.duration": "3ba", "train.lanes": 1}
    for count in (1, 3):
        ranks.train(run.host, count, settings | {"run.name": f"n{count}"})
    assert run.host.output("n3").model_bytes() == run.host.output("n1").model_bytes()


@pytest.mark.parametrize("frozen", ["bn.*", "bn.weight, bn.bias"])
def test_frozen_statistics_keep_their_bits(run, frozen):
    start = run.named("first").path / "model.safetensors"
    ranks.train(run.host, 3, {"model.weights": start, "model.freeze": frozen})
    before, after = load_file(start), load_file(run.output.path / "model.safetensors")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if not name.startswith("bn.")}


def test_a_buffer_that_no_batch_norm_changes_keeps_its_bits(run):
    run.host.env |= TEST_PLUGINS
    settings = {"model.plugin": "odd_images", "train.channels": 3, "eval.channels": 3}
    alone = run.named("alone", settings)
    ranks.train(run.host, 3, settings)
    ours, theirs = (load_file(each.path / "model.safetensors") for each in (run.output, alone))
    assert torch.equal(ours["gain"], theirs["gain"])
