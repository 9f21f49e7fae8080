"""The command line, `check`, and the loading of plugins."""

import json
import re
import shutil
import subprocess

import pytest
from support.host import BINARY, BUILD
from support.small_run import files_below

PLUGINS = BUILD / "lib/trainhost"


def test_help_and_version(host):
    overview = host.run("--help").stdout
    commands = re.findall(r"^  trainhost (\w+)", overview, re.MULTILINE)
    assert {"check", "data", "eval", "store", "plugins", "site"} < set(commands)
    for command in commands:
        assert f"trainhost {command}" in host.run(command, "-h").stdout
    assert re.fullmatch(r"trainhost \d+\.\d+\.\d+ \(SDK \d+\)\n", host.run("--version").stdout)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "usage: trainhost -c run.ini"),
        ("-c", "needs a value"),
        ("-c a.ini -c b.ini", "given twice"),
        ("-c missing.ini", "missing.ini: No such file"),
        ("-c .", "Is a directory"),
        ("run.ini", "trainhost -c run.ini"),
        ("chekc", 'did you mean "check"?'),
        ("--confg x", 'did you mean "--config"?'),
        ("-c run.ini --set seed=1", "write section.key=value"),
        ("-c run.ini --keys", "does not take --keys"),
        ("data -c run.ini --epoch -1", "at least 0"),
        ("store cp one", "usage: trainhost store"),
        ("plugins adamm", 'did you mean "adam"?'),
    ],
)
def test_bad_usage_exits_2(run, arguments, cause):
    result = run.host.run(*arguments.split(), status=2)
    assert cause in result.stderr
    assert result.stdout == ""


def test_an_error_follows_the_results_in_one_log(run):
    settings = {"model.weights": "absent.safetensors"}
    log = run.command("check", settings=settings, status=1, stderr=subprocess.STDOUT).stdout
    assert "21,610 parameters" in log
    assert log.splitlines()[-1].startswith("error: absent.safetensors")


@pytest.mark.sanitized
def test_check_describes_the_run_and_writes_nothing(run):
    report = run.command("check").stdout
    assert re.search(r"conv2 +conv2d +\[16, 32, 24, 24\] +4,640", report)
    assert "21,610 parameters" in report
    assert re.search(r"memory +[\d.]+ MiB", report)
    assert "would go from step 0 to 6" in report
    assert not (run.folder / "runs").exists()

    run.train({"run.stop_after": "2ba"}, status=75)
    before = files_below(run.output.path)
    assert "would go from step 2 to 6" in run.command("check").stdout
    assert "lr was" in run.command("check", settings={"optimizer.lr": 1}, status=2).stderr
    assert files_below(run.output.path) == before
    assert "run.ini" in run.command("check", settings={"run.output": "run.ini/x"}, status=1).stderr


def test_a_model_too_large_for_the_machine_is_refused(run):
    message = run.refusal({"model.plugin": "mlp", "model.hidden": "1000000, 1000000"})
    assert re.search(r"needs [\d.]+ TiB of memory", message)


def test_a_label_outside_the_classes_names_its_sample(run):
    message = run.refusal({"model.classes": 9}, status=1)
    assert 'train-images-idx3-ubyte: sample "0": its label is 9' in message


@pytest.mark.sanitized
def test_plugins_lists_each_with_its_options(host):
    listed = json.loads(host.run("plugins", "--json").stdout)
    assert {f"{p['kind']}_{p['name']}.so" for p in listed} == {p.name for p in PLUGINS.glob("*.so")}
    assert all(plugin["summary"] for plugin in listed)
    assert re.search(
        r"betas .*list of reals; range \[0, 1\); default 0.9, 0.999",
        host.run("plugins", "adam").stdout,
    )


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("future", "needs a newer host"),
        ("hollow", "its model table lacks `describe`"),
        ("absent", 'holds no model named "absent"'),
        ("text", "is not a shared library"),
        ("cut", "is truncated"),
        ("foreign", "is not a trainhost plugin"),
    ],
)
def test_a_module_that_cannot_be_used_is_named(run, name, cause):
    run.host.write("mine/model_text.so", "not a library" * 100)
    (run.folder / "mine/model_cut.so").write_bytes((PLUGINS / "model_mlp.so").read_bytes()[:5000])
    libraries = subprocess.check_output(["ldd", BINARY], text=True)
    shutil.copy(re.search(r"/\S*libjansson\S*", libraries)[0], run.folder / "mine/model_foreign.so")
    run.host.env["TRAINHOST_PLUGIN_PATH"] += ":mine"
    assert f"model_{name}.so: {cause}" in run.refusal({"model.plugin": name})
    assert re.search(f"{name} +unusable", run.host.run("plugins").stdout)


def test_the_working_directory_is_not_searched(run):
    shutil.copy(BUILD / "test-plugins/model_tied.so", run.folder)
    message = run.refusal({"model.plugin": "tied"}, env={"TRAINHOST_PLUGIN_PATH": "::"})
    assert 'there is no model "tied"' in message


def test_a_run_opens_only_the_modules_that_it_uses(run):
    loading = run.train({"run.loggers": "jsonl"}, env={"LD_DEBUG": "files"}).stderr
    opened = set(re.findall(r"trainhost/(\w+)\.so", loading))
    assert opened - {"backend_cuda"} == {  # where it is built, `auto` asks it for a GPU
        "backend_cpu",
        "dataset_mnist",
        "logger_jsonl",
        "model_mnist_cnn",
        "optimizer_sgd",
        "schedule_cosine",
        "task_classification",
        "store_file",
    }


def test_the_host_links_no_plugins_library():
    linked = subprocess.check_output(["ldd", BINARY], text=True)
    assert not re.search("curl|dnnl|archive|mpi|cuda|gomp|crypto", linked)
