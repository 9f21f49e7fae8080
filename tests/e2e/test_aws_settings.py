"""The s3 store chooses the endpoint, the region and the credentials that botocore does.

Every test runs on a machine with nothing but loopback.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import botocore.loaders
import botocore.session
import pytest
from botocore.exceptions import BotoCoreError
from support.aws_issuers import METADATA_TOKEN, ROLES_PATH, s3_error, signer_of
from support.host import BUILD
from support.loopback import Reply, Service, json_reply

LOADER = botocore.loaders.create_loader()  # shared, since it keeps the services' models
FAR_AWAY = "2100-01-01T00:00:00Z"


def ask_botocore(env, question):
    with mock.patch.dict(os.environ, env, clear=True):
        session = botocore.session.Session()
        session.register_component("data_loader", LOADER)
        return question(session)


# Addresses. Nothing is sent: botocore is stopped before it sends, and s3_choices only prints.

SERVICES = """
[default]
services = own
endpoint_url = http://top.invalid
[profile own]
endpoint_url = http://profile.invalid
[services other]
s3 =
  endpoint_url = http://other.invalid
[services own]
dynamodb =
  endpoint_url = http://dynamo.invalid
s3 =
  # a remark
  endpoint_url = http://s3.invalid:9000/
"""
TWO_PROFILES = "[profile a]\nregion = eu-west-1\n[profile b]\nregion = eu-west-2"
FIPS, DUAL = {"AWS_USE_FIPS_ENDPOINT": "true"}, {"AWS_USE_DUALSTACK_ENDPOINT": "True"}
REGIONS = "cn-north-1 eusc-de-east-1 us-iso-east-1 us-isob-east-1 us-isof-south-1 eu-isoe-west-1"
ADDRESSES = [
    ("", {}),
    (SERVICES, {}),
    (SERVICES.replace("\n", "\r"), {}),
    (SERVICES.replace("\n", "\r\n"), {}),
    (SERVICES.replace("endpoint_url = http://top.invalid", ""), {}),
    (SERVICES + "sts =\n\tendpoint_url = http://sts.invalid", {}),
    (SERVICES, {"AWS_ENDPOINT_URL": "http://all.invalid"}),
    (
        SERVICES,
        {"AWS_ENDPOINT_URL": "http://all.invalid", "AWS_ENDPOINT_URL_S3": "http://a.invalid"},
    ),
    (SERVICES, {"AWS_ENDPOINT_URL_STS": "http://sts.invalid"}),
    (SERVICES, {"AWS_PROFILE": "own"}),
    (
        SERVICES,
        {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true", "AWS_ENDPOINT_URL": "http://a.invalid"},
    ),
    ("[default]\nendpoint_url = http://a.invalid\nignore_configured_endpoint_urls = true", {}),
    ("[default]\nservices = missing", {}),
    (TWO_PROFILES, {"AWS_DEFAULT_PROFILE": "a"}),
    (TWO_PROFILES, {"AWS_DEFAULT_PROFILE": "a", "AWS_PROFILE": "b"}),
    (TWO_PROFILES, {"AWS_PROFILE": "b", "AWS_DEFAULT_REGION": "ap-south-1"}),
    (TWO_PROFILES, {"AWS_DEFAULT_PROFILE": "missing"}),
    ("[default]\nuse_fips_endpoint = true", {}),
    ("[default]\nuse_fips_endpoint = true", {"AWS_USE_FIPS_ENDPOINT": "false"}),
    ("[default]\ns3 =\n  use_dualstack_endpoint = true", {}),
    ("[default]\ns3 =\n  addressing_style = path", {}),
    ("[default]\nendpoint_url = http://a.invalid\ns3 =\n  addressing_style = virtual", {}),
    *(("", {"AWS_DEFAULT_REGION": region}) for region in REGIONS.split()),
    *(("", {"AWS_DEFAULT_REGION": region} | DUAL) for region in REGIONS.split()[:2]),
    *(
        ("", {"AWS_DEFAULT_REGION": region} | variant)
        for region in ("us-west-2", "us-gov-west-1")
        for variant in (FIPS, DUAL, FIPS | DUAL)
    ),
]


def botocores_addresses(session):
    class Unsent(Exception):
        pass

    def hold_back(request, **_):
        raise Unsent(request.url)

    session.register("before-send", hold_back)
    try:
        s3, sts = session.create_client("s3"), session.create_client("sts")
    except BotoCoreError:
        return ["refused:"]
    with pytest.raises(Unsent) as reading:
        s3.get_object(Bucket="bucket", Key="key")
    with pytest.raises(Unsent) as assuming:
        sts.get_caller_identity()
    return [s3.meta.region_name, str(reading.value), str(assuming.value).rstrip("/")]


@pytest.mark.parametrize(("config", "variables"), ADDRESSES)
def test_the_endpoints_and_the_region(host, cloud_machine, config, variables):
    host.write(".aws/config", config)
    host.write(".aws/credentials", "[default]\nregion = us-east-2\n[own]\nregion = us-west-1")
    env = host.env | {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"} | variables
    ours = subprocess.check_output([BUILD / "test-bin/s3_choices"], env=env, text=True).split()
    expected = cloud_machine.make(lambda: ask_botocore(env, botocores_addresses))
    assert ours[: len(expected)] == expected


# Credentials


def keys(name, token="SessionToken"):
    return {
        "AccessKeyId": name,
        "SecretAccessKey": "secret",
        token: "token",
        "Expiration": FAR_AWAY,
    }


class Aws(Service):
    """Every issuer, whose keys tell where they came from, and an empty bucket."""

    def __init__(self):
        super().__init__()
        self.token_reply = Reply(200, METADATA_TOKEN.encode())
        self.needs_token = True
        self.role_reply = Reply(200, b"trainer")
        self.metadata_requests = 0
        self.key_used = None

    def answer(self, request):
        if request.path.startswith("/latest/"):
            return self.metadata(request)
        if request.path == "/container":
            return json_reply(keys("container", "Token"))
        if request.path == "/federation/credentials":
            name = f"{request.query['role_name']}-by-{request.headers['x-amz-sso_bearer_token']}"
            issued = {"accessKeyId": name, "secretAccessKey": "s", "sessionToken": "t"}
            return json_reply({"roleCredentials": issued | {"expiration": 4102444800000}})
        if request.method == "POST":
            action, role = request.form["Action"], request.form["RoleArn"].rpartition("/")[2]
            caller = request.form.get("WebIdentityToken") or signer_of(request)[0]
            issued = "".join(f"<{k}>{v}</{k}>" for k, v in keys(f"{role}-by-{caller}").items())
            result = f"<{action}Result><Credentials>{issued}</Credentials></{action}Result>"
            return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())
        self.key_used = signer_of(request)[0]
        return s3_error(404, "NoSuchKey")

    def metadata(self, request):
        self.metadata_requests += 1
        if request.method == "PUT":
            return self.token_reply
        if self.needs_token and request.headers["X-aws-ec2-metadata-token"] != METADATA_TOKEN:
            return Reply(401)
        return (
            self.role_reply if request.path == ROLES_PATH else json_reply(keys("instance", "Token"))
        )


class User:
    def __init__(self, host, machine):
        self.host, self.machine = host, machine
        self.aws = machine.serve(Aws)
        self.env = host.env | {
            "AWS_ENDPOINT_URL": self.aws.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "false",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.aws.endpoint,
            "AWS_METADATA_SERVICE_TIMEOUT": "200",
            "PATH": f"{host.folder}/bin",  # without the machine's own `aws`
        }
        (host.folder / "bin").mkdir()
        for program in "nsenter", "unshare", "sh", "mount", "env", "echo":
            (host.folder / "bin" / program).symlink_to(shutil.which(program))

    def look(self, firmware="ec2", status=1, **options):
        """Returns the key that was used, or else the message."""
        settings = {f"store.s3.{key}": value for key, value in options.items()}
        command = "store", "cp", "s3://bucket/absent", "-"
        wrapper = self.machine.showing(firmware)
        self.aws.key_used = None
        said = self.host.run(
            *command, settings=settings, env=self.env, wrapper=wrapper, status=status
        )
        return self.aws.key_used or said.stderr

    def botocores_key(self, profile=None):
        def key(session):
            if profile:
                session.set_config_variable("profile", profile)
            return session.get_credentials().access_key

        return self.machine.make(lambda: ask_botocore(self.env, key))

    def install_cli(self, text):
        self.host.write("bin/aws", text).chmod(0o755)


@pytest.fixture
def user(host, cloud_machine):
    return User(host, cloud_machine)


def static(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = secret\n"


def role(name, **more):
    lines = {"role_arn": f"arn:aws:iam::123456789012:role/{name}"} | more
    return "".join(f"{key} = {value}\n" for key, value in lines.items())


PROCESS = f"credential_process = echo '{json.dumps(keys('process') | {'Version': 1})}'\n"
BASE = f"[profile base]\n{static('base')}"
VARIABLES = {
    "keys": {"AWS_ACCESS_KEY_ID": "variables", "AWS_SECRET_ACCESS_KEY": "secret"},
    "token": {"AWS_WEB_IDENTITY_TOKEN_FILE": "{home}/token"},
    "role": {"AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/pod"},
    "container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{aws}/container"},
    "default_profile": {"AWS_DEFAULT_PROFILE": "base"},
}
# The default profile in the config file and in the credentials file, variables, and the key.
CREDENTIALS = [
    ("", "", "", "instance"),
    ("", "", "container", "container"),
    (static("config"), "", "container", "config"),
    (static("config"), static("file"), "", "file"),
    (static("config") + PROCESS, "", "", "process"),
    (PROCESS, static("file"), "", "file"),
    ("sso_session = only-for-tokens\n" + static("config"), "", "", "config"),
    ("", static("file"), "keys token role", "variables"),
    ("", static("file"), "token role", "pod-by-identity"),
    (BASE, static("file"), "default_profile", "base"),
    (role("a", source_profile="base") + BASE, "", "token role", "a-by-base"),
    (role("a", source_profile="base") + BASE, "", "keys", "variables"),
    (role("a", source_profile="default"), static("file"), "", "a-by-file"),
    (role("a", source_profile="p") + f"[profile p]\n{PROCESS}", "", "", "a-by-process"),
    (role("a", web_identity_token_file="{home}/token"), "", "", "a-by-identity"),
    (role("a", web_identity_token_file="{home}/token"), "", "role", "pod-by-identity"),
    (role("a", credential_source="EcsContainer"), "", "container", "a-by-container"),
    (role("a", credential_source="Ec2InstanceMetadata"), "", "", "a-by-instance"),
]


@pytest.mark.parametrize(("config", "credentials", "variables", "key"), CREDENTIALS)
def test_the_credentials(host, user, config, credentials, variables, key):
    def filled(text):
        return text.replace("{home}", str(host.folder)).replace("{aws}", user.aws.endpoint)

    host.write("token", "identity")
    host.write(".aws/config", f"[default]\n{filled(config)}")
    host.write(".aws/credentials", f"[default]\n{credentials}")
    for group in variables.split():
        user.env |= {name: filled(value) for name, value in VARIABLES[group].items()}
    assert user.look() == user.botocores_key() == key


EXPORT = f"""#!{sys.executable}
import json, os, sys, botocore.session
assert sys.argv[1:3] == ["configure", "export-credentials"]
assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
found = botocore.session.Session(profile=sys.argv[3].removeprefix("--profile=")).get_credentials()
print(json.dumps(dict(AccessKeyId=found.access_key, SecretAccessKey=found.secret_key)))
"""


def test_single_sign_on_as_the_source_of_a_role(host, user):
    """The CLI's stand-in is botocore, which the CLI is made of."""
    name, start = "a;b$(c)", user.aws.endpoint
    host.write(
        ".aws/config",
        f"[profile job]\n{role('job', source_profile=name)}"
        f"[profile {name}]\nsso_session = work\nsso_account_id = 1\nsso_role_name = reader\n"
        f"[sso-session work]\nsso_start_url = {start}\nsso_region = us-east-1\n",
    )
    session = {"accessToken": "person", "expiresAt": FAR_AWAY}
    host.write(f".aws/sso/cache/{hashlib.sha1(b'work').hexdigest()}.json", json.dumps(session))
    user.install_cli(EXPORT)
    user.env |= VARIABLES["keys"]
    with mock.patch(
        "botocore.tokens.SSOTokenProvider._SSO_TOKEN_CACHE_DIR", host.folder / ".aws/sso/cache"
    ):
        expected = user.botocores_key("job")
    assert user.look(profile="job") == expected == "job-by-reader-by-person"


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("setting", "command"), [("login_session", "aws login"), ("sso_account_id", "aws sso login")]
)
def test_a_log_in_that_the_cli_keeps(host, user, setting, command):
    host.write(".aws/config", f"[default]\n{setting} = a\n{PROCESS}")
    assert "is not installed, or not on the PATH" in user.look()
    user.install_cli(f"#!/bin/sh\necho '{json.dumps(keys('cli'))}'")
    assert user.look() == "cli"
    user.install_cli("#!/bin/sh\nexit 255")
    assert f"and `{command} --profile=default`" in user.look()


@pytest.mark.parametrize("firmware", ["ec2 on xen", "xen", "gce", "azure", "none"])
def test_only_ec2_is_asked_for_its_role(user, firmware):
    found = user.look(firmware)
    assert found == "instance" if "ec2" in firmware else "credentials = instance" in found
    assert bool(user.aws.metadata_requests) == ("ec2" in firmware)


def test_the_look_up_can_be_turned_off_by_a_site_or_a_variable(host, user):
    site = {"TRAINHOST_SITE": str(host.write("site.ini", "[store.s3]\ncredentials = local"))}
    usual = user.env
    for config in "", role("a", credential_source="Ec2InstanceMetadata"):
        host.write(".aws/config", f"[default]\n{config}")
        for more in site, {"AWS_EC2_METADATA_DISABLED": "True"}:
            user.env = usual | more
            assert "credentials = instance" in user.look()
    user.env = usual | site
    assert "site.ini" in user.look(status=2, credentials="instance")
    assert user.aws.metadata_requests == 0
    user.env |= VARIABLES["keys"]
    assert user.look() == "variables"


@pytest.mark.sanitized
@pytest.mark.parametrize("token", [Reply(0, stall=True), Reply(403)], ids=["hop limit", "off"])
def test_a_token_that_does_not_come(user, token):
    user.aws.token_reply, user.aws.needs_token = token, False
    user.env["AWS_METADATA_SERVICE_TIMEOUT"] = "0.1" if token.stall else "200"
    assert user.look() == "instance"
    user.aws.needs_token = True
    assert ("hop limit must be 2" if token.stall else "HTTP 401") in user.look()
    user.aws.needs_token = False
    user.env["AWS_EC2_METADATA_V1_DISABLED"] = "true"
    assert ("hop limit must be 2" if token.stall else "HTTP 403") in user.look()


def test_an_instance_without_a_role_or_shut_out_fails_at_once_and_a_busy_one_does_not(user):
    user.aws.role_reply = Reply(404)
    assert "this instance has no role; set AWS_ACCESS_KEY_ID" in user.look()
    user.aws.role_reply = Reply(429)
    assert "gave up after 2 tries" in user.look(status=75, retries=1)
    user.aws.role_reply = user.aws.token_reply = Reply(0)
    user.aws.needs_token = False
    assert "set AWS_ACCESS_KEY_ID" in user.look()
    assert "gave up" in user.look(status=75, retries=0, credentials="instance")
