"""The cuda backend and nccl on the emulated GPU."""

import re

import numpy
import pytest
from support import images
from support.backends import ON_CPU, assert_same_move, assert_same_run, choose_model, weights
from support.emulation import needs_nccl
from support.formats import npy_file, tar_file
from support.small_run import EACH_STEP, KEEP_EACH_STEP, LARGE_MODEL, STEPS


@pytest.mark.parametrize("model", ["mnist_cnn", "lstm_lm"])
def test_trains_as_the_cpu_does(gpu, model):
    settings = choose_model(gpu, model) | {"run.microbatch": 3}
    said = gpu.train(settings).stderr
    assert "backend cuda (emulated GPU" in said
    assert "backend = auto chose cuda: a GPU was found" in said
    assert gpu.output.summary()["backend"] == "cuda"
    assert_same_run(gpu.output, gpu.named("cpu", settings | ON_CPU))


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=needs_nccl)])
def test_each_step_of_a_resnet_agrees_with_the_cpus_from_the_same_checkpoint(gpu, ranks):
    """Whole runs drift apart, as they do between any two orders of summing."""
    settings = {"model.plugin": "resnet18", "optimizer.momentum": 0, "schedule.warmup": "0ba"}
    settings |= {"run.duration": "3ba", "run.threads": 1} | KEEP_EACH_STEP
    gpu.host.run("-c", "run.ini", "-n", ranks, settings=settings)
    saved = [gpu.output.path / "checkpoints" / name for name in gpu.output.checkpoints()]
    assert len(saved) == 3
    for step, start in enumerate(saved[:-1], 2):
        moved = {"run.name": f"cpu{step}", "checkpoint.resume": start, "run.stop_after": "1ba"}
        gpu.host.run("-c", "run.ini", "-n", ranks, settings=settings | moved | ON_CPU, status=None)
        theirs = gpu.host.output(f"cpu{step}")
        assert theirs.metric("train/loss") == {
            step: pytest.approx(gpu.output.metric("train/loss")[step], rel=1e-4)
        }
        assert_same_move(start, saved[step - 1], theirs.latest(), 2e-2)  # a ReLU can flip


@needs_nccl
@pytest.mark.parametrize("model", ["mnist_cnn", "lstm_lm"])
def test_two_ranks_train_as_on_the_cpu(gpu, model):
    settings = choose_model(gpu, model) | {"run.threads": 1, "run.microbatch": 6}
    for name in ("cuda", "cpu"):
        named = {"run.name": name, "run.backend": name}
        gpu.host.run("-c", "run.ini", "-n", 2, settings=settings | named)
    assert gpu.host.output("cuda").summary()["ranks"] == 2
    assert_same_run(gpu.host.output("cuda"), gpu.host.output("cpu"))


@needs_nccl
def test_two_ranks_on_one_gpu_are_refused(gpu):
    done = gpu.host.run("-c", "run.ini", "-n", 2, env={"EMULATED_GPUS": "1"}, status=1)
    assert "each rank needs a GPU of its own" in done.stderr


@needs_nccl
@pytest.mark.parametrize("where", ["1", "2"], ids=["on the GPU", "while connecting"])
def test_a_sum_that_never_ends_stops_the_run(gpu, where):
    settings = {"model.plugin": "mlp", "run.rank_timeout": "3s", "run.threads": 1}
    hang = {"EMULATED_HANG": where}
    said = gpu.host.run("-c", "run.ini", "-n", 2, settings=settings, env=hang, status=75).stderr
    assert "the GPUs have not finished a step within [run] rank_timeout" in said


@needs_nccl
@pytest.mark.parametrize("witness", [0, 1])
def test_a_run_that_nccl_cuts_off_ends_at_once_and_stores_nothing_wrong(gpu, witness):
    """One rank hears of the error, while the hosts wait for the GPUs. The limit of this wait is
    below both rank_timeout and the time for which another rank waits for rank 0."""
    settings = {"model.plugin": "mlp", "run.threads": 1} | EACH_STEP
    arguments = ("-c", "run.ini", "-n", 2)
    cut = {"EMULATED_SUMS": "2", "EMULATED_WITNESS": str(witness)}
    said = gpu.host.run(*arguments, settings=settings, env=cut, status=75, timeout=100).stderr
    assert re.search(
        f"error: rank {witness} on [^:]*: a sum between the GPUs: remote process", said
    )
    assert "the last stored step is 2" in said
    assert "violated" not in said
    gpu.host.run(*arguments, settings=settings)
    gpu.host.run(*arguments, settings=settings | {"run.name": "whole"})
    assert gpu.output.model_bytes() == gpu.host.output("whole").model_bytes()


@needs_nccl
def test_a_checkpoints_copy_does_not_hold_up_a_run_that_nccl_cuts_off(gpu):
    """Freeing it waits for the GPU, so the sums must be cancelled before that."""
    settings = {"model.plugin": "mlp", "run.threads": 1, "checkpoint.every": "2ba"}
    cut = {"EMULATED_SUMS": "2"}
    done = gpu.host.run(
        "-c", "run.ini", "-n", 2, settings=settings, env=cut, status=75, timeout=100
    )
    assert "violated" not in done.stderr
    assert gpu.output.checkpoints() == ["ep0-ba2-a1"]


@needs_nccl
@pytest.mark.parametrize(
    ("cause", "remedy"),
    [
        ("Cuda failure 101 'invalid device ordinal'", "--gpus-per-node"),
        (
            "Cuda failure 217 'peer access is not supported between these two devices'",
            "NCCL_CUMEM_HOST_ENABLE=0",
        ),
    ],
)
def test_nccls_known_failures_come_with_their_remedy(gpu, cause, remedy):
    failing = {"EMULATED_NCCL_ERROR": cause}
    said = gpu.host.run("-c", "run.ini", "-n", 2, env=failing, status=1).stderr
    assert cause in said
    assert remedy in said


@needs_nccl
def test_only_the_running_statistics_need_a_weighted_sum(gpu):
    settings = {"run.duration": "1ba", "run.threads": 1}
    said = gpu.host.run("-c", "run.ini", "-n", 2, settings=settings, env={"EMULATED_REPORT": "1"})
    sums = dict(re.findall(r"a (plain|weighted) sum of (\d+)", said.stderr))
    assert int(sums["plain"]) > 20_000  # the parameters
    assert int(sums["weighted"]) == 2 * 32


def test_the_host_queues_a_step_before_it_waits_for_the_one_before(gpu):
    """The emulation does nothing until it is waited for. The first step is not a graph."""
    settings = {"run.batch_size": 4, "run.duration": "8ba", "checkpoint.every": "never"}
    said = gpu.train(settings, env={"EMULATED_REPORT": "1"}).stderr
    assert re.findall(r"a graph found it (\w+)", said)[:7] == ["idle", *["busy"] * 6]
    assert list(gpu.output.metric("train/loss")) == list(range(1, 9))


@pytest.mark.parametrize("every", ["1ba", "never"])
def test_a_divergence_is_named_by_its_own_step(gpu, every):
    settings = {"model.plugin": "mlp", "optimizer.lr": 1e15, "schedule.warmup": "0ba"}
    settings |= {"run.batch_size": 4, "checkpoint.every": every, "checkpoint.async": "false"}
    ours, theirs = (
        gpu.train(settings | {"run.backend": name, "run.name": name}, status=1).stderr
        for name in ("cuda", "cpu")
    )
    for pattern in ("the loss of step [0-9]+", "the last stored step is [0-9]+|$"):
        assert re.search(pattern, ours)[0] == re.search(pattern, theirs)[0]


def test_a_batch_that_loses_a_bad_sample_keeps_the_loss_of_the_step_before(gpu):
    """Its size needs a new backend, while that loss is still on the old one."""
    for number in range(16):
        picture = images.encode(images.noise_picture(8 + number, 9), "PNG")
        path = gpu.folder / f"pictures/{number // 8}/{number:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"broken" if number == 9 else picture)
    data = {"plugin": "imagefolder", "source": "pictures", "transforms": "resize([8, 8])"}
    settings = {f"{split}.{key}": text for split in ("train", "eval") for key, text in data.items()}
    settings |= {"train.max_bad_samples": 1, "eval.max_bad_samples": 1, "train.shuffle": "false"}
    settings |= {"run.batch_size": 4}
    assert_same_run(gpu.named("ours", settings), gpu.named("cpu", settings | ON_CPU))


@pytest.mark.parametrize("floats_at", [None, 9], ids=["all bytes", "one of floats"])
def test_images_sent_as_bytes_give_the_same_weights_as_floats(gpu, floats_at):
    """A transform after `normalize` keeps the images on the processor. Sample 2 is broken."""
    members = []
    for number, pixels in enumerate(images.noise(24, 5, 7, 3)):
        stored = (pixels / 255).astype(numpy.float32) if number == floats_at else pixels
        file = (
            (f"{number}.png", b"broken")
            if number == 2
            else (f"{number}.input.npy", npy_file(stored))
        )
        members += [file, (f"{number}.cls", b"%d" % (number % 2))]
    (gpu.folder / "a.tar").write_bytes(tar_file(members))

    def train(name, transforms):
        data = {"plugin": "webdataset", "source": "a.tar", "transforms": transforms}
        data |= {"max_bad_samples": 1, "shuffle": "false"}
        settings = {f"{split}.{key}": data[key] for split in ("train", "eval") for key in data}
        settings |= {"model.plugin": "mlp", "model.classes": 2, "run.name": name}
        settings |= {"run.batch_size": 4, "run.microbatch": 3, "run.duration": "1ep"}
        said = gpu.train(settings, env={"EMULATED_REPORT": "1"}).stderr
        return gpu.host.output(name), sum(map(int, re.findall(r"(\d+) rows of 105 bytes", said)))

    normalize = "normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.7])"
    ours, sent = train("bytes", normalize)
    theirs, none = train("floats", normalize + ", center_crop([5, 7])")
    assert none == 0
    assert sent == 23 if floats_at is None else 7 <= sent < 23
    assert numpy.array_equal(weights(ours.path), weights(theirs.path))
    assert ours.metric("eval/loss") == theirs.metric("eval/loss")


def test_checkpoints_in_the_background_hold_their_own_step_and_resume_exactly(gpu):
    whole = gpu.named("whole", KEEP_EACH_STEP)
    background = gpu.named("background", KEEP_EACH_STEP | {"checkpoint.async": "true"})
    assert len(background.checkpoints()) > 1  # the first is never overtaken, nor is the last
    for name in background.checkpoints():
        for file in ("model.safetensors", "optimizer.safetensors"):
            ours, theirs = (each.path / "checkpoints" / name / file for each in (background, whole))
            assert ours.read_bytes() == theirs.read_bytes(), name
    gpu.train({"run.stop_after": "2ba"}, status=75)
    gpu.train()
    assert gpu.output.model_bytes() == whole.model_bytes()


def test_a_run_moves_from_the_cpu_to_the_gpu(gpu):
    gpu.train(ON_CPU | {"run.stop_after": "3ba"}, status=75)
    gpu.train()
    assert gpu.output.summary()["backend"] == "cuda"
    assert_same_run(gpu.output, gpu.named("cpu", ON_CPU))


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_lower_precision_is_used_and_stays_close(gpu, precision):
    ours = gpu.named("ours", {"run.precision": precision}).metric("train/loss")
    exact = gpu.named("exact").metric("train/loss")
    assert ours != exact
    assert ours == pytest.approx(exact, rel=0.02)


LLAMA = {"model.plugin": "llama", "model.hidden_size": 32, "model.intermediate_size": 16}
LLAMA |= {"model.num_attention_heads": 4, "model.num_key_value_heads": 2}
LLAMA |= {"model.num_hidden_layers": 1, "model.max_position_embeddings": 16}


@pytest.fixture
def llama(gpu):
    choose_model(gpu, "lstm_lm")
    gpu.host.write("run.ini", re.sub(r"\[model\][^[]*", "", (gpu.folder / "run.ini").read_text()))
    return LLAMA | {"run.precision": "bf16"}


def test_attention_is_fused_in_bf16_and_resumes_exactly(gpu, llama):
    fused = gpu.named("fused", llama)
    exact = gpu.named("exact", llama | ON_CPU | {"run.precision": "fp32"})
    plain = gpu.named("plain", llama | {"backend.cuda.fused_attention": "false"})
    assert fused.model_bytes() != plain.model_bytes()
    for name in ("train/loss", "eval/loss"):
        assert fused.metric(name) == pytest.approx(exact.metric(name), rel=1e-3)
    gpu.train(llama | {"run.stop_after": "2ba"}, status=75)
    gpu.train(llama)
    assert gpu.output.model_bytes() == fused.model_bytes()


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"EMULATED_NVRTC": "0"}, "cuDNN has no engine"),
        ({"EMULATED_CUDNN": "91002"}, "before cuDNN 9.15.1"),
        ({"EMULATED_CAPABILITY": "100"}, "on this GPU it needs"),
    ],
)
def test_attention_is_decomposed_without_an_engine(gpu, llama, machine, reason):
    said = gpu.train(llama | {"run.duration": "1ba"}, env=machine).stderr
    assert said.count(f"attention is not fused: {reason}") == 1


def test_a_tied_last_layer_goes_through_its_loss_in_pieces(gpu, llama):
    gpu.host.write("words.txt", "<unk> " + " ".join(f"w{n * n % 97}" for n in range(2200)))
    settings = llama | {"run.precision": "fp32", "run.batch_size": 300, "run.duration": "3ep"}
    settings |= {
        "model.tie_word_embeddings": "true",
        "model.hidden_size": 16,
        "train.drop_last": "true",
    }
    ours = gpu.named("ours", settings | {"run.profile": "true"})
    assert "piece_product" in (ours.path / "profile.txt").read_text()
    assert_same_run(ours, gpu.named("cpu", settings | ON_CPU))


def test_a_gpu_without_bf16_says_so_and_uses_fp32(gpu):
    machine = {"EMULATED_CAPABILITY": "75"}
    if "this build needs" in gpu.command("check", env=machine, status=None).stderr:
        pytest.skip("built only for later GPUs")
    said = gpu.train({"run.precision": "bf16"}, env=machine).stderr
    assert said.count("neither bf16 nor TF32") == 1
    assert gpu.output.model_bytes() == gpu.named("exact").model_bytes()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_gpu_that_computes_wrongly_is_refused_before_anything_is_written(gpu, precision):
    said = gpu.refusal({"run.precision": precision}, env={"EMULATED_FAULT": "1"}, status=1)
    assert "backend cuda: it does not compute this model as the processor does" in said
    assert "set [run] backend = cpu" in said


@pytest.mark.parametrize("model", ["densenet121", "efficientnet_b0", "convnext_tiny"])
def test_a_whole_model_passes_the_check_at_start(gpu, model):
    """Only batch norms read a DenseNet's first one, so its weight's gradient is all rounding."""
    settings = {"model.plugin": model, "train.transforms": "resize(32)"}
    settings |= {"run.precision": "bf16", "run.batch_size": 2, "run.threads": 1}
    assert "emulated GPU" in gpu.command("check", settings=settings).stdout


def test_evaluation_agrees_and_is_checked_too(gpu):
    gpu.train(ON_CPU)
    printed = (gpu.command("eval", settings=on).stdout for on in ({}, ON_CPU))
    ours, theirs = ([*map(float, re.findall(r"\d+\.\d+", each))] for each in printed)
    assert len(theirs) >= 2
    assert ours == pytest.approx(theirs, abs=2e-4)
    assert "differs by" in gpu.command("eval", env={"EMULATED_FAULT": "1"}, status=1).stderr


@pytest.mark.parametrize(
    ("capability", "cublas", "is_unsafe"),
    [(100, 120800, True), (110, 130100, True), (100, 130200, False), (120, 130100, False)],
)
@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=needs_nccl)])
def test_no_kernel_runs_beside_a_cublas_that_is_unsafe_so(
    gpu, ranks, capability, cublas, is_unsafe
):
    """There the emulation ends a process that has kernels on two streams."""
    machine = {"EMULATED_CAPABILITY": str(capability), "EMULATED_CUBLAS": str(cublas)}
    arguments, settings = ("-c", "run.ini", "-n", ranks), {"run.threads": 1, "run.duration": "3ba"}
    said = gpu.host.run(*arguments, settings=settings, env=machine).stderr
    assert ("all work goes on one stream" in said) == is_unsafe
    if is_unsafe:
        gpu.host.run(*arguments, settings=settings | {"run.name": "usual"})
        assert gpu.output.model_bytes() == gpu.host.output("usual").model_bytes()


def test_kernels_that_the_driver_cannot_compile_are_refused_with_the_remedy(gpu):
    said = gpu.refusal(env={"EMULATED_CAPABILITY": "990", "EMULATED_DRIVER": "13000"})
    assert "built with CUDA 13.1, do not load" in said
    assert "update the driver, build with -DCMAKE_CUDA_ARCHITECTURES=990" in said


def test_a_run_that_does_not_fit_the_gpu_is_refused(gpu):
    said = gpu.refusal(env={"EMULATED_MEMORY": "1"}, status=1)
    assert "on the GPU" in said
    assert "[run] microbatch" in said


def test_without_room_for_a_second_state_checkpoints_wait(gpu):
    """The run takes about 30 MiB and its state 19, beside 64 for cuBLAS and 512 left free."""
    settings = EACH_STEP | LARGE_MODEL | {"checkpoint.async": "true"}
    said = gpu.train(settings, env={"EMULATED_MEMORY": "615"}).stderr
    assert said.count("no room for a second state") == 1
    assert gpu.output.summary()["steps"] == STEPS


def test_the_profile_names_the_kernels(gpu):
    gpu.train({"run.profile": "true"})
    assert "patches" in (gpu.output.path / "profile.txt").read_text()
