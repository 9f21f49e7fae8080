"""How a run of several ranks starts, stops and fails."""

import os
import re
import shutil
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import ranks, sdk, tiny_shards
from support.host import BINARY, checkpoint_step, wait_until
from support.proxy import Proxy
from support.ranks import ENDLESS, command_line, mpirun, supervised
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


RARELY = {"checkpoint.every": "10min"}
XTERM = {"TERM": "xterm"}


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
    assert said.count(number.name) == 1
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


def test_a_rank_that_never_joins_ends_all_after_the_timeout(host, shards):
    words = command_line({"run.rank_timeout": "0.5s"})
    said = mpirun(host, "-n", 1, *words, ":", "-n", 1, "sleep", 300).end(75)
    assert "the ranks have not found each other" in said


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
    job = supervised(host, 2, ENDLESS | RARELY | {"run.rank_timeout": "15s"}).once_it_trains()
    processes = job.ranks()
    os.kill(processes[1], signal.SIGSTOP)
    assert "a rank has not answered for 15 s" in job.end(75)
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


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"optimizer.lr": 0.5},
            "it has [optimizer] lr = 0.5, but rank 0 has [optimizer] lr = 0.05",
        ),
        ({"run.durration": "1ep"}, 'did you mean "duration"?'),
        ({"train.source": "shards/000.tar"}, "[train] has other shards than on another rank"),
        ({"train.source": "others"}, "[train] has other shards than on another rank"),
    ],
)
def test_a_rank_with_another_config_ends_all_with_the_cause(host, shards, settings, cause):
    (host.folder / "others").mkdir()
    for name, content in tiny_shards.make_shards([12, 9, 11], side=32).items():
        (host.folder / "others" / name).write_bytes(content)
    said = mpirun(host, "-n", 1, *command_line(), ":", "-n", 1, *command_line(settings)).end(2)
    assert said.count(cause) == 1
    assert not (host.folder / "runs").exists()


def test_a_rank_with_another_build_of_a_plugin_is_refused(host, shards):
    text = (sdk.TEMPLATES / "model_tiny.c").read_text()
    host.write("run.ini", tiny_shards.CONFIG.replace("mlp\nhidden = 8", "tiny"))
    each = []
    for name in "scores", "logits":
        source = host.write(f"{name}/model_tiny.c", text.replace('"scores"', f'"{name}"'))
        sdk.build_module(source, source.with_suffix(".so"))
        each.append(["-n", 1, "env", f"TRAINHOST_PLUGIN_PATH={source.parent}", *command_line()])
    assert "rank 1 has other tensors than rank 0" in mpirun(host, *each[0], ":", *each[1]).end(2)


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


def test_the_cores_are_shared_and_mpiruns_own_binding_is_undone(host, shards):
    auto = {"run.threads": 0, "run.duration": "1ba"}
    cores = int(re.search(r"(\d+) thread", ranks.train(host, 1, auto).stderr)[1])
    said = ranks.train(host, 2, auto | {"run.name": "two"}).stderr
    assert f"2 ranks of {max(cores // 2, 1)} thread" in said
    said = mpirun(host, "-n", 1, *command_line(auto | {"run.name": "bound"})).end(0)
    assert f"), {cores} thread" in said
    chosen = ("--use-hwthread-cpus", "--bind-to", "hwthread", "-n", 1)
    assert "), 1 thread" in mpirun(host, *chosen, *command_line(auto | {"run.name": "x"})).end(0)


def test_the_console_draws_its_progress_on_the_supervisors_terminal(host, shards):
    screen, terminal = os.openpty()
    settings = {"run.loggers": "console", "run.threads": 1}
    process = host.start("-c", "run.ini", "-n", 2, settings=settings, env=XTERM, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # once nobody has the terminal open
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert process.wait() == 0
    assert b"\x1b[K" in shown


def test_no_signal_handler_can_interrupt_a_rank(host, shards):
    """One that interrupts oneDNN's sgemm may corrupt the heap; a fault ends the rank anyway."""
    job = supervised(host, 2, ENDLESS | RARELY).once_it_trains()
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
    for status in Path(f"/proc/{job.ranks()[1]}/task").glob("*/status"):
        masks = dict(re.findall(r"(SigCgt|SigBlk):\s+(\w+)", status.read_text()))
        open_to = int(masks["SigCgt"], 16) & ~int(masks["SigBlk"], 16)
        handled = {number for number in range(1, 32) if open_to >> (number - 1) & 1}
        assert handled <= faults or "Name:\tsignals" in status.read_text()


def test_other_commands_speak_once_under_a_launcher(host, shards):
    said = mpirun(host, "-n", 2, BINARY, "data", "-c", "run.ini", "--keys").end(0)
    assert list(map(int, said.split())) == tiny_shards.keys(host, {"train.lanes": 2})


def test_the_collective_passes_its_selftest(host):
    mpirun(host, "-n", 3, BINARY, "selftest", "mpi").end(0)


ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
STEP = ALLOCATION | {"SLURM_STEP_NUM_TASKS": "4"}


@pytest.mark.parametrize(
    ("env", "words"), [(ALLOCATION, []), (STEP | {"SLURM_PTY_PORT": "1"}, []), (STEP, ["-n", 1])]
)
def test_a_lone_process_in_an_allocation_is_no_rank(host, shards, env, words):
    result = host.run("-c", "run.ini", *words, env=env | {"LD_DEBUG": "files"})
    assert host.output().summary()["ranks"] == 1
    assert "backend_cpu.so" in result.stderr
    assert "libmpi" not in result.stderr


def test_ranks_that_mpi_does_not_connect_are_refused(host, shards):
    """Else each would train the whole run, and take it over from the others."""
    env = {"PMI_SIZE": "2", "PMI_RANK": "0", "TMPDIR": str(host.folder)} | ranks.ON_THIS_MACHINE
    said = host.run("-c", "run.ini", env=env, status=2).stderr
    assert "started 2 ranks, but mpi connects 1" in said


@pytest.mark.parametrize(
    ("count", "env", "cause"),
    [
        ("0", {}, "-n 0: "),
        ("two", {}, "-n two: "),
        ("2", STEP, "a launcher has started 4 ranks; leave out -n"),
        ("2", {"PATH": "/nowhere"}, "needs mpirun on the PATH"),
    ],
)
def test_ranks_that_cannot_be_started(host, shards, count, env, cause):
    assert cause in ranks.train(host, count, env=env, status=2).stderr
