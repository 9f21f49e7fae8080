"""eval --per-class and --report, and the weak classes of a run, against scikit-learn."""

import base64
import io
import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn import metrics
from support import task_data
from support.task_data import FEATURES, Linear, TwoLayers, as_the_model_gets

NAMES = ["<script>", "=1+1", 'a&lt;"b', "cat", "dog", "żuk"]
LINEAR = {"model.plugin": "mlp", "model.hidden": "[]"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Page(HTMLParser):
    """Its tags, the cells of each table by its id, and each figure's pictures and texts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.tables, self.figures, self.cells = set(), {}, [], None
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        if tag == "table":
            self.rows = self.tables[attributes["id"]] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.cells = self.rows[-1]
            self.cells.append("")
        elif tag == "figure":
            self.figures.append(SimpleNamespace(pictures=[], texts=[]))
        elif tag == "img":
            file = base64.b64decode(attributes["src"].split("base64,")[1], validate=True)
            self.figures[-1].pictures.append(np.asarray(Image.open(io.BytesIO(file))))

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.cells = None

    def handle_data(self, text):
        if self.cells is not None:
            self.cells[-1] += text
        elif self.figures and text.strip():
            self.figures[-1].texts.append(text.strip())

    def matrix(self):
        return [[int(cell or 0) for cell in row[1:]] for row in self.tables["matrix"][1:]]


def command(host, settings, *arguments, status=0):
    return host.run(*arguments, "-c", "run.ini", settings=settings, status=status)


def train_and_report(host, settings, twin, inputs):
    command(host, settings)
    printed = command(host, settings, "eval", "--per-class", "--report", "r.html").stdout
    twin.load_state_dict(load_file(host.output().path / "model.safetensors"))
    scores = twin.double()(inputs).detach()
    return json.loads(printed)["per_class"], Page(host.folder / "r.html"), scores


def assert_scores(classes, page, actual, predicted, labels):
    given = {"labels": labels, "average": None, "zero_division": 0}
    scores = metrics.precision_recall_fscore_support(actual, predicted, **given)
    expected = dict(zip(["precision", "recall", "f1", "support"], scores, strict=True))
    expected["iou"] = metrics.jaccard_score(actual, predicted, **given)
    assert [one["class"] for one in classes] == list(labels)
    (_, *columns), *rows = page.tables["classes"]
    shown = {label: cells for label, *cells in rows}
    assert len(columns) == 4
    for i, name in enumerate(columns):
        assert [one[name] for one in classes] == pytest.approx(expected[name], abs=1e-12)
        cells = [float(shown[one.get("name", str(one["class"]))][i]) for one in classes]
        assert cells == pytest.approx(expected[name], abs=5.001e-4)


@pytest.mark.sanitized
def test_classes_of_images(host):
    images, labels = task_data.images(90), torch.randint(len(NAMES), (90,))
    settings = task_data.write(host, [images], labels) | LINEAR
    settings |= {
        "train.class_names": "'" + "', '".join(NAMES) + "'",
        "train.transforms": "normalize(mean=[0.2, 0.4, 0.6], std=[0.1, 0.3, 0.5])",
        "optimizer.lr": 0.001,
        "run.microbatch": 3,
    }
    mean, std = torch.tensor([[0.2, 0.4, 0.6], [0.1, 0.3, 0.5]])[..., None, None]
    inputs = (as_the_model_gets(images) - mean) / std
    classes, page, scores = train_and_report(host, settings, Linear(90, len(NAMES)), inputs)
    predicted = scores.argmax(1)
    assert [one["name"] for one in classes] == NAMES
    assert_scores(classes, page, labels, predicted, range(len(NAMES)))
    assert page.matrix() == metrics.confusion_matrix(labels, predicted).tolist()
    assert page.tables["matrix"][0][1:] == NAMES
    assert not page.tags & {"script", "link", "a"}

    losses = torch.nn.functional.cross_entropy(scores, labels, reduction="none")
    worst = [row for row in losses.argsort(descending=True) if predicted[row] != labels[row]]
    assert len(page.figures) == 48 < len(worst)
    for figure, row in zip(page.figures, worst, strict=False):
        assert figure.texts[1:4:2] == [NAMES[labels[row]], NAMES[predicted[row]]]
        assert f"loss {losses[row]:.2f}" in figure.texts[4]
        assert re.search(rf"\b{row}$", figure.texts[5])
        assert np.array_equal(figure.pictures[0], images[row])

    command(host, settings, "eval", "--report", "r.html")
    said = command(host, settings, "eval", "--report", "run.ini", status=2).stderr
    assert "is no earlier report, so it is not replaced" in said


def test_many_classes_of_rows_show_the_most_confused(host):
    inputs, labels = torch.randn(300, FEATURES), torch.randint(100, (300,))
    settings = task_data.write(host, [inputs], labels) | {"model.classes": 100}
    classes, page, scores = train_and_report(host, settings, TwoLayers(4, 100), inputs.double())
    assert_scores(classes, page, labels, scores.argmax(1), range(100))
    whole = metrics.confusion_matrix(labels, scores.argmax(1), labels=range(100))
    shown = [int(label) for label in page.tables["matrix"][0][1:-1]]
    assert len(shown) in (29, 30)
    assert [row[:-1] for row in page.matrix()] == whole[np.ix_(shown, shown)].tolist()
    assert [sum(row) for row in page.matrix()] == whole[shown].sum(1).tolist()
    pairs = [[int(cell) for cell in row] for row in page.tables["pairs"][1:]]
    np.fill_diagonal(whole, 0)
    assert [whole[a, b] for a, b, _ in pairs] == [times for *_, times in pairs]
    assert [times for *_, times in pairs] == sorted(whole.flatten(), reverse=True)[: len(pairs)]
    assert page.figures
    assert "img" not in page.tags


def test_labels(host):
    inputs, labels = torch.randn(30, FEATURES), torch.randint(2, (30, 5))
    settings = task_data.write(host, [inputs], labels.float()) | {"task.plugin": "multilabel"}
    classes, page, scores = train_and_report(host, settings, TwoLayers(4, 5), inputs.double())
    assert_scores(classes, page, labels, (scores > 0).long(), range(5))
    assert "matrix" not in page.tables
    assert len(page.figures) == ((scores > 0) != labels).any(1).sum()
    loss = torch.nn.BCEWithLogitsLoss(reduction="none")
    worst, row = loss(scores, labels.double()).mean(1).max(0)
    lists = [", ".join(map(str, np.flatnonzero(each[row]))) for each in (labels, scores > 0)]
    assert page.figures[0].texts[1:4:2] == [each or "none" for each in lists]
    assert page.figures[0].texts[4] == f"loss {worst:.2f}"


@pytest.mark.sanitized
def test_masks(host):
    images, masks = task_data.images(), torch.randint(4, (11, 5, 6))
    masks[masks == 3] = 255
    settings = task_data.write(host, [images], masks)
    settings |= {"task.plugin": "segmentation", "model.classes": 3}
    inputs = as_the_model_gets(images)
    classes, page, scores = train_and_report(host, settings, TwoLayers(3, 3), inputs)
    predicted, scored = scores.argmax(1), masks != 255
    assert_scores(classes, page, masks[scored], predicted[scored], range(3))
    assert page.matrix() == metrics.confusion_matrix(masks[scored], predicted[scored]).tolist()
    row = (((predicted != masks) & scored).sum((1, 2)) / scored.sum((1, 2))).argmax()
    image, *overlaid = page.figures[0].pictures
    assert np.array_equal(image, images[row])
    for picture, mask in zip(overlaid, (masks[row], predicted[row]), strict=True):
        assert np.array_equal(picture[..., 1] >= 96, (mask == 2) | (mask == 255))


@pytest.mark.parametrize("flag", [["--per-class"], ["--report", "r.html"]])
def test_a_task_without_classes_is_refused(host, flag):
    settings = task_data.write(host, [torch.randn(11, FEATURES)], torch.randn(11, 2))
    settings |= {"task.plugin": "regression"}
    assert "far worse" not in command(host, settings).stderr
    result = command(host, settings, "eval", *flag, status=2)
    assert f"{flag[0]}: the task regression gives this run's classes no scores" in result.stderr
    assert not result.stdout
    assert not (host.folder / "r.html").exists()


def test_a_run_names_the_weak_classes_of_the_model_that_it_hands_over(host):
    """Two rare classes look like the first. The best model is of the first start."""
    labels = torch.tensor([0, 1, 2, 3] * 10 + [4, 5, 5])
    inputs = torch.eye(FEATURES)[labels * (labels < 4)]
    settings = task_data.write(host, [inputs], labels) | LINEAR
    settings |= {"train.class_names": "a, b, c, d, e, f", "run.batch_size": 43}
    settings |= {"run.duration": "6ep", "optimizer.lr": 2, "checkpoint.best": "eval/accuracy"}
    command(host, settings | {"run.stop_after": "5ep"}, status=75)
    named = '2 classes do far worse than the rest, by recall: "f" 0.00, "e" 0.00'
    assert named in command(host, settings).stderr
    summary = host.output().summary()
    assert summary["model/step"] < 5
    assert summary["model/weak_classes"] == named
    assert named in command(host, settings).stderr

    settings |= task_data.write(host, [inputs[:40]], labels[:40]) | {"run.name": "even"}
    assert "far worse" not in command(host, settings | {"run.batch_size": 40}).stderr
