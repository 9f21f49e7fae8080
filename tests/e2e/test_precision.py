"""precision = bf16, judged by PyTorch's autocast."""

import copy
import statistics
from pathlib import Path

import pytest
import torch
import torch_models
from support import one_step
from test_language_models import TEXT, blocks, random_words, write_text
from torch.nn import functional

BF16 = {"run.precision": "bf16"}
needs_bf16 = pytest.mark.skipif(
    "avx512_bf16" not in Path("/proc/cpuinfo").read_text(), reason="the processor has no bf16"
)


def autocast_gradients(model, inputs, labels):
    model = copy.deepcopy(model)
    with torch.autocast("cpu", torch.bfloat16):
        loss = functional.cross_entropy(model(inputs).movedim(-1, 1), labels)
    loss.backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def assert_rounds_no_more_than_autocast(ours, model, inputs, labels):
    loss, _, exact = one_step.their_step(model, inputs, labels)

    def errors(gradients):
        return [((gradients[name] - g).norm() / g.norm()).item() for name, g in exact.items()]

    mine, theirs = errors(ours[2]), errors(autocast_gradients(model, inputs, labels))
    assert ours[0] == pytest.approx(loss, rel=2**-7)
    assert 1e-4 < statistics.median(mine) <= statistics.median(theirs)
    assert max(mine) <= max(theirs)


@needs_bf16
def test_a_resnets_gradients(host):
    torch.manual_seed(0)
    images, labels = one_step.samples(host, 16, 0)
    model = torch_models.build("resnet18", 10, (1, 28, 28))
    model.maxpool = torch.nn.Identity()
    model.conv1 = torch.nn.Conv2d(1, 64, 3, padding=1, bias=False)
    settings = BF16 | {"model.plugin": "resnet18", "model.stem": "cifar"}
    ours = one_step.our_step(host, "bf16", model, 16, settings)
    assert_rounds_no_more_than_autocast(ours, model, one_step.as_floats(images), labels)


@needs_bf16
def test_a_language_models_gradients(host):
    torch.manual_seed(0)
    ids, vocabulary = write_text(host, random_words(11 * 35, 0))
    model = torch_models.TEXT_MODELS["lstm_lm"](len(vocabulary))
    ours = one_step.our_step(host, "bf16", model, 11, BF16 | TEXT | {"model.plugin": "lstm_lm"})
    assert_rounds_no_more_than_autocast(ours, model, *blocks(ids, 35))


@needs_bf16
@pytest.mark.sanitized
def test_a_resume_is_exact(run):
    wide = {"model.plugin": "mlp", "run.batch_size": 40}  # thinner products stay in fp32
    run.named("pieces", wide | BF16 | {"run.stop_after": "2ba"}, status=75)
    pieces, whole = run.named("pieces", wide | BF16), run.named("whole", wide | BF16)
    assert pieces.model_bytes() == whole.model_bytes() != run.named("fp32", wide).model_bytes()


@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_a_precision_that_the_kernels_lack_gets_a_notice_and_fp32(run, precision):
    held = {"run.backend": "cpu", "backend.cpu.instruction_set": "baseline"}
    message = run.train(held | {"run.precision": precision}).stderr
    assert f"precision = {precision}" in message
    assert message.count("using fp32") == 1
    assert '"precision": "fp32"' in (run.output.latest() / "state.json").read_text()
    assert run.output.model_bytes() == run.named("fp32", held).model_bytes()
