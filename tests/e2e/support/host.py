"""Runs the real binary, and reads what it wrote."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("TRAINHOST_BUILD", ROOT / "build")).resolve()
BINARY = BUILD / "bin" / "trainhost"
FASHION = Path("/usr/share/datasets/fashion-mnist")

PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "UBSAN_OPTIONS", "LSAN_OPTIONS")
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:1",
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": "127.0.0.1:1",
    "GCE_METADATA_IP": "127.0.0.1:1",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:1",
}


class Host:
    """trainhost in `folder`, with an environment that holds no credentials, proxy or GPU."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env |= NO_METADATA | {
            "HOME": str(folder),
            "CUDA_VISIBLE_DEVICES": "",
            "ASAN_OPTIONS": "intercept_tls_get_addr=0",  # else GCC 12's leak check crashes at exit
        }
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                process.kill()
                process.communicate()

    def start(self, *arguments, settings=None, env=None, wrapper=(), **popen):
        """Starts trainhost; `settings` become --set arguments."""
        command = [*map(str, [*wrapper, BINARY, *arguments])]
        for key, value in (settings or {}).items():
            command += ["--set", f"{key}={value}"]
        defaults = {
            "cwd": self.folder,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
            "errors": "replace",
        }
        process = subprocess.Popen(command, env=self.env | (env or {}), **(defaults | popen))
        self.processes.append(process)
        return process

    def run(self, *arguments, status=0, timeout=240, **options):
        """Runs trainhost to its end, and checks the exit status unless `status` is None."""
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=timeout)
        assert status in (None, process.returncode), f"exit {process.returncode}\n{err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run_unchecked(self, *arguments):
        return self.run(*arguments, status=None)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def output(self, name="run"):
        return Output(self.folder / "runs" / name)


class Output:
    """A run's folder."""

    def __init__(self, path):
        self.path = Path(path)

    def json(self, name):
        return json.loads((self.path / name).read_text())

    def summary(self):
        return self.json("summary.json")

    def model_bytes(self):
        return (self.path / "model.safetensors").read_bytes()

    def latest(self):
        return self.path / "checkpoints" / self.json("checkpoints/latest.json")["checkpoint"]

    def checkpoints(self):
        """The checkpoints' names, by step."""
        names = (path.name for path in (self.path / "checkpoints").glob("ep*"))
        return sorted(names, key=lambda name: (checkpoint_step(name), name))

    def metric(self, name):
        """Step to value; a later attempt wins."""
        files = sorted((self.path / "metrics").glob("*.jsonl"))
        rows = (json.loads(line) for file in files for line in file.read_text().splitlines())
        return {row["step"]: row[name] for row in rows if name in row}


def warnings_in(stderr):
    """All but the one about a slow store, which any run with close checkpoints may get."""
    lines = stderr.splitlines()
    return [line for line in lines if "warning" in line and "the store is slower" not in line]


def checkpoint_step(name):
    return int(name.split("-")[1].removeprefix("ba"))


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while True:
        before = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "timed out"
        time.sleep(max(0.005, 3 * (time.thread_time() - before)))  # leaves the core to others
