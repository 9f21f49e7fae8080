import struct

VERSION, STATUS, HANDLE, DATA, NAME, ATTRIBUTES, EXTENDED_REPLY = 2, 101, 102, 103, 104, 105, 201
OK, END_OF_FILE, NO_SUCH_FILE = range(3)


def string(text):
    return struct.pack(">I", len(text)) + text


def packet(kind, number, body):
    return string(struct.pack(">BI", kind, number) + body)


def status(code):
    return STATUS, struct.pack(">I", code) + string(b"message") + string(b"en")


def conversation(use, *replies):
    extensions = string(b"limits@openssh.com") + string(b"1")
    extensions += string(b"fsync@openssh.com") + string(b"1")
    replies = [(EXTENDED_REPLY, struct.pack(">4Q", 1000, 64, 64, 9)), *replies]
    packets = (packet(kind, number, body) for number, (kind, body) in enumerate(replies, 1))
    return bytes([use]) + packet(VERSION, 3, extensions) + b"".join(packets)


FACTS = struct.pack(">IQ6I", 0x8000000F, 100, 0, 0, 0o100644, 1, 2, 1) + string(b"a") + string(b"b")
OPENED = HANDLE, string(b"handle")


def names(*listed):
    entries = (string(name) + string(b"-rw-") + FACTS for name in listed)
    return NAME, struct.pack(">I", len(listed)) + b"".join(entries)


READ = [(DATA, string(bytes(64))), (DATA, string(bytes(36)))]
DONE = [status(OK), status(OK)]

SEEDS = {
    "sftp_replies": [
        conversation(0, OPENED, *READ, *DONE, (ATTRIBUTES, FACTS), *DONE),
        conversation(1, OPENED, names(b".", b"..", b"file"), status(END_OF_FILE), status(OK)),
        conversation(2, (ATTRIBUTES, FACTS), names(b"/real"), status(OK), status(NO_SUCH_FILE)),
    ],
    "sftp_address": [b"user@host.example:22/~/runs", b"[::1]:2222/a", b"user:password@host/"],
    "azure_texts": [
        b"DefaultEndpointsProtocol=https;AccountName=a;AccountKey=c2VjcmV0;EndpointSuffix=b.c",
        b"BlobEndpoint=http://127.0.0.1:1/a/; SharedAccessSignature=?sv=1&sig=c2VjcmV0;",
        b'<EnumerationResults><Blobs><Blob><Name Encoded="true">a/%01</Name><Properties>'
        b"<Content-Length>1</Content-Length><Etag>0x1</Etag></Properties>"
        b"<Metadata><crc32c>AAAAAA==,1,</crc32c></Metadata></Blob>"
        b"<BlobPrefix><Name>a/b/</Name></BlobPrefix></Blobs></EnumerationResults>",
    ],
    "hf_address": [
        b"datasets/owner/name@refs/pr/1/a/b.txt",
        b"models/owner/name@a%2Fb",
        b'<https://hub/a?b>; rel="prev", <https://hub/a?cursor=c>; rel="next"',
        b'"api";r=1;t=2, "resolvers";r=0;t=30',
    ],
    "aws_profile": [
        b"[default]\nregion = a\n[profile 'work']\n# note\ns3 =\n  region = b\nregion: c\n",
        b"[work]\r\nREGION=d\r\n",
    ],
    "s3_xml": [
        b' <?xml version="1.0"?><ListBucketResult><Contents><Key>a&amp;&#60;</Key><Size>1</Size>'
        b"</Contents><Contents><Key><![CDATA[b]]></Key></Contents></ListBucketResult>",
        b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
    ],
}
