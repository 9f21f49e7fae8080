# shellcheck shell=bash
# Where things are, and how to build. The other scripts source this; it changes nothing by itself.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trainhost
export TRAINHOST_BUILD=${TRAINHOST_BUILD:-$root/build}
export TRAINHOST_VENV=${TRAINHOST_VENV:-$cache/venv}
export TRAINHOST_MINIO=${TRAINHOST_MINIO:-$cache/minio/bin/minio}
export TRAINHOST_SEAWEEDFS=${TRAINHOST_SEAWEEDFS:-$cache/seaweedfs/bin/weed}
export TRAINHOST_PRETRAINED=${TRAINHOST_PRETRAINED:-$cache/pretrained}
export TRAINHOST_PJRT=${TRAINHOST_PJRT:-$cache/pjrt}
export TRAINHOST_TOOLKIT=${TRAINHOST_TOOLKIT:-$cache/cuda}

# build FOLDER [CMAKE_OPTION...]
build() {
    local folder=$1
    shift
    if [ -x "$TRAINHOST_TOOLKIT/bin/nvcc" ]; then
        set -- -DCUDAToolkit_ROOT="$TRAINHOST_TOOLKIT" "$@"
    fi
    cmake -S "$root" -B "$folder" --log-level=NOTICE "$@"
    cmake --build "$folder" --parallel "$(nproc)" | { grep -vE '^\[|^Scanning|^Consolidate' || true; }
}

# run_pytest [ARGUMENT...]: a worker for each core, up to four.
run_pytest() (
    cd "$root/tests" || exit
    OMP_WAIT_POLICY=passive "$TRAINHOST_VENV/bin/python" -m pytest -q --dist worksteal \
        -n "$(($(nproc) < 4 ? $(nproc) : 4))" "$@"
)
