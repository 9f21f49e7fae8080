"""More shards than Linux allows a process mappings, in each kind of cache."""

from collections import Counter

import pytest
from support import ranks, tiny_shards
from support.host import Host, wait_until, warnings_in

FILES = 265  # of one sample each, and each under as many names


def link_shards(host, names):
    """Returns the settings."""
    tiny_shards.write_shards(host, [1] * FILES, side=1)
    for number in range(names):
        (host.folder / f"link{number}").symlink_to("shards")
    return {
        "train.source": f"link{{0..{names - 1}}}/{{000..{FILES - 1}}}.tar",
        "train.shard_samples": 1,
        "run.batch_size": FILES,
        "run.threads": 2,
    }


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """70,225 shards."""
    with Host(tmp_path_factory.mktemp("crowd")) as host:
        yield host, link_shards(host, FILES)


def test_in_memory_and_in_a_folder(crowd):
    host, settings = crowd
    keys = tiny_shards.keys(host, settings)
    assert Counter(keys) == dict.fromkeys(range(FILES), FILES)
    assert tiny_shards.keys(host, settings | {"cache.dir": "cache"}) == keys
    assert len(list((host.folder / "cache").iterdir())) == FILES**2


def test_shared_between_ranks(crowd):
    """Both need every shard of the one lane. With nothing learnt, a step's loss is its samples'."""
    host, settings = crowd
    still = {"optimizer.lr": 0, "run.duration": "1ep", "checkpoint.every": "never"}
    assert not warnings_in(ranks.train(host, 2, settings | still | {"train.lanes": 1}).stderr)
    losses = list(host.output().metric("train/loss").values())
    ranks.train(host, 1, still | {"run.name": "once", "run.batch_size": FILES})
    once = host.output("once").summary()["train/loss"]
    assert len(losses) == FILES
    assert sum(losses) / FILES == pytest.approx(once, rel=1e-6)


@pytest.mark.sanitized
def test_files_that_are_not_mapped_may_be_removed_under_a_run(host):
    """Its keys fill the pipe, so it cannot finish before they are read."""
    settings = link_shards(host, 70) | {"run.batch_size": 4}
    expected = tiny_shards.keys(host, settings)
    settings["cache.dir"] = "cache"
    job = host.start("data", "-c", "run.ini", "--keys", settings=settings, pipesize=4096)
    wait_until(lambda: len(list(host.folder.glob("cache/*-shard"))) == len(expected))
    for path in host.folder.glob("cache/*-shard"):
        path.unlink()
    assert list(map(int, job.communicate()[0].split())) == expected
    assert list(host.folder.glob("cache/*-shard"))


@pytest.mark.sanitized
def test_jobs_keep_the_limit_of_a_folder_of_many_files(host):
    settings = link_shards(host, 8) | {"cache.limit": "64KiB"}
    expected = "".join(f"{key}\n" for key in tiny_shards.keys(host, settings))
    settings["cache.dir"] = "cache"
    jobs = [host.start("data", "-c", "run.ini", "--keys", settings=settings) for _ in range(2)]
    assert [job.communicate()[0] for job in jobs] == [expected] * 2
    files = list((host.folder / "cache").iterdir())
    assert {path.suffix for path in files} == {".trainhost-shard"}
    assert 2**15 < sum(path.stat().st_size for path in files) <= 2**16
