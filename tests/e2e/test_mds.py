"""The `mds` data set, against mosaicml-streaming."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.formats import LABELS, PIXELS, Reader, assert_samples, flipped
from support.host import warnings_in
from support.images import noise, opened, photo
from support.mds import LocalDataset, MDSWriter, get_hashes, merge_index

pytestmark = pytest.mark.sanitized

KEYS = [str(row) for row in range(12)]
SHARD = "shard.00001.mds"


@pytest.fixture
def data(host):
    return Reader(host, "mds")


def write(folder, image="png", label="int", convert=Image.fromarray, rows=range(12), **options):
    columns = {"label": label, "image": image, "caption": "str", "weight": "float32"}
    with MDSWriter(out=str(folder), columns=columns, **{"size_limit": 1200} | options) as writer:
        for row in rows:
            sample = {"image": convert(PIXELS[row]), "label": LABELS[row], "caption": "x" * row}
            writer.write(sample | {"weight": np.float32(row)})


def edit_index(data, change):
    path = data.folder / "index.json"
    index = json.loads(path.read_text())
    change(index["shards"][1])
    path.write_text(json.dumps(index))


@pytest.mark.parametrize(
    ("image", "convert", "label"),
    [
        ("jpeg", Image.fromarray, "int"),
        ("png", Image.fromarray, "uint8"),
        ("pil", Image.fromarray, "int16"),
        ("pil", lambda pixels: Image.fromarray(pixels[..., 0]), "str_int"),
        ("pil", lambda pixels: Image.fromarray(pixels[..., [0, 1, 2, 0]]), "json"),
        ("ndarray", np.array, "int32"),
        ("ndarray:uint8", np.array, "uint64"),
        ("ndarray:uint8:6,5,3", np.array, "int"),
    ],
)
def test_each_encoding_reads_as_the_library_reads_it(data, image, convert, label):
    write(data.folder, image, label, convert)
    theirs = LocalDataset(str(data.folder))[:]
    images = [one["image"] for one in theirs]
    images = [one.convert("RGB") if isinstance(one, Image.Image) else one for one in images]
    assert_samples(data.read(), KEYS, images, [one["label"] for one in theirs])


def write_pictures(data, pictures):
    """Returns them as the library reads them."""
    with MDSWriter(out=str(data.folder), columns={"image": "pil", "label": "int"}) as writer:
        for picture in pictures:
            writer.write({"image": picture, "label": 0})
    return [one["image"] for one in LocalDataset(str(data.folder))[:]]


def noise_in(mode):
    size = (45, 30)
    if mode == "F" or mode.startswith("I"):
        values = noise(*size[::-1], highest=1000) / 3 - 20 * (len(mode) == 1)
        kind = {"F": "<f4", "I": "<i4", "I;16B": ">u2"}.get(mode, "<u2")
        return Image.frombytes(mode, size, values.astype(kind).tobytes())
    return Image.frombytes(mode, size, noise(len(Image.new(mode, size).tobytes())).tobytes())


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_of_pil_is_converted_as_pillow_converts_it(data, mode):
    (theirs,) = write_pictures(data, [noise_in(mode)])
    expected = (theirs.convert("LA") if mode == "La" else theirs).convert("RGB")
    if mode == "LAB":  # Pillow interpolates in a table, which is coarse where RGB saturates
        found = data.read()[1][0].transpose(1, 2, 0) * 255
        assert np.abs(found - expected).mean() < 1
    else:
        assert_samples(data.read(), ["0"], [expected], [0])


@pytest.mark.parametrize(
    ("picture", "warning"),
    [
        (noise_in("P"), "of mode P are all black"),
        (noise_in("I;16"), "of mode I;16 are cut"),
        (Image.new("F", (2, 2), 0.5), "of mode F are cut"),
        (Image.new("I", (2, 2), 255), None),
    ],
)
def test_what_a_mode_loses_is_said_once(data, picture, warning):
    write_pictures(data, [picture] * 3)
    said = warnings_in(data.run("data").stderr)
    assert [warning in line for line in said] == ([True] if warning else [])


@pytest.mark.parametrize("encoding", ["jpeg", "bytes"])
def test_photos_are_turned_upright(data, encoding):
    path = data.host.folder / "photo"
    path.write_bytes(photo("JPEG", 6, (6, 5)))
    with Image.open(path) as picture:
        stored = path.read_bytes() if encoding == "bytes" else picture
        write(data.folder, encoding, convert=lambda _: stored, rows=[0])
    theirs = LocalDataset(str(data.folder))[0]["image"]
    upright = ImageOps.exif_transpose(opened(theirs) if encoding == "bytes" else theirs)
    assert_samples(data.read(exif="true"), ["0"], [upright], LABELS[:1])


def test_raw_bytes_take_a_shape(data):
    write(data.folder, "bytes", convert=np.ndarray.tobytes)
    assert_samples(data.read(shape="6, 5, 3"), KEYS, PIXELS, LABELS)


def test_arrays_hold_tokens(data):
    tokens = np.arange(301, dtype=np.uint16) * 200
    with MDSWriter(out=str(data.folder), columns={"x": "ndarray", "y": "ndarray:int32"}) as writer:
        writer.write({"x": tokens[:-1], "y": tokens[1:].astype(np.int32)})
    _, inputs, targets = data.read()
    assert (inputs.tolist(), targets.tolist()) == ([tokens[:-1].tolist()], [tokens[1:].tolist()])


@pytest.mark.parametrize("compression", [None, "gz", "zstd:7", "bz2"])
def test_every_compression_and_hash_is_accepted(data, compression):
    write(data.folder, compression=compression, hashes=sorted(get_hashes()))
    assert_samples(data.read(source="data/index.json"), KEYS, PIXELS, LABELS)


def test_merged_indexes_and_empty_shards_train(data):
    write(data.folder / "a", rows=range(5), size_limit=10)
    write(data.folder / "b", rows=range(5, 12))
    merge_index([str(data.folder / part / "index.json") for part in "ab"], str(data.folder))
    assert json.loads((data.folder / "index.json").read_text())["shards"][0]["samples"] == 0
    assert_samples(data.read(), KEYS, PIXELS, LABELS)
    data.run(model__classes=5, run__duration="2ep")
    assert data.host.output().summary()["samples"] == 24


@pytest.mark.parametrize("name", ["sha1", "xxh32", "xxh64", "xxh3_64", "xxh128"])
def test_a_hash_finds_a_flipped_bit(data, name):
    write(data.folder, hashes=[name])
    data.write(SHARD, flipped((data.folder / SHARD).read_bytes(), -1))
    assert f"data/{SHARD}: is damaged: its {name} hash" in data.failure()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content[:700], "ends at byte 700"),
        (lambda content: content + b"\0", "but the index says"),
        (lambda content: flipped(content, 0), "samples, but the index"),
        (lambda content: flipped(content, 8), "columns do not add up"),
        (lambda content: content[:4] + bytes(4) + content[8:], "the offset at byte 4 is damaged"),
    ],
)
def test_damage_is_named_without_a_hash(data, change, cause):
    write(data.folder)
    data.write(SHARD, change((data.folder / SHARD).read_bytes()))
    message = data.failure()
    assert f"data/{SHARD}: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda shard: shard["raw_data"].update(basename="../x"), "outside the index's folder"),
        (lambda shard: shard.update(compression="br"), "shard 1 is compressed with br"),
        (lambda shard: shard.update(format="csv"), 'has the format "csv"'),
        (lambda shard: shard["column_sizes"].pop(), "lacks its file, its count or its columns"),
        (lambda shard: shard["column_encodings"].__setitem__(1, "pkl"), 'the encoding "pkl"'),
    ],
)
def test_a_bad_index_is_named(data, change, cause):
    write(data.folder)
    edit_index(data, change)
    assert cause in data.failure()


def test_missing_things_are_named(data):
    assert "data/index.json: not found" in data.failure()
    write(data.folder)
    assert 'its fields are "caption", "image", "label", "weight"' in data.failure(target="kind")


def test_it_passes_selftest(data):
    write(data.folder)
    assert "ok     threads read" in data.run("selftest", "mds").stdout
