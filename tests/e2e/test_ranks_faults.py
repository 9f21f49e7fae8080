"""How a run of several ranks stops and fails."""

import os
import re
import shutil
import signal
from contextlib import contextmanager

import pytest
from support import ranks, tiny_shards
from support.host import checkpoint_step, wait_until
from support.proxy import Proxy
from support.ranks import ENDLESS, RARELY, command_line, mpirun, supervised
from support.small_run import EACH_STEP, faulty
from support.web_server import WebServer


@pytest.fixture
def shards(host):
    tiny_shards.write_shards(host, [12, 9, 11])


def stopped_step(said):
    return int(re.search(r"the last stored step is (\d+); the same command resumes", said)[1])


def assert_resumes_exactly(host, step):
    """Both ranks stopped at that very step, or the two runs would differ."""
    assert checkpoint_step(host.output().latest().name) == step
    settings = {"run.duration": f"{step + 3}ba", "run.loggers": "", "checkpoint.every": "10min"}
    assert f"at step {step}\n" in ranks.train(host, 2, settings).stderr
    ranks.train(host, 2, settings | {"run.name": "unbroken"})
    assert host.output().model_bytes() == host.output("unbroken").model_bytes()


@pytest.mark.parametrize(
    ("target", "number"),
    [
        ("supervisor", signal.SIGTERM),
        ("supervisor", signal.SIGINT),
        ("rank 1", signal.SIGTERM),
        ("all", signal.SIGTERM),
    ],
)
def test_a_signal_stops_all_ranks_at_one_step_with_a_checkpoint(host, shards, target, number):
    job = supervised(host, 2, ENDLESS | RARELY).once_it_trains()
    everyone = ranks.descendants(job.process.pid)
    assert {os.getsid(each) for each in everyone} == {os.getsid(0)}  # schedulers go by that
    assert list(host.folder.glob("trainhost-*"))  # a scratch folder that no other run removes
    own = [job.process.pid]
    for process in {"supervisor": own, "rank 1": [job.ranks()[1]], "all": everyone + own}[target]:
        ranks.send(process, number)
    said = job.end(75)
    assert f"stopped by {number.name}" + " at rank 1" * (target == "rank 1") in said
    answer, end = (line for line in said.splitlines() if number.name in line)
    assert answer.endswith("saving, and then stopping")
    assert end.startswith("stopped by")
    assert "mpirun" not in said
    assert not list(host.folder.glob("trainhost-*"))
    if target == "rank 1":
        assert_resumes_exactly(host, stopped_step(said))
    else:
        assert checkpoint_step(host.output().latest().name) == stopped_step(said)


@contextmanager
def last_rank_kept_waiting(host, count, bad_positions=()):
    """Settings under which the last rank's shard for step 5 comes only after a checkpoint."""
    host.write("run.ini", tiny_shards.CONFIG)
    sizes = [16] * 2 * count
    with WebServer() as web, Proxy(web.endpoint) as proxy:
        tiny_shards.serve_shards(web, sizes)
        settings = {
            "run.batch_size": 4 * count,
            "run.log_every": "1ba",
            "train.source": f"{proxy.endpoint}/files/{{000..{len(sizes) - 1:03}}}.tar",
            "train.shard_samples": 16,
            "train.shuffle_window": 16 * count,
            "train.lanes": count,
            "store.http.timeout": "1h",
        }

        def hold(request, forward):
            wait_until((host.output().path / "checkpoints/latest.json").exists, 2 * ranks.LIMIT)
            return forward(request)

        keys = tiny_shards.keys(host, settings)
        pixels = tiny_shards.spoiling(*(keys[position] for position in bad_positions))
        tiny_shards.serve_shards(web, sizes, pixels=pixels)
        proxy.rule(hold, path=f"{keys[-1] // 16:03}.tar", skip=1)  # after rank 0's look at its size
        yield ENDLESS | RARELY | settings


@pytest.mark.parametrize(("count", "signalled"), [(2, 0), (4, 2)])
def test_a_signal_to_one_rank_is_heeded_while_another_waits_for_a_shard(host, count, signalled):
    """From rank 2 to rank 3 the alarm goes through both others."""
    with last_rank_kept_waiting(host, count) as settings:
        job = mpirun(host, "-n", count, *command_line(settings))
        wait_until(lambda: "step 4/" in job.text(), ranks.LIMIT)
        os.kill(job.ranks()[signalled], signal.SIGTERM)
        said = job.end(75)
    place = rf" at rank {signalled} on \S+" if signalled else ""
    assert re.search(f"stopped by SIGTERM{place}; the last", said)
    assert stopped_step(said) == checkpoint_step(host.output().latest().name) == 4


def test_a_failure_ends_all_while_another_rank_waits_for_a_shard(host):
    """Rank 0's first sample of step 5 cannot be decoded."""
    with last_rank_kept_waiting(host, 2, bad_positions=[32]) as settings:
        said = mpirun(host, "-n", 2, *command_line(settings)).end(1)
    assert "max_bad_samples lets 0" in said
    assert checkpoint_step(host.output().latest().name) == 4


def with_launcher(host, script):
    """The environment in which `script` is mpirun."""
    host.write("bin/mpirun", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return {"PATH": f"{host.folder}/bin:{host.env['PATH']}"}


def test_a_signal_that_overtakes_the_leaders_greeting_still_saves(host, shards):
    """The supervisor sleeps through both, and the kernel then hands it SIGTERM first."""
    env = with_launcher(host, f'kill -STOP $PPID; exec {shutil.which("mpirun")} "$@"')
    job = supervised(host, 2, ENDLESS | RARELY, env).once_it_trains()
    job.process.terminate()
    job.process.send_signal(signal.SIGCONT)
    assert stopped_step(job.end(75)) == checkpoint_step(host.output().latest().name)


def test_a_launcher_that_will_not_end_is_killed(host, shards):
    env = with_launcher(host, "trap '' HUP; echo deaf; exec sleep 300")
    job = supervised(host, 2, {"run.rank_timeout": "0.1s"}, env)
    wait_until(lambda: "deaf" in job.text())
    job.process.terminate()
    assert "stopped before training began" in job.end(75)


def test_sigusr1_to_mpirun_stops_without_its_countdown(host, shards):
    job = mpirun(host, "-n", 2, *command_line(ENDLESS | RARELY)).once_it_trains()
    job.process.send_signal(signal.SIGUSR1)
    assert stopped_step(job.end(75)) == checkpoint_step(host.output().latest().name)


def test_sigterm_to_mpirun_leaves_a_whole_checkpoint(host, shards):
    job = mpirun(host, "-n", 2, *command_line(ENDLESS | EACH_STEP)).once_it_trains()
    wait_until((host.output().path / "checkpoints/latest.json").exists)
    processes = job.ranks().values()
    job.process.terminate()
    job.end(None)
    ranks.wait_for_end(processes)
    assert_resumes_exactly(host, checkpoint_step(host.output().latest().name))


def test_a_signal_before_the_first_step_ends_all_at_once(run):
    job = supervised(run.host, 2, faulty("pause", at=1))
    wait_until(
        lambda: "T" in (ranks.process_state(p)[0] for p in job.ranks().values()), ranks.LIMIT
    )
    processes = job.ranks().values()
    job.process.terminate()
    assert "stopped before training began" in job.end(75)
    ranks.wait_for_end(processes)


def test_a_rank_that_dies_ends_all(host, shards):
    job = supervised(host, 3, ENDLESS | RARELY).once_it_trains()
    processes = job.ranks()
    os.kill(processes[2], signal.SIGKILL)
    said = job.end(128 + signal.SIGKILL)
    assert re.search("rank 2 .* signal 9", said)
    ranks.wait_for_end(processes.values())


def test_no_rank_outlives_a_killed_supervisor(host, shards):
    job = supervised(host, 2, ENDLESS | RARELY).once_it_trains()
    processes = ranks.descendants(job.process.pid)
    assert len(processes) == 3
    job.process.kill()
    ranks.wait_for_end(processes)


def test_a_rank_that_hangs_ends_all_after_the_timeout(host, shards):
    settings = {"run.rank_timeout": "15s", "run.loggers": "console, pipe"}
    settings["logger.pipe.command"] = "dd, of=events, bs=4096"
    job = supervised(host, 2, ENDLESS | RARELY | settings).once_it_trains()
    processes = job.ranks()
    os.kill(processes[1], signal.SIGSTOP)
    assert "a rank has not answered for 15 s" in job.end(75)
    assert '"outcome": "stopped"' in (host.folder / "events").read_text()
    ranks.wait_for_end(processes.values())


def test_kill_and_resume_gives_the_same_bytes(run):
    """With batch norm. Rank 0 is killed as it writes, and the later kills land on resumed runs."""
    settings = EACH_STEP | {"train.transforms": "random_flip"}
    for at in (3, 2):
        killing = faulty("kill", at=at, only="optimizer.safetensors")
        ranks.train(run.host, 2, settings | killing, status=128 + signal.SIGKILL)
    assert "resuming from" in ranks.train(run.host, 2, settings).stderr
    ranks.train(run.host, 2, settings | {"run.name": "unbroken"})
    unbroken = run.host.output("unbroken")
    assert run.output.model_bytes() == unbroken.model_bytes()
    ours, theirs = (each.latest() / "optimizer.safetensors" for each in (run.output, unbroken))
    assert ours.read_bytes() == theirs.read_bytes()
    assert run.output.metric("eval/loss") == unbroken.metric("eval/loss")


def test_a_cause_loses_the_secrets_that_only_its_rank_knows(run):
    first = command_line(faulty() | {"store.faulty.token": "another-token"})
    second = command_line(faulty() | {"store.faulty.token": "hunter22", "train.source": "hunter22"})
    said = mpirun(run.host, "-n", 1, *first, ":", "-n", 1, *second).end(None)
    assert re.search(r"error: rank 1 on \S+: \S*\*\*\*", said)
    assert "hunter22" not in said


@pytest.mark.sanitized
def test_damage_that_one_rank_meets_ends_all_with_its_cause_and_a_checkpoint(host):
    tiny_shards.write_shards(host, [32], label=lambda number: 0 if number != 29 else 77)
    (host.folder / "shards/000.tar").rename(host.folder / "shards/001.tar")
    (host.folder / "shards/000.tar").write_bytes(tiny_shards.make_shards([32])["000.tar"])
    settings = {"train.shuffle": "false", "train.shard_samples": 32}
    said = ranks.train(host, 2, settings, status=1).stderr
    assert re.search(r'error: rank 1 on \S+: \S*001.tar: sample "29": its label is 77', said)
    assert said.count("error") == 1
    assert checkpoint_step(host.output().latest().name) == 7


def test_the_exit_status_is_that_of_one_process_and_all_is_said_once(host, shards):
    settings = {"eval.source": "shards", "run.target_accuracy": 1, "optimizer.no_decay": "none"}
    said = ranks.train(host, 3, settings, status=21).stderr
    for words in ("matches no tensor", "3 ranks of 1 thread", "finished", "under target_accuracy"):
        assert said.count(words) == 1
    assert "mpirun" not in said
    assert "already finished" in ranks.train(host, 2, settings, status=21).stderr
    said = ranks.train(host, 2, {"run.name": "wild", "optimizer.lr": 1e30}, status=1).stderr
    assert said.count("has diverged") == 1


def test_the_leaders_store_failing_ends_all(run):
    settings = EACH_STEP | faulty("fail", at=2, only="latest.json")
    assert ranks.train(run.host, 2, settings, status=1).stderr.count("error: ") == 1
