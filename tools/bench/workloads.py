"""The training workloads that both sides run."""

import random
from dataclasses import dataclass

DATA_SIDE = 28  # Fashion-MNIST's


@dataclass(frozen=True)
class Images:
    channels: int
    side: int


@dataclass(frozen=True)
class Text:
    vocabulary: int
    block: int

    def ids(self, samples: int) -> list[int]:
        """Every word once, then random ones: enough for so many samples."""
        count = samples * self.block + 1
        later = random.Random(0).choices(range(self.vocabulary), k=count)
        return [*range(self.vocabulary), *later][: max(count, self.vocabulary)]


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

    def __str__(self) -> str:
        if isinstance(self.data, Images):
            sample = f"{self.data.channels}x{self.data.side}x{self.data.side}"
        else:
            sample = f"{self.data.block} of {self.data.vocabulary:,} words"
        optimizer = OPTIMIZERS[self.optimizer] + " with momentum" * ("momentum" in self.options)
        classes = f", {self.classes:,} classes" * (self.classes != Workload.classes)
        return f"`{self.model}`, {self.batch_size} x {sample}{classes}, {optimizer}"


OPTIMIZERS = {"sgd": "SGD", "adam": "Adam"}  # as torch.optim spells them
MOMENTUM = {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
ADAM = {"lr": 0.001}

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

WORKLOADS = MAIN | FAMILIES

PHOTOS = "resnet50-224"  # ImageNet's usual step, which trainhost makes from JPEGs
ON_GPU = MAIN | {
    PHOTOS: Workload("resnet50", 256, Images(3, 224), "sgd", MOMENTUM, steps=1, classes=1000)
}

EPOCH = "resnet18-32"  # whose step the whole epoch from S3 has
EVAL_BATCH_SIZE = 64

# The arithmetic that both sides are held to; avx2 is fp32 without wider instructions.
MODES = ("fp32", "bf16", "avx2")
