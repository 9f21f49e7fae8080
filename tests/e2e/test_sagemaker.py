"""`trainhost train`, in a folder that is laid out as SageMaker's documentation says."""

import json
import shutil
import signal

import pytest
from support import idx
from support import proxy as faults
from support.host import Output, wait_until
from support.proxy import Proxy
from support.s3_server import S3Server
from support.sagemaker import Container
from support.small_run import EVAL_SAMPLES, STEPS, TRAIN_SAMPLES

SMALL = {"model.plugin": "mlp", "model.hidden": 8, "run.threads": 1}
JOB = SMALL | {"config": "run.ini"}
ENDLESS = {"run.duration": "100000000ba", "schedule.plugin": "constant", "run.log_every": "1ep"}


@pytest.fixture
def container(run):
    return Container(run.host)


def output_of(container):
    return Output(container.root / "checkpoints/run")


@pytest.mark.sanitized
def test_hyperparameters_channels_and_the_model(run, container):
    expected = run.named("plain", SMALL | {"optimizer.lr": 0.02, "optimizer.nesterov": "true"})
    shutil.move(run.folder / "run.ini", container.root / "code/other.ini")
    shutil.copytree(run.folder / "data", container.channel("training"))
    shutil.move(run.folder / "data", container.channel("validation", TrainingInputMode="FastFile"))
    container.channel("unused", TrainingInputMode="Pipe")
    given = SMALL | {"config": "other.ini", "optimizer.lr": 0.02, "optimizer.nesterov": True}
    given |= {"run.name": 'a "b" é', "run.loggers": ["jsonl", "csv"], "sagemaker_region": "x"}
    given |= {"_tuning_objective_metric": "loss", "model_dir": "s3://nowhere"}

    said = container.train({key: json.dumps(value) for key, value in given.items()}).stderr
    assert "[train] reads the channel training\n[eval] reads the channel validation" in said
    assert container.failure() is None
    assert container.model()["model.safetensors"] == expected.model_bytes()
    assert json.loads(container.model()["summary.json"])["eval/samples"] == EVAL_SAMPLES
    assert list((container.root / 'checkpoints/a "b" é/metrics').glob("*.csv"))


def test_a_config_in_a_channel_and_sources_that_name_channels(run, container):
    idx.write_fashion(container.channel("train") / "deep", TRAIN_SAMPLES, 1)
    idx.write_fashion(container.channel("held-out"), 1, 7)
    text = (run.folder / "run.ini").read_text().replace("= data", "= ${SM_CHANNEL_TRAIN}/deep")
    run.host.write(container.channel("settings") / "job.ini", text)
    given = {"config": "${SM_CHANNEL_SETTINGS}/job.ini", "eval.source": "${SM_CHANNEL_HELD_OUT}"}
    container.train(SMALL | given | {"run.loggers": ["jsonl", "file"], "optimizer.nesterov": True})
    summary = json.loads(container.model()["summary.json"])
    assert (summary["steps"], summary["eval/samples"]) == (STEPS, 7)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"config": ""}, "the hyperparameter `config` must name the run.ini"),
        ({"config": "absent.ini"}, "absent.ini: No such file"),
        ({"epochs": 3}, 'the hyperparameter "epochs": write section.key'),
        ({"grace": "soon"}, 'the hyperparameter "grace"'),
        ({"ranks": 0}, 'the hyperparameter "ranks"'),
        ({"optimizer.momentun": 1, "run.sed": 1}, "hyperparameters: [run] has no key"),
        ({"optimizer.momentun": 1, "run.sed": 1}, 'did you mean "momentum"'),
    ],
)
def test_bad_settings_become_the_failure_reason(container, given, reason):
    assert reason in container.train(JOB | given, status=2).stderr
    assert reason in container.failure()
    assert container.model() == {}


@pytest.mark.sanitized
def test_a_failure_while_training_is_the_reason_and_holds_no_secret(container):
    container.train(JOB | {"optimizer.lr": 1e30}, status=1)
    assert container.failure().startswith("training has diverged")
    other = Container(container.host, "other")
    other.train(JOB | {"train.source": "nothing://ann:hunter22@host/data"}, status=2)
    assert "nothing" in other.failure()
    assert "hunter22" not in other.failure()


def test_a_missed_target_fails_the_job_but_keeps_the_model(container):
    container.train(JOB | {"run.target_accuracy": 1}, status=21)
    assert "under target_accuracy" in container.failure()
    assert container.model()["model.safetensors"] == output_of(container).model_bytes()


def test_several_hosts_need_a_launcher(container):
    container.train(JOB, hosts=2, status=2)
    assert "the job has 2 hosts, and each would train alone" in container.failure()
    assert not (container.root / "checkpoints").exists()


@pytest.mark.sanitized
def test_outside_a_container_it_says_how_to_train(run):
    env = {"SAGEMAKER_BASE_DIR": str(run.folder / "absent")}
    assert "elsewhere, run `trainhost -c run.ini`" in run.command("train", env=env, status=2).stderr
    assert not (run.folder / "absent").exists()


@pytest.mark.sanitized
@pytest.mark.parametrize("text", ["", "[]", '{"store.s3.secret": hunter22}'])
def test_a_damaged_file_is_named_and_not_quoted(container, text):
    container.lay_out({})
    (container.root / "input/config/hyperparameters.json").write_text(text)
    said = container.host.run("train", env=container.env, status=2).stderr
    assert "hyperparameters.json:1: cannot be read" in said
    assert "hunter" not in said


@pytest.mark.parametrize("ranks", [1, 2])
def test_sigterm_saves_and_the_next_container_resumes(container, ranks):
    """As for a spot instance, whose checkpoints/ SageMaker carries over."""
    job = JOB | ENDLESS | {"ranks": ranks, "run.loggers": "jsonl"}
    process = container.start(job)
    wait_until((container.root / "checkpoints/run/checkpoints/latest.json").exists, 200)
    process.send_signal(signal.SIGTERM)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 75, said
    assert container.failure().startswith("stopped before the end")
    saved = {path.name: path.read_bytes() for path in output_of(container).latest().iterdir()}
    assert container.model() == saved | {"config.ini": container.model()["config.ini"]}

    step = max(output_of(container).metric("train/loss"))
    later = Container(container.host, "later")
    shutil.copytree(container.root / "checkpoints", later.root / "checkpoints")
    assert "resuming from" in later.train(job | {"run.duration": f"{step + 3}ba"}).stderr
    assert later.failure() is None
    assert later.model()["model.safetensors"] == output_of(later).model_bytes()
    assert output_of(later).summary()["ranks"] == ranks


def test_what_a_stopped_job_hands_in_resumes_without_its_checkpoints(run, container):
    container.train(JOB | {"run.stop_after": "4ba"}, status=75)
    shutil.rmtree(container.root / "checkpoints")
    later = Container(container.host, "later")
    assert "at step 4" in later.train(JOB | {"checkpoint.resume": container.root / "model"}).stderr
    assert later.model()["model.safetensors"] == run.named("whole", SMALL).model_bytes()


def test_an_output_on_s3_and_a_store_that_outlasts_the_grace_time(container):
    with S3Server() as server, Proxy(server.endpoint) as proxy:
        job = JOB | server.settings_through(proxy) | {"run.output": server.url, "grace": "0.2s"}
        stuck = proxy.rule(faults.stall, "PUT", "-ba6-")
        process = container.start(job | {"store.s3.timeout": "1h"}, env=server.env)
        wait_until(lambda: stuck.hits)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=120)
        assert process.returncode == 75
        assert "within the grace time" in container.failure()

        proxy.clear()
        later = Container(container.host, "later")
        later.train(job, env=server.env)
        stored = server.read(f"{server.url}/run/model.safetensors")
        assert later.model()["model.safetensors"] == stored
        assert not (later.root / "checkpoints").exists()
