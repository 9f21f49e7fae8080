"""A source that holds several splits gives [train] and [eval] their own."""

import json

import pytest
from PIL import Image
from safetensors import safe_open
from support.formats import LABELS, PIXELS, Reader, image_file, sample_files, tar_file
from support.mds import MDSWriter, merge_index
from support.small_run import as_begun_by_1_0
from tfrecord.writer import TFRecordWriter

pytestmark = pytest.mark.sanitized

EVAL = ("--split", "eval")
INHERITING = {"eval__batch_size": 64}  # an [eval] without a source


@pytest.fixture
def data(host):
    return Reader(host, "webdataset")


def write_shards(data, names):
    """A shard of one sample for each name, whose key is its place among the names."""
    for row, name in enumerate(names.split()):
        data.write(f"{name}.tar", tar_file(sample_files([row])))


@pytest.mark.parametrize(
    ("names", "source", "train", "evaluated"),
    [
        ("train-0 train-1 validation-0 test-0", "data", "01", "2"),
        ("train-0 train-1 test-0 test-1", "data/*.tar", "01", "23"),
        ("in1k_Train0 in1k_Val0", "data", "0", "1"),
        ("petsTraining petsDev", "data", "0", "1"),
        ("test_set-train-0 test_set-valid-0", "data", "0", "1"),
        ("test/train/0 test/train/1 test/val/0", "data/**.tar", "01", "2"),
        ("train/0 train/1 test/0 val/0 old/0", "data", "01", "3"),
        ("a/train b/train a/test b/test", "data/a::data/b", "01", "23"),
    ],
)
def test_each_section_takes_its_split(data, names, source, train, evaluated):
    write_shards(data, names)
    assert data.keys(source=source) == list(train)
    assert data.keys(*EVAL, source=source, **INHERITING) == list(evaluated)
    assert data.keys(*EVAL, source=source, eval__source=source) == list(evaluated)


def test_an_index_lists_all_splits_and_gives_each_its_own(data):
    write_shards(data, "train-0 train-1 val-0 test-0")
    assert "shards     4\n" in data.run("index", "data", split="train").stdout
    for source in "data", "data/index.json":
        assert data.keys(source=source) == list("01")
    assert 'takes the split "train", 2 of 4 shards' in data.run(**INHERITING).stderr
    summary = data.host.output().summary()
    assert (summary["samples"], summary["eval/samples"]) == (2, 1)


def test_split_chooses_and_is_not_inherited(data):
    write_shards(data, "test-0 train-0 validation-0")
    assert data.keys(split="test") == ["0"]
    assert data.keys(split="all") == list("012")
    assert data.keys(source="data/{test,train}-0.tar", split="train") == ["1"]
    assert data.keys(*EVAL, split="train", **INHERITING) == ["2"]
    assert data.keys(*EVAL, eval__split="test") == ["0"]
    assert data.keys(*EVAL, eval__split="train") == ["1"]
    assert 'show no split "test"' in data.failure(source="data/train-*", split="test", status=2)


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ("data/test-*.tar", "01"),
        ("data/train-*.tar", "23"),
        ("data/{train,test}-*.tar", "2301"),
        ("data/train-0.tar::data/test-{0..1}.tar", "201"),
    ],
)
def test_what_a_source_spells_out_is_meant(data, source, keys):
    write_shards(data, "test-0 test-1 train-0 train-1")
    assert data.keys(source=source) == list(keys)
    assert data.keys(*EVAL, eval__source=source) == list(keys)


@pytest.mark.parametrize("names", ["extra-0 train-0", "contest latest", "test/a test/b"])
def test_names_without_held_out_data_are_all_taken(data, names):
    write_shards(data, names)
    assert data.keys(source="data/**.tar") == list("01")


@pytest.mark.parametrize(
    "names",
    ["shard-0 test-0", "test-0 val-0", "bullet_train cat test_tube", "train/train val/train"],
)
def test_names_that_leave_it_open_are_refused(data, names):
    write_shards(data, names)
    assert "holds several splits" in data.failure(source="data/**.tar", status=2)
    assert len(data.keys(source="data/**.tar", split="all")) == len(names.split())


def test_a_run_that_has_begun_on_them_is_only_warned(data):
    write_shards(data, "shard-0 test-0")
    data.run(split="all", model__classes=5)
    as_begun_by_1_0(data.host.output())
    said = data.run(model__classes=5, run__duration="2ep").stderr
    assert "warning: data: holds several splits" in said
    assert data.host.output().summary()["samples"] == 4


@pytest.mark.parametrize("names", ["train-0 train-1", "0 1"])
@pytest.mark.parametrize("command", [["data", *EVAL], ["check"], ["pack", "out", *EVAL]])
def test_eval_never_inherits_the_training_data(data, names, command):
    write_shards(data, names)
    said = data.run(*command, model__classes=5, **INHERITING, status=2).stderr
    assert "[eval] needs a `source` of its own" in said


def write_tfds(data, splits):
    """`splits` gives the rows of each shard."""
    for split, shards in splits.items():
        for number, rows in enumerate(shards):
            name = f"pets-{split}.tfrecord-{number:05}-of-{len(shards):05}"
            writer = TFRecordWriter(str(data.folder / name))
            for row in rows:
                writer.write({"image": (image_file(PIXELS[row]), "byte"), "label": (row, "int")})
            writer.close()
    counts = [
        {"name": split, "shardLengths": [str(len(rows)) for rows in shards]}
        for split, shards in splits.items()
    ]
    data.write("dataset_info.json", json.dumps({"name": "pets", "splits": counts}).encode())
    features = {"featuresDict": {"features": {"label": {"classLabel": {"numClasses": "7"}}}}}
    data.write("features.json", json.dumps(features).encode())
    data.write("label.labels.txt", "".join(f"{name}\n" for name in "abcdefg").encode())


def test_a_tfds_folder_gives_splits_counts_and_classes(host):
    data = Reader(host, "tfrecord")
    write_tfds(data, {"train": [[0, 1], [2]], "test": [[3, 4]], "extra": [[5]]})
    assert data.read()[2].tolist() == [0, 1, 2]
    assert data.read(*EVAL, **INHERITING)[2].tolist() == [3, 4]
    assert data.read(source="data/*-extra.*")[2].tolist() == [5]
    data.run(**INHERITING)
    with safe_open(host.output().path / "model.safetensors", "numpy") as model:
        assert json.loads(model.metadata()["class_names"]) == list("abcdefg")

    first, second = sorted(data.folder.glob("pets-train*"))
    first.write_bytes(second.read_bytes())
    assert "holds 1 samples, but should have 2" in data.failure()
    assert data.read(use_index="false")[2].tolist() == [2, 2]


@pytest.mark.parametrize("merged", [False, True])
def test_mds_splits_are_folders(host, merged):
    data = Reader(host, "mds")
    splits = {"train": range(5), "val": range(5, 8), "test": range(8, 12)}
    for split, rows in splits.items():
        columns = {"image": "png", "label": "int"}
        with MDSWriter(out=str(data.folder / split), columns=columns, size_limit=600) as writer:
            for row in rows:
                writer.write({"image": Image.fromarray(PIXELS[row]), "label": LABELS[row]})
    if merged:
        merge_index([str(data.folder / name / "index.json") for name in splits], str(data.folder))
    assert data.read()[2].tolist() == LABELS[:5]
    assert data.read(*EVAL, **INHERITING)[2].tolist() == LABELS[5:8]
    assert data.read(*EVAL, eval__split="test")[2].tolist() == LABELS[8:]
    assert data.read(source="data/test")[2].tolist() == LABELS[8:]
    said = data.failure(*EVAL, source="data/train", **INHERITING, status=2)
    assert "[eval] needs a `source` of its own" in said
