"""Retention, damage, divergence, a full disk, and two starts at once."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.host import BINARY, checkpoint_step, wait_until, warnings_in
from support.small_run import (
    EACH_STEP,
    KEEP_EACH_STEP,
    LARGE_MODEL,
    QUICK_TO_START,
    faulty,
    files_below,
    flip_byte,
)


def steps_kept(output):
    return [checkpoint_step(name) for name in output.checkpoints()]


def test_retention_follows_the_store_and_spares_what_is_not_ours(run):
    settings = EACH_STEP | {"checkpoint.keep": 2}
    run.train(settings | {"run.stop_after": "3ba"}, status=75)
    assert run.output.checkpoints() == ["ep0-ba2-a1", "ep1-ba3-a1"]
    foreign = [
        "notes.txt",
        "ep0-ba2-a1/notes.txt",
        "ep0-ba1-a1-copy/state.json",
        "ep00-ba1-a1/state.json",
    ]
    for name in foreign:
        run.host.write(f"runs/run/checkpoints/{name}", "mine")
    run.train(settings)
    left = files_below(run.output.path / "checkpoints")
    assert set(foreign) < set(left)
    assert {name.split("/")[0] for name in set(left) - set(foreign)} == {
        "ep1-ba5-a2",
        "ep2-ba6-a2",
        "latest.json",
    }


@pytest.mark.parametrize(("metric", "pick"), [("eval/loss", min), ("eval/accuracy", max)])
def test_the_best_is_kept_besides_across_a_restart(run, metric, pick):
    settings = {
        "model.plugin": "mlp",
        "eval.every": "1ba",
        "checkpoint.keep": 1,
        "checkpoint.best": metric,
    }
    run.train(settings | {"run.stop_after": "3ba"}, status=75)
    standstill = {"optimizer.lr": 0, "checkpoint.accept_changes": "true"}
    run.train(settings | standstill)
    scores = run.output.metric(metric)
    best = pick(scores, key=scores.get)
    assert best <= 3
    assert steps_kept(run.output) == [best, 6]
    assert checkpoint_step(run.output.json("checkpoints/latest.json")["best"]) == best
    result = run.command("eval", "--checkpoint", "best", settings=settings)
    assert json.loads(result.stdout)[metric] == scores[best]


def test_checkpoints_by_time(run):
    run.train(
        {"checkpoint.every": "9ep, 0.001ms", "checkpoint.async": "no", "checkpoint.keep": "all"}
    )
    assert steps_kept(run.output) == [1, 2, 3, 4, 5, 6]


def truncate(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.sanitized
@pytest.mark.parametrize("harm", [flip_byte, truncate, Path.unlink])
@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.safetensors", "state.json"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, file, harm):
    run.train(EACH_STEP | {"run.stop_after": "4ba"}, status=75)
    harm(run.output.latest() / file)
    message = run.train(EACH_STEP).stderr
    assert f"warning: ./runs/run/checkpoints/ep1-ba4-a1/{file}" in message
    assert "falling back to the checkpoint ep1-ba3-a1" in message
    assert run.output.checkpoints() == ["ep1-ba4-a2", "ep1-ba5-a2", "ep2-ba6-a2"]
    assert run.output.model_bytes() == run.named("whole").model_bytes()


def test_with_no_whole_checkpoint_left_the_run_fails_and_keeps_them(run):
    run.train(EACH_STEP | {"run.stop_after": "2ba"}, status=75)
    for path in run.output.path.glob("checkpoints/*/model.safetensors"):
        flip_byte(path)
    before = files_below(run.output.path)
    assert "every checkpoint is damaged" in run.train(status=1).stderr
    assert files_below(run.output.path) == before


@pytest.mark.parametrize("text", [None, "", "{", '{"checkpoint": "../../x"}'])
@pytest.mark.parametrize("file", ["checkpoints/latest.json", "attempts/1"])
def test_a_lost_pointer_or_claim_loses_no_work(run, file, text):
    run.train(EACH_STEP | {"run.stop_after": "4ba"}, status=75)
    (run.output.path / file).unlink()
    if text is not None:
        (run.output.path / file).write_text(text)
    assert "lr was 0.05" in run.train({"optimizer.lr": 1}, status=2).stderr
    assert "resuming from ep1-ba4-a1" in run.train().stderr
    assert list(run.output.metric("train/loss")) == [1, 2, 3, 4, 5, 6]


def test_a_finished_run_without_its_claims_still_refuses_another(run):
    run.train()
    shutil.rmtree(run.output.path / "attempts")
    assert "lr was 0.05" in run.train({"optimizer.lr": 1}, status=2).stderr
    assert "already finished" in run.train().stderr


def test_a_later_format_is_not_taken_for_damage(run):
    run.train({"run.stop_after": "4ba"}, status=75)
    pointer = run.output.json("checkpoints/latest.json") | {"format": 2}
    run.host.write("runs/run/checkpoints/latest.json", json.dumps(pointer))
    assert "upgrade trainhost" in run.train(status=1).stderr


@pytest.mark.sanitized
@pytest.mark.parametrize("every", ["1ba", "2ba"])
@pytest.mark.parametrize("rate", [1e15, 1e39], ids=["loss", "weights"])
def test_divergence_exits_1_and_keeps_the_last_finite_state(run, rate, every):
    mlp = {"model.plugin": "mlp", "checkpoint.every": every}
    run.train(mlp | {"run.stop_after": "2ba"}, status=75)
    wild = {"optimizer.lr": rate, "checkpoint.accept_changes": "true", "checkpoint.keep": 1}
    message = run.train(mlp | wild, status=1).stderr
    assert "diverged" in message
    assert f"the last stored step is {checkpoint_step(run.output.latest().name)}" in message
    for file in "model.safetensors", "optimizer.safetensors":
        assert all(np.isfinite(t).all() for t in load_file(run.output.latest() / file).values())
    assert not (run.output.path / "summary.json").exists()
    assert not (run.output.path / "model.safetensors").exists()


def test_a_full_disk_is_named_and_damages_nothing(run):
    """A real one: a tmpfs with room for one checkpoint and a half, in a mount namespace."""
    settings = LARGE_MODEL | EACH_STEP
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    script = """mount -t tmpfs -o size=30m none disk || exit 99
        "$@" --set run.output=disk; status=$?; cp -a disk runs; exit $status"""
    (run.folder / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    result = subprocess.run(
        [*command, BINARY, "-c", "run.ini", *flags],
        cwd=run.folder,
        env=run.host.env,
        capture_output=True,
        text=True,
    )
    if result.returncode == 99 or result.stderr.startswith("unshare:"):
        pytest.skip(f"cannot mount a small file system here: {result.stderr}")
    assert result.returncode == 1
    assert "the disk is full" in result.stderr
    assert "the last stored step is 1" in result.stderr
    assert len(files_below(run.output.path / "checkpoints")) == 4
    assert not warnings_in(run.train(settings).stderr)
    assert run.output.model_bytes() == run.named("whole", settings).model_bytes()


@pytest.mark.parametrize("file", ["checkpoints/ep2-ba6-a1/model", "model", "summary"])
def test_a_failing_last_write_is_not_exit_0(run, file):
    run.train(faulty("outage", 1, f"put runs/run/{file}") | {"store.faulty.retries": 1}, status=75)
    assert not (run.output.path / "summary.json").exists()
    run.train()
    assert run.output.model_bytes() == run.named("whole").model_bytes()
    assert steps_kept(run.output) == [3, 6]


def is_paused(process):
    if process.poll() is not None:
        return True
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


@pytest.mark.parametrize("newer_stops", ["1ba", "9ep"])
def test_an_older_start_gives_way_whatever_it_was_doing(run, newer_stops):
    """It is frozen at its Nth call of the store while a newer one runs, for every N."""
    settings = EACH_STEP | QUICK_TO_START
    settings |= {
        "run.duration": "4ba",
        "run.loggers": "",
        "checkpoint.keep": 1,
    }
    expected = run.named("whole", settings).model_bytes()
    superseded = 0
    for call in range(1, 200):
        older = run.start(settings | faulty("pause", call))
        wait_until(lambda: is_paused(older))  # noqa: B023
        if older.poll() is not None:
            break
        (run.output.path / "heartbeat.json").unlink(missing_ok=True)  # spares waiting it out
        newer = run.train(settings | {"run.stop_after": newer_stops}, status=None)
        assert newer.returncode in (0, 75), newer.stderr
        os.kill(older.pid, signal.SIGCONT)
        message = older.communicate(timeout=60)[1]
        assert older.returncode in (0, 1), message
        if older.returncode == 1:
            assert "has taken this run over" in message
            superseded += 1
        assert not warnings_in(run.command("eval", settings=settings).stderr), message
        assert not warnings_in(run.train(settings).stderr), message
        assert run.output.model_bytes() == expected
        shutil.rmtree(run.output.path)
    older.communicate()
    assert superseded > 30


def test_a_start_that_only_seemed_dead_gives_way_even_without_a_checkpoint(run):
    settings = {"run.duration": "1000000ep", "checkpoint.every": "never", "run.loggers": ""}
    older = run.start(settings)
    wait_until((run.output.path / "config.ini").exists)
    older.send_signal(signal.SIGSTOP)
    said = run.train(settings | {"run.stop_after": "1ba"}, status=75).stderr
    assert "looking for up to 13 s whether it still is" in said
    assert "it is running" not in said
    older.send_signal(signal.SIGCONT)
    assert "a newer start (attempt 2) has taken this run over" in older.communicate(timeout=60)[1]
    assert older.returncode == 1


def test_eval_finds_its_weights(run):
    def loss(*arguments, **options):
        return json.loads(run.command("eval", *arguments, **options).stdout)["eval/loss"]

    assert "train first" in run.command("eval", status=1).stderr
    run.train(KEEP_EACH_STEP | {"eval.every": "1ba"})
    losses = run.output.metric("eval/loss")
    second = run.output.path / "checkpoints/ep0-ba2-a1"
    assert loss() == loss("--checkpoint", "latest") == losses[6]
    assert loss("--checkpoint", run.output.path / "checkpoints/latest.json") == losses[6]
    assert loss("--checkpoint", second) == losses[2]
    assert loss("--checkpoint", second / "model.safetensors") == losses[2]
    elsewhere = {"run.name": "other", "model.weights": second / "model.safetensors"}
    assert loss(settings=elsewhere | {"train.source": "gone"}) == losses[2]
    assert "no best checkpoint" in run.command("eval", "--checkpoint", "best", status=2).stderr
