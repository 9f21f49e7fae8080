"""A machine with little memory: a run is shown the limit of a cgroup, which nothing enforces."""

import subprocess

import pytest

UNITS = {"MiB": 2**20, "GiB": 2**30}


def bytes_of(figure, unit):
    return float(figure) * UNITS[unit]


def with_memory(host, limit):
    """The wrapper for a start, until the next call."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespaces")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        host.write(f"cgroup/{name}", f"{limit:.0f}\n")
    script = 'mount --bind cgroup /sys/fs/cgroup && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh"]
