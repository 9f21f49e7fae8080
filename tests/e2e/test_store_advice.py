"""What a store advises fits the cause."""

import pytest
from support.aws_issuers import s3_error
from support.loopback import Reply, Service, json_reply
from support.proxy import PAGE
from support.store_user import SMALL, StoreUser
from support.web_server import Certificate, WebServer


class Refuser(Service):
    def __init__(self, reply):
        super().__init__()
        self.reply = reply

    def answer(self, request):
        return self.reply


def gcs_error(status, message):
    return json_reply({"error": {"code": status, "message": message}}, status)


def invalid(message):
    return s3_error(400, "InvalidRequest", Message=message)


# The store, the server's reply to a write, and the advice; None for none.
REFUSALS = [
    ("s3", s3_error(507, "XMinioStorageFull"), "the store is full"),
    ("s3", Reply(507), "the store is full"),
    ("s3", s3_error(400, "XMinioAdminBucketQuotaExceeded"), "a quota is used up"),
    ("s3", s3_error(403, "QuotaExceeded"), "a quota is used up"),
    ("s3", s3_error(400, "EntityTooLarge"), "the server, or a proxy before it, takes no request"),
    ("s3", Reply(413, PAGE), "the server, or a proxy before it, takes no request"),
    ("s3", Reply(407), "the proxy wants a login"),
    ("s3", Reply(403, PAGE), "check the endpoint in [store.s3], and any proxy"),
    ("s3", s3_error(403, "AccountProblem"), "ask the provider"),
    ("s3", s3_error(403, "KMS.AccessDeniedException"), "check the bucket's KMS key"),
    ("s3", s3_error(405, "MethodNotAllowed"), None),
    ("s3", s3_error(501, "NotImplemented", Header="If-None-Match"), None),
    ("s3", invalid("Object is WORM protected and cannot be overwritten"), None),
    ("s3", invalid("Unsupported header 'x-amz-checksum-crc32c'"), None),
    ("gcs", Reply(507), "the store is full"),
    ("gcs", Reply(407), "the proxy wants a login"),
    ("gcs", gcs_error(401, "Invalid Credentials"), "the server does not accept"),
    ("gcs", gcs_error(403, "The billing account for the project is disabled"), "check the billing"),
    ("gcs", gcs_error(403, "Object is subject to bucket's retention policy"), "a run replaces"),
]


@pytest.mark.sanitized
@pytest.mark.parametrize(("store", "reply", "advice"), REFUSALS)
def test_a_refused_write_gets_the_advice_for_its_cause(host, store, reply, advice):
    with Refuser(reply) as refuser:
        settings = {f"store.{store}.endpoint": refuser.endpoint}
        settings[f"store.{store}.credentials"] = "anonymous"
        said = StoreUser(host, f"{store}://bucket", settings, {}).upload(SMALL, status=None)
    _, _, given = said.partition(f"answers HTTP {reply.status}")[2].partition("; ")
    assert f"answers HTTP {reply.status}" in said
    assert given.startswith(advice) if advice else given == ""


def test_only_a_presigned_url_is_said_to_expire(host):
    with Refuser(Reply(403)) as refuser:
        plain, signed = (
            host.run("store", "ls", f"{refuser.endpoint}/a{query}", status=1).stderr
            for query in ("", "?sig=1")
        )
    assert "may have expired" in signed
    assert "may have expired" not in plain
    assert "if it is not public" in plain


def test_a_certificate_of_another_name_is_not_blamed_on_the_authority(host):
    certificate = Certificate(host.folder, "127.0.0.2")
    with WebServer(tls=certificate.context) as web:
        settings = {"store.http.ca_bundle": certificate.bundle}
        said = host.run("store", "ls", f"{web.url}/a", settings=settings, status=1).stderr
    assert said.endswith("; reach the server by a name that the certificate has\n")
