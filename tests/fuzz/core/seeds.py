import json
import struct

RUN = """[run]
name = "a run" ; a comment
duration = 1.5ep
stop_after = 10min
loggers = console, jsonl
[model]
plugin: mlp
freeze = conv1.*, '${UNSET:-layer1}.*'
[optimizer]
lr = 1e-4
token = secret
[train]
plugin = tar
source = s3://bucket/train-{000..009}.tar
transforms = crop([32, 24], mode=edge, on=true), flip,
    normalize(mean=[0.5, 0.4, 0.3], text="a, b")
[eval]
source = test.tar
[checkpoint]
every = 100ba, 10s
keep = all
[cache]
limit = 2GiB
[logger.console]
wait = 2h
"""


def safetensors(**widths):
    header, start = {"__metadata__": {"class_names": json.dumps(["a", '"é",'])}}, 0
    for kind, width in widths.items():
        header[kind] = {"dtype": kind, "shape": [2, 1], "data_offsets": [start, start + 2 * width]}
        start += 2 * width
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(range(start))


URLS = [
    b"s3://bucket/a/b/",
    b"https://user:password@host/a?token=b",
    b"~/a/../b",
    b"gs:/bucket",
    b"http://t:p/ w@h/a b#c::sftp://u@h",
]

SEEDS = {
    "run_config": [RUN.encode(), RUN.replace("\n", "\r\n").encode("utf-16"), b"[run]\nnmae = 1"],
    "safetensors": [safetensors(I64=8, F32=4), safetensors(F64=8, F16=2, BF16=2, U8=1)],
    "secret": [*URLS, b"denied: hunter2-token (see http://host/?a=b).\x1b[0m \xc2\x9b \xff"],
    "url": URLS,
}
