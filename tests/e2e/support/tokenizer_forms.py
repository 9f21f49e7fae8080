"""Tokenizers of each form that trainhost reads, made by `tokenizers`, and text to strain them."""

import functools
import json
import random

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from support.real_data import pretrained

END = "<|endoftext|>"
REAL = ["distilgpt2", "SmolLM2-135M", "bert-base-uncased"]
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# Letters of many scripts, marks, digits, symbols and controls, all in Unicode since its version 9.
RANGES = [
    *[(0x20, 0x7E)] * 4,
    *[(0x1, 0x1F), (0x7F, 0x24F), (0x300, 0x36F), (0x391, 0x3A1), (0x3A3, 0x3C9), (0x400, 0x486)],
    *[(0x5D0, 0x5EA), (0x620, 0x66D), (0x901, 0x96F), (0xE01, 0xE3A), (0x1100, 0x1175)],
    *[(0x1E00, 0x1EFF), (0x2000, 0x2064), (0x2150, 0x2189), (0x3000, 0x303F), (0x3041, 0x3096)],
    *[(0x4E00, 0x4E40), (0xAC00, 0xAC40), (0xE000, 0xE004), (0xFB00, 0xFB06), (0xFF01, 0xFF9F)],
    *[(0x1D400, 0x1D433), (0x1F600, 0x1F64F), (0x20000, 0x20010), (0x2B810, 0x2B830)],
]
PHRASES = [
    *["the", "of", "The", "don't", "I'LL", "it's", "we've", "12345678", "3.14"],
    *["naïve", "cafe\u0301", "İstanbul", "ΟΔΟΣ", "Straße"],
    *["\n", "\n\n", "\r\n", "\t", "  ", "   \n ", "\xa0", "\u180e", "\ufffd", "\ufeff", " ?", " ."],
    *[END, "<|im_start|>", "<|im_", "[SEP]", "[sep]", "[MASK]", "<mask>", "<br>", "New York, NY"],
    *["ing", "HÉllo", "hello", "a" * 120, "。", "x²", "do not", "👩‍👩‍👧"],
]


def mixed_text(seed, parts):
    draw = random.Random(seed)

    def part():
        if draw.random() < 0.5:
            return draw.choice(PHRASES)
        return "".join(
            chr(draw.randint(*where)) for where in [draw.choice(RANGES)] * draw.randint(1, 6)
        )

    return "".join(part() + draw.choice(["", " "]) for _ in range(parts))


def trained(model, trainer, normalizer, splitter, decoder):
    made = Tokenizer(model)
    made.normalizer, made.pre_tokenizer, made.decoder = normalizer, splitter, decoder
    made.train_from_iterator([mixed_text(-1, 3000)], trainer)
    return made


def byte_level(splitter, normalizer=None, special=(END,), **options):
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        initial_alphabet=pre.ByteLevel.alphabet(),
        special_tokens=list(special),
        show_progress=False,
    )
    return trained(models.BPE(**options), trainer, normalizer, splitter, decoders.ByteLevel())


def split_then_bytes(pattern):
    split = pre.Split(Regex(pattern), "isolated")
    return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def qwen():
    made = byte_level(split_then_bytes(QWEN_PATTERN), norm.NFC())
    made.add_special_tokens(["<|im_start|>", "<|im_"])
    made.add_tokens([AddedToken("New York, NY", normalized=False)])
    return made


def llama3():
    """With whole words that no merge reaches, so that `ignore_merges` matters."""
    splitter = split_then_bytes(QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|"))
    stored = json.loads(byte_level(splitter, special=[END, "<s>"], ignore_merges=True).to_str())
    del stored["model"]["merges"][100:]
    made = Tokenizer.from_str(json.dumps(stored))
    template = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])
    made.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return made


def roberta():
    made = byte_level(pre.ByteLevel(add_prefix_space=True), special=["<s>", "<pad>", "</s>"])
    made.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    made.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<br>", rstrip=True)])
    made.add_tokens([AddedToken("ing", single_word=True)])
    return made


def cased_bert():
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(
        vocab_size=1500, limit_alphabet=500, special_tokens=special, show_progress=False
    )
    normalizer = norm.BertNormalizer(lowercase=False)
    made = trained(
        models.WordPiece(), trainer, normalizer, pre.BertPreTokenizer(), decoders.WordPiece()
    )
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return made


def by_characters():
    """The BPE of the library's tutorial, with the other normalizers and pre-tokenizers."""
    trainer = trainers.BpeTrainer(
        vocab_size=700, limit_alphabet=300, special_tokens=["[UNK]", END], show_progress=False
    )
    normalizer = norm.Sequence([norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.NFKC()])
    steps = [pre.WhitespaceSplit(), pre.Split(".", "removed"), pre.Whitespace(), pre.Punctuation()]
    model = models.BPE(unk_token="[UNK]", fuse_unk=True)
    made = trained(model, trainer, normalizer, pre.Sequence([*steps, pre.Digits()]), None)
    made.add_tokens(["HÉllo"])
    return made


MADE = {each.__name__: each for each in [qwen, llama3, roberta, cased_bert, by_characters]}
FORMS = [*REAL, *MADE]


@functools.cache
def stored_form(name):
    return MADE[name]().to_str()


def tokenizer_file(name, folder):
    """Its path, and what `tokenizers` reads from there."""
    if name in REAL:
        path = pretrained(name, "tokenizer.json")
    else:
        path = folder / "tokenizer.json"
        path.write_text(stored_form(name))
    return path, Tokenizer.from_file(str(path))
