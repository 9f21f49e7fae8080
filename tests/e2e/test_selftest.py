"""`trainhost selftest` passes sound plugins, and names the fault of broken ones."""
# ruff: noqa: E501

import json

import pytest
from support import idx, tiny_shards
from support.host import BUILD
from support.sdk import (
    EVERY_TEMPLATE,
    TEMPLATE_NAMES,
    TEMPLATES,
    WITHOUT_MANY,
    build_module,
    selftest_arguments,
    write_rows,
)
from support.small_run import files_below

# A template, the check that must fail, and the edits that break the template: old, new, ...
FAULTS = [
    ("model_tiny", "its defaults are valid", '.fallback = "8"', '.fallback = "0"'),
    ("model_tiny", "its options can be set", 'TH_OPTION("width"', 'TH_OPTION("freeze"'),
    ("model_tiny", "it follows the number of classes", "context->classes", "10"),
    ("model_tiny", "it describes a graph", "th_flatten(x)", "x"),
    ("model_tiny", "every parameter reaches", 'x = th_conv2d(', "th_conv2d("),
    ("model_tiny", "it declares the same", ".channels = width", ".channels = th_dim(x, 0)"),
    ("model_tiny", "its weights learn", ".stride = 2", ".no_bias = 1, .weight = {1, 0, 0}"),
    ("model_tiny", "it describes a graph that gives scores: it crashed", "int64_t width =", "*(volatile int *)8 = 0; int64_t width ="),
    ("model_tiny", "it describes a graph that gives scores: it ended", "int64_t width =", "exit(0); int64_t width ="),
    ("model_tiny", "it installs no signal", "int64_t width =", "signal(SIGALRM, exit); int64_t width ="),
    ("task_focal", "it describes a loss", "objective->loss(objective,", "th_add("),
    ("task_focal", "its sums add up", "log_p)), -1)", "log_p)), -1.0 / objective->samples)"),
    ("task_focal", "its metrics are numbers", 'th_total(totals, "correct")', 'th_total(totals, "right")'),
    ("task_focal", "its loss falls", "th_multiply(focus, log_p)", "th_subtract(th_detach(th_scale(log_p, 2)), log_p)"),
    ("optimizer_lion", "it descends", "th_subtract(update->parameter", "th_add(update->parameter"),
    ("optimizer_lion", "it follows the schedule", "step->rate", 'th_option_real(step->options, "lr")'),
    ("optimizer_lion", "it spares", "update->weight_decay", 'th_option_real(update->options, "weight_decay")'),
    ("optimizer_lion", "its scalars depend", "scalars[RATE] = step->rate", "static int n; scalars[RATE] = step->rate / ++n"),
    ("optimizer_lion", "gradients of zero", "th_subtract(th_greater(x, zero), th_greater(zero, x))", "th_divide(x, th_abs(x))"),
    ("schedule_inverse_sqrt", "its rates are finite", "1 + since", "since"),
    ("schedule_inverse_sqrt", "it remembers only", "double since =", "static double since; since +="),
    ("transform_cutout", "it keeps to its memory", "memset(result +", "memset((char *)sample->input.data +"),
    ("transform_cutout", "it keeps to its memory", "allocate(sample, bytes)", "allocate(sample, bytes - 1)"),
    ("transform_cutout", "it keeps to its memory", "sample->allocate(sample, bytes)", "malloc(bytes)"),
    ("transform_cutout", "it sets all", "input.data, bytes);", "input.data, bytes / 2);"),
    ("transform_cutout", "its randomness", "self->host->random(sample->random_key, 0)", "rand()"),
    ("transform_cutout", "it is flagged", "TH_TRANSFORM_RANDOM", "0"),
    ("dataset_rows", "its records are", "shard->samples = self->count", "shard->samples = 1"),
    ("dataset_rows", "its records are", "info->channels = 1", "info->classes = 2"),
    ("dataset_rows", "a failing emit", "TH_TRY(emit(user, &record, error))", "emit(user, &record, error)"),
    ("dataset_rows", "a later epoch", "const int64_t label = row[0]", "static int64_t label; label++"),
    ("logger_tsv", "its state lives", "tsv *self = *logger = malloc(sizeof *self)", "static tsv one; tsv *self = *logger = &one", ".destroy = free", ".destroy = (void (*)(void *))getpid"),
    ("logger_tsv", "its files lie", '"tsv/"', '"../"'),
    ("logger_tsv", "it takes values that are not", "char line[256];", "char line[256]; if (isnan(row->values[i])) return TH_FAILED;"),
    ("store_flat", "if absent writes once", "found == TH_OK) ||", "0) ||"),
    ("store_flat", "another version is a conflict", "status == TH_OK && *version", "0"),
    ("store_flat", "a range is read exactly", "(off_t)offset", "0"),
    ("store_flat", "remove takes one", "removed || errno == ENOENT", "removed"),
    ("store_flat", "a listing shows one level", "recursive ? NULL : ", "1 ? NULL : "),
    ("store_flat", "a listing agrees with stat", "status = visit(user,", "object.size *= !recursive, status = visit(user,"),
]  # fmt: skip
HEADERS = ["-D_GNU_SOURCE", "-include", "signal.h", "-include", "stdlib.h", "-include", "unistd.h"]

# The reference backend, but for one slot.
FORGETFUL_BACKEND = """
#include <dlfcn.h>
#include <trainhost/plugin.h>
static th_backend real, table;
static th_status run(void *backend, void *plan, const th_run *given, th_error *error)
{
    th_run changed = *given;
    changed.accumulate = 0;
    return real.run(backend, plan, &changed, error);
}
__attribute__((constructor)) static void wrap(void)
{
    const th_plugin *const *(*entry)(void) = dlsym(dlopen(REAL, RTLD_NOW), "trainhost_plugins");
    table = real = *(const th_backend *)entry()[0]->table;
    table.run = run;
}
TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_BACKEND, .name = "odd", .table = &table, .summary = "-"))
"""
IDLE_COLLECTIVE = """
#include <trainhost/plugin.h>
static th_status create(const th_collective_context *c, void **self, th_ranks *ranks, th_error *e)
{
    ranks->count = ranks->local_count = 1;
    return TH_OK;
}
static th_status idle(void) { return TH_OK; }
#define IDLE (void *)idle
static const th_collective table = {.size = sizeof table, .create = create, .destroy = IDLE,
    .sum_begin = IDLE, .wait = IDLE, .broadcast = IDLE, .gather = IDLE, .abandon = IDLE};
TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_COLLECTIVE, .name = "odd", .table = &table, .summary = "-"))
"""


def failures(host, module, *arguments):
    lines = host.run("selftest", module, *arguments, status=1).stdout.splitlines()
    return [line.removeprefix("FAILED ") for line in lines if line.startswith("FAILED")]


def assert_passes(result, least=6):
    passed = [line for line in result.stdout.splitlines() if line.startswith("ok ")]
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(passed) >= least


def installed(host, kind):
    """A module that offers several plugins is tested under each name."""
    listed = json.loads(host.run("plugins", "--json").stdout)
    names = [f"{kind}_{each['name']}" for each in listed if each["kind"] == kind]
    assert names
    return names


@pytest.mark.sanitized
@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_the_templates_pass(host, name):
    module = BUILD / "templates" / f"{name}.so"
    assert_passes(host.run("selftest", module, *selftest_arguments(host, name), status=None))


@pytest.mark.parametrize("kind", ["task", "optimizer", "schedule", "transform"])
def test_our_plugins_pass(host, kind):
    for name in installed(host, kind):
        assert_passes(host.run("selftest", name, status=None))


@pytest.mark.parametrize("name", ["console", "csv", "file", "jsonl", "tensorboard"])
def test_our_loggers_pass(host, name):
    assert_passes(host.run("selftest", f"logger_{name}", status=None))


@pytest.mark.parametrize("name", ["mlp", "mnist_cnn", "lstm_lm", "lstm_classifier", "resnet18"])
def test_our_small_models_pass(host, name):
    """packaging/check.sh tests the large ones too."""
    assert_passes(host.run("selftest", name, status=None))


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_our_backends_pass(host, name):
    assert_passes(host.run("selftest", name, status=None), least=10)


def test_our_data_sets_pass(host):
    idx.write_fashion(host.folder / "data", 20, 5)
    tiny_shards.write_shards(host, [3, 4, 2])
    host.write("text.txt", "some words of a text\n" * 40)
    for number in range(6):
        host.write(f"folders/{number % 2}/{number}.ppm", f"P6 1 1 255\nab{number}")
    sources = {
        "mnist": "data",
        "webdataset": "shards",
        "wikitext": "text.txt",
        "imagefolder": "folders",
    }
    for name, source in sources.items():
        assert_passes(host.run("selftest", name, source, status=None))


def test_the_local_store_needs_no_folder(host):
    temporary = {"TMPDIR": str(host.folder)}
    assert_passes(host.run("selftest", "store_file", *WITHOUT_MANY, env=temporary), least=25)
    assert list(host.folder.iterdir()) == []


def test_a_store_is_left_as_it_was(host):
    host.write("folder/pointer", "mine")
    assert_passes(host.run("selftest", "store_file", "folder", *WITHOUT_MANY, status=None), 25)
    assert [path.name for path in (host.folder / "folder").iterdir()] == ["pointer"]
    message = host.run("selftest", "store_file", "folder", "--keep", status=2).stderr
    assert "needs an empty folder" in message
    assert files_below(host.folder / "folder") == ["pointer"]


def build_edited(host, name, *edits):
    source = (TEMPLATES / f"{name}.c").read_text()
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    build_module(host.write("broken.c", source), host.folder / f"{name}.so", flags=HEADERS)
    return [f"{name}.so", *selftest_arguments(host, name)]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault[0]}: {fault[1]}")
def test_a_fault_is_found(host, fault):
    name, check, *edits = fault
    found = failures(host, *build_edited(host, name, *edits))
    assert any(line.startswith(check) for line in found), found


def test_a_store_is_not_called_from_inside_its_listing(host):
    """A store that holds a lock while it lists would hang."""
    edits = {
        "static th_status describe(": "static _Thread_local int busy; static th_status describe(",
        "object->bytes = facts.st_size;": "object->bytes = facts.st_size; if (busy) abort();",
        "status = visit(user, key.text + prefix, &object, error)": "busy = 1, status = visit(user, key.text + prefix, &object, error), busy = 0",
    }
    arguments = build_edited(host, "store_flat", *(text for edit in edits.items() for text in edit))
    assert_passes(host.run("selftest", *arguments, status=None))


# A template, the edit with which it misreads an option, and what the user is told.
MISREADINGS = [
    ("model_tiny", 'options, "width")', 'options, "widht")', '"widht", which it does not declare; did you mean "width"?'),
    ("model_tiny", 'th_option_integer(context->options, "width")', 'th_option_is_set(context->options, "depth") + 8', '"depth", which it does not declare'),
    ("model_tiny", "TH_OPTION_INTEGER", "TH_OPTION_REAL", '"width" as an integer, but its type is real'),
    ("model_tiny", 'INTEGER, "the convolution\'s channels", .fallback = "8"', 'LENGTH, "-", .fallback = "8ba"', '"width" as a number of batches'),
    ("transform_cutout", 'options, "side")', 'options, "size")', '"size", which it does not declare'),
    ("store_flat", 'options, "folder")', 'options, "path")', '"path", which it does not declare'),
]  # fmt: skip


@pytest.mark.parametrize(("name", "old", "new", "message"), MISREADINGS)
def test_a_misread_option_fails_the_selftest_and_a_run(host, name, old, new, message):
    assert message in failures(host, *build_edited(host, name, old, new))[-1]
    host.env["TRAINHOST_PLUGIN_PATH"] = f"{host.folder}:{BUILD / 'templates'}"
    host.write("run.ini", EVERY_TEMPLATE)
    assert message in host.run("-c", "run.ini", status=1).stderr


def test_a_backend_that_does_not_accumulate_is_found(host):
    real = f'-DREAL="{BUILD}/lib/trainhost/backend_reference.so"'
    source = host.write("odd.c", FORGETFUL_BACKEND)
    module = build_module(source, host.folder / "backend_odd.so", flags=[real])
    assert [line.split(":")[0] for line in failures(host, module)] == ["it accumulates gradients"]


def test_a_collective_that_moves_nothing_is_found(host):
    module = build_module(host.write("odd.c", IDLE_COLLECTIVE), host.folder / "collective_odd.so")
    assert [line.split(":")[0] for line in failures(host, module)] == [
        "several weighted sums run at once",
        "a gather is in the order of the ranks",
    ]


def test_options_reach_the_plugin(host):
    lion = BUILD / "templates" / "optimizer_lion.so"
    assert failures(host, lion, "--set", "optimizer.lr=100")[0].startswith("it descends")
    cutout = BUILD / "templates" / "transform_cutout.so"
    assert "refuses every" in failures(host, cutout, "--set", "train.transforms=cutout(99)")[0]
    assert "samples of [20]" in host.run("selftest", "mlp", "--input", "20").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: trainhost selftest"),
        (["nothing"], 'there is no plugin "nothing"'),
        (["file"], "say store_file or logger_file"),
        (["tiny.so"], "is named <kind>_<name>.so"),
        (["model_absent.so"], "cannot be opened"),
        (["mnist"], "a data set is tested on data"),
        (["sftp"], "a store is tested in a folder"),
        (["sftp", "local"], "belongs to the store file"),
        (["sgd", "folder"], "only a store or a data set"),
        (["sgd", "--set", "optimizer.momentun=1"], 'did you mean "momentum"'),
        (["mlp", "--input", "0"], "--input"),
    ],
)
def test_bad_usage(host, arguments, message):
    assert message in host.run("selftest", *arguments, status=2).stderr


def test_the_site_holds(host):
    module = BUILD / "templates" / "logger_tsv.so"
    for rule, message in [("user_plugins = false", "user_plugins"), ("loggers = file", "enabled")]:
        site = {"TRAINHOST_SITE": str(host.write("site.ini", f"[site]\n{rule}\n"))}
        assert message in host.run("selftest", module, env=site, status=2).stderr


def test_three_outsiders_train_together_on_every_backend(host):
    folders = [BUILD / "templates", BUILD / "emulated-gpu"]
    host.env["TRAINHOST_PLUGIN_PATH"] = ":".join(map(str, folders))
    backends = ["reference", "cpu"] + ["cuda"] * (folders[1] / "backend_cuda.so").exists()
    said = host.run("selftest", "lion").stderr.splitlines()
    assert all(f"tested on the backend {name}" in said for name in backends)
    write_rows(host.folder / "rows.bin")
    host.write("run.ini", EVERY_TEMPLATE)
    for name in backends:
        host.run("-c", "run.ini", settings={"run.backend": name, "run.name": name})
    host.run("store", "cp", "-r", "flat://runs", "runs")
    expected = host.output("reference").metric("train/loss")
    assert expected[12] < expected[1] / 2
    for name in backends:
        assert host.output(name).summary()["backend"] == name
        assert host.output(name).metric("train/loss") == pytest.approx(expected, abs=0.01)


def test_a_model_of_words_that_refuses_its_options_says_why(host):
    odd_heads = ["--set", "model.hidden_size=6", "--set", "model.num_attention_heads=2"]
    assert "of an even width" in failures(host, "model_llama", *odd_heads)[0]
