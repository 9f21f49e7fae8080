"""Optimizers against PyTorch's, on identical gradients."""

import pytest
import torch
import torch_models
from safetensors.torch import load_file, save_file
from support import emulation, one_step, pjrt
from support.small_run import KEEP_EACH_STEP, TEST_PLUGINS
from test_cuda import choose_model
from torch.optim.lr_scheduler import OneCycleLR

COUNT = 24
STEPS = 20
BACKENDS = ["cpu", "reference", "cuda"]
BARE_CONFIG = one_step.CONFIG.replace("momentum = 0.9\n", "")


class Lars(torch.optim.Optimizer):
    """Algorithm 1 of You, Gitman and Ginsburg, "Large Batch Training of Convolutional Networks"."""

    def __init__(self, parameters, lr=1, momentum=0.9, weight_decay=0, trust_coefficient=0.001):
        super().__init__(parameters, {})
        self.settings = lr, momentum, weight_decay, trust_coefficient

    @torch.no_grad()
    def step(self):
        gamma, m, beta, eta = self.settings
        for w in self.param_groups[0]["params"]:
            local = eta * w.norm() / (w.grad.norm() + beta * w.norm()) if w.any() else 1
            v = self.state[w].setdefault("momentum_buffer", torch.zeros_like(w))
            w -= v.mul_(m).add_(gamma * local * (w.grad + beta * w))


PEERS = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
    "lars": Lars,
}


def on_backend(host, backend):
    if backend == "cuda":
        emulation.skip_unless_built()
        host.env |= emulation.ENVIRONMENT
    return pjrt.on_devices(2) if backend == "pjrt" else {"run.backend": backend}


def trajectory(host, settings, hidden=19):
    """The model, and for each step the gradients that trainhost computes and its next weights."""
    torch.manual_seed(0)
    one_step.samples(host, COUNT, 0)
    model = torch_models.mlp(10, 784, [hidden])
    torch.nn.init.zeros_(model.fc2.bias)  # a norm of 0, which LARS must get away from
    save_file(model.state_dict(), host.folder / "first.safetensors")
    sizes = {"model.hidden": hidden, "run.backend": "cpu"}
    whole = {
        "run.duration": f"{STEPS}ba",
        "run.batch_size": COUNT,
        "model.weights": "first.safetensors",
    }
    config = host.write("run.ini", BARE_CONFIG)
    host.run("-c", config, settings=sizes | KEEP_EACH_STEP | whole | settings)
    output = host.output()
    steps = []
    arithmetic = {key: settings[key] for key in settings if key == "run.backend"}
    walker = torch_models.mlp(10, 784, [hidden])
    walker.load_state_dict(model.state_dict())
    for name in output.checkpoints():
        _, _, gradients = one_step.our_step(host, name, walker, COUNT, sizes | arithmetic)
        weights = load_file(output.path / "checkpoints" / name / "model.safetensors")
        steps.append((gradients, weights))
        walker.load_state_dict(weights)
    assert len(steps) == STEPS
    return model.double(), steps


def follow(model, optimizer, steps, before_step=None, tolerance=1e-5):
    """Each update must agree to that share of its size, beside the rounding of a weight to fp32."""
    for gradients, weights in steps:
        before = {name: p.detach().clone() for name, p in model.named_parameters()}
        for name, parameter in model.named_parameters():
            parameter.grad = gradients[name].double()
        if before_step:
            before_step()
        optimizer.step()
        for name, parameter in model.named_parameters():
            allowed = tolerance * (parameter - before[name]).norm() + 2**-24 * parameter.norm()
            assert (weights[name] - parameter).norm() <= allowed, name
        model.load_state_dict(weights)


@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("sgd", {}),
        ("sgd", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
        ("sgd", {"lr": 0.1, "momentum": 0.8, "nesterov": True}),
        ("sgd", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
        ("adam", {}),
        ("adam", {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-4, "weight_decay": 0.1}),
        ("adam", {"lr": 0.01, "betas": (0.9, 0.5), "amsgrad": True}),
        ("adamw", {}),
        ("adamw", {"lr": 0.01, "betas": (0.8, 0.5), "weight_decay": 0.5, "amsgrad": True}),
        ("rmsprop", {}),
        ("rmsprop", {"lr": 1e-3, "alpha": 0.9, "eps": 1e-4, "momentum": 0.7, "weight_decay": 0.1}),
        ("rmsprop", {"lr": 1e-3, "centered": True}),
        ("lars", {}),
        ("lars", {"lr": 0.5, "momentum": 0.8, "weight_decay": 0.1, "trust_coefficient": 0.02}),
    ],
    ids=str,
)
def test_the_update_is_pytorchs(host, plugin, options):
    settings = {f"optimizer.{key}": value for key, value in (options | {"plugin": plugin}).items()}
    model, steps = trajectory(host, settings)
    optimizer = PEERS[plugin](model.parameters(), **options)
    follow(model, optimizer, steps)

    stored = load_file(host.output().latest() / "optimizer.safetensors")
    expected = {
        f"{name}.{key}": value
        for name, parameter in model.named_parameters()
        for key, value in optimizer.state[parameter].items()
        if key != "step"
    }
    assert stored.keys() == expected.keys()
    for key, value in expected.items():
        assert (stored[key] - value).norm() <= 1e-5 * value.norm(), key


@pytest.mark.parametrize(
    ("plugin", "lr", "limit"), [("sgd", 0.5, 0.05), ("sgd", 0.5, 1000), ("adamw", 0.01, 0.05)]
)
def test_clipping_comes_before_a_decay_that_spares_the_biases(host, plugin, lr, limit):
    options = {"plugin": plugin, "lr": lr, "weight_decay": 0.05, "clip_norm": limit}
    options["no_decay"] = "*.bias"
    model, steps = trajectory(host, {f"optimizer.{key}": value for key, value in options.items()})
    groups = [
        {"params": [model.fc1.weight, model.fc2.weight], "weight_decay": 0.05},
        {"params": [model.fc1.bias, model.fc2.bias], "weight_decay": 0},
    ]
    follow(
        model,
        PEERS[plugin](groups, lr=lr),
        steps,
        lambda: torch.nn.utils.clip_grad_norm_(model.parameters(), limit),
    )


def test_an_outsiders_optimizer_can_reduce_select_and_read_old_values(host):
    host.env |= TEST_PLUGINS
    model, steps = trajectory(host, {"optimizer.plugin": "trust"})

    def turn_into_steps():
        for w in model.parameters():
            w.grad = torch.where(w.grad.abs() > 1e-3, w.grad, 0) * w.detach().norm() / w.grad.norm()

    follow(model, torch.optim.SGD(model.parameters(), lr=0.01), steps, turn_into_steps)
    stored = load_file(host.output().latest() / "optimizer.safetensors")
    assert torch.equal(stored["fc1.weight.previous"], steps[-2][1]["fc1.weight"])


class Together:
    def __init__(self, *optimizers):
        self.optimizers = optimizers

    def step(self):
        for each in self.optimizers:
            each.step()


@pytest.mark.parametrize("backend", BACKENDS)
def test_groups_have_their_own_settings_optimizers_and_clipping(host, backend):
    """The first group that matches wins, and SGD does not inherit AdamW's default decay."""
    settings = {"optimizer.plugin": "adamw", "optimizer.lr": 0.01, "optimizer.betas": "0.8, 0.9"}
    settings |= {"optimizer.clip_norm": 0.05, "schedule.plugin": "exponential"}
    settings |= {"schedule.gamma": 0.9}
    settings |= {"optimizer.slow.parameters": "fc1.weight", "optimizer.slow.lr": 0.002}
    settings |= {"optimizer.plain.parameters": "fc1.*, fc2.bias", "optimizer.plain.plugin": "sgd"}
    settings |= {"optimizer.plain.momentum": 0.5, "optimizer.plain.clip_norm": 0.1}
    model, steps = trajectory(host, settings | on_backend(host, backend))
    weights, biases = [model.fc1.weight, model.fc2.weight], [model.fc1.bias, model.fc2.bias]
    groups = [{"params": weights[:1], "lr": 0.002}, {"params": weights[1:]}]
    both = torch.optim.AdamW(groups, 0.01, (0.8, 0.9)), torch.optim.SGD(biases, 0.01, 0.5)
    schedules = (torch.optim.lr_scheduler.ExponentialLR(each, 0.9) for each in both)

    def clip():
        assert torch.nn.utils.clip_grad_norm_(weights, 0.05) > 0.05
        assert torch.nn.utils.clip_grad_norm_(biases, 0.1) > 0.1

    follow(model, Together(*both, *schedules), steps, clip)


MUON = {"optimizer.matrices.plugin": "muon", "optimizer.matrices.parameters": "*"}
CYCLE = {"schedule.plugin": "onecycle", "schedule.cycle_momentum": "true"}
OTHER_MUON = {"momentum": 0.8, "nesterov": False, "weight_decay": 0, "ns_steps": 3}
OTHER_MUON |= {"ns_coefficients": (1.875, -1.25, 0.375), "adjust_lr_fn": "match_rms_adamw"}


@pytest.mark.parametrize(
    ("backend", "options", "cycles"),
    [("cpu", {}, False), ("reference", OTHER_MUON, False), ("cuda", {}, True)],
)
def test_muon_is_pytorchs_but_for_its_bf16(host, monkeypatch, backend, options, cycles):
    """fc1 is wide and fc2 tall. The iteration magnifies fp32's rounding up to 3.4445 ** 5 times."""
    settings = {f"optimizer.matrices.{key}": value for key, value in options.items()}
    settings |= (
        MUON | {"optimizer.plugin": "adamw", "optimizer.lr": 0.01} | (CYCLE if cycles else {})
    )
    model, steps = trajectory(host, settings | on_backend(host, backend), hidden=7)
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    muon = torch.optim.Muon([model.fc1.weight, model.fc2.weight], 0.01, **options)
    both = muon, torch.optim.AdamW([model.fc1.bias, model.fc2.bias], 0.01)
    schedules = [OneCycleLR(each, 0.01, STEPS) for each in both if cycles]
    follow(model, Together(*both, *schedules), steps, tolerance=1e-4)
    stored = load_file(host.output().latest() / "optimizer.safetensors")
    expected = muon.state[model.fc2.weight]["momentum_buffer"]
    assert (stored["fc2.weight.momentum_buffer"] - expected).norm() <= 1e-5 * expected.norm()


@pytest.mark.parametrize(
    ("backend", "plugin", "options", "cycle"),
    [
        ("cpu", "sgd", {}, {}),
        ("reference", "sgd", {"momentum": 0.5, "nesterov": True}, {"three_phase": True}),
        ("cpu", "adamw", {}, {"base_momentum": 0.5, "max_momentum": 0.9}),
        ("cpu", "rmsprop", {}, {"anneal_strategy": "linear"}),
    ],
)
def test_onecycle_cycles_the_momentum(host, backend, plugin, options, cycle):
    settings = {f"optimizer.{key}": value for key, value in options.items()}
    settings |= {f"schedule.{key}": value for key, value in cycle.items()} | CYCLE
    settings |= {"optimizer.plugin": plugin, "optimizer.lr": 0.002, "run.backend": backend}
    model, steps = trajectory(host, settings)
    optimizer = PEERS[plugin](model.parameters(), **options)
    follow(model, Together(optimizer, OneCycleLR(optimizer, 0.002, STEPS, **cycle)), steps)


@pytest.mark.parametrize(
    "backend", [pytest.param("cpu", marks=pytest.mark.sanitized), *BACKENDS[1:]]
)
def test_muon_and_a_cycled_momentum_resume_exactly_whatever_is_logged(run, backend):
    settings = (
        MUON | CYCLE | on_backend(run.host, backend) | {"model.plugin": "mlp", "model.hidden": 40}
    )
    whole = run.named("whole", settings | {"run.log_every": "100ba"})
    run.train(settings | {"run.stop_after": "2ba"}, status=75)
    run.train(settings)
    assert run.output.model_bytes() == whole.model_bytes()
    norms = run.output.metric("train/grad_norm")
    assert whole.metric("train/grad_norm") == {step: norms[step] for step in (1, 3, 4, 6)}


@pytest.mark.parametrize(
    ("backend", "ranks"),
    [*((each, 1) for each in BACKENDS), ("cpu", 2), pytest.param("pjrt", 1, marks=pjrt.needs_pjrt)],
)
def test_the_logged_norm_is_that_of_the_mean_loss_gradients_before_clipping(host, backend, ranks):
    """With weights for the classes, the mean's denominator is known only after the batch."""
    images, labels = one_step.samples(host, COUNT, 0)
    model = torch_models.mlp(10, 784, [19])
    settings = {"model.hidden": 19, "run.microbatch": 5, "optimizer.clip_norm": 0.01}
    settings |= {"task.class_weights": tuple(range(1, 11)), "run.threads": 1}
    one_step.our_step(host, "run", model, COUNT, settings | on_backend(host, backend), "-n", ranks)
    scores = model(one_step.as_floats(images))
    torch.nn.functional.cross_entropy(scores, labels, torch.arange(1.0, 11)).backward()
    expected = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01).item()
    assert host.output().metric("train/grad_norm") == {1: pytest.approx(expected, rel=1e-5)}


GROUPS = {"optimizer.body.parameters": "conv*", "optimizer.body.plugin": "adam"}
GROUPS |= {"optimizer.body.lr": 0.001, "optimizer.clip_norm": 1}


@pytest.mark.sanitized
def test_groups_resume_exactly_and_are_part_of_the_run(run):
    whole = run.named("whole", GROUPS)
    run.train(GROUPS | {"run.stop_after": "2ba"}, status=75)
    said = run.train(GROUPS | {"optimizer.body.lr": 0.5}, status=2).stderr
    assert "[optimizer.body] lr was 0.001, and is now 0.5" in said
    run.host.run("-c", run.output.path / "config.ini", settings={"run.stop_after": "9ba"})
    assert run.output.model_bytes() == whole.model_bytes()


@pytest.mark.parametrize("backend", BACKENDS)
def test_groups_that_only_inherit_change_nothing(run, backend):
    """With an embedding, whose gradient `cpu` keeps in part."""
    settings = on_backend(run.host, backend) | choose_model(run, "lstm_lm")
    groups = {"optimizer.first.parameters": "emb*", "optimizer.last.parameters": "*.bias*"}
    assert run.named("a", settings | groups).model_bytes() == run.named("b", settings).model_bytes()


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"optimizer.body.parameters": "conv*, layer*"}, '"layer*" matches no trained parameter'),
        ({"optimizer.other.lr": 1}, "[optimizer.other] needs `parameters`"),
        ({"optimizer.body.momentum": 0.9}, '[optimizer.body] has no key "momentum"'),
        ({"optimizer.body.plugin": ""}, "the value is empty"),
        ({"optimizer.lr": 0}, "it must be above 0"),
        ({"optimizer.body.plugin": "muon"}, '"conv*" matches no trained matrix'),
        ({"optimizer.plugin": "muon"}, "it takes only matrices, but bn.weight is [32]"),
        (CYCLE | {"optimizer.body.plugin": "trust"}, "no momentum that a schedule can set"),
    ],
)
def test_a_faulty_group_is_refused(run, change, cause):
    assert cause in run.refusal(GROUPS | change)
