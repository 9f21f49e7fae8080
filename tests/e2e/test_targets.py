"""Several inputs, and targets of each kind but masks, as the formats' libraries write them."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn.preprocessing import MultiLabelBinarizer
from support.fields import FORMATS, Fields, picture_file
from support.formats import PIXELS

pytestmark = pytest.mark.sanitized

EACH_FORMAT = pytest.mark.parametrize("plugin", FORMATS)
FILES = [picture_file(pixels) for pixels in PIXELS]
REALS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
NAMES = ["cat", "red fox", "dog"]
TAGS = [["dog", "cat"], [], ["red fox"], ["cat", "dog", "red fox"]]
MARKS = MultiLabelBinarizer(classes=NAMES).fit_transform(TAGS).astype(np.float32)


def stored(host, task, field, values, plugin="webdataset"):
    data = Fields(host, plugin, task)
    data.store([{"png": file, field: value} for file, value in zip(FILES, values, strict=False)])
    data.settings["train.target"] = field
    return data


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def as_model_gets(pixels):
    return pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255


@EACH_FORMAT
def test_reals_in_arrays(host, plugin):
    data = stored(host, "regression", "y.npy", REALS.astype(np.float64), plugin)
    assert_same(data.batch()["targets"], REALS)
    data.assert_pack_keeps()


@EACH_FORMAT
def test_several_fields_join_into_one_target(host, plugin):
    data = Fields(host, plugin, "regression")
    data.store(
        [
            {"png": FILES[row], "x.npy": np.array(REALS[row, :2]), "age.txt": str(row)}
            for row in range(4)
        ]
    )
    expected = np.c_[np.arange(4, dtype=np.float32), REALS[:, :2]]
    assert_same(data.batch(target="age.txt, x.npy")["targets"], expected)
    assert 'has no field "z"' in data.failure(target="x.npy, z")
    data.assert_pack_keeps(target="age.txt, x.npy")


@pytest.mark.parametrize("kind", [np.float16, np.float64, np.int32, np.uint8])
def test_a_column_of_mds_is_one_output(host, kind):
    data = stored(host, "regression", "y", [kind(3), kind(0)], "mds")
    assert_same(data.batch()["targets"], np.float32([[3], [0]]))


@pytest.mark.parametrize(
    "text",
    ["1.5 -2 3e-1", " 1.5, -2,0.3\n", "1.5\n-2\n.3\n", "[1.5, -2, 0.3]", "\ufeff1.5\t-2 0.3"],
)
def test_reals_in_text(host, text):
    data = stored(host, "regression", "txt", [text])
    assert_same(data.batch()["targets"], np.float32([[1.5, -2, 0.3]]))


def test_reals_in_members_of_json(host):
    rows = [{"box": [[1, 2.5], [3, 4]], "at": {"x": 7, "y": row / 3}} for row in range(2)]
    data = stored(host, "regression", "json", rows)
    assert_same(data.batch(target="json.box")["targets"], np.float32([r["box"] for r in rows]))
    expected = np.float32([[0, 7], [1 / 3, 7]])
    assert_same(data.batch(target="json.at.y, json.at.x")["targets"], expected)
    assert '`target = json.NAME` picks a member of "box", "at"' in data.failure()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 two", 'holds "two", which is not a number'),
        ("1 " + "9" * 70, '999", which is not a number'),
        ("1,,2", 'holds "", which is not a number'),
        ("", 'holds "", which is not a number'),
        ("[1, null]", 'holds "null", which is not a number'),
        ("[[1, 2], [3]]", "lists that are empty or differ in length"),
        ("[[1], 2]", "lists that are empty or differ in length"),
        ("[1, [2]]", "lists that are empty or differ in length"),
        ("[" * 9 + "1" + "]" * 9, "more than 5 deep"),
        ("[1, NaN]", "its target holds NaN"),
        ("1 1e39", "its target holds an infinity"),
        ("1 2 3", "its target is [3], but the first sample's [2]"),
    ],
)
def test_bad_reals_name_their_sample(host, text, cause):
    message = stored(host, "regression", "txt", ["1 2", text]).failure()
    assert 'a.tar: sample "s1": ' in message
    assert cause in message


@EACH_FORMAT
def test_probabilities(host, plugin):
    shares = np.float32([[0.25, 0.75, 0], [0, 0, 1]])
    data = stored(host, "classification", "y.npy", shares, plugin)
    assert_same(data.batch()["targets"], shares)
    assert "has 3 values, but the model has 4 classes" in data.failure(model__classes=4)
    data.assert_pack_keeps()
    assert data.index()["classes"] == 3


def test_probabilities_in_json_may_be_written_as_integers(host):
    data = stored(host, "classification", "json", [{"p": [0, 1]}, {"p": [0.5, 0.5]}])
    assert_same(data.batch(target="json.p")["targets"], np.float32([[0, 1], [0.5, 0.5]]))


@pytest.mark.parametrize(
    ("values", "cause"),
    [([1, 1], "add up to 2"), ([1.5, -0.5], "go down to -0.5"), ([0.5], "plugin = regression")],
)
def test_reals_that_are_no_probabilities_are_refused(host, values, cause):
    message = stored(host, "classification", "y.npy", [np.float32(values)]).failure()
    assert 'sample "s0"' in message
    assert cause in message


@EACH_FORMAT
@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_labels_as_0_and_1(host, plugin, kind):
    data = stored(host, "multilabel", "y.npy", MARKS.astype(kind), plugin)
    assert_same(data.batch()["targets"], MARKS)
    assert "counts     0 (2), 1 (2), 2 (2)" in data.run("data").stdout
    assert "has 3 values, but 2 classes are named" in data.failure(class_names="a, b")
    data.assert_pack_keeps()


@EACH_FORMAT
def test_labels_as_lists_of_names(host, plugin):
    data = stored(host, "multilabel", "tags.json", TAGS, plugin)
    assert "`class_names = cat, dog`" in data.failure()
    assert 'holds "red fox", which is not a class' in data.failure(class_names="cat, dog")
    assert_same(data.batch(class_names=", ".join(NAMES))["targets"], MARKS)
    data.assert_pack_keeps(class_names=", ".join(NAMES))
    assert data.index()["class_names"] == NAMES


@pytest.mark.parametrize("separator", [", ", "\r\n"])
def test_labels_as_names_in_text(host, separator):
    data = stored(host, "multilabel", "txt", map(separator.join, TAGS))
    assert_same(data.batch(class_names=", ".join(NAMES))["targets"], MARKS)


@EACH_FORMAT
def test_a_list_of_class_numbers_needs_them_as_names(host, plugin):
    data = stored(host, "multilabel", "y.npy", [np.int64([7, 1]), np.int64([0])], plugin)
    assert "`class_names = 0, 1, 2`" in data.failure()
    assert_same(data.batch(class_names="0, 1, 7")["targets"], np.float32([[0, 1, 1], [1, 0, 0]]))


def test_a_folder_is_one_label(host):
    data = Fields(host, "imagefolder", "multilabel")
    for name, file in zip("abc", FILES, strict=False):
        data.write(f"{name}/0.png", file)
    assert_same(data.batch()["targets"], np.eye(3, dtype=np.float32))
    data.assert_pack_keeps()


def test_ids_may_hold_the_label_that_is_not_scored(host):
    data = Fields(host, "webdataset", "next_token")
    data.settings["model.classes"] = 5
    ids = np.int64([[1, 2, 3], [4, 0, 1]])
    data.store([{"input.npy": row, "target.npy": np.where(row == 1, -100, row)} for row in ids])
    assert_same(data.batch()["targets"], np.where(ids == 1, -100, ids))
    data.store([{"input.npy": row, "target.npy": np.where(row == 4, -1, row)} for row in ids])
    assert 'sample "s1": its label is -1' in data.failure()


@pytest.mark.parametrize(
    ("field", "values", "expected"),
    [
        ("cls", [3, -7], np.int64([3, -7])),
        ("txt", ["0.5", "2.0"], np.float32([0.5, 2])),
        ("y.npy", REALS, REALS),
        ("y.npy", PIXELS[:2, :2, :2], PIXELS[:2, :2, :2].astype(np.int64)),
    ],
)
def test_a_models_own_loss_gets_the_target_as_it_is_stored(host, field, values, expected):
    data = stored(host, "model_loss", field, values)
    assert_same(data.batch()["targets"], expected)
    data.assert_pack_keeps()


def test_a_models_own_loss_needs_no_target(host):
    data = Fields(host, "webdataset", "model_loss")
    data.store([{"png": file} for file in FILES[:2]])
    assert data.batch().keys() == {"inputs"}
    assert 'has no field "y"' in data.failure(target="y")
    assert 'has no field "cls;target.npy"' in data.failure(task__plugin="regression")
    data.store([{"png": FILES[0]}, {"png": FILES[1], "cls": 1}])
    assert "its target is [], but the first sample's absent" in data.failure()
    data.assert_pack_keeps(target="none")


def three_inputs(host, plugin):
    data = Fields(host, plugin, "classification")
    data.store(
        [
            {
                "right.png": FILES[row + 4],
                "left.png": FILES[row],
                "extra.npy": REALS[row],
                "input9.txt": "no input",
                "cls": str(row),
            }
            for row in range(4)
        ]
    )
    data.settings |= {"train.input": "extra.npy, x;left.png, right.png", "train.target": "cls"}
    return data


@EACH_FORMAT
def test_several_inputs_come_in_order(host, plugin):
    data = three_inputs(host, plugin)
    batch = data.batch()
    assert_same(batch["inputs.0"], REALS)
    assert_same(batch["inputs.1"], as_model_gets(PIXELS[:4]))
    assert_same(batch["inputs.2"], as_model_gets(PIXELS[4:8]))
    assert "shape      [3], [3, 6, 5], [3, 6, 5]" in data.run("data").stdout
    assert 'has no field "top.png"' in data.failure(input="left.png, top.png")
    assert "more than 8 fields" in data.failure(input=", ".join(["left.png"] * 9), status=2)
    data.assert_pack_keeps()


def test_other_ranks_learn_the_shapes_from_the_first(host):
    data = three_inputs(host, "webdataset")
    done = data.run("data", "-n", 2, task__plugin="model_loss", target="none", run__threads=1)
    assert "shape      [3], [3, 6, 5], [3, 6, 5]" in done.stdout


def test_all_images_of_a_sample_get_the_same_draws(host):
    data = three_inputs(host, "webdataset")
    changes = {"transforms": "random_crop(4, padding=2), random_flip, color_jitter(0.5)"}
    batch = data.batch(**changes)
    assert_same(batch["inputs.0"], REALS)
    for name, field in ("inputs.1", "left.png"), ("inputs.2", "right.png"):
        assert_same(batch[name], data.batch(input=field, **changes)["inputs"])


def test_a_bad_sample_leaves_no_gap_in_any_input(host):
    data = Fields(host, "webdataset", "regression")
    files = [FILES[0], b"no image", FILES[2]]
    data.store([{"x.npy": REALS[n], "png": files[n], "target.npy": REALS[n]} for n in range(3)])
    assert 'sample "s1": input 2: this is no image' in data.failure(input="x.npy, png")
    batch = data.batch(input="x.npy, png", max_bad_samples=1)
    for name in "inputs.0", "targets":
        assert_same(batch[name], REALS[[0, 2]])
    assert_same(batch["inputs.1"], as_model_gets(PIXELS[[0, 2]]))


def test_the_disk_cache_keeps_the_kinds_apart(host):
    data = stored(host, "classification", "cls", [1, 2])
    data.settings |= {"cache.dir": "cache", "train.first_label": 1}
    assert_same(data.batch()["targets"], np.int64([0, 1]))
    assert_same(data.batch(task__plugin="regression")["targets"], np.float32([[1], [2]]))


def caption(host, task, value, **keys):
    """The pixels under the one image of a preview."""
    data = stored(host, task, "json", [json.dumps({"y": value}).encode()])
    data.run("data", "--preview", "sheet.png", target="json.y", **keys)
    return np.array(Image.open(host.folder / "sheet.png"))[6 * 11 :].tolist()


def test_a_preview_writes_each_kind_of_target_under_its_image(host):
    def of_class(name):
        """A caption of any text that starts with "0 "."""
        return caption(host, "classification", 0, class_names=f'"{name}", other')

    assert of_class("Été") == of_class("ete") != of_class("eta")
    assert caption(host, "multilabel", ["c", "a"], class_names="a, b, c") == of_class("a, 2 c")
    assert caption(host, "classification", [0.25, 0.75]) == of_class("25%, 1 75%")
    assert caption(host, "regression", [3, 12]) == caption(host, "model_loss", [3, 12])
    assert caption(host, "regression", [3, 12]) != caption(host, "regression", [3, 12.5])
