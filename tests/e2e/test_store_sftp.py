"""The `sftp` store, against OpenSSH's sshd and judged by OpenSSH's sftp."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.folder_store import MIB, listed, make_links_out, make_tangle, random_bytes
from support.host import BUILD, wait_until
from support.idx import write_fashion
from support.ranks import descendants
from support.sshd import SshServer, make_key

BARE = "-P posix-rename,hardlink,fsync,limits"  # a server without OpenSSH's extensions

ENDLESS_RUN = """
[run]
duration = 100000000ba
batch_size = 8
backend = reference
[model]
plugin = mlp
[train]
plugin = mnist
[checkpoint]
every = never
"""


@pytest.fixture(scope="module")
def server():
    with SshServer() as running:
        yield running


@pytest.fixture(scope="module")
def bare_server():
    with SshServer(BARE) as running:
        yield running


@pytest.fixture
def own_server():
    with SshServer() as running:
        yield running


def fresh_url(server):
    return f"{server.origin}{tempfile.mkdtemp(dir=server.root)}"


def store(host, server, *arguments, settings=None, **options):
    return host.run("store", *arguments, settings=server.settings | (settings or {}), **options)


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_a_connection_that_the_user_has_opened_gets_past_a_second_factor(host, own_server):
    """Here the key is withheld, as a one-time password would be."""
    server, control = own_server, own_server.folder / "control"
    config = host.write(
        "config",
        f"ControlMaster auto\nControlPath {control}\nUserKnownHostsFile {server.known_hosts}\n"
        "IdentityAgent none\nIdentitiesOnly yes\nIdentityFile none\n",
    )
    ssh = [shutil.which("ssh"), "-F", str(config)]
    env = fake_ssh(host, f'exec {" ".join(ssh)} "$@"')
    url, data = f"{server.url}/file", random_bytes(17 * MIB)
    (host.folder / "file").write_bytes(data)
    assert "ControlMaster" in host.run("store", "cp", "file", url, env=env, status=1).stderr
    log_in = ["-i", server.identity_file, "-p", str(server.port), "-N", "127.0.0.1"]
    with subprocess.Popen([*ssh, *log_in], stdin=subprocess.DEVNULL) as master:
        try:
            wait_until(control.exists)
            host.run("store", "cp", "file", url, env=env)
            own = {"store.sftp.known_hosts": server.known_hosts}
            host.run("store", "ls", url, env=env, settings=own, status=1)
            assert master.poll() is None
        finally:
            master.kill()
    assert server.path(url).read_bytes() == data


def fake_ssh(host, script):
    """An environment in which `ssh` is that shell script."""
    host.write("bin/ssh", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return {"PATH": f"{host.folder}/bin:{os.environ['PATH']}"}


@pytest.mark.parametrize("which", ["server", "bare_server"])
def test_every_operation_works(host, request, which):
    server = request.getfixturevalue(which)
    url = fresh_url(server)
    assert "FAILED" not in store(host, server, "check", f"{url}/new/folder/").stdout
    assert os.listdir(server.path(url) / "new/folder") == []


@pytest.mark.parametrize("which", ["server", "bare_server"])
def test_racing_writers_versions_and_appends(host, request, which):
    server = request.getfixturevalue(which)
    url = fresh_url(server)
    settings = [f"--set={key}={value}" for key, value in server.settings.items()]
    subprocess.run([BUILD / "test-bin/store_writes", url, *settings], env=host.env, check=True)


def test_files_travel_both_ways(host, server):
    url = fresh_url(server)
    files = {"empty": b"", "a b/%20+#?$(x);'é": b"odd", "deep/er/big": random_bytes(17 * MIB + 5)}
    for name, data in files.items():
        host.write(f"up/{name}", "").write_bytes(data)
    store(host, server, "cp", "-r", "up", url)
    assert server.names(url) == sorted(files)
    assert {name: server.read(f"{url}/{name}") for name in files} == files

    server.write(f"{url}/theirs", random_bytes(9 * MIB))
    store(host, server, "cp", "-r", url, "down")
    for name, data in (files | {"theirs": random_bytes(9 * MIB)}).items():
        assert (host.folder / "down" / name).read_bytes() == data


def test_a_listing_follows_links_without_looping(host, server):
    url = fresh_url(server)
    plain, recursive = make_tangle(server.path(url))
    assert listed(store(host, server, "ls", f"{url}/tangle/")) == plain
    assert listed(store(host, server, "ls", "-r", f"{url}/tangle/")) == recursive
    assert listed(store(host, server, "ls", "-r", f"{url}/no/such/", f"{url}/tangle/plain/")) == {}
    assert "is a pipe" in store(host, server, "cp", f"{url}/tangle/pipe", "x", status=2).stderr


def test_removing_a_folder_follows_no_link(host, server):
    url = fresh_url(server)
    kept = make_links_out(server.path(url))
    store(host, server, "rm", "-r", f"{url}/run")
    assert os.listdir(server.path(url) / "run") == []
    assert all(path.exists() for path in kept)


def test_removing_a_link_to_a_folder_leaves_the_folder(host, server):
    url = fresh_url(server)
    kept = make_links_out(server.path(url))
    store(host, server, "rm", "-r", f"{url}/run/data")
    assert all(path.exists() for path in kept)
    assert not (server.path(url) / "run/data").is_symlink()


def test_a_tilde_is_the_login_folder_and_rsa_keys_work(host):
    with SshServer(f"-d {host.folder}", key_kind="rsa") as server:
        host.write("source", "text")
        store(host, server, "cp", "source", f"{server.origin}/~/new/copy")
    assert (host.folder / "new/copy").read_text() == "text"


def test_a_replacement_cut_short_on_a_bare_server_loses_nothing(host, bare_server):
    url = fresh_url(bare_server)
    (bare_server.path(url) / ".latest.json.being-replaced").write_text("old")
    store(host, bare_server, "cp", f"{url}/latest.json", "found")
    assert (host.folder / "found").read_text() == "old"
    store(host, bare_server, "cp", host.write("new", "new"), f"{url}/latest.json")
    assert bare_server.names(url) == ["latest.json"]
    assert bare_server.read(f"{url}/latest.json") == b"new"


def test_an_agent_supplies_the_key(host, server):
    address = server.folder / "agent"
    env = {"SSH_AUTH_SOCK": str(address)}
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", server.identity_file], env=host.env | env, check=True)
            settings = {"store.sftp.known_hosts": server.known_hosts}
            host.run("store", "ls", f"{server.url}/", settings=settings, env=env)
        finally:
            agent.kill()


def test_the_paths_of_keys_stay_text(host, server):
    folder = host.folder / "a b %h 'c\" \\d $(e)"
    folder.mkdir()
    settings = {key: shutil.copy(path, folder) for key, path in server.settings.items()}
    store(host, server, "ls", f"{server.url}/", settings=settings)


def refused(host, server, **options):
    """Says why a listing fails, which it must do without trying again."""
    settings = {f"store.sftp.{key}": value for key, value in options.items()}
    result = store(host, server, "ls", f"{server.url}/", settings=settings, status=1)
    assert "trying again" not in result.stderr
    return result.stderr


def test_host_keys_are_verified(host, server):
    empty = host.write("empty", "")
    assert "host key is not known" in refused(host, server, known_hosts=empty)
    assert empty.read_text() == ""

    other = make_key(host.folder / "other").with_suffix(".pub").read_text()
    wrong = host.write("wrong", f"[127.0.0.1]:{server.port} {other}")
    message = refused(host, server, known_hosts=wrong)
    assert "host key differs" in message
    assert "[store.sftp] known_hosts" in message


def test_a_key_that_does_not_work_is_explained(host, server):
    message = refused(host, server, identity_file=make_key(host.folder / "stranger"))
    assert "accepted no key" in message
    assert "[store.sftp] identity_file" in message

    shared = Path(shutil.copy(server.identity_file, host.folder))
    shared.chmod(0o644)
    assert "chmod 600" in refused(host, server, identity_file=shared)

    settings = {"store.sftp.identity_file": "missing"}
    result = store(host, server, "ls", f"{server.url}/", settings=settings, status=2)
    assert 'identity_file: cannot read "missing"' in result.stderr


def test_a_read_only_server_denies_writes(host):
    with SshServer("-R") as server:
        result = store(host, server, "cp", host.write("file", "x"), f"{server.url}/x", status=1)
    assert "permission denied" in result.stderr


@pytest.mark.parametrize(
    ("authority", "cause"),
    [
        ("-oOption=x", "no valid host"),
        ("$(x)@127.0.0.1", "no valid user"),
        ("a;b", "no valid host"),
        ("[::1", "no valid host"),
        ("127.0.0.1:", "no valid port"),
        ("127.0.0.1:65536", "no valid port"),
        ("me:swordfish@127.0.0.1", "holds a password"),
    ],
)
def test_a_bad_url_never_reaches_ssh(host, authority, cause):
    env = fake_ssh(host, "touch reached")
    result = host.run("store", "ls", f"sftp://{authority}/folder/", env=env, status=2)
    assert cause in result.stderr
    assert "swordfish" not in result.stderr
    assert not (host.folder / "reached").exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            "echo 'ssh: Could not resolve hostname x: Name or service not known' >&2",
            "no host has that name",
        ),
        ("echo 'Welcome to the cluster'; cat >/dev/null", "prints something at login"),
        (r"printf '\0\0\0\5\2\0\0\0\3\0\0\0\11\146\0\0\0\1\377\0\0\0'; cat >/dev/null", "not SFTP"),
    ],
    ids=["unknown host", "talkative shell", "overlong handle"],
)
def test_what_ssh_reports_is_explained(host, script, cause):
    result = host.run("store", "ls", "sftp://127.0.0.1/x/", env=fake_ssh(host, script), status=1)
    assert cause in result.stderr


def test_a_missing_ssh_names_its_package(host):
    result = host.run("store", "ls", "sftp://127.0.0.1/x/", env={"PATH": "/nowhere"}, status=1)
    assert "install openssh-client" in result.stderr


@pytest.fixture
def silent_port():
    """Accepts connections, and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def test_a_silent_or_absent_server_is_unreachable(host, server, silent_port):
    url = f"sftp://127.0.0.1:{silent_port.getsockname()[1]}/x/"
    settings = {"store.sftp.timeout": "0.2s", "store.sftp.retries": 0}
    result = store(host, server, "ls", url, settings=settings, status=75)
    assert "no progress for 0.2 s" in result.stderr
    silent_port.close()
    result = store(host, server, "ls", url, settings={"store.sftp.retries": 0}, status=75)
    assert "check the host and the port" in result.stderr


def test_ssh_dies_with_us_even_while_it_waits(host, server, silent_port):
    url = f"sftp://127.0.0.1:{silent_port.getsockname()[1]}/x/"
    process = host.start("store", "ls", url, settings=server.settings)
    with silent_port.accept()[0]:
        (ssh,) = descendants(process.pid)
        process.kill()
        wait_until(lambda: not is_running(ssh))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dropped", "stalled"])
def test_an_upload_outlives_its_connections(host, own_server, fault):
    data = random_bytes(100 * MIB)
    (host.folder / "big").write_bytes(data)
    settings = own_server.settings | {"store.sftp.timeout": "2s"}
    process = host.start("store", "cp", "big", f"{own_server.url}/big", settings=settings)
    wait_until(lambda: any(path.stat().st_size for path in own_server.root.iterdir()))
    own_server.signal_connections(fault)
    assert not (own_server.root / "big").exists()
    assert process.wait() == 0, process.stderr.read()
    assert os.listdir(own_server.root) == ["big"]
    assert (own_server.root / "big").read_bytes() == data


def test_ctrl_c_spares_the_connection_for_the_last_save(host, own_server):
    write_fashion(own_server.root / "data", train=64, test=1)
    settings = own_server.settings | {
        "train.source": f"{own_server.url}/data",
        "run.output": own_server.url,
        "run.log_every": "100000000ba",
        "store.sftp.retries": 0,
    }
    config = host.write("run.ini", ENDLESS_RUN)
    process = host.start("-c", config, settings=settings, start_new_session=True)
    next(line for line in process.stderr if "train:" in line)
    clients = descendants(process.pid)
    assert clients
    assert process.pid not in map(os.getpgid, clients)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.stderr.read()
    assert process.wait() == 75, errors
    assert "checkpoints/latest.json" in own_server.names(f"{own_server.url}/run")
    assert not any(map(is_running, clients))
