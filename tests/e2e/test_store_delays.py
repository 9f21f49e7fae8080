"""The waits that a server asks for."""

import signal

import pytest
from support import proxy as faults
from support import tiny_shards
from support.gcs_server import GcsServer
from support.loopback import Reply
from support.proxy import Proxy
from support.store_user import SMALL, StoreUser
from support.web_server import WebServer

NOON = "Tue, 01 Jan 2030 12:00:00 GMT"


@pytest.fixture
def server():
    with WebServer() as running:
        yield running


def test_the_next_try_waits_as_long_as_the_server_asks(host, server, proxy):
    server.files["/object"] = SMALL
    proxy.rule(faults.answer(503, headers={"Retry-After": "1"}), times=1)
    user = StoreUser(host, proxy.endpoint, {"store.http.retries": 1}, {})
    assert user.download() == SMALL
    assert proxy.records[1].time - proxy.records[0].time >= 1


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": "120"}, 120),
        (503, {"Retry-After": NOON.replace("12:00", "12:05"), "Date": NOON}, 300),
        (429, {"RateLimit": '"api";r=7;t=900, "resolvers"; r=0; t=250', "Retry-After": "1"}, 251),
        (429, {"RateLimit": '"api";r=7;t=900', "Retry-After": "60"}, 60),
    ],
)
def test_a_long_wait_is_announced(host, server, status, headers, seconds):
    server.files["/object"] = Reply(status, headers=headers)
    process = host.start("store", "cp", f"{server.endpoint}/object", "copy")
    assert f"trying again in {seconds}.1 s, as the server asks" in process.stderr.readline()
    assert len(server.requests) == 1


def test_a_wait_of_hours_is_left_to_the_next_start(host, server):
    server.files["/object"] = Reply(429, headers={"Retry-After": "7200"})
    assert "a wait of 120 minutes" in StoreUser(host, server.endpoint, {}, {}).fail_download(75)


def test_a_signal_ends_the_wait_and_the_checkpoint_is_stored(run):
    with GcsServer() as bucket, Proxy(bucket.endpoint) as proxy:
        bucket.mock.rewrite_seconds = 0
        limited = faults.answer(429, headers={"Retry-After": "3000"})
        proxy.rule(limited, method="POST|PUT", path="model.safetensors", times=2)
        settings = {
            "run.output": bucket.url,
            "checkpoint.every": "2ba",
            "checkpoint.async": "false",
        }
        process = run.start(settings | bucket.settings_through(proxy), env=bucket.env)
        assert any("as the server asks" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert "the last stored step is" in process.communicate(timeout=50)[1]
        assert process.returncode == 75


def test_a_signal_ends_the_wait_for_a_shard(host, server, proxy):
    host.write("run.ini", tiny_shards.CONFIG)
    source = tiny_shards.serve_shards(server, [8] * 8).replace(server.endpoint, proxy.endpoint)
    proxy.rule(faults.answer(429, headers={"Retry-After": "3000"}), path="005.tar", skip=1)
    settings = {"train.source": source, "train.shard_samples": 8, "train.shuffle": "false"}
    process = host.start("-c", "run.ini", settings=settings | {"run.loggers": "console"})
    assert any("step 5/" in line for line in process.stderr)
    process.send_signal(signal.SIGTERM)
    assert "the last stored step is 5" in process.communicate(timeout=50)[1]
    assert process.returncode == 75
