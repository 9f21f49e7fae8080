"""A SageMaker training container's /opt/ml, laid out in a test's folder."""

import json
import os
import struct
import threading
from contextlib import suppress

FILE = {"TrainingInputMode": "File", "S3DistributionType": "FullyReplicated"}


def record(data, part=0):
    """Of RecordIO. The parts 1, 2 and 3 are a record's first, middle and last."""
    return struct.pack("=II", 0xCED7230A, part << 29 | len(data)) + data + bytes(-len(data) % 4)


class Container:
    def __init__(self, host, name="ml"):
        self.host = host
        self.root = host.folder / name
        self.env = {"SAGEMAKER_BASE_DIR": str(self.root)}
        self.channels = {}
        for folder in "input/config", "input/data", "model", "output/data", "code":
            (self.root / folder).mkdir(parents=True)

    def channel(self, name, **settings):
        """Declares one, and returns its folder."""
        self.channels[name] = FILE | settings
        return self.root / "input/data" / name

    def pipe(self, name, data, wrapper="None"):
        """Declares a channel whose first epoch can be read once."""
        fifo = f"{self.channel(name, TrainingInputMode='Pipe', RecordWrapperType=wrapper)}_0"
        os.mkfifo(fifo)

        def feed():
            with suppress(BrokenPipeError), open(fifo, "wb") as stream:
                stream.write(data)

        threading.Thread(target=feed, daemon=True).start()

    def lay_out(self, hyperparameters, hosts=1):
        names = [f"algo-{number + 1}" for number in range(hosts)]
        for file, content in {
            "hyperparameters": {key: str(value) for key, value in hyperparameters.items()},
            "inputdataconfig": self.channels,
            "resourceconfig": {"current_host": names[0], "hosts": names},
        }.items():
            (self.root / f"input/config/{file}.json").write_text(json.dumps(content))

    def start(self, hyperparameters, env=None):
        self.lay_out(hyperparameters)
        return self.host.start("train", env=self.env | (env or {}))

    def train(self, hyperparameters, hosts=1, env=None, **options):
        self.lay_out(hyperparameters, hosts)
        return self.host.run("train", env=self.env | (env or {}), **options)

    def failure(self):
        """What SageMaker would show as the reason, or None."""
        path = self.root / "output/failure"
        return path.read_text()[:1024] if path.exists() else None

    def model(self):
        return {path.name: path.read_bytes() for path in (self.root / "model").iterdir()}
