"""The `imagefolder` data set, against torchvision's ImageFolder."""

import json
import os
import unicodedata

import pytest
from support.formats import PIXELS, Reader, assert_samples, image_file
from support.host import warnings_in
from support.sshd import SshServer
from torchvision.datasets import ImageFolder

pytestmark = pytest.mark.sanitized

PNG = image_file(PIXELS[0])


@pytest.fixture
def data(host):
    return Reader(host, "imagefolder")


def write(data, *names):
    for name in names:
        data.write(name, PNG)


def test_order_labels_and_pixels_are_torchvisions(data):
    names = ["a/z.png", "a/b/1.JPG", "a/b-c/1.ppm", "a/b/c/0.png", "a-b/10.png", "a-b/9.jpeg"]
    names += ["B/x y.webp", "a b/1.2.png", "é/wrong.jpg", "10/a.png", "9/a.png"]
    for row, name in enumerate(names):
        kind = {"JPG": "JPEG", "jpeg": "JPEG", "ppm": "PPM", "webp": "WEBP"}
        data.write(name, image_file(PIXELS[row], kind.get(name.rsplit(".")[-1], "PNG")))
    write(data, "top.png", "a/notes.txt", *(f"many/{n}.png" for n in range(150)))
    theirs = ImageFolder(data.folder)
    keys = [os.path.relpath(path, data.folder) for path, _ in theirs.samples]
    write(data, "a/._z.png", ".ipynb_checkpoints/a.png", "a/.thumbnails/a.png")
    assert_samples(data.read(), keys, [image for image, _ in theirs], theirs.targets)


def test_a_small_window_still_mixes_the_classes(data):
    names = [f"{label}/{n}.png" for label in range(4) for n in range(250)]
    write(data, *names)
    keys = data.keys(shuffle="true", shuffle_window=64, run__batch_size=50)
    assert sorted(keys) == sorted(names)
    assert all(len({key[0] for key in keys[at : at + 50]}) == 4 for at in range(0, 1000, 50))


def test_eval_is_numbered_by_train(data):
    write(data, "train/ant/0.png", "train/bee/0.png", "train/cat/0.png", "test/cat/0.png")
    keys = {"source": "data/train", "eval__source": "data/test"}
    assert data.read("--split", "eval", **keys)[2].tolist() == [2]
    data.run(**keys)
    assert rb"[\"ant\"," in data.host.output().model_bytes()
    write(data, "test/dog/0.png")
    message = data.failure("--split", "eval", **keys, status=2)
    assert 'data/test: has the class "dog", which [train] lacks' in message


def test_a_resume_follows_a_move_but_not_a_renaming(data):
    write(data, "a/0.png", "b/0.png")
    data.run()
    moved = data.folder.rename(data.host.folder / "moved")
    data.run(source="moved", run__duration="2ep")
    (moved / "b/0.png").rename(moved / "b/1.png")
    assert "moved" in data.run(source="moved", run__duration="3ep", status=2).stderr


def test_faults_are_named(data):
    write(data, "top.png")
    assert "data: no images found" in data.failure()
    write(data, "a/0.png", "b/notes.txt", "c/0.png")
    assert 'the class folder "b" holds no images' in data.failure(status=2)
    data.write("b/empty.png", b"")
    assert 'sample "b/empty.png"' in data.failure()
    assert data.keys(max_bad_samples=1)[-1] == "c/0.png"
    data.write("b/empty.png", bytes(2**21))
    assert "data/b/empty.png: takes 2,097,152" in data.failure(cache__limit="1MiB", status=2)


def with_pets(*folders):
    return [f"{folder}/{name}/0.png" for folder in folders for name in ("cat", "dog")]


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        (with_pets("train", "val"), "`source = data/train` in [train] and `source = data/val` in"),
        (with_pets("Test", "Training", "valid"), "data/Training` in [train] and `source = data/va"),
        (with_pets("training_set", "testset"), '"training_set" and "testset" look like splits'),
        (with_pets("train2017", "val2017", "a", "b", "c"), "`source = data/train2017`"),
        ([*with_pets("seg_train", "seg_test"), "seg_pred/0.png"], "`source = data/seg_train`"),
        ([*with_pets("train"), "test/0.png", "unlabeled/0.png"], "`source = data/train`"),
        (["train/cat.0.png", "test/0.png"], "look like splits"),
        (with_pets("train"), '"train" looks like a split'),
        (with_pets("test", "validation"), "`source = data/validation` in [eval]"),
    ],
)
def test_splits_are_not_taken_for_classes(data, names, advice):
    write(data, *names)
    assert advice in data.failure(status=2)


@pytest.mark.parametrize(
    "names",
    [
        ["car/0.png", "train/0.png"],
        ["car/old/0.png", "train/steam/0.png", "train/electric/0.png"],
        ["car/0.png", "test/0.png", "train/0.png"],
        ["invalid/0.png", "valid/0.png"],
        ["bullet train/0.png", "test tube/0.png"],
        [f"{name}/images/0.png" for name in ("ant", "bee", "bullet_train", "test_tube")],
        with_pets("trainers", "valley"),
    ],
)
def test_a_class_may_be_named_like_a_split(data, names):
    write(data, *names)
    assert data.read()[2].tolist() == ImageFolder(data.folder).targets


def test_eval_on_the_parent_of_its_split_is_told_so(data):
    write(data, *with_pets("train", "val"))
    keys = {"source": "data/train", "eval__source": "data"}
    assert "`source = data/val` in [eval]" in data.failure("--split", "eval", **keys, status=2)


def test_a_run_that_1_0_began_on_splits_is_only_warned(data):
    """Its claim is written by hand, since no run can begin on them now."""
    write(data, *with_pets("train", "val"))
    data.host.write("runs/run/attempts/1", json.dumps({"format": 1, "identity": {}}))
    said = data.run(status=None).stderr
    assert 'warning: data: "train" and "val" look like splits' in said
    assert "error: data:" not in said


def test_no_file_is_left_out_unannounced(data):
    litter = ["a/Thumbs.db", "a/desktop.ini", "a/.DS_Store", "a/.git/x", "a/0.png:Zone.Identifier"]
    write(data, "a/0.png", "b/0.png", "README.md", *litter)
    (data.folder / "a/.lock").symlink_to("nothing")
    assert warnings_in(data.run("data").stderr) == []

    write(data, "top.png", "a/1", *(f"a/{n}.xml" for n in range(20)), "b/deep/1.CR2")
    for name, target in ("b/1.png", "../../moved/1.png"), ("b/2.png", "2.png"), ("c", "gone"):
        (data.folder / name).symlink_to(target)
    result = data.run("data", "--keys")
    assert result.stdout.split() == ["a/0.png", "b/0.png"]
    links, others, outside = warnings_in(result.stderr)
    assert '3 links that lead nowhere: "b/1.png", "b/2.png", "c"' in links
    assert '22 files without an image\'s extension: "a/0.xml", "a/1", ' in others
    assert '"b/deep/1.CR2" and more' in others
    assert '1 image beside the class folders: "top.png"' in outside


def test_a_broken_link_on_an_sftp_server_is_named(data):
    with SshServer() as server:
        for name in "a/0.png", "b/0.png":
            server.write(f"{server.url}/{name}", PNG)
        server.path(f"{server.url}/b/1.png").symlink_to("nothing")
        data.settings = server.settings
        assert 'leads nowhere: "b/1.png"' in data.run("data", source=server.url).stderr


@pytest.mark.parametrize(("trained", "tested"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_class_names_match_whatever_their_unicode_form(data, trained, tested):
    """The two forms also sort otherwise."""
    names = ["éclair", "flan", "한국"]
    write(data, *(unicodedata.normalize(trained, f"train/{name}/0.png") for name in names))
    write(data, *(unicodedata.normalize(tested, f"test/{name}/0.png") for name in names))
    numbers = ImageFolder(data.folder / "train").class_to_idx
    keys = {"source": "data/train", "eval__source": "data/test"}
    found, _, targets = data.read("--split", "eval", **keys)
    assert targets.tolist() == [numbers[unicodedata.normalize(trained, key[:-6])] for key in found]
    data.run(**keys)
    scores = data.run("eval", **keys | {"source": "gone"}).stdout
    assert json.loads(scores)["eval/loss"] == data.host.output().summary()["eval/loss"]


def test_two_forms_of_one_name_are_not_two_classes(data):
    write(data, "caf\u00e9/0.png", "cafe\u0301/0.png", "dog/0.png")
    assert "differ only in their Unicode form" in data.failure(status=2)
