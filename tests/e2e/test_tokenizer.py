"""tokenizer.json, against `tokenizers`."""

import json
import random
import shutil

import pytest
from support.lent_tokenizer import LentTokenizer, RefusedError
from support.real_data import pretrained
from support.tokenizer_forms import END, FORMS, mixed_text, stored_form, tokenizer_file


@pytest.fixture(scope="module", params=FORMS)
def both(request, tmp_path_factory):
    path, theirs = tokenizer_file(request.param, tmp_path_factory.mktemp("tokenizer"))
    return LentTokenizer(path), theirs


def test_mixed_scripts_give_the_same_ids(both):
    ours, theirs = both
    assert ours.facts.size == theirs.get_vocab_size()
    for seed in range(400):
        text = mixed_text(seed, seed % 40)
        assert ours.encode(text)[0] == theirs.encode(text).ids, ascii(text)


def test_pairs_and_truncation_keep_the_template(both):
    ours, theirs = both
    draw = random.Random(0)
    for _ in range(300):
        text, pair = (" ".join(draw.choices("abc", k=draw.randrange(14))) for _ in range(2))
        pair, most = draw.choice([pair, pair, None]), draw.randrange(6, 24)
        theirs.enable_truncation(most)
        expected = theirs.encode(text, pair)
        theirs.no_truncation()
        assert ours.encode(text, pair, most) == (expected.ids, expected.type_ids), (
            text,
            pair,
            most,
        )


@pytest.mark.parametrize("skip_special", [False, True])
def test_decoding_gives_the_same_text(both, skip_special):
    ours, theirs = both
    for seed in range(200):
        ids = theirs.encode(mixed_text(seed, 12)).ids
        if seed % 2:  # characters then break
            ids = random.Random(seed).sample([*ids, ours.facts.size], len(ids))
        assert ours.decode(ids, skip_special) == theirs.decode(ids, skip_special)


@pytest.mark.parametrize(
    ("name", "end", "pad"),
    [("distilgpt2", 50256, 50256), ("SmolLM2-135M", 0, 0), ("bert-base-uncased", 102, 0)],
)
def test_the_end_and_pad_tokens_are_found_with_and_without_configs(tmp_path, name, end, pad):
    path = pretrained(name, "tokenizer.json")
    shutil.copy(path, tmp_path)
    for folder in (path.parent, tmp_path):
        facts = LentTokenizer(folder).facts
        assert (facts.end, facts.pad) == (end, pad)


@pytest.mark.parametrize(
    ("file", "config", "end"),
    [
        ("tokenizer_config.json", {"eos_token": "<|im_", "model_max_length": 10**30}, "<|im_"),
        ("special_tokens_map.json", {"eos_token": {"content": "<|im_start|>"}}, "<|im_start|>"),
        ("config.json", {"eos_token_id": [1, 0]}, "!"),
        ("config.json", {"eos_token_id": 10**6}, END),
    ],
)
def test_the_configs_beside_it_name_the_end_token(tmp_path, file, config, end):
    path, theirs = tokenizer_file("qwen", tmp_path)
    (tmp_path / file).write_text(json.dumps(config), encoding="utf-16")
    assert LentTokenizer(path).facts.end == theirs.token_to_id(end)


def split(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("model", {"type": "Unigram"}, "the model Unigram, which trainhost lacks"),
        ("model", {"byte_fallback": True}, "BPE with byte_fallback"),
        ("model", {"end_of_word_suffix": "</w>"}, "BPE with end_of_word_suffix"),
        ("model", {"merges": ["a zzz"]}, "a merge, number 1, of what is not in its vocabulary"),
        ("model", {"vocab": {"a": 1 << 40}}, 'gives the token "a" no id below 4,194,304'),
        ("normalizer", {"type": "Precompiled"}, "the normalizer Precompiled"),
        ("pre_tokenizer", {"type": "Metaspace"}, "the pre-tokenizer Metaspace"),
        ("pre_tokenizer", split("a", "Contiguous"), "behavior Contiguous"),
        ("pre_tokenizer", split("[^a[bc]]+"), 'cannot follow, from "[bc]]+" on'),
        ("pre_tokenizer", split("(a"), "PCRE2 refuses: missing closing parenthesis"),
        ("decoder", {"type": "CTC"}, "the decoder CTC"),
    ],
)
def test_a_kind_that_we_lack_is_refused_by_name(tmp_path, part, change, words):
    stored = json.loads(stored_form("qwen"))
    stored[part] |= change
    (tmp_path / "tokenizer.json").write_text(json.dumps(stored))
    with pytest.raises(RefusedError) as refusal:
        LentTokenizer(tmp_path)
    assert str(refusal.value).startswith(f"{tmp_path}/tokenizer.json: ")
    assert words in str(refusal.value)
