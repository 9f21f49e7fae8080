"""A stop is answered at once and ends in time, and a slow store loses nothing that is kept."""

import os
import select
import signal

import pytest
from support import ranks
from support.host import wait_until
from support.small_run import STEPS, faulty

ENDLESS = {"model.plugin": "mlp", "model.hidden": 4, "run.duration": "1000000ep", "run.threads": 1}
ENDLESS |= {"checkpoint.every": "never", "eval.every": "1000000ep"}
QUIET = ENDLESS | {"run.loggers": ""}


@pytest.mark.sanitized
def test_a_stop_behind_a_hung_store_is_acknowledged_and_has_a_deadline(run):
    settings = QUIET | {"checkpoint.every": "1ba", "checkpoint.async": "false"}
    process = run.start(settings | {"run.stop_timeout": "1s"} | faulty("hang", 2, "state.json"))
    assert any("injected" in line for line in process.stderr)
    process.terminate()
    assert process.stderr.readline() == "SIGTERM: saving, and then stopping\n"
    assert "no progress for 1 s ([run] stop_timeout)" in process.stderr.read()
    assert process.wait() == 75
    assert (
        "resuming from ep0-ba1-a1" in run.train(QUIET | {"run.stop_after": "1ba"}, status=75).stderr
    )


def test_a_slow_upload_that_gets_on_outlasts_that_deadline(run):
    """Its 25 parts take 0.3 s each."""
    settings = QUIET | {"model.hidden": 30000, "run.stop_timeout": "5s", "run.loggers": "console"}
    process = run.start(settings | faulty("slow", 1, "upload_part"))
    assert any("step 1/" in line for line in process.stderr)
    process.terminate()
    assert "stopped by SIGTERM; the last stored step is" in process.communicate()[1]


def test_a_run_saves_and_stops_although_nobody_reads_standard_error(run):
    reader, writer = os.pipe()
    process = run.start(ENDLESS, stderr=writer)
    wait_until(lambda: not select.select([], [writer], [], 0)[1])
    process.terminate()
    assert process.wait(50) == 75
    assert run.output.checkpoints()
    os.close(reader)
    os.close(writer)


def test_a_signal_to_another_rank_gives_the_leader_that_deadline(run):
    settings = QUIET | {"run.stop_timeout": "1s"} | faulty("hang", 1, "put runs/run/checkpoints")
    job = ranks.supervised(run.host, 2, settings | {"run.loggers": "console"}).once_it_trains()
    ranks.send(job.ranks()[1], signal.SIGTERM)
    said = job.end(75)
    assert "SIGTERM at rank 1" in said
    assert "[run] stop_timeout" in said


@pytest.mark.sanitized
def test_keep_all_stores_all_behind_a_slow_store(run):
    settings = {"checkpoint.every": "1ba", "checkpoint.keep": "all"}
    said = run.train(settings | faulty("slow", 1, "state.json")).stderr
    assert len(run.output.checkpoints()) == STEPS
    assert "replaces" not in said
