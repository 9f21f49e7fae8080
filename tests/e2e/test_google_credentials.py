"""The gcs store arrives at the identity that google-auth does, from each kind of file.

Every test runs on a machine with nothing but loopback.
"""

import base64
import json
import os
from unittest import mock
from urllib.parse import unquote, urlsplit

import google.auth
import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google.auth.compute_engine import _metadata
from google.auth.transport.requests import Request
from support.aws_issuers import METADATA_TOKEN
from support.google_tokens import METADATA_PATH, decode, new_key, pem_of
from support.loopback import Reply, Service, json_reply
from support.web_server import Certificate

STORAGE = "https://www.googleapis.com/auth/devstorage.read_write"
POOL = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q"
LOGIN_FILE = ".config/gcloud/application_default_credentials.json"
KEY = pem_of(new_key())
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "variables", "AWS_SECRET_ACCESS_KEY": "secret"}


def caller_at_aws(token):
    """Google has AWS check the request; here botocore does."""
    sent = json.loads(unquote(token))
    headers = {header["key"]: header["value"] for header in sent["headers"]}
    assert (headers["x-goog-cloud-target-resource"], sent["method"]) == (POOL, "POST")
    parts = dict(part.split("=") for part in headers["Authorization"].replace(",", "").split()[1:])
    key, _, region, *_ = parts["Credential"].split("/")
    signed = {name: headers[name] for name in parts["SignedHeaders"].split(";")}
    twin = AWSRequest("POST", sent["url"], signed)
    twin.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(key, "secret"), "sts", region)
    text = signer.string_to_sign(twin, signer.canonical_request(twin))
    assert parts["Signature"] == signer.signature(text, twin)
    return f"{key}@{urlsplit(sent['url']).hostname}"


class Google(Service):
    """Every issuer, whose tokens tell how they were come by, and an empty bucket."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.metadata_requests = 0
        self.identity = None

    def answer(self, request):
        if request.method == "POST" and request.path == "/token":
            return json_reply({"access_token": self.grant(request), "expires_in": 3600})
        if request.path.endswith(":generateAccessToken"):
            asked, caller = json.loads(request.body), request.headers["Authorization"].split()[1]
            how = [caller, *(asked.get("delegates") or []), asked["lifetime"]]
            token = f"trainer({','.join(how)})" if asked["scope"] == [STORAGE] else ""
            return json_reply({"accessToken": token, "expireTime": "2100-01-01T00:00:00Z"})
        if request.path.startswith("/storage/"):
            token = request.headers["Authorization"].removeprefix("Bearer ")
            self.identity = token, request.headers["x-goog-user-project"]
            missing = json_reply({"error": {"message": "No such object"}}, 404)
            return json_reply({"kind": "storage#objects"}) if "prefix" in request.query else missing
        if request.path == "/job":
            return json_reply({"value": f"job-of-{request.headers['Authorization']}"})
        return self.metadata(request)

    def grant(self, request):
        form = request.form
        client = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
        if "assertion" in form:
            claims = json.loads(decode(form["assertion"].split(".")[1]))
            return claims["iss"] + ("" if claims["scope"] == STORAGE else "+wide")
        if form["grant_type"] == "refresh_token":
            return f"{form['refresh_token']}/{client or form['client_secret']}"
        assert form["grant_type"].endswith(":token-exchange")
        assert form["requested_token_type"].endswith(":access_token")
        subject = form["subject_token"]
        if form["subject_token_type"].endswith(":aws4_request"):
            subject = caller_at_aws(subject)
        payer = json.loads(unquote(form.get("options", "{}"))).get("userProject", "")
        return subject + ("" if form["scope"] == STORAGE else "+wide") + payer

    def metadata(self, request):
        self.metadata_requests += 1
        on_ec2 = request.headers["X-aws-ec2-metadata-token"] == METADATA_TOKEN
        match request.path:
            case "/session" if request.method == "PUT":
                return Reply(200, METADATA_TOKEN.encode())
            case "/zone" if on_ec2:
                return Reply(200, b"eu-west-1b")
            case "/roles" if on_ec2:
                return Reply(200, b"role")
            case "/roles/role" if on_ec2:
                return json_reply({"AccessKeyId": "ec2", "SecretAccessKey": "secret", "Token": "t"})
            case "/azure" if request.headers["Metadata"] == "True":
                return json_reply({"access_token": "azure"})
            case path if request.headers["Metadata-Flavor"] == "Google":
                token = {"access_token": "instance", "expires_in": 3600}
                reply = json_reply(
                    token if path == METADATA_PATH else {"email": "default", "scopes": []}
                )
                reply.headers["Metadata-Flavor"] = "Google"
                return reply
        return Reply(401)


class User:
    def __init__(self, host, machine):
        self.host, self.machine = host, machine
        self.google = machine.serve(Google)
        self.certificate = Certificate(host.folder)
        self.secure = machine.serve(lambda: Google(self.certificate.context))
        self.env = host.env | {
            "CURL_CA_BUNDLE": str(self.certificate.bundle),
            "NO_GCE_CHECK": "false",
            "GCE_METADATA_HOST": self.google.address,
            "GCE_METADATA_IP": self.google.address,
            "AWS_EC2_METADATA_DISABLED": "false",
            "AWS_METADATA_SERVICE_TIMEOUT": "200",
        }

    def log_in(self, account, name=LOGIN_FILE):
        text = json.dumps(account).replace("{google}", self.google.endpoint)
        text = text.replace("{secure}", self.secure.endpoint)
        return str(self.host.write(name, text.replace("{home}", str(self.host.folder))))

    def look(self, firmware):
        """Returns the token and the project that were used, or else the message."""
        command = "store", "cp", "gs://bucket/absent", "-"
        self.google.identity = None
        said = self.host.run(
            *command,
            settings={"store.gcs.endpoint": self.google.endpoint},
            env=self.env,
            wrapper=self.machine.showing(firmware),
            status=1,
        )
        return self.google.identity or said.stderr

    def googles_identity(self):
        session, send = requests.Session(), requests.Session.request
        # It ignores a log-in's token_uri, and has read the metadata server's address on import.
        session.request = lambda method, url, **more: send(
            session,
            method,
            url.replace("https://oauth2.googleapis.com", self.google.endpoint),
            **more,
        )
        server = {"_GCE_METADATA_HOST": self.google.address, "_NO_GCE_CHECK": False}

        def refresh():
            found, _ = google.auth.default([STORAGE], Request(session))
            found.refresh(Request(session))
            return found.token, found.quota_project_id

        env = self.env | {"GOOGLE_CLOUD_PROJECT": "any"}
        with (
            mock.patch.dict(os.environ, env, clear=True),
            mock.patch.multiple(_metadata, **server),
            mock.patch("google.auth._cloud_sdk.get_project_id"),  # it would run gcloud
            mock.patch("google.auth.external_account.Credentials.get_project_id"),
        ):
            return self.machine.make(refresh)


@pytest.fixture
def user(host, cloud_machine):
    return User(host, cloud_machine)


def external(source, kind="jwt", **more):
    token_type = f"urn:ietf:params:{'aws' if 'aws' in kind else 'oauth'}:token-type:{kind}"
    account = {"type": "external_account", "audience": POOL, "token_url": "{google}/token"}
    return account | {"subject_token_type": token_type, "credential_source": source} | more


def member(name):
    return {"format": {"type": "json", "subject_token_field_name": name}}


ROBOT = {"type": "service_account", "client_email": "robot", "private_key": KEY}
ROBOT |= {"token_uri": "{google}/token"}
CLIENT = {"client_id": "cli", "client_secret": "known", "refresh_token": "person"}
PERSON = CLIENT | {"type": "authorized_user", "token_uri": "{google}/token"}
STAFF = CLIENT | {"type": "external_account_authorized_user", "token_url": "{google}/token"}
TARGET = "{secure}/v1/projects/-/serviceAccounts/trainer@a.invalid:generateAccessToken"
AS_TRAINER = {"service_account_impersonation_url": TARGET}
IMPERSONATED = AS_TRAINER | {"type": "impersonated_service_account"}
FILE = {"file": "{home}/token"}
JOB = {"url": "{google}/job", "headers": {"Authorization": "runner"}} | member("value")
AZURE = external(
    {"url": "{google}/azure", "headers": {"Metadata": "True"}} | member("access_token")
)
PROGRAM = external({"executable": {"command": "sh {home}/program"}}, **AS_TRAINER)
AWS = external(
    {
        "environment_id": "aws1",
        "imdsv2_session_token_url": "{google}/session",
        "region_url": "{google}/zone",
        "url": "{google}/roles",
        "regional_cred_verification_url": "https://sts.{region}.invalid?Action=GetCallerIdentity&Version=1",
    },
    "aws4_request",
)
WORKFORCE = {"audience": "//iam.googleapis.com/locations/global/workforcePools/p/providers/q"}
SHORT = {"service_account_impersonation": {"token_lifetime_seconds": 600}}
ALLOWED = {"GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES": "1"}
# The log-in file, variables, the machine, and the token.
IDENTITIES = [
    (None, {}, "gce", "instance"),
    (ROBOT, {}, "gce", "robot"),
    (PERSON | {"quota_project_id": "a"}, {}, "none", "person/known"),
    (
        PERSON | {"quota_project_id": "a"},
        {"GOOGLE_CLOUD_QUOTA_PROJECT": "b"},
        "none",
        "person/known",
    ),
    (STAFF, {}, "none", "person/cli:known"),
    (IMPERSONATED | {"source_credentials": PERSON}, {}, "none", "trainer(person/known,3600s)"),
    (
        IMPERSONATED | {"source_credentials": ROBOT, "delegates": ["go-between"]},
        {},
        "none",
        "trainer(robot+wide,go-between,3600s)",
    ),
    (external(FILE), {}, "none", "pod"),
    (external(FILE, **AS_TRAINER, **SHORT), {}, "none", "trainer(pod+wide,600s)"),
    (external(FILE, **WORKFORCE, workforce_pool_user_project="/payer"), {}, "none", "pod/payer"),
    (external(JOB), {}, "none", "job-of-runner"),
    (PROGRAM, ALLOWED, "none", f"trainer({POOL}+wide,3600s)"),
    (AZURE, {}, "azure", "azure"),
    (AWS, {}, "ec2", "ec2@sts.eu-west-1.invalid"),
    (AWS, AWS_KEYS | {"AWS_REGION": "us-east-2"}, "none", "variables@sts.us-east-2.invalid"),
]


@pytest.mark.filterwarnings("ignore:Your application has authenticated")
@pytest.mark.parametrize(("account", "variables", "firmware", "token"), IDENTITIES)
def test_the_identity(host, user, account, variables, firmware, token):
    answer = {"version": 1, "success": True, "token_type": "urn:ietf:params:oauth:token-type:jwt"}
    answer = json.dumps(answer | {"id_token": "$GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE"})
    host.write("program", f"cat <<END\n{answer}\nEND\n")
    host.write("token", "pod")
    if account:
        user.log_in(account)
    user.env |= variables
    ours = user.look(firmware)
    assert ours == user.googles_identity()
    assert ours[0] == token


def test_the_variables_file_beats_the_log_in(user):
    user.log_in(PERSON)
    user.env["GOOGLE_APPLICATION_CREDENTIALS"] = user.log_in(ROBOT, "key.json")
    assert user.look("gce") == user.googles_identity() == ("robot", None)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("account", "firmware", "off"),
    [
        (None, "gce", {"NO_GCE_CHECK": "true"}),
        (AWS, "ec2", {"AWS_EC2_METADATA_DISABLED": "true"}),
        (AZURE, "azure", None),
    ],
)
def test_no_metadata_service_is_asked_elsewhere_or_when_turned_off(
    host, user, account, firmware, off
):
    if account:
        user.log_in(account)
    refusal = "needs a metadata service" if account else "credentials = instance"
    for other in "none", "chromebook", "hyper-v":
        assert refusal in user.look(other)
    site = {"TRAINHOST_SITE": str(host.write("site.ini", "[store.gcs]\ncredentials = local"))}
    usual = user.env
    for variables in filter(None, [site, off]):
        user.env = usual | variables
        assert refusal in user.look(firmware)
    assert user.google.metadata_requests == 0


@pytest.mark.sanitized
def test_a_program_runs_only_where_it_is_allowed(host, user):
    host.write("program", "touch ran")
    user.log_in(PROGRAM)
    assert "to allow that, set GOOGLE_EXTERNAL" in user.look("none")
    assert not (host.folder / "ran").exists()
    user.env |= ALLOWED
    assert "gives no valid token" in user.look("none")
