"""`store cp` takes - for standard input and output."""

import os
import random

import pytest
from support.gcs_server import GcsServer
from support.proxy import flip_byte
from support.s3_server import S3Server
from support.store_user import LARGE

pytestmark = pytest.mark.sanitized

BYTES = {"encoding": None, "errors": None}


@pytest.fixture(scope="module", params=[S3Server, GcsServer])
def server(request):
    with request.param() as running:
        yield running


@pytest.mark.parametrize("data", [b"", LARGE], ids=len)
def test_an_object_comes_from_a_pipe_and_goes_to_one(host, server, data):
    url = f"{server.fresh_url()}/object"
    options = {"settings": server.settings, "env": server.env} | BYTES
    writer = host.start("store", "cp", "-", url, stdin=-1, **options)
    assert (writer.communicate(data)[0], writer.returncode) == (b"", 0)
    assert server.read(url) == data
    assert host.run("store", "cp", url, "-", **options).stdout == data
    assert not (host.folder / "-").exists()


@pytest.mark.parametrize("server", [GcsServer], indirect=True)
def test_a_long_object_goes_in_pieces_and_its_checksum_counts(host, server, proxy):
    data, url = random.Random(3).randbytes(2**20 + 1) * 65, f"{server.fresh_url()}/object"
    options = {"settings": server.settings_through(proxy), "env": server.env} | BYTES
    writer = host.start("store", "cp", "-", url, stdin=-1, **options)
    writer.communicate(data)
    assert host.run("store", "cp", url, "-", **options).stdout == data
    proxy.rule(flip_byte, "GET", "alt=media", times=1)
    assert b"is damaged" in host.run("store", "cp", url, "-", status=1, **options).stderr


def test_a_reader_may_leave_but_a_full_disk_is_an_error(host):
    (host.folder / "a").write_bytes(LARGE)
    reading, writing = os.pipe()
    os.close(reading)
    assert host.run("store", "cp", "a", "-", stdout=writing).stderr == ""
    os.close(writing)
    with open("/dev/full", "wb") as full:
        said = host.run("store", "cp", "a", "-", stdout=full, status=1).stderr
    assert "standard output: No space left" in said


def test_a_dash_is_never_a_files_name(run):
    run.host.write("a", "text")
    for words, cause in (
        (["store", "cp", "-r", "data", "-"], "standard output takes one object"),
        (["store", "cp", "a", "a", "-"], "goes with one URL"),
        (["store", "cp", "-", "data"], "standard input has no name"),
        (["data", "-c", "run.ini", "--dump", "-"], "write ./-"),
    ):
        assert cause in run.host.run(*words, status=2).stderr
    assert not (run.folder / "-").exists()
    run.host.run("store", "cp", "a", "./-")
    assert run.host.run("store", "cp", "./-", "-").stdout == "text"
