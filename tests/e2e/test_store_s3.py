"""What is particular to the s3 store; test_store_buckets.py has what it shares with gcs."""

import base64
import hashlib
import json
import re
from dataclasses import replace

import google_crc32c
import pytest
from support import proxy as faults
from support.aws_issuers import (
    AGENT_TOKEN,
    IDENTITY_TOKEN,
    ROLE,
    AwsIssuers,
    is_signed,
    s3_error,
    signer_of,
)
from support.loopback import Reply
from support.proxy import Proxy
from support.s3_server import ACCESS_KEY, HAVE_MINIO, SECRET_KEY, S3Server
from support.store_user import LARGE, PART, SMALL, StoreUser
from support.web_server import Certificate

KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
COMPLETION = {"method": "POST", "path": "uploadId"}
needs_minio = pytest.mark.skipif(
    not HAVE_MINIO, reason="moto is lax about keys, policies and checksums"
)


@pytest.fixture(scope="module")
def server():
    with S3Server() as running:
        yield running


@pytest.fixture
def issuers(server):
    with AwsIssuers(server) as running:
        yield running


@pytest.fixture
def user(host, server, proxy):
    settings = server.settings_through(proxy) | {"store.s3.sts_endpoint": proxy.endpoint}
    return StoreUser(host, server.fresh_url(), settings, server.env)


@pytest.fixture
def newcomer(server, user, issuers):
    """Has no keys yet, and an object to download. No secret may reach what it prints."""
    user.env = {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": issuers.endpoint,
        "AWS_METADATA_SERVICE_TIMEOUT": "200",
    }
    user.settings["store.s3.sts_endpoint"] = issuers.endpoint
    server.write(user.url, SMALL)
    yield user
    assert [secret for secret in issuers.secrets() if secret in user.output] == []


def error(*arguments, **elements):
    return lambda request, forward: s3_error(*arguments, **elements)


def container(issuers):
    return {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuers.endpoint}/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": AGENT_TOKEN,
    }


def keys_used(proxy, method=".*"):
    return {signer_of(record)[0] for record in proxy.requests(method)}


def assert_downloads_with_issued_keys(user, proxy, issuers, **options):
    assert user.download(**options) == SMALL
    assert keys_used(proxy) == {issuers.issued[-1]["AccessKeyId"]}


# Requests


def test_botocore_agrees_with_every_signature(proxy, user):
    verdicts = []

    def verify(request, forward):
        body_hash = hashlib.sha256(request.body).hexdigest()
        covered = request.headers["x-amz-content-sha256"] == body_hash
        verdicts.append(
            is_signed(request) and (covered or "x-amz-checksum-crc32c" in request.headers)
        )
        return forward(request)

    proxy.rule(verify)
    folder = f"{user.folder}/a b+c%2F*é~'()"
    user.upload(SMALL, f"{folder}/small")
    user.upload(LARGE, f"{folder}/large")
    assert user.download(f"{folder}/large") == LARGE
    user.run("rm", "-r", folder)
    assert {record.method for record in proxy.records} == {"GET", "HEAD", "PUT", "POST", "DELETE"}
    assert verdicts == [True] * len(proxy.records)


@needs_minio
@pytest.mark.parametrize("data", [SMALL, LARGE], ids=len)
def test_uploads_have_a_whole_crc_and_once_it_is_checked_no_other_hash(server, proxy, user, data):
    user.upload(data)
    head = server.client.head_object(
        Bucket=server.bucket, Key=server.key(user.url), ChecksumMode="ENABLED"
    )
    assert base64.b64decode(head["ChecksumCRC32C"]) == google_crc32c.Checksum(data).digest()
    user.run("cp", user.host.write("first", "a"), "source", f"{user.folder}/")
    assert proxy.requests("PUT")[-1].headers["x-amz-content-sha256"] == "UNSIGNED-PAYLOAD"


def test_a_large_body_waits_for_the_servers_consent(proxy, user):
    """S3 refuses by the head and hangs up, and a client that is sending may never read why."""
    user.upload(LARGE)
    expected = {put.request_bytes: put.headers["Expect"] for put in proxy.requests("PUT")}
    assert expected == {PART: "100-continue", len(LARGE) % PART: None}


def test_a_checksum_of_checksums_is_passed_over(server, proxy, user):
    def composite(request, forward):
        reply = forward(request)
        return replace(reply, headers=reply.headers | {"x-amz-checksum-crc32c": "4waSgw==-2"})

    server.write(user.url, SMALL)
    proxy.rule(composite, "HEAD")
    assert user.download() == SMALL


@pytest.mark.parametrize("checksums", ["true", "false"])
def test_a_server_without_checksums(server, proxy, user, checksums):
    def old_server(request, forward):
        unknown = any(name.lower().startswith("x-amz-checksum") for name in request.headers)
        return s3_error(501, "NotImplemented") if unknown else forward(request)

    proxy.rule(old_server)
    user.settings["store.s3.checksums"] = checksums
    user.upload(LARGE)
    assert user.download() == LARGE
    hashes = {record.headers["x-amz-content-sha256"] for record in proxy.requests("PUT")}
    assert hashlib.sha256(LARGE[:PART]).hexdigest() in hashes
    assert any(record.status == 501 for record in proxy.records) == (checksums == "true")


def test_virtual_hosts_and_a_forward_proxy(proxy, user):
    proxy.rule(error(403, "AccessDenied"))
    user.settings |= {"store.s3.endpoint": "http://localhost:1", "store.s3.addressing": "virtual"}
    for bucket in ("plain", "with.dot"):
        user.refusal(1, f"s3://{bucket}/a b", env={"http_proxy": proxy.endpoint})
    assert [record.path for record in proxy.requests("HEAD")] == [
        "http://plain.localhost:1/a b",
        "http://localhost:1/with.dot/a b",
    ]


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_the_environment_names_the_endpoint_and_the_bundle(host, server, user, variable):
    certificate = Certificate(host.folder)
    server.write(user.url, SMALL)
    del user.settings["store.s3.endpoint"]
    with Proxy(server.endpoint, tls=certificate.context) as secure:
        env = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_CA_BUNDLE": str(certificate.bundle)}
        assert user.download(env=env | {variable: f"{secure.endpoint}/"}) == SMALL


@needs_minio
def test_https_to_a_plain_server_fails_at_once(server, user):
    settings = {"store.s3.endpoint": server.endpoint.replace("http:", "https:")}
    assert "does not speak TLS" in user.refusal(2, settings=settings)


def test_a_second_instance_has_its_own_settings(host, server, proxy, user):
    host.write(".aws/credentials", f"[other]\n{KEYS}")
    server.write(user.url, SMALL)
    user.env = {"AWS_ACCESS_KEY_ID": "wrong", "AWS_SECRET_ACCESS_KEY": "wrong"}
    own = {"plugin": "s3", "endpoint": proxy.endpoint, "profile": "other"}
    settings = {f"store.r2.{key}": value for key, value in own.items()}
    assert user.download(user.url.replace("s3:", "r2:"), settings=settings) == SMALL
    assert keys_used(proxy) == {ACCESS_KEY}


# Faults


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (503, "SlowDown"),
        (400, "ThrottlingException"),
        (400, "KMS.ThrottlingException"),
        (409, "ConditionalRequestConflict"),
        (400, "RequestTimeout"),
    ],
)
def test_a_passing_error_is_tried_again(server, proxy, user, status, code):
    proxy.rule(error(status, code), "PUT", times=2)
    user.upload(SMALL)
    assert server.read(user.url) == SMALL
    assert len(proxy.requests("PUT")) == 3


def test_a_kms_key_that_cannot_be_used_is_not_blamed_on_checksums(proxy, user):
    proxy.rule(error(400, "KMS.DisabledException"), "PUT")
    message = user.upload(SMALL, status=1)
    assert "check the bucket's KMS key" in message
    assert "checksums" not in message


def test_an_error_inside_a_200_is_no_completion(server, proxy, user):
    slow_error = b" \n" * 10 + s3_error(200, "InternalError").body
    proxy.rule(faults.answer(200, slow_error), times=1, **COMPLETION)
    proxy.rule(faults.answer(200, b"  <CompleteMultipartUploadResult>"), times=1, **COMPLETION)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert len(proxy.requests("PUT")) == 3


@pytest.mark.parametrize("refusal", [(409, "ConditionalRequestConflict"), (404, "NoSuchUpload")])
def test_a_lost_upload_begins_again(server, proxy, user, refusal):
    proxy.rule(error(*refusal), times=1, **COMPLETION)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert len(proxy.requests("POST", "uploads=")) == 2
    assert server.unfinished(user.folder) == []


@needs_minio
def test_a_completion_whose_reply_is_lost_sends_nothing_again(server, proxy, user):
    rule = proxy.rule(faults.lose_reply, times=1, **COMPLETION)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert (rule.hits, len(proxy.requests("PUT"))) == (1, 3)


def test_a_cut_listing_is_asked_for_again(server, proxy, user):
    def cut_cleanly(request, forward):
        return Reply(200, forward(request).body.partition(b"<Contents>")[0])

    server.write(user.url, SMALL)
    rule = proxy.rule(cut_cleanly, "GET", "list-type", times=1)
    assert "object" in user.run("ls", user.folder)
    assert rule.hits == 1


def test_a_sweep_follows_the_pages_of_open_uploads(server, proxy, user):
    def one_a_page(request, forward):
        number = int(request.query.get("upload-id-marker", 0)) + 1
        key = f"{request.query['prefix']}a+b%2B{number}"
        assert request.query.get("key-marker", "a b+1").endswith("a b+1")
        return Reply(
            200,
            f"""<ListMultipartUploadsResult><EncodingType>url</EncodingType>
            <IsTruncated>{json.dumps(number < 2)}</IsTruncated><NextKeyMarker>{key}</NextKeyMarker>
            <NextUploadIdMarker>{number}</NextUploadIdMarker>
            <Upload><Key>{key}</Key><UploadId>id/{number}</UploadId></Upload>
            </ListMultipartUploadsResult>""".encode(),
        )

    proxy.rule(one_a_page, "GET", "uploads=")
    proxy.rule(faults.answer(204), "DELETE")
    user.run("rm", "-r", f"{user.folder}/")
    aborted = [record.path.rpartition("/a ")[2] for record in proxy.requests("DELETE")]
    assert aborted == ["b+1?uploadId=id/1", "b+2?uploadId=id/2"]


# Regions


def redirect_from(wrong, reply):
    def fault(request, forward):
        if request.path == "/bucket" and request.method == "HEAD":
            return Reply(301, headers={"x-amz-bucket-region": "us-east-1"})
        return reply if signer_of(request)[1] == wrong else forward(request)

    return fault


REDIRECTS = {
    "header": s3_error(301, "PermanentRedirect", {"x-amz-bucket-region": "us-east-1"}),
    "temporary": s3_error(307, "TemporaryRedirect", {"x-amz-bucket-region": "us-east-1"}),
    "body": s3_error(400, "AuthorizationHeaderMalformed", Region="us-east-1"),
    "bucket": s3_error(301, "PermanentRedirect"),
    "opt-in": s3_error(400, "IllegalLocationConstraintException"),
}


@pytest.mark.parametrize("kind", REDIRECTS)
def test_the_buckets_region_is_found_once(server, proxy, user, kind):
    server.write(user.url, LARGE)
    proxy.rule(redirect_from("eu-west-1", REDIRECTS[kind]))
    assert user.download(env={"AWS_REGION": "eu-west-1"}) == LARGE
    regions = " ".join(signer_of(record)[1] for record in proxy.records)
    assert re.fullmatch(r"(eu-west-1 ){1,3}(us-east-1 ?)+", regions)


@needs_minio
def test_minio_names_its_region(host, server, proxy, user):
    host.write(".aws/config", "[default]\nregion = ap-south-1\n")
    user.upload(SMALL)
    assert user.download() == SMALL
    assert signer_of(proxy.records[0])[1] == "ap-south-1"


def test_a_wrong_region_in_the_options_is_refused(proxy, user):
    proxy.rule(redirect_from("eu-west-1", REDIRECTS["header"]))
    message = user.refusal(2, settings={"store.s3.region": "eu-west-1"})
    assert "set region = us-east-1" in message
    assert {signer_of(record)[1] for record in proxy.records} == {"eu-west-1"}


def test_a_region_cannot_alter_the_address(proxy, user):
    assert "not a region's name" in user.refusal(2, env={"AWS_REGION": "a/b"})
    proxy.rule(error(301, "PermanentRedirect", {"x-amz-bucket-region": "a/b"}))
    assert "check the endpoint and the region" in user.refusal(1)


# Credentials


@needs_minio
@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_fails_at_once(user, variable):
    user.env[variable] = "a-wrong-value"
    for message in (user.refusal(1), user.upload(LARGE[:PART], status=1)):
        assert "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" in message
        assert "a-wrong-value" not in message


@needs_minio
def test_anonymous_access(server, proxy, user):
    resource = f"arn:aws:s3:::{user.url.removeprefix('s3://')}"
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": resource}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    server.client.put_bucket_policy(Bucket=server.bucket, Policy=policy)
    server.write(user.url, SMALL)
    user.settings["store.s3.credentials"] = "anonymous"
    assert user.download() == SMALL
    assert "allows to anonymous users" in user.refusal(1, f"{user.folder}/missing")
    assert not any("Authorization" in record.headers for record in proxy.records)
    server.client.delete_bucket_policy(Bucket=server.bucket)


def test_a_session_in_the_environment_is_kept_out_of_messages(proxy, issuers, newcomer):
    keys = issuers.issue()
    newcomer.env |= {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
    assert_downloads_with_issued_keys(newcomer, proxy, issuers)
    echo = f"{keys['SecretAccessKey']} {keys['SessionToken'] * 30}"
    proxy.rule(error(400, "ExpiredToken", Message=echo), times=2)
    assert "renew the credentials of AWS_ACCESS_KEY_ID" in newcomer.refusal(1)
    proxy.rule(faults.answer(400, echo.encode()))
    assert "HTTP 400" in newcomer.refusal(1)
    assert keys["SessionToken"][:40] not in newcomer.output


def test_a_line_break_cannot_add_a_header(proxy, user):
    assert "line break" in user.refusal(2, env={"AWS_SESSION_TOKEN": "token\r\nx-amz-acl: public"})
    assert proxy.records == []


@pytest.mark.parametrize(
    ("files", "env"),
    [
        ({".aws/credentials": f"[other]\naws_access_key_id=x\n\n# note\n[default]\r\n{KEYS}"}, {}),
        (
            {".aws/config": f"[profile team]\n{KEYS}s3 =\n  aws_access_key_id = nested\n"},
            {"AWS_PROFILE": "team"},
        ),
        (
            {"config": "[default]\naws_access_key_id = loses\n", "keys": f"[default]\n{KEYS}"},
            {"AWS_CONFIG_FILE": "~/config", "AWS_SHARED_CREDENTIALS_FILE": "keys"},
        ),
        ({".aws/credentials": f"\ufeff[default]\n{KEYS}"}, {}),
    ],
    ids=["default", "named", "moved", "with a byte order mark"],
)
def test_keys_in_a_profile(host, proxy, newcomer, files, env):
    for name, text in files.items():
        host.write(name, text)
    assert newcomer.download(env=env) == SMALL
    assert keys_used(proxy) == {ACCESS_KEY}


@pytest.mark.parametrize(
    ("config", "status", "advice"),
    [
        ("[team]", 2, 'no profile "team"'),
        ("[profile team]\naws_access_key_id = x", 1, "needs both"),
        ("[profile team]\nservices = x", 2, "names [services x]"),
        ("[profile team]\nrole_arn = x\nsource_profile = team", 2, "no source_profile that leads"),
        ("[profile team]\nrole_arn = x\ncredential_source = Ec2InstanceMetadata", 1, "= instance"),
        ("[profile team]\ncredential_process = exit 3", 1, "failed with status 3"),
        ("[profile team]\ncredential_process = echo hello", 1, "printed no JSON"),
        ("[profile team]\ncredential_process = sleep 600", 75, "did not finish"),
    ],
)
def test_a_broken_profile_says_what_to_fix(host, issuers, newcomer, config, status, advice):
    host.write(".aws/config", config)
    settings = {"store.s3.profile": "team", "store.s3.retries": 0}
    if "services" in config:
        del newcomer.settings["store.s3.sts_endpoint"]
    if status == 75:
        settings["store.s3.timeout"] = "0.2s"
    assert advice in newcomer.fail_download(status, settings=settings)
    assert issuers.requests == []


def test_a_credential_process(host, proxy, issuers, newcomer):
    host.write("my keys", issuers.process_output())
    host.write(".aws/config", '[default]\ncredential_process = cat "my keys"')
    assert_downloads_with_issued_keys(newcomer, proxy, issuers)


def test_a_chain_of_roles(host, proxy, issuers, newcomer):
    host.write(
        ".aws/config",
        f"[default]\nrole_arn = {ROLE}\nsource_profile = middle\nexternal_id = a&b=c\n"
        f"[profile middle]\nrole_arn = {ROLE}\nsource_profile = base\n[profile base]\n{KEYS}",
    )
    assert_downloads_with_issued_keys(newcomer, proxy, issuers)
    assert [request.form.get("ExternalId") for request in issuers.requests] == [None, "a&b=c"]


def test_web_identity(host, proxy, issuers, newcomer):
    host.write("token", f"{IDENTITY_TOKEN}\n")
    del newcomer.settings["store.s3.sts_endpoint"]
    newcomer.env |= {
        "AWS_WEB_IDENTITY_TOKEN_FILE": "token",
        "AWS_ROLE_ARN": ROLE,
        "AWS_ENDPOINT_URL_STS": issuers.endpoint,
    }
    assert_downloads_with_issued_keys(newcomer, proxy, issuers)
    message = newcomer.refusal(1, env={"AWS_ROLE_ARN": "other"})
    assert "no credentials from the role other" in message
    assert "cannot read gone" in newcomer.refusal(2, env={"AWS_WEB_IDENTITY_TOKEN_FILE": "gone"})


def test_the_containers_role(host, proxy, issuers, newcomer):
    newcomer.env |= container(issuers) | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "a-stale-token"}
    assert "no credentials from the container's role" in newcomer.refusal(1)
    token_file = {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(host.write("token", AGENT_TOKEN))}
    assert_downloads_with_issued_keys(newcomer, proxy, issuers, env=token_file)


def test_the_instances_role_beats_keys_and_takes_no_proxy(server, proxy, issuers, newcomer):
    newcomer.settings["store.s3.credentials"] = "instance"
    newcomer.env["AWS_EC2_METADATA_DISABLED"] = "false"
    assert_downloads_with_issued_keys(newcomer, proxy, issuers, env=server.env)
    proxy.rule(error(403, "AccessDenied"))
    assert "the instance's role" in newcomer.refusal(1, env={"http_proxy": proxy.endpoint})
    assert len(issuers.issued) == 2
    assert "DISABLED is true" in newcomer.refusal(1, env={"AWS_EC2_METADATA_DISABLED": "true"})


def test_a_role_assumed_from_the_instances(host, proxy, issuers, newcomer):
    host.write(".aws/config", f"[default]\nrole_arn={ROLE}\ncredential_source=Ec2InstanceMetadata")
    settings = {"store.s3.credentials": "instance", "store.s3.profile": "default"}
    newcomer.env["AWS_EC2_METADATA_DISABLED"] = "false"
    assert_downloads_with_issued_keys(newcomer, proxy, issuers, settings=settings)
    assert len(issuers.issued) == 2


def test_credentials_are_renewed_when_due_and_not_before(proxy, issuers, newcomer):
    newcomer.env |= container(issuers)
    newcomer.upload(LARGE)
    assert len(issuers.issued) == 1
    proxy.clear()
    issuers.lifetime = 0
    newcomer.upload(LARGE)
    assert len(keys_used(proxy)) == len(proxy.records) == 5


@pytest.mark.parametrize("source", ["container", "file"])
def test_credentials_expire_between_two_parts(host, server, proxy, issuers, newcomer, source):
    def rotate_file():
        keys = issuers.issue()
        host.write(
            ".aws/credentials",
            "[default]\naws_access_key_id={AccessKeyId}\naws_secret_access_key={SecretAccessKey}\n"
            "aws_session_token={SessionToken}".format(**keys),
        )

    def expire_first_keys(request, forward):
        if signer_of(request)[0] != issuers.issued[0]["AccessKeyId"]:
            return forward(request)
        with proxy.lock:
            if source == "file" and len(issuers.issued) == 1:
                rotate_file()
        return s3_error(400, "ExpiredToken")

    if source == "file":
        rotate_file()
    else:
        newcomer.env |= container(issuers)
    proxy.rule(expire_first_keys, "PUT", skip=1)
    newcomer.upload(LARGE, settings={"store.s3.retries": 0})
    assert server.read(newcomer.url) == LARGE
    assert len(keys_used(proxy, "PUT")) == len(issuers.issued) == 2
    assert len(proxy.requests("POST", "uploads=")) == 1


def test_expiry_is_noticed_although_a_head_has_no_body(proxy, issuers, newcomer):
    proxy.rule(error(400, "ExpiredToken"), times=2)
    assert newcomer.download(env=container(issuers), settings={"store.s3.retries": 0}) == SMALL
    assert len(issuers.issued) == 2
