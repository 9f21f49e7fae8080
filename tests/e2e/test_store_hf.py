"""The hf store, against a mock that huggingface_hub reads too."""

import json
import subprocess
import sys

import pytest
from support import proxy as faults
from support import ranks, tiny_shards
from support.host import Host
from support.hub_server import HubServer
from support.proxy import Proxy
from support.small_run import SmallRun
from support.store_user import LARGE, SMALL, StoreUser
from test_store_conformance import GIVEN

FILES = {"config.json": b"{}", "a b+c/é%#.txt": SMALL, "a b+c/deep/large": SMALL * 3, "z": b""}
CLIENT = """
import json, sys
from huggingface_hub import HfFileSystem, get_token, snapshot_download
snapshot_download("owner/old", local_dir="model")
snapshot_download("owner/data", repo_type="dataset", revision="refs/pr/1", local_dir="data")
found = HfFileSystem().find("hf://datasets/owner/data@refs/pr/1/a b+c", detail=True)
json.dump([get_token(), sorted(about["size"] for about in found.values())], sys.stdout)
"""


@pytest.fixture
def server():
    with HubServer(page_size=2) as hub:
        yield hub


@pytest.fixture
def user(host, server):
    return StoreUser(host, "hf://owner/model", {}, server.env)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".cache" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def count(server, part):
    return sum(part in request.path for request in server.requests)


def test_we_read_what_huggingface_hub_reads(host, server, user):
    server.publish("owner/model", FILES, access="private")
    server.renamed["owner/old"] = "owner/model"
    server.publish("datasets/owner/data", {"other": b"main"})
    server.publish("datasets/owner/data", FILES, branch="refs/pr/1", access="gated")
    host.write(".cache/huggingface/token", f"{server.token}\n")
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    theirs = subprocess.run(
        [sys.executable, "-c", CLIENT],
        cwd=host.folder,
        env=host.env | server.env | quiet,
        capture_output=True,
        check=False,
    )
    assert theirs.returncode == 0, theirs.stderr.decode()
    assert json.loads(theirs.stdout) == [server.token, [len(SMALL), 3 * len(SMALL)]]

    user.run("cp", "-r", "hf://owner/old", "our-model")
    user.run("cp", "-r", "hf://datasets/owner/data@refs/pr/1", "our-data")
    for folder in ("model", "data", "our-model", "our-data"):
        assert files_in(host.folder / folder) == FILES
    assert not any("Authorization" in request.headers for request in server.cdn.requests)
    listed = user.run("ls", "hf://datasets/owner/data@refs%2Fpr%2F1/a b+c/")
    assert "deep/" in listed
    assert "large" not in listed


@pytest.mark.sanitized
def test_conformance_when_a_fifth_of_requests_fail(host, server):
    server.publish("owner/model", {f"given/{name}": data for name, data in GIVEN.items()})
    with Proxy(server.endpoint, share=0.2, seed=1) as proxy:
        settings = {"store.hf.endpoint": proxy.endpoint}
        result = host.run("selftest", "store_hf", "hf://owner/model", settings=settings)
    assert "ok     threads read at once" in result.stdout
    assert any(record.faulty for record in proxy.records)


def test_a_file_is_resolved_once_and_again_when_its_url_expires(server, user):
    server.publish("owner/model", {"object": LARGE})
    assert user.download() == LARGE
    assert len(server.cdn.requests) == 3
    assert not any("Range" in request.headers for request in server.requests)

    sign = server.cdn.sign
    server.cdn.sign = lambda file: sign(file) + "-expired" * (server.requests[-1].method == "HEAD")
    assert user.download() == LARGE
    server.cdn.sign = lambda file: sign(file) + "-expired"
    assert "(*** has expired)" in user.refusal(1)


def test_a_small_file_is_checked_against_its_hash(server, proxy, user):
    server.publish("owner/model", {"object": SMALL, "large": SMALL * 3})
    rule = proxy.rule(faults.flip_byte, method="GET", path="resolve-cache", times=1)
    assert user.download(settings={"store.hf.endpoint": proxy.endpoint}) == SMALL
    assert rule.hits == 1
    [files] = server.repositories["owner/model"].commits.values()
    files["large"].data = faults.flipped(files["large"].data)
    assert "does not match the Hub's hash" in user.fail_download(1, f"{user.folder}/large")


def test_the_token_is_found_in_huggingface_hubs_order(host, server, user):
    server.publish("owner/model", {"object": SMALL}, access="private")
    places = {
        "XDG_CACHE_HOME": ("~/cache", "cache/huggingface/token"),
        "HF_HOME": ("home", "home/token"),
        "HF_TOKEN_PATH": ("path", "path"),
        "HUGGING_FACE_HUB_TOKEN": ("hf_wrongToken", None),
        "HF_TOKEN": ("hf_wrongToken", None),
    }
    for variable, (value, file) in places.items():
        if file:
            host.write(file, f"\ufeff{server.token}\r\n")
        user.env[variable] = value if file else f" {server.token}\n"
        assert user.download() == SMALL
        user.env[variable] = value
        if file:
            host.write(file, "hf_wrongToken")
        assert f"{file or variable} is wrong or has expired" in user.refusal(1)
    assert "is private" in user.refusal(1, env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "True"})
    assert "hf_" not in user.output


def test_refusals_name_their_cause(server, user):
    server.publish("owner/model", {"object": SMALL})
    server.publish("owner/gated", {"object": SMALL}, access="gated")
    for url, status, advice in [
        ("owner/model/absent", 1, "not found"),
        ("owner/absent/object", 1, "owner/absent does not exist, or is private"),
        ("owner/gated/object", 1, f"ask for access at {server.endpoint}/owner/gated, and set HF_"),
        ("owner/model@v2/object", 2, 'no branch, tag or commit "v2"'),
        ("model", 2, "write hf://OWNER/NAME"),
        ("owner/model@/object", 2, "no revision"),
        ("owner/model/../gated", 2, "neither . nor .."),
    ]:
        assert advice in user.refusal(status, f"hf://{url}")
    message = user.refusal(1, "hf://owner/absent/object", env={"HF_TOKEN": server.token})
    assert "in place of that in HF_TOKEN" in message
    assert "cannot write" in user.upload(SMALL, status=None)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Two sets, for the small run's model."""
    with Host(tmp_path_factory.mktemp("weights")) as host:
        run = SmallRun(host)
        short = {"run.duration": "1ba"}
        return [run.named(f"{seed}", short | {"run.seed": seed}).model_bytes() for seed in (1, 2)]


FROM_HUB = {
    "train.source": "hf://datasets/owner/data",
    "eval.source": "hf://datasets/owner/data",
    "model.weights": "hf://owner/model/model.safetensors",
}


def move_main(run, server, weights):
    other = {name: faults.flipped(data) for name, data in files_in(run.folder / "data").items()}
    other |= {
        name: data for name, data in files_in(run.folder / "data").items() if "labels" in name
    }
    server.publish("datasets/owner/data", other)
    server.publish("owner/model", {"model.safetensors": weights[1]})


def test_a_resume_reads_the_commits_of_the_first_start(run, server, weights):
    run.host.env |= server.env | {"HF_TOKEN": server.token}
    commit = server.publish("datasets/owner/data", run.folder / "data", access="private")
    server.publish("owner/model", {"model.safetensors": weights[0]})
    expected = run.named("whole", FROM_HUB).model_bytes()
    run.train(FROM_HUB | {"run.stop_after": "2ba"}, status=75)
    move_main(run, server, weights)
    assert run.named("later", FROM_HUB).model_bytes() != expected

    server.requests.clear()
    stopped = run.output.latest().rename(run.folder / "stopped")
    (run.output.path / "checkpoints/latest.json").unlink()  # so the weights are read again
    assert f"hf://datasets/owner/data@main stays at {commit}" in run.train(FROM_HUB).stderr
    assert run.output.model_bytes() == expected
    assert run.named("fork", FROM_HUB | {"checkpoint.resume": stopped}).model_bytes() == expected
    run.command("eval", settings=FROM_HUB)
    assert count(server, "main") == 0
    assert not any(server.token.encode() in data for data in files_in(run.folder / "runs").values())

    del server.repositories["datasets/owner/data"].commits[commit]
    assert f"has lost the commit {commit}" in run.train(FROM_HUB, status=2).stderr


def test_ranks_read_one_commit_though_main_moves_while_they_start(run, server, proxy, weights):
    run.host.env |= {"HF_ENDPOINT": proxy.endpoint}
    commit = server.publish("datasets/owner/data", run.folder / "data")

    def then_move(request, forward):
        reply = forward(request)
        move_main(run, server, weights)
        return reply

    proxy.rule(then_move, path="/revision/main")
    ranks.train(run.host, 2, {key: FROM_HUB[key] for key in ("train.source", "eval.source")})
    assert count(server, "main") == 1
    assert count(server, commit) == len(server.requests) - 1


def test_ranks_read_one_commit_of_the_shards_that_an_index_names(host, server):
    shards = tiny_shards.make_shards([8] * 4)
    server.publish("datasets/owner/data", shards)
    listed = [{"url": f"hf://datasets/owner/data/{name}", "nsamples": 8} for name in shards]
    host.write("index.json", json.dumps({"wids_version": 1, "shardlist": listed}))
    host.write("run.ini", tiny_shards.CONFIG)
    ranks.train(host, 2, {"train.source": "index.json"}, env=server.env)
    assert count(server, "main") == 1


def test_of_two_first_starts_the_later_gives_up_its_commit(run, server, proxy, weights):
    settings = {"model.weights": FROM_HUB["model.weights"]}
    server.publish("owner/model", {"model.safetensors": weights[0]})

    def overtake(request, forward):
        reply = forward(request)
        move_main(run, server, weights)
        run.train(settings | {"run.stop_after": "1ba"}, env=server.env, status=75)
        return reply

    proxy.rule(overtake, path="/revision/main")
    late = {"env": {"HF_ENDPOINT": proxy.endpoint}}
    assert "another start has just begun the run" in run.train(settings, status=75, **late).stderr
    assert "resuming from ep0-ba1-a1" in run.train(settings, **late).stderr
