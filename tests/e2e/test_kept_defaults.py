"""A run keeps the defaults that it began with, and notices a plugin that computes otherwise."""

import pytest
from support.host import warnings_in
from support.sdk import TEMPLATES, build_module
from support.small_run import STEPS, as_begun_by_1_0

STOP = {"run.stop_after": "2ba"}
TEMPLATE_SETTINGS = {
    "model.plugin": "tiny",
    "optimizer.plugin": "lion",
    "optimizer.lr": 0.001,
    "train.transforms": "cutout",
}


class Plugins:
    """Three templates, in a folder of the run's own."""

    def __init__(self, run):
        self.run = run
        run.host.env["TRAINHOST_PLUGIN_PATH"] = str(run.folder)
        run.host.write(
            "run.ini", (run.folder / "run.ini").read_text().replace("momentum = 0.9", "")
        )
        for name in ("model_tiny", "optimizer_lion", "transform_cutout"):
            self.build(name)

    def build(self, name, old="", new=""):
        source = (TEMPLATES / f"{name}.c").read_text()
        assert old in source
        changed = self.run.host.write(f"{name}.c", source.replace(old, new))
        build_module(changed, self.run.folder / f"{name}.so")

    def train(self, settings=None, status=0):
        return self.run.train(TEMPLATE_SETTINGS | (settings or {}), status=status).stderr


@pytest.fixture
def plugins(run):
    return Plugins(run)


@pytest.mark.parametrize(
    ("name", "notice"),
    [("model_tiny", "[model] width stays 8"), ("transform_cutout", "cutout side stays 8")],
)
def test_a_new_default_neither_changes_nor_blocks_a_run(run, plugins, name, notice):
    plugins.train({"run.name": "whole"})
    plugins.train(STOP, status=75)
    plugins.build(name, '.fallback = "8"', '.fallback = "5"')
    assert notice in plugins.train(STOP, status=75)
    plugins.train()
    assert run.output.model_bytes() == run.host.output("whole").model_bytes()
    plugins.train({"run.name": "new"})
    assert run.host.output("new").model_bytes() != run.output.model_bytes()


def test_a_key_that_was_set_is_no_default(run):
    run.train(STOP | {"model.label_smoothing": 0.1}, status=75)
    assert "label_smoothing was 0.1, and is now 0" in run.train(status=2).stderr


def test_another_optimizer_gets_its_own_defaults(run):
    run.host.write("run.ini", (run.folder / "run.ini").read_text().replace("momentum = 0.9", ""))
    run.train(STOP | {"optimizer.plugin": "adam"}, status=75)
    run.train({"optimizer.plugin": "adamw", "checkpoint.accept_changes": "true"})
    assert "weight_decay = 0.01" in (run.output.path / "config.ini").read_text()


def test_a_run_of_1_0_keeps_the_defaults_of_1_0(run):
    settings = {"train.transforms": "random_resized_crop(20)", "eval.batches": 1}
    settings |= {"run.target_accuracy": 0}
    then = {"eval.transforms": "", "eval.shuffle": "false", "checkpoint.best": ""}
    run.train(settings | then | STOP, status=75)
    as_begun_by_1_0(run.output, {"train.exif": "false", "eval.exif": "false"})
    said = run.train(settings | STOP, status=75).stderr
    for kept in ("transforms stays unset", "shuffle stays false", "exif stays false", "best stays"):
        assert kept in said
    assert "[eval] does not inherit the random transforms" in warnings_in(said)[0]
    run.train(settings)
    assert run.output.metric("eval/loss") == run.named("then", settings | then).metric("eval/loss")
    assert list(run.output.metric("train/epoch_loss")) == [STEPS]  # the first began unrecorded


@pytest.mark.parametrize("stops", [True, False], ids=["stopped", "finished"])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("model_tiny", "th_relu(", "th_gelu("), ("optimizer_lion", "th_subtract(", "th_add(")],
)
def test_a_plugin_that_was_rebuilt_to_compute_otherwise_is_noticed(plugins, stops, name, old, new):
    plugins.train(STOP if stops else {}, status=75 * stops)
    plugins.build(name, old, new)
    said = plugins.train(status=2)
    assert f"the {name.partition('_')[0]}'s plugin has been rebuilt" in said
    assert "accept_changes = true" in said


def test_a_rebuilt_model_goes_on_where_that_is_accepted_or_trainhost_is_another(run, plugins):
    plugins.train(STOP, status=75)
    plugins.build("model_tiny", "/* A model", "/* The same model")
    plugins.train(STOP | {"run.microbatch": 3}, status=75)
    plugins.build("model_tiny", "th_relu(", "th_gelu(")
    plugins.train({"run.stop_after": "1ba", "checkpoint.accept_changes": "true"}, status=75)
    plugins.build("model_tiny", "th_relu(", "th_silu(")
    plugins.train(status=2)
    claim = run.output.path / "attempts/3"
    claim.write_text(claim.read_text().replace('"version": "1.', '"version": "0.'))
    plugins.train()
