"""Every command in a shell block of the README and of docs/ is run here, or has a row below.

A page is one shell script, run by an ordinary user with an installed trainhost, in a folder that
`furnish` has filled. A block that follows "`NAME`:" is written to that file first.
"""

import json
import os
import re
import shlex
import sys
from types import SimpleNamespace

import pytest
from support import idx, tiny_shards
from support.host import BUILD, ROOT
from support.manual import PAGES, blocks, commands_of_the_manual
from support.sdk import call
from tfrecord.writer import TFRecordWriter

# How the commands begin that are safe to run here.
RUNNABLE = r"([A-Z_]+=\S+ )*(trainhost|cc|cp|export|cmake -S \. -B build && cmake --build build$)"

# The others: how one begins, the file that runs it, and a text that shows that it does.
RUN_ELSEWHERE = [
    ("tools/quickstart.sh", "packaging/check.sh", "tools/quickstart.sh"),
    ("tools/test.sh", ".ci/run", "tools/test.sh"),
    ("tools/install-deps.sh build", "packaging/check.sh", 'install-deps.sh" build'),
    ("cmake -S . -B build && cmake --build build -j", "packaging/check.sh", "cmake --build"),
    ("cmake --install build", "tests/e2e/support/installed.py", '"--install"'),
    ("packaging/build.sh", "packaging/check.sh", "packaging/build.sh"),
    (
        "docker build -f packaging/Containerfile ",
        "packaging/check.sh",
        "docker build -f packaging/",
    ),
    ("sbatch ", "tests/e2e/test_platforms.py", "slurm/train.sbatch"),
    ("sudo apt-get install ./build/packages/", "packaging/check.sh", "$apt /packages/"),
    *(
        (f"trainhost {command}-c configs/photos-", "tests/e2e/test_finetuning.py", "WALK_THROUGH")
        for command in ("", "eval ", "predict ")
    ),
    ("tensorboard ", "tests/e2e/test_loggers.py", 'commands_of_the_manual("tensorboard ")'),
    ("tar xzf gpu-check.tar.gz ", "tests/e2e/test_gpu_check.py", '"tar", "xzf"'),
    ("tools/bench/run ", "tests/e2e/test_manual_bench.py", 'of_the_manual("tools/bench/run ")'),
]

# Folders stand in for the servers, which have their own tests, and nothing else can be reached.
SITE = """\
[site]
stores = file, flat
loggers = console, jsonl, tensorboard, file, csv
[run]
threads = 1
[store.s3]
plugin = file
[store.gcs]
plugin = file
[store.sftp]
plugin = file
"""


def is_accounted_for(command):
    return command.startswith(tuple(row[0] for row in RUN_ELSEWHERE))


def script_of(text):
    """The page's commands and files, or "" where it has no command to run."""
    lines, runs = [], False
    for block in blocks(text):
        if block.file and not block.commands():
            lines.append(f"printf %s {shlex.quote(block.text)} >{block.file}")
        for command in block.commands():
            if not is_accounted_for(command):
                assert re.match(RUNNABLE, command), f"neither run nor accounted for: {command}"
                lines.append(
                    f"{{ {command}\n}} || {{ echo failed: {shlex.quote(command)}; exit 1; }}"
                )
                runs = True
    return "\n".join(lines) if runs else ""


def furnish(shell):
    """What the pages take for granted: a run.ini, and the data that they name."""
    host = shell.host
    tiny_shards.write_shards(host, [8, 8], side=32)
    host.write("run.ini", tiny_shards.CONFIG + "[eval]\nsource = shards\n")
    (host.folder / "cat.jpg").write_bytes(tiny_shards.image(0, 32))
    host.write("me@host/runs/old/summary.json", "{}")
    (host.folder / "bucket/cifar").mkdir(parents=True)
    for number, shard in enumerate(tiny_shards.make_shards([2] * 10).values()):
        (host.folder / f"bucket/cifar/train-{number:06}.tar").write_bytes(shard)
    (host.folder / "data").mkdir()
    records = TFRecordWriter(str(host.folder / "data/train.tfrecords"))
    records.write({"image": (bytes(3072), "byte"), "label": (1, "int")})
    records.close()
    shell.env["TRAINHOST_DATA"] = str(idx.write_fashion(host.folder / "fashion", 256, 64))
    shell.env["TRAINHOST_SITE"] = str(host.write("stand-ins.ini", SITE))


def read(page):
    return (ROOT / page).read_text()


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_of_a_page(request, page):
    if script := script_of(read(page)):
        shell = request.getfixturevalue("shell")
        furnish(shell)
        shell.run(script)
        if page == "docs/plugins.md":
            assert_the_three_plugins_learned_alike(shell)


def test_the_plugin_guide_works_from_a_built_checkout(host):
    """Nothing is installed: only the page's first command leads to trainhost and its headers."""
    shell = SimpleNamespace(host=host, folder=host.folder, env=host.env | {"PKG_CONFIG_PATH": ""})
    shell.env["PATH"] = os.environ["PATH"]
    furnish(shell)
    (host.folder / "checkout").mkdir()
    (host.folder / "checkout/build").symlink_to(BUILD)
    setting_up, rest = read("docs/plugins.md").split("## A first model")
    script = "\n".join(["cd checkout", script_of(setting_up), "cd ..", script_of(rest)])
    call("bash", "-eo", "pipefail", "-c", script, cwd=host.folder, env=shell.env)
    assert_the_three_plugins_learned_alike(shell)
    found = (host.folder / "build/CMakeCache.txt").read_text()
    assert f"trainhost_DIR:PATH={host.folder}/checkout/build/" in found


def assert_the_three_plugins_learned_alike(shell):
    summaries = [
        json.loads((shell.folder / f"objects/=runs%2F{name}%2Fsummary.json").read_text())
        for name in ("mine", "again")
    ]
    assert summaries[0]["backend"] != summaries[1]["backend"] == "reference"
    assert summaries[0]["train/loss"] == pytest.approx(summaries[1]["train/loss"], rel=0.2)
    assert summaries[0]["train/loss"] < 1


def test_a_command_cannot_slip_through(shell):
    with pytest.raises(AssertionError, match="neither run nor"):
        script_of("```sh\ntrainhost site\nmake tea\n```\n")
    with pytest.raises(AssertionError, match="fence as sh"):
        script_of("```\ntrainhost -c run.ini\n```\n")
    with pytest.raises(AssertionError, match="failed: trainhost sight"):
        shell.run(script_of("```sh\ntrainhost sight && trainhost site\ntrainhost site\n```\n"))


def test_the_rows_are_true():
    for beginning, file, text in RUN_ELSEWHERE:
        assert commands_of_the_manual(beginning), beginning
        assert text in read(file), file


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else [""]
        assert anchor in (
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
        )


def test_the_reference_is_up_to_date():
    call(sys.executable, ROOT / "tools/reference.py", "--check")


def test_the_table_of_other_tools_names_real_keys(host):
    declared = {
        (section["section"], key["name"])
        for section in json.loads(host.run("keys", "--json").stdout)
        for key in section["options"]
    }
    for name, section in (("webdataset", "train"), ("sgd", "optimizer")):
        plugin = json.loads(host.run("plugins", name, "--json").stdout)[0]
        declared |= {(section, key["name"]) for key in plugin["options"]}
    named = set(re.findall(r"`\[([\w.]+)\] (\w+)", read("docs/migrating.md")))
    assert named
    assert named <= declared
