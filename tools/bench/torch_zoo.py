"""PyTorch twins of the large image models: torchvision's own, timm's, and the usual U-Net."""

from collections import OrderedDict
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

# The first of each family is its smallest.
FAMILIES = {
    "alexnet": ["alexnet"],
    "convnext": ["convnext_tiny"],
    "densenet": [f"densenet{depth}" for depth in (121, 161, 169, 201)],
    "efficientnet": ["efficientnet_b0"],
    "inception": ["inception_v3"],
    "resnet": [f"resnet{depth}" for depth in (18, 34, 50, 101, 152)],
    "resnet_v2": ["resnet50v2"],
    "squeezenet": ["squeezenet1_1", "squeezenet1_0"],
    "vgg": [f"vgg{depth}{norm}" for norm in ("", "_bn") for depth in (11, 13, 16, 19)],
}


def _small_stem() -> nn.Module:
    stem = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(stem.weight, mode="fan_out", nonlinearity="relu")
    return stem


def _resnet50v2(classes: int, stem: str, dropout: float = 0.3) -> nn.Module:
    import timm

    model: Any = timm.create_model("resnetv2_50", zero_init_last=False)
    if stem == "cifar":
        model.stem = nn.Sequential(OrderedDict(conv=_small_stem()))
    model.head = nn.Sequential(
        OrderedDict(
            pool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            hidden=nn.Linear(2048, 256),
            norm=nn.BatchNorm1d(256),
            relu=nn.ReLU(inplace=True),
            dropout=nn.Dropout(dropout),
            fc=nn.Linear(256, classes),
        )
    )
    twin: nn.Module = model
    return twin


def _double_convolution(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, classes: int, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        rising = list(pairwise(reversed(widths)))
        self.first = _double_convolution(3, widths[0])
        self.down = nn.ModuleList(_double_convolution(a, b) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.merge = nn.ModuleList(_double_convolution(2 * b, b) for _, b in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.first(images), []
        for down in self.down:
            skips.append(x)
            x = down(nn.functional.max_pool2d(x, 2))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        scores: Tensor = self.head(x)
        return scores


def _vit_tiny(classes: int) -> nn.Module:
    import timm

    model: nn.Module = timm.create_model("vit_tiny_patch16_224", num_classes=classes)
    return model


def build(name: str, classes: int, stem: str = "imagenet", **options: float) -> nn.Module:
    """The twin of a model for images of three channels. It takes the plugin's options."""
    from torchvision import models  # type: ignore[import-untyped]

    if name == "unet":
        return UNet(classes)
    if name == "vit":
        return _vit_tiny(classes)
    if name == "resnet50v2":
        return _resnet50v2(classes, stem, **options)
    if name == "inception_v3":
        options |= {"aux_logits": False, "init_weights": True}
    model: nn.Module = models.get_model(name, num_classes=classes, **options)
    if stem == "cifar":
        model.conv1, model.maxpool = _small_stem(), nn.Identity()
    return model
