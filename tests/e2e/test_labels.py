"""Labels in JSON, as names, as folders, and counted from 1."""

import gzip
import json
import unicodedata

import pytest
import webdataset
from PIL import Image
from safetensors import safe_open
from support.formats import PIXELS, Reader, image_file, tar_file
from support.host import warnings_in
from support.mds import MDSWriter
from tfrecord.writer import TFRecordWriter
from torchvision.datasets import ImageFolder

pytestmark = pytest.mark.sanitized

PNG = image_file(PIXELS[0])
EVAL = ("--split", "eval")
COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture
def data(host):
    return Reader(host, "webdataset")


def write_tar(data, labels, field="cls", name="a.tar"):
    rows = enumerate(labels)
    members = [one for n, label in rows for one in ((f"{n}.png", PNG), (f"{n}.{field}", label))]
    data.write(name, tar_file(members))


def write_field(data, plugin, labels):
    """The field is called `y`; `labels` are texts, or integers."""
    are_texts = isinstance(labels[0], str)
    if plugin == "webdataset":
        write_tar(data, [str(label).encode() for label in labels], "y")
    elif plugin == "tfrecord":
        writer = TFRecordWriter(str(data.folder / "a.tfrecord"))
        for label in labels:
            value = (label.encode(), "byte") if are_texts else (label, "int")
            writer.write({"image": (PNG, "byte"), "y": value})
        writer.close()
    else:
        columns = {"image": "png", "y": "str" if are_texts else "uint8"}
        with MDSWriter(out=str(data.folder), columns=columns) as writer:
            for label in labels:
                writer.write({"image": Image.fromarray(PIXELS[0]), "y": label})


def targets(data, *arguments, **keys):
    return data.read(*arguments, **keys)[2].tolist()


def stored(data, key):
    with safe_open(data.host.output().path / "model.safetensors", "numpy") as model:
        return json.loads(model.metadata()[key])


EACH_FORMAT = pytest.mark.parametrize("plugin", ["webdataset", "tfrecord", "mds"])


@EACH_FORMAT
def test_a_member_of_json(host, plugin):
    data = Reader(host, plugin)
    rows = [{"note": '"label": 0, }', "label": n, "score": float("nan")} for n in (3, 1)]
    write_field(data, plugin, [json.dumps(row, indent=4) for row in rows])
    assert targets(data, target="y.label") == [3, 1]
    advice = '`target = y.NAME` picks a member of "note", "label", "score"'
    for target in "y", "y.lable", "cls":
        assert advice in data.failure(target=target)


def test_what_a_member_may_hold(data):
    values = [2, 3.0, True, "4", "dog"]
    rows = [json.dumps({"a": {"größe": value}, "größe": 0}) for value in values]
    write_tar(data, [gzip.compress(row.encode("utf-16")) for row in rows], "json.gz")
    keys = {"target": "json.gz.b;json.gz.a.größe", "class_names": "cat, dog, e, f, g"}
    assert targets(data, **keys) == [2, 3, 1, 4, 1]
    for value in "1.5", "null", "NaN", '["dog"]':
        write_tar(data, [b'{"label": %s}' % value.encode()], "json")
        assert f'"json.label" holds {value}, which' in data.failure(target="json.label")
    write_tar(data, [b'{"label": [1, 2]}'], "json")
    assert "add up to 3, so they are not the classes' probabilities" in data.failure(
        target="json.label"
    )


def test_a_field_comes_before_a_member_or_a_folder(data):
    fields = {"png": PNG, "json": b'{"label": 1}', "json.label": b"2", "folder": b"3"}
    data.write("a.tar", tar_file((f"cat/0.{name}", content) for name, content in fields.items()))
    assert targets(data, target="json.label") == [2]
    assert targets(data, target="folder") == [3]


def test_pack_writes_the_class_and_keeps_the_json(data):
    write_tar(data, [gzip.compress(b'{"label": "dog", "id": 7}')], "json.gz")
    data.run("pack", "out", target="json.gz.label", class_names="cat, dog")
    shard = str(data.host.folder / "out/shard-000000.tar")
    (sample,) = webdataset.WebDataset([shard], shardshuffle=False).decode()
    assert (sample["cls"], sample["json"]) == (1, {"label": "dog", "id": 7})


@EACH_FORMAT
def test_labels_that_are_names(host, plugin):
    data = Reader(host, plugin)
    write_field(data, plugin, ["red fox\r\n", "\ufeffdog", DECOMPOSED, "\ufeff1"])
    data.settings = {"train.target": "y"}
    assert "`class_names = cat, dog`" in data.failure()
    assert 'holds "dog", which is not a class\'s name' in data.failure(class_names="a, red fox")
    assert "the name of several classes" in data.failure(class_names="red fox, red fox")
    names = ["dog", COMPOSED, "red fox"]
    assert targets(data, class_names=", ".join(names)) == [2, 0, 1, 1]
    data.run(class_names=", ".join(names))
    assert stored(data, "class_names") == names


def test_an_index_gives_the_names_to_both_splits(data):
    write_tar(data, [COMPOSED.encode(), b"dog"], name="one/a.tar")
    write_tar(data, [b"dog"], name="two/a.tar")
    index = {"shardlist": [{"url": "a.tar"}], "class_names": ["dog", DECOMPOSED]}
    data.write("one/index.json", json.dumps(index, ensure_ascii=False).encode("utf-16"))
    data.settings = {"train.source": "data/one", "eval.source": "data/two"}
    assert targets(data) == [1, 0]
    data.run("check")
    data.write("two/index.json", json.dumps(index | {"class_names": ["dog", COMPOSED]}).encode())
    data.run("check")


def test_an_index_may_have_its_names_from_readlines(data):
    write_tar(data, [b"dog\n", b"cat"])
    index = {"shardlist": [{"url": "a.tar"}], "class_names": ["cat\n", "dog\r\n"]}
    data.write("index.json", json.dumps(index).encode())
    assert targets(data) == [1, 0]


def test_numerals_are_names_only_in_the_option(data):
    write_tar(data, [b"2", b"1"])
    index = {"shardlist": [{"url": "a.tar"}], "class_names": ["1", "10", "2"]}
    data.write("index.json", json.dumps(index).encode())
    assert targets(data) == [2, 1]
    assert targets(data, class_names="2, 7, 1") == [0, 2]


def test_folders_are_numbered_as_torchvision_numbers_them(data):
    paths = [f"{name}/{row}.png" for row, name in enumerate(["dog", "10", "Zebra", "2", "dog"])]
    for path in paths:
        data.write(f"tree/{path}", PNG)
    theirs = ImageFolder(data.folder / "tree")
    data.write("a.tar", tar_file((f"./set/{path}", PNG) for path in paths[:2]))
    data.write("b.tar", tar_file((path, PNG) for path in paths[2:]))
    assert "set `target = folder`" in data.failure()
    expected = [theirs.class_to_idx[path.split("/")[0]] for path in paths]
    assert targets(data, target="folder") == expected
    assert targets(data, target="folder", class_names="2, 10, dog, Zebra") == [2, 1, 3, 0, 2]
    data.run("index", "data", target="folder")
    assert json.loads((data.folder / "index.json").read_text())["class_names"] == theirs.classes
    assert "reading all shards" not in data.run("data", target="folder").stderr
    assert "at once" in data.run("index", "data/a.tar", target="folder", status=2).stderr


def test_eval_numbers_its_folders_as_train_does(data):
    data.write("train.tar", tar_file((f"{name}/0.png", PNG) for name in ("a", DECOMPOSED, "dog")))
    data.write("val.tar", tar_file((f"{name}/0.png", PNG) for name in ("dog", COMPOSED)))
    data.settings = {"train.target": "folder", "eval.batch_size": 8}
    assert targets(data, *EVAL) == [2, 1]
    data.run("pack", "out", *EVAL)
    assert sorted(targets(data, target="cls", source="out")) == [1, 2]
    data.write("val.tar", tar_file([("fox/0.png", PNG)]))
    assert 'holds "fox", which is not a class\'s name' in data.failure(*EVAL)
    data.write("val.tar", tar_file([("./0.png", PNG)]))
    assert "no folder in its key" in data.failure(*EVAL)


@EACH_FORMAT
def test_labels_from_one(host, plugin):
    data = Reader(host, plugin)
    write_field(data, plugin, [1, 2, 3])
    data.settings = {"train.target": "y", "model.classes": 3}
    assert "set `first_label = 1`" in data.failure()
    assert targets(data, first_label=1) == [0, 1, 2]
    assert "holds 1, but `first_label` is 2" in data.failure(first_label=2)


@pytest.mark.parametrize("indexed_from", [0, 1])
def test_a_class_too_many_for_labels_from_one(data, indexed_from):
    write_tar(data, [b"1", b"2", b"3"])
    data.run("index", "data", first_label=indexed_from)
    (warning,) = warnings_in(data.run("check").stderr)
    assert "no 0, so class 0 is never learnt" in warning
    assert "`first_label = 1` for a model of 3 classes" in warning
    assert warnings_in(data.run(first_label=1).stderr) == []
    assert stored(data, "classes") == 3


def test_a_formats_default_stays_a_default_in_eval(data):
    """Only so does a run from before an option existed resume."""
    write_tar(data, [b"0", b"1"])
    data.run(model__classes=2, eval__source="data")
    assert "eval.first_label" in data.host.output().json("attempts/1")["identity"]["defaults"]


def test_raw_pixels_are_told_of_shape(data):
    data.write("a.tar", tar_file([("0.png", PIXELS[0].tobytes()), ("0.cls", b"0")]))
    assert "if they are raw pixels, set `shape`" in data.failure()
    data.write("a.tar", tar_file([("0.png", PNG[:60]), ("0.cls", b"0")]))
    assert "`shape`" not in data.failure()
