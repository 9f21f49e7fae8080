"""What a URL or the environment holds of secrets is neither shown nor stored."""

import base64
import configparser
import json

import google_crc32c
import pytest
from support import tiny_shards
from support.loopback import Reply
from support.web_server import WebServer

pytestmark = pytest.mark.sanitized

SECRET = "Xq7hunter2Zk"
LOGGERS = {
    "run.loggers": "console, file, jsonl, csv, tensorboard, pipe",
    "logger.pipe.command": "tee, --append, runs/events",
    "run.threads": 1,
}
# Around the server's address and a path: as it is written, and as it is stored.
FORMS = {
    "token": (f"http://{SECRET}@%s", "http://***@%s"),
    "token and password": (f"http://{SECRET}:x-oauth-basic@%s", "http://***@%s"),
    "query with a space": (f'http://%s?name="a b"&sig={SECRET}', "http://%s?***"),
    "bare query": (f"http://%s?{SECRET}", "http://%s?***"),
    "fragment": (f"http://%s#a {SECRET}", "http://%s#***"),
}


@pytest.fixture
def web():
    with WebServer() as running:
        yield running


@pytest.fixture
def address(host, web):
    """Of a folder with shards and weights, without the scheme."""
    tiny_shards.write_shards(host, [8, 8])
    tiny_shards.serve_shards(web, [8, 8])
    host.run("-c", "run.ini", settings={"run.output": "first", "run.threads": 1})
    web.write(f"{web.url}/weights", (host.folder / "first/run/model.safetensors").read_bytes())
    return web.url.removeprefix("http://")


def stored_settings(host):
    stored = configparser.ConfigParser(interpolation=None)
    stored.read(host.output().path / "config.ini")
    return stored


def leaks(host):
    files = (path for path in (host.folder / "runs").rglob("*") if path.is_file())
    return [path.name for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize("form", FORMS)
def test_a_run_keeps_no_secret_of_a_url(host, address, form):
    written, shown = FORMS[form]
    settings = LOGGERS | {
        "model.weights": written % f"{address}/weights",
        "train.source": written % f"{address}/{{000..001}}.tar",
    }
    said = host.run(
        "-c", "run.ini", settings=settings | {"run.stop_after": "1ba"}, status=75
    ).stderr
    said += host.run("-c", "run.ini", settings=settings).stderr
    said += host.run("export", "-c", "run.ini", "runs/m.onnx", settings=settings).stderr
    assert stored_settings(host)["model"]["weights"] == shown % f"{address}/weights"
    shards = host.output().json("attempts/2")["identity"]["data"]["train"]["shards"]
    assert [shard["name"] for shard in shards] == ["000.tar", "001.tar"]
    assert leaks(host) == []
    assert SECRET not in said


@pytest.mark.parametrize("form", FORMS)
def test_no_command_shows_one(host, web, form):
    tiny_shards.write_shards(host, [8])
    web.write(f"{web.url}/a b.tar", b"no tar" * 200)
    url, shown = (each % f"{web.url.removeprefix('http://')}/a b.tar" for each in FORMS[form])
    host.env["TRAINHOST_SITE"] = str(host.write("site.ini", f"[model]\nweights = '{url}'"))
    for words in (
        ["site"],
        ["store", "check", url],
        ["store", "rm", url],
        ["data", "-c", "run.ini", "--set", f"train.source={url}"],
        ["check", "-c", "run.ini"],
        ["check", "-c", "run.ini", "--set", f"run.seed={url}"],
        ["check", "-c", url],
    ):
        result = host.run(*words, status=None)
        assert shown in result.stdout + result.stderr, words
        assert SECRET not in result.stdout + result.stderr, words


def test_a_server_that_echoes_the_token_does_not_show_it(host, web):
    basic = base64.b64encode(f"{SECRET}:".encode()).decode()
    web.write(f"{web.url}/a", Reply(401, f"neither {SECRET} nor {basic} will do".encode()))
    said = host.run("store", "ls", web.url.replace("//", f"//{SECRET}@") + "/a", status=1).stderr
    assert web.requests[0].headers["Authorization"] == f"Basic {basic}"
    assert "neither *** nor *** will do" in said


def test_variables_that_may_be_secret_are_stored_by_name(host, web, address):
    web.write(f"{web.url}/{SECRET}-path/weights", web.files["/files/weights"])
    env = {"HOOK": f"{SECRET}-argument", "MY_TOKEN": f"{SECRET}-path", "TRAINHOST_DATA": "shards"}
    host.write("reader.sh", 'echo "$1 $2" > argument; exec cat >> runs/events')
    settings = LOGGERS | {
        "logger.pipe.command": "sh, reader.sh, ${HOOK}, ${UNSET:-$${plain}}",
        "model.weights": f"http://{address}/${{MY_TOKEN}}/weights",
        "train.source": "${TRAINHOST_DATA}",
    }
    said = host.run("-c", "run.ini", settings=settings, env=env).stderr
    assert (host.folder / "argument").read_text() == f"{SECRET}-argument ${{plain}}\n"
    assert leaks(host) == []
    assert SECRET not in said
    stored = stored_settings(host)
    assert stored["logger.pipe"]["command"] == "sh, reader.sh, ${HOOK}, $${plain}"
    assert stored["model"]["weights"] == settings["model.weights"]
    assert stored["train"]["source"] == "shards"
    start = json.loads((host.folder / "runs/events").read_text().splitlines()[0])
    assert start["settings"]["logger.pipe.command"] == stored["logger.pipe"]["command"]

    del env["TRAINHOST_DATA"]
    host.run("-c", host.output().path / "config.ini", settings={"run.name": "again"}, env=env)
    assert host.output("again").model_bytes() == host.output().model_bytes()


def test_a_sites_variable_and_a_faulty_commands_stay_hidden(run):
    site = run.host.write("site.ini", "[logger.pipe]\ncommand = true, ${HOOK}")
    env = {"HOOK": SECRET}
    locked = env | {"TRAINHOST_SITE": str(site)}
    assert "command = true, ${HOOK}" in run.host.run("site", env=locked).stdout
    said = run.train({"run.loggers": "pipe"}, env=locked).stderr
    for command in "absent ${HOOK}", "true,, ${HOOK}":
        settings = LOGGERS | {"logger.pipe.command": command, "run.name": "faulty"}
        said += run.train(settings, env=env, status=2).stderr
    assert leaks(run.host) == []
    assert SECRET not in said


@pytest.mark.parametrize(
    ("written", "recorded"),
    [
        (f"http://{SECRET}@%s", f"http://{SECRET}@%s"),
        ("http://somebody:password@%s", "http://somebody:***@%s"),
        (f"http://%s?a=b {SECRET}", f"http://%s?*** {SECRET}"),
    ],
)
def test_a_run_whose_identity_shows_more_resumes(host, address, written, recorded):
    """As release 1.0 recorded it."""
    settings = {"model.weights": written % f"{address}/weights", "run.threads": 1}
    host.run("-c", "run.ini", settings=settings | {"run.stop_after": "1ba"}, status=75)
    claim, state = host.output().path / "attempts/1", host.output().latest() / "state.json"
    for path in claim, state:
        content = json.loads(path.read_text())
        content.pop("crc32c", None)
        content["identity"]["settings"]["model.weights"] = recorded % f"{address}/weights"
        members = json.dumps(content)[1:]
        path.write_text(f'{{"crc32c": "{google_crc32c.value(members.encode()):08x}",{members}')

    other = {"model.weights": written % f"{address}/other"}
    assert "weights was" in host.run("-c", "run.ini", settings=other, status=2).stderr
    assert "resuming from" in host.run("-c", "run.ini", settings=settings).stderr
    assert SECRET not in (host.output().path / "attempts/2").read_text()
