"""[eval] holdout: two parts of one source, in every format."""

import json
from collections import Counter

import numpy as np
import pytest
from support import idx, ranks, tiny_shards
from support.formats import PIXELS, Reader, image_file, npy_file, tar_file
from support.host import ROOT, warnings_in
from support.sdk import TEMPLATES, build_module, write_rows
from support.tokenizer_forms import tokenizer_file

PICTURE = image_file(PIXELS[0])
WORDS = " ".join(f"w{n % 50}" for n in range(700)).encode()
BLOCKS = {"train.block": 7, "train.shard_tokens": 90}
SHARDS = [range(23), range(23, 26), range(26, 60)]
HOLDOUT = {"eval.holdout": "25%"}


def imagefolder(data):
    for n in range(40):
        data.write(f"{n % 2}/{n}.png", PICTURE)


def mnist(data):
    idx.write_fashion(data.folder, 60, 5)


def webdataset(data):
    for rows in SHARDS:
        files = (
            (f"{n}.{kind}", part) for n in rows for kind, part in [("png", PICTURE), ("cls", b"1")]
        )
        data.write(f"{rows.start:02}.tar", tar_file(files))


def tfrecord(data):
    from tfrecord.writer import TFRecordWriter

    for rows in SHARDS:
        writer = TFRecordWriter(str(data.folder / f"{rows.start:02}.tfrecord"))
        for _ in rows:
            writer.write({"image": (PICTURE, "byte"), "label": (1, "int")})
        writer.close()


def mds(data):
    from support.mds import MDSWriter

    columns = {"image": "bytes", "label": "int"}
    with MDSWriter(out=str(data.folder), columns=columns, size_limit=4000) as writer:
        for _ in range(60):
            writer.write({"image": PICTURE, "label": 1})


def wikitext(data):
    data.write("wiki.train.tokens", WORDS)
    return {"train.block": 7}


def table(data):
    for rows in SHARDS:
        lines = ["x,label", *(f"{n},{'ab'[n % 2]}" for n in rows)]
        data.write(f"{rows.start:02}.csv", "\n".join(lines).encode())
    return {"train.input": "x", "train.target": "label"}


def text(data):
    data.write("a.txt", WORDS[:500])
    data.write("b.txt", WORDS[500:900])
    return BLOCKS | {"train.tokenizer": tokenizer_file("llama3", data.host.folder)[0]}


def tokens(data):
    data.write("a.npy", npy_file(np.arange(300)))
    data.write("b.npy", npy_file(np.arange(250)))
    return BLOCKS | {"train.vocabulary": 300}


def rows(data):
    """An outside plugin, built against 1.0."""
    module = data.host.folder / "dataset_rows.so"
    build_module(TEMPLATES / "dataset_rows.c", module, ROOT / "tests/abi/1.0/include")
    data.host.env["TRAINHOST_PLUGIN_PATH"] = str(module.parent)
    write_rows(data.folder / "rows.bin")
    return {"train.source": "data/rows.bin"}


@pytest.mark.parametrize(
    "write", [imagefolder, mnist, webdataset, tfrecord, mds, wikitext, table, text, tokens, rows]
)
def test_the_parts_are_disjoint_and_complete_whatever_the_seed_and_the_ranks(host, write):
    data = Reader(host, write.__name__)
    data.settings = write(data) or {}
    whole = data.keys()
    data.settings |= HOLDOUT
    trained, held = data.keys(), data.keys("--split", "eval")
    assert len(set(whole)) == len(whole)
    assert sorted(trained + held) == sorted(whole)
    assert abs(len(held) - len(whole) / 4) <= 2

    data.settings |= {"run.seed": 7, "train.shuffle": "true", "run.batch_size": 6}
    assert sorted(data.keys("-n", 3)) == sorted(trained)
    assert sorted(data.keys("-n", 2, "--split", "eval")) == sorted(held)


def test_each_class_of_a_folder_gives_its_share_and_new_files_move_few(host):
    data = Reader(host, "imagefolder")
    data.settings = {"eval.holdout": "10%"}
    for name, count in {"a": 200, "b": 26, "c": 14, "d": 1}.items():
        for n in range(count):
            data.write(f"{name}/{n}.png", PICTURE)
    held = set(data.keys("--split", "eval"))
    assert Counter(key[0] for key in held) == {"a": 20, "b": 3, "c": 1}
    assert "d/0.png" in data.keys(eval__holdout=0.9)

    for n in range(10):
        data.write(f"a/0-new-{n}.png", PICTURE)
    moved = held ^ {key for key in data.keys("--split", "eval") if "new" not in key}
    assert len(moved) <= 3


@pytest.mark.sanitized
def test_rows_are_held_out_by_their_files_name(host):
    """With labels that repeat every ten rows, so that every tenth row would be one class."""
    tiny_shards.write_shards(host, [100, 100, 100])

    def held(**keys):
        settings = {"eval.holdout": "10%"} | {f"train.{key}": keys[key] for key in keys}
        said = host.run("data", "-c", "run.ini", "--split", "eval", "--keys", settings=settings)
        return [int(line) for line in said.stdout.split()]

    first = held()
    assert len(first) == 30
    assert len({n % 10 for n in first}) > 7
    assert first[:10] != [n - 100 for n in first[10:20]]
    (host.folder / "shards").rename(host.folder / "moved")
    (host.folder / "moved" / "000.tar").unlink()
    assert held(source="moved", shard_samples=100) == first[10:]
    settings = {"eval.holdout": "10%", "train.source": "moved", "train.shard_samples": 99}
    said = host.run("data", "-c", "run.ini", settings=settings, status=1).stderr
    assert "holds 100 samples, but should have 99" in said


def test_training_never_sees_the_holdout_also_after_a_resume_and_from_a_cache(host):
    census = ranks.Census(host, [9, 1, 14], 4)
    settings = census.settings | HOLDOUT | {"cache.dir": "cache"}
    ranks.train(host, 2, settings | {"run.stop_after": "2ba"}, status=75)
    ranks.train(host, 2, settings)
    keys = tiny_shards.keys(host, settings | {"train.lanes": 2})
    census.check(keys)
    assert 4 < host.output().summary()["eval/samples"] == 24 - len(keys)
    assert ranks.evaluate(host, settings)["eval/samples"] == 24 - len(keys)

    for split in "train", "eval":
        host.run("pack", "-c", "run.ini", split, "--split", split, settings=settings)
    packed = [
        tiny_shards.keys(host, census.settings | {"train.source": to}) for to in ("train", "eval")
    ]
    assert sorted(packed[0]) == sorted(keys)
    assert sorted(packed[0] + packed[1]) == list(range(24))


@pytest.mark.sanitized
def test_it_is_part_of_the_run(run):
    lenient = {"checkpoint.accept_repairs": "true", "checkpoint.accept_changes": "true"}
    config = (run.folder / "run.ini").read_text()
    run.host.write("bare.ini", config.split("[eval]")[0])

    def start(name, settings, status):
        settings = lenient | settings | {"run.name": name, "run.stop_after": "1ba"}
        return run.host.run("-c", "bare.ini", settings=settings, status=status).stderr

    start("without", {}, 75)
    assert "[eval] holdout was unset, and is now 25%" in start("without", HOLDOUT, 2)
    assert not warnings_in(start("run", HOLDOUT, 75))
    assert "holdout was 25%, and is now 30%" in start("run", {"eval.holdout": "30 %"}, 2)
    assert "holdout was 25%, and is now unset" in start("run", {}, 2)
    start("run", {"eval.holdout": 0.25}, 75)
    run.host.run("-c", run.output.path / "config.ini", settings={"run.stop_after": "9ba"})
    assert run.output.model_bytes() == run.named("whole", HOLDOUT).model_bytes()

    other = run.command("eval", settings={"eval.holdout": "50%"})
    assert "holdout is 50%, but was 25%" in other.stderr
    assert json.loads(other.stdout)["eval/samples"] in (20, 21)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *(({"eval.holdout": bad}, "such as 10%") for bad in (10, "0%", "100%", "%", "2,5%", "nan")),
        ({"eval.source": "other"}, "leave out one of the two keys"),
        ({"eval.split": "test"}, "leave out one of the two keys"),
        ({"eval.plugin": "imagefolder"}, "leave out one of the two keys"),
        ({"eval.holdout": "0.0001%"}, "too few samples for [eval] holdout = 0.0001%"),
    ],
)
def test_a_faulty_holdout_is_refused(run, change, cause):
    assert cause in run.refusal(HOLDOUT | change)
