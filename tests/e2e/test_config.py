"""run.ini in the forms that people write, and its mistakes."""

import codecs
import configparser

import pytest
from support.small_run import CONFIG, faulty

pytestmark = pytest.mark.sanitized

TRANSFORMS = "resize([12, 12]), normalize(mean=[0.25], std=[0.5])"
PLAIN = CONFIG.replace("source = data\n", f"source = data\ntransforms = {TRANSFORMS}\n", 1)


def lines(text, change):
    return "".join(change(line) + "\n" if line else "\n" for line in text.splitlines())


def values(text, change):
    def on_line(line):
        key, mark, value = line.partition(" = ")
        return change(key, value) if mark else line

    return lines(text, on_line)


FORMS = {
    "bom": codecs.BOM_UTF8 + PLAIN.encode(),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "utf-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"),
    "utf-32": PLAIN.encode("utf-32"),
    "latin-1 comment": b"; caf\xe9\n" + PLAIN.encode(),
    "no last newline": PLAIN.rstrip(),
    "no-break spaces in a comment": f"; \u00a0a\u00a0\n{PLAIN}",
    "indented keys": values(PLAIN, lambda key, value: f"    {key} = {value}"),
    "all indented": lines(PLAIN, lambda line: f"\t{line}"),
    "upper case": values(PLAIN, lambda k, v: f"{k.upper()}={v}").replace("[run]", "[ Run ]"),
    "double quotes": values(PLAIN, lambda key, value: f'{key} = "{value}"'),
    "single quotes": values(PLAIN, lambda key, value: f"{key} = '{value}' ; it's quoted"),
    "curly quotes": values(PLAIN, lambda key, value: f"{key} = \u201c{value}\u201d"),
    "indented colons": values(PLAIN, lambda key, value: f"  {key}: {value}"),
    "comments": lines(PLAIN, lambda line: f"# a = b\n{line} # x ; y\n  ; [z]"),
    "long comment": f"; {'x' * 70_000}\n{PLAIN}",
    "after a comma": PLAIN.replace(
        "), normalize(mean=[0.25], ", "), ; why\nnormalize(mean=[0.25],\n"
    ),
    "indented value": PLAIN.replace(f"= {TRANSFORMS}", f"=\n    {TRANSFORMS},"),
    "reopened section": PLAIN.replace("batch_size = 16\n", "") + "[run]\nbatch_size = 16.0\n",
    "environment": PLAIN.replace("= data", "= ${FOLDER}${UNSET:-${EMPTY:-ta}}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_changes_nothing(run, form):
    text = FORMS[form]
    run.host.write("run.ini", PLAIN)
    run.train({"run.duration": "1ba"})
    (run.folder / "run.ini").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = run.train({"run.duration": "1ba"}, env={"FOLDER": "da", "EMPTY": ""})
    assert "already finished" in result.stderr  # any difference would be refused


@pytest.mark.parametrize("written", ["my\u00a0da\u200bta", '"\u00a0data\ufeff"'])
def test_a_value_keeps_its_characters(run, written):
    (run.folder / "data").rename(run.folder / written.strip('"'))
    text = CONFIG.replace("source = data", f"source = {written}")
    (run.folder / "run.ini").write_bytes(text.encode("utf-16"))
    run.train({"run.duration": "1ba"})
    again = run.host.run("-c", run.output.path / "config.ini")
    assert "already finished" in again.stderr


def test_a_value_may_have_64_kib(run):
    def hidden(length):
        return CONFIG.replace("mnist_cnn", "mlp\nhidden = 3," + " " * (length - 3) + "5")

    run.host.write("run.ini", hidden(65_537))
    assert "run.ini:9: [model] hidden: the value is longer than 64 KiB" in run.refusal()
    run.host.write("run.ini", hidden(65_536))
    assert "[16, 5]" in run.command("check").stdout


def test_all_mistakes_are_reported_at_once_in_order(run):
    text = (
        CONFIG.replace("batch_size = 16", "batch_size = many")
        .replace("threads = 2", "duration = 3ep")
        .replace("momentum", "momentun")
        .replace("[schedule]", "[shedule]")
        .replace("plugin = mnist\n", "plugin = mnist\njust words\ntransforms = resise(3)\n")
    )
    run.host.write("run.ini", text)
    assert run.refusal({"run.sed": 1}).splitlines() == [
        "error: run.ini:3: [run] batch_size = many: expected a whole number",
        "error: run.ini:5: [run] duration is repeated; it is first set on line 2",
        'error: run.ini:13: [optimizer] has no key "momentun"; did you mean "momentum"?',
        "error: run.ini:15: there is no section [shedule]; did you mean [schedule]?",
        "error: run.ini:21: this line is neither `key = value` nor a [section]",
        'error: run.ini:22: there is no transform "resise"; did you mean "resize"?',
        'error: --set: [run] has no key "sed"; did you mean "seed"?',
    ]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("run.duration", "2", "one of the units ep, ba, sp"),
        ("run.duration", "0ep", "must be above 0"),
        ("run.duration", "1.5ba", "whole numbers"),
        ("run.duration", "1e300ep", "too large"),
        ("run.duration", "", "the value is empty"),
        ("run.batch_size", "0", "at least 1"),
        ("run.batch_size", "1,024", "no thousands separator"),
        ("run.batch_size", "1.000", "a whole number"),
        ("run.batch_size", "9" * 30, "too large"),
        ("run.batch_size_per_rank", "8", "not both"),
        ("run.name", "../other", "a folder below `output`"),
        ("run.output", "s3:/bucket", "write s3:// for a store"),
        ("run.output", "s4://bucket", 'no store "s4"; did you mean "s3"?'),
        ("run.backend", "gpu", 'no backend "gpu"; did you mean "cuda"?'),
        ("run.loggers", "jsonl, jsonl", "twice"),
        ("run.loggers", "jsonl,, file", "empty"),
        ("run.stop_after", "5", "one of the units"),
        ("run.target_accuracy", "90", "at most 1"),
        ("model.plugin", "resnet81", 'did you mean "resnet18"?'),
        ("model.plugin", "../model_mlp", "there is no model"),
        ("model.freeze", "conv9.*", "matches no tensor"),
        ("model.freeze", "*", "no parameter to train"),
        ("optimizer.lr", "0,1", "decimals with a point"),
        ("optimizer.lr", "nan", "expected a number"),
        ("optimizer.lr", "-1", "at least 0"),
        ("optimizer.nesterov", "maybe", "false or true"),
        ("train.source", "${NOWHERE}", "NOWHERE is not set"),
        ("train.source", "${OPEN", "write ${NAME}"),
        ("train.source", "a\x1b[2J", "control character"),
        ("train.split", "tset", 'did you mean "test"?'),
        ("train.channels", "2", "1 or 3"),
        ("train.transforms", "resize(3", "brackets do not match"),
        ("train.transforms", "resize(8) normalize(0, 1)", "with commas between them"),
        ("train.transforms", "resize(8, 8)", "a list goes in [brackets]"),
        ("train.transforms", "normalize(meen=0, std=1)", 'did you mean "mean"?'),
        ("train.transforms", "resize(4)", "conv2: its input of 2x2 is smaller than its 3x3 window"),
        ("checkpoint.every", "1ep, never", "one of the units"),
        ("checkpoint.keep", "0", "a whole number from 1"),
        ("checkpoint.best", "accuracy", 'did you mean "eval/accuracy"?'),
        ("checkpoint.resume", "true", "expected auto, never"),
        ("cache.limit", "33KiB", "limit"),
        ("cache.limit", "2 giga", "one of the units"),
        ("logger.jsonl.colour", "red", 'has no key "colour"'),
        ("logger.jsonn.x", "1", 'did you mean "jsonl"?'),
        ("store.s3.endpont", "x", 'did you mean "endpoint"?'),
        ("store.s3.allow", "s3://", "belongs in site.ini"),
    ],
)
def test_a_bad_value_is_named(run, key, value, cause):
    assert cause in run.refusal({key: value})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "[run] needs `duration`"),
        (b"[run]\nduration = 1ep", "[model] needs `plugin`"),
        (b"[model]\nplugn = mlp", 'did you mean "plugin"?'),
        (b"duration = 1ep", "before the first [section]"),
        (b"[run\n", "a header is [name]"),
        (b"[" + b"a" * 100 + b"]", "at most 48 bytes"),
        (b"[run]\nname = caf\xe9", "save the file as UTF-8"),
        (b"\x7fELF\x02\x01\x01\x00\x00", "not text"),
        (CONFIG.encode("utf-16-le"), "UTF-16 or UTF-32 without a byte order mark"),
        (CONFIG.encode("utf-32-be"), "UTF-16 or UTF-32 without a byte order mark"),
        (CONFIG.encode("utf-16")[:-1], "is not the UTF-16LE that its byte order mark names"),
        ("[run]\r\n\r\nname =\u00a0a".encode(), "run.ini:3: this line holds a no-break space"),
        ("[run]\r\rname = a\u200b".encode(), "run.ini:3: this line holds a zero-width space"),
        ("[run]\n\ufeff[model]".encode(), "run.ini:2: this line holds a stray byte order mark"),
        (b";" * (2**20 + 1), "larger than 1 MiB"),
        (
            CONFIG.partition("[eval]")[0].encode() + b"[checkpoint]\nbest=eval/loss",
            "needs an [eval]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(run, text, cause):
    (run.folder / "run.ini").write_bytes(text)
    assert cause in run.refusal()


def test_the_least_config_trains(run):
    run.host.write(
        "run.ini", "[run]\nduration=1ba\n[model]\nplugin=mlp\n[train]\nplugin=mnist\nsource=data"
    )
    run.train()
    assert run.output.summary()["train/lr"] == 0.001
    assert "has no [eval] section" in run.command("eval", status=2).stderr


def test_the_stored_config_is_resolved_and_gives_the_same_run(run):
    name = "it's #1 ; ${x},"
    (run.folder / "data").rename(run.folder / name)
    sources = {
        "train.source": "${FOLDER}",
        "eval.source": "${FOLDER}",
        "train.transforms": TRANSFORMS,
    }
    run.train(sources, env={"FOLDER": name})
    stored = configparser.ConfigParser(interpolation=None)
    stored.read(run.output.path / "config.ini")
    assert (stored["run"]["name"], stored["run"]["seed"]) == ("run", "42")
    assert stored["optimizer"]["nesterov"] == "false"
    run.host.run("-c", run.output.path / "config.ini", settings={"run.name": "again"})
    assert run.host.output("again").model_bytes() == run.output.model_bytes()


def test_a_secret_option_is_neither_shown_nor_stored(run):
    secret = "correct-horse-battery"
    settings = faulty("fail", 1, "summary.json.") | {"store.faulty.token": secret}
    printed = run.train(settings).stderr
    printed += run.train(settings | {"train.source": secret}, status=1).stderr
    assert "***" in printed
    assert "[store.faulty]" in (run.output.path / "config.ini").read_text()
    stored = b"".join(path.read_bytes() for path in run.output.path.rglob("*") if path.is_file())
    assert secret not in printed
    assert secret.encode() not in stored


def test_a_long_password_is_not_shown_where_its_url_is_cut(host):
    said = host.run("store", "ls", f"unknown://me:{'sesame' * 30}@host/", status=2).stderr
    assert 'unknown://me:***@host/: there is no store "unknown"' in said


def test_the_config_may_come_through_a_pipe(run):
    process = run.host.start("-c", "/dev/stdin", settings={"run.name": "piped"}, stdin=-1)
    process.communicate(CONFIG, timeout=60)
    assert run.host.output("piped").summary()["steps"] == 6
