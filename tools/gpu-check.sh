#!/usr/bin/env bash
# Checks the cuda backend on a real GPU.
#
#   tools/gpu-check.sh bundle FILE.tar.gz    where trainhost is built: packs all that `run` needs
#   gpu-check/tools/gpu-check.sh run REPORT.md [PART...]    on the GPU's machine, once unpacked
#
# `run` needs nvcc, cuDNN, CMake and a glibc no older than the bundle's, but no network. The parts are
# conformance, sanitizer, quickstart, models and speed; by default all. The exit status is 1 if one
# fails.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

data=${TRAINHOST_DATA:-/usr/share/datasets/fashion-mnist}

# What does not need the toolkit travels compiled, with its libraries.
make_bundle() {
    local file=$1 plugins=$TRAINHOST_BUILD/lib/trainhost
    if [ ! -x "$TRAINHOST_BUILD/test-bin/backends_cuda" ]; then
        echo "$TRAINHOST_BUILD lacks the C tests: install libcmocka-dev, and build again" >&2
        exit 2
    fi
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    local top=$scratch/gpu-check
    mkdir -p "$top"/{build/{bin,test-bin,lib/trainhost},libraries,data}
    (cd "$root" && cp -r --parents sdk plugins/backends/{common,cuda} plugins/collectives/nccl \
        configs/quickstart.ini tools/{environment.sh,gpu-check.sh,gpu-check,bench/*.py} "$top")
    cp "$TRAINHOST_BUILD/bin/trainhost" "$top/build/bin"
    cp "$TRAINHOST_BUILD/test-bin/backends_cuda" "$top/build/test-bin"
    cp -P "$plugins"/{model,optimizer,schedule}_*.so "$plugins"/backend_{cpu,reference}.so \
        "$plugins"/{dataset_{mnist,wikitext},transform_resize,store_file}.so \
        "$plugins"/logger_{console,file,jsonl,tensorboard}.so "$top/build/lib/trainhost"
    # A machine with a compiler has these, and its own suit its glibc.
    find "$top/build" -type f -exec ldd {} + | awk '$2 == "=>" { print $3 }' | sort -u |
        grep -vE '/(libc|libm|libdl|libpthread|librt|libgcc_s|libgomp|libstdc\+\+)\.so' |
        xargs -r cp -L -t "$top/libraries"
    cp "$data"/*-ubyte* "$top/data"
    tar -C "$scratch" -czf "$file" gpu-check
    echo "Wrote $file ($(du -h "$file" | cut -f 1))"
}

# section TITLE COMMAND...: starts the command. `collect` adds its verdict and its last lines to the
# report.
section() {
    local title=$1 verdict=passed start=$SECONDS file
    shift
    printf -v file '%s/%03d' "$scratch" $((++sections))
    echo "$title" >&2
    {
        "$@" >"$file.log" 2>&1 || verdict=FAILED
        printf '\n## %s: %s (%d s)\n\n~~~\n%s\n~~~\n' "$title" $verdict $((SECONDS - start)) \
            "$(grep -vE '^\[ +(RUN|OK) +\]' "$file.log" | tail -n 40)" >"$file.section"
    } &
}

# Fails if any section so far has.
collect() {
    wait
    cat "$scratch"/*.section >>"$report"
    rm "$scratch"/*.section
    ! grep -q '^## .*: FAILED' "$report"
}

describe_machine() {
    nvidia-smi --query-gpu=name,compute_cap,memory.total,driver_version --format=csv &&
        nvcc --version && echo "$(nproc) cores"
}

# cuDNN and NCCL may also come from PyTorch's wheels.
build_plugins() {
    local wheels
    wheels=$(python3 -c 'import glob, nvidia
print(*(found for path in nvidia.__path__ for found in glob.glob(path + "/*")), sep=";")' \
        2>/dev/null || true)
    cmake -S "$root/tools/gpu-check" -B "$TRAINHOST_BUILD" -DCMAKE_PREFIX_PATH="$wheels" &&
        cmake --build "$TRAINHOST_BUILD" --parallel "$(nproc)"
}

# conformance PRECISION [WRAPPER...]
conformance() {
    local plugins=$TRAINHOST_BUILD/lib/trainhost
    "${@:2}" "$TRAINHOST_BUILD/test-bin/backends_cuda" \
        "${TRAINHOST_PLUGIN_PATH:-$plugins}/backend_cuda.so" "$1" "$plugins/backend_reference.so"
}

# train FOLDER SETTING...: the quickstart, with changes.
train() {
    local folder=$1 setting flags=()
    shift
    for setting in run.backend=cuda "$@"; do
        flags+=(--set "$setting")
    done
    TRAINHOST_OUTPUT=$scratch/$folder "$TRAINHOST_BUILD/bin/trainhost" \
        -c "$root/configs/quickstart.ini" "${flags[@]}"
}

# resumes FOLDER STEP SETTING...: a run that stops after that step must end as one that does not.
resumes() {
    local folder=$1 step=$2 status=0
    shift 2
    train "$folder" "$@" || return
    train "$folder-resumed" "$@" "run.stop_after=${step}ba" || status=$?
    [ $status = 75 ] && train "$folder-resumed" "$@" &&
        cmp "$scratch/$folder"{,-resumed}/quickstart/model.safetensors
}

# Each start also compares the model's gradients with the processor's.
model_resumes() {
    local model=$1 precision
    for precision in fp32 bf16; do
        resumes "$model-$precision" 3 "model.plugin=$model" "run.precision=$precision" \
            run.duration=6ba run.batch_size=16 run.threads=2 optimizer.{plugin=sgd,lr=1e-3} \
            eval.batch_size=500 {train,eval}.{channels=3,'transforms=resize(76)'} || return
    done
}

run_part() {
    local each
    case $1 in
    conformance)
        for each in fp32 tf32 bf16; do
            section "Conformance in $each" conformance $each
        done
        if [ -e "${TRAINHOST_PLUGIN_PATH:-$TRAINHOST_BUILD/lib/trainhost}/collective_nccl.so" ]; then
            section "NCCL on one rank" conformance nccl
        fi
        ;;
    sanitizer)
        # Under racecheck, cuBLAS's bf16 products end in an internal error of the sanitizer.
        for each in fp32:memcheck bf16:memcheck fp32:racecheck bf16:synccheck; do
            # The filter takes all our kernels, and few others.
            section "Conformance in ${each/:/ under }" conformance "${each%:*}" compute-sanitizer \
                --tool "${each#*:}" --error-exitcode 1 --report-api-errors no \
                --kernel-name kns=_kernel
        done
        ;;
    quickstart)
        for each in fp32 tf32 bf16; do
            section "The quickstart in $each, and an exact resume" resumes $each 300 \
                run.precision=$each run.target_accuracy=0.85
        done
        ;;
    models)
        for each in resnet50 resnet50v2 densenet121 efficientnet_b0 convnext_tiny inception_v3 \
            vgg11_bn alexnet squeezenet1_1; do
            section "Steps of $each, and an exact resume" model_resumes $each
        done
        ;;
    speed) section "A step beside PyTorch's" python3 -B "$root/tools/bench/gpu.py" ;;
    esac
}

run_checks() {
    report=$1 sections=0
    shift
    [ $# -gt 0 ] || set -- conformance sanitizer quickstart models speed
    for part in "$@"; do
        [[ $part =~ ^(conformance|sanitizer|quickstart|models|speed)$ ]] || usage
    done
    if [ ! -d "$root/libraries" ]; then
        echo "This is not an unpacked bundle; \`$0 bundle FILE.tar.gz\` makes one" >&2
        exit 2
    fi
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    export TRAINHOST_BUILD=$root/build TRAINHOST_DATA=$root/data
    echo "# trainhost on a GPU, $(date -u +%F)" >"$report"
    section "The machine" describe_machine
    section "Building the plugins" build_plugins
    local status=0
    collect || status=1
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$root/libraries
    for part in "$@"; do
        [ -e "$TRAINHOST_BUILD/lib/trainhost/cuda/backend.so" ] || break
        run_part "$part"
        collect || status=1
    done
    grep '^## ' "$report"
    exit $status
}

usage() {
    sed -n '2,/^set /s/^# \?//p' "$0" >&2
    exit 2
}

[ $# -ge 2 ] || usage
case $1 in
bundle) make_bundle "$2" ;;
run) run_checks "${@:2}" ;;
*) usage ;;
esac
