"""Samples with named fields, written by each format's own library and read by `trainhost data`."""

import io
import json

import numpy as np
import webdataset
from PIL import Image
from safetensors.numpy import load_file
from tfrecord.writer import TFRecordWriter

from support.formats import Reader
from support.mds import MDSWriter

FORMATS = ["webdataset", "tfrecord", "mds"]


def picture_file(picture, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(
        file, kind, **options
    )
    return file.getvalue()


def _write_webdataset(folder, rows):
    with webdataset.TarWriter(str(folder / "a.tar")) as writer:
        for number, row in enumerate(rows):
            writer.write({"__key__": f"s{number}"} | row)


def _feature(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.ravel().tolist(), "float" if value.dtype.kind == "f" else "int"
    if isinstance(value, list):
        return [name.encode() for name in value], "byte"
    return (value.encode() if isinstance(value, str) else value), "byte"


def _write_tfrecord(folder, rows):
    writer = TFRecordWriter(str(folder / "a.tfrecord"))
    for row in rows:
        writer.write({name: _feature(value) for name, value in row.items()})
    writer.close()


def _encoding(value):
    if isinstance(value, np.generic):
        return value.dtype.name
    if isinstance(value, Image.Image):
        return "pil"
    return {np.ndarray: "ndarray", bytes: "bytes", str: "str"}.get(type(value), "json")


def _write_mds(folder, rows):
    columns = {name: _encoding(value) for name, value in rows[0].items()}
    with MDSWriter(out=str(folder), columns=columns) as writer:
        for row in rows:
            writer.write(row)


class Fields(Reader):
    """A field is named as in a tar, such as `y.npy`; the other formats take any name."""

    def __init__(self, host, plugin, task):
        super().__init__(host, plugin)
        self.plugin = plugin
        self.settings = {"task.plugin": task}

    def store(self, rows):
        for old in self.folder.iterdir():
            old.unlink()
        writers = {"webdataset": _write_webdataset, "tfrecord": _write_tfrecord, "mds": _write_mds}
        writers[self.plugin](self.folder, rows)
        if self.plugin != "webdataset" and "png" in rows[0]:
            self.settings["train.input"] = "png"

    def batch(self, *arguments, **keys):
        dump = self.host.folder / "batch.safetensors"
        dump.unlink(missing_ok=True)
        self.run("data", "--dump", dump, *arguments, **keys)
        return load_file(dump)

    def assert_pack_keeps(self, needed=None, **keys):
        """Read with no setting but the task and those `needed`, a packed copy gives the same."""
        self.run("pack", "packed", **keys)
        before = self.batch(**keys)
        copy = Fields(self.host, "webdataset", self.settings["task.plugin"])
        after = copy.batch(source="packed", **(needed or {}))
        assert _rows(after) == _rows(before)

    def index(self, folder="packed"):
        return json.loads((self.host.folder / folder / "index.json").read_text())


def _rows(batch):
    """In any order."""
    named = [
        [(name, str(row.dtype), row.tolist()) for row in batch[name]] for name in sorted(batch)
    ]
    return sorted(zip(*named, strict=True))
