"""Training while its bucket misbehaves."""

import collections
import itertools
import json
import threading
import time
from pathlib import Path

import pytest
from support import proxy as faults
from support.gcs_server import GcsServer
from support.host import checkpoint_step, wait_until
from support.proxy import Proxy
from support.s3_server import HAVE_MINIO, S3Server
from support.small_run import EACH_STEP, LARGE_MODEL


@pytest.fixture(scope="module", params=[S3Server, GcsServer], ids=["s3", "gcs"])
def server(request):
    with request.param() as started:
        yield started


class Remote:
    """The small run, with its data and output in the bucket, behind a proxy."""

    def __init__(self, run, server, proxy):
        self.run, self.server, self.proxy = run, server, proxy
        self.url = server.fresh_url()
        self.folder = f"{self.url}/run"
        for file in (run.folder / "data").iterdir():
            server.write(f"{self.url}/data/{file.name}", file.read_bytes())
        run.host.env |= server.env
        self.settings = server.settings_through(proxy) | {
            "run.output": self.url,
            "train.source": f"{self.url}/data",
            "eval.source": f"{self.url}/data",
        }

    def impatient(self, retries=1):
        section = self.server.section
        return {f"{section}.retries": retries, f"{section}.timeout": "1s"}

    def train(self, settings=None, **options):
        return self.run.train(self.settings | (settings or {}), **options)

    def start(self, settings):
        return self.run.start(self.settings | settings)

    def read(self, name):
        return self.server.read(f"{self.folder}/{name}")

    def pointer(self, key="checkpoint"):
        return checkpoint_step(json.loads(self.read("checkpoints/latest.json"))[key])

    def stored_steps(self):
        names = self.server.names(f"{self.folder}/checkpoints")
        return sorted(checkpoint_step(name) for name in names if name.endswith("state.json"))

    def assert_equals_a_local_run(self, settings=None):
        whole = self.run.named("whole", settings)
        assert self.read("model.safetensors") == whole.model_bytes()
        pieces = self.server.names(f"{self.folder}/metrics")
        lines = b"".join(self.read(f"metrics/{name}") for name in pieces).splitlines()
        rows = [row for row in map(json.loads, lines) if "train/loss" in row]
        assert {row["step"]: row["train/loss"] for row in rows} == whole.metric("train/loss")


@pytest.fixture
def remote(run, server):
    with Proxy(server.endpoint, seed=1) as proxy:
        yield Remote(run, server, proxy)


def test_with_a_fifth_of_all_requests_failing_the_result_is_the_same(remote):
    remote.proxy.share = 0.2
    settings = LARGE_MODEL | {"checkpoint.keep": 1}
    remote.train(settings | {"run.stop_after": "4ba"}, status=75)
    remote.train(settings)
    assert sum(record.faulty for record in remote.proxy.requests()) >= 10
    assert remote.stored_steps() == [6]
    assert remote.server.names(f"{remote.folder}/attempts") == ["1", "2"]
    remote.assert_equals_a_local_run(settings)


@pytest.mark.parametrize(("answer", "status"), [(503, 75), (429, 75), (403, 1)])
def test_a_failing_look_up_of_the_pointer_is_never_a_fresh_start(remote, answer, status):
    remote.train({"run.stop_after": "2ba"}, status=75)
    remote.proxy.clear()
    remote.proxy.rule(faults.answer(answer), path="latest.json")
    assert "latest.json" in remote.train(remote.impatient(), status=status).stderr
    assert remote.proxy.requests("PUT|POST|DELETE") == []
    remote.proxy.clear()
    remote.proxy.rule(faults.answer(503), path="latest.json", times=3)
    assert "resuming from ep0-ba2-a1" in remote.train().stderr


def test_a_kill_while_the_second_upload_stalls_leaves_the_first(remote):
    settings = EACH_STEP | {"checkpoint.keep": 1}
    stalled = remote.proxy.rule(faults.stall, "PUT|POST", "ba2-a1/optimizer")
    process = remote.start(settings)
    wait_until(lambda: stalled.hits)
    process.kill()
    process.communicate()
    assert "resuming from ep0-ba1-a1" in remote.train(settings).stderr
    assert len(remote.server.names(f"{remote.folder}/checkpoints")) == 4
    remote.assert_equals_a_local_run()


def resident_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM" in status else 0


def test_a_store_that_falls_silent_ends_in_exit_75_with_bounded_memory(remote):
    settings = LARGE_MODEL | {
        "run.duration": "100000ep",
        "checkpoint.every": "1ba",
        "run.loggers": "",
    }
    remote.train(settings | {"run.stop_after": "2ba"}, status=75)
    time.sleep(1)  # GCS refuses to rewrite the heartbeat sooner, and the retries below are few
    remote.proxy.rule(faults.pass_on, "PUT|POST", "attempts|heartbeat|config.ini")
    remote.proxy.rule(faults.stall, "PUT|POST")
    process = remote.start(settings | remote.impatient(retries=2))
    peak = [0]
    wait_until(lambda: peak.append(resident_bytes(process)) or process.poll() is not None)
    message = process.communicate()[1]
    assert process.returncode == 75
    assert "the store is slower than the checkpoints come" in message
    assert "the last stored step is 2" in message
    assert 0 < max(peak) < 300 * 2**20  # a snapshot is 19 MB, and hundreds were taken


def test_behind_a_slow_store_the_best_and_the_last_are_never_dropped(remote):
    go_on = threading.Event()
    remote.proxy.rule(
        lambda request, forward: go_on.wait(60) and forward(request), "PUT|POST", "ba1-a1/model"
    )
    settings = {"run.duration": "20ep", "checkpoint.every": "1ba", "checkpoint.keep": 9}
    process = remote.start(
        settings | {"checkpoint.best": "eval/loss", "optimizer.lr": 0, "model.plugin": "mlp"}
    )
    while "step 60/60  eval" not in (line := process.stderr.readline()):
        assert line
    go_on.set()
    process.communicate()
    assert process.returncode == 0
    assert (remote.pointer("best"), remote.pointer()) == (3, 60)  # nothing is learnt after 3
    assert set(remote.stored_steps()) - {59} == {1, 3, 60}


@pytest.mark.parametrize(
    "fault", [faults.drop_mid_body, faults.stall, faults.flip_byte, faults.html_page]
)
def test_a_spoilt_reply_never_reaches_the_model(remote, server, fault):
    if fault is faults.flip_byte and isinstance(server, S3Server):
        if not HAVE_MINIO:
            pytest.skip("moto keeps no checksums")
        remote.run.host.run(
            "store", "cp", "-r", "data", f"{remote.url}/data", settings=remote.settings
        )
    remote.train({"run.stop_after": "2ba"}, status=75)
    content = "(alt=media.*)?" if isinstance(server, S3Server) else "alt=media"
    rules = [
        remote.proxy.rule(fault, "GET", f"{name}.*{content}", times=1)
        for name in ("train-images", "ba2-a1/model", "ba2-a1/state")
    ]
    result = remote.train(remote.impatient(retries=10), status=None)
    if fault is faults.html_page and result.returncode != 0:
        assert "HTML" in result.stderr
        remote.proxy.clear()
        result = remote.train()
    else:
        assert [rule.hits for rule in rules] == [1, 1, 1]
    assert "resuming from ep0-ba2-a1" in result.stderr
    assert result.returncode == 0, result.stderr
    remote.assert_equals_a_local_run()


def test_many_log_flushes_cost_linear_bytes_and_no_object_twice_a_second(run):
    """Each checkpoint flushes the logs."""
    tiny = {"model.plugin": "mlp", "model.hidden": 1, "train.transforms": "resize(1)"}
    settings = (
        EACH_STEP
        | tiny
        | {"run.duration": "400ba", "run.loggers": "jsonl", "checkpoint.keep": "all"}
    )
    with S3Server() as server, Proxy(server.endpoint) as proxy:
        remote = Remote(run, server, proxy)
        remote.train(settings)
        writes = proxy.requests("PUT", "/metrics/")
        pieces = server.client.get_paginator("list_objects_v2").paginate(
            Bucket=server.bucket, Prefix=server.prefix(f"{remote.folder}/metrics")
        )
        stored = sum(piece["Size"] for page in pieces for piece in page["Contents"])
    assert len(writes) >= 400
    assert sum(write.request_bytes for write in writes) < 15 * stored  # rewriting all: 200 times
    times = collections.defaultdict(list)
    for write in writes:
        times[write.path].append(write.time)
    assert all(b - a >= 1 for each in times.values() for a, b in itertools.pairwise(each))


def test_check_tries_the_output_and_a_wrong_bucket_fails_before_the_first_step(remote, server):
    remote.run.command("check", settings=remote.settings)
    assert len(remote.proxy.requests("DELETE")) == 1
    assert server.names(remote.folder) == []
    message = remote.train(
        {"run.output": f"{server.scheme}://no-such-bucket/runs"}, status=2
    ).stderr
    assert "bucket" in message.rpartition(": ")[2]
    assert "step" not in message
    assert "trying again" not in message


def test_a_presigned_urls_signature_is_stored_nowhere(run):
    with S3Server() as server:
        server.write(f"{server.url}/weights", run.named("first").model_bytes())
        where = {"Bucket": server.bucket, "Key": server.key(f"{server.url}/weights")}
        url = server.client.generate_presigned_url("get_object", where)
        printed = run.train({"model.weights": url}).stderr
        printed += run.train(
            {"model.weights": url, "model.plugin": "mlp", "run.name": "x"}, status=1
        ).stderr
    signature = url.partition("X-Amz-Signature=")[2][:64]
    stored = b"".join(path.read_bytes() for path in run.output.path.rglob("*") if path.is_file())
    assert b"/weights?***" in stored
    assert signature.encode() not in stored
    assert "/weights?***: does not fit" in printed
    assert signature not in printed
