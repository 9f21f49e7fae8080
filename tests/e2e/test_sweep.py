"""trainhost sweep, alone and beside another."""

import json
import os
import signal
import threading

import pytest
from support.host import wait_until
from support.s3_server import S3Server
from support.small_run import EACH_STEP, STEPS

TINY = {"model.plugin": "mlp", "model.hidden": 4, "run.threads": 1, "run.loggers": "jsonl"}
SEEDS = [f"run.seed={seed}" for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def server():
    with S3Server() as running:
        yield running


def sweep(run, *words, settings=None, **options):
    return run.command("sweep", *words, settings=TINY | (settings or {}), **options)


@pytest.mark.sanitized
def test_each_combination_is_the_run_that_set_gives_and_the_same_command_resumes(run):
    axes = ["optimizer.lr=0.1,0.01", "model.hidden=4,[4, 4]"]
    said = sweep(run, *axes, settings={"run.stop_after": "4ba"}, status=75)
    assert "4 of 4 runs are not finished" in said.stderr
    rows = json.loads(sweep(run, *reversed(axes), "--json").stdout)
    assert [row["status"] for row in rows] == 4 * ["finished"]
    assert rows[1]["name"] == "model.hidden=4,optimizer.lr=0.01"
    assert rows[2]["settings"] == {"model.hidden": "[4, 4]", "optimizer.lr": "0.1"}
    swept = run.host.output(f"run/{rows[2]['name']}")
    assert swept.model_bytes() == run.named("alone", TINY | rows[2]["settings"]).model_bytes()
    assert sweep(run, *axes).stderr.count("already finished") == 4
    assert sorted(path.name for path in swept.path.glob("attempts/*")) == ["1", "2"]


def test_a_run_that_fails_holds_up_no_other(run):
    words = "optimizer.lr=1e30,0.1", "optimizer.weight_decay=1e-4"
    rows = sweep(run, *words, status=1).stdout.splitlines()[1:]
    assert [row.split()[1] for row in rows] == ["failed", "finished"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "name what to vary"),
        (["lr=1,2"], "write section.key=A,B"),
        (["optimizer.lr=0.1,", "0.2"], "with no spaces"),
        (["optimizer.lr="], "has no values"),
        (["optimizer.lr=0.1,0.1"], "comes twice"),
        (["run.seed=1", "RUN.SEED=2"], "is given twice"),
        (["run.name=a,b"], "with --set"),
        (["run.seed=1,2", "optimizer.lr=0.1,fast"], "fast"),
        (["optimizer.momentun=0,1"], 'did you mean "momentum"'),
        ([f"run.key{n}=1,2" for n in range(64)], "may have 10,000 combinations"),
    ],
)
def test_a_slip_is_refused_before_anything_trains(run, words, said):
    assert said in sweep(run, *words, status=2).stderr
    assert not (run.folder / "runs").exists()


class Pair:
    """Two sweeps of three seeds in a bucket."""

    def __init__(self, run, server, proxy):
        self.host, self.server, self.url = run.host, server, server.fresh_url()
        self.settings = TINY | server.settings_through(proxy) | {"run.output": self.url}

    def start(self, settings=None):
        words = "sweep", "-c", "run.ini", "run.seed=1,2,3"
        settings = self.settings | (settings or {})
        return self.host.start(
            *words, settings=settings, env=self.server.env, start_new_session=True
        )

    def names(self, name, folder):
        return self.server.names(f"{self.url}/run/{name}/{folder}")

    def assert_each_step_was_trained_once(self, unsaved=None):
        """But for one that the first run had not stored when it was killed."""
        for name in SEEDS:
            files = (f"{self.url}/run/{name}/metrics/{n}" for n in self.names(name, "metrics"))
            rows = map(json.loads, b"".join(map(self.server.read, files)).splitlines())
            steps = [row["step"] for row in rows if "train/loss" in row]
            if name == SEEDS[0] and steps.count(unsaved) == 2:
                steps.remove(unsaved)
            assert steps == list(range(1, STEPS + 1))


def finish(process):
    out, said = process.communicate(timeout=120)
    assert (process.returncode, out.count("finished")) == (0, 3), said
    return said


def test_of_two_sweeps_that_claim_a_run_at_once_one_gives_way(run, server, proxy):
    both = threading.Barrier(2)

    def meet(request, forward):
        both.wait(60)
        return forward(request)

    proxy.rule(meet, "PUT", "seed=1/attempts/1", times=2)
    pair = Pair(run, server, proxy)
    said = "".join(map(finish, [pair.start(), pair.start()]))
    assert "seed=1: another start was faster" in said
    assert [pair.names(name, "attempts") for name in SEEDS] == 3 * [["1"]]
    pair.assert_each_step_was_trained_once()


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["the sweep", "its run too"])
def test_a_sweep_comes_back_to_the_run_of_one_that_is_killed(run, server, proxy, kill):
    killed = threading.Event()

    def hold(request, forward):
        killed.wait(120)
        return forward(request)

    held = proxy.rule(hold, "PUT", "seed=1/checkpoints/ep0-ba2-a1/model")
    pair = Pair(run, server, proxy)
    first = pair.start(EACH_STEP)
    wait_until(lambda: held.hits)
    second = pair.start()
    while "waiting for 1 run" not in (line := second.stderr.readline()):
        assert line
    assert [pair.names(name, "attempts") for name in SEEDS] == 3 * [["1"]]
    kill(first.pid, signal.SIGKILL)
    first.wait()
    killed.set()
    assert "resuming from" in finish(second)
    assert [pair.names(name, "attempts") for name in SEEDS] == [["1", "2"], ["1"], ["1"]]
    pair.assert_each_step_was_trained_once(unsaved=2 if kill is os.killpg else None)


def test_a_signal_saves_the_run_under_way_and_starts_no_other(run):
    settings = TINY | {"run.duration": "1000000ep", "run.loggers": "console"}
    process = run.host.start("sweep", "-c", "run.ini", "run.seed=1,2", settings=settings)
    while "train:" not in (line := process.stderr.readline()):
        assert line
    process.terminate()
    assert "the sweep is stopped by SIGTERM" in process.communicate(timeout=60)[1]
    assert process.returncode == 75
    assert [path.name for path in run.output.path.iterdir()] == SEEDS[:1]
    assert run.host.output(f"run/{SEEDS[0]}").latest().exists()
