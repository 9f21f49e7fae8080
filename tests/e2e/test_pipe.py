"""The `pipe` logger, and the bridge to Weights & Biases through its client's offline mode."""

import json
import os
import re
import signal
import struct
import sys

import pytest
from support.host import ROOT, wait_until
from support.small_run import STEPS

BRIDGE = ROOT / "plugins/loggers/pipe/trainhost_wandb.py"
SMALL = {"model.plugin": "mlp", "model.hidden": 4, "run.threads": 1}
# Far more lines than the kernel's pipe holds.
LONG = {"run.duration": "1500ba", "eval.every": "1500ba", "checkpoint.every": "never"}
ENDLESS = {"run.duration": "10000000ba", "run.log_every": "1ep", "checkpoint.every": "never"}


def piped(*command, **options):
    options["command"] = ", ".join(map(str, command))
    return (
        SMALL
        | {"run.loggers": "jsonl, pipe"}
        | {f"logger.pipe.{key}": value for key, value in options.items()}
    )


def script(run, text):
    path = run.host.write("reader.sh", f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def events(path, kind=None):
    found = [json.loads(line) for line in path.read_text().splitlines()]
    return [event for event in found if kind in (None, event["event"])]


@pytest.mark.sanitized
def test_the_events_of_two_starts(run):
    name = 'a "quoted" \\ näme'
    settings = piped("tee", "--append", "$HOME;x") | {"run.name": name}
    first = run.train(settings | {"run.stop_after": "2ba"}, status=75)
    run.train(settings)
    assert first.stdout == ""
    assert '"event": "start"' in first.stderr

    file, output = run.folder / "$HOME;x", run.host.output(name)  # no shell has read that name
    starts = events(file, "start")
    assert [(start["attempt"], start["first_step"]) for start in starts] == [(1, 0), (2, 2)]
    assert starts[0]["run_id"] == starts[1]["run_id"] == output.json("attempts/1")["nonce"]
    assert (starts[1]["name"], starts[1]["total_steps"]) == (name, STEPS)
    assert starts[1]["settings"]["optimizer.momentum"] == "0.9"
    losses = {e["step"]: e["train/loss"] for e in events(file, "metrics") if "train/loss" in e}
    assert losses == output.metric("train/loss")
    assert any("stopped by stop_after" in e["text"] for e in events(file, "message"))
    ends = events(file, "end")
    assert [end["outcome"] for end in ends] == ["stopped", "finished"]
    assert (run.folder / starts[1]["url"] / ends[1]["model"]).read_bytes() == output.model_bytes()


@pytest.mark.sanitized
def test_the_program_inherits_no_signal_settings_and_no_descriptors(run):
    """`cat` and `ls` describe themselves, where a shell would tidy up first."""
    with open(run.folder / "run.ini") as stray:
        fds = {"pass_fds": [stray.fileno()]}
        listed = run.train(piped("ls", "-l", "/proc/self/fd") | {"run.name": "ls"}, **fds).stderr
    assert re.findall(r"(\d+) -> (pipe|/proc|.*)", listed) == [
        *((number, "pipe") for number in "012"),
        ("3", "/proc"),
    ]
    status = run.train(piped("cat", "/proc/self/status", "-")).stderr
    masks = dict(re.findall(r"(SigBlk|SigIgn):\s+(\w+)", status))
    ordinary = (1 << 31) - 1  # glibc keeps two signals above these to itself
    assert (int(masks["SigBlk"], 16), int(masks["SigIgn"], 16) & ordinary) == (0, 0)


def test_ctrl_c_reaches_only_trainhost(run):
    file = run.folder / "events"
    process = run.start(piped("cp", "/dev/stdin", file) | ENDLESS, start_new_session=True)
    wait_until(lambda: file.exists() and b'"metrics"' in file.read_bytes())
    os.killpg(process.pid, signal.SIGINT)
    process.communicate(timeout=120)
    assert (process.returncode, events(file)[-1]["outcome"]) == (75, "stopped")


@pytest.mark.sanitized
def test_a_program_that_never_reads_holds_nothing_up_and_is_ended(run):
    reader = script(run, "exec sleep 1000")  # it holds our stderr open for as long as it lives
    said = run.train(piped(reader, final_wait="0.1s", buffer="4KiB") | LONG).stderr
    assert "its buffer is full" in said
    assert re.search(r"final_wait.* dropped [\d]+ rows of metrics, from step \d+ to 1500", said)
    assert run.output.summary()["steps"] == 1500


def test_what_a_slow_program_misses_is_counted(run):
    wait = "until [ -e runs/run/model.safetensors ]; do sleep 0.05; done"
    reader = script(run, f"{wait}; exec cat > events")
    said = run.train(piped(reader, buffer="4KiB") | LONG).stderr
    dropped = int(re.search(r"buffer was full; dropped (\d+) rows", said)[1])
    assert len(events(run.folder / "events", "metrics")) + dropped == 1500 + 1
    assert events(run.folder / "events")[-1]["event"] == "end"


@pytest.mark.sanitized
def test_a_program_that_fails_is_reported(run):
    said = run.train(piped(script(run, "exit 3")) | LONG).stderr
    assert re.search(r"reader.sh has ended with status 3; dropped \d+ rows", said)


@pytest.mark.sanitized
def test_a_program_that_cannot_run_is_refused(run):
    said = run.train(piped("tee events"), status=2).stderr
    assert 'cannot run "tee ...": No such file or directory; there is no shell' in said


@pytest.mark.parametrize("rule", ["[site]\nloggers = jsonl", "[logger.pipe]\ncommand = cat"])
def test_a_site_can_forbid_it_or_fix_the_program(run, rule):
    env = {"TRAINHOST_SITE": str(run.host.write("site.ini", rule))}
    assert "site.ini:2" in run.refusal(piped("touch", "ran"), env=env)
    assert not (run.folder / "ran").exists()


def wandb_records(file):
    """A .wandb file is a LevelDB log of the client's own protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record, block = file.read_bytes(), 7, b"", 32768
    while at < len(data):
        if block - at % block < 7:
            at += block - at % block
        _, length, part = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + length]
        at += 7 + length
        if part in (1, 4):  # whole, or the last
            yield Record.FromString(record)
            record = b""


def items(entries):
    return {one.key or ".".join(one.nested_key): json.loads(one.value_json) for one in entries}


def test_the_wandb_bridge_in_offline_mode(run):
    env = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_BASE_URL": "http://127.0.0.1:1",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
        # By these the client sees SageMaker, where it would choose the id and copy the secret.
        "TRAINING_JOB_NAME": "job",
        "CURRENT_HOST": "algo-1",
        "SM_TRAINING_ENV": json.dumps({"hyperparameters": {"logger.mlflow.token": "hunter22"}}),
    }
    settings = piped(sys.executable, BRIDGE, "--project", "trials", "--model", final_wait="200s")
    said = run.train(settings | {"run.stop_after": "1ep"}, env=env, status=75).stderr
    said += run.train(settings, env=env).stderr
    assert "the logger pipe" not in said

    files = sorted(run.folder.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime)
    records = [record for file in files for record in wandb_records(file)]
    of = {
        kind: [getattr(record, kind) for record in records if record.HasField(kind)]
        for kind in ("run", "history", "exit", "artifact")
    }
    nonce = run.output.json("attempts/1")["nonce"]
    assert {(r.run_id, r.project, r.display_name) for r in of["run"]} == {(nonce, "trials", "run")}
    config = items(of["run"][0].config.update)
    assert (config["optimizer"]["lr"], config["model"]["plugin"]) == (0.05, "mlp")
    assert not any(b"hunter22" in file.read_bytes() for file in files)
    rows = [items(row.item) for row in of["history"]]
    for metric in "train/loss", "eval/accuracy":
        logged = [(row["_step"], row[metric]) for row in rows if metric in row]
        assert logged == list(run.output.metric(metric).items())
    assert {end.exit_code for end in of["exit"]} == {0}
    (model,) = of["artifact"][0].manifest.contents
    assert (model.path, model.size) == ("model.safetensors", len(run.output.model_bytes()))
