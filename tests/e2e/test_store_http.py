"""The http store, through `trainhost store`."""

import base64
import itertools
from urllib.parse import parse_qs, urlsplit

import pytest
from support import proxy as faults
from support.gcs_mock import checksum
from support.loopback import Reply
from support.proxy import PAGE, Proxy
from support.s3_server import HAVE_MINIO, S3Server
from support.store_user import LARGE, PART, SMALL, StoreUser
from support.web_server import Certificate, WebServer, redirect


@pytest.fixture
def server():
    with WebServer() as running:
        yield running


@pytest.fixture
def user(host, proxy):
    """Its `url` is the server's /object."""
    return StoreUser(host, proxy.endpoint, {}, {})


def is_read(request):
    """As against a look-up, which asks for the first kibibyte."""
    return request.headers["Range"] != "bytes=0-1023"


def on_first_read(fault):
    reads = itertools.count()

    def chosen(request, forward):
        return (
            fault(request, forward) if is_read(request) and next(reads) == 0 else forward(request)
        )

    return chosen


@pytest.mark.parametrize("data", [b"", SMALL, LARGE], ids=len)
def test_a_file_comes_in_ranges(server, proxy, user, data):
    server.files["/object"] = data
    assert user.download() == data
    assert max(record.reply_bytes for record in proxy.records) == min(len(data), PART)


def test_a_server_that_refuses_a_range_past_the_end(server, proxy, user):
    server.files["/object"] = b"short"
    refusal = Reply(416, headers={"Content-Range": "bytes */5"})
    proxy.rule(lambda request, forward: forward(request) if is_read(request) else refusal)
    assert user.download() == b"short"


def test_it_cannot_write_or_list(proxy, user):
    assert "cannot write" in user.upload(SMALL, status=None)
    assert "cannot list" in user.run("ls", f"{user.folder}/", status=None)
    assert proxy.records == []


def test_a_url_is_escaped_once(server, user):
    server.files["/a b%é"] = SMALL
    assert user.download(f"{user.folder}/a b%25é?x=%2f+y") == SMALL
    assert {request.target for request in server.requests} == {"/a%20b%25%C3%A9?x=%2f+y"}


def test_a_password_in_the_url_is_sent_and_never_shown(server, proxy, user):
    server.files["/object"] = Reply(401, b"who is open-sesame?")
    message = user.refusal(1, f"http://ali:open-sesame@{proxy.address}/object")
    assert "open-sesame" not in message
    basic = base64.b64encode(b"ali:open-sesame").decode()
    assert server.requests[0].headers["Authorization"] == f"Basic {basic}"


def test_a_presigned_url(host):
    with S3Server() as bucket, Proxy(bucket.endpoint) as proxy:
        user = StoreUser(host, bucket.url, {}, {})
        for name, data in {"a b+c": LARGE, "empty": b""}.items():
            bucket.write(f"{bucket.url}/{name}", data)
            place = {"Bucket": bucket.bucket, "Key": bucket.key(f"{bucket.url}/{name}")}
            url = bucket.client.generate_presigned_url("get_object", place)
            assert user.download(url) == data
        signature = parse_qs(urlsplit(url).query)["X-Amz-Signature"][0]
        if HAVE_MINIO:
            assert "may have expired" in user.refusal(1, url.replace("/empty", "/other"))
        proxy.rule(faults.answer(403, f"<SignatureProvided>{signature}</Signature>".encode()))
        assert "SignatureProvided" in user.refusal(1, url.replace(bucket.endpoint, proxy.endpoint))
        assert signature not in user.output


@pytest.mark.parametrize("sized", [True, False])
def test_a_server_that_ignores_range_is_not_asked_for_each_range(host, sized):
    data = LARGE * 8
    with WebServer(ranges=False, sized=sized) as server:
        server.files["/object"] = data
        assert StoreUser(host, server.endpoint, {}, {}).download() == data
    assert len(server.requests) < len(data) // PART


def test_a_server_that_ignores_range_and_drops(server, proxy, user):
    server.ranges = False
    server.files["/object"] = LARGE
    rule = proxy.rule(faults.drop_mid_body, times=6)
    assert user.download() == LARGE
    assert rule.hits > 3


@pytest.mark.parametrize("fault", [faults.drop_mid_body, faults.stall_mid_body, faults.answer(503)])
def test_a_broken_read_repeats_only_its_range(server, proxy, user, fault):
    server.files["/object"] = LARGE
    proxy.rule(on_first_read(fault))
    assert user.download(settings={"store.http.timeout": "1s"}) == LARGE
    assert sum(map(is_read, proxy.records)) == 4


def test_another_range_than_was_asked_for_is_not_taken(server, proxy, user):
    server.files["/object"] = SMALL
    headers = {"Content-Range": f"bytes 1-{len(SMALL) - 1}/{len(SMALL)}"}

    def shifted(request, forward):
        return Reply(206, SMALL[1:], headers | {"ETag": forward(request).headers["ETag"]})

    proxy.rule(on_first_read(shifted))
    assert "another range" in user.fail_download(75, settings={"store.http.retries": 0})


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_file_that_changes_is_not_mixed(proxy, user, validator):
    proxy.rule(lambda request, _: Reply(200, SMALL, {validator: f"{is_read(request)}"}))
    assert "changed while it was being read" in user.fail_download(1)


def test_cloud_storages_checksum_catches_a_flipped_byte(server, proxy, user):
    server.files["/object"] = Reply(200, SMALL, {"x-goog-hash": f"crc32c={checksum(SMALL)}, md5=x"})
    proxy.rule(on_first_read(faults.flip_byte))
    assert user.download() == SMALL
    assert sum(map(is_read, proxy.records)) == 2


@pytest.mark.parametrize("reply", [PAGE, Reply(200, PAGE, {"Content-Type": "text/html"})])
def test_a_page_in_place_of_the_file_is_named(server, user, reply):
    server.files["/object"] = server.files["/page.html"] = reply
    assert 'an HTML page, "Sign in to the guest network"' in user.refusal(1)
    assert user.download(f"{user.folder}/page.html") == PAGE


def test_a_file_that_is_only_called_html_is_taken(server, user):
    server.files["/object"] = Reply(200, SMALL, {"Content-Type": "text/html"})
    assert user.download() == SMALL


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_redirects_are_followed(server, user, status):
    with WebServer() as mirror:
        mirror.files["/copy"] = SMALL
        server.files["/object"] = redirect("next?a=b", status)
        server.files["/next"] = redirect(f"{mirror.endpoint}/copy", status)
        assert user.download(user.url.replace("://", "://ali:open-sesame@")) == SMALL
    assert not any("Authorization" in request.headers for request in mirror.requests)


def test_a_redirects_target_is_kept_until_it_is_refused(server, proxy, user):
    server.files |= {"/object": redirect("/copy"), "/copy": LARGE}
    assert user.download() == LARGE
    assert not any(map(is_read, proxy.requests(path="/object")))

    proxy.clear()
    proxy.rule(on_first_read(faults.answer(403)), path="/copy")
    assert user.download() == LARGE
    assert any(map(is_read, proxy.requests(path="/object")))


@pytest.mark.parametrize(("status", "advice"), [(407, "wants a login"), (403, "allow that host")])
def test_a_proxy_that_refuses_the_tunnel_is_not_asked_again(server, proxy, user, status, advice):
    proxy.rule(faults.answer(status), method="CONNECT")
    url = f"https://{server.address}/object"
    assert advice in user.refusal(1, url, env={"https_proxy": proxy.endpoint})
    assert len(proxy.records) == 1


def test_a_redirect_cannot_leave_the_sites_prefixes(host, server, user):
    server.files |= {"/data/in": redirect("ok"), "/data/ok": SMALL, "/private": SMALL}
    server.files |= {"/data/out": redirect("/private"), "/data/up": redirect("../private")}
    site = host.write("site.ini", f"[store.http]\nallow_read = {user.folder}/data/\n")
    user.env["TRAINHOST_SITE"] = str(site)
    assert user.download(f"{user.folder}/data/in") == SMALL
    for name in ("out", "up"):
        assert "redirected to" in user.refusal(None, f"{user.folder}/data/{name}")
    assert not any("private" in request.path for request in server.requests)


@pytest.mark.parametrize(
    ("location", "advice"), [("/object", "more than 10 times"), ("file:///secret", "no http://")]
)
def test_a_redirect_to_nowhere(server, user, location, advice):
    server.files["/object"] = redirect(location)
    assert advice in user.refusal(1)


def test_tls_is_verified_and_never_left(host, server, user):
    certificate = Certificate(host.folder)
    with WebServer(tls=certificate.context) as secure:
        secure.files |= {"/file": SMALL, "/down": redirect(f"{server.endpoint}/file")}
        server.files |= {"/file": SMALL, "/object": redirect(f"{secure.endpoint}/file")}
        assert "not trusted" in user.refusal(1, f"{secure.endpoint}/file")
        user.settings["store.https.ca_bundle"] = certificate.bundle
        assert "from https to http" in user.refusal(1, f"{secure.endpoint}/down")
        assert server.requests == []
        assert user.download() == SMALL
