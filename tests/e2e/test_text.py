"""The `text` data set, against `tokenizers` on whole documents."""

import csv
import gzip
import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors import safe_open
from support.formats import Reader
from support.real_data import real_data
from support.token_runs import RUN, assert_blocks, bytes_asked
from support.tokenizer_forms import END, FORMS, REAL, mixed_text, tokenizer_file
from support.web_server import WebServer

ENDS = {"bert-base-uncased": "[SEP]", "cased_bert": "[SEP]", "roberta": "</s>"}
PROMPTS = [
    ("Two and two?", " Four."),
    ("", "unasked"),
    ("Say nothing", ""),
    ('A "long", long\nquestion', " and its answer, which goes on"),
]


class Texts(Reader):
    def __init__(self, host):
        super().__init__(host, "text")
        self.use("llama3")

    def use(self, form):
        path, self.tokenizer = tokenizer_file(form, self.host.folder)
        self.end = self.tokenizer.token_to_id(ENDS.get(form, END))
        self.settings = {"train.tokenizer": path, "train.block": 8, "run.batch_size": 20000}

    def ids(self, *documents):
        return [id for text in documents for id in [*self.tokenizer.encode(text).ids, self.end]]


@pytest.fixture
def data(host):
    return Texts(host)


def as_python_reads(text):
    return io.StringIO(text, newline=None).read()


def table_file(kind, **columns):
    table = pa.table(columns)
    if kind == "parquet":
        pq.write_table(table, file := io.BytesIO(), row_group_size=7)
        return file.getvalue()
    rows = [row | {"number": 1} for row in table.to_pylist()]
    if kind == "csv":
        csv.writer(file := io.StringIO()).writerows([rows[0], *map(dict.values, rows)])
        return file.getvalue().encode()
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    return gzip.compress(lines) if kind.endswith("gz") else lines


@pytest.mark.parametrize("form", REAL)
def test_wikitext_2_gives_the_ids_of_the_whole_file(data, form):
    data.use(form)
    path = real_data("wikitext-2") / "valid.txt"
    assert_blocks(data.read(source=path, block=128), data.ids(path.read_text("utf-8")), 128)


@pytest.mark.parametrize("form", FORMS)
def test_mixed_scripts_give_them_however_the_file_is_cut(data, form):
    """With so small a shard, the text is cut at nearly every place that the tokenizer allows."""
    data.use(form)
    text = mixed_text(1, 4000)
    data.write("a.txt", text.encode())
    assert_blocks(data.read(shard_tokens=8, block=64), data.ids(as_python_reads(text)), 64)


def test_a_large_file_is_counted_in_stretches_that_meet(data):
    """Mostly spaces, which BERT drops. The second stretch's first byte is within a word."""
    data.use("cased_bert")
    stretch = (8 << 20) - (256 << 10)
    words = as_python_reads(mixed_text(2, 300))
    text = (words.encode().ljust(stretch // 8) * 8)[:-3] + b"hellohello " + words.encode()
    data.write("a.txt", text)
    assert_blocks(data.read(), data.ids(" ".join([words] * 8 + ["hellohello", words])), 8)


@pytest.mark.sanitized
def test_files_are_joined_and_their_saved_form_changes_nothing(data):
    texts = [
        as_python_reads(mixed_text(seed, parts)) for seed, parts in enumerate([300, 0, 2, 200])
    ]
    forms = [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.replace("\n", "\r").encode("utf-8-sig")),
    ]
    orders = []
    for form in forms:
        for number, text in enumerate(texts):
            data.write(f"{number}.txt", form(text))
        data.write("README.md", b"no data")
        assert_blocks(data.read(shard_tokens=40), data.ids(*texts), 8)
        orders.append(data.keys(shard_tokens=40, shuffle=True, shuffle_window=10))
    assert all(order == orders[0] != sorted(order, key=int) for order in orders)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "jsonl.gz", "parquet"])
def test_a_tables_rows_are_documents(data, kind):
    texts = [as_python_reads(mixed_text(seed, seed % 23)) for seed in range(90)]
    stored = [text or None for text in texts]
    data.write(f"a.{kind}", table_file(kind, text=stored[:60]))
    data.write(f"b.{kind}", table_file(kind, text=stored[60:]))
    assert_blocks(data.read(shard_tokens=100), data.ids(*texts), 8)


def test_the_format_goes_by_content_unless_it_is_set(data):
    lines = table_file("jsonl", text=["one and two", "three"] * 9)
    data.write("a.txt", lines)
    assert_blocks(data.read(), data.ids(*["one and two", "three"] * 9), 8)
    found = data.read(format="plain", end_token="none")
    assert_blocks(found, data.ids(lines.decode())[:-1], 8)


@pytest.mark.sanitized
@pytest.mark.parametrize(("kind", "block"), [("csv", 1024), ("parquet", 14)])
def test_only_the_target_and_the_end_token_are_scored(data, kind, block):
    prompts, answers = zip(*PROMPTS * 9, strict=True)
    data.write(f"a.{kind}", table_file(kind, prompt=prompts, answer=answers))
    keys = {"input": "prompt", "target": "answer", "block": block, "shard_tokens": 100}
    found = data.read(end_token="<s>", **keys)
    rows = []
    for prompt, answer in PROMPTS * 9:
        asked = data.tokenizer.encode(prompt).ids
        scored = [*data.tokenizer.encode(answer, add_special_tokens=False).ids, 1]
        rows.append(((asked + scored)[:-1], ([-100] * len(asked) + scored)[1:]))
    length = min(block, max(len(inputs) for inputs, _ in rows))
    assert found[0] == [str(row) for row in range(len(rows))]
    assert found[1].tolist() == [(inputs + [data.end] * length)[:length] for inputs, _ in rows]
    assert found[2].tolist() == [(targets + [-100] * length)[:length] for _, targets in rows]
    cut = sum(len(inputs) > block for inputs, _ in rows)
    unscored = sum(set(targets[:block]) == {-100} for _, targets in rows)
    warning = f"{cut} of 36 rows are longer than a `block` of 14 tokens, and lose their end; "
    warning += f"{unscored} rows have nothing to score"
    assert (warning in data.run("data", **keys).stderr) == (block == 14) == (unscored > 0)


@pytest.mark.parametrize(
    ("name", "content", "keys", "status", "words"),
    [
        ("a.txt", b"word " * 900 + b"caf\xe9 ", {}, 1, "a.txt: byte 4,503: is not text in UTF-8"),
        ("a.txt", "word".encode("utf-16-le"), {}, 1, "byte 1: has zero bytes"),
        ("a.txt", b"a", {}, 2, "has 3 tokens, but a `block` of 8 needs 9"),
        ("a.txt", b"a" * (5 << 20), {}, 1, "ends no word before a space or punctuation"),
        ("a.txt", b'{"a": 1}\n', {}, 2, "if it is plain text, set `format = plain`"),
        ("a.txt", b"a", {"end_token": "<eot>"}, 2, 'has no token "<eot>" for `end_token`'),
        ("a.txt", b"a", {"tokenizer": "data"}, 1, "a tokenizer is a tokenizer.json or its folder"),
        ("a.jsonl", b'{"text": ["a"]}\n', {}, 2, 'line 1: the column "text" holds a list'),
        ("a.csv", b"text,b\n" + b"q " * 9 + b",a\n", {"target": "b"}, 2, "no row has a token of"),
    ],
    ids=range(9),
)
def test_bad_input_is_explained(data, name, content, keys, status, words):
    data.write(name, content)
    assert words in data.failure(status=status, **keys)


def training(data, source):
    data.config = data.host.write("run.ini", RUN)
    data.settings = {"train.plugin": "text", "train.source": source}
    data.settings["train.tokenizer"] = data.host.folder


def some_words(count, seed=0):
    return " ".join(random.Random(seed).choices(["the", "of", "hello", "it's", "\n"], k=count))


def test_a_text_larger_than_the_cache_resumes_exactly_and_is_counted_once(data):
    text = some_words(400_000).encode()
    with WebServer() as server:
        server.write(f"{server.url}/a.txt", text)
        training(data, f"{server.url}/a.txt")
        data.settings |= {"cache.limit": "1MiB", "train.shard_tokens": 4096}
        data.run(run__name="whole")
        bytes_asked(server, "a.txt")
        data.run(run__stop_after="3ba", status=75)
        assert len(text) < bytes_asked(server, "a.txt") < 1.5 * len(text)
        data.run()
        assert bytes_asked(server, "a.txt") < len(text) / 2
        data.run("-n", "2", run__name="two")
        assert len(text) < bytes_asked(server, "a.txt") < 1.8 * len(text)
    assert data.host.output().model_bytes() == data.host.output("whole").model_bytes()
    with safe_open(data.host.output().path / "model.safetensors", "numpy") as weights:
        assert weights.metadata()["vocabulary_size"] == str(data.tokenizer.get_vocab_size())
        assert "vocabulary" not in weights.metadata()


def test_a_resume_takes_a_copy_but_no_other_text_or_tokenizer(data):
    text = some_words(3000)
    path = data.write("a.txt", text.encode())
    training(data, "data")
    data.run(run__stop_after="3ba", status=75)
    path.write_text(text.replace("the of", "of the", 1))
    assert "the data of [train] has changed" in data.run(status=2).stderr
    path.write_text(text, encoding="utf-16")
    tokenizer = data.host.folder / "tokenizer.json"
    stored = json.loads(before := tokenizer.read_text())
    tokenizer.write_text(json.dumps(stored | {"normalizer": {"type": "NFC"}}))
    assert "the data of [train] has changed" in data.run(status=2).stderr
    tokenizer.write_text(before)
    data.run()


def test_padding_changes_no_score(data):
    """A long row in another file makes the short ones' padding longer."""
    for name, rows in (("short", PROMPTS[:3]), ("long", PROMPTS[3:]), ("all", PROMPTS)):
        data.write(
            f"{name}.csv", table_file("csv", text=[a for a, _ in rows], b=[b for _, b in rows])
        )
    data.write("train.csv", table_file("csv", text=["hello"] * 8, b=[" the"] * 8))
    training(data, "data/train.csv")
    data.settings |= {"train.target": "b", "train.block": 64, "optimizer.lr": 1}
    data.run()
    sums = {}
    for name in ("short", "long", "all"):
        source = f"data/{name}.csv"
        scored = np.sum(data.read("--split", "eval", eval__source=source)[2] != -100)
        sums[name] = json.loads(data.run("eval", eval__source=source).stdout)["eval/loss"] * scored
    assert sums["all"] == pytest.approx(sums["short"] + sums["long"], rel=1e-6)


def test_evaluation_data_among_the_training_files_is_refused(data):
    for name in "abc":
        data.write(f"{name}.txt", some_words(99, name).encode())
    training(data, "data")
    assert "b.txt" in data.run(eval__source="data/b.txt", status=2).stderr
