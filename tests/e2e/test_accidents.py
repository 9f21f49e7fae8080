"""What users do by accident to a run's folder loses them nothing silently."""

import re
import shutil

import pytest
from support.host import checkpoint_step, warnings_in
from support.small_run import CONFIG, EACH_STEP, KEEP_EACH_STEP, files_below

SMALL = {"model.plugin": "mlp", "model.hidden": 8}


def stop_after(run, steps, settings=None):
    settings = SMALL | EACH_STEP | (settings or {}) | {"run.stop_after": f"{steps}ba"}
    return run.train(settings, status=75).stderr


def steps_kept(run):
    return [checkpoint_step(name) for name in run.output.checkpoints()]


@pytest.mark.parametrize("file", ["model.safetensors", "config.ini"])
def test_a_first_start_replaces_no_file_of_the_users(run, file):
    path = run.host.write(f"runs/run/{file}", CONFIG)
    assert f"runs/run/{file}: is there" in run.train(SMALL, status=2).stderr
    assert files_below(run.output.path) == [file]
    assert path.read_text() == CONFIG


def test_starting_over_beside_an_earlier_model_is_announced(run):
    run.train(SMALL)
    shutil.rmtree(run.output.path / "checkpoints")
    (run.output.path / "summary.json").unlink()
    assert "will replace its model.safetensors" in stop_after(run, 1)


def test_a_stored_config_is_not_in_the_way(run):
    stop_after(run, 1)
    shutil.rmtree(run.output.path / "checkpoints")
    shutil.rmtree(run.output.path / "attempts")
    run.host.run("-c", run.output.path / "config.ini", status=75)


def test_results_alone_do_not_pass_for_these_settings(run):
    run.train(SMALL)
    shutil.rmtree(run.output.path / "checkpoints")
    shutil.rmtree(run.output.path / "attempts")
    assert "whether it had these settings" in run.train(SMALL | {"run.seed": 1}).stderr


def test_a_forgotten_keep_stays_and_a_lowered_one_is_announced(run):
    stop_after(run, 3, KEEP_EACH_STEP)
    assert "keep stays all" in stop_after(run, 1)
    stop_after(run, 1)
    assert steps_kept(run) == [1, 2, 3, 4, 5]
    assert "keep = all" in (run.output.path / "config.ini").read_text()
    said = run.train(SMALL | {"checkpoint.keep": 2}).stderr
    assert "keep was all and is 2" in warnings_in(said)[0]
    assert steps_kept(run) == [5, 6]


def test_another_measure_of_the_best_is_announced(run):
    stop_after(run, 3, {"checkpoint.best": "eval/loss"})
    said = stop_after(run, 1, {"checkpoint.best": "eval/accuracy"})
    assert "ep1-ba3-a1, the best by eval/loss" in warnings_in(said)[0]


def test_an_outdated_pointer_costs_no_later_checkpoint(run):
    pointer = run.output.path / "checkpoints/latest.json"
    stop_after(run, 1, KEEP_EACH_STEP | {"checkpoint.keep": 9})
    outdated = pointer.read_text()
    stop_after(run, 4, {"checkpoint.keep": 9})
    pointer.write_text(outdated)
    said = stop_after(run, 1, {"checkpoint.keep": 9})
    assert "the later ep1-ba5-a2 is there" in said
    assert "remove latest.json" in said
    pointer.unlink()
    assert "resuming from ep1-ba5-a2" in run.train(SMALL).stderr


def test_checkpoints_without_their_states_are_no_fresh_start(run):
    stop_after(run, 2)
    for path in run.output.path.glob("checkpoints/**/*.json"):
        path.unlink()
    assert "every checkpoint is damaged" in run.train(SMALL, status=1).stderr


def test_the_checkpoint_that_resume_names_is_not_pruned(run):
    stop_after(run, 3)
    said = stop_after(run, 2, {"checkpoint.resume": "runs/run/checkpoints/ep0-ba1-a1/"})
    assert "[checkpoint] resume is passed over" in said
    assert steps_kept(run) == [1, 3, 4, 5]


def test_weights_alone_lead_to_a_file_that_starts_another_run(run):
    run.train(SMALL | {"checkpoint.weights_only": "true", "run.duration": "1ba"})
    named = re.search(r"\[model\] weights = (\S+)", run.train(SMALL, status=2).stderr)[1]
    run.named("other", SMALL | {"model.weights": named})
