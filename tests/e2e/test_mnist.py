"""The `mnist` data set."""

import gzip
import struct

import numpy as np
import pytest
from support import idx
from support.batches import CONFIG, first_batch, read_data
from support.formats import flipped
from support.host import FASHION
from support.web_server import WebServer
from torchvision.datasets import EMNIST

IMAGES_NAME = "train-images-idx3-ubyte"
LABELS_NAME = "train-labels-idx1-ubyte"

IMAGES = np.random.default_rng(1).integers(0, 256, (12, 5, 7), dtype=np.uint8)
LABELS = np.arange(12) % 10
GOOD_IMAGES = idx.encode(IMAGES)
GOOD_LABELS = idx.encode(LABELS)
PACKED = gzip.compress(GOOD_IMAGES, mtime=0)


def write(host, files):
    for name, data in files.items():
        host.write(f"data/{name}", "").write_bytes(data)


def assert_batch(batch, images, labels):
    np.testing.assert_array_equal(batch[0], images[:, None].astype(np.float32) / 255)
    np.testing.assert_array_equal(batch[1], labels)


def header(*dims):
    return bytes([0, 0, 8, len(dims)]) + struct.pack(f">{len(dims)}I", *dims)


def test_debians_files_are_read_whole(host):
    settings = {"train.source": FASHION, "eval.source": FASHION, "eval.batch_size": 10000}
    keys = read_data(host, "--keys", settings=settings).stdout.split()
    assert keys == [str(row) for row in range(60000)]
    assert_batch(first_batch(host, "--split", "eval", settings=settings), *idx.fashion("t10k"))


def test_split_chooses_the_files_and_is_not_inherited(host):
    idx.write_split(host.folder / "data", "train", IMAGES[:8], LABELS[:8])
    idx.write_split(host.folder / "data", "t10k", IMAGES[8:], LABELS[8:])
    assert_batch(first_batch(host, settings={"train.split": "test"}), IMAGES[8:], LABELS[8:])
    settings = {"train.split": "train", "eval.source": "data"}
    assert_batch(first_batch(host, "--split", "eval", settings=settings), IMAGES[8:], LABELS[8:])
    settings["eval.split"] = "train"
    assert_batch(first_batch(host, "--split", "eval", settings=settings), IMAGES[:8], LABELS[:8])


FORMS = {
    "plain": {IMAGES_NAME: GOOD_IMAGES, LABELS_NAME: GOOD_LABELS},
    "gzip": {f"{IMAGES_NAME}.gz": PACKED, f"{LABELS_NAME}.gz": gzip.compress(GOOD_LABELS)},
    "misnamed": {IMAGES_NAME: PACKED, f"{LABELS_NAME}.gz": GOOD_LABELS},
    "dotted": {"train-images.idx3-ubyte.gz": PACKED, "train-labels.idx1-ubyte": GOOD_LABELS},
    "torchvision": {f"MNIST/raw/{IMAGES_NAME}": PACKED, f"MNIST/raw/{LABELS_NAME}": GOOD_LABELS},
    "raw": {f"raw/{IMAGES_NAME}": PACKED, f"raw/{LABELS_NAME}": GOOD_LABELS},
    "beside a folder": {
        f"{IMAGES_NAME}/other": b"",
        "train-images.idx3-ubyte": GOOD_IMAGES,
        LABELS_NAME: GOOD_LABELS,
    },
    "members": {
        IMAGES_NAME: b"".join(map(gzip.compress, [GOOD_IMAGES[:9], GOOD_IMAGES[9:], b""])),
        LABELS_NAME: GOOD_LABELS,
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_files_reads_alike(host, form):
    write(host, FORMS[form])
    assert_batch(first_batch(host), IMAGES, LABELS)


@pytest.mark.parametrize("source", ["data", "data/EMNIST/raw"])
def test_emnist_reads_as_in_torchvision(host, source):
    folder = host.folder / "data/EMNIST/raw"
    letters = np.arange(15, 27)
    idx.write_split(folder, "emnist-letters-train", IMAGES[4:], letters[4:])
    idx.write_split(folder, "emnist-letters-test", IMAGES[:4], letters[:4])
    train, test = (EMNIST(host.folder / "data", "letters", train=one) for one in (True, False))
    settings = {"train.source": source, "eval.batch_size": 8}
    assert_batch(first_batch(host, settings=settings), train.data.numpy(), train.targets)
    result = read_data(host, settings=settings)
    assert f"classes    {len(train.classes)}\n" in result.stdout
    assert "transpose = true" in result.stderr

    idx.write_split(folder, "emnist-digits-train", IMAGES, LABELS)
    assert "set `subset` to one of" in read_data(host, settings=settings, status=2).stderr
    settings |= {"train.subset": "letters", "train.transpose": "true"}
    found = first_batch(host, "--split", "eval", settings=settings)
    assert_batch(found, test.data.numpy().transpose(0, 2, 1), test.targets)


def test_a_folders_query_stays_at_the_end(host):
    with WebServer() as server:
        server.files = {f"/set/{name}": data for name, data in FORMS["raw"].items()}
        settings = {"train.source": f"{server.endpoint}/set?sig=a/b"}
        assert_batch(first_batch(host, settings=settings), IMAGES, LABELS)
    assert all(request.target.endswith("?sig=a/b") for request in server.requests)


def test_a_bucket_that_denies_what_is_absent(host):
    with WebServer() as server:
        server.absent = 403
        settings = {"train.source": f"{server.endpoint}/set"}
        message = read_data(host, settings=settings, status=1).stderr
        assert f"/set/{IMAGES_NAME}: {server.endpoint} answers HTTP 403" in message
        server.files = {f"/set/{name}": data for name, data in FORMS["torchvision"].items()}
        assert_batch(first_batch(host, settings=settings), IMAGES, LABELS)


@pytest.mark.parametrize(("highest", "classes"), [(3, 10), (46, 47)])
def test_classes_follow_the_labels(host, highest, classes):
    idx.write_split(host.folder / "data", "train", IMAGES, LABELS.clip(0, 1) * highest)
    host.run("-c", host.write("run.ini", CONFIG))
    assert f'"shape":[{classes}]'.encode() in host.output().model_bytes().replace(b" ", b"")


def test_a_resume_goes_by_content_not_by_packing(host):
    config = host.write("run.ini", CONFIG)
    write(host, FORMS["plain"])
    host.run("-c", config)
    write(host, {IMAGES_NAME: PACKED})
    host.run("-c", config, settings={"run.duration": "2ep"})
    for name, good in FORMS["plain"].items():
        write(host, FORMS["plain"] | {name: flipped(good, -1)})
        result = host.run("-c", config, settings={"run.duration": "3ep"}, status=2)
        assert IMAGES_NAME in result.stderr
    assert host.output().summary()["steps"] == 2


BAD_IMAGES = {
    "empty": (b"", "is empty"),
    "cut header": (GOOD_IMAGES[:10], "truncated inside its IDX header"),
    "cut": (GOOD_IMAGES[:-1], "is truncated"),
    "overlong": (GOOD_IMAGES + b"\0", "is longer than the 12 images"),
    "cut, then packed": (gzip.compress(GOOD_IMAGES[:-1]), "is truncated"),
    "overlong, then packed": (gzip.compress(GOOD_IMAGES + b"\0"), "is longer than"),
    "packed, then cut": (PACKED[:200], "gzip data ends early"),
    "cut checksum": (PACKED[:-5], "gzip data ends early"),
    "cut gzip header": (PACKED[:5], "gzip data ends early"),
    "flipped": (flipped(PACKED, 200), "gzip data is damaged"),
    "trailing": (PACKED + b"extra", "other bytes after its gzip data"),
    "web page": (b"<html>Not Found</html>", "like a web page"),
    "floats": (b"\0\0\x0d" + GOOD_IMAGES[3:], "IDX type 13"),
    "swapped": (GOOD_LABELS, "holds labels, not images"),
    "flat": (idx.encode(IMAGES.reshape(12, -1)), "has 2 dimensions"),
    "none": (header(0, 28, 28), "holds no images"),
    "no pixels": (header(12, 0, 28), "0x28 pixels"),
    "huge pixels": (header(1, 2**32 - 1, 2**32 - 1), "from 1 to 67108864"),
    "huge count": (header(2**32 - 1, 8192, 8192), "is truncated"),
    "huge count, packed": (gzip.compress(header(2**32 - 1, 28, 28)), "is truncated"),
    "mismatched": (idx.encode(IMAGES[:11]), f"has 11 images, but data/{LABELS_NAME} has 12"),
}


@pytest.mark.parametrize("fault", BAD_IMAGES)
def test_damage_is_named(host, fault):
    data, cause = BAD_IMAGES[fault]
    write(host, {IMAGES_NAME: data, LABELS_NAME: GOOD_LABELS})
    message = read_data(host, status=1).stderr
    assert f"data/{IMAGES_NAME}" in message
    assert cause in message


def test_damaged_labels_are_named(host):
    write(host, {IMAGES_NAME: GOOD_IMAGES, LABELS_NAME: GOOD_LABELS[:-1]})
    assert f"data/{LABELS_NAME}: is truncated" in read_data(host, status=1).stderr


def test_missing_files_are_named(host):
    for name in (IMAGES_NAME, LABELS_NAME):
        assert f"data/{name}: not found" in read_data(host, status=1).stderr
        write(host, {IMAGES_NAME: GOOD_IMAGES})


def test_the_cache_limit_counts_unpacked_bytes(host):
    write(host, {IMAGES_NAME: gzip.compress(idx.encode(np.zeros((12, 100, 100))))})
    write(host, {LABELS_NAME: GOOD_LABELS})
    message = read_data(host, settings={"cache.limit": "100KiB"}, status=2).stderr
    assert "take 120000 bytes, but [cache] limit is 102400" in message
