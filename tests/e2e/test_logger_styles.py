"""The `csv` logger, and the console's times and `keras` style."""

import csv
import math
import re

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized

SMALL = {"model.plugin": "mlp", "run.threads": 1}
KERAS = SMALL | {"logger.console.style": "keras"}


def table(run, group):
    files = sorted((run.output.path / "metrics").glob(f"{group}-*.csv"))
    return [row for file in files for row in csv.DictReader(file.read_text().splitlines())]


def test_csv_has_the_numbers_of_jsonl_across_a_resume(run):
    settings = SMALL | {"run.loggers": "csv, jsonl"}
    run.train(settings | {"run.stop_after": "4ba"}, status=75)
    run.train(settings)
    for group in "train", "eval":
        rows = table(run, group)
        assert list(rows[0])[:4] == ["step", "epoch", f"{group}/loss", f"{group}/accuracy"]
        for name in list(rows[0])[2:]:
            assert {int(row["step"]): float(row[name]) for row in rows} == run.output.metric(name)
    assert [row["epoch"] for row in table(run, "train")] == list("000111")


def test_csv_keeps_a_loss_that_is_no_number(run):
    run.train(SMALL | {"run.loggers": "csv", "optimizer.lr": 1e30}, status=1)
    assert not math.isfinite(float(table(run, "train")[-1]["train/loss"]))


def keras_lines(result):
    lines = re.findall(r"^(?:Epoch |\d+/\d+ ).*", result.stderr, re.MULTILINE)
    return [re.sub(r" - \d+s\b", " - Ns", line) for line in lines]


def figures(output, first, last, evaluated=True):
    """Keras weighs each batch by its size."""
    steps = range(first, last + 1)
    sizes = [9 if step % 3 == 0 else 16 for step in steps]
    text = f"{(last - 1) % 3 + 1}/3 - Ns"
    for ours, theirs in ("loss", "loss"), ("accuracy", "categorical_accuracy"):
        values = output.metric(f"train/{ours}")
        text += f" - {theirs}: {np.average([values[step] for step in steps], weights=sizes):.4f}"
    if evaluated:
        text += f" - val_loss: {output.metric('eval/loss')[last]:.4f}"
        text += f" - val_categorical_accuracy: {output.metric('eval/accuracy')[last]:.4f}"
    return text


def test_keras_prints_an_epochs_means_whatever_is_logged(run):
    whole = run.named("whole", SMALL)
    result = run.train(KERAS | {"run.log_every": "100ba"})
    assert keras_lines(result) == [
        "Epoch 1/2",
        figures(whole, 1, 3),
        "Epoch 2/2",
        figures(whole, 4, 6),
    ]
    assert "train:" not in result.stderr


def test_keras_without_an_evaluation_and_across_a_stop(run):
    settings = KERAS | {"eval.every": "2ep"}
    first = run.train(settings | {"run.stop_after": "4ba"}, status=75)
    second = run.train(settings)
    assert keras_lines(first) == [
        "Epoch 1/2",
        figures(run.output, 1, 3, evaluated=False),
        "Epoch 2/2",
        figures(run.output, 4, 4, evaluated=False),
    ]
    assert keras_lines(second) == ["Epoch 2/2", figures(run.output, 4, 6)]


def test_plain_lines_tell_the_times_and_the_overall_rate(run):
    said = run.train(SMALL | {"run.stop_after": "4ba"}, status=75).stderr + run.train(SMALL).stderr
    assert [
        re.sub(r"[\d.]+ s(amples)?\b", "N", line) for line in re.findall(".* took .*", said)
    ] == [
        "epoch 1 took N; N/s overall",
        "the evaluation took N",
        "2 steps of epoch 2 took N; N/s overall",
        "the evaluation took N",
    ]
    overall = float(re.findall(r"([\d.]+) samples/s overall", said)[-1])
    assert overall >= (16 + 9) / run.output.summary()["seconds"]
