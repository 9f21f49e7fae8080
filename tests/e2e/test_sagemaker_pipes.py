"""Pipe channels, fed through FIFOs as SageMaker's documentation says."""

import fcntl
import gzip
import io
import os
import re
import shutil
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from support.sagemaker import Container, record
from tfrecord.writer import TFRecordWriter

CONFIG = """
[run]
duration = 2ep
batch_size = 4
threads = 1
[model]
plugin = mlp
hidden = 8
classes = 3
[train]
plugin = tfrecord
shape = 5, 5, 3
"""
JOB = {"config": "run.ini"}


@pytest.fixture
def shards(host):
    host.write("run.ini", CONFIG)
    random, path, made = np.random.default_rng(0), host.folder / "shard", []
    for samples in 7, 4, 5:
        writer = TFRecordWriter(str(path))
        for row in range(samples):
            writer.write({"image": (random.bytes(75), "byte"), "label": (row % 3, "int")})
        writer.close()
        made.append(path.read_bytes())
    return made


def from_files(host, objects, job, suffix="tfrecord"):
    container = Container(host, "files")
    folder = container.channel("train")
    folder.mkdir()
    for number, data in enumerate(objects):
        (folder / f"{number}.{suffix}").write_bytes(data)
    container.train(job)
    return container.model()["model.safetensors"]


def in_records(shards):
    """With a folder's marker, a record in parts, and one that is gzipped."""
    parts = record(shards[0][:101], 1) + record(shards[0][101:203], 2) + record(shards[0][203:], 3)
    return record(b"") + parts + record(gzip.compress(shards[1])) + record(shards[2])


FORMS = {
    "plain": (b"".join, "None"),
    "gzipped": (lambda shards: b"".join(map(gzip.compress, shards)), "None"),
    "records": (in_records, "RecordIO"),
}


@pytest.mark.parametrize(
    ("form", "more"),
    [
        ("plain", {"train.source": "${SM_CHANNEL_TRAIN}_0"}),
        ("gzipped", {"cache.dir": "cache"}),
        pytest.param("records", {}, marks=pytest.mark.sanitized),
        ("records", {"ranks": 2}),
    ],
)
def test_a_pipe_trains_and_resumes_as_its_files_do(host, shards, form, more):
    join, wrapper = FORMS[form]
    first, later = Container(host), Container(host, "later")
    for container in first, later:
        container.pipe("train", join(shards), wrapper)
    first.train(JOB | more | {"run.stop_after": "3ba"}, status=75)
    shutil.copytree(first.root / "checkpoints", later.root / "checkpoints")
    said = later.train(JOB | more).stderr
    assert ("at step 3" in said, said.count("reading the Pipe channel")) == (True, 1)

    objects = shards if wrapper == "RecordIO" else [b"".join(shards)]
    same = JOB | {"ranks": more.get("ranks", 1)}
    assert later.model()["model.safetensors"] == from_files(host, objects, same)
    kept = re.search(r"source = (.*)/train/\*", later.model()["config.ini"].decode())[1]
    assert Path(kept).parent == Path(more.get("cache.dir", "/dev/shm"))
    assert not (host.folder / kept).exists()


def test_a_resume_notices_other_data(host, shards):
    first, later = Container(host), Container(host, "later")
    first.pipe("train", b"".join(shards))
    first.train(JOB | {"run.stop_after": "3ba"}, status=75)
    shutil.copytree(first.root / "checkpoints", later.root / "checkpoints")
    later.pipe("train", b"".join(reversed(shards)))
    assert "differs from the one that this run has read" in later.train(JOB, status=2).stderr


def tar_of(label):
    image, whole = io.BytesIO(), io.BytesIO()
    np.save(image, np.full((5, 5, 3), label, np.uint8))
    with tarfile.open(fileobj=whole, mode="w") as archive:
        for row in range(4):
            for field, data in ("npy", image.getvalue()), ("cls", b"%d" % label):
                member = tarfile.TarInfo(f"{label}-{row}.{field}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return whole.getvalue()


def test_tars_need_records_and_evaluation_has_its_own_pipe(host):
    host.write("run.ini", CONFIG.replace("tfrecord\nshape = 5, 5, 3", "webdataset\ninput = npy"))
    tars = [tar_of(label) for label in range(3)]
    joined = Container(host, "joined")
    joined.channel("train", TrainingInputMode="Pipe")
    assert "the RecordWrapperType RecordIO" in joined.train(JOB, status=2).stderr
    container = Container(host)
    container.pipe("train", b"".join(map(record, tars)), "RecordIO")
    container.pipe("validation", record(tars[0]), "RecordIO")
    container.train(JOB)
    assert container.model()["model.safetensors"] == from_files(host, tars, JOB, "tar")
    assert b'"eval/samples": 4' in container.model()["summary.json"]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("data", "more", "status", "reason"),
    [
        (record(bytes(2**20)), {"cache.limit": "1MiB"}, 2, "must fit the cache"),
        (record(b"a") * 300, {"cache.limit": "1MiB"}, 2, "must fit the cache"),
        (b"", {}, 2, "it is empty"),
        (record(b"abcd") + b"not a record", {}, 2, "no record of RecordIO begins at byte 12"),
        (record(b"abcd")[:-1], {}, 75, "ends inside a record"),
        (record(b"abc")[:-1], {}, 75, "ends inside a record"),
        (record(b"abcd", 1), {}, 75, "ends inside a record"),
        (None, {"train.source": "${SM_CHANNEL_TRAIN}/a-*"}, 2, "whose objects have no names"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_pipe_that_cannot_be_used_is_the_failure_reason(host, data, more, status, reason):
    host.write("run.ini", CONFIG)
    container = Container(host)
    if data is None:
        container.channel("train", TrainingInputMode="Pipe")
    else:
        container.pipe("train", data, "RecordIO")
    container.train(JOB | more | {"cache.dir": "cache"}, status=status)
    assert "the channel train is in Pipe mode" in container.failure()
    assert reason in container.failure()
    assert list(host.folder.glob("cache/*")) == []


def test_shards_in_zlib_are_not_cut_short(host, shards):
    container = Container(host)
    container.pipe("train", b"".join(map(zlib.compress, shards)))
    assert "other bytes after its zlib data" in container.train(JOB, status=1).stderr


def test_a_shared_cache_loses_only_what_a_killed_job_has_left(host, shards):
    left, used = (
        host.write(f"cache/trainhost-pipes-{name}/train/0", "").parents[1] for name in "ab"
    )
    holder = os.open(used, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_SH)
    for folder in left, used:
        os.utime(folder, (0, 0))
    container = Container(host)
    container.pipe("train", shards[0])
    container.train(JOB | {"cache.dir": "cache"})
    os.close(holder)
    assert list(host.folder.glob("cache/trainhost-pipes-*")) == [used]
