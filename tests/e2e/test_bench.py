"""What tools/bench makes of its times. The times here are made up; nothing is measured."""

import argparse
import json
import re
import xml.etree.ElementTree as ET
from dataclasses import replace

import alone
import harness
import launch
import peer
import pytest
import report
import steps
import torch_steps
import tune
from workloads import WORKLOADS, Scenes, Tokens


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


class MadeUpPeer:
    """A step takes 100 ms, times the factor of its mode and of each switch that is on."""

    def __init__(self, **factors):
        self.factors = {name.replace("_", "-"): factor for name, factor in factors.items()}

    def take_turn(self, trial):
        ms = 100
        for name in (trial.mode, *trial.setting):
            if self.factors.get(name) == "fails":
                raise harness.FailedError("no compiler")
            ms *= self.factors.get(name, 1)
        return ms

    def forget(self):
        pass


def tuned(pytorch, mode="fp32", eager=False):
    tune.tune(pytorch, "mnist", mode, argparse.Namespace(again=False, eager=eager))
    return peer.describe(tune.best_trial("mnist", mode).setting)


@pytest.mark.parametrize(
    ("factors", "best"),
    [
        ({"fused": 0.9, "tcmalloc": 0.5, "channels_last": 1.2, "compiled": 1.1}, "fused, tcmalloc"),
        ({"fused": 1.1, "tcmalloc": 1.1, "channels_last": 1.1, "compiled": 2}, "plain"),
        ({"tcmalloc": 2, "compiled": 0.9}, "channels-last, fused, compiled"),
    ],
)
def test_the_search_finds_the_fastest_setting(factors, best):
    assert tuned(MadeUpPeer(**factors)) == best
    assert tuned(None) == best  # remembered: it asks no peer


def test_an_unfinished_search_is_owned_up_to_and_finished_later():
    unsearched = steps.describe(tune.best_trial("mnist", "fp32"), "fp32")
    assert unsearched == "channels-last, fused, tcmalloc; not searched"
    tuned(MadeUpPeer(compiled="fails"))
    assert "fails" in steps.describe(tune.best_trial("mnist", "fp32"), "fp32")
    assert "compiled" in tuned(MadeUpPeer(compiled=0.5))
    assert "`torch.compile`" not in steps.describe(tune.best_trial("mnist", "fp32"), "fp32")


def test_the_model_is_compiled_alone_where_it_fails_with_the_loss():
    class Fussy(MadeUpPeer):
        def take_turn(self, trial):
            if "compiled" in trial.setting and "eager-loss" not in trial.setting:
                raise harness.FailedError("wrong code")
            return super().take_turn(trial)

    assert tuned(Fussy(compiled=0.5)).endswith("compiled, eager-loss")


@pytest.mark.parametrize(("factor", "ms", "rival"), [(0.5, 50, "bf16"), (2, 100, "fp32")])
def test_bf16_stands_against_pytorchs_faster_precision(monkeypatch, factor, ms, rival):
    pytorch = MadeUpPeer(bf16=factor)
    for mode in ("fp32", "bf16"):
        tuned(pytorch, mode)
    monkeypatch.setattr(alone, "take_turn", lambda _workload, mode: {"fp32": 40, "bf16": 20}[mode])
    compared = steps.compare(pytorch, "mnist", ["fp32", "bf16"], rounds=2)
    assert (compared["fp32"]["ours"], compared["fp32"]["theirs"]) == ([40, 40], [100, 100])
    assert (compared["bf16"]["ours"], compared["bf16"]["theirs"]) == ([20, 20], [ms, ms])
    assert compared["bf16"]["setting"].startswith(rival)
    assert compared["bf16"]["our_fp32"] == [40, 40]


def test_pytorch_is_launched_without_compiling(monkeypatch):
    best = peer.Trial("mnist", "fp32", peer.parse("fused, compiled, eager-loss"))
    monkeypatch.setattr(tune, "best_trial", lambda *_: best)
    monkeypatch.setattr(launch, "watch", lambda *_: (1, 1))
    assert launch.compare("mnist")["launch"]["setting"] == "fused"


def test_the_report_goes_into_the_page_and_the_chart(tmp_path, monkeypatch):
    def compared(ours, theirs):
        return {"ours": ours, "theirs": theirs, "setting": "fused"}

    known = {
        "machine": {"processor": "Abacus", "cores": 2, "pytorch": "2.10"},
        "peak": {"fp32": 400},
        "gflop": {"mnist": 30, "lstm": 0.5},
        "fp32": {"lstm": compared([5], [40]), "mnist": compared([90, 100, 400], [180, 200, 200])},
        "transformers-bf16": {"gpt2": compared([400], [1000]) | {"our_fp32": [600]}},
        "imported": {"unet": compared([100], [300])},
        "launch": {"lstm": compared([1], [5])},
        "memory": {"lstm": compared([300], [600])},
    }
    (tmp_path / "results.json").write_text(json.dumps(known))
    before = report.PAGE.read_text()
    monkeypatch.setattr(report, "PAGE", tmp_path / "page.md")
    monkeypatch.setattr(report, "CHART", tmp_path / "chart.svg")
    report.PAGE.write_text(before)
    arguments = argparse.Namespace(results=tmp_path / "results.json", write="Abacus")
    report.run(arguments)
    report.run(arguments)
    first, *_, added = report.MARKED.finditer(report.PAGE.read_text())
    assert report.PAGE.read_text().replace(f"\n\n{added[0]}", "", 1) == before
    assert "#### Abacus: a step in fp32" in added[0]
    assert not report.CHART.exists()

    arguments.write = first[1]
    report.run(arguments)
    assert report.MARKED.findall(report.PAGE.read_text()) == [
        *report.MARKED.findall(before),
        "Abacus",
    ]
    page = next(report.MARKED.finditer(report.PAGE.read_text()))[0]
    words = " ".join(page.split())
    assert "| 100 | 200 | **2.00** (0.50 to 2.00) | 300 (75%) | fused |" in words
    assert "The geometric mean of these 2 of the 5 is **4.00**, and the least 2.00." in words
    assert "| `lstm` | 1.00 | 5.00 | **20%** | 300 | 600 | **50%** |" in words
    assert "| `gpt2` | 400 | 1,000 | **2.50** | 1.50 | fused |" in words
    assert "| `unet` | `unet`, 8 x 3x128x128, AdamW | 100 | 300 | **3.00** | fused |" in words
    _, mnist, lstm, unet, _, gpt2 = ET.parse(report.CHART).iterfind("{*}rect")
    lengths = [float(bar.get("width")) / float(mnist.get("width")) for bar in (lstm, unet, gpt2)]
    assert lengths == pytest.approx([4, 1.5, 1.25], rel=0.01)


def test_the_real_binary_runs_a_workload_of_text():
    gates, scores = 35 * 4 * 128 * (100 + 128), 128 * 35
    expected = 3 * 2 * 32 * (gates + scores) * 1e-9
    assert alone.step_gflop(WORKLOADS["lstm"]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("gpt2", {"n_layer": 1, "n_embd": 24}),
        ("llama-lora", {"num_hidden_layers": 1, "hidden_size": 36}),
        ("vit", {}),
    ],
)
def test_both_sides_train_as_many_parameters(name, config):
    workload = replace(WORKLOADS[name], config=WORKLOADS[name].config | config, batch_size=1)
    if isinstance(workload.data, Tokens):
        workload = replace(workload, data=Tokens(100, 8))
    with alone.prepared(workload, "fp32", 1) as (command, _):
        said = harness.output_of([*command, "check"]).replace(",", "")
    ours = re.search(r"(\d+) parameters (\d+) of them trained", said).groups()
    model, _ = torch_steps.model_and_batches(workload)
    trained = torch_steps.optimizer_of(model, workload).param_groups[0]["params"]
    theirs = [sum(each.numel() for each in group) for group in (model.parameters(), trained)]
    assert list(map(int, ours)) == theirs


def test_the_real_binary_trains_on_generated_masks():
    workload = replace(WORKLOADS["unet"], data=Scenes(3, 16), imported=False, config={"width": 4})
    assert alone.take_turn(workload, "fp32") > 0
