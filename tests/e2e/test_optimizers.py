"""Optimizers against PyTorch's, on identical gradients."""

import pytest
import torch
import torch_models
from safetensors.torch import load_file, save_file
from support import emulation, one_step
from support.small_run import KEEP_EACH_STEP, TEST_PLUGINS
from test_cuda import choose_model

COUNT = 24
STEPS = 20
MODEL = {"model.hidden": 19}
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


def trajectory(host, settings):
    """The model, and for each step the gradients that trainhost computes and its next weights."""
    torch.manual_seed(0)
    one_step.samples(host, COUNT, 0)
    model = torch_models.mlp(10, 784, [19])
    torch.nn.init.zeros_(model.fc2.bias)  # a norm of 0, which LARS must get away from
    save_file(model.state_dict(), host.folder / "first.safetensors")
    whole = {
        "run.duration": f"{STEPS}ba",
        "run.batch_size": COUNT,
        "model.weights": "first.safetensors",
    }
    config = host.write("run.ini", BARE_CONFIG)
    host.run("-c", config, settings=MODEL | KEEP_EACH_STEP | whole | settings)
    output = host.output()
    steps = []
    walker = torch_models.mlp(10, 784, [19])
    walker.load_state_dict(model.state_dict())
    for name in output.checkpoints():
        _, _, gradients = one_step.our_step(host, name, walker, COUNT, MODEL)
        weights = load_file(output.path / "checkpoints" / name / "model.safetensors")
        steps.append((gradients, weights))
        walker.load_state_dict(weights)
    assert len(steps) == STEPS
    return model.double(), steps


def follow(model, optimizer, steps, before_step=None):
    """Each update must agree to 1e-5 of its size, beside the rounding of a weight to fp32."""
    for gradients, weights in steps:
        before = {name: p.detach().clone() for name, p in model.named_parameters()}
        for name, parameter in model.named_parameters():
            parameter.grad = gradients[name].double()
        if before_step:
            before_step()
        optimizer.step()
        for name, parameter in model.named_parameters():
            allowed = 1e-5 * (parameter - before[name]).norm() + 2**-24 * parameter.norm()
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


def test_groups_have_their_own_settings_optimizers_and_clipping(host):
    """The first group that matches wins, and SGD does not inherit AdamW's default decay."""
    settings = {"optimizer.plugin": "adamw", "optimizer.lr": 0.01, "optimizer.betas": "0.8, 0.9"}
    settings |= {"optimizer.clip_norm": 0.05, "schedule.plugin": "exponential"}
    settings |= {"schedule.gamma": 0.9}
    settings |= {"optimizer.slow.parameters": "fc1.weight", "optimizer.slow.lr": 0.002}
    settings |= {"optimizer.plain.parameters": "fc1.*, fc2.bias", "optimizer.plain.plugin": "sgd"}
    settings |= {"optimizer.plain.momentum": 0.5, "optimizer.plain.clip_norm": 0.1}
    model, steps = trajectory(host, settings)
    weights, biases = [model.fc1.weight, model.fc2.weight], [model.fc1.bias, model.fc2.bias]
    groups = [{"params": weights[:1], "lr": 0.002}, {"params": weights[1:]}]
    both = torch.optim.AdamW(groups, 0.01, (0.8, 0.9)), torch.optim.SGD(biases, 0.01, 0.5)
    schedules = (torch.optim.lr_scheduler.ExponentialLR(each, 0.9) for each in both)

    def clip():
        assert torch.nn.utils.clip_grad_norm_(weights, 0.05) > 0.05
        assert torch.nn.utils.clip_grad_norm_(biases, 0.1) > 0.1

    follow(model, Together(*both, *schedules), steps, clip)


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


@pytest.mark.parametrize("backend", ["cpu", "reference", "cuda"])
def test_groups_that_only_inherit_change_nothing(run, backend):
    """With an embedding, whose gradient `cpu` keeps in part."""
    if backend == "cuda":
        emulation.skip_unless_built()
        run.host.env |= emulation.ENVIRONMENT
    settings = choose_model(run, "lstm_lm") | {"run.backend": backend}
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
    ],
)
def test_a_faulty_group_is_refused(run, change, cause):
    assert cause in run.refusal(GROUPS | change)
