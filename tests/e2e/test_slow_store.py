"""Many small files in a bucket: the requests for each, how many go at once, and what is said."""

import re
import threading
from collections import Counter
from types import SimpleNamespace

import pytest
from support import proxy as faults
from support import tiny_shards
from support.formats import Reader, tar_file
from support.gcs_server import GcsServer
from support.proxy import Proxy
from support.s3_server import HAVE_MINIO, S3Server
from support.web_server import WebServer

SHARDS = tiny_shards.make_shards([2] * 130)
IMAGES = {f"{number % 2}/{number}.ppm": tiny_shards.image(number, 4) for number in range(40)}
PATTERN = "shards/{000..129}.tar"
PATIENCE = 30  # seconds, which only a failing test uses up


def filled(kind):
    with kind() as server:
        for folder, files in ("shards", SHARDS), ("images", IMAGES):
            for name, content in files.items():
                server.write(f"{server.url}/{folder}/{name}", content)
        yield server


@pytest.fixture(scope="module")
def s3():
    yield from filled(S3Server)


@pytest.fixture(scope="module")
def gcs():
    yield from filled(GcsServer)


@pytest.fixture
def server(request):
    return request.getfixturevalue(getattr(request, "param", "s3"))


@pytest.fixture
def shards(host, server, proxy):
    data = Reader(host, "webdataset")
    host.env |= server.env
    data.settings = server.settings | server.settings_through(proxy) | {"model.classes": 10}
    data.settings["train.source"] = f"{server.url}/shards/"
    return data


@pytest.fixture
def images(shards, server):
    shards.settings |= {"train.plugin": "imagefolder", "train.source": f"{server.url}/images"}
    return shards


def requests_per_file(proxy):
    """Number of requests to number of files."""
    names = (re.search(r"\d+\.(tar|ppm)", each.path) for each in proxy.requests())
    return Counter(Counter(name[0] for name in names if name).values())


on_both = pytest.mark.parametrize("server", ["s3", "gcs"], indirect=True)


@on_both
@pytest.mark.sanitized
def test_a_listed_image_costs_one_request(images, proxy):
    keys, inputs, _ = images.read()
    assert requests_per_file(proxy) == {1: len(IMAGES)}
    pixels = (255 * inputs).round().astype("u1").transpose(0, 2, 3, 1)
    assert [each.tobytes() for each in pixels] == [IMAGES[key][-48:] for key in sorted(IMAGES)]
    assert keys == sorted(IMAGES)


@on_both
@pytest.mark.parametrize(
    ("source", "expected"),
    [("shards/", {1: 130}), ("shards/*.tar", {1: 130}), (PATTERN, {1: 129, 2: 1})],
)
def test_so_does_a_shard_also_on_a_resume(shards, server, proxy, source, expected):
    """A pattern's first name is looked at, as it might be a folder's."""
    for duration in "1ep", "2ep":
        proxy.clear()
        shards.run(source=f"{server.url}/{source}", run__duration=duration)
        assert requests_per_file(proxy) == expected


@pytest.mark.parametrize("status", [403, 500])
def test_a_pattern_needs_no_listing(shards, server, proxy, status):
    listings = proxy.rule(faults.answer(status), "GET", "list-type")
    assert len(shards.keys(source=f"{server.url}/{PATTERN}")) == 260
    assert (listings.hits, requests_per_file(proxy)) == (1, {2: 130})


@on_both
@pytest.mark.sanitized
def test_a_shard_that_is_replaced_after_the_listing_is_read_as_it_now_is(shards, server, proxy):
    url = server.fresh_url()
    server.write(f"{url}/0.tar", SHARDS["000.tar"])

    def replace(request, forward):
        reply = forward(request)
        server.write(f"{url}/0.tar", tiny_shards.make_shards([30])["000.tar"])
        return reply

    proxy.rule(replace, "GET", "delimiter")
    assert shards.keys(source=f"{url}/", use_index="false") == list(map(str, range(30)))


@pytest.mark.sanitized
@pytest.mark.skipif(not HAVE_MINIO, reason="moto keeps no checksums")
def test_a_listed_image_is_still_verified(images, server, proxy):
    url = server.fresh_url()
    images.write("a/0.ppm", IMAGES["0/0.ppm"])
    images.run("store", "cp", "-r", "data", url)
    expected = images.read(source="data")[1]
    flipping = proxy.rule(faults.flip_byte, "GET", r"\.ppm", times=1)
    assert (images.read(source=url)[1] == expected).all()
    assert flipping.hits == 1


def gathering(enough, patience=PATIENCE):
    """A fault that holds requests until `enough` are under way. `held` is how many it held."""
    seen = SimpleNamespace(held=0)
    lock, release = threading.Lock(), threading.Event()

    def hold(request, forward):
        with lock:
            seen.held += not release.is_set()
            if seen.held == enough:
                release.set()
        release.wait(patience)
        release.set()
        return forward(request)

    seen.fault = hold
    return seen


@pytest.mark.sanitized
@pytest.mark.parametrize(("kind", "at_once"), [("shards", 64), ("images", 16)])
def test_small_files_come_many_at_once(request, proxy, kind, at_once):
    """The images are one shard."""
    seen = gathering(at_once)
    proxy.rule(seen.fault, "GET", r"\.tar|\.ppm")
    request.getfixturevalue(kind).keys()
    assert seen.held == at_once


def test_large_shards_come_eight_at_once(host):
    shard = tar_file([("0.ppm", IMAGES["0/0.ppm"]), ("0.cls", b"0"), ("0.more", bytes(2**24))])
    seen = gathering(9, patience=0.5)
    with WebServer() as web, Proxy(web.endpoint) as proxy:
        web.files = {f"/{number}.tar": shard for number in range(10)}
        proxy.rule(faults.pass_on, path=r"\.tar", times=10)  # the looks
        proxy.rule(seen.fault, path=r"\.tar")
        Reader(host, "webdataset").keys(source=f"{proxy.endpoint}/{{0..9}}.tar")
    assert 0 < seen.held <= 8


def gate(proxy, *matching):
    """Holds the matching requests until the event is set."""
    opened = threading.Event()

    def hold(request, forward):
        opened.wait(PATIENCE)
        return forward(request)

    proxy.rule(hold, *matching)
    return opened


def await_line(process, pattern):
    while not re.search(pattern, line := process.stderr.readline()):
        assert line, f"it never said {pattern}"


def test_each_long_wait_before_training_is_told(shards, server, proxy):
    waits = {
        r"listing s3://\S+/shards/: \d+ s so far": gate(proxy, "GET", "list-type"),
        r"looking at the shards of \[train\]: 11 of 12 shards": gate(proxy, "HEAD", "101.tar"),
        r"counting the samples of \[train\]: 11 of 12 shards, .*B read": gate(proxy, "GET", "101"),
    }
    source = f"{server.url}/shards/00?.tar::{server.url}/{{shards/100,more/101}}.tar"
    server.write(f"{server.url}/more/101.tar", SHARDS["101.tar"])
    settings = shards.settings | {"train.source": source}
    process = shards.host.start("data", "-c", "run.ini", settings=settings)
    for line, opened in waits.items():
        await_line(process, line)
        opened.set()
    assert "samples    24" in process.communicate()[0]


def test_a_batch_waits_only_for_its_own_shards_and_a_stall_is_told(shards, proxy):
    """The window is all the data. What was asked for before the batch was planned comes too."""
    keys = {"shuffle": "true", "shard_samples": 2, "run__batch_size": 8}
    order = [int(key) // 2 for key in shards.keys(**keys)]
    shards.run(**keys, run__stop_after="1ba", status=75)
    proxy.clear()
    opened = gate(proxy, "GET", r"\.tar")
    settings = shards.settings | {"train.shuffle": "true", "run.batch_size": 8, "run.threads": 1}
    settings |= {"run.loggers": "console", "run.log_every": "1ba"}
    process = shards.host.start("-c", "run.ini", settings=settings | {"train.shard_samples": 2})
    await_line(process, r"waiting for the data of \[train\]: 0 of 130 shards")
    with proxy.lock:
        proxy.rules = []
        proxy.rule(faults.pass_on, "GET", "|".join(rf"{n:03}\.tar" for n in order[8:16]))
        proxy.rule(faults.stall, "GET", r"\.tar")
    opened.set()
    await_line(process, "step 2/")
    await_line(process, r"waiting for the data of \[train\]: \d+ of \d+ shards")
