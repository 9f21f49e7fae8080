"""A run that takes a moment: 3 steps an epoch, the last one smaller, for 2 epochs."""

import json

import google_crc32c

from support import idx
from support.formats import flipped
from support.host import BUILD

CONFIG = """\
[run]
duration = 2ep
batch_size = 16
log_every = 1ba
threads = 2

[model]
plugin = mnist_cnn

[optimizer]
plugin = sgd
lr = 0.05
momentum = 0.9

[schedule]
plugin = cosine
warmup = 2ba

[train]
plugin = mnist
source = data

[eval]
source = data
"""
TRAIN_SAMPLES = 41
EVAL_SAMPLES = 30
STEPS = 6

TEST_PLUGINS = {"TRAINHOST_PLUGIN_PATH": str(BUILD / "test-plugins")}
EACH_STEP = {"checkpoint.every": "1ba", "checkpoint.async": "false"}
KEEP_EACH_STEP = EACH_STEP | {"checkpoint.keep": "all"}
# For tests of storage that start hundreds of runs: oneDNN's set-up would be most of each.
QUICK_TO_START = {"model.plugin": "mlp", "model.hidden": 4, "run.backend": "reference"}
# Each of its two files is 9.6 MB, and so goes in two parts.
LARGE_MODEL = {"model.plugin": "mlp", "model.hidden": 3000}


class SmallRun:
    """run.ini and its data in the host's folder, with the tests' own plugins at hand."""

    def __init__(self, host):
        self.host = host
        self.folder = host.folder
        self.output = host.output()
        host.env |= TEST_PLUGINS
        host.write("run.ini", CONFIG)
        idx.write_fashion(host.folder / "data", TRAIN_SAMPLES, EVAL_SAMPLES)

    def start(self, settings=None, **options):
        return self.host.start("-c", "run.ini", settings=settings, **options)

    def train(self, settings=None, **options):
        return self.host.run("-c", "run.ini", settings=settings, **options)

    def command(self, name, *arguments, **options):
        return self.host.run(name, "-c", "run.ini", *arguments, **options)

    def named(self, name, settings=None, **options):
        """Trains under another name, and returns that run's output."""
        self.train((settings or {}) | {"run.name": name}, **options)
        return self.host.output(name)

    def refusal(self, settings=None, status=2, **options):
        """The message of a start that fails and leaves no trace."""
        message = self.train(settings, status=status, **options).stderr
        assert not (self.folder / "runs").exists()
        return message


def faulty(fault="retry", at=0, only=""):
    """Settings that put the output behind the store that fails on purpose."""
    return {
        "run.output": "faulty://runs",
        "store.faulty.module": BUILD / "lib/trainhost/store_file.so",
        "store.faulty.fault": fault,
        "store.faulty.at": at,
        "store.faulty.only": only,
    }


def files_below(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def flip_byte(path, at=-5):
    path.write_bytes(flipped(path.read_bytes(), at))


def as_begun_by_1_0(output, settings=None):
    """Takes from a run's records what 1.0 did not write, and sets what it had otherwise."""

    def age(record):
        identity = record["identity"]
        for key in ("kept", "doubts", "graphs"):
            del identity[key]
        for part in ("settings", "defaults"):
            identity[part] = {k: v for k, v in identity[part].items() if not k.startswith("task.")}
        identity["settings"] |= settings or {}
        record.pop("epoch_sums", None)
        return record

    for path in output.path.glob("attempts/*"):
        path.write_text(json.dumps(age(json.loads(path.read_text()))))
    for path in output.path.glob("checkpoints/*/state.json"):
        state = age(json.loads(path.read_text()))
        del state["crc32c"]
        members = json.dumps(state)[1:].encode()
        path.write_bytes(b'{"crc32c": "%08x",' % google_crc32c.value(members) + members)
