"""[run] early_stop."""

import pytest
from support import ranks

# At this rate the loss of the evaluations goes up and down.
ROUGH = {"run.duration": "40ba", "eval.every": "1ba", "optimizer.lr": 0.2, "run.threads": 1}
ROUGH |= {"model.plugin": "mlp", "schedule.plugin": "constant", "schedule.warmup": "0ba"}


def ending(scores, patience):
    """The last step and the best one, where low is better."""
    best = 1
    for step in scores:
        best = step if scores[step] < scores[best] else best
        if step - best == patience:
            return step, best
    raise AssertionError(f"it never stops: {scores}")


@pytest.mark.parametrize(("best", "sign"), [("eval/loss", 1), ("eval/accuracy", -1)])
def test_it_ends_after_so_many_evaluations_without_a_new_best(run, best, sign):
    scores = {step: sign * each for step, each in run.named("all", ROUGH).metric(best).items()}
    settings = ROUGH | ({"checkpoint.best": best} if sign < 0 else {})
    for patience in 2, 5:
        settings["run.early_stop"] = patience
        said = run.train(settings).stderr
        assert f"early: {patience} evaluations found no new best" in said
        summary = run.output.summary()
        assert (summary["steps"], summary["model/step"]) == ending(scores, patience)
        assert (summary["status"], summary["stopped_early"]) == ("finished", True)

    again = run.train(settings | {"run.duration": "50ba"}).stderr
    assert "already finished" in again
    assert "A higher [run] early_stop continues it" in again
    assert run.output.summary() == summary


@pytest.mark.parametrize("count", [pytest.param(1, marks=pytest.mark.sanitized), 2])
def test_the_count_survives_a_resume_and_the_run_stays_finished(run, count):
    settings = ROUGH | {"run.early_stop": 3, "checkpoint.weights_only": "true"}
    ranks.train(run.host, count, settings | {"run.name": "whole"})
    whole = run.host.output("whole")
    steps = whole.summary()["steps"]
    assert steps == ending(whole.metric("eval/loss"), 3)[0]
    ranks.train(run.host, count, settings | {"run.stop_after": f"{steps - 1}ba"}, status=75)
    ranks.train(run.host, count, settings)
    assert "already finished" in ranks.train(run.host, count, settings).stderr
    (run.output.path / "summary.json").unlink()  # as after a kill at the very end
    ranks.train(run.host, count, settings)
    assert run.output.summary()["steps"] == max(run.output.metric("train/loss")) == steps
    assert run.output.model_bytes() == whole.model_bytes()


def test_it_can_be_added_to_a_run_and_needs_evaluations(run):
    run.train(ROUGH | {"run.stop_after": "2ba"}, status=75)
    run.train(ROUGH | {"run.early_stop": 3})
    assert run.output.summary()["steps"] == ending(run.output.metric("eval/loss"), 3)[0]
    run.host.write("run.ini", (run.folder / "run.ini").read_text().split("[eval]")[0])
    assert "it needs an [eval] section" in run.train({"run.early_stop": 3}, status=2).stderr
