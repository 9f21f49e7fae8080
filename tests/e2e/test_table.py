"""The data set `table`, against pandas, scikit-learn and transformers."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.preprocessing import LabelEncoder, MultiLabelBinarizer
from support.fields import Fields
from support.formats import PIXELS, assert_samples, image_file
from support.web_server import WebServer

SANITIZED = pytest.mark.sanitized
DRAW = np.random.default_rng(0)
NAMES = ["wasp", "ant", "Ému", "bee", "ant", "wasp"]
CLASSES = LabelEncoder().fit_transform(NAMES)
FRAME = pd.DataFrame(
    {
        "x": [1234.5, -0.25, 1e-5, 1234567.125, 3.0, 0.125],
        "n": [1000, -2, 3, 40000, 0, 1],
        "flag": [True, False] * 3,
        "label": NAMES,
    }
)
FEATURES = FRAME[["x", "n", "flag"]].to_numpy(np.float32)
FILES = [image_file(pixels) for pixels in PIXELS[:6]]


class Table(Fields):
    def __init__(self, host):
        super().__init__(host, "table", "classification")

    def save(self, content, name="a.csv"):
        return self.write(name, content.encode() if isinstance(content, str) else content)

    def save_parquet(self, columns, name="a.parquet", features=None, **options):
        notes = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
        pq.write_table(pa.table(columns, metadata=notes), self.folder / name, **options)

    def class_names(self, *arguments, **keys):
        self.run("pack", "names", *arguments, **keys)
        return self.index("names").get("class_names")


@pytest.fixture
def data(host):
    return Table(host)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def inputs_of(batch):
    return [batch[name] for name in sorted(batch) if name != "targets"]


def spreadsheet(delimiter, marks):
    """FRAME as a sheet shows it; `marks` stand for the thousands' comma and the decimal point."""
    local = str.maketrans(",.", marks)
    rows = [
        [f"{x:,}".translate(local), f"{n:,}".translate(local), str(flag).upper(), f" {label} "]
        for x, n, flag, label in FRAME.itertuples(index=False)
    ]
    file = io.StringIO()
    head = [["Insects, 2024", "", "", ""], [""] * 4, ["X", "N ", "Flag", "Label"]]
    csv.writer(file, delimiter=delimiter).writerows([*head, *rows[:3], [""] * 4, *rows[3:], []])
    return file.getvalue()


@SANITIZED
@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(),
        FRAME.to_json(orient="records", lines=True),
        FRAME.to_parquet(),
        spreadsheet(",", ",.").encode("utf-8-sig"),
        spreadsheet(",", ".,"),
        spreadsheet(";", ".,"),
        spreadsheet("\t", "\u202f,").encode("utf-16"),
    ],
    ids=["csv", "json", "parquet", "english", "quoted commas", "german", "french utf-16"],
)
def test_numbers_and_names_in_each_form(data, content):
    data.save(content, "table")
    keys, inputs, targets = data.read(source="data/table", input="x, n, flag")
    assert keys == [f"table/{row}" for row in range(6)]
    assert_same(inputs, FEATURES)
    assert_same(targets, CLASSES)


@SANITIZED
def test_an_ambiguous_number_needs_the_option(data):
    data.save("x;label\n7;0\n1.234;1\n50%;1\n($3);0\n-4 €;0\n")
    assert "line 3: 1.234 may be a fraction or may count thousands" in data.failure(
        input="x", status=2
    )
    assert data.batch(input="x", decimal="comma")["inputs"].tolist() == [
        [7],
        [1234],
        [0.5],
        [-3],
        [-4],
    ]
    assert data.batch(input="x", decimal="point")["inputs"][1] == np.float32(1.234)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("1.5;a\n2,5;b", "line 2 has a decimal point (1.5), but line 3 a decimal comma (2,5)"),
        ("1;a\n12 kg;b", 'line 3: the column "x" holds "12 kg", which is not a number'),
        ("1;a\n1e40;b", "fp32"),
        ("1;a\nN/A;b", 'line 3: the column "x" has no value'),
        ("1;a\n2;", 'line 3: the column "label" has no value'),
        ("1;0\n2;1\n3;Total", 'line 4: the label "Total" is a name, but others are numbers'),
        ("1;0,5", "set [task] plugin = regression"),
        ("1;1\n2;-1", "`class_names = -1, 1`"),
        ("", "has no rows"),
    ],
)
def test_bad_rows(data, rows, words):
    data.save(f"x;label\n{rows}\n")
    result = data.run("data", input="x", status=None)
    assert result.returncode in (1, 2)
    assert words in result.stderr


@SANITIZED
def test_a_label_of_very_many_digits_is_a_name(data):
    labels = ["9" * 35 + "1", "1" * 32, "9" * 35 + "0", "1" * 32]
    data.save(pd.DataFrame({"x": range(4), "label": labels}).to_csv(index=False))
    assert_same(data.batch(input="x")["targets"], LabelEncoder().fit_transform(labels))
    assert data.class_names(input="x") == sorted(set(labels))


def test_labels_that_may_be_misspelt_get_a_warning(data):
    data.save("x,label\n1,cat\n2,Cat.\n")
    assert '"Cat." and "cat" count as two classes' in data.run("data", input="x").stderr


@SANITIZED
def test_rows_without_a_value_are_left_out_on_request(data):
    frame = pd.DataFrame({"x": [1, None, 3, 4, 5], "label": [2, 0, None, -1, 0]})
    data.save(frame.to_csv())
    result = data.run("data", "--keys", input="x", drop_missing="true")
    assert result.stdout.split() == ["a.csv/0", "a.csv/4"]
    assert "leaving out 3 of 5 rows" in result.stderr
    options = {"input": "x", "drop_missing": "true", "class_names": "2, -1, 0"}
    assert data.batch(**options)["targets"].tolist() == [0, 1, 2]


@SANITIZED
def test_eval_takes_its_own_split_and_the_numbering_of_train(data):
    data.save(FRAME.to_csv(), "train.csv")
    data.save(FRAME[2:4].to_json(orient="records"), "validation.json")
    data.save("{}", "dataset_info.json")
    data.settings |= {"train.input": "x", "eval.batch_size": 8}
    assert data.class_names() == sorted(set(NAMES))
    assert_same(data.batch("--split", "eval")["targets"], CLASSES[2:4])
    data.save('{"x": 1, "label": "moth"}', "validation.json")
    assert 'line 1: the column "label" holds "moth"' in data.failure("--split", "eval")


@SANITIZED
def test_images_and_class_names_as_hugging_face_stores_them(data):
    def save(name, names, labels):
        images = [{"bytes": file, "path": None} for file in FILES[:5]]
        images.append({"bytes": None, "path": "last.png"})
        features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
        data.save_parquet({"image": images, "label": labels}, name, features, row_group_size=4)

    data.save(FILES[5], "last.png")
    save("train-00000-of-00001.parquet", ["z", "y", "x"], [0, -1, 1, 1, 0, 2])
    save("validation-00000-of-00001.parquet", ["x", "z"], [0, 1, 0, 0, 0, 1])
    save("test-00000-of-00001.parquet", ["z", "y", "x"], [-1] * 6)
    rows = [0, 2, 3, 4, 5]
    keys = [f"train-00000-of-00001.parquet/{row}" for row in rows]
    assert_samples(data.read(), keys, PIXELS[rows], [0, 1, 1, 0, 2])
    assert data.class_names() == ["z", "y", "x"]
    assert data.batch("--split", "eval", eval__batch_size=8)["targets"].tolist() == [
        2,
        0,
        2,
        2,
        2,
        0,
    ]
    assert "all its rows have the label -1" in data.failure(split="test", status=2)


def save_photos(data):
    paths = [f"photos/{row} #é.PNG" for row in range(6)]
    for path, file in zip(paths, FILES, strict=True):
        data.save(file, path)
    spelt = ["./" + paths[0], paths[1].replace("/", "\\"), *paths[2:]]
    data.save(FRAME.assign(File=spelt, mask=paths).to_csv())
    return paths


@SANITIZED
def test_paths_of_images(data):
    paths = save_photos(data)
    assert_samples(data.read(), [f"a.csv/{row}" for row in range(6)], PIXELS[:6], CLASSES)
    assert_same(inputs_of(data.batch(input="file, x, n"))[1], FEATURES[:, :2])
    (data.folder / paths[4]).unlink()
    assert f'line 6: the column "File" names data/{paths[4]}' in data.failure()
    data.save("file,label\n5 #é.PNG,1\n")
    assert_samples(data.read(image_folder="data/photos"), ["a.csv/0"], PIXELS[5:6], [1])
    save_photos(data)
    data.assert_pack_keeps(input="file, x, n")


def test_a_path_stays_within_the_folder_of_a_remote_table(data):
    with WebServer() as server:
        server.write(f"{server.url}/a #?.png", FILES[0])
        source = f"{server.url}/a.csv"
        server.write(source, b"file,label\na #?.png,0\n")
        assert_samples(data.read(source=source), ["a.csv/0"], PIXELS[:1], [0])
        for path in (f"{server.url}/b.png", "../b.png", str(data.save(FILES[0], "b.png"))):
            server.write(source, f"file,label\n{path},0\n".encode())
            assert "is no path within the table's folder" in data.failure(source=source)
        assert not any("b.png" in request.path for request in server.requests)


def test_a_model_of_photos_trains_and_predicts(data):
    paths = save_photos(data)
    data.run(run__duration="40ep", optimizer__plugin="adam", optimizer__lr=0.01)
    lines = data.run("predict", *(f"data/{path}" for path in paths)).stdout.splitlines()
    assert [json.loads(line)["top"][0]["name"] for line in lines] == NAMES
    result = data.host.run("selftest", "table", "data")
    assert "FAIL" not in result.stdout


@SANITIZED
def test_regression_with_globs_lists_and_a_shape(data):
    pixels, points = DRAW.random((4, 6)), DRAW.normal(size=(4, 2))
    frame = pd.DataFrame(np.c_[pixels, points], columns=[*(f"p{i}" for i in range(6)), "px", "py"])
    data.save(frame.to_csv(index=False))
    data.settings |= {"task.plugin": "regression", "train.target": "py, px"}
    batch = data.batch(input="P*", shape="2, 3, 1")
    assert_same(batch["inputs"], pixels.astype(np.float32).reshape(4, 1, 2, 3))
    assert_same(batch["targets"], points[:, ::-1].astype(np.float32))
    assert "name the same column" in data.failure(input="px", status=2)
    data.save(
        pd.DataFrame({"v": [[1, 2], [3, 0.5]], "ids": [[1, 2], [3, 4]], "y": [1, 2]}).to_csv()
    )
    assert_same(data.batch(input="v", target="y")["inputs"], np.float32([[1, 2], [3, 0.5]]))
    batch = data.batch(input="ids", target="y", task__plugin="model_loss")
    assert_same(batch["inputs"], np.int64([[1, 2], [3, 4]]))
    assert_same(batch["targets"], np.int64([1, 2]))


TAGS = [["dog", "cat"], [], ["red fox"], ["cat", "dog", "red fox"]]
MARKS = MultiLabelBinarizer().fit_transform(TAGS)


@SANITIZED
@pytest.mark.parametrize("form", ["list", "python", "text", "columns", "marks", "numbers"])
def test_several_labels(data, form):
    data.settings |= {"task.plugin": "multilabel", "train.input": "x"}
    frame, names = pd.DataFrame({"x": range(4)}), ["cat", "dog", "red fox"]
    if form == "list":
        data.save_parquet({"x": range(4), "labels": TAGS})
    elif form == "numbers":
        features = {"labels": {"feature": {"names": names}, "_type": "List"}}
        numbers = [np.flatnonzero(row).tolist() for row in MARKS]
        data.save_parquet({"x": range(4), "labels": numbers}, features=features)
    elif form == "columns":
        data.save(frame.join(pd.DataFrame(MARKS, columns=names)).to_csv())
        data.settings["train.target"] = ", ".join(names)
    else:
        cells = {"python": TAGS, "text": [", ".join(row) for row in TAGS], "marks": MARKS.tolist()}
        data.save(frame.assign(labels=cells[form]).to_csv())
    assert_same(data.batch()["targets"], MARKS.astype(np.float32))
    assert data.class_names() == (None if form == "marks" else names)


def test_predict_reads_a_glob_in_any_order_and_no_target(data):
    data.save("id,p10,p2,y\na,0,1,one\nb,1,0,two\n")
    data.settings |= {"train.input": "*", "train.ignore": "ID", "train.target": "y"}
    data.settings |= {"train.drop_missing": "true", "run.duration": "40ep", "optimizer.lr": 0.5}
    assert data.batch()["inputs"].tolist() == [[1, 0], [0, 1]]
    data.run()
    new = data.host.write("new.csv", "p2,y,label,p10\n,,,1\n0,?,,1\n1,,-1,0\n")
    lines = map(json.loads, data.run("predict", new, ignore="id, label").stdout.splitlines())
    assert [(line["row"], line["top"][0]["name"]) for line in lines] == [(2, "two"), (3, "one")]
    alone = ["--checkpoint", "runs/run", "--set", "train.ignore=id, label", "--format", "csv"]
    rows = pd.read_csv(io.StringIO(data.host.run("predict", new, *alone).stdout))
    assert rows[["row", "top_1_name"]].to_numpy().tolist() == [[2, "two"], [3, "one"]]


@SANITIZED
def test_masks(data):
    masks = DRAW.integers(0, 3, (6, 6, 5), dtype=np.uint8)
    for row, mask in enumerate(masks):
        data.save(image_file(mask), f"{row}.png")
    columns = {
        "image": FILES,
        "mask": [image_file(mask) for mask in masks],
        "array": masks.tolist(),
    }
    data.save_parquet(columns | {"named": [f"{row}.png" for row in range(6)]})
    for keys in ({}, {"target": "array"}, {"target": "named"}):
        batch = data.batch(task__plugin="segmentation", **keys)
        assert_same(batch["targets"], masks.astype(np.int64))


@pytest.mark.parametrize("pair", [False, True])
def test_text_as_transformers_tokenizes_it(data, pair):
    from tokenizers import BertWordPieceTokenizer
    from transformers import PreTrainedTokenizerFast

    words = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "a", "b", "##b", ",", '"', "7"]
    made = BertWordPieceTokenizer({word: index for index, word in enumerate(words)})
    made.save(str(data.host.folder / "made.json"))
    peer = PreTrainedTokenizerFast(
        tokenizer_file=str(data.host.folder / "made.json"), pad_token="[PAD]"
    )
    peer.save_pretrained(data.host.folder / "words")
    texts = [["7", 'a, "Abb"\nc', "", "b " * 9], ["a b", "", "a " * 12, "ab " * 3]][: 1 + pair]
    frame = pd.DataFrame(
        dict(zip(["text", "other"], texts, strict=False)) | {"label": [0, 1, 1, 0]}
    )
    data.save(frame[:2].to_csv(), "a.csv")
    data.save(frame[2:].to_parquet(), "b.parquet")
    keys = {"tokenizer": "words/tokenizer.json"} | ({"input": "text, other"} if pair else {})
    for block in (8, 64):
        expected = peer(
            *texts, truncation=True, max_length=block, padding=True, return_token_type_ids=True
        )
        inputs = inputs_of(data.batch(block=block, **keys))
        names = ["input_ids", "token_type_ids"][: 1 + pair]
        assert [ids.tolist() for ids in inputs] == [expected[name] for name in names]
    assert "text needs a `tokenizer`" in data.failure(input="text")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_larger_than_the_cache_streams_and_resumes_exactly(data, form):
    rows = 160_000
    frame = pd.DataFrame({"x": np.arange(rows) / rows, "label": DRAW.choice(NAMES, rows)})
    frame["unused"] = "." * 120
    with WebServer() as server:
        source = f"{server.url}/a"
        options = {"use_dictionary": False, "compression": None, "data_page_size": 1 << 16}
        server.write(
            source, frame.to_csv().encode() if form == "csv" else frame.to_parquet(**options)
        )
        data.settings |= {"train.source": source, "train.input": "x", "cache.limit": "8MiB"}
        assert data.keys() == [f"a/{row}" for row in range(rows)]
        data.settings |= {"train.shuffle": "true", "model.hidden": 2, "run.duration": "6ba"}
        data.run(run__name="whole")
        fetched(server)
        data.run(run__stop_after="3ba", status=75)
        first = fetched(server)
        data.run()
        assert data.host.output().model_bytes() == data.host.output("whole").model_bytes()
        if form == "csv":  # a Parquet's count reads less than the prefetching varies by
            assert fetched(server) < first * 0.75


def fetched(server):
    """The bytes asked for since the last call."""
    ranges = [
        request.headers["Range"].removeprefix("bytes=").split("-") for request in server.requests
    ]
    server.requests.clear()
    return sum(int(last) - int(first) for first, last in ranges)
