"""LoRA on transformers' models: PEFT opens the adapter, and from_pretrained the merged result."""

import shutil

import pytest
import torch
import transformers
from support import hub_models, lora_step, one_step
from support.hub_models import (
    LABELS,
    ON_PHOTOS,
    ON_TABLE,
    ON_TEXT,
    TEXT,
    in_transformers,
    next_token_loss,
)
from support.sagemaker import Container
from transformers.conversion_mapping import get_checkpoint_conversion_mapping


def assert_agrees(host, settings, auto, loss_of, renames=(), **options):
    """The data is one batch, which the run also evaluates."""
    host.write("step.ini", hub_models.CONFIG)
    settings = settings | {"eval.source": settings["train.source"], "optimizer.lr": 0.05}
    output, ours = lora_step.our_step(host, "run", settings)
    for old, new in renames:
        ours = (*ours[:2], {name.replace(old, new): t for name, t in ours[2].items()})
    base = auto.from_pretrained(host.folder / "base", dtype=torch.float64, **options)

    model = lora_step.opened(base, output.path / "first")
    loss = loss_of(model)
    loss.backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    theirs = lora_step.with_our_names((loss.item(), {}, gradients))
    one_step.assert_gradients_agree([one_step.gradient_error(ours, theirs)])

    merged, report = auto.from_pretrained(
        output.path, output_loading_info=True, dtype=torch.float64
    )
    assert not any(report.values())
    assert output.metric("eval/loss")[2] != pytest.approx(loss.item(), rel=1e-3)
    for result in merged, lora_step.opened(base, output.path / "adapter"):
        assert output.metric("eval/loss")[2] == pytest.approx(loss_of(result).item(), rel=1e-5)
    return model.peft_config["default"]


@pytest.mark.parametrize(
    ("kind", "globs", "layers"), [("gpt2", "*", 8), ("llama", "*.q_proj, *.v_proj, lm_head", 5)]
)
def test_a_language_model(host, kind, globs, layers):
    """GPT-2's head is tied to its embedding, and so gets no adapter."""
    tokenizer = hub_models.save_language_model(host.folder / "base", kind)
    host.write("text.txt", TEXT)
    inputs, targets = hub_models.blocks(tokenizer, TEXT, 16)
    settings = ON_TEXT | {"model.lora": globs, "run.batch_size": len(inputs)}
    auto = transformers.AutoModelForCausalLM
    config = assert_agrees(host, settings, auto, lambda m: next_token_loss(m, inputs, targets))
    assert (len(config.target_modules), config.modules_to_save) == (layers, None)
    assert config.base_model_name_or_path.endswith("base")


def test_bert_with_a_new_head(host):
    tokenizer = hub_models.save_bert(host.folder / "base", transformers.BertForPreTraining)
    texts = hub_models.sentences(4)
    hub_models.write_table(host.folder / "rows.csv", text=texts, label="baca")
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    config = assert_agrees(
        host,
        ON_TABLE | {"model.lora": "*.query, *.value"},
        transformers.AutoModelForSequenceClassification,
        lambda model: model(**batch, labels=torch.tensor([1, 0, 2, 0])).loss,
        num_labels=3,
    )
    assert config.modules_to_save == ["classifier"]


def test_vit(host):
    files = hub_models.write_photos(host)
    hub_models.save_vit(host.folder / "base")
    pixels = in_transformers(host.folder / "base", files)[1].double()
    assert_agrees(
        host,
        ON_PHOTOS | {"model.lora": "*"},
        transformers.AutoModelForImageClassification,
        lambda model: model(pixel_values=pixels, labels=LABELS).loss,
        [
            (each.source_patterns[0].replace("\\", ""), each.target_patterns[0])
            for each in get_checkpoint_conversion_mapping("ViTModel")
        ],
    )


def test_a_sagemaker_job_hands_in_what_resumes_and_then_what_opens(host):
    hub_models.save_language_model(host.folder / "base", "gpt2")
    host.write("text.txt", TEXT)
    host.write("run.ini", hub_models.CONFIG)
    job = ON_TEXT | {"config": "run.ini", "model.lora": "*.c_attn", "run.duration": "4ba"}
    first, later = Container(host), Container(host, "later")
    first.train(job | {"run.stop_after": "2ba"}, status=75)
    shutil.rmtree(first.root / "checkpoints")
    assert "at step 2" in later.train(job | {"checkpoint.resume": first.root / "model"}).stderr
    assert transformers.pipeline("text-generation", str(later.root / "model"))(
        "the", max_new_tokens=1
    )
    assert (later.root / "model/adapter/adapter_model.safetensors").exists()
