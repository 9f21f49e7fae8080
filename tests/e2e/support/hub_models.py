"""Small random models and tokenizers, saved as transformers and timm save theirs."""

import csv
import random

import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

from support import photos

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

END = "<|endoftext|>"
WORDS = ["the", "a", "cat", "dog", "sat", "ran", "on", "in", "mat", "house", "quickly", "étoile"]
WORDS += ["東京", "happy", "sad", ",", ".", "!", "12", "345"]

CONFIG = """\
[run]
duration = 1ba
batch_size = 4
threads = 1
loggers = jsonl
[model]
from = base
[optimizer]
plugin = sgd
momentum = 0.9
[train]
shuffle = false
"""

DECODER = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 16,
    "initializer_range": 0.3,
}
GPT2 = {"n_embd": 24, "n_layer": 2, "n_head": 3, "n_positions": 16, "initializer_range": 0.3}
GPT2 |= dict.fromkeys(["embd_pdrop", "attn_pdrop", "resid_pdrop"], 0.0)
ENCODER = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "initializer_range": 0.3,
}
VIT = ENCODER | {"image_size": 24, "patch_size": 8}


def sentences(count, seed=0, most=9):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=chance.randint(1, most))) for _ in range(count)]


TEXT = "\n".join(sentences(60))
ON_TEXT = {"train.plugin": "text", "train.source": "text.txt"}
ON_TABLE = {
    "train.plugin": "table",
    "train.source": "rows.csv",
    "train.input": "text",
    "train.target": "label",
}
ON_PHOTOS = {"train.plugin": "imagefolder", "train.source": "photos"}
NAMES = ["ant", "bee", "cat"]
LABELS = torch.tensor([0, 0, 1, 2])


def byte_tokenizer():
    inner = tokenizers.ByteLevelBPETokenizer()
    inner.train_from_iterator(sentences(200), 300, special_tokens=[END], show_progress=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner._tokenizer, eos_token=END)


def word_tokenizer():
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##ly", "quick", "etoile"]
    return transformers.BertTokenizer(vocab={name: number for number, name in enumerate(names)})


def unsettled(model):
    """Biases and norms off their first values, where a mistake could hide."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    return model


def save_language_model(folder, kind, dtype=torch.float32, shard="1GB", **changes):
    torch.manual_seed(0)
    tokenizer = byte_tokenizer()
    ids = {"vocab_size": len(tokenizer) + 3, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(
        kind, **(GPT2 if kind == "gpt2" else DECODER) | ids | changes
    )
    model = unsettled(transformers.AutoModelForCausalLM.from_config(config)).to(dtype)
    model.save_pretrained(folder, max_shard_size=shard)
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_bert(folder, kind=transformers.BertForSequenceClassification, **changes):
    torch.manual_seed(0)
    tokenizer = word_tokenizer()
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 40}
    unsettled(kind(transformers.BertConfig(**ENCODER | sizes | changes))).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_vit(folder, **changes):
    torch.manual_seed(0)
    config = transformers.ViTConfig(**VIT | {"num_labels": 3} | changes)
    unsettled(transformers.ViTForImageClassification(config)).save_pretrained(folder)
    transformers.ViTImageProcessor(size=24).save_pretrained(folder)


def write_table(path, **columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def blocks(tokenizer, text, block):
    """The inputs and targets that the data set `text` cuts from one document."""
    ids = torch.tensor([*tokenizer(text).input_ids, tokenizer.eos_token_id])
    count = (len(ids) - 1) // block
    return ids[: count * block].view(count, block), ids[1 : count * block + 1].view(count, block)


def next_token_loss(model, inputs, targets):
    return functional.cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten())


def write_photos(host):
    """Four photos in the order of the data set, of which two are wide and two tall."""
    host.write("run.ini", CONFIG + "plugin = imagefolder\nsource = photos\n")
    paths = [host.folder / "photos" / NAMES[label] / f"{i}.png" for i, label in enumerate(LABELS)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        photos.picture(number, *((50, 71), (64, 45))[number % 2]).save(path)
    return paths


def in_transformers(folder, files):
    model, report = transformers.AutoModelForImageClassification.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values())
    prepare = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return model, prepare([Image.open(file) for file in files], return_tensors="pt").pixel_values


def our_step(host, settings, name="run"):
    """As support.one_step's, for CONFIG."""
    host.run("-c", host.write(f"{name}.ini", CONFIG), settings=settings)
    output = host.output(name)
    momentum = load_file(output.latest() / "optimizer.safetensors")
    gradients = {key.removesuffix(".momentum_buffer"): value for key, value in momentum.items()}
    return output.metric("train/loss")[1], load_file(output.path / "model.safetensors"), gradients


def their_step(model, loss, folder):
    """The gradients get the names that the model saves its tensors under, by saving them."""
    loss.backward()
    for parameter in model.parameters():
        parameter.data = parameter.grad
    model.save_pretrained(folder)
    return loss.item(), {}, load_file(folder / "model.safetensors")
