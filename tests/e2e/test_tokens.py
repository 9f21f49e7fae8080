"""The `tokens` data set, on files as NumPy, nanoGPT and llm.c write them."""

import numpy as np
import pytest
from support.formats import Reader, npy_file
from support.token_runs import RUN, assert_blocks, bytes_asked
from support.web_server import WebServer

IDS = np.random.default_rng(0).integers(0, 50257, 5000)


@pytest.fixture
def data(host):
    reader = Reader(host, "tokens")
    reader.settings = {"train.block": 7, "train.shard_tokens": 1500}
    return reader


def llmc_file(ids, mark=20240520, version=1, dtype="<u2"):
    header = np.zeros(256, "<i4")
    header[:3] = mark, version, len(ids)
    return header.tobytes() + ids.astype(dtype).tobytes()


@pytest.mark.sanitized
def test_files_of_every_form_are_one_run_of_ids(data):
    parts = np.split(IDS, [900, 900, 903, 2000, 3000, 4000])
    data.write("0.bin", llmc_file(parts[0]))
    data.write("1.npy", npy_file(parts[1]))
    data.write("2.npy", npy_file(parts[2].astype("i4")))
    data.write("3.bin", parts[3].astype("u2").tobytes())
    data.write("4.bin", llmc_file(parts[4], 20240801, 7, "<u4"))
    data.write("5.npy", npy_file(parts[5].astype("u2")))
    data.write("6.npy", npy_file(parts[6]))
    assert_blocks(data.read(), IDS, 7)


@pytest.mark.parametrize("keys", [{"vocabulary": 70000}, {"vocabulary": 50257, "dtype": "uint32"}])
def test_nanogpts_folder_gives_each_section_its_split(data, keys):
    data.write("train.bin", IDS.astype("u4").tobytes())
    data.write("val.bin", IDS[::-1].astype("u4").tobytes())
    data.write("meta.pkl", b"")
    data.settings["eval.batch_size"] = 4096
    assert_blocks(data.read(**keys), IDS, 7)
    assert_blocks(data.read("--split", "eval", **keys), IDS[::-1], 7)


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("a.npy", npy_file(IDS)[:-8], 1, "has 39,992 bytes of ids, but its header says 5,000 ids"),
        ("a.bin", llmc_file(IDS)[:500], 1, "has 0 bytes of ids, but its header says 5,000 ids"),
        ("a.npy", npy_file(IDS / 2), 2, "does not hold integers"),
        ("a.npy", npy_file(IDS.reshape(50, 100)), 2, "has 2 dimensions"),
        ("a.npy", npy_file(np.array([1] * 8 + [-1] * 8)), 2, "its token 8 has the id -1"),
        ("a.npy", npy_file(np.full(9, 50257)), 2, "the id 50257, but the vocabulary has 50,257"),
        ("a.bin", IDS.astype("u4").tobytes(), 2, "may hold wider ones; set `dtype`"),
        ("a.bin", b"odd", 1, "ends inside an id of 2 bytes"),
        ("a.txt", b"some text!" * 9, 2, "is no .npy or .bin file"),
    ],
    ids=range(9),
)
def test_bad_files_are_explained(data, name, content, status, words):
    said = data.failure(source=data.write(name, content), vocabulary=50257, status=status)
    assert f"{name}: " in said
    assert words in said


def test_a_large_file_is_read_by_ranges_and_resumes_exactly(data):
    ids = np.random.default_rng(1).integers(0, 50, 1 << 20, "u2")
    data.config = data.host.write("run.ini", RUN)
    with WebServer() as server:
        source = f"{server.url}/a.bin"
        server.write(source, ids.tobytes())
        data.settings = {"train.plugin": "tokens", "train.source": source, "cache.limit": "1MiB"}
        assert "set `tokenizer`, or `vocabulary`" in data.run(status=2).stderr
        data.settings |= {"train.vocabulary": 50, "train.shard_tokens": 4096}
        data.run(run__name="whole")
        assert bytes_asked(server, "a.bin") < ids.nbytes / 8
        data.run(run__stop_after="3ba", status=75)
        server.write(source, np.concatenate([ids[:4096], ids[:4095:-1]]).tobytes())
        assert "differs from the one that this run has read" in data.run(status=2).stderr
        server.write(source, ids.tobytes())
        data.run()
    assert data.host.output().model_bytes() == data.host.output("whole").model_bytes()
