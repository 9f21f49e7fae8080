"""The s3 store, with no option but the endpoint, on servers that differ from AWS."""

import hashlib
from contextlib import ExitStack

import pytest
from support import proxy as faults
from support import s3_vendors as vendors
from support.aws_issuers import s3_error
from support.host import wait_until
from support.proxy import Proxy
from support.s3_server import HAVE_MINIO, S3Server
from support.store_user import LARGE, SMALL, StoreUser
from test_store_conformance import SLOW_UNDER_FAULTS, check_kept, run_suite

pytestmark = pytest.mark.skipif(not HAVE_MINIO, reason="moto is lax about conditions")

SEAWEED = "seaweedfs"
# It stores a backslash as a slash, for boto3 too, and removes empty folders itself, a little later.
BEYOND_SEAWEED = ["names_stay_text", "a_sweep_discards_empty_folders"]
LACKS = {"ceph": "", "r2": "", "backblaze": "has no", "google": "ignores", SEAWEED: ""}
JOB = {"model.plugin": "mlp", "model.hidden": 8, "run.threads": 1, "run.loggers": "jsonl"}
JOB |= {"checkpoint.every": "1ba", "checkpoint.async": "false"}


@pytest.fixture(scope="module")
def server():
    with S3Server() as running:
        yield running


@pytest.fixture(scope="module")
def vendor(request, server):
    """The server that holds the objects, a proxy for faults before it, and what it lacks."""
    with ExitStack() as stack:
        if request.param != SEAWEED:
            behaviour = stack.enter_context(Proxy(server.endpoint))
            behaviour.rule(getattr(vendors, request.param))
        elif vendors.WEED.is_file():
            behaviour = server = stack.enter_context(vendors.SeaweedServer())
        else:
            pytest.skip("SeaweedFS is not installed")
        yield server, behaviour, LACKS.get(request.param, "has no")


@pytest.fixture
def user(host, server, proxy):
    return StoreUser(host, server.fresh_url(), server.settings_through(proxy), server.env)


@pytest.mark.parametrize("vendor", LACKS, indirect=True)
def test_the_conformance_suite(host, vendor):
    server, behaviour, _ = vendor
    server.url = server.fresh_url()
    settings = server.settings_through(behaviour)
    if not isinstance(server, vendors.SeaweedServer):
        run_suite(host, server, settings=settings, skip=SLOW_UNDER_FAULTS)
        check_kept(server)
        return
    run_suite(host, server, settings=settings, skip=[*SLOW_UNDER_FAULTS, *BEYOND_SEAWEED])
    user = StoreUser(host, f"{server.url}/a b+c%2F#é", settings, server.env)
    user.upload(LARGE)
    assert server.read(user.url) == user.download() == LARGE


@pytest.mark.parametrize("vendor", [*LACKS, "only_if_absent"], indirect=True)
def test_a_killed_run_resumes_and_says_once_what_it_lacks(run, vendor):
    server, behaviour, lack = vendor
    url = server.fresh_url()
    with Proxy(behaviour.endpoint) as proxy:
        settings = JOB | server.settings_through(proxy) | {"run.output": url}
        stuck = proxy.rule(faults.stall, "PUT", "-ba4-", times=1)
        process = run.start(settings, env=server.env)
        wait_until(lambda: stuck.hits or process.poll() is not None)
        process.kill()
        assert stuck.hits, process.communicate()[1]
        said = run.train(settings, env=server.env).stderr
    assert "at step 3" in said
    assert said.count(f"the server {lack}") == said.count("conditional writes") == bool(lack)
    assert server.read(f"{url}/run/model.safetensors") == run.named("local", JOB).model_bytes()


@pytest.mark.sanitized
@pytest.mark.parametrize("behaviour", [vendors.ceph, faults.pass_on])
def test_a_write_that_comes_between_the_look_and_ours_is_not_overwritten(
    server, proxy, user, behaviour
):
    def overtake(request, forward):
        server.client.put_object(Bucket=server.bucket, Key=request.path[8:], Body=b"theirs")
        return behaviour(request, forward)

    proxy.rule(overtake, "PUT", skip=3, times=1)  # after a write, its trial, and a refused one
    proxy.rule(behaviour)
    assert "FAILED replace, only if unchanged" in user.run("check", user.folder, status=1)
    assert proxy.requests("PUT")[-1].status == 412


@pytest.mark.sanitized
def test_a_body_is_hashed_where_the_server_ignores_checksums(server, proxy, user):
    def damage(request, forward):
        return vendors.ignoring_checksums(
            request, lambda sent: faults.flip_sent_byte(sent, forward)
        )

    rule = proxy.rule(damage, "PUT", times=1)
    proxy.rule(vendors.ignoring_checksums)
    user.upload(SMALL)
    assert (server.read(user.url), rule.hits) == (SMALL, 1)
    assert proxy.records[-1].headers["x-amz-content-sha256"] == hashlib.sha256(SMALL).hexdigest()


@pytest.mark.parametrize(("method", "path"), [("PUT", "partNumber"), ("POST", "uploadId")])
def test_a_checksum_that_is_refused_late_begins_the_upload_again(server, proxy, user, method, path):
    def refuse(request, forward):
        if "x-amz-checksum-crc32c" in request.headers:
            return s3_error(400, "InvalidRequest", Message="The checksum type is not supported")
        return forward(request)

    proxy.rule(refuse, method, path)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert (len(proxy.requests("POST", "uploads=")), server.unfinished(user.folder)) == (2, [])


def test_without_checksums_a_lost_completion_sends_nothing_again(server, proxy, user):
    rule = proxy.rule(faults.lose_reply, "POST", "uploadId", times=1)
    proxy.rule(vendors.r2)
    user.upload(LARGE)
    assert (server.read(user.url), rule.hits, len(proxy.requests("PUT"))) == (LARGE, 1, 3)


def test_a_bucket_that_demands_payment_and_encryption(server, proxy, user):
    key = "arn:aws:kms:us-east-1:123456789012:key/a"
    encryption = "x-amz-server-side-encryption"

    def demand(request, forward):
        begins = "uploadId" not in request.query and vendors.is_write(request)
        given = request.headers[encryption], request.headers[f"{encryption}-aws-kms-key-id"]
        if request.headers["x-amz-request-payer"] != "requester":
            return s3_error(403, "AccessDenied")
        if given != (("aws:kms", key) if begins else (None, None)):
            return s3_error(403, "AccessDenied")
        return forward(vendors.without(request, (encryption,)))

    proxy.rule(demand)
    assert "needs requester_pays = true" in user.refusal(1)
    user.settings["store.s3.requester_pays"] = "true"
    assert "demands encryption needs sse" in user.upload(SMALL, status=1)
    user.settings["store.s3.sse_kms_key_id"] = key
    assert "FAILED" not in user.run("check", user.folder)
    assert "takes no sse_kms_key_id" in user.refusal(2, settings={"store.s3.sse": "AES256"})
