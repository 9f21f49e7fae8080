"""On a terminal lines fit and errors have colour; elsewhere neither happens."""

import shutil
import unicodedata

import pytest
from support.host import ROOT
from support.terminal import on_terminal

pytestmark = pytest.mark.sanitized

TINY = {"model.plugin": "mlp", "run.threads": 1}


def width(line):
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line)


@pytest.mark.parametrize("columns", [60, 80, 200])
@pytest.mark.parametrize("words", [["--help"], ["keys"], ["plugins"], ["runs", "写真 " * 30]])
def test_lines_fit_and_lose_no_word(host, columns, words):
    piped = host.run(*words, status=None)
    shown = on_terminal(host, columns, *words, status=piped.returncode, env={"NO_COLOR": "1"})
    assert max(map(width, shown.splitlines())) <= columns
    assert shown.split() == (piped.stdout + piped.stderr).split()


def test_colour_is_for_terminals_that_want_it(host):
    shutil.copytree(ROOT / "tests/abi/1.0/stopped", host.folder / "old")
    assert on_terminal(host, 80, "status", status=2).startswith("\x1b[1;31merror:\x1b[0m name")
    assert on_terminal(host, 80, "logs", "old").startswith("\x1b[1;33mwarning:\x1b[0m old")
    for env in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
        assert on_terminal(host, 80, "status", status=2, env=env).startswith("error: name")
    assert host.run("status", status=2).stderr.startswith("error: name")


def test_a_table_of_runs_that_is_too_wide_is_taken_apart(host):
    for name, rate in ("写真", "0.1"), ("b", "0.25"):
        path = shutil.copytree(ROOT / "tests/abi/1.0/stopped", host.output(name).path)
        config = (path / "config.ini").read_text().replace("lr = 0.1", f"lr = {rate}")
        (path / "config.ini").write_text(config.replace("seed = 42", f"seed = {len(name)}"))
    table = on_terminal(host, 80, "runs", "runs").splitlines()
    assert table == host.run("runs", "runs").stdout.splitlines()
    assert {width(line[: line.index("st")]) for line in table} == {6}
    assert on_terminal(host, 60, "runs", "runs").splitlines()[:3] == [
        "b",
        "  stopped  step 4  best/eval/accuracy 0.4444  run.seed 1",
        "    optimizer.lr 0.25",
    ]


def test_the_layers_of_check_keep_a_line_each(run):
    shown, piped = on_terminal(run.host, 60, "check", "-c", "run.ini"), run.command("check").stdout
    assert max(map(width, shown.splitlines())) <= 60
    layers = [text[text.index("layer") : text.index("model ")] for text in (shown, piped)]
    assert len({len(table.splitlines()) for table in layers}) == 1


def test_only_scripts_get_a_perplexity_of_images(run):
    shown = on_terminal(run.host, 200, "-c", "run.ini", settings=TINY)
    assert "balanced_accuracy" in shown
    assert "perplexity" not in shown
    assert run.output.metric("eval/perplexity")
    assert "  perplexity " in run.train(TINY | {"run.name": "piped"}).stderr
