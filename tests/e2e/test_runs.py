"""Looking at runs and stopping them from afar: runs, status, logs, stop and store cat."""

import json
import shutil
import threading
import time

import pytest
from support.host import ROOT, Host, wait_until
from support.s3_server import S3Server
from support.small_run import EACH_STEP, STEPS, SmallRun

TINY = {"model.plugin": "mlp", "model.hidden": 4, "run.threads": 1}
TINY |= {"optimizer.weight_decay": 1e-4}  # so that a huge rate is sure to diverge
ENDLESS = TINY | {"run.duration": "1000000ep", "run.log_every": "1000000ep"}
ENDLESS |= {"eval.every": "1000000ep", "checkpoint.every": "never"}
ENDLESS |= {"run.loggers": "file", "run.batch_size": 2}
ELSEWHERE = {"process": "another-machine/1/2/3"}


@pytest.fixture(scope="module")
def server():
    with S3Server() as running:
        yield running


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """A folder of runs that have ended in each way, which the tests only read."""
    with Host(tmp_path_factory.mktemp("week")) as host:
        run = SmallRun(host)
        run.named("done", TINY | {"run.stop_after": "4ba"}, status=75)
        run.named("done", TINY)
        run.named("done/inner", TINY | {"run.stop_after": "4ba", "optimizer.lr": 0.01}, status=75)
        run.named("diverged", TINY | {"optimizer.lr": 1e30}, status=1)
        yield host


def ask(host, *words, **options):
    return json.loads(host.run(*words, "--json", **options).stdout)


def copy_run(week, host, name, source="done/inner", /, **beat):
    output = host.output(name)
    shutil.copytree(week.output(source).path, output.path)
    write_beat(output, **beat)
    return output


def write_beat(output, **changes):
    fresh = output.path / "fresh"
    fresh.write_text(json.dumps(output.json("heartbeat.json") | changes))
    fresh.rename(output.path / "heartbeat.json")


@pytest.mark.sanitized
def test_each_run_has_a_row_with_the_settings_that_differ(week):
    rows = ask(week, "runs", "runs")
    assert [(row["name"], row["status"], row["settings"]["optimizer.lr"]) for row in rows] == [
        ("diverged", "failed", "1e+30"),
        ("done", "finished", "0.05"),
        ("done/inner", "stopped", "0.01"),
    ]
    assert set(rows[0]["settings"]) == {"optimizer.lr", "run.stop_after"}
    assert [(row["step"], row["steps"]) for row in rows[1:]] == [(STEPS, STEPS), (4, STEPS)]
    for row in rows[1:]:
        best = max(week.output(row["name"]).metric("eval/accuracy").values())
        assert (row["best_metric"], row["best"]) == ("eval/accuracy", best)

    header, *lines = week.run("runs", "-c", "run.ini").stdout.splitlines()
    assert header.split()[:4] == ["name", "status", "step", "best/eval/accuracy"]
    assert lines[2][header.index("status") :].split()[:2] == ["stopped", "4/6"]
    assert lines[2][header.index("optimizer.lr") :].split()[0] == "0.01"


@pytest.mark.sanitized
def test_status_logs_and_stop_of_runs_that_have_ended(week):
    about = ask(week, "status", "-c", "run.ini", settings={"run.name": "done/inner"})
    assert (about["status"], about["checkpoint"]) == ("stopped", "ep1-ba4-a1")
    assert about["seconds_left"] is None
    assert "error       training has diverged" in week.run("status", "runs/diverged").stdout

    pieces = sorted(week.output("done").path.glob("logs/*"))
    assert len(pieces) == 2
    stored = "".join(piece.read_text() for piece in pieces)
    assert week.run("logs", "runs/done").stdout == stored
    assert week.run("logs", "-f", "runs/done/").stdout == stored
    assert week.run("store", "cat", *pieces).stdout == stored

    assert "is not running" in week.run("stop", "runs/done").stderr
    assert not (week.output("done").path / "stop.json").exists()


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("status", 2, "name a run"),
        ("runs", 2, "name the folder"),
        ("runs nowhere", 1, "nowhere: not found"),
        ("runs data", 0, "holds no run"),
        ("stop runs", 1, "no run has begun there; `trainhost runs` lists"),
        ("logs run.ini", 1, "put -c before it"),
        ("stop -c run.ini --set run.nmae=done", 2, 'did you mean "name"'),
        ("store cat runs", 2, "is a folder"),
    ],
)
def test_slips(week, words, status, said):
    assert said in week.run(*words.split(), status=status).stderr


def test_a_run_that_stopped_early_is_finished(run):
    settings = TINY | {"run.early_stop": 1, "optimizer.lr": 0, "run.duration": "9ep"}
    (row,) = ask(run.host, "sweep", "-c", "run.ini", "run.seed=1", settings=settings)
    assert (row["status"], row["step"], row["best_metric"]) == ("finished", STEPS, "eval/loss")


def test_runs_that_1_0_wrote(week, host):
    shutil.copytree(ROOT / "tests/abi/1.0/stopped", host.output("old").path)
    done = copy_run(week, host, "done", "done/")
    shutil.rmtree(done.path / "inner")
    (done.path / "heartbeat.json").unlink()
    finished, stopped = ask(host, "runs", "runs")
    assert (finished["status"], finished["step"]) == ("finished", STEPS)
    assert (stopped["status"], stopped["step"], stopped["best"]) == ("stopped", 4, 4 / 9)
    assert "checkpoint  ep1-ba4-a1" in host.run("status", "runs/old").stdout
    assert "loggers lack `file`" in host.run("logs", "runs/old").stderr


def test_a_run_on_another_machine_lives_only_while_it_beats(week, host):
    """Two have a clock that is five minutes off, one behind and one ahead."""
    now = int(time.time())
    beats = {"behind": now - 300, "dead": now - 60, "dead-ahead": now + 300, "long-dead": 0}
    for name, written in beats.items():
        copy_run(week, host, name, state="running", time=written, **ELSEWHERE)
    looking = host.start("runs", "runs", "--json")

    def beat_until_it_answers():
        write_beat(host.output("behind"), beat=time.monotonic())
        return looking.poll() is not None

    wait_until(beat_until_it_answers)
    states = [row["status"] for row in json.load(looking.stdout)]
    assert states == ["running", "stopped", "stopped", "stopped"]


def test_stop_logs_and_sweep_wait_out_a_machine_that_has_died(run):
    run.command("sweep", "run.seed=1,2", settings=TINY | {"run.stop_after": "4ba"}, status=75)
    swept, other = (run.host.output(f"run/run.seed={seed}") for seed in (1, 2))
    for output in swept, other:
        write_beat(output, state="running", **ELSEWHERE)
    sweep = run.host.start("sweep", "-c", "run.ini", "run.seed=1", settings=TINY)
    for process in run.host.start("stop", other.path), run.host.start("logs", "-f", other.path):
        assert "gives no sign of life" in process.communicate(timeout=60)[1]
    said = sweep.communicate(timeout=60)[1]
    assert said.index("waiting for 1 run") < said.index("resuming from ep1-ba4-a1")
    assert sweep.returncode == 0


def test_a_run_that_was_killed_is_stopped(run):
    training = run.start(ENDLESS)
    wait_until((run.output.path / "config.ini").exists)
    assert ask(run.host, "status", "runs/run")["status"] == "running"
    training.kill()
    training.wait()
    assert "stopped (it was killed" in run.command("status").stdout


@pytest.mark.sanitized
def test_stored_text_stays_text_and_shows_no_secret(week, host):
    copy_run(week, host, "plain")
    odd = copy_run(week, host, "a\x1b[2J\nb", host="h\x1b]0;x\x07")
    config = odd.path / "config.ini"
    config.write_text(
        config.read_text().replace("source = data", "source = https://me:hunter2@x/\u202e${HOME}")
        + "[logger.pipe]\ncommand = send hunter2\n"
    )
    (odd.path / "logs/a000002-000000.log").write_bytes(b"\x1b[31m\0\xff\rno end")
    (odd.path / "summary.json").write_text("{")
    shown = [host.run("runs", "runs", *flag).stdout for flag in ([], ["--json"])]
    shown += [host.run(name, odd.path).stdout for name in ("status", "logs")]
    assert len(shown[0].splitlines()) == 3
    assert all("${HOME}" in text for text in shown[:2])
    assert shown[3].endswith("\n\\x1b[31m\\x00\\xff\\x0dno end\n")
    for unwanted in "\x1b", "\x07", "\u202e", "hunter2":
        assert unwanted not in "".join(shown)


def test_many_runs_are_read_at_once_and_their_checkpoints_cost_nothing(week, host, server, proxy):
    url, count = server.fresh_url(), 24
    for number in range(count):
        for name in "config.ini", "heartbeat.json", "summary.json":
            server.write(f"{url}/r{number}/{name}", (week.output("done").path / name).read_bytes())
    server.write(f"{url}/r0/checkpoints/ep2-ba6-a2/state.json", b"{}")
    everyone = threading.Barrier(count)

    def meet(request, forward):
        everyone.wait(60)
        return forward(request)

    proxy.rule(meet, "GET", r"prefix=.*/r\d+/|summary.json")
    rows = ask(host, "runs", url, settings=server.settings_through(proxy), env=server.env)
    assert not everyone.broken
    assert [row["name"] for row in rows] == [f"r{number}" for number in range(count)]
    assert len(proxy.requests()) <= 1 + 3 * count
    assert not proxy.requests(path="checkpoints")


def test_stop_ends_two_ranks_through_a_bucket_and_no_later_start(run, server, proxy, tmp_path):
    url = server.fresh_url()
    settings = ENDLESS | server.settings_through(proxy) | {"run.output": url}
    training = run.host.start("-c", "run.ini", "-n", 2, settings=settings, env=server.env)
    wait_until(lambda: any(put.status for put in proxy.requests("PUT", "config.ini")))
    (tmp_path / "afar").mkdir()
    afar = {"settings": server.settings, "env": server.env, "cwd": tmp_path / "afar"}
    with (tmp_path / "followed").open("w") as followed:
        following = run.host.start("logs", "-f", f"{url}/run", stdout=followed, **afar)

    said = run.host.run("stop", f"{url}/run", **afar).stderr
    about = ask(run.host, "status", f"{url}/run", **afar)
    assert "stopped by trainhost stop" in training.communicate(timeout=60)[1]
    assert (training.returncode, following.wait(60), about["status"]) == (75, 0, "stopped")
    assert about["checkpoint_step"] == about["step"] > 0
    assert f"has stopped; the last stored step is {about['step']}" in said
    log = b"".join(server.read(f"{url}/run/logs/{n}") for n in server.names(f"{url}/run/logs"))
    assert b"stopped by trainhost stop" in log
    assert (tmp_path / "followed").read_bytes() == log

    def hold_until_it_has_read_the_request(request, forward):
        wait_until(lambda: len(proxy.requests("PUT", "heartbeat.json")) > 2)
        return forward(request)

    proxy.clear()
    proxy.rule(hold_until_it_has_read_the_request, "PUT", "state.json", times=1)
    later = run.host.start(
        "-c", "run.ini", settings=settings | EACH_STEP | {"run.stop_after": "2ba"}, env=server.env
    )
    wait_until(lambda: proxy.requests("GET", "stop.json"))
    about = ask(run.host, "status", f"{url}/run", **afar)
    assert (about["status"], about["attempt"]) == ("running", 2)
    assert min(about["samples_per_second"], about["seconds_left"]) > 0
    assert "stopped by stop_after" in later.communicate(timeout=60)[1]
