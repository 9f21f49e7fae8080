"""Pretrained transformers with their real weights, beside the library transformers."""

import argparse
import csv
import json
import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import harness

if TYPE_CHECKING:
    from torch import Tensor, nn

USUAL = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "google-bert/bert-base-uncased",
    "google/vit-base-patch16-224",
]
PROMPT = "The history of the city begins"
NEW_TOKENS = 32
BATCH = 4
EVALUATION_BATCHES = 8
RATE = 1e-4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", default=USUAL, help="on the Hub, or folders")
    parser.add_argument(
        "--steps", type=int, default=30, help="of fine-tuning the first; 0 for none"
    )
    parser.add_argument("--block", type=int, default=128)


def fetch(name: str) -> str:
    from huggingface_hub import snapshot_download

    wanted = ["model.safetensors", "config.json", "*_config.json", "tokenizer.json"]
    return name if Path(name).is_dir() else snapshot_download(name, allow_patterns=wanted)


def text_file(name: str) -> Path:
    return harness.real_data("wikitext-2") / f"{name}.txt"


def batches(folder: str, name: str, block: int, count: int) -> "Tensor":
    """[count, BATCH, block + 1]: the first blocks of a text, each with the token after it."""
    import torch
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(folder)(text_file(name).read_text(), verbose=False)
    rows = torch.tensor(ids.input_ids).unfold(0, block + 1, block)
    return rows[: count * BATCH].reshape(count, BATCH, block + 1)


def next_token_loss(model: "nn.Module", rows: "Tensor") -> "Tensor":
    from torch.nn.functional import cross_entropy

    return cross_entropy(model(rows[:, :-1]).logits.flatten(0, 1), rows[:, 1:].flatten())


def on_text(folder: str, block: int, steps: int, scored: int) -> harness.Config:
    return {
        "run": {"duration": f"{steps}ba", "batch_size": BATCH},
        "model": {"from": folder},
        "optimizer": {"plugin": "adamw", "lr": RATE},
        "train": {"plugin": "text", "source": text_file("valid"), "block": block, "shuffle": "no"},
        "eval": {"source": text_file("test"), "batches": scored, "shuffle": "no"},
        "checkpoint": {"every": "never"},
    }


def ours(config: harness.Config, scratch: Path, *words: object) -> str:
    file = harness.write_config(config, scratch)
    return harness.output_of([harness.BINARY, *words, "-c", file, f"--set=run.output={scratch}"])


def row(name: str, our_report: str, theirs: float, text: str = "") -> list[str]:
    loss = json.loads(our_report)["eval/loss"]
    return [name, f"{loss:.6f}", f"{theirs:.6f}", f"{abs(loss - theirs):.0e}", text]


def compare_language_model(name: str, folder: str, block: int, scratch: Path) -> list[str]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    start = prompt.input_ids.shape[1]
    count = min(NEW_TOKENS, model.config.max_position_embeddings - start)
    made = model.generate(**prompt, max_new_tokens=count, do_sample=False)[0, start:]
    config = on_text(folder, block, 1, 1)
    printed = ours(config, scratch, "generate", "--tokens", count, PROMPT)
    is_same = printed == f"{tokenizer.decode(made, skip_special_tokens=True)}\n"
    loss = next_token_loss(model, batches(folder, "test", block, 1)[0]).item()
    return row(name, ours(config, scratch, "eval"), loss, "the same" if is_same else "differs")


def on_table(folder: str, samples: list[str], scratch: Path) -> harness.Config:
    """The samples' classes are 0 and 1 in turn."""
    table = scratch / "rows.csv"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("x", "y"), *((x, i % 2) for i, x in enumerate(samples))])
    keys = {"plugin": "table", "source": table, "input": "x", "target": "y"}
    return {"run": {"duration": "1ba"}, "model": {"from": folder}, "train": keys, "eval": keys}


def compare_text_classifier(name: str, folder: str, scratch: Path) -> list[str]:
    """Its new head is the one that trainhost draws, in a step that changes nothing."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    texts = [line.strip() for line in text_file("test").read_text().splitlines() if line.strip()][
        :8
    ]
    config = {**on_table(folder, texts, scratch), "optimizer": {"plugin": "sgd", "lr": 0}}
    ours(config, scratch)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    head = AutoModelForSequenceClassification.from_pretrained(scratch / "bench").classifier
    model.classifier = head
    inputs = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    return row(
        name, ours(config, scratch, "eval"), model(**inputs, labels=torch.arange(8) % 2).loss.item()
    )


def compare_image_classifier(name: str, folder: str, scratch: Path) -> list[str]:
    import torch
    from PIL import Image
    from sklearn.datasets import load_sample_images  # type: ignore[import-untyped]
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    files = load_sample_images().filenames
    prepare = AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = prepare([Image.open(file) for file in files], return_tensors="pt")
    loss = AutoModelForImageClassification.from_pretrained(folder)(
        **inputs, labels=torch.arange(2)
    ).loss
    return row(name, ours(on_table(folder, files, scratch), scratch, "eval"), loss.item())


def compare(name: str, block: int) -> list[str]:
    import torch

    folder = fetch(name)
    kind = harness.read_json(Path(folder, "config.json"))["model_type"]
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        if kind == "bert":
            return compare_text_classifier(name, folder, Path(scratch))
        if kind in ("vit", "resnet", "convnext"):
            return compare_image_classifier(name, folder, Path(scratch))
        return compare_language_model(name, folder, block, Path(scratch))


def fine_tune(name: str, block: int, steps: int) -> list[str]:
    """Each side has its own dropout."""
    import torch
    from transformers import AutoModelForCausalLM

    folder = fetch(name)
    scored = batches(folder, "test", block, EVALUATION_BATCHES)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    def perplexity() -> float:
        with torch.no_grad():
            return math.exp(
                sum(next_token_loss(model.eval(), x).item() for x in scored) / len(scored)
            )

    before = perplexity()
    torch.manual_seed(42)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=RATE, fused=True)
    for rows in batches(folder, "valid", block, steps):
        torch.autograd.backward(next_token_loss(model, rows))
        optimizer.step()
        optimizer.zero_grad()
    theirs = perplexity()
    reached = harness.train(on_text(folder, block, steps, len(scored)))["eval/perplexity"]
    return [name, f"{before:.2f}", f"{reached:.2f}", f"{theirs:.2f}", f"{reached / theirs:.3f}"]


def run(arguments: argparse.Namespace) -> None:
    rows = [compare(name, arguments.block) for name in arguments.models]
    harness.print_table(["model", "our loss", "transformers'", "difference", "greedy text"], rows)
    if arguments.steps:
        header = ["fine-tuned", "perplexity before", "ours after", "transformers' after", "ratio"]
        print()
        harness.print_table(
            header, [fine_tune(arguments.models[0], arguments.block, arguments.steps)]
        )
