"""Schedules against PyTorch's."""

import pytest
import torch
from torch.optim import lr_scheduler

STEPS = 21  # 7 epochs of 3
LR = 0.05
QUICK = {"run.duration": "7ep", "run.threads": 1, "model.plugin": "mlp", "model.hidden": 8}
# A rate so high that the metrics go up and down, with an evaluation after each step.
RESTLESS = {"optimizer.lr": 0.4, "eval.every": "1ba", "run.duration": "10ep"}


def settings_of(plugin, options):
    given = {"plugin": plugin, "warmup": "0ba"} | options
    return QUICK | {f"schedule.{key}": value for key, value in given.items()}


def rates_of(output):
    return list(output.metric("train/lr").values())


def pytorch_rates(make, steps=STEPS, every=1):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=LR)
    schedule = make(optimizer)
    rates = []
    for step in range(1, steps + 1):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        if step % every == 0:
            schedule.step()
    return rates


def ramped(rates, warmup):
    return [rate * min(step / warmup, 1) if warmup else rate for step, rate in enumerate(rates)]


@pytest.mark.parametrize("warmup", [0, 4])
@pytest.mark.parametrize(
    ("plugin", "options", "make", "every"),
    [
        ("constant", {}, lambda o: lr_scheduler.ConstantLR(o, 1), 1),
        ("step", {"step_size": "2ep"}, lambda o: lr_scheduler.StepLR(o, 2), 3),
        ("step", {"step_size": "4ba", "gamma": 0.2}, lambda o: lr_scheduler.StepLR(o, 4, 0.2), 1),
        (
            "multistep",
            {"milestones": "5ep, 2ba, 15ba, 57sp"},
            lambda o: lr_scheduler.MultiStepLR(o, [2, 4, 15, 15]),
            1,
        ),
        ("exponential", {"gamma": 0.7}, lambda o: lr_scheduler.ExponentialLR(o, 0.7), 3),
        (
            "exponential",
            {"gamma": 0.9, "step_size": "1ba"},
            lambda o: lr_scheduler.ExponentialLR(o, 0.9),
            1,
        ),
    ],
)
def test_those_that_count_from_the_start(run, plugin, options, make, every, warmup):
    run.train(settings_of(plugin, options | {"warmup": f"{warmup}ba"}))
    expected = ramped(pytorch_rates(make, every=every), warmup)
    assert rates_of(run.output) == pytest.approx(expected, rel=1e-9)


def onecycle(**options):
    given = {"max_lr": LR, "cycle_momentum": False} | options
    return "onecycle", options, lambda o, n: lr_scheduler.OneCycleLR(o, total_steps=n, **given)


@pytest.mark.parametrize("warmup", [0, 4])
@pytest.mark.parametrize(
    ("plugin", "options", "make"),
    [
        ("cosine", {"eta_min": 0.001}, lambda o, n: lr_scheduler.CosineAnnealingLR(o, n, 0.001)),
        ("linear", {}, lambda o, n: lr_scheduler.LinearLR(o, 1, 0, n)),
        (
            "linear",
            {"start_factor": 0.25, "end_factor": 0.75, "total_iters": "4ep"},
            lambda o, _: lr_scheduler.LinearLR(o, 0.25, 0.75, 12),
        ),
        onecycle(),
        onecycle(pct_start=0.0),
        onecycle(pct_start=1.0),
        onecycle(max_lr=0.02, pct_start=0.4, anneal_strategy="linear", div_factor=10),
        onecycle(three_phase=True, final_div_factor=7),
    ],
)
def test_those_that_span_what_the_warm_up_leaves(run, plugin, options, make, warmup):
    run.train(settings_of(plugin, options | {"warmup": f"{warmup}ba"}))
    span = STEPS - warmup
    # PyTorch divides by 0 in the step after the last of a cycle that only rises.
    rest = pytorch_rates(lambda o: make(o, span), span - (options.get("pct_start") == 1))
    expected = ramped(rest[:1] * warmup + rest, warmup)
    assert rates_of(run.output)[: len(expected)] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("warmup", "batches"), [("0", 0), ("1.5ep", 5), ("57sp", 4), ("9ep", 27)])
def test_a_warm_up_is_any_length(run, warmup, batches):
    run.train(settings_of("constant", {"warmup": warmup}))
    assert rates_of(run.output) == pytest.approx(ramped([LR] * STEPS, batches), rel=1e-9)


def plateau_rates(output, monitor, **options):
    """What PyTorch makes of the run's own evaluations."""
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=RESTLESS["optimizer.lr"])
    schedule = lr_scheduler.ReduceLROnPlateau(optimizer, **options)
    evaluations = output.metric(monitor)
    rates = []
    for step in output.metric("train/lr"):
        rates.append(optimizer.param_groups[0]["lr"])
        if step in evaluations:
            schedule.step(evaluations[step])
    assert len(set(rates)) > 1, "it never reduced the rate"
    return rates


@pytest.mark.parametrize(
    ("options", "implied"),
    [
        ({"threshold": 0.5}, {}),
        ({"patience": 1, "factor": 0.7, "cooldown": 2, "min_lr": 0.15}, {}),
        ({"patience": 0, "factor": 0.5, "eps": 0.03, "mode": "max"}, {}),
        ({"patience": 2, "threshold": 0.2, "threshold_mode": "abs", "factor": 0.8}, {}),
        ({"patience": 1, "factor": 0.9, "monitor": "eval/accuracy"}, {"mode": "max"}),
        ({"patience": 1, "factor": 0.9, "monitor": "eval/top5_accuracy"}, {"mode": "max"}),
    ],
    ids=str,
)
def test_plateau_is_pytorchs(run, options, implied):
    run.train(settings_of("plateau", options) | RESTLESS)
    expected = plateau_rates(run.output, **({"monitor": "eval/loss"} | options | implied))
    assert rates_of(run.output) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("every", "patience", "evaluations"),
    [("1ep", "2ep", 2), ("1ba", "2ep", 6), ("0.5ep", "2ep", 4), ("2ba", "7ba", 3)],
)
def test_patience_may_be_a_length(run, every, patience, evaluations):
    options = {"patience": patience, "threshold": 0.9, "warmup": "4ba"}
    run.train(settings_of("plateau", options) | RESTLESS | {"eval.every": every})
    expected = plateau_rates(run.output, "eval/loss", patience=evaluations, threshold=0.9)
    assert rates_of(run.output) == pytest.approx(ramped(expected, 4), rel=1e-9)


@pytest.mark.sanitized
def test_plateau_survives_resumes(run):
    settings = settings_of("plateau", {"patience": 2, "factor": 0.6, "cooldown": 2}) | RESTLESS
    whole = run.named("whole", settings)
    while run.train(settings | {"run.stop_after": "4ba"}, status=None).returncode == 75:
        pass
    assert len(set(rates_of(whole))) > 2
    assert rates_of(run.output) == rates_of(whole)
    assert run.output.model_bytes() == whole.model_bytes()


def test_plateau_forgets_the_best_of_another_metric(run):
    settings = settings_of("plateau", {"patience": 0})
    run.train(settings | {"run.duration": "1ep"})
    changed = {"schedule.monitor": "eval/accuracy", "checkpoint.accept_changes": "true"}
    run.train(settings | changed | {"run.duration": "3ep"})
    assert rates_of(run.output) == [LR] * 9


@pytest.mark.parametrize(
    ("plugin", "options", "message"),
    [
        ("step", {}, "needs `step_size`"),
        ("step", {"step_size": 20}, "one of the units ep, ba, sp"),
        ("step", {"step_size": "0ep"}, "it must be above 0"),
        ("multistep", {"milestones": ""}, "expected 1 to 256 items"),
        ("exponential", {}, "needs `gamma`"),
        ("plateau", {"factor": 1}, "it must be below 1"),
        ("plateau", {"patience": -1}, "it is negative"),
        ("plateau", {"patience": "10min"}, "a number of evaluations, or a length"),
        ("plateau", {"monitor": "val_loss"}, "classification has eval/loss, "),
    ],
)
def test_bad_options_are_refused(run, plugin, options, message):
    assert message in run.refusal(settings_of(plugin, options))
