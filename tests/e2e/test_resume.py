"""However a run is interrupted, the same command ends in the same bytes."""

import json
import random
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from safetensors.numpy import load_file
from support import idx
from support.host import checkpoint_step, wait_until, warnings_in
from support.small_run import (
    CONFIG,
    EACH_STEP,
    KEEP_EACH_STEP,
    LARGE_MODEL,
    QUICK_TO_START,
    STEPS,
    faulty,
    files_below,
)

# Momentum, batch norm, augmentation, microbatches, and a schedule that has state.
RICH = {
    "train.transforms": "noise",
    "run.microbatch": 6,
    "schedule.plugin": "halving",
    "schedule.period": "1.2ep",
    "eval.every": "2ba",
}


def stored_step(output):
    pointer = output.path / "checkpoints/latest.json"
    return checkpoint_step(output.latest().name) if pointer.exists() else 0


@pytest.mark.sanitized
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_stop_after_any_step_changes_nothing(run, optimizer):
    if optimizer == "adam":
        config = (run.folder / "run.ini").read_text()
        run.host.write("run.ini", config.replace("sgd", "adam").replace("momentum = 0.9", ""))
    whole = run.named("whole", RICH)
    assert whole.metric("train/lr")[STEPS] == 0.05 / 8
    for k in range(1, STEPS):
        run.named(f"k{k}", RICH | {"run.stop_after": f"{k}ba"}, status=75)
        assert stored_step(run.host.output(f"k{k}")) == k
        pieces = run.named(f"k{k}", RICH)
        assert pieces.model_bytes() == whole.model_bytes()
        for name in "train/loss", "eval/loss":
            assert pieces.metric(name) == whole.metric(name)
        assert pieces.summary()["best/eval/loss"] == whole.summary()["best/eval/loss"]


def test_kills_at_random_moments_and_in_mid_write(run):
    """It resumes from ten steps at least; every other kill waits for a file being written."""
    settings = LARGE_MODEL | {
        "run.duration": "40ep",
        "checkpoint.keep": 1,
        "checkpoint.every": "1ba",
    }
    expected = run.named("whole", settings | {"checkpoint.every": "never"}).model_bytes()
    chance = random.Random(0)
    checkpoints = run.output.path / "checkpoints"
    resumed_from, mid_write = set(), 0
    for attempt in range(1, 60):
        before = stored_step(run.output)
        process = run.start(settings | {"checkpoint.async": "false"})
        wait_until(lambda: stored_step(run.output) > before)  # noqa: B023
        in_writing = f"*-a{attempt}/.*.unfinished"
        if attempt % 2:
            time.sleep(chance.uniform(0, 0.05))
        else:
            wait_until(lambda: any(checkpoints.glob(in_writing)))  # noqa: B023
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        mid_write += any(checkpoints.glob(in_writing))
        resumed_from.add(stored_step(run.output))
        if len(resumed_from) >= 10 and mid_write >= 3:
            break
    assert len(resumed_from) >= 10
    assert mid_write >= 3
    run.train(settings)
    assert run.output.model_bytes() == expected
    assert list(run.output.metric("train/loss")) == list(range(1, 121))
    assert len(files_below(checkpoints)) == 4
    assert len(list(checkpoints.iterdir())) == 2


@pytest.mark.parametrize("fault", ["kill", "fail", "retry", "lost_reply"])
def test_a_fault_at_each_call_of_the_store(run, fault):
    """A start that resumes, saves twice, prunes and finishes; its Nth call fails, for every N."""
    settings = EACH_STEP | QUICK_TO_START
    settings |= {
        "run.duration": "3ba",
        "run.loggers": "jsonl",
        "checkpoint.keep": 1,
    }
    whole = run.named("whole", settings)
    stopped = run.named("stopped", settings | {"run.stop_after": "1ba"}, status=75)
    for call in range(1, 200):
        shutil.copytree(stopped.path, run.output.path)
        result = run.train(settings | faulty(fault, call), status=None)
        if "injected at" not in result.stderr:
            break
        allowed = {"kill": {-signal.SIGKILL}, "fail": {0, 1}}.get(fault, {0})
        assert result.returncode in allowed, result.stderr
        assert stored_step(run.output) >= 1
        if result.returncode != 0:
            assert not warnings_in(run.train(settings).stderr)
        assert run.output.model_bytes() == whole.model_bytes(), result.stderr
        assert run.output.metric("train/loss") == whole.metric("train/loss"), result.stderr
        assert run.output.summary()["steps"] == stored_step(run.output) == 3
        shutil.rmtree(run.output.path)
    assert 40 < call < 199


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1", "SIGHUP"])
def test_a_signal_saves_and_exits_75(run, name):
    settings = {"run.duration": "150ep", "checkpoint.every": "1000ep", "model.plugin": "mlp"}
    # The pipe holds far less than the run prints, so the run cannot end before the signal.
    process = run.start(settings, pipesize=4096)
    while "step 5/" not in (line := process.stderr.readline()):
        assert line
    # No handler may interrupt oneDNN, which does not survive that.
    handled = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    assert not int(handled, 16) >> (getattr(signal, name) - 1) & 1
    process.send_signal(getattr(signal, name))
    message = process.stderr.read()
    process.communicate()
    assert process.returncode == 75, message
    step = stored_step(run.output)
    assert step == max(run.output.metric("train/loss")) >= 5
    assert f"stopped by {name}; the last stored step is {step}" in message
    assert not (run.output.path / "summary.json").exists()
    run.train(settings)
    whole = run.named("whole", settings)
    assert run.output.model_bytes() == whole.model_bytes()
    assert run.output.metric("eval/loss") == whole.metric("eval/loss")


def test_an_evaluation_that_a_signal_cuts_short_is_made_again(run):
    idx.write_fashion(run.folder / "data", 41, 10_000)
    settings = {"run.duration": "1ep", "eval.batch_size": 1}
    process = run.start(settings)
    while "step 3/" not in (line := process.stderr.readline()):
        assert line
    process.terminate()
    process.communicate()
    assert process.returncode == 75
    assert stored_step(run.output) == 3
    assert run.output.metric("eval/loss") == {}
    run.train(settings | {"eval.batch_size": 100})
    assert run.output.summary()["eval/samples"] == 10_000


def test_stop_after_counts_time_from_each_start(run):
    for step in 1, 2:
        assert "stopped by stop_after" in run.train({"run.stop_after": "1ms"}, status=75).stderr
        assert stored_step(run.output) == step


def test_a_finished_run_is_left_alone_and_a_longer_one_goes_on(run):
    constant = {"schedule.plugin": "constant"}
    run.train(constant)
    written = {path: path.stat().st_mtime_ns for path in run.output.path.rglob("*")}
    assert "already finished" in run.train(constant).stderr
    assert written == {path: path.stat().st_mtime_ns for path in run.output.path.rglob("*")}

    longer = constant | {"run.duration": "4ep"}
    run.train(longer | {"run.stop_after": "1ba"}, status=75)
    assert not (run.output.path / "summary.json").exists()
    assert "past the duration" in run.train(constant, status=2).stderr
    run.train(longer)
    assert run.output.model_bytes() == run.named("whole", longer).model_bytes()
    assert "has finished a longer duration" in run.train(constant, status=2).stderr


@pytest.mark.parametrize("first", [{}, {"run.stop_after": "2ba"}], ids=["finished", "stopped"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model.plugin": "mlp"}, "[model] plugin was mnist_cnn, and is now mlp"),
        ({"model.classes": 11}, "[model] classes was 10, and is now 11"),
        ({"run.seed": 1}, "[run] seed was 42, and is now 1"),
        ({"run.batch_size": 8}, "[run] batch_size was 16, and is now 8"),
        ({"optimizer.lr": 0.1}, "[optimizer] lr was 0.05, and is now 0.1"),
        ({"optimizer.clip_norm": 1}, "[optimizer] clip_norm was unset, and is now 1"),
        ({"schedule.warmup": "1ep"}, "[schedule] warmup was 2ba, and is now 1ep"),
        ({"train.transforms": "resize(20)"}, "[train] transforms was unset"),
        ({"train.shuffle": "false"}, "[train] shuffle was true, and is now false"),
        ({"eval.batches": 1}, "[eval] batches was unset, and is now 1"),
        ({"train.split": "test"}, "the shard t10k-images-idx3-ubyte differs"),
        ({"checkpoint.resume": "never"}, "resume = never"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_another_run_under_the_same_name_is_refused(run, first, change, named):
    run.train(first, status=75 if first else 0)
    before = files_below(run.output.path)
    message = run.train(change, status=2).stderr
    assert named in message
    assert "another [run] name" in message
    assert files_below(run.output.path) == before


def test_changed_data_is_refused_but_moved_data_is_not(run):
    run.train({"run.stop_after": "2ba"}, status=75)
    shutil.move(run.folder / "data", run.folder / "moved")
    idx.write_fashion(run.folder / "data", 41, 30, start=1)
    assert "the shard train-images-idx3-ubyte differs" in run.train(status=2).stderr
    run.train({"train.source": "moved", "eval.source": "moved", "optimizer.lr": "5e-2"})


def test_accepted_changes_stay_accepted(run):
    run.train({"run.stop_after": "2ba"}, status=75)
    change = {"optimizer.lr": 0.01, "schedule.plugin": "constant"}
    accept = {"checkpoint.accept_changes": "true"}
    run.train(change | accept | {"run.stop_after": "1ba"}, status=75)
    assert "seed" in run.train(change | accept | {"run.seed": 1}, status=2).stderr
    run.train(change)
    assert list(run.output.metric("train/lr").values()) == [0, 0.025, 0.01, 0.01, 0.01, 0.01]


def test_another_optimizer_starts_its_state_afresh(run):
    run.train({"run.stop_after": "2ba"}, status=75)
    config = (run.folder / "run.ini").read_text()
    run.host.write("run.ini", config.replace("sgd", "adam").replace("momentum = 0.9", ""))
    result = run.train({"checkpoint.accept_changes": "true"})
    assert "the optimizer's state starts afresh" in result.stderr
    assert json.loads((run.output.latest() / "state.json").read_text())["optimizer_steps"] == 4


def test_other_threads_are_named_and_the_samples_stay(run):
    run.train({"run.stop_after": "2ba"}, status=75)
    assert "threads was 2 and is 1" in run.train({"run.threads": 1}).stderr
    expected = run.named("whole").metric("train/loss")
    assert run.output.metric("train/loss") == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("pointer", ["checkpoints/latest.json", "checkpoints/ep0-ba2-a1", ""])
def test_going_on_from_another_runs_checkpoint(run, pointer):
    source = run.named("source", KEEP_EACH_STEP | {"run.stop_after": "4ba"}, status=75)
    resume = {"checkpoint.resume": source.path / pointer}
    assert "seed" in run.train(resume | {"run.seed": 1}, status=2).stderr
    run.train(resume | {"run.stop_after": "1ba"}, status=75)
    assert min(run.output.metric("train/loss")) == (3 if "ba2" in pointer else 5)
    shutil.rmtree(source.path)  # the run has its own by now
    run.train(resume)
    assert run.output.model_bytes() == run.named("whole").model_bytes()


def test_a_missing_checkpoint_to_go_on_from_is_no_fresh_start(run):
    message = run.refusal({"checkpoint.resume": "elsewhere/latest.json"}, status=1)
    assert "elsewhere/latest.json: there is no checkpoint there" in message


@pytest.mark.parametrize("every", ["1ba", "1ep"])
def test_a_stop_saves_the_optimizer_even_under_weights_only(run, every):
    settings = {"checkpoint.weights_only": "true", "checkpoint.every": every}
    said = run.train(settings | {"run.stop_after": "2ba"}, status=75).stderr
    assert "the same command resumes" in said
    run.train(settings)
    assert run.output.model_bytes() == run.named("whole").model_bytes()
    assert files_below(run.output.latest()) == ["model.safetensors", "state.json"]
    assert "fc1.weight" in load_file(run.output.latest() / "model.safetensors")
    assert "cannot be resumed" in run.train(settings | {"run.duration": "3ep"}, status=2).stderr


def test_a_run_that_never_resumes_does_not_promise_to(run):
    said = run.train({"checkpoint.resume": "never", "run.stop_after": "1ba"}, status=75).stderr
    assert "the last stored step is 1; it resumes with [checkpoint] resume = auto" in said


def test_a_run_without_checkpoints_cannot_be_made_longer(run):
    run.train({"checkpoint.every": "never"})
    assert not (run.output.path / "checkpoints").exists()
    assert "kept no checkpoint" in run.train({"run.duration": "3ep"}, status=2).stderr
    assert run.output.summary()["steps"] == STEPS


def test_a_run_that_saved_only_to_stop_does_not_end_on_that_checkpoint(run):
    run.train({"checkpoint.every": "never", "run.stop_after": "2ba"}, status=75)
    run.train({"checkpoint.every": "never"})
    assert stored_step(run.output) == STEPS


def test_going_on_without_evaluations_keeps_the_best_and_reports_no_stale_score(run):
    run.train({"checkpoint.best": "eval/loss", "checkpoint.keep": 1})
    best = run.output.json("checkpoints/latest.json")["best"]
    run.host.write("run.ini", CONFIG.partition("[eval]")[0])
    run.train({"run.duration": "4ep", "checkpoint.keep": 1})
    assert run.output.checkpoints() == [best, "ep4-ba12-a2"]
    assert "eval/loss" not in run.output.summary()
    assert run.output.model_bytes() == (run.output.latest() / "model.safetensors").read_bytes()
    assert "ep4-ba12-a2" in run.command("export", "model.onnx").stderr
