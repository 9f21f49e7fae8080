"""The memory that `check` names is an upper bound, also with checkpoints behind a slow store."""

import re

from support.small_memory import bytes_of, with_memory
from support.small_run import faulty

# A copy of its state takes 153 MiB.
SETTINGS = {"model.plugin": "mlp", "model.hidden": 25000, "checkpoint.every": "1ba"}
SETTINGS |= {"checkpoint.keep": "all", "run.duration": "5ba"} | faulty("slow", 1, "state.json")


def promise(run, **options):
    said = run.command("check", settings=SETTINGS, **options).stdout
    figure, unit, copies = re.search(
        r"memory +([\d.]+) (\w+) needed at most, with (\d)", said
    ).groups()
    return bytes_of(figure, unit), int(copies)


def peak(run, wrapper=()):
    measure = ["/usr/bin/time", "-f", "%M", "-o", "peak", *wrapper]
    run.train(SETTINGS, wrapper=measure)
    assert len(run.output.checkpoints()) == 5
    return 1024 * int((run.folder / "peak").read_text())


def test_a_run_stays_within_the_figure_of_check(run):
    most, copies = promise(run)
    assert copies == 3
    assert 0.7 * most < peak(run) <= most


def test_a_run_waits_for_the_store_rather_than_exceed_its_memory(run):
    limit = promise(run)[0] - 250 * 2**20
    wrapper = with_memory(run.host, limit)
    most, copies = promise(run, wrapper=wrapper)
    assert copies == 1
    assert peak(run, wrapper) <= most <= limit
