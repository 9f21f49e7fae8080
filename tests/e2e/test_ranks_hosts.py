"""A run on two machines, with its data and its output in a bucket."""

import json
from contextlib import ExitStack

import pytest
from support import proxy as faults
from support import ranks, tiny_shards
from support.host import checkpoint_step, wait_until
from support.machines import Pair
from support.proxy import Proxy
from support.s3_server import S3Server

SHARD_SAMPLES = 13


@pytest.fixture(scope="module")
def server():
    with S3Server() as started:
        yield started


class Cluster:
    """Each machine reaches the bucket through a proxy of its own."""

    def __init__(self, host, server, stack):
        self.host, self.server = host, server
        self.pair = stack.enter_context(Pair())
        self.proxies = [
            stack.enter_context(machine.make(lambda: Proxy(server.endpoint)))
            for machine in self.pair.machines
        ]
        self.url = server.fresh_url()
        host.write("run.ini", tiny_shards.CONFIG + "[store.s3]\nendpoint = ${ENDPOINT}\n")

    def upload(self, sizes):
        """Returns the bytes."""
        shards = tiny_shards.make_shards(sizes, side=16)
        index = [{"url": name, "nsamples": size} for name, size in zip(shards, sizes, strict=True)]
        self.server.write(f"{self.url}/data/index.json", json.dumps({"shardlist": index}).encode())
        for name, content in shards.items():
            self.server.write(f"{self.url}/data/{name}", content)
        return sum(map(len, shards.values()))

    def start(self, each, settings, env=None):
        places = {"train.source": f"{self.url}/data/index.json", "run.output": self.url}
        near, far = ({"ENDPOINT": proxy.endpoint} for proxy in self.proxies)
        words = ranks.command_line(places | settings)
        return self.pair.mpirun(self.host, each, words, self.server.env | near | (env or {}), far)

    def read(self, name):
        return self.server.read(f"{self.url}/{name}")

    def fetched(self):
        """The bytes of shards, by machine."""
        return [
            sum(request.reply_bytes for request in proxy.requests("GET", r"\.tar"))
            for proxy in self.proxies
        ]

    def has_ranks(self):
        return any("trainhost" in each.processes().values() for each in self.pair.machines)


@pytest.fixture
def cluster(host, server):
    with ExitStack() as stack:
        yield Cluster(host, server, stack)


def test_a_machine_that_is_cut_off_stops_both_and_the_run_resumes(cluster):
    cluster.upload([SHARD_SAMPLES] * 4)
    settings = {"run.rank_timeout": "20s", "checkpoint.every": "1s", "run.threads": 0}
    job = cluster.start(1, settings | ranks.ENDLESS).once_it_trains()
    wait_until(lambda: "checkpoints/latest.json" in cluster.server.names(f"{cluster.url}/run"))
    cluster.pair.cut_cable()
    cluster.proxies[1].rule(faults.stall)
    wait_until(lambda: not cluster.has_ranks(), ranks.LIMIT)
    cluster.pair.shorten_tcp_patience()
    assert "rank 0 on host-1: a rank has not answered for 20 s" in job.end(75)

    for machine in cluster.pair.machines:
        machine.switch_off()  # the far daemon may not have noticed yet
    cluster.pair.mend_cable()
    cluster.proxies[1].clear()
    step = checkpoint_step(json.loads(cluster.read("run/checkpoints/latest.json"))["checkpoint"])
    settings = {"run.duration": f"{step + 10}ba", "run.loggers": "", "checkpoint.every": "10min"}
    settings["run.threads"] = 0
    assert f"at step {step}\n" in cluster.start(1, settings).end(0)
    cluster.start(1, settings | {"run.name": "unbroken"}).end(0)
    assert cluster.read("run/model.safetensors") == cluster.read("unbroken/model.safetensors")


def test_mpirun_exits_205_where_it_is_the_first_to_miss_a_machine(cluster):
    """The manual and sagemaker/init.py go by that number."""
    cluster.upload([SHARD_SAMPLES] * 2)
    impatient = {f"OMPI_MCA_oob_tcp_keepalive_{name}": "1" for name in ("time", "intvl", "probes")}
    job = cluster.start(1, ranks.ENDLESS | ranks.RARELY, impatient).once_it_trains()
    cluster.pair.cut_cable()
    job.end(205)
    wait_until(lambda: not cluster.has_ranks(), ranks.LIMIT)


@pytest.mark.parametrize("epochs", [1, 3])
def test_the_ranks_together_download_the_data_little_more_than_once_an_epoch(cluster, epochs):
    """Eight uneven shards a rank, and a cache that holds fewer than that."""
    size = cluster.upload([SHARD_SAMPLES + number % 5 for number in range(32)])
    settings = {"run.duration": f"{epochs}ep", "train.lanes": 4, "cache.limit": "96KiB"}
    cluster.start(2, settings).end(0)
    fetched = cluster.fetched()
    assert 0.8 * epochs * size < sum(fetched) <= 1.3 * epochs * size
    assert max(fetched) <= 0.65 * epochs * size
    assert len(cluster.proxies[0].requests("GET", "index.json")) == 1
    assert not cluster.proxies[1].requests(path=r"index\.json|/run\b")


def test_each_machine_fetches_the_shards_of_a_shared_lane_once(cluster):
    size = cluster.upload([SHARD_SAMPLES] * 6)
    assert "machines that share a lane each fetch" in cluster.start(2, {"train.lanes": 1}).end(0)
    assert cluster.fetched() == [size, size]
