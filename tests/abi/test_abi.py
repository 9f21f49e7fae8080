"""Today's host and headers keep faith with each release that release.py has frozen."""

import re
import shutil

import layout
import numpy as np
import pytest
from release import HERE, STOPPED_AT, write_data
from safetensors.numpy import load_file
from support.host import BUILD, ROOT, Host
from support.sdk import (
    EVERY_TEMPLATE,
    STRICT,
    TEMPLATE_NAMES,
    TEMPLATES,
    build_module,
    call,
    selftest_arguments,
)

TODAY = ROOT / "sdk" / "include"

# A plugin from a later SDK that still serves this host: each struct of its own has grown.
LONGER = """
#include <trainhost/plugin.h>
#define GROWN(type, name, ...) static const struct { type known; char later[512]; } name = \
    {{.size = sizeof name, __VA_ARGS__}, "not zero"}
static double rate(const th_schedule_context *context, int64_t step)
{
    return th_option_real(context->options, "value");
}
GROWN(th_option, option, .type = TH_OPTION_REAL, .name = "value", .fallback = "0.125");
static const th_option *const options[] = {&option.known, NULL};
GROWN(th_schedule, table, .rate = rate);
GROWN(th_plugin, plugin, .oldest_host = 1, .kind = TH_KIND_SCHEDULE, .name = "other",
      .options = options, .table = &table);
static const th_plugin unknown = {.size = sizeof unknown, .kind = 1000, .name = "other"};
TH_EXPORT(&unknown, &plugin.known)
"""
# One from an earlier SDK: what follows its structs is not its own, and must not be read.
SHORTER = """
#include <stdlib.h>
#include <trainhost/plugin.h>
static double rate(const th_schedule_context *context, int64_t step)
{
    return th_option_real(context->options, "value");
}
static const th_option value = {.size = offsetof(th_option, range), .type = TH_OPTION_REAL,
                                .name = "value", .fallback = "0.125", .range = "[1, 2]"};
static const th_option *const options[] = {
    &value, TH_OPTION("monitor", TH_OPTION_TEXT, "", .fallback = "eval/loss"), NULL};
static const th_schedule table = {.size = offsetof(th_schedule, observe), .rate = rate,
                                  .observe = (void *)abort};
static const th_plugin plugin = {.size = offsetof(th_plugin, extension), .kind = TH_KIND_SCHEDULE,
    .name = "other", .options = options, .table = &table, .extension = (void *)abort};
TH_EXPORT(&plugin)
"""
IN_CPP = """
#include <trainhost/plugin.h>
static double rate(const th_schedule_context *, int64_t) { return 0.125; }
static const th_schedule table = {sizeof table, 0, rate, nullptr};
static const th_plugin plugin = {sizeof plugin, TH_SDK_VERSION, TH_KIND_SCHEDULE, 0, "other", "",
                                 nullptr, &table, nullptr};
static const th_plugin *const plugins[] = {&plugin, nullptr};
const th_plugin *const *trainhost_plugins(void) { return plugins; }
"""


@pytest.fixture(
    params=sorted(path.parent for path in HERE.glob("*/layout.txt")), ids=lambda p: p.name
)
def release(request):
    return request.param


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as running:
        running.env["TRAINHOST_PLUGIN_PATH"] = f"{tmp_path}:{BUILD / 'templates'}"
        yield running


def test_there_is_a_release():
    assert (HERE / "1.0" / "layout.txt").exists()


def test_offsets_sizes_types_and_numbers_stay(release):
    pinned = (release / "layout.txt").read_text().splitlines()
    assert layout.measure(release / "include", TODAY).splitlines() == pinned


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        (
            "store.h",
            "    uint64_t bytes;\n    uint32_t crc32c;",
            "    uint64_t x, bytes;\n    uint32_t crc32c;",
        ),
        ("schedule.h", "int64_t step)", "int32_t step)"),
        ("base.h", "    const void *data;", "    const void *data, *more;"),
        ("base.h", "TH_RETRY = 6", "TH_RETRY = 60"),
    ],
)
def test_a_break_would_show(tmp_path, header, old, new):
    frozen = HERE / "1.0"
    path = shutil.copytree(frozen / "include", tmp_path / "include") / "trainhost" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert (
        layout.measure(frozen / "include", tmp_path / "include")
        != (frozen / "layout.txt").read_text()
    )


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++17"]])
def test_each_installed_header_compiles_alone_and_has_no_padding(tmp_path, compiler):
    call("cmake", "--install", BUILD, "--prefix", tmp_path, "--component", "dev")
    headers = sorted(tmp_path.glob("include/trainhost/**/*.h"))
    assert "backend.h" not in [header.name for header in headers]
    (tmp_path / "backend.h").write_text("#error a header of the plugin's own\n")
    sources = [tmp_path / f"{number}.c" for number in range(len(headers))]
    for source, header in zip(sources, headers, strict=True):
        source.write_text(f"#include <{header.relative_to(tmp_path / 'include')}>\nint used;\n")
    flags = [*STRICT, "-Wpadded", "-fsyntax-only", "-I", tmp_path, "-I", tmp_path / "include"]
    call(*compiler, *flags, *sources)


def test_every_enum_value_is_written_out():
    for header in TODAY.glob("trainhost/*.h"):
        text = re.sub(r"/\*.*?\*/|\n#[^\n]*", "", header.read_text(), flags=re.S)
        for body in re.findall(r"enum \w+ \{(.*?)\}", text, re.S):
            values = [int(each.split("=")[1]) for each in body.split(",") if each.strip()]
            assert len(set(values)) == len(values)


def test_the_templates_built_against_a_release_run(host, release):
    for name in TEMPLATE_NAMES:
        if "#define TH_TARGET_SDK" in (TEMPLATES / f"{name}.c").read_text():
            continue  # it needs a later release
        module = host.folder / f"{name}.so"
        build_module(TEMPLATES / f"{name}.c", module, release / "include", ["-std=c11", *STRICT])
        host.run("selftest", module, *selftest_arguments(host, name))
    host.write("run.ini", EVERY_TEMPLATE)
    host.run("-c", "run.ini", settings={"run.stop_after": "5ba"}, status=75)
    host.run("-c", "run.ini")
    host.run("store", "cp", "-r", "flat://runs", "runs")
    losses = host.output().metric("train/loss")
    assert losses[12] < losses[1] / 2
    assert "\n12\ttrain/loss\t" in max(host.output().path.glob("tsv/*")).read_text()


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("source", "flags"),
    [(LONGER, []), (SHORTER, []), (IN_CPP, ["-xc++"])],
    ids=["longer", "shorter", "c++"],
)
def test_a_plugin_of_another_shape_runs(host, release, source, flags):
    build_module(
        host.write("other.c", source), host.folder / "schedule_other.so", release / "include", flags
    )
    write_data(host.folder)
    host.run("-c", release / "run.ini", settings={"schedule.plugin": "other"})
    assert host.output().summary()["train/lr"] == 0.125


def test_a_stopped_run_resumes(host, release):
    write_data(host.folder)
    shutil.copytree(release / "stopped", host.output().path)
    host.run("-c", release / "run.ini", settings={"run.log_every": "1ba"})
    resumed = (host.output().path / "metrics").glob("a000002*")
    assert next(resumed).read_text().replace(" ", "").startswith(f'{{"step":{STOPPED_AT + 1},')
    found = load_file(host.output().path / "model.safetensors")
    expected = load_file(release / "finished.safetensors")
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-6, err_msg=name)
