"""The collections of models: each name with a function that makes the module and its inputs."""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

BATCH = 2
# A trial holds the model several times over, twice in fp64: beyond these, 16 GB will not do.
MAX_PARAMETERS, MAX_SIDE = 150e6, 512
Maker = Callable[[], tuple[nn.Module, list[Tensor]]]

TORCHVISION = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet
inception_v3 maxvit_t mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_y_400mf resnet18
resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t vgg11_bn vit_b_32
deeplabv3_mobilenet_v3_large fcn_resnet50 lraspp_mobilenet_v3_large""".split()  # noqa: SIM905
# With their default first weights these magnify rounding beyond the tolerances, in PyTorch too.
CALM: dict[str, dict[str, Any]] = {
    "inception_v3": {"init_weights": False, "aux_logits": False},
    "resnext50_32x4d": {"zero_init_residual": True},
}


class TooLargeError(Exception):
    """With the model's size."""


def of_torchvision(name: str) -> tuple[nn.Module, list[Tensor]]:
    import torchvision  # type: ignore[import-untyped]

    segments = name in torchvision.models.list_models(torchvision.models.segmentation)
    options = {"weights_backbone": None} if segments else CALM.get(name, {})
    # Few pixels make it unlikely that rounding changes which of a pool's values is the largest.
    side = {"inception_v3": 107, "maxvit_t": 224, "vit_b_32": 224}.get(name, 64)
    model = torchvision.models.get_model(name, num_classes=10, **options)
    # PyTorch cannot save a program that returns a named tuple, as GoogLeNet does.
    model.register_forward_hook(lambda _, __, out: tuple(out) if isinstance(out, tuple) else out)
    return model, [torch.randn(2 * BATCH, 3, side, side)]


def torchvision_models() -> dict[str, Maker]:
    return {name: functools.partial(of_torchvision, name) for name in TORCHVISION}


class WithoutFilling(torch.overrides.TorchFunctionMode):
    """Drawing the first weights is slow even on the meta device."""

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:  # noqa: ANN401
        if function.__name__.endswith("_") and not function.__name__.endswith("__"):
            return given[0] if given else named["tensor"]
        return function(*given, **(named or {}))


def count_parameters(name: str) -> float:
    import timm

    with contextlib.suppress(Exception), torch.device("meta"), WithoutFilling():
        return sum(each.numel() for each in timm.create_model(name).parameters())
    return float("inf")


def of_timm(family: str) -> tuple[nn.Module, list[Tensor]]:
    import timm

    names = timm.list_models(module=family)
    for larger in ("large|huge|giant|gigantic|so[0-9]|xl", "base|medium|betwixt"):
        names = [each for each in names if not re.search(larger, each)] or names
    parameters, name = min((count_parameters(each), each) for each in names)
    settings = timm.get_pretrained_cfg(name)
    usual = settings.input_size if settings else (3, 224, 224)
    sizes = [(2 * BATCH, 3, 64, 64)] if settings and not settings.fixed_input_size else []
    sizes.append((BATCH, *usual))
    if parameters > MAX_PARAMETERS or sizes[0][-1] > MAX_SIDE:
        raise TooLargeError(f"{name}: {parameters / 1e6:.0f}M parameters, {sizes[0][-1]} pixels")
    model = timm.create_model(name, num_classes=10)
    for size in sizes:
        with contextlib.suppress(Exception), torch.no_grad():
            inputs = torch.randn(size)
            model.eval()(inputs)
            break
    vars(model)["variant"] = name
    return model, [inputs]


def timm_models() -> dict[str, Maker]:
    import timm

    return {family: functools.partial(of_timm, family) for family in timm.list_modules()}


class Logits(nn.Module):
    """transformers' cache of keys and values cannot be exported."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.model(input_ids=ids, attention_mask=mask).logits
        return logits


def of_transformers(name: str) -> tuple[nn.Module, list[Tensor]]:
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 99}
    sizes |= {
        "bert": {"intermediate_size": 64},
        "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
    }.get(name, {"intermediate_size": 64, "num_key_value_heads": 2, "tie_word_embeddings": True})
    config = transformers.AutoConfig.for_model(name, use_cache=False, **sizes)
    kind = "SequenceClassification" if name == "bert" else "CausalLM"
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config)
    ids, mask = torch.randint(99, (3, 11)), torch.arange(11) < torch.tensor([[11], [7], [4]])
    return Logits(model), [ids, mask.long()]


def transformers_models() -> dict[str, Maker]:
    return {name: functools.partial(of_transformers, name) for name in ("gpt2", "llama", "bert")}


COLLECTIONS = {
    "timm": timm_models,
    "torchvision": torchvision_models,
    "transformers": transformers_models,
}
