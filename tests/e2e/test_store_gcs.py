"""What is particular to the gcs store; test_store_buckets.py has what it shares with s3."""

import gzip
import json
import time
from dataclasses import replace

import pytest
from support import proxy as faults
from support.gcs_mock import QUANTUM
from support.gcs_server import GcsEmulator, GcsServer
from support.google_tokens import METADATA_PATH, USER, new_key
from support.loopback import json_reply
from support.proxy import Proxy
from support.store_user import LARGE, PART, SMALL, StoreUser

CHUNK = {"method": "PUT", "path": "upload_id"}
LOGIN_FILE = ".config/gcloud/application_default_credentials.json"


@pytest.fixture
def server():
    with GcsServer() as running:
        yield running


@pytest.fixture
def user(host, server, proxy):
    """No secret may reach what it prints."""
    env = server.env | {"GCE_METADATA_HOST": server.tokens.address}
    user = StoreUser(host, server.url, server.settings_through(proxy), env)
    yield user
    secrets = [*server.tokens.issued, *server.mock.uploads, USER["refresh_token"], "PRIVATE KEY"]
    assert [secret for secret in secrets if secret in user.output] == []


@pytest.fixture
def newcomer(server, user):
    """Has no credentials yet, and an object to download."""
    del user.env["GOOGLE_APPLICATION_CREDENTIALS"]
    server.write(user.url, SMALL)
    return user


def sent_bytes(proxy):
    return sum(record.request_bytes for record in proxy.requests(**CHUNK))


# Objects


def test_the_emulator_agrees(host):
    with GcsEmulator() as emulator:
        user = StoreUser(host, emulator.url, {}, {"STORAGE_EMULATOR_HOST": emulator.endpoint})
        for name, data in {"empty": b"", "a b+c/é": SMALL, "large": LARGE}.items():
            user.upload(data, f"{user.folder}/{name}")
            assert emulator.read(f"{user.folder}/{name}") == data
            assert user.download(f"{user.folder}/{name}") == data
        assert len(user.run("ls", user.folder).splitlines()) == 3
        assert "not found" in user.refusal(1)
        assert "check the bucket's name" in user.refusal(2, "gs://no-such-bucket/object")
        user.run("rm", "-r", user.folder)
        assert emulator.names(user.folder) == []


def test_gs_and_gcs_are_one_store(server, proxy, user):
    server.write(user.url, SMALL)
    user.settings = {"store.gs.endpoint": proxy.endpoint}
    assert user.download() == user.download(user.url.replace("gs:", "gcs:")) == SMALL


def test_no_object_is_written_twice_in_a_second(host, server, proxy, user):
    source = host.write("same", "text")
    user.run("cp", source, source, user.folder)
    assert server.read(f"{user.folder}/same") == b"text"
    assert len(proxy.requests("POST")) == 2
    assert server.mock.throttled == 0


def test_a_gzip_encoded_object_comes_as_it_is_stored(server, user):
    blob, stored = server.blob(user.url), gzip.compress(SMALL * 10)
    blob.content_encoding = "gzip"
    blob.upload_from_string(stored)
    assert user.download() == stored


def test_a_stray_404_does_not_hide_an_object(server, proxy, user):
    server.write(user.url, SMALL)
    rule = proxy.rule(faults.answer(404, b"Not Found"), "GET", "/o/", times=1)
    assert user.download() == SMALL
    assert rule.hits == 1


@pytest.mark.parametrize("name", ["..", "two\nlines", "x" * 1025, "\udcff"], ids=range(4))
def test_an_impossible_name_is_refused(proxy, user, name):
    assert "an object's name is" in user.refusal(2, f"gs://bucket/{name}")
    assert proxy.records == []


# Resumable uploads


@pytest.mark.parametrize("length", [PART + 1, PART + QUANTUM, PART + QUANTUM + 1, 2 * PART])
def test_every_kind_of_tail(server, proxy, user, length):
    user.upload(LARGE[:length])
    assert server.read(user.url) == LARGE[:length]
    assert sent_bytes(proxy) == length


@pytest.mark.parametrize("limit", [12 * QUANTUM, 12 * QUANTUM + 1])
def test_a_server_may_keep_less_than_it_is_sent(server, user, limit):
    server.mock.chunk_limit = limit
    user.upload(LARGE, settings={"store.gcs.retries": 0})
    assert server.read(user.url) == LARGE


@pytest.mark.parametrize("chunk", range(3))
def test_a_chunk_whose_reply_is_lost_is_not_sent_again(server, proxy, user, chunk):
    rule = proxy.rule(faults.lose_reply, skip=chunk, times=1, **CHUNK)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert (rule.hits, sent_bytes(proxy)) == (1, len(LARGE))


@pytest.mark.parametrize("fault", [faults.answer(308), faults.answer(503), faults.answer(410)])
def test_a_first_chunk_that_is_not_kept(server, proxy, user, fault):
    proxy.rule(fault, times=1, **CHUNK)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert sent_bytes(proxy) == len(LARGE) + PART


def test_a_server_that_forgets_stored_chunks(server, proxy, user):
    proxy.rule(faults.answer(308), skip=1, times=1, **CHUNK)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE


def test_chunks_go_to_the_endpoint_whatever_the_server_names(server, proxy, user):
    def name_the_origin(request, forward):
        reply = forward(request)
        location = reply.headers["Location"].replace(proxy.endpoint, server.endpoint)
        return replace(reply, headers={"Location": location})

    proxy.rule(name_the_origin, "POST")
    user.upload(LARGE)
    assert sent_bytes(proxy) == len(LARGE)


@pytest.mark.parametrize(("seconds", "notes"), [("604800", 1), ("0", 0)])
def test_soft_delete_is_mentioned_once(server, proxy, user, seconds, notes):
    policy = json_reply({"softDeletePolicy": {"retentionDurationSeconds": seconds}})
    rule = proxy.rule(lambda request, forward: policy, "GET", r"/b/bucket\?fields=softDeletePolicy")
    for name in "ab":
        server.write(f"{user.folder}/{name}", SMALL)
    assert (user.run("rm", "-r", user.folder).count("for 7 days"), rule.hits) == (notes, 1)


def test_a_config_that_was_packed_by_its_upload_names_the_cause(host, server, user):
    blob = server.blob(user.url)
    blob.content_encoding = "gzip"
    blob.upload_from_string(gzip.compress(b"[run]"))
    said = host.run("-c", user.url, settings=user.settings, env=user.env, status=2).stderr
    assert "is stored with Content-Encoding: gzip" in said


# Credentials


def test_the_instances_account_beats_a_key_file(server, user):
    user.upload(SMALL, settings={"store.gcs.credentials": "instance"})
    assert server.tokens.paths == [METADATA_PATH]


def test_a_machine_that_may_only_read_is_not_blamed_on_the_bucket(proxy, user):
    refusal = json_reply({"error": {"message": "Provided scope(s) are not authorized"}}, 403)
    proxy.rule(lambda request, forward: refusal)
    settings = {"store.gcs.credentials": "instance"}
    assert "the machine's access scopes forbid this" in user.upload(
        SMALL, status=1, settings=settings
    )


def test_a_users_login_and_the_project_to_bill(host, server, proxy, newcomer):
    host.write(LOGIN_FILE, json.dumps(server.tokens.authorized_user() | {"quota_project_id": "a"}))
    for project, settings in (("a", {}), ("b", {"store.gcs.project": "b"})):
        proxy.clear()
        assert newcomer.download(settings=settings) == SMALL
        assert {record.headers["x-goog-user-project"] for record in proxy.records} == {project}


def test_the_file_in_the_options_beats_the_environments(server, newcomer):
    settings = {"store.gcs.credentials_file": server.env["GOOGLE_APPLICATION_CREDENTIALS"]}
    env = {"GOOGLE_APPLICATION_CREDENTIALS": "missing.json"}
    assert "cannot read missing.json" in newcomer.refusal(2, env=env)
    assert newcomer.download(settings=settings, env=env) == SMALL


def test_anonymous_access(server, user):
    server.write(user.url, SMALL)
    user.settings["store.gcs.credentials"] = "anonymous"
    assert "allows to anonymous users" in user.refusal(1)
    server.mock.public = True
    assert user.download() == SMALL
    assert server.tokens.issued == []


def test_broken_credentials_say_what_to_fix(host, server, newcomer):
    account, login = server.tokens.service_account(), server.tokens.authorized_user()
    for content, status, advice in [
        (server.tokens.service_account(new_key()), 1, "invalid_grant: Bad grant."),
        (login | {"client_secret": "revoked"}, 1, "no credentials from"),
        (account | {"private_key": "nonsense"}, 2, "not an RSA key"),
        (account | {"type": "gdch_service_account"}, 2, "not gdch_service_account"),
        ({"type": "external_account"}, 2, "must be a file, a URL, a program or AWS"),
        ([], 2, "must be JSON"),
    ]:
        host.write(LOGIN_FILE, json.dumps(content))
        message = newcomer.refusal(status)
        assert advice in message
        assert LOGIN_FILE in message


def test_a_token_service_that_fails_for_a_while(host, server, newcomer):
    with Proxy(server.tokens.endpoint) as flaky:
        flaky.rule(faults.answer(503), times=1)
        flaky.rule(faults.answer(400, b'{"error": "temporarily_unavailable"}'), times=1)
        failure = b'{"error": "invalid_grant", "error_description": "internal_failure"}'
        flaky.rule(faults.answer(400, failure), times=1)
        account = server.tokens.service_account() | {"token_uri": f"{flaky.endpoint}/token"}
        host.write(LOGIN_FILE, json.dumps(account))
        assert newcomer.download() == SMALL


def test_tokens_are_renewed_when_due_and_not_before(server, proxy, user):
    user.upload(LARGE)
    assert len(server.tokens.issued) == 1
    proxy.clear()
    server.tokens.lifetime = 0
    user.upload(LARGE, f"{user.folder}/other")
    tokens = {record.headers["Authorization"] for record in proxy.records}
    assert len(tokens) == len(proxy.records) == 4


def test_a_token_is_renewed_before_it_expires(server, proxy, user):
    def outlast_half_the_token(request, forward):
        time.sleep(server.tokens.lifetime / 2)
        return forward(request)

    server.tokens.lifetime = 4
    proxy.rule(outlast_half_the_token, "POST")
    user.upload(LARGE)
    assert len({record.headers["Authorization"] for record in proxy.records[:2]}) == 2


def test_a_token_expires_between_two_chunks(server, proxy, user):
    def revoke(request, forward):
        server.tokens.revoke()
        return forward(request)

    proxy.rule(revoke, skip=1, times=1, **CHUNK)
    user.upload(LARGE, settings={"store.gcs.retries": 0})
    assert server.read(user.url) == LARGE
    assert (len(server.tokens.issued), len(server.mock.uploads)) == (2, 1)


def test_a_server_that_echoes_the_token_and_the_upload(proxy, user):
    def echo(request, forward):
        message = f"{request.headers['Authorization']} may not use {request.query['upload_id']}"
        return json_reply({"error": {"message": message}}, 403)

    proxy.rule(echo, **CHUNK)
    assert "Bearer *** may not use ***" in user.upload(LARGE, status=1)
