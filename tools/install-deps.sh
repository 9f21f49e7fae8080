#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, as root or through sudo.
#   tools/install-deps.sh [build|package|test|lint] [packages]
# Each level includes the one before; the default is test. With "packages", only the distribution's.
#   tools/install-deps.sh cuda
# For a machine without NVIDIA's toolkit: CUDA 12, cuDNN and NCCL from conda-forge (3 GB), into
# $TRAINHOST_TOOLKIT, where the scripts' builds then find them.
#   tools/install-deps.sh pjrt
# For TPUs: PJRT's header, and XLA's CPU plugin for the tests (63 MB), into $TRAINHOST_PJRT.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

for_build=(ca-certificates cmake dataset-fashion-mnist gcc libarchive-dev libc6-dev
    libcurl4-openssl-dev libdnnl-dev libexpat1-dev libinih-dev libisal-dev libjansson-dev libjpeg-dev
    libopenmpi-dev libspng-dev libssl-dev libutf8proc-dev libwebp-dev libxxhash-dev make openmpi-bin
    openssh-client pkg-config)
for_build+=(libavif-dev libgdk-pixbuf-2.0-dev libgif-dev libheif-dev libtiff-dev)
for_build+=(libbrotli-dev libcsv-dev liblz4-dev libpcre2-dev libsnappy-dev libzstd-dev)
for_package=(dpkg-dev file)
for_test=("${for_package[@]}" bzip2 g++ groff-base iproute2 libcmocka-dev libopenblas-dev
    libtcmalloc-minimal4 ninja-build openssh-server python3-dev python3-venv rclone time xz-utils
    zstd)
for_lint=(clang clang-format clang-tidy git libclang-rt-dev libomp-dev shellcheck)

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "This needs root, and there is no sudo. As root, run: $*" >&2
        return 1
    fi
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so see to these packages' equivalents: $*" >&2
        return
    fi
    local package missing=() offered=()
    for package in "$@"; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    as_root apt-get update -qq
    for package in "${missing[@]}"; do
        if apt-cache show "$package" 2>/dev/null | grep '^Package:' >/dev/null; then
            offered+=("$package")
        else # the build then leaves out what needs it, and says so
            echo "This distribution has no $package; on Ubuntu, is \"universe\" enabled?" >&2
        fi
    done
    [ ${#offered[@]} -gt 0 ] || return 0
    echo "Installing ${offered[*]}"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
        install -y -qq --no-install-recommends "${offered[@]}" >/dev/null
}

install_python_tools() {
    local pins=("$root"/tools/requirements{,-no-deps}.txt) installed=$TRAINHOST_VENV/installed.txt
    if cat "${pins[@]}" | cmp -s - "$installed" && "$TRAINHOST_VENV/bin/python" -c '' 2>/dev/null; then
        return
    fi
    echo "Installing the Python tools into $TRAINHOST_VENV (PyTorch is several GB)"
    local python=/usr/bin/python3
    [ -x $python ] || python=python3
    $python -m venv "$TRAINHOST_VENV"
    "$TRAINHOST_VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
        "${pins[@]/#/--requirement=}"
    cat "${pins[@]}" >"$installed"
}

conda=$(command -v micromamba || command -v conda || true)

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
    "${conda:?is needed, or micromamba}" create --yes --quiet --prefix "$1" --override-channels \
        --channel conda-forge "${@:2}" >/dev/null
}

# MinIO checks signatures and checksums; without it the tests make do with moto.
install_minio() {
    [ ! -x "$TRAINHOST_MINIO" ] || return 0
    if [ -n "$conda" ]; then
        echo "Installing MinIO"
        from_conda_forge "${TRAINHOST_MINIO%/bin/minio}" minio-server
    else
        echo "There is no micromamba or conda to install MinIO: S3 is tested against moto."
    fi
}

# A second opinion on S3; without it, its test is skipped.
install_seaweedfs() {
    [ ! -x "$TRAINHOST_SEAWEEDFS" ] && [ -n "$conda" ] || return 0
    echo "Installing SeaweedFS"
    from_conda_forge "${TRAINHOST_SEAWEEDFS%/bin/weed}" seaweedfs
}

# The release of the container example. The kernels' host code is compiled by the machine's g++.
install_toolkit() {
    [ ! -x "$TRAINHOST_TOOLKIT/bin/nvcc" ] || return 0
    echo "Installing CUDA 12.8 into $TRAINHOST_TOOLKIT"
    from_conda_forge "$TRAINHOST_TOOLKIT" cuda-version=12.8 cuda-nvcc-impl cuda-cudart-dev \
        cuda-nvrtc libcublas-dev cudnn=9 nccl
}

# One wheel has both. Its library is for x86-64, and its header for any machine.
install_pjrt() (
    [ ! -f "$TRAINHOST_PJRT/include/pjrt_c_api.h" ] || return 0
    echo "Fetching PJRT's header and XLA's CPU plugin (63 MB)"
    mkdir -p "$TRAINHOST_PJRT"
    scratch=$(mktemp -d "$TRAINHOST_PJRT/partial.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    python=/usr/bin/python3
    [ -x $python ] || python=python3
    $python -m venv "$scratch/venv" &&
        "$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
            --require-hashes --only-binary :all: --platform manylinux_2_27_x86_64 \
            --target "$scratch/wheel" --requirement "$root/tools/requirements-pjrt.txt" || return
    unpacked=$scratch/wheel/xla_plugins/xla_cpu_pjrt
    [ "$(uname -m)" != x86_64 ] || mv "$unpacked/xla_cpu_pjrt.so" "$TRAINHOST_PJRT"
    mv "$unpacked/include" "$TRAINHOST_PJRT"
)

# The weights that the tests and the benchmark fine-tune.
fetch_pretrained() {
    local model=resnet18.a1_in1k
    [ ! -f "$TRAINHOST_PRETRAINED/$model/model.safetensors" ] ||
        [ ! -f "$TRAINHOST_PRETRAINED/$model/config.json" ] || return 0
    echo "Fetching timm/$model from Hugging Face (47 MB)"
    HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 "$TRAINHOST_VENV/bin/hf" download --quiet \
        "timm/$model" model.safetensors config.json --local-dir "$TRAINHOST_PRETRAINED/$model" >/dev/null ||
        echo "It could not be fetched: the test that needs it is skipped." >&2
}

# The tokenizers that the tests compare with `tokenizers`, and their configs.
fetch_tokenizers() {
    local model
    for model in distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M google-bert/bert-base-uncased; do
        [ ! -f "$TRAINHOST_PRETRAINED/${model#*/}/tokenizer.json" ] || continue
        echo "Fetching the tokenizer of $model from Hugging Face (2 MB at most)"
        HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_UPDATE_CHECK=1 "$TRAINHOST_VENV/bin/hf" download --quiet \
            "$model" config.json tokenizer_config.json tokenizer.json \
            --local-dir "$TRAINHOST_PRETRAINED/${model#*/}" >/dev/null ||
            echo "It could not be fetched: the tests that need it are skipped." >&2
    done
}

case ${1:-test} in
build) install_packages "${for_build[@]}" ;;
package) install_packages "${for_build[@]}" "${for_package[@]}" ;;
test) install_packages "${for_build[@]}" "${for_test[@]}" ;;
lint) install_packages "${for_build[@]}" "${for_test[@]}" "${for_lint[@]}" ;;
cuda)
    install_packages "${for_build[@]}" g++
    install_toolkit
    ;;
pjrt)
    install_packages "${for_build[@]}" python3-venv
    install_pjrt
    ;;
*)
    echo "usage: $0 [build|package|test|lint] [packages], or $0 cuda|pjrt" >&2
    exit 2
    ;;
esac
if [[ ${1:-test} =~ ^(test|lint)$ && ${2:-} != packages ]]; then
    install_python_tools
    install_pjrt || echo "They could not be fetched: the pjrt backend is left out." >&2
    install_minio
    install_seaweedfs
    fetch_pretrained
    fetch_tokenizers
fi
