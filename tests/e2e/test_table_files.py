"""The table reader against pyarrow, csv and json. Each file is read whole, and in parts."""

import csv
import datetime
import decimal
import gzip
import io
import itertools
import json
import lzma
import math
import random
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.host import BUILD

pytestmark = pytest.mark.sanitized

ROWS = 300


class Dump:
    """One process of `table_dump`, for all the module's files."""

    def __init__(self, folder, process):
        self.path, self.process = folder / "table", process

    def ask(self, content, columns, part_bytes=1500, **request):
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        request |= {"file": str(self.path), "columns": columns, "part_bytes": part_bytes}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def rows(self, content, columns, **request):
        self.last = answer = self.ask(content, columns, **request)
        assert answer.get("error") is None
        assert sorted(answer["in_parts"], key=lambda row: row[0]) == answer["whole"]
        assert [row[0] for row in answer["whole"]] == list(range(len(answer["whole"])))
        return [[plain(cell) for cell in row[2:]] for row in answer["whole"]]

    def failure(self, content, columns):
        message = self.ask(content, columns)["error"]
        assert message.startswith(f"{self.path}: ")
        return message


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([BUILD / "test-bin" / "table_dump"], **pipes) as process:
        yield Dump(tmp_path_factory.mktemp("tables"), process)
    assert process.returncode == 0


def plain(cell):
    if isinstance(cell, dict):
        return np.reshape(cell["items"], cell["shape"]).tolist() if cell["shape"] else cell["items"]
    return bytes(cell) if isinstance(cell, list) else cell


def texts(count, letters="ab ,;\t\"'\n\\{}é語", seed=0):
    draw = random.Random(seed)
    return ["x" + "".join(draw.choices(letters, k=draw.randrange(12))) for _ in range(count)]


def with_nulls(values, kind):
    return pa.array(
        [None if i % 7 == 3 or 100 < i < 170 else v for i, v in enumerate(values)], kind
    )


def every_type():
    draw = np.random.default_rng(0)
    columns = {"bool": with_nulls((draw.random(ROWS) < 0.3).tolist(), pa.bool_())}
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"):
        limits = np.iinfo(name)
        numbers = draw.integers(limits.min, limits.max, ROWS, name, endpoint=True)
        columns[name] = with_nulls(numbers.tolist(), pa.type_for_alias(name))
    for name in ("float16", "float32", "float64"):
        reals = (draw.normal(size=ROWS) * 10.0 ** draw.integers(-6, 4, ROWS)).astype(name)
        columns[name] = pa.array(reals, mask=np.arange(ROWS) % 5 == 0)
    words = texts(ROWS)
    quarters = [decimal.Decimal(int(n)) / 4 for n in draw.integers(-9999, 9999, ROWS)]
    images = [
        {"bytes": draw.bytes(i % 9) if i % 4 else None, "path": f"{i}.png"} for i in range(ROWS)
    ]
    columns |= {
        "count": pa.array(range(ROWS), pa.uint64()),
        "text": with_nulls(words, pa.string()),
        "sorted": pa.array(sorted(words), pa.large_string()),
        "category": pa.array([word[:2] for word in words]).dictionary_encode(),
        "bytes": with_nulls([draw.bytes(i % 20) for i in range(ROWS)], pa.binary()),
        "fixed": with_nulls([draw.bytes(3) for _ in range(ROWS)], pa.binary(3)),
        "decimal": with_nulls(quarters, pa.decimal128(9, 2)),
        "nothing": pa.nulls(ROWS),
        "ids": with_nulls([list(range(i % 11)) for i in range(ROWS)], pa.list_(pa.int32())),
        "vector": pa.array(draw.normal(size=(ROWS, 3)).tolist(), pa.list_(pa.float32(), 3)),
        "cube": with_nulls([draw.random((i % 3 + 1, 2, 3)).tolist() for i in range(ROWS)], None),
        "tags": with_nulls([words[i : i + i % 3] for i in range(ROWS)], pa.large_list(pa.string())),
        "image": with_nulls(images, pa.struct({"bytes": pa.binary(), "path": pa.string()})),
    }
    table = pa.table(columns)
    required = pa.field("count", pa.uint64(), nullable=False)
    return table.cast(table.schema.set(table.schema.get_field_index("count"), required))


TABLE = every_type()


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def assert_as_pyarrow(dump, **options):
    small = {"row_group_size": 200, "data_page_size": 100, "write_batch_size": 30}
    content = parquet(TABLE, **small | options)
    expected = pq.read_table(io.BytesIO(content)).to_pylist()
    for row in expected:
        image = row["image"]
        row["image"] = image and (image["path"] if image["bytes"] is None else image["bytes"])
    found = dump.rows(content, TABLE.column_names, part_bytes=20_000)
    assert [dict(zip(TABLE.column_names, row, strict=True)) for row in found] == expected
    assert dump.last["parts"] > 3


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
def test_parquet_in_each_compression_and_page_version(dump, codec, version):
    assert_as_pyarrow(dump, compression=codec, data_page_version=version)


def encoded(**kinds):
    names = {name: kind for kind, columns in kinds.items() for name in columns.split()}
    return {"use_dictionary": False, "column_encoding": names}


WRITINGS = {
    "plain": {"use_dictionary": False},
    "full dictionaries": {"dictionary_pagesize_limit": 200},
    "index and checksums": {"write_page_index": True, "write_page_checksum": True},
    "old": {"version": "1.0", "use_compliant_nested_type": False, "store_schema": False},
    "integer decimals": {"store_decimal_as_integer": True},
    "content-defined": {
        "use_content_defined_chunking": {"min_chunk_size": 256, "max_chunk_size": 2048}
    },
    "small groups": {"row_group_size": 7},
    "one page": {"row_group_size": ROWS, "data_page_size": 1 << 20, "write_batch_size": 1024},
    "deltas": encoded(
        DELTA_BINARY_PACKED="int8 uint16 int32 uint32 int64 count ids.list.element",
        DELTA_LENGTH_BYTE_ARRAY="text image.bytes",
        DELTA_BYTE_ARRAY="sorted bytes fixed decimal",
        RLE="bool",
    )
    | {"data_page_size": 1500},
    "split": encoded(BYTE_STREAM_SPLIT="int32 int64 float16 float32 float64 fixed"),
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("writing", WRITINGS)
def test_parquet_in_each_encoding(dump, writing, version):
    assert_as_pyarrow(dump, data_page_version=version, **WRITINGS[writing])


def test_parquet_members_of_structs_and_extreme_numbers(dump):
    table = pa.table(
        {
            "meta": [{"score": math.inf, "boxes": [{"x": 1}, {"x": 2}]}, None],
            "huge": pa.array([2**64 - 1, 5], pa.uint64()),
        }
    )
    found = dump.rows(parquet(table), ["meta.score", "Meta.boxes.x", "huge"])
    assert found == [["inf", [1, 2], 2.0**64], [None, None, 5]]
    assert dump.rows(parquet(table[:0]), ["huge"]) == []


def test_a_part_of_a_row_group_fetches_little_of_it(dump):
    draw = np.random.default_rng(0)
    table = pa.table({"a": range(4000), "b": [draw.bytes(400).hex() for _ in range(4000)]})
    content = parquet(table, data_page_size=1 << 14, write_batch_size=8, use_dictionary=False,
                      write_page_index=True)  # fmt: skip
    assert dump.ask(content, ["b"], part_bytes=1 << 16)["last_part_bytes"] < len(content) / 10
    assert dump.ask(content, ["a"], part_bytes=1 << 30)["last_part_bytes"] < len(content) / 10


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([datetime.date(2020, 1, 2)], "dates or times"),
        ([datetime.datetime(2020, 1, 2)], "dates or times"),
        ([[b"a"]], "lists of files or bytes"),
        ([[["a"]]], "lists of lists of texts"),
        ([[[1]], [[1, 2], [3]]], 'row 1: the column "a" holds lists that differ in length'),
        ([[1, None]], "a null"),
        ([{"b": 1}], 'has no column "a"; its columns are "a.b", "z"'),
    ],
)
def test_parquet_columns_that_are_refused(dump, values, words):
    content = parquet(pa.table({"a": values, "z": range(len(values))}))
    assert words in dump.failure(content, ["a"])
    assert len(dump.rows(content, ["z"])) == len(values)


def test_damaged_parquet(dump):
    content = parquet(TABLE[:40].select(["text", "ids"]), write_page_checksum=True)
    assert "truncated" in dump.failure(content[:-1], ["text"])
    assert "encrypted" in dump.failure(content[:-1] + b"E", ["text"])
    assert "checksum" in dump.failure(content[:60] + b"?" + content[61:], ["text"])
    for codec, name in ((6, "LZO"), (10, "Hadoop's LZ4")):
        other = content.replace(b"\x04text\x15\x02", b"\x04text\x15%c" % codec)
        assert f"compressed with {name}" in dump.failure(other, ["text"])
    content = parquet(TABLE[:9].select(["text", "ids"]), compression="none", store_schema=False)
    for at in range(len(content)):
        answer = dump.ask(content[:at] + b"\xff" + content[at + 1 :], ["text", "ids"])
        assert answer.get("error") or len(answer["whole"]) == 9


RECORDS = [
    [text, str(row), other] for row, (text, other) in enumerate(itertools.pairwise(texts(ROWS)))
]


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_csv_as_python_reads_it(dump, delimiter):
    for quoting, ending in (
        (csv.QUOTE_MINIMAL, "\r\n"),
        (csv.QUOTE_ALL, "\n"),
        (csv.QUOTE_ALL, "\r"),
    ):
        dialect = {"delimiter": delimiter, "quoting": quoting, "lineterminator": ending}
        text = delimited([["c", "b", "a"], *RECORDS], **dialect)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        rows, ends = zip(*[(row[::-1], reader.line_num) for row in reader], strict=True)
        assert dump.rows(text, ["a", "b", "c"]) == list(rows[1:])
        assert [row[1] for row in dump.last["whole"]] == [end + 1 for end in ends[:-1]]
        assert dump.last["parts"] > 3


CLEAN = delimited([["file name", "label", "note"], *RECORDS])
SAVED = {
    "mark": "\ufeff" + CLEAN,
    "utf-16": delimited([["file name", "label", "note"], *RECORDS], delimiter="\t").encode(
        "utf-16"
    ),
    "title": 'sep=,\r\n"Survey, 2024",,\r\n\r\nby; us\r\n' + CLEAN,
    "empty rows": CLEAN.replace("\r\n", "\r\n\r\n,,\r\n \r\n"),
    "empty columns": delimited(
        [["", *row, "", ""] for row in [["file name", "label", "note"], *RECORDS]]
    ),
    "header": CLEAN.replace("file name,label", "File_Name ,LABEL", 1),
    "joined": delimited([["file name", "label", "note"], *RECORDS[:9]])
    + delimited([["file name", "label", "note"], *RECORDS[9:]]),
    "no last ending": CLEAN.removesuffix("\r\n"),
    "gzip": gzip.compress(CLEAN.encode("utf-8-sig")),
    "xz": lzma.compress(CLEAN.encode(), preset=0),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_it_is_saved(dump, form):
    assert dump.rows(SAVED[form], ["file name", "label", "note"]) == RECORDS


def test_csv_as_it_is_typed(dump):
    assert dump.rows('a, b\n1, "x, y"\n', ["a", "b"]) == [["1", "x, y"]]
    assert dump.rows('a,b\n 1 ,a 5" disk\n', ["a", "b"]) == [[" 1 ", 'a 5" disk']]
    assert dump.rows("PARENT\n1,5\nx;y\n", ["parent"]) == [["1,5"], ["x;y"]]
    assert dump.rows("a,b,c\n1,2\n", ["x;b;c"]) == [["2"]]
    assert dump.rows('a\tb\n"No," I said\t1\n', ["a"], quotes=False) == [['"No," I said']]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b\n1,2\n1,5,2\n", "line 3: has 3 cells, but the header has 2"),
        ("a,b\n1,2\n\nSource: us\n", "line 4: has 1 cell"),
        ('a,b\n"1" x,2\n3,"4"\n', "line 2: a cell in quotes goes on"),
        ('a,b\n1,"2\n3,4\n', "line 2: a quote is opened and never closed"),
        ("a,b\né,2\n".encode("cp1252"), 'line 2: the column "a" is not UTF-8'),
        ("a,b\n1,2\n".encode("utf-16-le"), "without a byte order mark"),
        ("a,b,a\n1,2,3\n", 'several columns named "a"'),
        ("Title\nx;b;z\n1;2;3\n", 'has no column "a"; its columns are "x", "b", "z"'),
        (b"PK\3\4....", "save the sheet as CSV"),
        ("id,a,b\nx,1,2\nTOTAL,1,2\n,,\n", "line 3: looks like a total"),
        ("", "is empty"),
        ('{"a": 1, "b": 2}\n{"a": "x, "b": 2}\n{}', "line 2: a text in it has no closing quote"),
        ('{"a": 1, "b": 2}\n\n{"a": 1', "line 3: its object has no closing brace"),
        ('{"a": 1, "b": 2}\n3\n', "line 2: is not a JSON object"),
        ("{'a': 1, 'b': 2}\n", "line 1: is not JSON"),
        ('{"a": 01, "b": 2}\n', 'the column "a" is not JSON'),
        ('{"a": [[1], [1, 2]], "b": 2}\n', "lists of one length"),
        ('{"a": {"x": 1}, "b": 2}\n', "holds an object"),
    ],
)
def test_text_that_is_refused(dump, content, words):
    assert words in dump.failure(content, ["a", "b"])


@pytest.mark.parametrize("form", ["lines", "utf-8", "list", "utf-16"])
def test_json_as_python_writes_it(dump, form):
    values = [None, True, -3, 2**62, 0.1, 1e-300, "\0😀", [], [[1, 2.5]], ["a", "é"]]
    objects = [
        {"other": {"tëxt": [math.nan]}, "tëxt": text, "value": values[row % len(values)]}
        for row, text in enumerate(texts(ROWS))
    ]
    del objects[0]["value"]
    objects[10]["value"] = math.nan
    lines = "".join(json.dumps(row, ensure_ascii=form == "lines") + "\r\n" for row in objects)
    content = {"list": json.dumps(objects, indent=1), "utf-16": lines.encode("utf-16")}
    expected = [
        [row["tëxt"], values[at % len(values)], row["tëxt"]] for at, row in enumerate(objects)
    ]
    assert dump.rows(content.get(form, lines), ["tëxt", "VALUE", "tëxt"]) == expected
    assert dump.last["parts"] > 3
