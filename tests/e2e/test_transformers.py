"""`gpt2`, `llama` and `bert` from transformers' folders: a step, the result, and their text."""

import json
import shutil

import pytest
import torch
import transformers
from support import hub_models, one_step
from support.hub_models import (
    CONFIG,
    ON_TABLE,
    ON_TEXT,
    TEXT,
    blocks,
    next_token_loss,
    save_bert,
    save_language_model,
    sentences,
)
from support.hub_server import HubServer
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 50.0,
    "factor": 8.0,
    "low_freq_factor": 0.3,
    "high_freq_factor": 1.5,
    "original_max_position_embeddings": 12,
}
LANGUAGE_MODELS = {
    "gpt2": ("gpt2", {}),
    "gpt2-untied": (
        "gpt2",
        {
            "tie_word_embeddings": False,
            "n_inner": 20,
            "activation_function": "relu",
            "scale_attn_by_inverse_layer_idx": True,
        },
    ),
    "gpt2-fp16": ("gpt2", {"dtype": torch.float16}),
    "smollm2-bf16-sharded": (
        "llama",
        {"tie_word_embeddings": True, "rope_theta": 1e5, "dtype": torch.bfloat16, "shard": "8KB"},
    ),
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True, "pad_token_id": 199}),
    "llama3": ("llama", {"rope_parameters": LLAMA3}),
    "llama-linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 10}),
}


def assert_step_agrees(ours, theirs):
    assert one_step.gradient_error(ours, theirs) <= one_step.MEDIAN_GRADIENT_TOLERANCE


@pytest.fixture
def gpt2(host):
    """A folder `base` and a run.ini that trains it on a text. It is the tokenizer."""
    host.write("text.txt", TEXT)
    host.write("run.ini", CONFIG + "plugin = text\nsource = text.txt\n")
    return save_language_model(host.folder / "base", "gpt2")


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_language_models_step_agrees_and_its_result_opens(host, name):
    kind, changes = LANGUAGE_MODELS[name]
    tokenizer = save_language_model(host.folder / "base", kind, **changes)
    host.write("text.txt", TEXT)
    scored = {"eval.source": "text.txt", "optimizer.lr": 0.05}
    ours = hub_models.our_step(host, ON_TEXT | scored)
    inputs, targets = blocks(tokenizer, TEXT, 16)
    assert (inputs[:4] == 199).any()
    model = AutoModelForCausalLM.from_pretrained(host.folder / "base", dtype=torch.float64)
    loss = next_token_loss(model, inputs[:4], targets[:4])
    assert_step_agrees(ours, hub_models.their_step(model, loss, host.folder / "gradients"))

    output = host.output()
    result, report = AutoModelForCausalLM.from_pretrained(output.path, output_loading_info=True)
    assert not any(report.values())
    expected = next_token_loss(result, inputs, targets).item()
    assert output.metric("eval/loss")[1] == pytest.approx(expected, rel=1e-5)
    rates = [output.metric(f"train/{unit}_per_second")[1] for unit in ("tokens", "samples")]
    assert rates[0] == pytest.approx(16 * rates[1], rel=1e-3)


@pytest.mark.parametrize("pairs", [False, True])
def test_berts_step_agrees_whatever_the_padding(host, pairs):
    tokenizer = save_bert(host.folder / "base", num_labels=3)
    texts = [sentences(5, seed) for seed in range(1 + pairs)]
    texts[0][4] = "cat " * 25  # the rest are padded to it, though it is not in the batch
    hub_models.write_table(host.folder / "rows.csv", text=texts[0], more=texts[-1], label="bacab")
    ours = hub_models.our_step(host, ON_TABLE | {"train.input": "text, more" if pairs else "text"})
    model = AutoModelForSequenceClassification.from_pretrained(host.folder / "base").double()
    batch = tokenizer(*(each[:4] for each in texts), padding=True, return_tensors="pt")
    loss = model(**batch, labels=torch.tensor([1, 0, 2, 0])).loss
    assert_step_agrees(ours, hub_models.their_step(model, loss, host.folder / "gradients"))


def test_bert_gets_a_head_and_predicts_as_its_result_does_in_transformers(host):
    save_bert(host.folder / "base", transformers.BertForPreTraining)
    texts = [*sentences(20), "dog " * 60]
    labels = ["happy" if "happy" in text else "=sad" for text in texts]
    hub_models.write_table(host.folder / "rows.csv", text=texts, label=labels)
    hub_models.our_step(host, ON_TABLE | {"optimizer.lr": 0.05})
    shutil.rmtree(host.folder / "base")
    classify = transformers.pipeline("text-classification", str(host.output().path))
    expected = classify(texts, truncation=True, max_length=40)

    hub_models.write_table(host.folder / "new.csv", text=texts)
    (host.folder / "new.txt").write_text("\r\n".join([*texts, ""]), "utf-16")
    for given, count in [(["new.csv"], 21), (["new.txt"], 21), (["--text", texts[0]], 1)]:
        printed = host.run("predict", "-c", "run.ini", *given, settings=ON_TABLE).stdout
        best = [json.loads(line)["top"][0] for line in printed.splitlines()]
        assert [one["name"] for one in best] == [one["label"] for one in expected[:count]]
        scores = [one["score"] for one in expected[:count]]
        assert [one["probability"] for one in best] == pytest.approx(scores, abs=1e-5)
        alone = host.run("predict", "--checkpoint", "runs/run", *given, settings={"run.threads": 1})
        assert alone.stdout == printed
    printed = host.run("predict", "--checkpoint", "runs/run", "--format=csv", "--text", '=a, "b"')
    assert printed.stdout.splitlines()[1].startswith('"\'=a, ""b""",')
    shutil.copy(host.output().path / "model.safetensors", host.folder / "alone")
    refused = host.run("predict", "--checkpoint", "alone", "--text", "cat", status=2)
    assert "needs its run's tokenizer.json" in refused.stderr
    refused = host.run("predict", "-c", "run.ini", "a cat", settings=ON_TABLE, status=1)
    assert "write --text before it" in refused.stderr
    refused = host.run("generate", "-c", "run.ini", "a cat", settings=ON_TABLE, status=2)
    assert "is no language model" in refused.stderr


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", hub_models.GPT2),
        ("llama", hub_models.DECODER | {"model_type": "qwen2"}),
    ],
)
def test_a_new_model_starts_as_transformers_starts_it_and_opens_there(host, kind, options):
    tokenizer = hub_models.byte_tokenizer()
    tokenizer.save_pretrained(host.folder / "words")
    host.write("text.txt", TEXT)
    settings = {f"model.{key}": value for key, value in options.items()} | {
        "model.from": "",
        "model.plugin": kind,
        "train.tokenizer": "words/tokenizer.json",
        "train.block": 16,
        "eval.source": "text.txt",
        "optimizer.lr": 0,
    }
    _, weights, _ = hub_models.our_step(host, ON_TEXT | settings)
    folder = host.output().path
    result = AutoModelForCausalLM.from_pretrained(folder)
    assert result.config.eos_token_id == tokenizer.eos_token_id
    assert AutoTokenizer.from_pretrained(folder).eos_token == hub_models.END
    expected = next_token_loss(result, *blocks(tokenizer, TEXT, 16)).item()
    assert host.output().metric("eval/loss")[1] == pytest.approx(expected, rel=1e-5)
    one_step.assert_same_distribution(weights, AutoModelForCausalLM.from_config(result.config))


def test_the_shortest_settings_train_as_transformers_trainer_would(host, gpt2):
    host.write("run.ini", "[run]\nduration = 1ba\n[model]\nfrom = base\n")
    host.run("-c", "run.ini", settings=ON_TEXT)
    assert host.output().metric("train/lr") == {1: pytest.approx(5e-5)}
    assert host.output().summary()["samples"] == 8
    host.run("-c", "run.ini", settings=ON_TEXT | {"run.name": "own", "optimizer.plugin": "adamw"})
    assert host.output("own").metric("train/lr") == {1: pytest.approx(1e-3)}


def test_the_architecture_alone_leaves_the_weights(host, gpt2):
    (host.folder / "base" / "model.safetensors").unlink()
    host.run("-c", "run.ini", settings={"model.pretrained": "no", "model.n_layer": 1})
    assert len(AutoModelForCausalLM.from_pretrained(host.output().path).transformer.h) == 1


def test_greedy_text_is_transformers_token_for_token(host, gpt2):
    model = AutoModelForCausalLM.from_pretrained(host.folder / "base")
    ids = gpt2("the cat", return_tensors="pt").input_ids
    start = ids.shape[1]
    for _ in range(30):  # past its 16 positions
        scores = model(ids[:, -16:]).logits[:, -1, : len(gpt2)]
        ids = torch.cat([ids, scores.argmax(-1, keepdim=True)], 1)
    assert gpt2.eos_token_id not in ids
    printed = host.run("generate", "-c", "run.ini", "--tokens", 30, "the cat").stdout
    assert printed == shown(gpt2.decode(ids[0, start:])) + "\n"


def shown(text):
    """What would steer a terminal is spelt out."""
    steers = [*range(9), *range(11, 32), *range(127, 160)]
    return text.translate({c: "".join(f"\\x{b:02x}" for b in chr(c).encode()) for c in steers})


def test_a_trained_model_recites_and_stops_at_the_end_token(host, gpt2):
    hub_models.write_table(host.folder / "rows.csv", text=["cat"] * 4, answer=[" 東京 sat"] * 4)
    settings = {
        "train.source": "rows.csv",
        "train.target": "answer",
        "run.duration": "60ba",
        "checkpoint.every": "never",
        "optimizer.lr": 0.02,
    }
    host.run("-c", "run.ini", settings=settings)
    shutil.rmtree(host.folder / "base")

    def generate(*flags, **more):
        return host.run("generate", "-c", "run.ini", *flags, "cat", settings=settings | more).stdout

    assert generate() == generate("--temperature", 0.01) == " 東京 sat\n"
    assert host.run("generate", "--checkpoint", "runs/run", "cat").stdout == " 東京 sat\n"
    hot = [generate("--temperature", 50, **{"run.seed": seed}) for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]
    refused = host.run("predict", "-c", "run.ini", "--text", "cat", settings=settings, status=2)
    assert "trainhost generate" in refused.stderr


def test_a_run_from_the_hub_resumes_to_the_same_bytes_when_the_hub_has_lost_the_model(host, gpt2):
    settings = {"model.from": "hf://owner/tiny", "run.duration": "6ba", "model.resid_pdrop": 0.1}
    with HubServer() as hub:
        hub.publish("owner/tiny", host.folder / "base")
        host.run("-c", "run.ini", settings=settings | {"run.name": "whole"}, env=hub.env)
        stop = {"run.stop_after": "2ba"}
        host.run("-c", "run.ini", settings=settings | stop, env=hub.env, status=75)
    with HubServer() as hub:
        said = host.run("-c", "run.ini", settings=settings, env=hub.env).stderr
        assert "resuming" in said
        assert "warning" not in said
        other = settings | {"model.from": "base"}
        assert "[model] from was" in host.run("-c", "run.ini", settings=other, status=2).stderr
    assert host.output().model_bytes() == host.output("whole").model_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "t5"}, 'the architecture "t5" is not built in'),
        ({"model_type": "mistral"}, "[model] plugin = torch"),
        ({"quantization_config": {"bits": 4}}, '"gpt2" with this quantization_config is not'),
        ({"model_type": None}, 'has no "model_type"'),
        ({"activation_function": "mish"}, "base/config.json: [model] activation_function = mish"),
        ({"n_head": 5}, "n_head is 5, which does not divide 24"),
        ({"model_type": "llama", "rope_scaling": {"type": "yarn"}} | hub_models.DECODER, '"yarn"'),
    ],
)
@pytest.mark.sanitized
def test_what_is_not_built_in_is_refused_by_name(host, gpt2, changes, message):
    path = host.folder / "base" / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    assert message in host.run("-c", "run.ini", status=2).stderr
    assert not host.output().path.exists()


def test_a_downloaded_config_sets_none_of_the_hosts_keys(host, gpt2):
    path = host.folder / "base" / "config.json"
    hostile = {"weights": "elsewhere", "plugin": "mlp", "freeze": "*", "lora": "*"}
    path.write_text("\ufeff" + json.dumps(json.loads(path.read_text()) | hostile))
    host.run("-c", "run.ini")
    assert "weights = base\n" in (host.output().path / "config.ini").read_text()


def test_mistakes_in_the_settings_are_named(host, gpt2):
    def refusal(**settings):
        return host.run("-c", "run.ini", settings=settings, status=2).stderr

    assert "hf://OWNER/NAME" in refusal(**{"model.from": "owner/name"})
    assert "has 20 tokens, but n_positions is 16" in refusal(**{"train.block": 20})
    mine = host.write("runs/run/config.json", "{}")
    assert "config.json: is there" in refusal()
    assert mine.read_text() == "{}"
