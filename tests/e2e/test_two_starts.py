"""A second start leaves a live run alone, and a start leaves a folder that is not its own."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from support.host import wait_until
from support.small_run import EACH_STEP, faulty, files_below

pytestmark = pytest.mark.sanitized

ENDLESS = {"model.plugin": "mlp", "model.hidden": 4, "run.duration": "1000000ep", "run.threads": 1}
ENDLESS |= {"checkpoint.every": "never", "run.loggers": "", "eval.every": "1000000ep"}
ONE_STEP = ENDLESS | {"run.stop_after": "1ba"}


def heartbeat(run):
    path = run.output.path / "heartbeat.json"
    return json.loads(path.read_text()) if path.exists() else {"step": 0}


def read_until(process, text):
    said = ""
    while text not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return said


def test_a_second_start_waits_for_a_live_one_and_loses_none_of_its_steps(run):
    first = run.start(ENDLESS)
    wait_until((run.output.path / "config.ini").exists)
    second = run.start(ONE_STEP)
    read_until(second, "it is running; waiting up to 3 minutes")
    beat = heartbeat(run)
    assert (beat["state"], beat["attempt"], beat["steps"]) == ("running", 1, 3_000_000)
    assert beat["host"]
    assert min(beat["step"], beat["samples_per_second"], beat["time"]) > 0
    assert files_below(run.output.path / "attempts") == ["1"]

    first.terminate()
    assert first.wait() == 75
    assert second.wait(60) == 75
    earlier, later = (int(name.split("-")[1][2:]) for name in run.output.checkpoints())
    assert later == earlier + 1 > beat["step"]
    assert (heartbeat(run)["state"], heartbeat(run)["attempt"]) == ("stopped", 2)


def test_a_run_that_died_on_this_machine_restarts_at_once(run):
    first = run.start(ENDLESS)
    wait_until((run.output.path / "config.ini").exists)
    first.kill()  # and it stays a zombie
    wait_until(lambda: ") Z" in Path(f"/proc/{first.pid}/stat").read_text())
    assert heartbeat(run)["state"] == "running"
    assert "was running" not in run.train(ONE_STEP, status=75).stderr


def test_a_run_that_is_stuck_falls_silent_and_is_taken_over(run):
    stuck = ENDLESS | EACH_STEP | {"run.rank_timeout": "1s"} | faulty("hang", 2, "state.json")
    first = run.start(stuck)
    read_until(first, "injected")
    said = run.train(ONE_STEP, status=75).stderr
    assert "resuming from ep0-ba1-a1" in said
    assert first.poll() is None


@pytest.mark.parametrize(
    ("every", "look"), [("never", 2), *(("1ba", look) for look in range(2, 10))]
)
def test_a_start_whose_folder_was_deleted_leaves_the_next_run_alone(run, every, look):
    """Both are attempt 1. The old one is frozen as it is about to look at its claim."""
    settings = {"model.plugin": "mlp", "checkpoint.async": "false", "checkpoint.keep": 1}
    stop = faulty("pause", look, "stat runs/run/attempts/1")
    old = run.start(settings | stop | {"checkpoint.every": every, "run.seed": 1})
    read_until(old, "injected")
    shutil.rmtree(run.output.path)
    run.train(settings | EACH_STEP)
    before = {name: (run.output.path / name).read_bytes() for name in files_below(run.output.path)}
    old.send_signal(signal.SIGCONT)
    assert "has been deleted and taken by another run" in old.communicate(timeout=60)[1]
    assert old.returncode == 1
    assert before == {
        name: (run.output.path / name).read_bytes() for name in files_below(run.output.path)
    }
