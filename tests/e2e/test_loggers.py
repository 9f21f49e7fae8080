"""The loggers, judged by a terminal, a strict JSON parser and TensorBoard."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from support import idx
from support.host import Host, wait_until
from support.manual import commands_of_the_manual
from support.terminal import on_terminal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

STEPS = 20

CONFIG = """
[run]
duration = 2ep
batch_size = 8
backend = reference
log_every = 3ba
[model]
plugin = mlp
[train]
plugin = mnist
source = data
[eval]
source = data
"""

BAR = re.compile(r".*loss [\d.]+  [\d.]+ samples/s  \d+:\d\d(:\d\d)? left")
LINE = re.compile(r"epoch (\d+)/2  step (\d+)/20  (train|eval):  (.*)")


def prepare(host):
    idx.write_fashion(host.folder / "data", train=80, test=16)
    return host.write("run.ini", CONFIG)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run's output, and its standard error."""
    with Host(tmp_path_factory.mktemp("finished")) as host:
        result = host.run("-c", prepare(host))
    return host.output(), result.stderr


def rows_of(output):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    files = sorted((output.path / "metrics").glob("*.jsonl"))
    lines = [line for file in files for line in file.read_text().splitlines()]
    return [json.loads(line, parse_constant=refuse) for line in lines]


def log_text(output):
    return "".join(path.read_text() for path in sorted((output.path / "logs").iterdir()))


def test_json_rows_keep_every_digit(finished):
    output, _ = finished
    rows = rows_of(output)
    assert all(row["epoch"] == (row["step"] - 1) // 10 for row in rows)
    assert [row["step"] for row in rows if "eval/loss" in row] == [10, 20]
    for name in ("train/loss", "train/lr", "eval/loss", "eval/accuracy"):
        assert output.metric(name)[STEPS] == output.summary()[name]


def test_a_diverging_run_logs_null_and_keeps_its_error(host):
    settings = {"optimizer.plugin": "sgd", "optimizer.lr": "1e30", "run.log_every": "1ba"}
    result = host.run("-c", prepare(host), settings=settings, status=1)
    assert rows_of(host.output())[-1]["train/loss"] is None
    assert result.stderr.splitlines()[-1] in log_text(host.output())


def test_plain_lines_show_every_row(finished):
    output, errors = finished
    assert not re.search("[\r\x1b]", errors)
    lines = [match for line in errors.splitlines() if (match := LINE.fullmatch(line))]
    for line, row in zip(lines, rows_of(output), strict=True):
        epoch, step, group, values = line.groups()
        shown = {
            f"{group}/{name}": float(value) for name, value in map(str.split, values.split("  "))
        }
        assert shown | {"step": int(step), "epoch": int(epoch) - 1} == pytest.approx(row, rel=5e-4)


def test_the_log_file_holds_the_consoles_lines(finished):
    output, errors = finished
    shown, kept = (
        [line for line in text.splitlines() if LINE.match(line)]
        for text in (errors, log_text(output))
    )
    assert shown
    assert kept == shown


def run_on_terminal(host, columns, term="xterm", interrupt=False):
    """What a run writes to a terminal of that width."""
    settings = {"run.duration": "1000000ep", "eval.every": "1000000ep"} if interrupt else {}
    return on_terminal(
        host,
        columns,
        *("-c", prepare(host)),
        settings=settings,
        env={"TERM": term},
        interrupt_at=b" left" if interrupt else None,
        status=75 if interrupt else 0,
    )


def screen(written):
    """The lines that a terminal shows in the end, the cursor's last."""
    lines, column = [""], 0
    for piece in re.split("(\r|\n|\x1b\\[K)", written):
        if piece == "\r":
            column = 0
        elif piece == "\n":
            lines.append("")
        elif piece == "\x1b[K":
            lines[-1] = lines[-1][:column]
        else:
            lines[-1] = lines[-1][:column] + piece + lines[-1][column + len(piece) :]
            column += len(piece)
    return lines


@pytest.mark.parametrize("columns", [200, 80, 60, 20])
def test_the_bar_fits_and_leaves_only_results(host, columns):
    written = run_on_terminal(host, columns)
    bars = re.findall("\r([^\r\n]+)\x1b\\[K", written)
    assert bars
    assert max(map(len, bars)) < columns
    assert columns < 60 or all(BAR.fullmatch(bar) and "[" in bar for bar in bars), bars

    lines = screen(written)
    assert max(map(len, lines)) <= max(columns, len("  samples_per_second 1234567"))
    whole = "\n".join(lines).replace("\n  ", "  ").splitlines()
    results = [match.group(2, 3) for line in whole if (match := LINE.fullmatch(line))]
    assert results == [("10", "train"), ("10", "eval"), ("20", "train"), ("20", "eval")]
    assert not any(bar in line for bar in bars for line in lines)
    assert lines[-1] == ""


def test_a_message_takes_the_bars_place(host):
    lines = screen(run_on_terminal(host, 100, interrupt=True))
    assert not any("samples/s  " in line for line in lines)
    assert not LINE.match(lines[-2])
    assert lines[-1] == ""


def test_a_dumb_terminal_gets_plain_lines(host):
    written = run_on_terminal(host, 80, term="dumb")
    assert "\x1b" not in written
    assert "step 3/20  train:" in written


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A run that was logged to step 15, and then resumed from step 10 with another rate."""
    with Host(tmp_path_factory.mktemp("resumed")) as host:
        config, output = prepare(host), host.output()
        host.run("-c", config, settings={"run.stop_after": "10ba"}, status=75)
        early = shutil.copytree(output.path / "checkpoints", host.folder / "early")
        host.run("-c", config, settings={"run.stop_after": "5ba"}, status=75)
        shutil.rmtree(output.path / "checkpoints")
        early.rename(output.path / "checkpoints")
        host.run("-c", config, settings={"optimizer.lr": 0.01, "checkpoint.accept_changes": "true"})
    steps = [row["step"] for row in rows_of(output) if "train/loss" in row]
    assert steps != sorted(steps)
    return output


def curve(output, name):
    """As TensorBoard keeps it: in single precision."""
    return [(step, float(np.float32(value))) for step, value in sorted(output.metric(name).items())]


def test_tensorboards_reader_sees_one_curve(resumed):
    events = EventAccumulator(str(resumed.path / "tensorboard")).Reload()
    names = {name for row in rows_of(resumed) for name in row} - {"step", "epoch"}
    assert set(events.Tags()["scalars"]) == names
    for name in names:
        assert [(event.step, event.value) for event in events.Scalars(name)] == curve(resumed, name)


@contextlib.contextmanager
def tensorboard(folder, fast):
    """Yields the address of TensorBoard, started in `folder` as the manual says."""
    [line] = commands_of_the_manual("tensorboard ")
    program, *flags = line.split()
    flags += ["--host", "127.0.0.1", "--port", "0", f"--load_fast={fast}"]
    command = [Path(sys.executable).with_name(program), *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            yield next(filter(None, found)).group()
        finally:
            server.terminate()


@pytest.mark.parametrize("fast", ["true", "false"])
def test_tensorboards_server_shows_one_curve(resumed, fast):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def finished_curve(address):
        query = "data/plugin/scalars/scalars?run=run/tensorboard&tag=train/loss"
        with (
            contextlib.suppress(urllib.error.HTTPError),
            direct.open(f"{address}/{query}") as reply,
        ):
            points = [(step, value) for _, step, value in json.load(reply)]
            return points if points and points[-1][0] == STEPS else None

    with tensorboard(resumed.path.parents[1], fast) as address:
        assert wait_until(lambda: finished_curve(address)) == curve(resumed, "train/loss")
