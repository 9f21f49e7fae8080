"""The azure store, against a mock that Microsoft's client and rclone use too."""

import json
import os
import subprocess
from unittest import mock

import pytest
from azure.core.exceptions import HttpResponseError
from azure.identity import (
    ClientSecretCredential,
    ManagedIdentityCredential,
    WorkloadIdentityCredential,
)
from support import proxy as faults
from support.azure_mock import ACCOUNT, KEY, Refusal
from support.azure_server import RESOURCE, AzureIssuer, AzureServer
from support.host import NO_METADATA, wait_until
from support.proxy import Proxy
from support.small_run import EACH_STEP, LARGE_MODEL
from support.store_user import LARGE, SMALL, StoreUser
from support.web_server import Certificate
from test_store_conformance import check_kept, run_suite
from test_store_faults import Remote

OTHER_KEY = KEY[::-1].lstrip("=") + "=="
CONTENT = "/object$"


@pytest.fixture
def server():
    with AzureServer() as running:
        yield running


@pytest.fixture
def user(host, server, proxy):
    return StoreUser(host, server.url, server.settings_through(proxy), server.env)


@pytest.fixture
def keyless(host, server):
    """A user with no credentials yet, and an object to read."""
    user = StoreUser(host, server.url, server.settings, {})
    server.write(user.url, SMALL)
    return user


def test_the_mock_refuses_microsofts_client_what_azure_would(server):
    server.write(f"{server.url}/object", SMALL)
    name = server.key(f"{server.url}/object")
    assert server.connect(server.sas("r")).download_blob(name).readall() == SMALL
    for credential, code in [
        ({"account_name": ACCOUNT, "account_key": OTHER_KEY}, "AuthenticationFailed"),
        (server.sas("r").replace("sp=r", "sp=rw"), "AuthenticationFailed"),
        (server.sas(hours=-1), "AuthenticationFailed"),
        (server.sas("rl"), "AuthorizationPermissionMismatch"),
        (None, "NoAuthenticationInformation"),
        (server.sas(), "BlobAlreadyExists"),
    ]:
        with pytest.raises(HttpResponseError) as refusal:
            server.connect(credential).upload_blob(name, b"other")
        assert refusal.value.error_code == code


def test_rclone_microsofts_client_and_we_read_each_other(host, server, user):
    files = {"empty": b"", "a b+c%2F&é/small": SMALL, "large": LARGE}
    for name, data in files.items():
        host.write(f"given/{name}", "").write_bytes(data)
        server.write(f"{user.folder}/microsoft/{name}", data)
    server.mock.page_size = 2
    user.run("cp", "-r", "given", f"{user.folder}/ours")

    def rclone(*arguments):
        env = host.env | {"RCLONE_AZUREBLOB_SAS_URL": f"{server.account_url}/bucket?{server.sas()}"}
        done = subprocess.run(
            ["rclone", *arguments], cwd=host.folder, env=env, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr.decode()

    remote = f":azureblob:bucket/{server.key(user.folder)}"
    rclone("copy", "given", f"{remote}/rclone")
    rclone("copy", f"{remote}/ours", "copies/by-rclone")
    user.run("cp", "-r", user.folder, "copies")
    for name, data in files.items():
        assert server.read(f"{user.folder}/ours/{name}") == data
        for writer in ("by-rclone", "microsoft", "ours", "rclone"):
            assert (host.folder / "copies" / writer / name).read_bytes() == data


def test_conformance_when_a_fifth_of_requests_fail(host, server):
    server.mock.page_size = 3
    with Proxy(server.endpoint, share=0.2, seed=1) as proxy:
        settings = server.settings_through(proxy) | {"store.azure.retries": 100}
        run_suite(host, server, settings=settings, skip=["a_listing_has_many_pages"])
    assert sum(record.faulty for record in proxy.records) > 20
    check_kept(server)


def test_killed_in_an_upload_and_with_a_fifth_of_requests_failing_a_run_ends_the_same(run, server):
    settings = LARGE_MODEL | EACH_STEP | {"checkpoint.keep": 1, "run.duration": "3ba"}
    with Proxy(server.endpoint, share=0.2, seed=1) as proxy:
        remote = Remote(run, server, proxy)
        stalled = proxy.rule(faults.stall, "PUT", "ba2-a1/optimizer.*blocklist")
        process = remote.start(settings)
        wait_until(lambda: stalled.hits)
        process.kill()
        process.communicate()
        assert server.unfinished(remote.folder) == ["checkpoints/ep0-ba2-a1/optimizer.safetensors"]
        assert "resuming from ep0-ba1-a1" in remote.train(settings).stderr
    assert sum(record.faulty for record in proxy.records) >= 10
    assert remote.stored_steps() == [3]
    remote.assert_equals_a_local_run(settings)
    assert not any(KEY.encode() in blob.data for blob in server.mock.blobs.values())


@pytest.mark.parametrize("data", [SMALL, pytest.param(LARGE, marks=pytest.mark.sanitized)], ids=len)
def test_a_flipped_byte_is_caught_both_ways(server, proxy, user, data):
    sent = proxy.rule(faults.flip_sent_byte, "PUT", times=1)
    user.upload(data)
    assert server.read(user.url) == data
    received = proxy.rule(faults.flip_byte, "GET", CONTENT, times=1)
    assert user.download() == data
    assert (sent.hits, received.hits) == (1, 1)


def test_a_blob_that_another_program_rewrote_is_checked_by_its_md5(server, proxy, user):
    user.upload(SMALL)
    server.write(user.url, SMALL[::-1], metadata=server.mock.blobs[server.key(user.url)].metadata)
    rule = proxy.rule(faults.flip_byte, "GET", CONTENT, times=1)
    assert user.download() == SMALL[::-1]
    assert rule.hits == 1


def test_two_writers_of_a_blob_never_mix_their_blocks(host, server, proxy, user):
    other = StoreUser(host, user.folder, server.settings, server.env)
    host.write("other", "").write_bytes(LARGE[::-1])

    def overtake(request, forward):
        other.run("cp", "other", other.url)
        return forward(request)

    proxy.rule(overtake, "PUT", "blocklist", times=1)
    user.upload(LARGE)
    assert server.read(user.url) == LARGE
    assert len(proxy.requests("PUT", "blocklist")) == 2


def test_folders_are_no_objects_and_odd_names_are_listed(server, user):
    server.write(f"{user.folder}/folder", b"", metadata={"hdi_isfolder": "true"})
    server.write(f"{user.folder}/folder/a+\uffff", b"x")
    assert user.run("ls", "-r", user.folder).split() == ["1", "folder/a+\uffff"]
    assert user.run("ls", f"{user.folder}/").split() == ["-", "folder/"]
    user.run("cp", "-r", f"{user.folder}/folder", "copy")
    assert (user.host.folder / "copy/a+\uffff").read_bytes() == b"x"


def test_keys_signatures_and_connection_strings(server, keyless):
    keyless.settings = {}
    sas, endpoint = server.sas(), {"store.azure.endpoint": server.account_url}
    with_key = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={server.account_url}/;"
    with_sas = f"blobendpoint = {server.account_url}; SharedAccessSignature={sas}\r\n"
    elsewhere = with_sas.replace(ACCOUNT, "other")
    for env, settings in [
        ({"AZURE_STORAGE_KEY": f"{KEY}\n"}, endpoint),
        ({"AZURE_STORAGE_SAS_TOKEN": f"?{sas}"}, endpoint),
        ({"AZURE_STORAGE_CONNECTION_STRING": with_key, "AZURE_STORAGE_KEY": OTHER_KEY}, {}),
        ({"AZURE_STORAGE_CONNECTION_STRING": with_sas}, {}),
        ({"AZURE_STORAGE_CONNECTION_STRING": elsewhere}, {"store.az.connection_string": with_key}),
    ]:
        assert "FAILED" not in keyless.run("check", keyless.folder, env=env, settings=settings)

    named = endpoint | {"store.azure.account": ACCOUNT}
    anonymous = endpoint | {"store.azure.credentials": "anonymous"}
    for env, settings, status, advice in [
        ({}, {}, 2, "no storage account is named"),
        ({}, endpoint, 1, "no credentials; set AZURE_STORAGE_KEY"),
        ({}, anonymous, 1, "missing or not public"),
        ({"AZURE_STORAGE_ACCOUNT": "127.0.0.1/"}, endpoint, 2, "lower-case letters"),
        ({"AZURE_STORAGE_KEY": OTHER_KEY}, endpoint, 1, "check the key in AZURE_STORAGE_KEY"),
        ({"AZURE_STORAGE_KEY": "not a key"}, endpoint, 2, "is not base64"),
        ({"AZURE_STORAGE_SAS_TOKEN": server.sas(hours=-1)}, endpoint, 1, "may have expired"),
        ({"AZURE_STORAGE_SAS_TOKEN": f"{server.account_url}?{sas}"}, endpoint, 2, "query alone"),
        ({"AZURE_STORAGE_CONNECTION_STRING": KEY}, endpoint, 2, "neither AccountName="),
        ({"AZURE_STORAGE_CONNECTION_STRING": elsewhere}, named, 1, "no credentials"),
    ]:
        assert advice in keyless.refusal(status, env=env, settings=settings)
    assert not any(secret in keyless.output for secret in (KEY, OTHER_KEY, sas[-20:]))
    server.mock.public = True
    assert keyless.download(settings=anonymous) == SMALL


def test_refusals_name_their_cause(server, proxy, user):
    assert "not found" in user.refusal(1)
    assert "check the container's name" in user.refusal(2, "az://other/object")
    assert "write az://CONTAINER/KEY" in user.refusal(2, f"az://bucket@{ACCOUNT}/object")
    assert "neither . nor .." in user.refusal(2, "az://bucket/../other/object")
    leased = Refusal(412, "LeaseIdMissing").reply
    for fault, advice in [
        (faults.html_page, "Sign in to the guest network"),
        (faults.answer(404, b"default backend"), "HTTP 404"),
        (lambda *_: leased, "holds a lease"),
    ]:
        proxy.clear()
        proxy.rule(fault, "PUT")
        assert advice in user.upload(SMALL, status=None, settings={"store.azure.retries": 0})
    proxy.rule(faults.answer(404), "HEAD")
    assert "in place of the Blob service's answer" in user.refusal(1)


def test_a_site_can_enable_it_alone(host, server, user):
    site = f"[site]\nstores = azure\n[store.azure]\nallow = {user.folder}\n"
    user.env = user.env | {"TRAINHOST_SITE": str(host.write("site.ini", site))}
    user.upload(SMALL)
    assert user.download(user.url.replace("az:", "azure:")) == SMALL
    assert "does not allow" in user.refusal(1, "az://bucket/other")
    assert "has not enabled" in user.refusal(2, f"{server.endpoint}/object")


def test_we_ask_for_tokens_as_azure_identity_does(host, server, keyless):
    certificate = Certificate(host.folder)
    assertion = host.write("assertion", "header.claims+/.signature")
    keyless.settings["store.azure.ca_bundle"] = certificate.bundle
    with AzureIssuer(server.mock, certificate.context) as entra, AzureIssuer(server.mock) as local:
        client = {"AZURE_CLIENT_ID": "the-client"}
        application = client | {
            "AZURE_TENANT_ID": "the-tenant",
            "AZURE_AUTHORITY_HOST": f"{entra.endpoint}/",
        }
        private = {"connection_verify": str(certificate.bundle), "disable_instance_discovery": True}

        def managed():
            return ManagedIdentityCredential(client_id=os.environ.get("AZURE_CLIENT_ID"))

        for issuer, env, choice, theirs in [
            (
                entra,
                application | {"AZURE_CLIENT_SECRET": "client~secret&"},
                "local",
                lambda: ClientSecretCredential(
                    "the-tenant", "the-client", "client~secret&", **private
                ),
            ),
            (
                entra,
                application | {"AZURE_FEDERATED_TOKEN_FILE": str(assertion)},
                "local",
                lambda: WorkloadIdentityCredential(**private),
            ),
            (
                local,
                client
                | {
                    "IDENTITY_ENDPOINT": f"{local.endpoint}/msi",
                    "IDENTITY_HEADER": "header-secret",
                },
                "auto",
                managed,
            ),
            (
                local,
                client | {"MSI_ENDPOINT": f"{local.endpoint}/msi", "MSI_SECRET": "header-secret"},
                "auto",
                managed,
            ),
            (
                local,
                client | {"AZURE_POD_IDENTITY_AUTHORITY_HOST": local.endpoint},
                "instance",
                managed,
            ),
            (local, {"AZURE_POD_IDENTITY_AUTHORITY_HOST": local.endpoint}, "instance", managed),
        ]:
            issuer.asked.clear()
            with mock.patch.dict(os.environ, NO_METADATA | env, clear=True), theirs() as credential:
                credential.get_token(f"{RESOURCE}/.default")
            assert keyless.download(env=env, settings={"store.azure.credentials": choice}) == SMALL
            assert issuer.asked[1:] == issuer.asked[:1]

        entra.refusal = "AADSTS7000215: client~secret& is not valid"
        message = keyless.refusal(1, env=application | {"AZURE_CLIENT_SECRET": "client~secret&"})
        assert "AADSTS7000215: *** is not valid" in message


def test_a_token_is_renewed_when_it_is_due_or_refused(server, proxy, user):
    def revoke(request, forward):
        server.mock.tokens.clear()
        return forward(request)

    server.write(user.url, SMALL)
    user.settings |= {"store.azure.credentials": "instance", "store.azure.retries": 0}
    with AzureIssuer(server.mock) as issuer:
        user.env = {"AZURE_POD_IDENTITY_AUTHORITY_HOST": issuer.endpoint}
        proxy.rule(revoke, "GET", times=1)
        assert user.download() == SMALL
        assert len(issuer.asked) == 2

        proxy.clear()
        issuer.seconds = 0
        assert user.download() == SMALL
        assert len(issuer.asked) == 2 + len(proxy.records)

        issuer.permissions = "rl"
        assert "needs the role Storage Blob Data" in user.upload(SMALL, status=1)


def test_the_metadata_service_is_asked_only_on_azure(host, server, cloud_machine):
    server.write(f"{server.url}/object", SMALL)
    proxy = cloud_machine.serve(lambda: Proxy(server.endpoint))
    issuer = cloud_machine.serve(lambda: AzureIssuer(server.mock))
    env = {"AZURE_POD_IDENTITY_AUTHORITY_HOST": issuer.endpoint}

    def fetch(firmware, choice="auto", status=0):
        settings = server.settings_through(proxy) | {"store.azure.credentials": choice}
        wrapper = cloud_machine.showing(firmware)
        return host.run(
            "store",
            "cp",
            f"{server.url}/object",
            "copy",
            settings=settings,
            env=env,
            wrapper=wrapper,
            status=status,
        ).stderr

    for firmware, choice in [
        ("none", "auto"),
        ("hyper-v", "auto"),
        ("ec2", "auto"),
        ("azure", "local"),
    ]:
        assert "no credentials" in fetch(firmware, choice, status=1)
    assert issuer.asked == []
    fetch("azure")
    assert len(issuer.asked) == 1

    issuer.refusal = "Identity not found"
    assert "(Identity not found); set AZURE_STORAGE_KEY" in fetch("azure", status=1)

    server.mock.tokens["of-the-user"] = "r"
    answer = json.dumps({"accessToken": "of-the-user", "expires_on": 2**33})
    script = (
        f'#!/bin/sh\n[ "$1 $2 $6" = "account get-access-token {RESOURCE}" ] && echo \'{answer}\''
    )
    host.write("bin/az", script).chmod(0o755)
    host.write(".azure/azureProfile.json", "{}")
    env["PATH"] = f"{host.folder}/bin:{host.env['PATH']}"
    fetch("azure")
    fetch("none", "local")
