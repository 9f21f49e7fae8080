"""[model] ema against PyTorch's AveragedModel."""

import json

import pytest
import torch
import torch_models
from safetensors.torch import load_file
from support import emulation, idx, one_step
from support.small_run import EVAL_SAMPLES, KEEP_EACH_STEP
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

EMA = {"model.ema": 0.7}
WAYS = {
    "cpu": ({}, ()),
    "reference": ({"run.backend": "reference"}, ()),
    "cuda": ({"run.backend": "cuda"}, ()),
    "ranks": ({"run.threads": 1}, ("-n", 2)),
}


@pytest.mark.parametrize("way", WAYS)
def test_evaluations_and_the_result_are_of_pytorchs_average(run, way):
    """The same run without it gives the weights to average."""
    if way == "cuda":
        emulation.skip_unless_built()
        run.host.env |= emulation.ENVIRONMENT
    settings, arguments = WAYS[way]
    for name, more in ("plain", KEEP_EACH_STEP), ("run", EMA | {"eval.every": "1ba"}):
        run.host.run("-c", "run.ini", *arguments, settings=settings | more | {"run.name": name})
    plain = run.host.output("plain")
    assert run.output.metric("train/loss") == plain.metric("train/loss")

    model = torch_models.build("mnist_cnn", 10, (1, 28, 28)).double()
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.7), use_buffers=True).eval()
    images, labels = (array[:EVAL_SAMPLES] for array in idx.fashion("t10k"))
    for step, name in enumerate(plain.checkpoints(), 1):
        model.load_state_dict(load_file(plain.path / "checkpoints" / name / "model.safetensors"))
        average.update_parameters(model)
        scores = average(one_step.as_floats(images).double())
        loss = functional.cross_entropy(scores, torch.tensor(labels, dtype=torch.int64)).item()
        assert run.output.metric("eval/loss")[step] == pytest.approx(loss, rel=1e-5)
    result = load_file(run.output.path / "model.safetensors")
    assert result.pop("bn.num_batches_tracked") == 6
    for name, tensor in result.items():
        expected = average.module.state_dict()[name]
        assert (tensor - expected).norm() <= 1e-6 * expected.norm(), name


@pytest.mark.sanitized
@pytest.mark.parametrize("more", [{}, {"model.lora": "fc1"}], ids=["plain", "lora"])
def test_it_resumes_exactly_and_other_commands_take_the_average(run, more):
    settings = EMA | more
    whole = run.named("whole", settings)
    run.train(settings | {"run.stop_after": "2ba"}, status=75)
    run.train(settings)
    assert run.output.model_bytes() == whole.model_bytes() != run.named("no", more).model_bytes()
    scored = json.loads(run.command("eval", settings=settings).stdout)
    assert scored["eval/loss"] == pytest.approx(whole.summary()["eval/loss"], rel=1e-5)


def test_another_optimizer_goes_on_from_the_average(run):
    run.train(EMA | {"run.stop_after": "3ba"}, status=75)
    before = load_file(run.output.latest() / "model.safetensors")
    still = {"optimizer.momentum": 0, "optimizer.lr": 0, "checkpoint.accept_changes": "true"}
    assert "starts afresh" in run.train(EMA | still).stderr
    after = load_file(run.output.path / "model.safetensors")
    assert torch.equal(after["fc1.weight"], before["fc1.weight"])
