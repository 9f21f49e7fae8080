"""[model] weights: PyTorch's files load, and damaged or foreign ones are named."""

import json
import random
import struct

import pytest
import torch
import torch_models
from safetensors.torch import load_file, save

pytestmark = pytest.mark.sanitized

STILL = {"model.weights": "weights", "optimizer.lr": 0, "run.duration": "1ba"}


def state():
    torch.manual_seed(0)
    return torch_models.build("mnist_cnn", 10, (1, 28, 28)).state_dict()


def with_header(change):
    data = save(state())
    (length,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + length])
    change(header["fc1.weight"])
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data[8 + length :]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_any_float_type_loads_and_counters_may_be_missing(run, dtype):
    given = {name: t.to(dtype) for name, t in state().items() if t.is_floating_point()}
    given["fc2.bias"][:3] = torch.tensor([2**-24, -(2**-15), 0])  # fp16's subnormals
    (run.folder / "weights").write_bytes(save(given))
    run.train(STILL)
    final = load_file(run.output.path / "model.safetensors")
    assert all(torch.equal(final[n], t.float()) for n, t in given.items() if "running" not in n)
    assert final["bn.num_batches_tracked"] == 1


BAD = {
    "is not a safetensors file": lambda: b"",
    "is not a safetensors file\n": lambda: b"<html>Not found</html>",
    "seems to be PyTorch's own": lambda: b"PK\x03\x04" + bytes(100),
    "is a Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\nsize 9\n",
    "ends inside its header": lambda: save(state())[:100],
    'ends inside "fc2.weight"': lambda: save(state())[:-1],
    "do not add up": lambda: save(state()) + b"x",
    "its header claims 16.0 EiB": lambda: b"\xff" * 8 + b"{}",
    "no JSON": lambda: struct.pack("<Q", 4) + b"{abc",
    '"fc1.weight" do not agree': lambda: with_header(lambda t: t.update(shape=[32, 511])),
    "offsets of": lambda: with_header(lambda t: t.update(data_offsets=[-8, 2**62])),
    "fc1.weight (F32 [4294967296": lambda: with_header(lambda t: t.update(shape=[2**32, 2**32])),
    "fc1.weight (I32": lambda: with_header(lambda t: t.update(dtype="I32")),
    "(F32 [3], not [10])": lambda: save(state() | {"fc2.bias": torch.zeros(3)}),
    "1 unexpected: extra": lambda: save(state() | {"extra": torch.zeros(1)}),
    "10 missing: conv1.weight": lambda: save({f"net.backbone.{n}": t for n, t in state().items()}),
    "fc2.bias holds a NaN": lambda: save(state() | {"fc2.bias": torch.full((10,), torch.nan)}),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named(run, cause):
    (run.folder / "weights").write_bytes(BAD[cause]())
    message = run.refusal(STILL, status=1)
    assert message.startswith("error: weights: ")
    assert cause in message


def test_a_missing_or_huge_file_is_named(run):
    assert "weights" in run.refusal(STILL, status=1)
    with open(run.folder / "weights", "wb") as sparse:
        sparse.truncate(2**42)
    assert "is not a safetensors file" in run.refusal(STILL, status=1)


def test_no_change_to_the_header_crashes(run):
    chance = random.Random(0)
    data = save(state())
    length = 8 + struct.unpack("<Q", data[:8])[0]
    outcomes = set()
    for _ in range(60):
        changed = bytearray(data)
        changed[chance.randrange(length)] = chance.choice(b'0123456789-[]{},"e.\x00\xff')
        (run.folder / "weights").write_bytes(changed)
        result = run.command("eval", settings=STILL, status=None)
        assert result.returncode == 0 or "error: weights: " in result.stderr
        outcomes.add(result.returncode)
    assert outcomes - {0} == {1}
