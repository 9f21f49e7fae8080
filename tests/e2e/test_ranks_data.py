"""Which samples the ranks get."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import ranks, tiny_shards
from support.host import warnings_in
from support.ranks import Census

EVAL = {"eval.source": "shards"}


def keys_of(host, count, settings):
    listed = host.run("data", "-c", "run.ini", "-n", count, "--keys", settings=settings).stdout
    return [int(line) for line in listed.splitlines()]


@pytest.mark.parametrize(
    ("sizes", "count", "batch_size", "more"),
    [
        pytest.param([5, 3], 3, 6, {}, marks=pytest.mark.sanitized),
        ([5, 3], 2, 4, {"train.shuffle": "false"}),
        ([9], 4, 4, {}),
        ([2, 0, 1, 4], 3, 2, {"train.lanes": 2}),
    ],
)
def test_every_sample_once_however_few_the_shards_and_the_last_batch(
    host, sizes, count, batch_size, more
):
    census = Census(host, sizes, batch_size)
    settings = census.settings | EVAL | more
    ranks.train(host, count, settings)
    keys = keys_of(host, count, settings)
    assert sorted(keys) == list(range(sum(sizes)))
    census.check(keys)
    assert host.output().summary()["eval/samples"] == sum(sizes)


def test_four_ranks_resumed_as_two_and_then_three_train_on_each_sample_once(host):
    census = Census(host, [7, 12, 5, 9, 11, 8, 10, 6], 8)
    settings = census.settings | {"train.shuffle_window": 40}
    ranks.train(host, 4, settings | {"run.stop_after": "2ba"}, status=75)
    said = ranks.train(host, 2, settings | {"run.stop_after": "3ba"}, status=75).stderr
    assert "ranks was 4 and is 2" in said
    assert "resuming from ep0-ba5-a2" in ranks.train(host, 3, settings).stderr
    keys = keys_of(host, 4, settings)
    assert sorted(keys) == list(range(68))
    census.check(keys)


def test_a_batch_size_per_rank_grows_with_the_ranks_and_binds_a_resume_to_them(host):
    tiny_shards.write_shards(host, [12, 12])
    host.write("run.ini", tiny_shards.CONFIG.replace("batch_size = 8", "batch_size_per_rank = 3"))
    ranks.train(host, 2, EVAL | {"eval.batch_size_per_rank": 2, "eval.batches": 3})
    summary = host.output().summary()
    assert (summary["steps"], summary["eval/samples"]) == (8, 12)
    host.run("check", "-c", "run.ini", "-n", 2)
    assert "batch_size was 6, and is now 3" in ranks.train(host, 1, status=2).stderr


@pytest.mark.parametrize(("count", "batch_size", "batches"), [(2, 1, 99), (3, 7, 4), (4, 128, 1)])
def test_an_evaluation_has_the_same_counts_on_any_ranks(host, count, batch_size, batches):
    tiny_shards.write_shards(host, [11, 3, 16])
    settings = EVAL | {"eval.batch_size": batch_size, "eval.batches": batches}
    ranks.train(host, count, settings | {"run.duration": "1ep"})
    samples = min(30, batch_size * batches)
    alone = {"eval.batch_size": samples, "eval.batches": 1}
    expected = ranks.evaluate(host, settings | alone)
    assert expected["eval/samples"] == samples
    summary = host.output().summary()
    assert {name: summary[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_one_decision_where_accuracy_falls_on_one_rank_and_rises_on_the_other(host):
    """The model goes from class 0 to class 1: rank 0 falls from 3 to 0, and rank 1 rises to 4."""
    tiny_shards.write_shards(host, [8], label=lambda _: 1)
    labels = [0, 0, 0, 2, 1, 1, 1, 1]
    (host.folder / "eval.tar").write_bytes(
        tiny_shards.make_shards([8], label=labels.__getitem__)["000.tar"]
    )
    start = {"fc1.weight": np.zeros((10, 48), "f"), "fc1.bias": 2 * np.eye(10, dtype="f")[0]}
    save_file(start, host.folder / "start.safetensors")
    settings = {
        "run.duration": "4ep",
        "model.hidden": "[]",
        "model.weights": "start.safetensors",
        "optimizer.momentum": 0,
        "optimizer.lr": 0.08,
        "schedule.plugin": "plateau",
        "schedule.monitor": "eval/accuracy",
        "schedule.patience": 0,
        "train.lanes": 2,
        "eval.source": "eval.tar",
        "checkpoint.best": "eval/accuracy",
    }
    ranks.train(host, 2, settings)
    ranks.train(host, 1, settings | {"run.name": "alone"})
    output = host.output()
    assert list(output.metric("eval/accuracy").values()) == [3 / 8, 4 / 8, 4 / 8, 4 / 8]
    assert list(output.metric("train/lr").values()) == pytest.approx([0.08, 0.08, 0.08, 0.008])
    assert output.json("checkpoints/latest.json")["best"] == "ep2-ba2-a1"
    assert output.metric("eval/loss") == pytest.approx(host.output("alone").metric("eval/loss"))


def test_bad_samples_are_passed_over_and_counted_over_all_ranks(host):
    """Rank 1 loses one of its two samples, then both; later each rank loses all."""
    bad = (3, 6, 7, 8, 9, 10, 11)
    census = Census(host, [8, 8], 4, pixels=tiny_shards.spoiling(*bad))
    settings = census.settings | {"train.shuffle": "false"}
    said = ranks.train(host, 2, settings | {"train.max_bad_samples": 7}).stderr
    assert sorted(int(re.search(r'"(\d+)"', line)[1]) for line in warnings_in(said)) == list(bad)
    census.check([None if key in bad else key for key in range(16)])

    fewer = {"train.max_bad_samples": 6, "run.name": "fewer"}
    said = ranks.train(host, 2, settings | fewer, status=1).stderr
    assert "max_bad_samples lets 6 such" in said
    assert "the last stored step is 2" in said


def test_a_checkpoint_has_the_checksums_of_shards_that_other_ranks_read(host):
    tiny_shards.write_shards(host, [8, 8])
    settings = {"train.shard_samples": 8, "run.stop_after": "1ba"}
    ranks.train(host, 2, settings, status=75)
    state = host.output().json(host.output().latest() / "state.json")
    assert all("checksum" in each for each in state["identity"]["data"]["train"]["shards"])
