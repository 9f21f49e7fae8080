"""Arrays as a run's data, and PyTorch's twins of the models in tests/plugins/heads.c."""

import numpy as np
import torch
from torch import nn

from support.formats import image_file, npy_file, tar_file
from support.small_run import TEST_PLUGINS

CONFIG = """\
[run]
duration = 1ba
batch_size = 11
threads = 1
log_every = 1ba
loggers = jsonl
[model]
plugin = two_layers
[optimizer]
plugin = sgd
lr = 0.1
momentum = 0.9
[train]
plugin = webdataset
source = data
shuffle = false
[eval]
source = data
batch_size = 4
"""
SAMPLES = 11
CLASSES = 7
FEATURES = 4
HIDDEN = 6


def write(host, inputs, targets, shards=1):
    """Writes run.ini and the data, and returns the settings that read it. Bytes become images."""
    host.env |= TEST_PLUGINS
    host.write("run.ini", CONFIG)
    names = [f"x{i}.{'png' if x.dtype == torch.uint8 else 'npy'}" for i, x in enumerate(inputs)]
    fields = list(zip([*names, "y.npy"], [*inputs, targets], strict=True))
    (host.folder / "data").mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(range(len(targets)), shards)):
        members = [
            (f"{row}.{name}", (image_file if "png" in name else npy_file)(array[row].numpy()))
            for row in rows
            for name, array in fields
        ]
        (host.folder / f"data/{number}.tar").write_bytes(tar_file(members))
    return {"train.input": ", ".join(names), "train.target": "y.npy"}


def images(count=SAMPLES, height=5, width=6):
    return torch.randint(256, (count, height, width, 3), dtype=torch.uint8)


def as_the_model_gets(array):
    if array.dtype == torch.uint8:
        return array.permute(0, 3, 1, 2).double() / 255
    return array.double() if array.is_floating_point() else array


class TwoLayers(nn.Module):
    def __init__(self, features=FEATURES, classes=CLASSES):
        super().__init__()
        self.hidden = nn.Linear(features, HIDDEN)
        self.scores = nn.Linear(HIDDEN, classes)
        self.scores.weight.data *= 5  # or else the bias would decide every prediction

    def forward(self, x):
        axis = 1 if x.dim() == 4 else -1
        return self.scores(self.hidden(x.movedim(axis, -1)).tanh()).movedim(-1, axis)


class TwoHeads(TwoLayers):
    def __init__(self, features, classes):
        super().__init__(features, classes)
        self.spread = nn.Linear(HIDDEN, classes)

    def forward(self, first, second):
        x = self.hidden(torch.cat([first, second], 1)).tanh()
        return self.scores(x), self.spread(x)


class Linear(nn.Module):
    """mlp with `hidden = []`."""

    def __init__(self, features, classes=CLASSES):
        super().__init__()
        self.fc1 = nn.Linear(features, classes)

    def forward(self, x):
        return self.fc1(x.flatten(1))
