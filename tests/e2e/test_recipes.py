"""The files in configs/, used as their comments say."""

import json
import re
import sys

import numpy as np
import pytest
from safetensors.numpy import load
from support import hub_models, idx, photos
from support.curves import stored_curve
from support.gcs_server import GcsServer
from support.host import ROOT, Host, checkpoint_step
from support.real_data import real_data
from support.s3_server import S3Server
from support.sdk import call
from support.sshd import SshServer
from support.web_server import WebServer

CONFIGS = ROOT / "configs"


@pytest.mark.parametrize("server_class", [S3Server, SshServer])
def test_mnist_diskless(host, tmp_path_factory, server_class):
    with server_class() as server:
        shards, folder = f"{server.url}/mnist", f"{server.url}/runs/mnist-diskless"
        env = server.env | {"TRAINHOST_SHARDS": shards, "TRAINHOST_OUTPUT": f"{server.url}/runs"}
        data = {"TRAINHOST_DATA": str(idx.write_fashion(host.folder / "data", 400, 100))}
        for split, name in ("train", "train"), ("eval", "test"):
            packing = ("-c", CONFIGS / "quickstart.ini", f"{shards}/{name}", "--split", split)
            host.run("pack", *packing, settings=server.settings, env=env | data)

        for longer in {}, {"run.duration": "4ep"}:
            with Host(tmp_path_factory.mktemp("machine")) as machine:
                settings = server.settings | {"run.batch_size": 16} | longer
                machine.run("-c", CONFIGS / "mnist-diskless.ini", settings=settings, env=env)
                assert list(machine.folder.iterdir()) == []

        summary = json.loads(server.read(f"{folder}/summary.json"))
        assert (summary["steps"], summary["eval/samples"]) == (20, 80)
        names = server.names(f"{folder}/checkpoints")
        assert {1, 10, 11, 20} <= {checkpoint_step(name) for name in names if "/state" in name}
        assert list(stored_curve(server, folder, "train/loss")) == list(range(1, 21))
        assert list(stored_curve(server, folder, "eval/accuracy")) == [5, 10, 15, 20]


def test_wikitext_async(host):
    with GcsServer() as server:
        text = str(real_data("wikitext-2") / "valid.txt")
        env = server.env | {"TRAINHOST_TEXT": text, "TRAINHOST_OUTPUT": server.url}
        short = server.settings | {"run.duration": "3ep", "train.batches": 4}
        for name, background in ("background", "true"), ("sync", "false"):
            settings = short | {"run.name": name, "checkpoint.async": background}
            host.run("-c", CONFIGS / "wikitext-async.ini", settings=settings, env=env)
            summary = json.loads(server.read(f"{server.url}/{name}/summary.json"))
            assert summary["checkpoint/stall_ms_mean"] > 0
            assert summary["checkpoint/stall_ms_stdev"] > 0
        assert server.names(f"{server.url}/sync/checkpoints") == [
            *(
                f"ep{n}-ba{4 * n}-a1/{file}"
                for n in (1, 2, 3)
                for file in ("model.safetensors", "state.json")
            ),
            "latest.json",
        ]
        model = server.read(f"{server.url}/sync/model.safetensors")
        assert model == server.read(f"{server.url}/background/model.safetensors")
        assert load(model)["embedding.weight"].shape == (13_777, 100)


def test_cifar_webdataset(host):
    config = CONFIGS / "cifar-webdataset.ini"
    with GcsServer() as server:
        for name in "train-000000.tar.gz", "train-000001.tar.gz", "test-000000.tar.gz":
            server.write(f"{server.url}/cifar/{name}", (real_data("cifar10") / name).read_bytes())
        env = server.env | {
            "TRAINHOST_SHARDS": f"{server.url}/cifar",
            "TRAINHOST_OUTPUT": server.url,
        }
        folder = f"{server.url}/cifar-webdataset"
        short = server.settings | {
            "run.duration": "1ep",
            "run.batch_size_per_rank": 8,
            "run.log_every": "1ba",
            "train.batches": 10,
            "eval.batches": 1,
            "run.target_accuracy": 0.9,
        }
        host.run("-c", config, settings=short, env=env, status=21)

        summary = json.loads(server.read(f"{folder}/summary.json"))
        assert (summary["samples"], summary["eval/samples"]) == (80, 64)
        rates = list(stored_curve(server, folder, "train/lr").values())
        assert rates == pytest.approx([0.5 * step / 9 for step in range(10)])
        best = json.loads(server.read(f"{folder}/checkpoints/latest.json"))["best"]
        assert f"{best}/optimizer.safetensors" in server.names(f"{folder}/checkpoints")


def test_fashion_resnet18_on_two_ranks(host):
    data = idx.write_fashion(host.folder / "data", train=9, test=3)
    with WebServer() as server:
        for file in data.iterdir():
            server.write(f"{server.url}/{file.name}", file.read_bytes())
        short = {"run.batch_size_per_rank": 2, "run.threads": 1, "checkpoint.every": "never"}
        config = CONFIGS / "fashion-resnet18.ini"
        env = {"TRAINHOST_DATA": server.url}
        said = host.run("-c", config, "-n", 2, settings=short, env=env).stderr
    summary = host.output("fashion-resnet18").summary()
    assert [summary[key] for key in ("ranks", "steps", "samples", "eval/samples")] == [2, 2, 8, 3]
    for line in r"epoch 1 took [\d.]+ s", r"the evaluation took [\d.]+ s", r"eval: .* accuracy":
        assert len(re.findall(line, said)) == 1


@pytest.mark.parametrize("model", ["efficientnet_b0", "convnext_tiny"])
def test_fashion_takes_the_other_models_by_one_line(host, model):
    env = {"TRAINHOST_DATA": str(idx.write_fashion(host.folder / "data", train=1, test=1))}
    short = {"run.batch_size_per_rank": 1, "run.threads": 1, "checkpoint.every": "never"}
    config = CONFIGS / "fashion-resnet18.ini"
    host.run("-c", config, settings=short | {"model.plugin": model}, env=env)
    assert np.isfinite(host.output("fashion-resnet18").summary()["eval/loss"])


def test_fashion_unet(host):
    data = idx.write_fashion(host.folder / "data", train=3 * 320, test=3 * 32)
    call(sys.executable, ROOT / "tools/fashion_scenes.py", host.folder / "scenes", "--source", data)
    config = CONFIGS / "fashion-unet.ini"
    host.run("data", "-c", config, "--preview", "batch.png")
    host.run("-c", config, settings={"run.batch_size": 8, "model.width": 8})
    summary = host.output("fashion-unet").summary()
    assert (summary["samples"], summary["eval/samples"]) == (3 * 320, 32)
    assert summary["eval/miou"] > 1 / 11  # which to find the ground alone cannot reach


def test_gpt_scratch(host):
    hub_models.save_language_model(host.folder / "base", "gpt2")
    for seed, name in enumerate(["train", "valid"]):
        host.write(f"{name}.txt", "\n".join(hub_models.sentences(200, seed)))
    given = ("-c", CONFIGS / "gpt-scratch.ini")
    options = {"env": {"TRAINHOST_MODEL": "base"}, "settings": {"model.n_embd": 16}}
    host.run(*given, **options)
    losses = list(host.output("gpt-scratch").metric("eval/loss").values())
    assert losses[-1] < losses[0]
    assert host.run("generate", *given, "--temperature", 0.8, "the cat", **options).stdout.strip()


def test_smollm2_lora(host):
    hub_models.save_language_model(host.folder / "base", "llama")
    rows = [{"prompt": text, "completion": " sat"} for text in hub_models.sentences(24, most=3)]
    for name in "train", "valid":
        host.write(f"{name}.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    given, env = ("-c", CONFIGS / "smollm2-lora.ini"), {"TRAINHOST_MODEL": "base"}
    host.run(*given, env=env)
    losses = list(host.output("smollm2-lora").metric("eval/loss").values())
    assert losses[-1] < losses[0]
    assert (host.output("smollm2-lora").path / "adapter/adapter_config.json").exists()
    assert host.run("generate", *given, "the cat", env=env).stdout.strip()


def test_bert_csv(host):
    hub_models.save_bert(host.folder / "base")
    for name in "train", "valid", "new":
        texts = hub_models.sentences(20)
        hub_models.write_table(host.folder / f"{name}.csv", text=texts, label=["yes", "no"] * 10)
    given, env = ("-c", CONFIGS / "bert-csv.ini"), {"TRAINHOST_MODEL": "base"}
    host.run(*given, env=env)
    printed = host.run("predict", *given, "--text", "a cat", "new.csv", env=env).stdout
    assert [json.loads(line).get("row") for line in printed.splitlines()] == [None, *range(1, 21)]


def test_vit_photos(host):
    hub_models.save_vit(host.folder / "base")
    for folder in "train/cat", "train/dog", "val/cat", "val/dog":
        photos.write_pictures(host.folder / "photos" / folder, 2)
    given, env = ("-c", CONFIGS / "vit-photos.ini"), {"TRAINHOST_MODEL": "base"}
    host.run(*given, env=env)
    printed = host.run("predict", *given, "photos/val/cat/00.png", env=env).stdout
    assert {one["name"] for one in json.loads(printed)["top"]} == {"cat", "dog"}


@pytest.mark.parametrize("name", ["one-bucket", "cloud-machines"])
def test_the_site_examples_are_valid(host, name):
    report = host.run("site", env={"TRAINHOST_SITE": str(CONFIGS / "site" / f"{name}.ini")}).stdout
    assert "sftp" in report.partition("stores not enabled:")[2].splitlines()[0]
    assert "allow_read" in report
