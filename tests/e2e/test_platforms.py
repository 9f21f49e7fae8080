"""The files in packaging/ that start ranks."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load
from support import ranks, tiny_shards
from support.curves import stored_curve
from support.host import BINARY, ROOT, Output, checkpoint_step, wait_until
from support.s3_server import S3Server
from support.sagemaker import Container
from support.small_run import STEPS
from tfrecord.writer import TFRecordWriter

PACKAGING = ROOT / "packaging"
ESTIMATOR = json.loads((PACKAGING / "sagemaker/estimator.json").read_text())
SMALL = {"model.plugin": "mlp", "model.hidden": 8, "run.threads": 1}


def launch(host, command, env=None):
    """Starts a launcher that finds trainhost on its PATH."""
    path = {"PATH": f"{host.folder}/bin:{BINARY.parent}:{os.environ['PATH']}"}
    return ranks.Job(host, command, path | ranks.ON_THIS_MACHINE | (env or {}))


# Stands in for the training toolkit's `train`: it passes no signal on, and quotes a failure.
TOOLKIT = """\
#!/bin/sh
cd "$SAGEMAKER_BASE_DIR/code"
mpirun -np 2 --allow-run-as-root --tag-output -bind-to none -map-by slot -x PATH \\
    -mca orte_abort_on_non_zero_status 1 /bin/sh -c "./entry.sh --config ignored" && exit
status=$?
cd ../output
[ -e failure ] || printf 'ExecuteUserScriptError:\\nExitCode %d\\n' $status >failure
exit 1
"""


def mpi_distribution(container, hyperparameters, env=None):
    """Starts the image's entry point, with two ranks on one machine."""
    shutil.copy(PACKAGING / "sagemaker" / ESTIMATOR["entry_point"], container.root / "code")
    container.lay_out(hyperparameters, hosts=2)
    container.host.write("bin/train", TOOLKIT).chmod(0o755)
    command = [sys.executable, PACKAGING / "sagemaker/init.py", "train"]
    return launch(container.host, command, container.env | (env or {}))


def write_tfrecords(folder, shards, samples):
    folder.mkdir(parents=True)
    random = np.random.default_rng(shards)
    for shard in range(shards):
        writer = TFRecordWriter(str(folder / f"part-{shard}.tfrecords"))
        for row in range(samples):
            writer.write({"image": (random.bytes(3072), "byte"), "label": (row % 10, "int")})
        writer.close()


def test_cinic_horovod_under_sagemakers_mpi_distribution(host):
    container = Container(host)
    shutil.copy(ROOT / "configs/cinic-horovod.ini", container.root / "code")
    write_tfrecords(host.folder / "shards", 2, 8)
    container.pipe("train", b"".join(map(Path.read_bytes, sorted(host.folder.glob("shards/*")))))
    write_tfrecords(container.channel("validation", TrainingInputMode="FastFile"), 1, 6)
    with S3Server() as server:
        short = {"run.duration": "2ep", "run.batch_size": 8, "checkpoint.every": "never"}
        short |= {"run.threads": 1} | server.settings
        env = server.env | {"TRAINHOST_OUTPUT": server.url}
        said = mpi_distribution(container, ESTIMATOR["hyperparameters"] | short, env).end(0)
        curves = {
            name: list(stored_curve(server, f"{server.url}/cinic-horovod", name).values())
            for name in ("train/loss", "train/accuracy", "eval/loss", "eval/accuracy")
        }

    scraped = {
        metric["Name"]: [float(found) for found in re.findall(metric["Regex"], said)]
        for metric in ESTIMATOR["metric_definitions"]
    }
    assert scraped["epoch"] == [1, 2]
    assert len(scraped["seconds_per_epoch"]) == 2
    for name in "loss", "accuracy":
        means = np.reshape(curves[f"train/{name}"], (2, 2)).mean(axis=1)
        assert scraped[f"train:{name}"] == pytest.approx(means, abs=1e-4)
        assert scraped[f"validation:{name}"] == pytest.approx(curves[f"eval/{name}"], abs=1e-4)
    assert json.loads(container.model()["summary.json"])["ranks"] == 2
    assert load(container.model()["model.safetensors"])["head.fc.weight"].shape == (10, 256)


def test_a_sharded_channel_is_refused_on_several_hosts(run):
    container = Container(run.host)
    container.channel("train", S3DistributionType="ShardedByS3Key")
    mpi_distribution(container, {"config": run.folder / "run.ini"}).end(1)
    assert "the channel train is ShardedByS3Key" in container.failure()


def test_sigterm_to_the_container_saves_under_the_mpi_distribution(host):
    container = Container(host)
    tiny_shards.write_shards(host, [12, 12])
    job = {"config": host.folder / "run.ini", "train.source": host.folder / "shards"}
    started = mpi_distribution(container, job | ranks.ENDLESS | ranks.RARELY | {"run.threads": 1})
    started.once_it_trains().process.terminate()
    started.end(75)
    assert checkpoint_step(Output(container.root / "checkpoints/run").latest().name) > 0
    assert container.failure().startswith("stopped before the end")


def test_a_host_that_mpirun_has_lost_is_a_reason_to_resume(host):
    container = Container(host)
    host.write("bin/mpirun", "#!/bin/sh\nexit 205\n").chmod(0o755)
    mpi_distribution(container, {}).end(75)
    assert container.failure().startswith("a host was lost")


def test_the_slurm_script_requeues_on_75_alone(run):
    """Stand-ins take the place of srun and scontrol."""
    for name, text in {
        "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
        "scontrol": 'echo "$@" >> requeued',
    }.items():
        run.host.write(f"bin/{name}", f"#!/bin/sh\n{text}\n").chmod(0o755)
    requeued = run.host.write("requeued", "")

    def job(status, restarts, setting):
        command = [PACKAGING / "slurm/train.sbatch", "-c", "run.ini", "--set", setting]
        env = {"SLURM_JOB_ID": "77", "SLURM_RESTART_COUNT": restarts}
        launch(run.host, command, env).end(status)
        return requeued.read_text().count("requeue 77\n")

    assert job(2, "", "run.stop_after=two words") == 0
    assert job(75, "", "run.stop_after=1ba") == 1
    assert job(75, "100", "run.stop_after=1ba") == 1
    assert job(0, "1", "run.stop_after=1h") == 1
    assert run.output.summary()["steps"] == STEPS


def test_the_mpijobs_command_saves_on_its_hooks_signal_and_resumes(run):
    """The launcher's command, with this machine in place of the operator's hostfile."""
    job = yaml.safe_load((PACKAGING / "kubernetes/mpijob.yaml").read_text())
    (launcher,) = job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"]
    hook = launcher["lifecycle"]["preStop"]["exec"]["command"][-1]
    env = {
        "OMPI_MCA_orte_default_hostfile": str(run.host.write("hostfile", "localhost slots=2\n")),
        "AWS_ACCESS_KEY_ID": "unused",
        "AWS_SECRET_ACCESS_KEY": "unused",
    }

    def start(duration):
        settings = SMALL | {"run.duration": duration, "run.loggers": "jsonl"}
        command = [word.removeprefix("/config/") for word in launcher["command"]]
        return launch(run.host, command + [f"--set={k}={v}" for k, v in settings.items()], env)

    started = start("100000000ba")
    wait_until((run.output.path / "checkpoints/latest.json").exists, 200)
    started.process.send_signal(signal.Signals["SIG" + re.search(r"kill -(\w+) 1;", hook)[1]])
    assert "stopped by" in started.end(75)
    step = max(run.output.metric("train/loss"))
    assert f"at step {step}\n" in start(f"{step + 1}ba").end(0)
    assert run.output.summary()["ranks"] == 2
