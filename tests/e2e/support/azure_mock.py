"""A strict mock of one container of Azure's Blob service, written from its manual.

The account is the path's first part, as on an emulator. It checks every signature.
"""

import base64
import hashlib
import hmac
import itertools
import re
import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from email.utils import formatdate, parsedate_to_datetime
from urllib.parse import quote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from support.loopback import Reply, Service, ranged_reply

ACCOUNT = "account1"
KEY = base64.b64encode(b"a dummy key, which is as long as a real one: sixty-four bytes...").decode()
SIGNED_HEADERS = (
    "Content-Encoding Content-Language Content-Length Content-MD5 Content-Type Date "
    "If-Modified-Since If-Match If-None-Match If-Unmodified-Since Range"
)
SAS_FIELDS = "sp st se resource si sip spr sv sr snapshot ses rscc rscd rsce rscl rsct"
PERMISSIONS = {"GET": "r", "HEAD": "r", "PUT": "w", "DELETE": "d"}
ECHOED = ("Prefix", "Marker", "MaxResults", "Delimiter")
CHANGED = formatdate(0, usegmt=True)
PROPERTIES = {"Last-Modified": CHANGED, "Content-Type": "application/octet-stream"}
PROLOGUE = '\ufeff<?xml version="1.0" encoding="utf-8"?>'


class Refusal(Exception):
    def __init__(self, status, code):
        message = "The request is refused.\nRequestId:1\nTime:2030-01-01T00:00:00Z"
        body = f"{PROLOGUE}<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        headers = {"x-ms-error-code": code, "Content-Type": "application/xml"}
        self.reply = Reply(status, body.encode(), headers)


def require(condition, status, code):
    if not condition:
        raise Refusal(status, code)


def md5(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


def sign(lines):
    mac = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
    return base64.b64encode(mac).decode()


def elements(members):
    return "".join(f"<{name}>{escape(str(text))}</{name}>" for name, text in members.items())


def name_element(name):
    if re.search("[\0-\x08\x0b-\x1f\uffff]", name):
        return f'<Name Encoded="true">{quote(name)}</Name>'
    return elements({"Name": name})


@dataclass
class Blob:
    data: bytes
    etag: str
    md5: str
    metadata: dict
    blocks: dict = field(default_factory=dict)  # the committed ones


class AzureMock(Service):
    def __init__(self, container):
        super().__init__()
        self.container = container
        self.tokens = {}  # the bearer tokens that are valid, to their permissions
        self.public = False
        self.page_size = 100
        self.blobs = {}
        self.uncommitted = {}  # names to {id: bytes}
        self.numbers = itertools.count(0x8DC0000000000001)

    def answer(self, request):
        with self.lock:
            try:
                reply = self.route(request)
            except Refusal as refusal:
                reply = refusal.reply
        reply.headers |= {"x-ms-request-id": "1", "Date": formatdate(usegmt=True)}
        return reply

    def route(self, request):
        account, container, name = [*request.path[1:].split("/", 2), "", ""][:3]
        require(account == ACCOUNT, 400, "InvalidUri")
        action = request.query.get("comp")
        needed = "l" if action == "list" else PERMISSIONS[request.method]
        require(
            needed in self.permissions(request, container), 403, "AuthorizationPermissionMismatch"
        )
        require(container == self.container, 404, "ContainerNotFound")
        require(request.headers.get("Content-MD5") in (None, md5(request.body)), 400, "Md5Mismatch")
        match request.method, action, bool(name):
            case "GET", "list", False if request.query.get("restype") == "container":
                return self.list(request.query)
            case "GET" | "HEAD", None, True:
                return self.get(request, name)
            case "PUT", None, True:
                require(
                    request.headers["x-ms-blob-type"] == "BlockBlob", 400, "MissingRequiredHeader"
                )
                return self.commit(request, name, request.body, md5(request.body), {})
            case "PUT", "block", True:
                return self.put_block(request, name)
            case "PUT", "blocklist", True:
                return self.put_block_list(request, name)
            case "DELETE", None, True:
                require(self.blobs.pop(name, None), 404, "BlobNotFound")
                return Reply(202)
        raise Refusal(400, "InvalidQueryParameterValue")

    def permissions(self, request, container):
        scheme, _, proof = request.headers.get("Authorization", "").partition(" ")
        if not scheme and "sig" in request.query:
            return self.check_sas(request.query, container)
        if not scheme:
            require(self.public, 401, "NoAuthenticationInformation")
            return "rl"
        require("x-ms-version" in request.headers, 400, "MissingRequiredHeader")
        if scheme == "Bearer":
            require(proof in self.tokens, 401, "InvalidAuthenticationInfo")
            return self.tokens[proof]
        self.check_shared_key(request, proof)
        return "rwdl"

    def check_shared_key(self, request, proof):
        headers = {name.lower(): text for name, text in request.headers.items()}
        if headers.get("content-length") == "0":
            del headers["content-length"]
        own = sorted(
            (name for name in headers if name.startswith("x-ms-")),
            key=lambda name: name.replace("-", ""),
        )
        lines = [
            request.method,
            *(headers.get(name, "") for name in SIGNED_HEADERS.lower().split()),
        ]
        lines += [f"{name}:{headers[name]}" for name in own]
        lines.append(f"/{ACCOUNT}{request.target.partition('?')[0]}")
        lines += [f"{name}:{text}" for name, text in sorted(request.query.items())]
        age = time.time() - parsedate_to_datetime(headers["x-ms-date"]).timestamp()
        require(proof == f"{ACCOUNT}:{sign(lines)}" and abs(age) < 900, 403, "AuthenticationFailed")

    def check_sas(self, query, container):
        fields = query | {"resource": f"/blob/{ACCOUNT}/{container}"}
        is_signed = query["sig"] == sign(fields.get(name, "") for name in SAS_FIELDS.split())
        expiry = datetime.fromisoformat(query["se"].replace("Z", "+00:00")).timestamp()
        require(is_signed and expiry > time.time(), 403, "AuthenticationFailed")
        return query["sp"]

    def check_conditions(self, request, name):
        blob, wanted = self.blobs.get(name), request.headers["If-Match"]
        require(not (blob and request.headers["If-None-Match"] == "*"), 409, "BlobAlreadyExists")
        require(not wanted or (blob and wanted == f'"{blob.etag}"'), 412, "ConditionNotMet")

    def get(self, request, name):
        require(blob := self.blobs.get(name), 404, "BlobNotFound")
        self.check_conditions(request, name)
        wanted = request.headers["x-ms-range"] or request.headers["Range"]
        headers = PROPERTIES | {"ETag": f'"{blob.etag}"', "x-ms-blob-type": "BlockBlob"}
        headers |= {f"x-ms-meta-{key}": text for key, text in blob.metadata.items()}
        if blob.md5:
            headers["x-ms-blob-content-md5" if wanted else "Content-MD5"] = blob.md5
        ranged = replace(request, headers={"Range": wanted} if wanted else {})
        reply = ranged_reply(ranged, blob.data, headers)
        require(reply.status != 416, 416, "InvalidRange")
        return reply

    def commit(self, request, name, data, checksum, blocks):
        self.check_conditions(request, name)
        headers = {key.lower(): text for key, text in request.headers.items()}
        metadata = {
            key.removeprefix("x-ms-meta-"): text
            for key, text in headers.items()
            if key.startswith("x-ms-meta-")
        }
        require(all(key.isidentifier() for key in metadata), 400, "InvalidMetadata")
        checksum = headers.get("x-ms-blob-content-md5", checksum)
        blob = self.blobs[name] = Blob(
            data, f"0x{next(self.numbers):X}", checksum, metadata, blocks
        )
        self.uncommitted.pop(name, None)
        return Reply(201, headers={"ETag": f'"{blob.etag}"', "Last-Modified": CHANGED})

    def put_block(self, request, name):
        blocks, block = self.uncommitted.setdefault(name, {}), request.query["blockid"]
        require(len(base64.b64decode(block, validate=True)) <= 64, 400, "InvalidBlockId")
        require(all(len(other) == len(block) for other in blocks), 400, "InvalidBlobOrBlock")
        blocks[block] = request.body
        return Reply(201)

    def put_block_list(self, request, name):
        committed = self.blobs[name].blocks if name in self.blobs else {}
        fresh = self.uncommitted.get(name, {})
        places = {"Committed": committed, "Uncommitted": fresh, "Latest": committed | fresh}
        listed = ElementTree.fromstring(request.body)
        require(all(each.text in places[each.tag] for each in listed), 400, "InvalidBlockList")
        blocks = {each.text: places[each.tag][each.text] for each in listed}
        return self.commit(
            request, name, b"".join(blocks[each.text] for each in listed), "", blocks
        )

    def entry(self, name, with_metadata):
        blob = self.blobs[name]
        properties = PROPERTIES | {
            "Etag": blob.etag,
            "Content-Length": len(blob.data),
            "Content-MD5": blob.md5,
            "BlobType": "BlockBlob",
        }
        metadata = f"<Metadata>{elements(blob.metadata)}</Metadata>" if with_metadata else ""
        about = f"<Properties>{elements(properties)}</Properties>{metadata}"
        return f"<Blob>{name_element(name)}{about}</Blob>"

    def list(self, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        found = {}  # names to whether they are a BlobPrefix
        for name in (name for name in self.blobs if name.startswith(prefix)):
            rest = name.removeprefix(prefix)
            is_prefix = bool(delimiter) and delimiter in rest
            found[prefix + rest.partition(delimiter)[0] + delimiter if is_prefix else name] = (
                is_prefix
            )
        start = base64.b64decode(query.get("marker", "").removeprefix("2!")).decode()
        names = sorted(name for name in found if name >= start)
        size = min(self.page_size, int(query.get("maxresults", 5000)))
        entries = "".join(
            f"<BlobPrefix>{name_element(name)}</BlobPrefix>"
            if found[name]
            else self.entry(name, "metadata" in query.get("include", ""))
            for name in names[:size]
        )
        marker = "2!" + base64.b64encode(names[size].encode()).decode() if names[size:] else ""
        echoed = {key: query[key.lower()] for key in ECHOED if key.lower() in query}
        body = f'{PROLOGUE}<EnumerationResults ContainerName="{self.container}">{elements(echoed)}'
        body += f"<Blobs>{entries}</Blobs>{elements({'NextMarker': marker})}</EnumerationResults>"
        return Reply(200, body.encode(), {"Content-Type": "application/xml"})
