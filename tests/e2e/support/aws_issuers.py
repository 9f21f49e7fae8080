"""Mocks of STS, the container agent and EC2's metadata service, and botocore's view of a signature.

What they issue are real session credentials of the S3 test server.
"""

import json
import re
import time

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.loopback import Reply, Service, json_reply
from support.s3_server import ACCESS_KEY, SECRET_KEY

ROLE = "arn:aws:iam::123456789012:role/trainer"
IDENTITY_TOKEN = "identity.token+of/the=pod"
AGENT_TOKEN = "Bearer container-agent-token"
METADATA_TOKEN = "metadata-session-token"
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"
AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=(.+?)/\d+/(.+?)/(.+?)/.*Headers=(.+), Signature=(.+)"


def signer_of(request):
    """The access key and the region that a request, or a proxy's record of one, is signed with."""
    return re.fullmatch(AUTHORIZATION, request.headers["Authorization"]).group(1, 2)


def is_signed(request, secret=SECRET_KEY):
    """Whether botocore computes the same signature, over every header that S3 wants covered."""
    match = re.fullmatch(AUTHORIZATION, request.headers["Authorization"])
    key, region, service, names, signature = match.groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    url = f"http://{headers['host']}{request.target}"
    request_body = None if service == "s3" else request.body  # S3 has its hash in a header
    twin = AWSRequest(request.method, url, headers, request_body)
    twin.context["timestamp"] = headers["x-amz-date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(
        Credentials(key, secret), service, region
    )
    text = signer.string_to_sign(twin, signer.canonical_request(twin))
    wanted = {name.lower() for name in request.headers if name.lower().startswith("x-amz-")}
    return signature == signer.signature(text, twin) and wanted <= set(headers)


def s3_error(status, code, headers=None, **elements):
    elements = {"Code": code, "Message": "As the test says."} | elements
    body = "".join(f"<{name}>{text}</{name}>" for name, text in elements.items())
    return Reply(status, f'<?xml version="1.0"?>\n<Error>{body}</Error>'.encode(), headers or {})


class AwsIssuers(Service):
    def __init__(self, server):
        super().__init__()
        self.sts = server.connect("sts")
        self.lifetime = 3600  # what the next credentials claim
        self.issued = []
        self.requests = []

    def issue(self):
        keys = self.sts.assume_role(RoleArn=ROLE, RoleSessionName="test")["Credentials"]
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.lifetime))
        self.issued.append(keys | {"Expiration": expiry})
        return self.issued[-1]

    def secrets(self):
        issued = [
            keys[name] for keys in self.issued for name in ("SecretAccessKey", "SessionToken")
        ]
        return [SECRET_KEY, IDENTITY_TOKEN, AGENT_TOKEN, METADATA_TOKEN, *issued]

    def process_output(self):
        return json.dumps({"Version": 1} | self.issue())

    def answer(self, request):
        self.requests.append(request)
        in_session = request.headers["X-aws-ec2-metadata-token"] == METADATA_TOKEN
        match request.method, request.path:
            case "POST", "/":
                return self.assume_role(request)
            case "GET", "/container" if request.headers["Authorization"] == AGENT_TOKEN:
                return self.machine_reply()
            case "PUT", "/latest/api/token" if request.headers[
                "X-aws-ec2-metadata-token-ttl-seconds"
            ]:
                return Reply(200, METADATA_TOKEN.encode())
            case "GET", path if in_session and path == ROLES_PATH:
                return Reply(200, b"trainer\n")
            case "GET", path if in_session and path == f"{ROLES_PATH}trainer":
                return self.machine_reply()
        return Reply(401)

    def machine_reply(self):
        keys = dict(self.issue())
        keys["Token"] = keys.pop("SessionToken")
        return json_reply(keys)

    def trusts(self, request):
        if request.form["Action"] == "AssumeRoleWithWebIdentity":
            return request.form["WebIdentityToken"] == IDENTITY_TOKEN
        secrets = {keys["AccessKeyId"]: keys["SecretAccessKey"] for keys in self.issued}
        return is_signed(request, (secrets | {ACCESS_KEY: SECRET_KEY})[signer_of(request)[0]])

    def assume_role(self, request):
        action = request.form["Action"]
        if request.form["RoleArn"] != ROLE or not self.trusts(request):
            token = request.form.get("WebIdentityToken")
            echo = f"<Code>AccessDenied</Code><Message>Refused: {token}</Message>"
            return Reply(403, f"<ErrorResponse><Error>{echo}</Error></ErrorResponse>".encode())
        keys = "".join(f"<{name}>{value}</{name}>" for name, value in self.issue().items())
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())
