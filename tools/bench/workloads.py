"""The training workloads that both sides run."""

import random
from dataclasses import dataclass, field, replace

DATA_SIDE = 28  # Fashion-MNIST's


@dataclass(frozen=True)
class Images:
    channels: int
    side: int

    def __str__(self) -> str:
        return f"{self.channels}x{self.side}x{self.side}"


class Scenes(Images):
    """Images with a class for each pixel."""


@dataclass(frozen=True)
class Text:
    vocabulary: int
    block: int

    def __str__(self) -> str:
        return f"{self.block} of {self.vocabulary:,} words"

    def ids(self, samples: int) -> list[int]:
        """Every word once, then random ones: enough for so many samples."""
        count = samples * self.block + 1
        later = random.Random(0).choices(range(self.vocabulary), k=count)
        return [*range(self.vocabulary), *later][: max(count, self.vocabulary)]


class Tokens(Text):
    """For a language model, which scores the next token at each position."""

    def __str__(self) -> str:
        return f"{self.block:,} tokens"

    def ids(self, samples: int) -> list[int]:
        return random.Random(0).choices(range(self.vocabulary), k=samples * self.block + 1)


@dataclass(frozen=True)
class Workload:
    model: str
    batch_size: int
    data: Images | Text
    optimizer: str
    options: dict[str, float]  # the optimizer's, which both sides spell alike
    steps: int  # that PyTorch is timed for in one turn
    warm_up: int = 1  # its steps before the first turn
    classes: int = 10
    config: dict[str, object] = field(default_factory=dict)  # the options of trainhost's model
    title: str = ""  # of the model with that config
    lora: tuple[str, ...] = ()  # the layers that get adapters
    imported: bool = False  # trainhost trains PyTorch's model, from an exported file

    def __str__(self) -> str:
        model = (self.title or f"`{self.model}`") + " with LoRA" * bool(self.lora)
        optimizer = OPTIMIZERS[self.optimizer] + " with momentum" * ("momentum" in self.options)
        classes = f", {self.classes:,} classes" * (self.classes != Workload.classes)
        return f"{model}, {self.batch_size} x {self.data}{classes}, {optimizer}"


OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}  # as torch.optim spells them
MOMENTUM = {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
ADAM = {"lr": 0.001}
ADAMW = {"lr": 1e-4, "weight_decay": 0.01}
LORA_RANK, LORA_ALPHA = 8, 16

MAIN = {
    "mnist": Workload("mnist_cnn", 2048, Images(1, 28), "sgd", {"lr": 0.01}, steps=4, warm_up=2),
    # The warm-up sees every word, so that none of Adam's moments is still 0.
    "lstm": Workload("lstm_classifier", 32, Text(33278, 35), "adam", ADAM, steps=90, warm_up=30),
    "resnet18-32": Workload("resnet18", 128, Images(3, 32), "sgd", MOMENTUM, steps=6, warm_up=2),
    "resnet50-32": Workload(
        "resnet50", 128, Images(3, 32), "sgd", MOMENTUM, steps=2, warm_up=2, classes=1000
    ),
    "resnet18-224": Workload("resnet18", 32, Images(3, 224), "adam", ADAM, steps=1, warm_up=2),
}

# One model of each other family, with the batch and the optimizer of the recipe that names it, at
# that recipe's size or the least that the model takes.
FAMILIES = {
    "alexnet": Workload("alexnet", 128, Images(3, 63), "sgd", MOMENTUM, steps=3, warm_up=2),
    "vgg": Workload("vgg11_bn", 128, Images(3, 32), "sgd", MOMENTUM, steps=2),
    "densenet": Workload("densenet121", 128, Images(3, 32), "sgd", MOMENTUM, steps=2),
    "inception": Workload("inception_v3", 128, Images(3, 75), "sgd", MOMENTUM, steps=1),
    "squeezenet": Workload("squeezenet1_1", 128, Images(3, 32), "sgd", MOMENTUM, steps=12),
    "resnet50v2": Workload("resnet50v2", 128, Images(3, 32), "adam", ADAM, steps=2),
    "efficientnet": Workload("efficientnet_b0", 32, Images(3, 224), "adam", ADAM, steps=1),
    "convnext": Workload("convnext_tiny", 32, Images(3, 224), "adam", ADAM, steps=1),
}

# The language models' options are also the keys of their configs in transformers.
DISTILGPT2: dict[str, object] = {
    "n_layer": 6,
    "n_embd": 768,
    "n_head": 12,
    "embd_pdrop": 0.1,
    "attn_pdrop": 0.1,
    "resid_pdrop": 0.1,
}
SMOLLM2: dict[str, object] = {
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rope_theta": 100000.0,
    "rms_norm_eps": 1e-5,
    "initializer_range": 1 / 24,
    "tie_word_embeddings": True,
}
VIT_TINY: dict[str, object] = {
    "library": "timm",
    "hidden_size": 192,
    "intermediate_size": 768,
    "num_attention_heads": 3,
    "layer_norm_eps": 1e-6,
}


def with_adamw(model: str, batch_size: int, data: Images | Text, steps: int) -> Workload:
    return Workload(model, batch_size, data, "adamw", ADAMW, steps, warm_up=2)


GPT2 = replace(with_adamw("gpt2", 2, Tokens(50257, 256), 1), config=DISTILGPT2, title="distilgpt2")
LLAMA = replace(with_adamw("llama", 2, Tokens(49152, 256), 1), config=SMOLLM2, title="SmolLM2-135M")

TRANSFORMERS = {
    "gpt2": GPT2,
    "llama": LLAMA,
    "vit": replace(with_adamw("vit", 16, Images(3, 224), 2), config=VIT_TINY, title="ViT-Tiny"),
    "llama-lora": replace(LLAMA, lora=("q_proj", "v_proj")),
    "gpt2-1024": replace(GPT2, batch_size=1, data=Tokens(50257, 1024)),
}

IMPORTED = {
    workload.model: replace(workload, imported=True)
    for workload in (
        with_adamw("mobilenet_v3_large", 16, Images(3, 224), 4),
        with_adamw("regnet_y_400mf", 16, Images(3, 224), 4),
        with_adamw("swin_t", 8, Images(3, 224), 1),
        with_adamw("unet", 8, Scenes(3, 128), 2),
    )
}

WORKLOADS = MAIN | FAMILIES | TRANSFORMERS | IMPORTED
LAUNCHED = MAIN | TRANSFORMERS  # whose start, peak memory and GFLOP are measured

PHOTOS = "resnet50-224"  # ImageNet's usual step, which trainhost makes from JPEGs
LARGE = {  # the sizes that a GPU is used for
    PHOTOS: Workload("resnet50", 256, Images(3, 224), "sgd", MOMENTUM, steps=1, classes=1000),
    "gpt2-124m": replace(  # as it is pretrained today, without dropout
        GPT2,
        batch_size=16,
        data=Tokens(50257, 1024),
        config=DISTILGPT2 | {"n_layer": 12, "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0},
        title="GPT-2",
    ),
}
ON_GPU = LARGE | MAIN | TRANSFORMERS | IMPORTED

EPOCH = "resnet18-32"  # whose step the whole epoch from S3 has
EVAL_BATCH_SIZE = 64

# The arithmetic that both sides are held to; avx2 is fp32 without wider instructions.
MODES = ("fp32", "bf16", "avx2")


@dataclass(frozen=True)
class Table:
    """The step of some workloads in one mode."""

    workloads: dict[str, Workload]
    mode: str
    title: str


# By the part of `speed` that measures them.
TABLES = {
    "fp32": Table(MAIN, "fp32", "a step in fp32"),
    "bf16": Table(MAIN, "bf16", "a step in bf16, against PyTorch's faster precision"),
    "avx2": Table(MAIN, "avx2", "a step in fp32, both held to AVX2"),
    "transformers": Table(TRANSFORMERS, "fp32", "a step of transformers, in fp32"),
    "transformers-bf16": Table(TRANSFORMERS, "bf16", "a step of transformers, in bf16"),
    "transformers-avx2": Table(TRANSFORMERS, "avx2", "a step of transformers, both held to AVX2"),
    "imported": Table(IMPORTED, "fp32", "a step of imported models, in fp32"),
    "families": Table(FAMILIES, "fp32", "a step of the other families, in fp32"),
}


def parts_of(name: str) -> dict[str, str]:
    """The parts that have a workload's step, by mode."""
    return {table.mode: part for part, table in TABLES.items() if name in table.workloads}
