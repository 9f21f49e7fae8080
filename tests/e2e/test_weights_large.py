"""Files that are too large to be fetched whole pass through a window."""

import json

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.small_run import EACH_STEP, flip_byte
from support.web_server import WebServer


def mlp_state(hidden, dtype):
    torch.manual_seed(0)
    layers = {"fc1": torch.nn.Linear(784, hidden), "fc2": torch.nn.Linear(hidden, 10)}
    return torch.nn.ModuleDict(layers).to(dtype).state_dict()


def mlp(hidden):
    return {"model.plugin": "mlp", "model.hidden": hidden}


@pytest.mark.sanitized
def test_shards_of_bf16_on_a_server_are_fetched_once(run):
    state = mlp_state(12_001, torch.bfloat16)
    huggingface_hub.save_torch_state_dict(state, run.folder, max_shard_size=10**6)
    settings = mlp(12_001) | {"optimizer.lr": 0, "run.duration": "1ba", "checkpoint.every": "never"}
    with WebServer() as web:
        files = list(run.folder.glob("model*"))
        for path in files:
            web.write(f"{web.url}/{path.name}", path.read_bytes())
        run.train(settings | {"model.weights": web.url})
    final = load_file(run.output.path / "model.safetensors")
    assert all(torch.equal(final[name], tensor.float()) for name, tensor in state.items())
    ranges = [each.headers.get("Range") for each in web.requests if "-of-" in each.target]
    spans = [each.removeprefix("bytes=").split("-") for each in ranges if each]
    fetched = sum(int(last) - int(first) + 1 for first, last in spans)
    assert 0.9 < fetched / sum(path.stat().st_size for path in files) < 1.05


def test_an_evaluation_takes_far_less_than_a_second_copy(run):
    def peak(hidden):
        save_file(mlp_state(hidden, torch.float32), run.folder / "weights")
        settings = mlp(hidden) | {"model.weights": "weights", "run.backend": "reference"}
        measure = ["/usr/bin/time", "-f", "%M", "-o", "peak"]
        run.command(
            "eval", settings=settings | {"eval.batches": 1, "run.batch_size": 1}, wrapper=measure
        )
        return 1024 * int((run.folder / "peak").read_text())

    assert peak(30_000) - peak(1) < 1.4 * (30_000 * 795 * 4)


@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.safetensors"])
def test_damage_that_shows_only_at_the_end_gives_way_to_the_checkpoint_before(run, file):
    settings = mlp(5500) | {"run.duration": "3ba"}
    whole = run.named("whole", settings | {"checkpoint.every": "never"})
    run.train(settings | EACH_STEP | {"run.stop_after": "2ba"}, status=75)
    flip_byte(run.output.latest() / file, -4)
    if file == "model.safetensors":
        scored = run.command("eval", settings=settings)
        assert "falling back" in scored.stderr
        assert json.loads(scored.stdout)["eval/samples"]
    said = run.train(settings).stderr
    assert f"ep0-ba2-a1/{file}: is damaged: its checksum does not match" in said
    assert "resuming from ep0-ba1-a1" in said
    assert run.output.model_bytes() == whole.model_bytes()
