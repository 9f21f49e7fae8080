"""The loop: durations, order, metrics, evaluation and exit statuses."""

import json
import subprocess

import pytest
import torch
import torch_models
from safetensors.torch import load_file
from support import idx, one_step
from support.host import BUILD, ROOT
from support.small_run import EACH_STEP, EVAL_SAMPLES, STEPS, TRAIN_SAMPLES, files_below
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_the_quickstart_learns_what_pytorch_then_confirms(host):
    env = host.env | {"TRAINHOST_BUILD": str(BUILD)}
    subprocess.run([ROOT / "tools/quickstart.sh"], cwd=host.folder, env=env, check=True)
    output = host.output("quickstart")
    summary = output.summary()
    assert (summary["samples"], summary["eval/samples"]) == (120_000, 10_000)
    assert summary["eval/accuracy"] >= 0.875
    assert output.latest().name == "ep2-ba938-a1"

    model = torch_models.build("mnist_cnn", 10, (1, 28, 28)).eval()
    model.load_state_dict(load_file(output.path / "model.safetensors"), strict=True)
    images, labels = idx.fashion("t10k")
    with torch.no_grad():
        scores = torch.cat([model(piece) for piece in one_step.as_floats(images).split(100)])
    best, second = scores.topk(2).values.T
    ties = (best - second < 1e-4).sum().item()
    correct = (scores.argmax(1).numpy() == labels).sum()
    assert abs(correct - round(summary["eval/accuracy"] * 10_000)) <= ties

    events = EventAccumulator(str(output.path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("eval/accuracy")] == [469, 938]


@pytest.mark.sanitized
def test_what_a_run_writes(run):
    result = run.train()
    assert result.stdout == ""
    saved = ["model.safetensors", "optimizer.safetensors", "state.json"]
    assert files_below(run.output.path) == [
        "attempts/1",
        *(f"checkpoints/{name}/{file}" for name in ("ep1-ba3-a1", "ep2-ba6-a1") for file in saved),
        "checkpoints/latest.json",
        "config.ini",
        "heartbeat.json",
        "logs/a000001-000000.log",
        "metrics/a000001-000000.jsonl",
        "model.safetensors",
        "summary.json",
        "tensorboard/events.out.tfevents.a000001-000000",
    ]
    summary = run.output.summary()
    assert summary["status"] == "finished"
    assert (summary["steps"], summary["samples"]) == (STEPS, 2 * TRAIN_SAMPLES)
    assert (summary["backend"], summary["ranks"]) == ("cpu", 1)
    assert summary["best/eval/loss"] == min(run.output.metric("eval/loss").values())
    assert summary["best/eval/accuracy"] == max(run.output.metric("eval/accuracy").values())
    evaluated = "eval/loss", "eval/perplexity", "eval/top5_accuracy"
    for name in "train/loss", "train/accuracy", "train/lr", *evaluated:
        assert summary[name] == run.output.metric(name)[STEPS]
    for name in "seconds", "step_ms_median", "checkpoint/stall_ms_mean", "checkpoint/store_ms_mean":
        assert summary[name] > 0
    assert run.output.metric("epoch") == {1: 0, 2: 0, 3: 0, 4: 1, 5: 1, 6: 1}


@pytest.mark.sanitized
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_resnet18_trains_in_microbatches(run, backend):
    settings = {"model.plugin": "resnet18", "run.backend": backend, "run.microbatch": 2}
    short = {"run.batch_size": 3, "run.duration": "1ba", "eval.batches": 1}
    run.train(settings | short | {"optimizer.clip_norm": 1, "train.channels": 3})
    assert load_file(run.output.path / "model.safetensors")["bn1.num_batches_tracked"] == 2


@pytest.mark.parametrize(
    ("settings", "steps", "samples"),
    [
        ({"run.duration": "4ba"}, 4, 57),
        ({"run.duration": "1.5ep"}, 5, 73),
        ({"run.duration": "41sp"}, 3, 41),
        ({"run.duration": "42sp"}, 4, 57),
        ({"train.drop_last": "true"}, 4, 64),
        ({"train.batches": 1}, 2, 32),
        ({"run.batch_size": 1000}, 2, 82),
    ],
    ids=str,
)
def test_durations(run, settings, steps, samples):
    run.train(settings)
    summary = run.output.summary()
    assert (summary["steps"], summary["samples"]) == (steps, samples)
    assert max(run.output.metric("eval/loss")) == steps


def test_a_smaller_last_batch_is_weighed_by_its_own_size(run):
    """With nothing learnt, an epoch's weighted losses add up to the loss over all its samples."""
    still = {"model.plugin": "mlp", "optimizer.lr": 0, "eval.split": "train"}
    run.train(still)
    losses = run.output.metric("train/loss")
    for first in 1, 4:
        total = 16 * losses[first] + 16 * losses[first + 1] + 9 * losses[first + 2]
        assert total / 41 == pytest.approx(run.output.summary()["eval/loss"], rel=1e-6)
    assert losses[1] != losses[4]


def keys(run, *arguments, **settings):
    result = run.command("data", "--keys", *arguments, settings=settings)
    return [int(line) for line in result.stdout.splitlines()]


def test_the_order_depends_on_seed_and_epoch_alone(run):
    first = keys(run)
    assert sorted(first) == list(range(TRAIN_SAMPLES))
    assert first == keys(run, **{"run.threads": 5, "run.batch_size": 7})
    others = [keys(run, "--epoch", 1), keys(run, **{"run.seed": 1}), sorted(first)]
    assert all(sorted(other) == sorted(first) and other != first for other in others)
    assert keys(run, "--split", "eval") == list(range(EVAL_SAMPLES))


def test_equal_runs_give_equal_bytes_and_seeds_differ(run):
    noisy = {"train.transforms": "noise"}
    first = run.named("first", noisy).model_bytes()
    assert run.named("second", noisy | EACH_STEP | {"eval.every": "1ba"}).model_bytes() == first
    assert run.named("third", noisy | {"run.seed": 7}).model_bytes() != first


def test_when_metrics_and_evaluations_come(run):
    run.train({"run.batch_size": 4, "run.log_every": "5ba", "eval.every": "0.5ep"})
    assert list(run.output.metric("train/loss")) == [1, 5, 10, 11, 12, 15, 20, 22]
    assert list(run.output.metric("eval/loss")) == [6, 11, 17, 22]


def test_evaluation_does_not_depend_on_its_batch_size(run):
    run.train()
    summary = run.output.summary()
    for size in 1, 7, 100:
        metrics = json.loads(run.command("eval", settings={"eval.batch_size": size}).stdout)
        assert metrics["eval/samples"] == EVAL_SAMPLES
        assert metrics["eval/accuracy"] == summary["eval/accuracy"]
        assert metrics["eval/loss"] == pytest.approx(summary["eval/loss"], rel=1e-6)


def test_a_missed_target_exits_21_again_and_again(run):
    assert "under target_accuracy" in run.train({"run.target_accuracy": 0.99}, status=21).stderr
    assert run.output.summary()["status"] == "below_target"
    assert "already finished" in run.train({"run.target_accuracy": 0.99}, status=21).stderr
    reached = run.output.summary()["best/eval/accuracy"]
    run.named("modest", {"run.target_accuracy": reached})
    run.named("modest", {"run.target_accuracy": 0.99}, status=21)
    run.train({"run.target_accuracy": reached})


def test_a_failing_logger_is_dropped_and_the_run_goes_on(run):
    result = run.train({"run.loggers": "failing, jsonl"})
    assert result.stderr.count("the logger failing is dropped: the tracker is down") == 1
    assert len(run.output.metric("train/loss")) == STEPS


def test_a_closed_standard_error_does_not_end_the_run(run):
    process = run.start()
    process.stderr.close()
    assert process.wait(60) == 0
    process.stdout.close()
    assert run.output.summary()["steps"] == STEPS
