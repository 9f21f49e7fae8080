"""How often the ranks fetch a file, and the cache that they share."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from support import idx, ranks, sdk, tiny_shards
from support.host import warnings_in
from support.proxy import Proxy
from support.ranks import Census
from support.web_server import WebServer


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


def fetches(web):
    """How often each file was asked for whole, and not just looked at."""
    return Counter(
        each.path.rpartition("/")[2]
        for each in web.requests
        if each.headers["Range"] == f"bytes=0-{len(web.files.get(each.path, '')) - 1}"
    )


def serve_shards(host, web, sizes):
    host.write("run.ini", tiny_shards.CONFIG)
    return {"run.duration": "1ep", "train.source": tiny_shards.serve_shards(web, sizes)}


@pytest.mark.sanitized
def test_files_that_all_ranks_need_are_fetched_once(run, web):
    for path in idx.write_fashion(run.folder / "data", 41, 30).iterdir():
        web.write(f"{web.url}/{path.name}", path.read_bytes())
    run.named("first", {"run.duration": "1ba", "run.threads": 1})
    web.write(f"{web.url}/start.safetensors", run.host.output("first").model_bytes())
    settings = {"train.source": web.url, "eval.source": web.url}
    ranks.train(run.host, 3, settings | {"model.weights": f"{web.url}/start.safetensors"})
    assert list(fetches(web).values()) == [1] * 5


def test_a_single_shard_is_fetched_once(host, web):
    ranks.train(host, 3, serve_shards(host, web, [20]))
    assert fetches(web) == {"000.tar": 1}


def test_only_rank_0_looks_at_the_shards_and_only_once(host, web):
    ranks.train(host, 2, serve_shards(host, web, [8] * 4))
    assert Counter(each.path for each in web.requests if ".tar" in each.path) == {
        f"/files/{number:03}.tar": 2 for number in range(4)
    }


READS_AT_THE_END = """
static void read_and_free(void *dataset)
{
    const th_io *io = ((rows *)dataset)->io;
    uint8_t start[786];
    io->read(kept, start, sizeof start, &(uint64_t){0}, &(th_error){""});
    fprintf(stderr, "the second class is %d\\n", start[785]);
    io->close(kept);
    free(dataset);
}
"""


def test_a_data_set_may_keep_a_reader_of_what_rank_0_has_handed_on(host, web):
    text = (sdk.TEMPLATES / "dataset_rows.c").read_text()
    for old, new in {
        "} rows;": "} rows; static th_reader *kept;" + READS_AT_THE_END,
        "shard_count = 1;": "shard_count = 1; self->io->open(self->io, self->url, &kept, error);",
        "destroy = free": "destroy = read_and_free",
    }.items():
        text = text.replace(old, new)
    sdk.build_module(host.write("dataset_rows.c", text), host.folder / "dataset_rows.so")
    sdk.write_rows(host.folder / "rows.bin")
    web.write(f"{web.url}/rows.bin", (host.folder / "rows.bin").read_bytes())
    host.write("run.ini", tiny_shards.CONFIG)
    settings = {"train.plugin": "rows", "train.source": f"{web.url}/rows.bin"}
    env = {"TRAINHOST_PLUGIN_PATH": str(host.folder), "MALLOC_PERTURB_": "77"}
    assert ranks.train(host, 2, settings, env=env).stderr.count("the second class is 1\n") == 2


UNSHUFFLED = {"train.shuffle": "false"}


@pytest.mark.parametrize(
    "sharing",
    [
        pytest.param(UNSHUFFLED, marks=pytest.mark.sanitized),
        {"train.lanes": 2, "train.shard_samples": 8},
        UNSHUFFLED | {"train.shard_samples": 8, "cache.dir": "cache"},
    ],
)
def test_a_machine_fetches_a_shard_once_for_all_its_ranks_and_epochs(host, web, sharing):
    settings = serve_shards(host, web, [8] * 6) | {"run.duration": "3ep"}
    assert not warnings_in(ranks.train(host, 3, settings | sharing).stderr)
    assert list(fetches(web).values()) == [1] * 6


def shared_bytes(process):
    """What the process's files in memory take."""
    files = Path(f"/proc/{process}/fd").iterdir()
    return sum(512 * f.stat().st_blocks for f in files if "memfd:trainhost" in os.readlink(f))


def test_shared_shards_come_once_within_the_limit_though_a_rank_has_room_for_one(host, web):
    """Four times the limit streams by. The run is held at its last shard, to be measured."""
    sizes, limit = [8] * 20, 160 * 1024
    census = Census(host, sizes, 3, side=36)
    for path in (host.folder / "shards").iterdir():
        web.write(f"{web.url}/{path.name}", path.read_bytes())
    measured = []

    def measure(request, forward):
        measured.extend(map(shared_bytes, job.ranks().values()))
        return forward(request)

    with Proxy(web.endpoint) as proxy:
        proxy.rule(measure, path="019.tar", skip=1)
        settings = census.settings | UNSHUFFLED | {"cache.limit": limit, "train.shard_samples": 8}
        settings["train.source"] = f"{proxy.endpoint}/files/{{000..019}}.tar"
        job = ranks.supervised(host, 3, settings)
        job.end(0)
    assert list(fetches(web).values()) == [1] * 20
    assert limit / 2 < min(measured) <= max(measured) < 1.1 * limit  # in whole pages
    census.check(list(range(sum(sizes))))


def test_ranks_that_cannot_share_memory_say_so_and_fetch_for_themselves(host, web):
    settings = serve_shards(host, web, [8] * 2) | UNSHUFFLED | {"train.shard_samples": 8}
    small_files = ["prlimit", f"--fsize={2**30}", *ranks.command_line(settings), "-n", 2]
    assert ranks.Job(host, small_files).end(0).count("cannot share memory (File too large)") == 1
    assert list(fetches(web).values()) == [2] * 2


def test_the_ranks_share_the_counting_pass_and_an_evaluations_shards(host, web):
    """Each keeps what it has counted; rank 0 also takes a first look at a shard."""
    settings = serve_shards(host, web, [8] * 12)
    ranks.train(host, 4, settings | {"eval.source": settings["train.source"]})
    assert list(fetches(web).values()) == [2] * 12


def test_the_ranks_of_a_machine_share_the_caches_limit(host):
    tiny_shards.write_shards(host, [40, 40], side=16)
    settings = {"cache.limit": "50KiB", "run.duration": "1ba"}
    said = ranks.train(host, 2, settings, status=2).stderr
    assert re.search(r"25(\.0)? KiB .*of \[cache\] limit", said)
    ranks.train(host, 1, settings)
