import math
import os

import pytest
from support import emulation
from support.cloud_machine import CloudMachine
from support.host import NO_METADATA, Host
from support.installed import Shell, installation
from support.proxy import Proxy
from support.small_run import SmallRun

os.environ |= NO_METADATA  # for the vendors' clients, and whatever else a test starts


def pytest_addoption(parser):
    parser.addoption("--most-cases", type=int, help="of each parametrized test, evenly spread")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not (most := config.getoption("most_cases")):
        return
    cases = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    items[:] = [item for each in cases.values() for item in each[:: math.ceil(len(each) / most)]]


@pytest.fixture
def host(tmp_path):
    """The built trainhost, working in an empty folder."""
    with Host(tmp_path) as running:
        yield running


@pytest.fixture
def run(host):
    return SmallRun(host)


@pytest.fixture
def gpu(run):
    """The small run, on a machine with two emulated GPUs."""
    emulation.skip_unless_built()
    run.host.env |= emulation.ENVIRONMENT | {"EMULATED_LEAK_CHECK": "1"}
    return run


@pytest.fixture
def proxy(server):
    """In front of the test module's own fixture `server`."""
    with Proxy(server.endpoint) as running:
        yield running


@pytest.fixture
def cloud_machine():
    with CloudMachine() as machine:
        yield machine


@pytest.fixture(scope="session")
def prefix():
    with installation() as folder:
        yield folder


@pytest.fixture
def shell(prefix):
    return Shell(prefix)
