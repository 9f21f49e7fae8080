"""A run that its data has stopped goes on once the data is repaired."""

import re
import shutil

import pytest
from support.ranks import Census
from support.tiny_shards import image, keys, make_shards, spoiling, write_shards

SIZES = [16] * 4
ACCEPT = {"checkpoint.accept_repairs": "true"}
# In this order, and with the counts given, nothing reads the last shard before the first step.
IN_ORDER = {"train.shuffle": "false", "train.shard_samples": 16}
FAULTS = {
    "label": ({"label": lambda n: 77 if n in (40, 60) else n % 10}, 1),
    "image": ({"pixels": spoiling(40, 60)}, 1),
    "size": ({"pixels": lambda n, side: image(n, 99 if n == 60 else side)}, 2),
}


def train(host, settings=None, *arguments, status=0):
    settings = IN_ORDER | (settings or {})
    return host.run("-c", "run.ini", *arguments, settings=settings, status=status).stderr


@pytest.mark.parametrize("fault", FAULTS)
def test_a_repaired_run_ends_as_if_nothing_had_been_wrong(host, fault):
    spoiled, status = FAULTS[fault]
    write_shards(host, SIZES, **spoiled)
    assert re.search("the last stored step is [57]", train(host, status=status))
    write_shards(host, SIZES)
    assert "[checkpoint] accept_repairs = true" in train(host, status=2)
    train(host, {"checkpoint.accept_changes": "true"}, status=2)
    said = train(host, ACCEPT | {"run.stop_after": "1ba"}, status=75)
    assert said.count("accept_repairs: ") == 1
    train(host)
    train(host, {"run.name": "whole"})
    assert host.output().model_bytes() == host.output("whole").model_bytes()


def test_a_repair_under_ranks(host):
    write_shards(host, SIZES, pixels=spoiling(60))
    train(host, {}, "-n", 2, status=1)
    write_shards(host, SIZES)
    assert "resuming from ep0-ba7-a1" in train(host, ACCEPT, "-n", 2)


@pytest.mark.parametrize("sizes", [[16, 16, 16, 15], [16, 16, 16, 16, 24], [16, 16]], ids=str)
@pytest.mark.parametrize("count", [1, 2])
def test_after_samples_were_added_or_removed_the_epoch_starts_again(host, sizes, count):
    """The weights count each sample's turns. A tar that loses one sample keeps its size."""
    census = Census(host, [88], 8)
    settings = census.settings | {"run.duration": "2ep", "run.threads": 1}

    def lay_out(sizes):
        shutil.rmtree(host.folder / "shards")
        write_shards(host, sizes, label=lambda number: number)

    def start(more, status):
        return host.run(
            "-c", "run.ini", "-n", count, settings=settings | more, status=status
        ).stderr

    def batches(epoch):
        order = keys(host, settings | {"train.lanes": count}, epoch)
        return order + [None] * (-len(order) % 8)

    lay_out(SIZES)
    seen = batches(0) + batches(1)[:24]
    start({"run.stop_after": "11ba"}, 75)
    lay_out(sizes)
    assert "accept_repairs = true" in start({}, None)
    said = start(ACCEPT | {"run.stop_after": "1ba"}, 75)
    assert f"from the start of epoch 2, which is step {-(-sum(sizes) // 8)}" in said
    start({}, 0)
    census.check(seen + batches(1))


def test_after_eval_has_changed_its_best_is_found_afresh(host):
    write_shards(host, SIZES)
    (host.folder / "held").mkdir()
    (host.folder / "held/a.tar").write_bytes(make_shards([16])["000.tar"])
    settings = {"eval.source": "held", "eval.every": "1ba", "checkpoint.best": "eval/loss"}
    train(host, settings | {"run.stop_after": "12ba"}, status=75)
    (host.folder / "held/b.tar").write_bytes(
        make_shards([64], label=lambda n: 9 - n % 10)["000.tar"]
    )
    assert "best scores start afresh" in train(host, settings | ACCEPT)
    later = [loss for step, loss in host.output().metric("eval/loss").items() if step >= 12]
    assert host.output().summary()["best/eval/loss"] == min(later)
    assert host.output().summary()["model/step"] >= 12


def test_the_weights_are_the_way_on_from_another_runs_other_settings(host):
    write_shards(host, SIZES)
    train(host, {"run.stop_after": "1ba"}, status=75)
    other = {"run.name": "other", "run.seed": 1}
    said = train(host, other | {"checkpoint.resume": "runs/run"}, status=2)
    assert "another [run] name" not in said
    train(host, other | {"model.weights": re.search(r"\[model\] weights = (\S+)", said)[1]})


def test_a_repair_may_not_number_the_words_anew(host):
    host.write(
        "run.ini",
        "[run]\nduration = 2ep\nbatch_size = 2\nstop_after = 1ba\n[model]\nplugin = lstm_lm\n"
        "[train]\nplugin = wikitext\nsource = text\nblock = 4\n",
    )
    host.write("text", "a b c\n" * 9)
    host.run("-c", "run.ini", status=75)
    host.write("text", "b a c\n" + "a b c\n" * 8)
    assert "numbers the classes" in host.run("-c", "run.ini", settings=ACCEPT, status=2).stderr
    host.write("text", "a b c\n" * 8 + "b a c\n")
    host.run("-c", "run.ini", settings=ACCEPT, status=75)
