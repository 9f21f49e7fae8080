"""An installation, as an ordinary user finds it. packaging/check.sh has the slow checks."""

import json
import re

import pytest
from support import idx
from support.host import BUILD, ROOT
from support.sdk import call


def commands(host):
    return re.findall(r"^  trainhost ([a-z]+)", host.run("--help").stdout, re.M)


def test_the_quickstart_runs(shell, prefix):
    shell.env["TRAINHOST_DATA"] = str(idx.write_fashion(shell.folder / "data", 1024, 200))
    shell.run(f"trainhost -c {prefix}/share/trainhost/configs/quickstart.ini --set run.threads=1")
    assert shell.host.output("quickstart").summary()["eval/accuracy"] > 0.5


def test_nothing_leads_back_to_the_build(shell, prefix):
    modules = sorted((prefix / "lib/trainhost").rglob("*.so"))
    built = sorted(path.name for path in (BUILD / "lib/trainhost").rglob("*.so"))
    assert set(built) == {path.name for path in modules}
    assert all(path.resolve().is_relative_to(prefix) for path in modules)
    listed = json.loads(shell.run("trainhost plugins --json"))
    assert all(each["path"].startswith(str(prefix)) for each in listed if "path" in each)
    linking = call("readelf", "--dynamic", prefix / "bin/trainhost", *modules)
    assert str(BUILD) not in linking
    assert str(ROOT) not in linking


def test_a_link_to_the_program_finds_its_plugins(host, prefix):
    (host.folder / "link").symlink_to(prefix / "bin/trainhost")
    listed = json.loads(call(host.folder / "link", "plugins", "--json", env=host.env))
    assert f"{prefix}/lib/trainhost/model_mlp.so" in [each.get("path") for each in listed]


def test_the_backends_interface_is_not_installed(prefix):
    assert (prefix / "include/trainhost/plugin.h").exists()
    assert not (prefix / "include/trainhost/backend.h").exists()


def test_a_module_exports_one_symbol(prefix):
    for module in (prefix / "lib/trainhost").glob("*.so"):
        if not module.is_symlink():
            symbols = call("nm", "--dynamic", "--defined-only", "--just-symbols", module)
            assert symbols.split() == ["trainhost_plugins"], module.name


def test_the_components_split_the_stores_and_backends_off(host, prefix):
    def modules(component):
        folder = host.folder / component
        call("cmake", "--install", BUILD, "--prefix", folder, "--component", component)
        return {path.stem for path in folder.glob("lib/trainhost/*")}

    config = (BUILD / "CPackConfig.cmake").read_text()
    packaged = re.search(r'set\(CPACK_COMPONENTS_ALL "(.*)"\)', config)[1].split(";")
    parts = {component: modules(component) for component in packaged}
    assert parts["store-gcs"] == {"store_gcs", "store_gs"}
    assert parts["store-azure"] == {"store_azure", "store_az"}
    assert parts["backend-cpu"] == {"backend_cpu"}
    every_file = {path.relative_to(prefix) for path in prefix.rglob("*")}
    in_packages = {
        path.relative_to(host.folder / name)
        for name in packaged
        for path in (host.folder / name).rglob("*")
    }
    assert in_packages == every_file
    base = host.folder / "host"
    linking = call("readelf", "--dynamic", base / "bin/trainhost", *base.glob("lib/trainhost/*"))
    assert not re.search(r"NEEDED.*(curl|dnnl|mpi|cuda|nccl)", linking)


@pytest.mark.parametrize(
    ("component", "module", "libraries"),
    [
        ("BACKEND-CUDA", "backend.so", {"cudart", "cublas", "cudnn"}),
        ("COLLECTIVE-NCCL", "nccl.so", {"cudart", "nccl"}),
    ],
)
def test_a_package_names_the_nvidia_libraries_that_it_links(component, module, libraries):
    path = BUILD / "lib/trainhost/cuda" / module
    if not path.exists():
        pytest.skip("it needs a build with CUDA")
    linking = call("readelf", "--dynamic", path)
    assert set(re.findall(r"NEEDED.*\[lib(cu\w+|nccl|nv\w+)\.", linking)) == libraries
    config = (BUILD / "CPackConfig.cmake").read_text()
    depends = re.search(rf'{component}_PACKAGE_DEPENDS "(.*)"', config)[1]
    assert all(f"lib{library}" in depends for library in libraries)
    assert ("libnvrtc" in depends) == ("cudnn" in libraries)  # which opens it


def test_a_missing_store_names_its_package(host):
    call("cmake", "--install", BUILD, "--prefix", host.folder, "--component", "host")
    script = "bin/trainhost store ls gs://bucket/ 2>&1; test $? = 2"
    assert "trainhost-store-gcs" in call("sh", "-c", script, cwd=host.folder, env=host.env)


def test_the_man_pages_have_every_command_flag_and_key(host, prefix):
    def rendered(name):
        script = 'zcat "$0" | groff -man -ww -Tascii -P-cbou -rLL=300n'
        text = call("sh", "-c", script, next(prefix.glob(f"share/man/man?/{name}.gz")))
        assert "warning" not in text
        return " ".join(text.split())

    overview = rendered("trainhost.1")
    assert "selftest" in commands(host)
    for name in commands(host):
        assert f"trainhost {name}" in overview
        page = rendered(f"trainhost-{name}.1")
        for line in host.run(name, "--help").stdout.splitlines():
            assert " ".join(line.split()) in page
    keys = rendered("trainhost.ini.5")
    for section in json.loads(host.run("keys", "--json").stdout):
        assert all(f"{key['name']} {key['help']}" in keys for key in section["options"])


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("se", ["selftest"]),
        ("--ver", ["--version"]),
        ("data --p", ["--preview"]),
        ("data --split ", ["train", "eval"]),
        ("eval --checkpoint ", ["best", "latest"]),
        ("st", ["status", "stop", "store"]),
        ("logs --f", ["--follow"]),
        ("store ", ["ls", "cat", "cp", "rm", "check"]),
        ("plugins mnist_", ["mnist_cnn"]),
        ("selftest sg", ["sgd"]),
        ("keys ch", ["checkpoint"]),
        ("-c run.ini --set run.dur", ["run.duration="]),
        ("check -c ", []),  # files, which bash offers by itself
    ],
)
def test_completion(shell, prefix, line, offered):
    words = ["trainhost", *line.split(" ")]
    script = f"""source {prefix}/share/bash-completion/completions/trainhost
        COMP_WORDS=({" ".join(f"'{word}'" for word in words)}) COMP_CWORD={len(words) - 1}
        set +eo pipefail
        _trainhost trainhost '{words[-1]}' '{words[-2]}'
        echo "${{COMPREPLY[@]}}" """
    assert shell.run(script).split() == offered
