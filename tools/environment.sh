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
if command -v ninja >/dev/null; then
    export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} # for new build folders only
fi

# build FOLDER [CMAKE_OPTION...]
build() {
    local folder=$1
    shift
    if [ -x "$TRAINHOST_TOOLKIT/bin/nvcc" ]; then
        set -- -DCUDAToolkit_ROOT="$TRAINHOST_TOOLKIT" "$@"
    fi
    cmake -S "$root" -B "$folder" --log-level=NOTICE "$@"
    cmake --build "$folder" --parallel "$(nproc)" | { grep -vE '^\[|^Scanning|^Consolidate|^ninja: no work' || true; }
}

# run_pytest [ARGUMENT...]: a worker for each core and one more, since many tests wait; up to four.
run_pytest() (
    cd "$root/tests" || exit
    OMP_WAIT_POLICY=passive "$TRAINHOST_VENV/bin/python" -m pytest -q --dist worksteal \
        -n "$(($(nproc) < 4 ? $(nproc) + 1 : 4))" "$@"
)
