"""The `wikitext` data set, against the few lines of Python that define it."""

import gzip
import io
import json
import zipfile

import numpy as np
import pytest
from safetensors import safe_open
from support import token_runs
from support.formats import Reader
from support.real_data import real_data
from support.small_run import as_begun_by_1_0
from support.web_server import WebServer

pytestmark = pytest.mark.sanitized

TEXTS = {
    "train": " = Title = \n\n the cat <unk> sat\n on the mat\n",
    "valid": "the dog sat on the cat\n",
    "test": "mat the = zebra on\n",
}


@pytest.fixture
def data(host):
    return Reader(host, "wikitext")


def words_of(text):
    return [word for line in io.StringIO(text, newline=None) for word in [*line.split(), "<eos>"]]


def assert_blocks(found, text, block, train=None):
    vocabulary = {word: n for n, word in enumerate(dict.fromkeys(words_of(train or text)))}
    ids = np.array([vocabulary.get(word, vocabulary.get("<unk>")) for word in words_of(text)])
    token_runs.assert_blocks(found, ids, block)


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for split in sorted(TEXTS):
            archive.writestr(name.format(split), TEXTS[split])
    return file.getvalue()


def test_wikitext_2_is_read_across_its_shards(data):
    train, test = (real_data("wikitext-2") / name for name in ("valid.txt", "test.txt"))
    keys = {"source": train, "eval__source": test, "run__batch_size": 8000}
    train, test = train.read_text("utf-8"), test.read_text("utf-8")
    assert_blocks(data.read(**keys), train, 35)
    assert_blocks(data.read("--split", "eval", **keys), test, 35, train)


@pytest.mark.parametrize("block", [1, 2, 3])
def test_white_space_and_line_ends_are_pythons(data, block):
    text = "a\tb\r\nc\rd\x0be\x1cf\u00a0größe\u3000語\u2028a\u200bb\n\n\r\r\n😀 a  no end"
    data.write("a.txt.gz", gzip.compress(text.encode()))
    assert_blocks(data.read(source="data/a.txt.gz", block=block), text, block)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding_and_is_no_part_of_a_word(data, encoding):
    text = "the größe 😀\r\nthe dog\n" * 20000  # more than one piece
    data.write("a.txt.gz", gzip.compress(("\ufeff" + text).encode(encoding)))
    assert_blocks(data.read(source="data/a.txt.gz", block=50), text, 50)


ROWS = [{"text": "the cat sat", "id": 1}, {"text": "on the mat", "id": 2}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
JSON_FORMS = {
    "lines": LINES.encode(),
    "one line": json.dumps(ROWS[0]).encode(),
    "packed, with a mark": gzip.compress(("\n" + LINES).encode("utf-16")),
    "a long first line": (json.dumps({"text": "word " * 10**5}) + "\n" + LINES).encode(),
    "a list": json.dumps(ROWS, indent=1).encode(),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_is_not_taken_for_words(data, form):
    data.write("train.txt", JSON_FORMS[form])
    message = data.failure(source="data/train.txt", block=2, status=2)
    assert "data/train.txt: is JSON Lines" in message
    assert "jq -r .text" in message


@pytest.mark.parametrize("start", ['{"a": 1} is how it starts', "{ a } b", '["a"] b', '{"a" b'])
def test_a_text_may_start_with_a_bracket(data, start):
    text = f"{start}\nand goes on\n"
    data.write("train.txt", text.encode())
    assert_blocks(data.read(block=2), text, 2)


def test_a_run_that_has_begun_is_only_warned_of_json(data):
    """U+001C is white space to Python, and not to JSON: both texts have the same words."""
    keys = {"model__plugin": "lstm_lm", "block": 2}
    data.write("train.txt", ("\x1c" + LINES).encode())
    data.run(**keys)
    as_begun_by_1_0(data.host.output())
    data.write("train.txt", LINES.encode())
    assert "warning: data/train.txt: is JSON Lines" in data.run(**keys, run__duration="2ep").stderr
    assert data.host.output().summary()["steps"] == 2


def test_a_run_that_1_0_began_keeps_the_mark_in_its_first_word(data):
    """1.0 read of one mark what is read of two today."""
    keys = {"model__plugin": "lstm_lm", "block": 2}
    data.write("train.txt", ("\ufeff" * 2 + "the cat\nthe dog\n").encode())
    data.run(**keys)
    as_begun_by_1_0(data.host.output())
    data.write("train.txt", "\ufeffthe cat\nthe dog\n".encode())
    data.run(**keys, run__duration="2ep")
    assert data.host.output().summary()["steps"] == 2


def test_a_last_block_that_ends_a_shard_is_whole(data):
    text = " ".join(map(str, range(2**17)))
    data.write("a.txt", text.encode())
    assert_blocks(data.read(source="data/a.txt", block=64), text, 64)


@pytest.mark.parametrize("source", ["data/tokens.zip", "data/raw.zip", "data"])
def test_split_picks_from_a_zip_or_a_folder(data, source):
    data.write("tokens.zip", zipped("wikitext-2/wiki.{}.tokens"))
    data.write("raw.zip", zipped("wikitext-2-raw/wiki.{}.raw"))
    for split, text in TEXTS.items():
        data.write(f"{split}.txt", text.encode())
    keys = {"source": source, "block": 2, "eval__batch_size": 64}
    assert_blocks(data.read(**keys), TEXTS["train"], 2)
    assert_blocks(data.read("--split", "eval", **keys), TEXTS["valid"], 2, TEXTS["train"])
    found = data.read("--split", "eval", **keys, eval__split="test")
    assert_blocks(found, TEXTS["test"], 2, TEXTS["train"])


@pytest.mark.parametrize(("source", "first"), [("set", "set"), ("set/", "set/wiki.train.tokens")])
def test_a_bucket_that_denies_what_is_absent(data, source, first):
    with WebServer() as server:
        server.absent = 403
        keys = {"source": f"{server.endpoint}/{source}", "block": 2}
        assert f"/{first}: {server.endpoint} answers HTTP 403" in data.failure(**keys)
        server.files = {"/set/train.txt": TEXTS["train"].encode()}
        assert_blocks(data.read(**keys), TEXTS["train"], 2)


def test_unknown_words_need_a_word_to_stand_for_them(data):
    data.write("train.txt", b"a b c\n")
    data.write("valid.txt", b"a\nz b\n")
    keys = {"block": 2, "eval__source": "data"}
    assert 'data/valid.txt:2: "z" is not in' in data.failure("--split", "eval", **keys, status=2)
    assert data.read("--split", "eval", **keys, add_unknown="true")[1].tolist() == [[0, 3], [4, 1]]


def test_the_vocabulary_is_saved_and_a_resume_needs_the_same(data):
    data.write("train.txt", b"a b c d e\n")
    keys = {"model__plugin": "lstm_lm", "block": 2}
    data.run(**keys)
    with safe_open(data.host.output().path / "model.safetensors", "numpy") as model:
        assert json.loads(model.metadata()["vocabulary"]) == [*"abcde", "<eos>"]
    data.write("train.txt", b"a b c d z\n")  # the same ids, for other words
    assert "train.txt differs" in data.run(**keys, run__duration="2ep", status=2).stderr


DAMAGE = {
    "Latin-1": ("a\ngröße\n".encode("latin-1"), 1, "data/a:2: is not text in UTF-8"),
    "UTF-16": ("a b\n".encode("utf-16-le"), 1, "UTF-32 without a byte order mark"),
    "cut UTF-16": ("a b\n".encode("utf-16")[:-1], 1, "data/a: is not the UTF-16LE that its"),
    "cut character": ("a\n語".encode()[:-1], 1, "data/a:2: is not text in UTF-8"),
    "one long word": (b"a" * 70000, 1, "a word of over 65535 bytes"),
    "short": (b"a " * 34, 2, "has 35 tokens, but a `block` of 35 needs 36"),
    "other zip": (zipped("{}.csv"), 1, "holds no wiki.train.tokens"),
    "cut zip": (zipped("wiki.{}.tokens")[:130], 1, "data/a: is truncated"),
    "large": (b" ".join(b"%d" % n for n in range(30000)), 2, "more than [cache] limit"),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_is_named(data, fault):
    content, status, cause = DAMAGE[fault]
    data.write("a", content)
    assert cause in data.failure(source="data/a", cache__limit="1MiB", status=status)


def test_split_is_refused_for_one_text(data):
    data.write("a.txt", b"a b c")
    assert "is one text" in data.failure(source="data/a.txt", split="test", status=2)
