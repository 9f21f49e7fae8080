"""The model `unet`, against the same network in PyTorch."""

import pytest
import torch
from safetensors.torch import load_file
from support import images, one_step
from support.fields import Fields, picture_file
from torch import nn
from torch.nn import functional

CLASSES = 3


def holder(**modules):
    return nn.ModuleDict(modules)


def double_conv(inputs, outputs, middle=None):
    middle = middle or outputs
    layers = [
        layer
        for a, b in ((inputs, middle), (middle, outputs))
        for layer in (nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
    ]
    return holder(double_conv=nn.Sequential(*layers))


class UNet(nn.Module):
    def __init__(self, width, depth, bilinear):
        super().__init__()
        self.levels = range(1, depth + 1)
        factor = 2 if bilinear else 1
        self.inc = double_conv(3, width)
        for level in self.levels:
            inputs = width << (level - 1)
            block = double_conv(inputs, 2 * inputs // (factor if level == depth else 1))
            down = holder(maxpool_conv=nn.Sequential(nn.MaxPool2d(2), block))
            self.add_module(f"down{level}", down)
        for level in self.levels:
            inputs = 2 * width << (depth - level)
            outputs = inputs // 2 // (1 if level == depth else factor)
            up = (
                nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
                if bilinear
                else nn.ConvTranspose2d(inputs, inputs // 2, 2, stride=2)
            )
            block = double_conv(inputs, outputs, inputs // 2)
            self.add_module(f"up{level}", holder(up=up, conv=block))
        self.outc = holder(conv=nn.Conv2d(width, CLASSES, 1))

    def forward(self, x):
        """With the classes last, as `their_step` wants them."""
        x, skips = self.inc.double_conv(x), []
        for level in self.levels:
            skips.append(x)
            pool, block = self.get_submodule(f"down{level}").maxpool_conv
            x = block.double_conv(pool(x))
        for level in self.levels:
            block, skip = self.get_submodule(f"up{level}"), skips.pop()
            x = block.up(x)
            dy, dx = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = functional.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
            x = block.conv.double_conv(torch.cat([skip, x], 1))
        return self.outc.conv(x).movedim(1, -1)


def write_scenes(host, count, height, width):
    """Returns the inputs, the masks and the settings."""
    pixels = images.noise(count, height, width, 3)
    masks = images.noise(count, height, width, highest=CLASSES - 1)
    Fields(host, "webdataset", "segmentation").store(
        [
            {"png": picture_file(image), "mask.png": picture_file(mask)}
            for image, mask in zip(pixels, masks, strict=True)
        ]
    )
    settings = {
        "task.plugin": "segmentation",
        "model.plugin": "unet",
        "model.classes": CLASSES,
        "train.plugin": "webdataset",
    }
    return torch.tensor(pixels).movedim(3, 1) / 255, torch.tensor(masks).long(), settings


def model_keys(**options):
    return {f"model.{key}": str(value).lower() for key, value in options.items()}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("bilinear", [False, True])
@pytest.mark.parametrize(("height", "width", "depth"), [(16, 8, 1), (27, 22, 3)])
def test_a_step_is_pytorchs(host, backend, bilinear, height, width, depth):
    inputs, masks, settings = write_scenes(host, 3, height, width)
    options = {"width": 4, "depth": depth, "bilinear": bilinear}
    settings |= model_keys(**options) | {"run.backend": backend}
    torch.manual_seed(0)
    model = one_step.like_a_trained_one(UNet(**options), inputs)
    ours = one_step.our_step(host, "step", model, len(inputs), settings)
    error = one_step.gradient_error(ours, one_step.their_step(model, inputs, masks))
    one_step.assert_gradients_agree([error])


@pytest.mark.parametrize(("bilinear", "parameters"), [(False, 31_037_763), (True, 17_263_107)])
def test_by_default_it_has_the_usual_size(host, bilinear, parameters):
    settings = write_scenes(host, 2, 16, 16)[2] | model_keys(bilinear=bilinear)
    with torch.device("meta"):
        assert sum(p.numel() for p in UNet(64, 4, bilinear).parameters()) == parameters
    report = host.run("check", "-c", "run.ini", settings=settings).stdout
    assert f" {parameters:,} parameters" in report


def test_a_fresh_model_is_pytorchs(host):
    settings = write_scenes(host, 2, 8, 8)[2] | model_keys(width=16, depth=2)
    host.run("-c", "run.ini", settings=settings | {"optimizer.plugin": "sgd", "optimizer.lr": 0})
    ours = load_file(host.output().path / "model.safetensors")
    torch.manual_seed(0)
    model = UNet(16, 2, bilinear=False)
    one_step.assert_same_distribution(ours, model)
    model.load_state_dict(ours, strict=True)


def test_an_image_too_small_for_the_depth_is_refused(host):
    settings = write_scenes(host, 2, 15, 32)[2]
    message = host.run("check", "-c", "run.ini", settings=settings, status=2).stderr
    assert "too small to be halved `depth` times" in message
