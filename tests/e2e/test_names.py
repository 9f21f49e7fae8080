"""Whatever a key, a class or a file is called, it starts no line and steers no terminal."""

import configparser
import json
import os
import tarfile
import unicodedata

import pytest
from support import photos, ranks, tiny_shards
from support.formats import tar_file

pytestmark = pytest.mark.sanitized

# A name, and how it is shown.
ODD = "a\nerror: b\n  c\r\x1b[2J\x7f\x85\x9b\u2028\u2029\u202e\u2066"
SHOWN = (
    r"a\x0aerror: b\x0a  c\x0d\x1b[2J\x7f\xc2\x85\xc2\x9b"
    r"\xe2\x80\xa8\xe2\x80\xa9\xe2\x80\xae\xe2\x81\xa6"
)
NOT_UTF8 = os.fsdecode(b"caf\xe9\x9b")
ORDINARY = "Zoë 猫 שלום می\u200cشود 👩\u200d🔬 back\\slash"
NAMES = {ODD: SHOWN, NOT_UTF8: r"caf\xe9\x9b", ORDINARY: ORDINARY}
STRICT = {"errors": "strict"}


def is_plain(text):
    return not any(
        unicodedata.category(letter) in ("Cc", "Zl", "Zp") or letter in "\u202e\u2066"
        for letter in text.replace("\n", "")
    )


def write_shard(host, members):
    tiny_shards.write_shards(host, [])
    (host.folder / "shards/0.tar").write_bytes(tar_file(members, tarfile.GNU_FORMAT))


def sample(key, pixels=None, label=b"1"):
    return [(f"{key}.ppm", pixels or tiny_shards.image(0, 4)), (f"{key}.cls", label)]


def test_a_key_is_one_line(host):
    write_shard(host, [member for name in NAMES for member in sample(name)])
    settings = {"train.shuffle": "false"}
    printed = host.run("data", "-c", "run.ini", "--keys", settings=settings, **STRICT).stdout
    assert printed.splitlines() == list(NAMES.values())


def test_a_listed_file_is_one_line(host):
    for name in NAMES:
        host.write(f"folder/{name}", "")
    printed = host.run("store", "ls", "folder", **STRICT).stdout
    assert {line.split("0  ", 1)[1] for line in printed.splitlines()} == set(NAMES.values())


def test_a_plugins_message_is_one_line(host):
    write_shard(host, sample(ODD, label=b"x\ny"))
    (line,) = host.run("data", "-c", "run.ini", status=1, **STRICT).stderr.splitlines()
    assert f'sample "{SHOWN}"' in line


@pytest.mark.parametrize("count", [1, 2])
def test_the_log_holds_a_bad_samples_key_in_one_line(host, count):
    good = [member for number in range(7) for member in sample(number)]
    write_shard(host, good + sample(ODD, b"P6 no"))
    settings = {"train.max_bad_samples": 1, "train.shuffle": "false", "run.loggers": "file"}
    said = ranks.train(host, count, settings, **STRICT).stderr
    (log,) = (host.output().path / "logs").iterdir()
    for text in said, log.read_bytes().decode():
        assert SHOWN in text
        assert is_plain(text)


def test_our_own_lines_stay_lines_beside_a_name_and_between_ranks(host):
    tiny_shards.write_shards(host, [8])
    ranks.train(host, 1)
    (host.folder / "shards" / f"{ODD}.tar").write_bytes(tar_file(sample("new")))
    for count in 1, 2:
        lines = ranks.train(host, count, {"run.seed": 1}, status=2, **STRICT).stderr.splitlines()
        first = next(i for i, line in enumerate(lines) if line.endswith("It differs:"))
        assert lines[first + 1] == "  [run] seed was 42, and is now 1"
        assert lines[first + 2].endswith(f"the shard {SHOWN}.tar is new")


def test_predict_gives_the_true_names_in_plain_text(host):
    host.write("run.ini", photos.CONFIG)
    for name in NAMES:
        (host.folder / "photos" / name).mkdir(parents=True)
        photos.picture(0).save(host.folder / "photos" / name / f"{name}.png")
    host.run("-c", "run.ini")
    result = host.run("predict", "-c", "run.ini", "photos", ODD, status=1, **STRICT)
    assert is_plain(result.stdout + result.stderr)
    assert ORDINARY.partition("\\")[0] in result.stdout
    assert f"error: {SHOWN}: not found" in result.stderr.splitlines()
    *lines, failed = map(json.loads, result.stdout.splitlines())
    names = {ODD, NAMES[NOT_UTF8], ORDINARY}
    assert {line["file"] for line in lines} == {f"photos/{name}/{name}.png" for name in names}
    assert {one["name"] for one in lines[0]["top"]} == names
    assert failed["file"] == ODD


def test_the_configs_own_name_adds_no_key(host):
    tiny_shards.write_shards(host, [8])
    name = "a\nforged = 1"
    (host.folder / "run.ini").rename(host.folder / f"{name}.ini")
    host.run("-c", f"{name}.ini")
    stored = configparser.ConfigParser()
    stored.read(host.output(name).path / "config.ini")
    assert stored["run"]["name"] == r"a\x0aforged = 1"
