"""Small files that stand for huge ones are refused within 1 GB of address space."""

import gzip
import json
import tarfile

import pytest
import zstd
from support.formats import Reader, sample_files, tar_file

MIB = 2**20
TAR = tar_file(sample_files(range(4)))
ZEROS = zstd.compress(bytes(8 * MIB))


@pytest.fixture
def data(host):
    return Reader(host, "webdataset")


def capped(data, *arguments, status, **keys):
    settings = {f"train.{key}": value for key, value in keys.items()} | {"run.threads": 1}
    wrapper = ["prlimit", f"--as={10**9}"]
    arguments = arguments or ("data", "--keys", "-c", data.config)
    return data.host.run(*arguments, settings=settings, wrapper=wrapper, status=status)


def repeated(head, item, tail, megabytes):
    """As gzip, in members of 1 MB."""
    piece = gzip.compress(item * (10**6 // len(item)))
    return gzip.compress(head) + piece * megabytes + gzip.compress(tail)


def mds_entry(column):
    columns = {"column_names": [column], "column_encodings": ["int"], "column_sizes": [8]}
    entry = {"samples": 1, "raw_data": {"basename": "a", "bytes": 1}} | columns
    return json.dumps(entry).encode() + b","


TOO_HEAVY = "holds far more than an index does"
INDEXES = {
    "shards": (b'{"shardlist": [', b'{"url":"a"},', b"{}]}", 2, "more than 1,000,000 shards"),
    "empty entries": (b'{"shardlist": [', b"{},", b"{}]}", 1, "has no url"),
    "one entry": (b'{"shardlist": [{"url": "a", "x": [', b"[],", b"0]}]}", 1, TOO_HEAVY),
    "names": (b'{"shardlist": [], "class_names": [', b'"",', b'""]}', 1, TOO_HEAVY),
    "no index": (b"[", b"0,", b"0]", 2, TOO_HEAVY),
    "base": (
        b'{"base": "%s", "shardlist": [' % (b"b" * 10**5),
        b'{"url":"a"},',
        b"{}]}",
        2,
        "names take more than 268,435,456 bytes",
    ),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_a_huge_index(data, kind):
    *parts, status, cause = INDEXES[kind]
    data.write("index.json.gz", repeated(*parts, 240 if kind == "shards" else 40))
    message = capped(data, source="data/index.json.gz", status=status).stderr
    assert "data/index.json.gz: " in message
    assert cause in message


def test_a_huge_mds_index(data):
    entries = mds_entry("x") + mds_entry("y")
    data.write("index.json", repeated(b'{"version": 2, "shards": [', entries, b"{}]}", 80))
    assert TOO_HEAVY in capped(data, plugin="mds", status=1).stderr


def test_an_index_may_list_a_million_shards(data):
    entry = '{"url": "shard-%06d.tar", "filesize": %d}'
    entries = ",".join(entry % (number, len(TAR) + 1) for number in range(10**6))
    data.write("index.json", b'{"shardlist": [%s]}' % entries.encode())
    data.write("shard-999999.tar", TAR)
    message = capped(data, source="data/shard-999999.tar", status=1).stderr
    assert "has 10,240 bytes, but its index says 10,241" in message


def header(name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    return zstd.compress(member.tobuf(tarfile.GNU_FORMAT))


def test_huge_members(data):
    for shard in range(8):
        rest = zstd.compress(tar_file([("a.cls", b"0")]))
        data.write(f"{shard}.tar.zst", header("a.png", 1000 * MIB) + ZEROS * 125 + rest)
    message = capped(data, status=2).stderr
    assert 'sample "a": takes 1,048,576,000 bytes, but a sample may take 268,435,456' in message


def test_huge_members_that_are_packed_by_themselves(data):
    member = gzip.compress(bytes(257 * MIB), 1)
    for shard in range(8):
        data.write(f"{shard}.tar", tar_file([("a.png.gz", member), ("a.cls", b"0")]))
    assert "unpacks to more than 268,435,456" in capped(data, input="png.gz", status=1).stderr


def test_a_larger_cache_allows_a_larger_sample(data):
    data.write("a.tar.zst", header("0.video", 264 * MIB) + ZEROS * 33 + zstd.compress(TAR))
    assert "raise [cache] limit to 8 times its size" in data.failure(status=2)
    assert data.keys(cache__limit="3GiB") == list("0123")


def test_large_fields_do_not_pile_up(data):
    """Each sample has its large field in another place."""
    shard = b""
    for row in range(12):
        small = [*sample_files([row]), *((f"{row}.x{field}", b"") for field in range(row))]
        members = tar_file(small)[: 2048 + 512 * row]
        shard += zstd.compress(members) + header(f"{row}.video", 80 * MIB) + ZEROS * 10
    data.write("a.tar.zst", shard + zstd.compress(bytes(1024)))
    assert capped(data, status=0).stdout.split() == [str(row) for row in range(12)]


def test_a_long_name_before_a_long_range(data):
    message = capped(data, source="a" * 58_000 + "{000000..999999}.tar", status=2).stderr
    assert "stands for names of more than 268,435,456 bytes" in message


@pytest.mark.parametrize("filling", [b"\0", b"x"])
@pytest.mark.parametrize("pack", [zstd.compress, gzip.compress], ids=["zstd", "gzip"])
def test_endless_data_after_a_tars_end(data, pack, filling):
    data.write("a.tar", pack(TAR) + pack(filling * 8 * MIB) * 200)
    assert "more than 67,108,864 bytes follow its end marker" in capped(data, status=1).stderr


def test_an_endless_member_that_is_skipped(data):
    data.write("a.tar.zst", header("README", 2**50) + ZEROS * 1000)
    assert "as no real data does" in capped(data, status=1).stderr
