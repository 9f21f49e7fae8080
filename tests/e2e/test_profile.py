"""[run] profile: the table of time per operation, and the Chrome trace."""

import itertools
import re
from collections import Counter, defaultdict

import pytest
import torch
import torch_models
from support import idx
from support.small_run import faulty
from torch.utils.flop_counter import FlopCounterMode

PROFILED = {"run.profile": "true"}
WHOLE_BATCHES = {"train.drop_last": "true"}


def sections(text):
    """By its heading's first word, a section's rows: (name, the words that follow it)."""
    found = {}
    for section in text.strip().split("\n\n")[1:]:
        heading, *lines = section.splitlines()
        rows = (re.fullmatch(r"(.+?) +(\d+\.\d{3} .*)", line).groups() for line in lines)
        found[heading.split()[0]] = [(name, rest.split()) for name, rest in rows]
    return found


def table_of(output):
    return (output.path / "profile.txt").read_text()


def gflop_by_operation(output):
    rows = sections(table_of(output))["operation"]
    return {name: float(words[2]) for name, words in rows if len(words) > 2}


@pytest.mark.sanitized
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_rows_add_up_to_the_step_and_the_results_are_untouched(run, backend):
    settings = {"run.backend": backend, "run.batch_size": 4, "run.duration": "5ba"}
    said = run.train(settings | PROFILED).stderr
    plain = run.named("plain", settings)
    assert run.output.model_bytes() == plain.model_bytes()
    assert not list(plain.path.glob("profile*"))

    table = table_of(run.output)
    assert table.startswith("profile: the mean of 2 steps, after warm-up")
    assert table.partition("\n\nlayer")[0] in said
    operations = {name: float(words[0]) for name, words in sections(table)["operation"]}
    assert {"conv2d backward weights", "optimizer", "idle threads", "waiting for data"} <= {
        *operations
    }
    step = operations.pop("step")
    assert sum(operations.values()) == pytest.approx(step, abs=0.001 * len(operations))
    assert re.search(r"^conv2 .* conv2d  4x16x26x26 32x16x3x3 -> 4x32x24x24", table, re.M)


@pytest.mark.parametrize("microbatch", [16, 7])
def test_flops_are_pytorchs(run, microbatch):
    run.train(PROFILED | WHOLE_BATCHES | {"run.microbatch": microbatch})
    model = torch_models.build("mnist_cnn", 10, (1, 28, 28))
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(16, 1, 28, 28)).sum().backward()
    theirs = {str(key): n * 1e-9 for key, n in counter.get_flop_counts()["Global"].items()}
    ours = gflop_by_operation(run.output)
    backward = ours["conv2d backward data"] + ours["conv2d backward weights"]
    assert ours["conv2d"] == pytest.approx(theirs["aten.convolution"], abs=1e-4)
    assert backward == pytest.approx(theirs["aten.convolution_backward"], abs=1e-4)
    assert ours["linear"] == pytest.approx(theirs["aten.addmm"], abs=1e-4)
    assert ours["step"] == pytest.approx(sum(theirs.values()), abs=1e-4)


def test_an_lstm_counts_four_gates_on_its_input_and_its_state(host):
    host.write("words.txt", "a b c d e f g " * 100)
    host.write(
        "run.ini",
        "[run]\nduration = 1ba\nbatch_size = 8\nthreads = 1\nprofile = true\n"
        "[model]\nplugin = lstm_lm\n[train]\nplugin = wikitext\nsource = words.txt\n",
    )
    host.run("-c", "run.ini")
    assert table_of(host.output()).startswith("profile: the mean of 1 step, including warm-up")
    forward = 2 * 8 * 35 * 4 * 128 * (100 + 128) * 1e-9
    ours = gflop_by_operation(host.output())
    assert (ours["lstm"], ours["lstm backward"]) == pytest.approx((forward, 2 * forward), abs=1e-4)


@pytest.mark.sanitized
def test_the_trace_has_ten_steps_whose_events_nest(run):
    idx.write_fashion(run.folder / "data", 64, 4)
    run.train(PROFILED | {"run.duration": "20ba", "eval.every": "5ba"})
    events = run.output.json("trace.json")["traceEvents"]
    names = {event.get("tid"): event["args"]["name"] for event in events if event["ph"] == "M"}
    assert names[None] == "trainhost"
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[names[event["tid"]]].append(event)
    assert {*tracks} == {"host", "thread 0", "thread 1"}
    assert Counter(event["name"] for event in tracks["host"]) == {
        **dict.fromkeys(["step", "waiting for data", "forward and backward"], 10),
        "update": 20,  # each step is logged, and so finds the gradients' norm too
    }

    def span(event):
        return event["ts"], event["ts"] + event["dur"]

    steps = [span(event) for event in tracks["host"] if event["name"] == "step"]
    for track in tracks.values():
        spans = sorted(span(event) for event in track if event["name"] != "step")
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))
        assert all(any(a <= start <= end <= b for a, b in steps) for start, end in spans)
    assert {"conv1", "fc2"} <= {event["args"]["layer"] for event in tracks["thread 0"]}


def test_a_stopped_run_has_a_profile_and_resumes_without_one(run):
    run.train(PROFILED | {"run.stop_after": "4ba"}, status=75)
    assert table_of(run.output).startswith("profile: the mean of 1 step, after warm-up")
    assert "profile" not in run.train().stderr.replace(str(run.folder), "")
    assert run.output.model_bytes() == run.named("plain").model_bytes()


def test_a_profile_that_cannot_be_stored_does_not_fail_the_run(run):
    said = run.train(PROFILED | faulty("fail", 1, "trace.json")).stderr
    assert "warning: the profile could not be stored" in said
    assert run.output.summary()["status"] == "finished"
    assert "conv2d" in table_of(run.output)
