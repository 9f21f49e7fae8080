"""Other vendors' S3: SeaweedFS itself, and proxies that make MinIO behave as their manuals or
their users' reports say. A proxy checks the signature, and signs anew what it has changed."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from pathlib import Path

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from support.aws_issuers import is_signed, s3_error
from support.host import wait_until
from support.loopback import free_port
from support.s3_server import ACCESS_KEY, REGION, SECRET_KEY, S3Server

WEED = Path(os.environ.get("TRAINHOST_SEAWEEDFS", "~/.cache/trainhost/seaweedfs/bin/weed"))
WEED = WEED.expanduser()
CONDITIONS = ("if-match", "if-none-match")
CHECKSUMS = ("x-amz-checksum-", "x-amz-sdk-checksum-")
VAGUE = "A header you provided implies functionality that is not implemented"


class SeaweedServer(S3Server):
    def start(self):
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin"]}
        (self.scratch / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.launch(self.command, "/status", {})
        self.env = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        self.client = self.connect("s3")
        wait_until(self.takes_objects)

    def command(self, port):
        ports = {port}
        while len(ports) < 8:
            ports.add(free_port())
        names = ["master.port", "volume.port", "filer.port"]
        names += [f"{name}.grpc" for name in [*names, "s3.port"]]
        flags = dict(zip(names, ports - {port}, strict=True)) | {
            "s3.port": port,
            "s3.port.iceberg": 0,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "dir": self.scratch,
            "s3.config": "s3.json",
            "s3.localSocket": self.scratch / "s3.socket",
            "filer.localSocket": self.scratch / "filer.socket",
        }
        return [WEED, "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]

    def takes_objects(self):
        with suppress(ClientError):
            self.client.create_bucket(Bucket=self.bucket)
        with suppress(ClientError):
            return self.client.put_object(Bucket=self.bucket, Key="ready", Body=b"yes")


def headers_of(request, prefixes):
    return [name for name in request.headers if name.lower().startswith(prefixes)]


def is_write(request):
    return request.method in ("PUT", "POST")


def without(request, prefixes):
    if not is_signed(request):
        return request  # for the server to refuse
    dropped = [*headers_of(request, prefixes), *headers_of(request, ("authorization", "expect"))]
    kept = {name: value for name, value in request.headers.items() if name not in dropped}
    twin = AWSRequest(request.method, f"http://{request.headers['Host']}{request.target}", kept)
    signer = S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", REGION)
    signer.payload = lambda _: request.headers["x-amz-content-sha256"]
    signer.add_auth(twin)
    headers = Message()
    for name, value in twin.headers.items():
        headers[name] = value
    return replace(request, headers=headers)


def ignoring_checksums(request, forward):
    reply = forward(without(request, CHECKSUMS))
    kept = {k: v for k, v in reply.headers.items() if not k.lower().startswith(CHECKSUMS)}
    return replace(reply, headers=kept)


def ceph(request, forward):
    """And DigitalOcean Spaces: a write's If-Match holds only without its quotes."""
    if is_write(request) and '"' in request.headers.get("If-Match", ""):
        return s3_error(412, "PreconditionFailed")
    return ignoring_checksums(request, forward)


def backblaze(request, forward):
    """No conditional writes; and, as until 2025, no checksum header on any request."""
    if unknown := headers_of(request, CHECKSUMS):
        return s3_error(400, "InvalidArgument", Message=f"Unsupported header '{unknown[0]}'")
    if is_write(request) and headers_of(request, CONDITIONS):
        return s3_error(501, "NotImplemented", Message=VAGUE)
    return forward(request)


def r2(request, forward):
    """An upload in parts has no CRC-32C of the whole."""
    if request.headers["x-amz-checksum-type"] == "FULL_OBJECT":
        return s3_error(501, "NotImplemented", Message=VAGUE)
    return forward(request)


def google(request, forward):
    """The XML API has ETag conditions for reads only."""
    return ignoring_checksums(
        without(request, CONDITIONS) if is_write(request) else request, forward
    )


def only_if_absent(request, forward):
    """As AWS was for some months of 2024."""
    if is_write(request) and "If-Match" in request.headers:
        return s3_error(501, "NotImplemented", Message=VAGUE)
    return forward(request)
