import gzip
import io
import json
import lzma
import struct
import tarfile
import zipfile
import zlib

DIVIDER = b"\n--\n"
MASKED_ZERO = struct.pack("<I", 0xA282EAD8)


def npy(kind, shape, values):
    header = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
        return file.getvalue() + bytes(1024)


def nested(number, body):
    return bytes([number << 3 | 2, len(body)]) + body


def tfrecord(**features):
    entries = (
        nested(1, nested(1, name.encode()) + nested(2, nested(kind, nested(1, values))))
        for name, (kind, values) in features.items()
    )
    example = nested(1, b"".join(entries))
    return struct.pack("<Q", len(example)) + MASKED_ZERO + example + MASKED_ZERO


def mds(encoding, value):
    sample = struct.pack("<I", len(value)) + value + struct.pack("<q", 3)
    shard = struct.pack("<3I", 1, 12, 12 + len(sample)) + sample
    entry = {
        "samples": 1,
        "column_names": ["x", "y"],
        "column_encodings": [encoding, "int"],
        "column_sizes": [None, 8],
        "raw_data": {"basename": "a", "bytes": len(shard), "hashes": {"xxh64": "00"}},
    }
    return json.dumps({"version": 2, "shards": [entry]}).encode() + DIVIDER + shard


def zipped(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/wiki.train.tokens", text)
    return file.getvalue()


ARRAYS = [npy("<u2", (3,), bytes(6)), npy("|u1", (1, 2, 4), bytes(8)), npy("<f2", (), b"\1\1")]
SHARD = tar({"ä/0.jpg": b"image", "ä/0.cls": b"3", "1.input.npy": ARRAYS[1], "1.cls": b"4"})
ENTRY = {"url": "data", "nsamples": 2, "filesize": len(SHARD), "crc32c": "00000000"}
INDEX = json.dumps({"shardlist": [ENTRY], "classes": 2, "class_names": ["a", "b"]}).encode()
RECORDS = [
    tfrecord(image=(1, b"image"), label=(3, b"\3")),
    tfrecord(image=(2, bytes(8)), label=(3, b"\x81\1\2")),
]
LABELS = b"\0\0\x08\1" + struct.pack(">I", 2) + b"\1\2"
IMAGES = b"\0\0\x08\3" + struct.pack(">3I", 2, 2, 3) + bytes(12)
TEXT = "größe 語\u3000b <unk>\r\n".encode() * 12

BPE = {
    "added_tokens": [{"content": "</s>", "special": True, "lstrip": True}, {"content": "<unk>"}],
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {
        "type": "Sequence",
        "pretokenizers": [
            {"type": "Split", "pattern": {"Regex": r" ?\p{L}+|\s"}, "behavior": "Isolated"},
            {"type": "ByteLevel", "add_prefix_space": False},
        ],
    },
    "post_processor": {"type": "RobertaProcessing", "cls": ["g", 0], "sep": ["r", 1]},
    "decoder": {"type": "ByteLevel"},
    "model": {
        "vocab": {token: id for id, token in enumerate(["g", "r", "Ã", "b", "Ġ", "gr", "Ġb"])},
        "merges": ["g r", ["Ġ", "b"]],
    },
}
FIRST, SECOND = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
WORDPIECE = {
    "eos_token": "e",
    "added_tokens": [{"content": "b", "single_word": True, "rstrip": True}],
    "normalizer": {"type": "BertNormalizer"},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "e", "type_id": 1}}, FIRST],
        "pair": [FIRST, SECOND],
        "special_tokens": {"e": {"ids": [1]}},
    },
    "decoder": {"type": "WordPiece"},
    "model": {
        "type": "WordPiece",
        "unk_token": "?",
        "vocab": {"?": 0, "e": 1, "gro": 2, "##ße": 3},
    },
}
TOKENIZERS = [json.dumps(each).encode() + DIVIDER for each in (BPE, WORDPIECE)]
IDS = struct.pack("<20H", *range(1, 21))

SEEDS = {
    "idx": [LABELS + DIVIDER + IMAGES, LABELS + DIVIDER + gzip.compress(IMAGES)],
    "labels": [
        INDEX + DIVIDER + tar({"a/0.jpg": b"", "a/0.json": label, "b/1.jpg": b"", "b/1.cls": b"b"})
        for label in (b'{"x": NaN, "\\u0061": {"b": "a"}}', '{"a.b": 1.0}'.encode("utf-16"))
    ]
    + [tar({"ä/0.jpg": b"", "ä/0.json.gz": gzip.compress(b'{"a": [1]}')})],
    "mds": [
        mds("png", b"image"),
        mds("pil", struct.pack("<3I", 2, 1, 2) + b"LA" + bytes(4)),
        mds("pil", struct.pack("<3I", 9, 1, 1) + b"1" + bytes(2)),
        mds("pil", struct.pack("<3I", 1, 1, 1) + b"F" + bytes(4)),
        mds("pil", struct.pack("<3I", 1, 1, 3) + b"HSV" + bytes(3)),
        mds("ndarray", bytes([17, 4, 2]) + bytes(4)),
        mds("ndarray:float32:1,2", bytes(8)),
    ],
    "npy": ARRAYS,
    "shard_source": [
        b"a/{00..10..2}{x,{a..c}}\\{.tar",
        b"http://[::1]/a/*/?.tar::b/::c.json?d=e",
        b"a/train-0.tar::b/x-Val.tfrecord-0-of-1::test/",
        b"pipe:cat s3://a/b -",
    ],
    "text": [
        TOKENIZERS[0] + TEXT,
        TOKENIZERS[0] + gzip.compress(TEXT.decode().encode("utf-16")),
        TOKENIZERS[1] + b'{"text": "gro e"}\n' * 9,
        TOKENIZERS[1] + b"text,answer\ngro,e e\n,e\n",
    ],
    "text_note": [b"0 1 7 0 0 0 2 3 0 9 4", b"1 0 7 5 1 1 2 0 0 3 3 2 5 9 2 1 14 4 4"],
    "tokenizer": [each + TEXT[:44] for each in TOKENIZERS],
    "tokens": [IDS, npy("<i2", (20,), IDS), struct.pack("<3I1012x", 20240520, 1, 20) + IDS],
    "table": [
        "file;label\n1.234,5;a, b\n\u22121 000 %;['b']\n1e3;\n".encode(),
        b'file,label\n"[1, 2]",1.0\n"[3, 4]",0\n',
        b"file\tlabel\tmask\n.\\a#.png\t[0, 1]\tb.png\n",
        b'{"file": 1.5, "label": ["a"], "mask": [[1]]}\n{"file": [2], "label": true}',
        b"file,label\n1," + b"9" * 35 + b"\n",
    ],
    "tfrecord": [*RECORDS, gzip.compress(b"".join(RECORDS)), zlib.compress(RECORDS[0])],
    "webdataset": [
        SHARD,
        gzip.compress(SHARD),
        lzma.compress(SHARD),
        INDEX + DIVIDER + SHARD,
        tar({"0.jpg": b"", "0.cls": b"1.5 " + b"9" * 70}),
    ],
    "wikitext": [
        TEXT,
        gzip.compress(TEXT),
        zipped(TEXT),
        TEXT.decode().encode("utf-16"),
        b'[{"a": 1},',
    ],
}
