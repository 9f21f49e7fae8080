"""The `tfrecord` data set, against the `tfrecord` package."""

import gzip
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support.formats import LABELS, PIXELS, Reader, assert_samples, flipped, image_file
from tfrecord.reader import tfrecord_loader
from tfrecord.writer import TFRecordWriter

pytestmark = pytest.mark.sanitized

SHAPE = "6, 5, 3"


@pytest.fixture
def data(host):
    return Reader(host, "tfrecord")


def write(data, name, examples):
    writer = TFRecordWriter(str(data.folder / name))
    for example in examples:
        writer.write(example)
    writer.close()
    return data.folder / name


def raw(row, **more):
    return {"image": (PIXELS[row].tobytes(), "byte"), "label": (LABELS[row], "int")} | more


def framed(message):
    length = struct.pack("<Q", len(message))
    return b"".join(part + TFRecordWriter.masked_crc(part) for part in (length, message))


def test_raw_pixels_read_as_the_package_reads_them(data):
    more = {"box": ([0.5, 1.5], "float"), "tags": ([b"a", b"b"], "byte"), "none": ([], "int")}
    path = write(data, "a.tfrecords", [raw(row, **more) for row in range(12)])
    theirs = list(tfrecord_loader(str(path), None, {"image": "byte", "label": "int"}))
    images = [np.frombuffer(one["image"], np.uint8).reshape(6, 5, 3) for one in theirs]
    keys = [f"a.tfrecords/{row}" for row in range(12)]
    assert_samples(data.read(shape=SHAPE), keys, images, [one["label"][0] for one in theirs])


def test_encoded_images_in_gzip_shards(data):
    files = [image_file(pixels, "JPEG") for pixels in PIXELS[:4]]
    for shard in range(2):
        examples = [
            {"image/encoded": (files[row], "byte"), "image/class/label": (300 + row, "int")}
            for row in (2 * shard, 2 * shard + 1)
        ]
        path = write(data, f"train-{shard}-of-2", examples)
        path.write_bytes(gzip.compress(path.read_bytes()))
    data.write("dataset_info.json", b"{}")
    keys = [f"train-{shard}-of-2/{row}" for shard in range(2) for row in range(2)]
    images = [Image.open(io.BytesIO(file)) for file in files]
    assert_samples(data.read(), keys, images, range(300, 304))
    data.run(model__classes=304)
    assert data.host.output().summary()["samples"] == 4


def test_lists_of_numbers(data):
    example = {"x": ([-0.5, 2.0], "float"), "ids": ([1, 2**40], "int"), "next": ([3, 4], "int")}
    write(data, "a.tfrecord", [example | {"y": (1, "int")}])
    assert data.read(input="x", target="y")[1].tolist() == [[-0.5, 2.0]]
    _, inputs, targets = data.read(input="ids", target="next")
    assert (inputs.tolist(), targets.tolist()) == ([[1, 2**40]], [[3, 4]])
    assert "holds reals" in data.failure(input="ids", target="x")


def test_a_list_need_not_be_packed(data):
    def nested(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    def feature(name, values):
        return nested(1, nested(1, name) + nested(2, nested(3, values)))

    features = feature(b"image", b"\x08\x05\x08\x06") + feature(b"label", b"\x08\x02")
    data.write("a.tfrecord", framed(nested(1, features)))
    assert [part.tolist() for part in data.read()[1:]] == [[[5, 6]], [2]]


@pytest.mark.parametrize(("level", "window"), [(-1, 15), (0, 15), (9, 15), (1, 9)])
def test_zlib_shards(data, level, window):
    """Each record is longer than a piece of the file."""
    noise = (np.random.default_rng(0).bytes(300_000), "byte")
    path = write(data, "a.tfrecord", [raw(row, noise=noise) for row in range(3)])
    path.write_bytes(zlib.compress(path.read_bytes(), level, window))
    keys = [f"a.tfrecord/{row}" for row in range(3)]
    assert_samples(data.read(shape=SHAPE), keys, PIXELS[:3], LABELS[:3])


@pytest.mark.parametrize("start", [b"\x1f\x8b", b"\x78\x9c"], ids=["gzip", "zlib"])
def test_a_length_that_starts_as_compressed_data_does_is_only_a_length(data, start):
    size = len(TFRecordWriter.serialize_tf_example(raw(0, pad=(bytes(30000), "byte"))))
    pad = bytes(30000 + int.from_bytes(start, "little") - size)
    assert write(data, "a.tfrecord", [raw(0, pad=(pad, "byte"))]).read_bytes()[:2] == start
    assert data.keys(shape=SHAPE) == ["a.tfrecord/0"]


RECORD = framed(TFRecordWriter.serialize_tf_example(raw(0)))
SIZE = len(RECORD)
HUGE = struct.pack("<Q", 2**60)

DAMAGE = {
    "cut data": (RECORD + RECORD[:50], f"ends at byte {SIZE + 50}, inside the record"),
    "cut header": (RECORD + RECORD[:5], f"inside the record from byte {SIZE}"),
    "cut gzip": (gzip.compress(RECORD)[:-3], "gzip data ends early"),
    "cut zlib": (zlib.compress(RECORD)[:-3], "zlib data ends early"),
    "flipped zlib": (flipped(zlib.compress(RECORD), -1), "zlib data is damaged: the checksum"),
    "flipped data": (RECORD + flipped(RECORD, 60), f"the record at byte {SIZE} is damaged"),
    "flipped length": (RECORD + flipped(RECORD, 1), f"the record at byte {SIZE} is damaged"),
    "web page": (b"<html>Not Found</html>", "looks like a web page"),
    "other message": (framed(b"\x0a\x7fshort"), "is not a tf.train.Example"),
    "huge": (HUGE + TFRecordWriter.masked_crc(HUGE), "a sample may take"),
    "other fields": (
        framed(TFRecordWriter.serialize_tf_example({"photo": (b"", "byte")})),
        'its fields are "photo"; set `input` and `target`',
    ),
    "negative": (
        framed(TFRecordWriter.serialize_tf_example(raw(0, label=(-1, "int")))),
        'sample "a.tfrecord/0": its label is -1',
    ),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_is_named(data, fault):
    content, cause = DAMAGE[fault]
    data.write("a.tfrecord", content)
    message = data.failure(shape=SHAPE, model__classes=5)
    assert "data/a.tfrecord: " in message
    assert cause in message


def test_an_index_finds_a_cut_between_records(data):
    data.write("a.tfrecord", RECORD * 3)
    data.host.run("index", "data/a.tfrecord", settings={"train.shape": SHAPE})
    data.write("a.tfrecord", RECORD * 2)
    assert f"has {2 * SIZE} bytes, but its index says {3 * SIZE}" in data.failure(shape=SHAPE)


def test_it_passes_selftest(data):
    for shard in range(2):
        write(data, f"{shard}.tfrecords", [raw(row) for row in range(shard, 12, 2)])
    assert "ok     threads read" in data.run("selftest", "tfrecord", shape=SHAPE).stdout
