"""`[model] from` for timm's and transformers' image models, with their preprocessing."""

import json
import os

import pytest
import timm
import torch
import transformers
from PIL import Image
from support import hub_models, one_step, photos
from support.hub_models import LABELS, NAMES, ON_PHOTOS, in_transformers
from timm.models._hub import save_for_hf
from transformers import AutoModelForImageClassification


@pytest.fixture
def files(host):
    return hub_models.write_photos(host)


def in_timm(folder, files):
    """The model, and the files as it prepares them."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    return model, torch.stack([prepare(Image.open(file)) for file in files])


def save_timm(folder, name, side):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=3)
    model.pretrained_cfg["input_size"] = (3, side, side)
    if "vit" not in name:
        one_step.like_a_trained_one(model, torch.randn(4, 3, side, side))
    save_for_hf(hub_models.unsettled(model), folder, safe_serialization=True)


def save_transformers(folder, config, processor):
    torch.manual_seed(0)
    hub_models.unsettled(AutoModelForImageClassification.from_config(config)).save_pretrained(
        folder
    )
    processor.save_pretrained(folder)


def assert_predicts(host, files, expected, **options):
    ours = photos.logits(host, *files, **options)
    assert (ours - expected).norm() <= 1e-4 * expected.norm()


@pytest.mark.parametrize("qkv_bias", [True, False])
def test_a_step_of_transformers_vit_agrees(host, files, qkv_bias):
    hub_models.save_vit(host.folder / "base", qkv_bias=qkv_bias)
    ours = hub_models.our_step(host, ON_PHOTOS | {"optimizer.lr": 0.05})
    model, pixels = in_transformers(host.folder / "base", files)
    loss = model.double()(pixels.double(), labels=LABELS).loss
    theirs = hub_models.their_step(model, loss, host.folder / "gradients")
    assert one_step.gradient_error(ours, theirs) <= one_step.MEDIAN_GRADIENT_TOLERANCE

    result, pixels = in_transformers(host.output().path, files)
    assert list(result.config.id2label.values()) == NAMES
    assert_predicts(host, files, result(pixels).logits, settings=ON_PHOTOS)


def test_a_step_of_timms_vit_agrees(host, files):
    save_timm(host.folder / "base", "vit_tiny_patch16_224", 224)
    ours = hub_models.our_step(host, ON_PHOTOS | {"run.batch_size": 2})
    model, pixels = in_timm(host.folder / "base", files[:2])
    theirs = one_step.their_step(model.train(), pixels, LABELS[:2])
    assert one_step.gradient_error(ours, theirs) <= one_step.MEDIAN_GRADIENT_TOLERANCE


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("resnet18", 32),
        ("resnetv2_50", 32),
        ("densenet121", 32),
        ("inception_v3", 75),
        ("efficientnet_b0", 32),
        ("convnext_tiny", 32),
        *[("vgg11_bn", 32)] * bool(os.environ.get("TRAINHOST_ALL_MODELS")),  # 500 MB
    ],
)
def test_timms_models_score_as_there(host, files, name, side):
    save_timm(host.folder / "base", name, side)
    model, pixels = in_timm(host.folder / "base", files)
    with torch.no_grad():
        assert_predicts(host, files, model(pixels))


@pytest.mark.parametrize(
    "config",
    [
        transformers.ResNetConfig(
            depths=[2] * 4, layer_type="basic", hidden_sizes=[64, 128, 256, 512]
        ),
        transformers.ResNetConfig(),
        transformers.ConvNextConfig(layer_scale_init_value=0.5),
    ],
    ids=["resnet18", "resnet50", "convnext"],
)
def test_transformers_models_score_as_there_and_name_their_classes(host, files, config):
    config.id2label = {0: "up", 1: "down"}
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.9)
    save_transformers(host.folder / "base", config, processor)
    model, pixels = in_transformers(host.folder / "base", files)
    with torch.no_grad():
        assert_predicts(host, files, model(pixels).logits)
    assert {one["name"] for one in photos.predict(host, files[0])[0][0]["top"]} == {"up", "down"}


@pytest.mark.parametrize("library", ["timm", "transformers", "neither"])
def test_the_result_records_the_runs_own_preprocessing_and_classes(host, files, library):
    settings = {"train.transforms": "resize(32, bicubic), random_crop(24), normalize(0.3, 0.2)"}
    if library == "timm":
        save_for_hf(timm.create_model("resnet18"), host.folder / "base", safe_serialization=True)
    elif library == "transformers":
        hub_models.save_vit(host.folder / "base", num_labels=7)
    else:
        settings |= {f"model.{key}": value for key, value in hub_models.VIT.items()}
        settings |= {"model.from": "", "model.plugin": "vit"}
    said = host.run("-c", "run.ini", settings=settings).stderr
    assert ("training first has to undo that" in said) == (library != "neither")
    model, pixels = (in_timm if library == "timm" else in_transformers)(host.output().path, files)
    scores = model(pixels) if library == "timm" else model(pixels).logits
    assert_predicts(host, files, scores, settings=settings)
    names = (
        model.pretrained_cfg["label_names"] if library == "timm" else model.config.id2label.values()
    )
    assert list(names) == NAMES


def test_what_cannot_be_done_alike_is_refused(host, files):
    def refusal(**settings):
        return host.run("-c", "run.ini", settings=settings, status=2).stderr

    base = host.folder / "base"
    hub_models.save_vit(base)
    transformers.ViTImageProcessor(size=24, resample=1).save_pretrained(base)
    assert "`resample`" in refusal()
    assert "its image_size is 24x24" in refusal(**{"train.transforms": "resize([16, 16])"})
    (base / "preprocessor_config.json").unlink()
    assert "set [train] transforms" in refusal()
    transformers.ResNetConfig(depths=[1, 1, 1, 1]).save_pretrained(base)
    assert '"resnet" with this depths is not built in' in refusal()
    save_for_hf(
        timm.create_model("resnet18"),
        base,
        model_args={"output_stride": 8},
        safe_serialization=True,
    )
    assert '"resnet18" with this output_stride is not built in' in refusal()
    (base / "config.json").write_text(json.dumps({"architecture": "vit_base_patch16_clip_224"}))
    assert "plugin = torch" in refusal()
