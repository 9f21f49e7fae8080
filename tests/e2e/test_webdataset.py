"""The `webdataset` data set, against the library of that name and GNU tar."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
import tarfile
import zlib

import numpy as np
import pytest
import webdataset
import zstd
from braceexpand import braceexpand
from support.formats import (
    LABELS,
    PIXELS,
    Reader,
    assert_samples,
    flipped,
    image_file,
    npy_file,
    sample_files,
    tar_file,
)
from support.real_data import real_data
from support.web_server import WebServer

pytestmark = pytest.mark.sanitized

# Each member takes two blocks: sample N starts at byte 2048 N.
TAR = tar_file(sample_files(range(4)))
PNG = image_file(PIXELS[0])


@pytest.fixture
def data(host):
    return Reader(host, "webdataset")


def by_library(*paths):
    """Keys, images and labels."""
    shards = webdataset.WebDataset(list(map(str, paths)), shardshuffle=False)
    samples = shards.decode("pil").to_tuple("__key__", "jpg;jpeg;png;ppm", "cls")
    return list(zip(*samples, strict=True))


def write_shards(data, *names):
    """A shard of one sample for each name, whose key is its place among the names."""
    for row, name in enumerate(names):
        data.write(name, tar_file(sample_files([row])))


def test_the_librarys_shards_read_as_it_reads_them(data):
    with webdataset.ShardWriter(str(data.folder / "%02d.tar"), maxcount=5, verbose=0) as writer:
        for row, pixels in enumerate(PIXELS):
            kind = ("jpg", "png", "ppm")[row % 3]
            key = f"größe.v1/{'long' * row * 4}{row}"
            writer.write({"__key__": key, kind: pixels, "cls": LABELS[row], "json": {}, "txt": ""})
    assert_samples(data.read(), *by_library(*sorted(data.folder.iterdir())))


def test_cifar_reads_as_the_library_reads_it(data):
    shard = real_data("cifar10") / "test-000001.tar.gz"
    assert_samples(data.read(source=shard, run__batch_size=5000), *by_library(shard))


@pytest.mark.parametrize("form", ["gnu", "pax", "ustar", "v7"])
def test_gnu_tars_read_as_the_library_reads_them(data, form):
    folder = "d" if form == "v7" else "folder" * 12 + "/" + "deeper" * 8
    for name, content in sample_files(range(4), f"tree/{folder}/{{}}"):
        data.write(name, content)
    (data.folder / "tree/soft.png").symlink_to("nowhere")
    os.link(data.write("tree/README", b"read me"), data.folder / "tree/hard.png")
    command = ["tar", f"--format={form}", "--sort=name", "-cf", "a.tar", "-C", "tree", "."]
    subprocess.run(command, cwd=data.folder, check=True)
    assert_samples(data.read(), *by_library(data.folder / "a.tar"))
    assert '"./hard.png" is a link' in data.run("data").stderr


PACKINGS = {
    "gzip": gzip.compress,
    "gzip members": lambda tar: gzip.compress(tar[:700]) + gzip.compress(tar[700:]),
    "gzip, padded by bsdtar": lambda tar: gzip.compress(tar).ljust(10240, b"\0"),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_compression_is_found_by_content_and_so_is_its_cut(data, packing):
    packed = PACKINGS[packing](TAR)
    data.write("a.tar", packed)
    assert_samples(data.read(), "0123", PIXELS[:4], LABELS[:4])
    data.write("a.tar", packed[:300])
    message = data.failure()
    assert "data/a.tar: is truncated" in message
    assert "byte 300" in message


def test_a_gzip_member_may_begin_or_end_anywhere_in_a_piece(data):
    """Shards are read in pieces of 256 KiB. bgzip's headers have an extra field, gzip's a name."""
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\2\0BC" + b"name\0" + b"note\0"
    header += (zlib.crc32(header) & 0xFFFF).to_bytes(2, "little")
    members = [header + gzip.compress(TAR[at : at + 1])[10:] for at in range(40)]
    packed = gzip.compress(b"")
    for cut, member in enumerate(members):
        packed = packed.ljust((cut + 1) * 2**18 - cut, b"\0") + member
    packed += gzip.compress(TAR[40:])
    assert len(members[0]) < 40
    assert zlib.decompress(members[0], wbits=31) == TAR[:1]
    data.write("a.tar", packed)
    assert_samples(data.read(), "0123", PIXELS[:4], LABELS[:4])


def test_a_name_that_starts_as_bzip2_does_is_only_a_name(data):
    data.write("a.tar", tar_file(sample_files([0], "BZh9")))
    assert data.keys() == ["BZh9"]


def test_macos_files_and_other_strays_do_not_split_a_sample(data):
    strays = ["d/._0.png", "d/.DS_Store", "__MACOSX/._0.png", "__meta__/x.json", "d/README", "._d"]
    members = [("d/0.PNG", PNG), *((name, b"junk") for name in strays), ("d/0.cls", b" 3\r\n")]
    keys = ["d/0", "__x__", "decomposed-e\u0301"]
    members += sample_files([1], keys[1]) + sample_files([2], keys[2])
    attributes = {
        "LIBARCHIVE.xattr.com.apple.provenance": "AQIA",
        "SCHILY.xattr.com.apple.provenance": "\1\2\0",
    }
    data.write("a.tar", tar_file(members, tarfile.PAX_FORMAT, attributes))
    assert_samples(data.read(), keys, PIXELS[:3], [3, *LABELS[1:3]])


def test_input_and_target_choose_the_fields(data):
    members = [
        *sample_files([1], "a"),
        ("a.left.png", PNG),
        ("a.fine.cls.gz", gzip.compress(b"41")),
    ]
    data.write("a.tar", tar_file(members))
    assert_samples(
        data.read(input="left.jpg;left.png", target="fine.cls.gz"), "a", PIXELS[:1], [41]
    )


def test_raw_pixels_need_a_shape(data):
    data.write("a.tar", tar_file([("a.bin", PIXELS[0].tobytes()), ("a.cls", b"1")]))
    assert_samples(data.read(input="bin", shape="6, 5, 3"), "a", PIXELS[:1], [1])
    assert "has 90 values, but `shape` makes 75" in data.failure(input="bin", shape="5, 5, 3")


@pytest.mark.parametrize("kind", ["uint8", "uint16", "int32", "int64"])
def test_npy_fields_hold_tokens(data, kind):
    tokens = np.array([5, 200, 7, np.iinfo(kind).max // 2], kind)
    files = [("a.input.npy", npy_file(tokens[:-1])), ("a.target.npy", npy_file(tokens[1:]))]
    data.write("a.tar", tar_file(files))
    _, inputs, targets = data.read()
    assert inputs.dtype == np.int64
    assert (inputs.tolist(), targets.tolist()) == ([tokens[:-1].tolist()], [tokens[1:].tolist()])


@pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
def test_npy_fields_hold_reals(data, kind):
    values = np.array([-1.5, 0.1, 3e-6, 6e4], kind)
    data.write("a.tar", tar_file([("a.npy", npy_file(values)), ("a.cls", b"0")]))
    np.testing.assert_array_equal(data.read(input="npy")[1], [values.astype(np.float32)])


@pytest.mark.parametrize(
    "pattern",
    ["{08..10}", "{10..8}", "{0..10..5}", "{a..c}{1,2}", "x{,1,{2..3}}", "{x}{1,1}", r"\{1,2\}"],
)
def test_braces_expand_as_in_the_library(data, pattern):
    names = list(braceexpand(pattern + ".tar"))
    write_shards(data, *(distinct := sorted(set(names))))
    assert data.keys(source=f"data/{pattern}.tar") == [str(distinct.index(n)) for n in names]


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ("data", "012"),
        ("data/", "012"),
        ("data/b.tar::data/a-{1..0}.tar", "210"),
        ("data/a-*", "01"),
        ("data/?.tar", "2"),
        ("data/*/*.tar", "34"),
        ("data/**.tar", "01234"),
        ("data/{y,x}", "43"),
    ],
)
def test_sources(data, source, keys):
    write_shards(data, "a-0.tar", "a-1.tar", "b.tar", "x/c.tar", "y/d.tar", ".hidden.tar")
    data.write("notes.txt", b"no shard")
    assert data.keys(source=source) == list(keys)


def test_a_bracket_in_a_name(data):
    write_shards(data, "x [1]/a.tar", "x [1]/b.tar")
    assert "write [[] for a literal [" in data.failure(source="data/x [1]/*.tar")
    for source in "data/x [[]1]/*.tar", "data/x [1]", "data/x [1]/{a,b}.tar":
        assert data.keys(source=source) == list("01")


def test_a_bracket_in_a_name_where_nothing_can_be_listed(data):
    with WebServer() as server:
        server.files = {"/x[1]/a.tar": TAR}
        assert data.keys(source=f"{server.endpoint}/x[1]/a.tar") == list("0123")
        assert "cannot list" in data.failure(source=f"{server.endpoint}/x[1]/*.tar", status=2)


@pytest.mark.parametrize(
    ("source", "status", "cause"),
    [
        (
            "pipe:cat s3://bucket/{0..9}.tar - && touch ran",
            2,
            "`source` to s3://bucket/{0..9}.tar\n",
        ),
        ("data/{0..9.tar", 2, "braces are unbalanced"),
        ("data/{0..9999}{0..9999}.tar", 2, "more than 1,000,000 names"),
        ("data/{a,b}.tar", 1, "data/b.tar"),
        ("data/*.tgz", 1, "data/*.tgz: no shards found"),
        ("elsewhere", 1, "elsewhere: no shards found"),
    ],
)
def test_bad_sources(data, source, status, cause):
    write_shards(data, "a.tar")
    assert cause in data.failure(source=source, status=status)
    assert not (data.host.folder / "ran").exists()


def write_index(data, **entry):
    shards = [{"url": "b.tar", "nsamples": 4, "filesize": len(TAR)} | entry]
    index = {"wids_version": 1, "shardlist": shards, "class_names": list("abcdefg")}
    data.write("b.tar", TAR)
    data.write("index.json", json.dumps(index).encode())


@pytest.mark.parametrize("source", ["data", "data/index.json", "data/b.tar"])
def test_an_index_names_the_shards_and_the_classes(data, source):
    write_shards(data, "a.tar")
    write_index(data)
    assert data.keys(source=source) == list("0123")
    data.run(source=source)
    assert rb"[\"a\"," in data.host.output().model_bytes()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"filesize": 1024}, "data/b.tar: has 10,240 bytes, but its index says 1,024"),
        ({"crc32c": "0badc0de"}, "but its index says 0badc0de"),
        ({"nsamples": 5}, "data/b.tar: holds 4 samples, but should have 5"),
    ],
)
def test_an_index_is_verified(data, entry, cause):
    write_index(data, **entry)
    assert cause in data.failure()
    assert data.keys(use_index="false") == list("0123")


def test_eval_must_number_the_classes_as_train_does(data):
    def declare(folder, names):
        index = {"shardlist": [{"url": "a.tar", "nsamples": 4}], "class_names": list(names)}
        data.write(f"{folder}/a.tar", TAR)
        data.write(f"{folder}/index.json", json.dumps(index).encode())

    data.settings = {"train.source": "data/train", "eval.source": "data/test"}
    declare("train", "abcdef")
    declare("test", "abcde")
    data.run()
    declare("test", "abdef")
    for command in ["check"], ["eval"], ["--set", "run.name=other"]:
        message = data.run(*command, status=2).stderr
        assert 'data/test: its class 2 is "d", but the model\'s is "c"' in message


def test_an_index_that_was_not_asked_for_can_be_passed_over(data):
    """Some servers answer every unknown path with their front page."""
    with WebServer() as server:
        server.files = {"/a.tar": TAR, "/index.json": b"<html>Welcome</html>"}
        data.settings = {"train.source": f"{server.endpoint}/a.tar", "store.http.retries": 0}
        assert "`use_index = false`" in data.failure(status=75)
        assert data.keys(use_index="false") == list("0123")


def with_label(label):
    return tar_file([("a.png", PNG), ("a.cls", label)])


def claiming(size):
    header = tarfile.TarInfo("a.png")
    header.size = size
    return header.tobuf(tarfile.GNU_FORMAT) + bytes(2048)


DAMAGE = {
    "empty": (b"", "is empty"),
    "cut in the first header": (TAR[:100], "inside its first header at byte 100"),
    "cut in a member": (TAR[:2600], 'ends inside member "1.png" at byte 2,600'),
    "cut in the padding": (TAR[:3700], 'ends inside member "1.cls" at byte 3,700'),
    "cut in a header": (TAR[:2100], 'inside the header after member "0.cls" at byte 2,100'),
    "cut between samples": (TAR[:4096], 'end marker after member "1.cls" at byte 4,096'),
    "cut between files": (TAR[:3072], 'end marker after member "1.png" at byte 3,072'),
    "cut, then packed": (gzip.compress(TAR[:4096]), "at byte 4,096"),
    "cut after a long name": (
        tar_file(sample_files(range(2), "n" * 120 + "{}"), tarfile.PAX_FORMAT)[:5120],
        "at byte 5,120",
    ),
    "flipped header": (flipped(TAR, 2048), "the header at byte 2,048 is damaged"),
    "flipped gzip checksum": (flipped(gzip.compress(TAR), -6), "the checksum is wrong"),
    "web page": (b"<html>Sign in</html>" * 50, 'starts with "<html>Sign in'),
    "not adjacent": (
        tar_file(sorted(sample_files(range(2)), key=lambda member: member[0][2:])),
        'sample "0": has no field "jpg;jpeg;png;ppm;webp;pgm;input.npy;jfif;bmp;gif;tif;tiff;avif;'
        'heic;heif"; its fields are "cls"',
    ),
    "extra dot": (
        tar_file(sample_files(range(2), "cat.{}")),
        'its fields are "0.png", "0.cls", "1.png", "1.cls"',
    ),
    "twice": (tar_file([("a.PNG", PNG), ("a.png", PNG)]), 'sample "a": has the field "png" twice'),
    "named class": (with_label(b"cat"), 'sample "a": its field "cls" holds "cat"'),
    "real class": (with_label(b"1.5"), 'holds "1.5"'),
    "no class": (with_label(b""), 'holds ""'),
    "outside the classes": (with_label(b"10"), 'sample "a": its label is 10'),
    "huge": (claiming(2**40), "a sample may take 1,073,741,824"),
    "cut array": (
        tar_file([("a.input.npy", npy_file(np.arange(4))[:-1]), ("a.cls", b"0")]),
        "do not fit its shape",
    ),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_is_named(data, fault):
    content, cause = DAMAGE[fault]
    data.write("a.tar", content)
    message = data.failure(model__classes=10)
    assert "data/a.tar: " in message
    assert cause in message


def test_a_member_must_fit_the_cache(data):
    data.write("a.tar", gzip.compress(claiming(2**21)))
    assert "[cache] limit is 1,048,576" in data.failure(cache__limit="1MiB", status=2)


def test_a_second_tar_is_ignored_with_a_warning(data):
    data.write("a.tar", TAR)
    assert "end marker" not in data.run("data").stderr
    data.write("a.tar", TAR + TAR)
    result = data.run("data", "--keys")
    assert result.stdout.split() == list("0123")
    assert result.stderr.count("what follows its end marker") == 1


def test_shards_are_read_again_in_later_epochs(data):
    for shard in range(30):
        members = sample_files(range(12), f"{shard}-{{}}")
        data.write(f"{shard}.tar.gz", gzip.compress(tar_file(members)))
    keys = {"run__duration": "2ep", "run__batch_size": 12, "model__classes": 5}
    data.run(**keys, run__name="held")
    data.run(**keys, cache__limit="40KiB")
    assert data.host.output().model_bytes() == data.host.output("held").model_bytes()
