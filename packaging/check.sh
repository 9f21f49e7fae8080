#!/usr/bin/env bash
# The checks of an installation that are too slow for .ci/run. As root, on Debian or Ubuntu:
#   packaging/check.sh [PART...]
# Without a part, all run.
#   models       `trainhost selftest` on every model
#   clone        a clone of this commit is built and installed, and then removed
#   debs         the .deb files and the tarball, in a clean root
#   image-build  the Containerfile's three images, built and tried: by Docker where it runs, else by
#                buildah on the clean root, which needs neither a daemon nor a registry
#   readme       the README's two commands, on a clone of this commit in a clean root
# The clean root is made once with debootstrap, in TRAINHOST_CLEAN_ROOT; each part uses a copy.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/../tools/environment.sh"

base=${TRAINHOST_CLEAN_ROOT:-$cache/clean-root}
packages=$TRAINHOST_BUILD/packages
work=$(mktemp -d "${TMPDIR:-/var/tmp}/trainhost-check.XXXXXX")
chmod 755 "$work"
trap 'rm -rf --one-file-system "$work"' EXIT
jail=$work/root

fresh_root() {
    if [ ! -d "$base" ]; then
        command -v debootstrap >/dev/null || apt-get install -y -qq debootstrap
        # shellcheck disable=SC1091
        debootstrap --variant=minbase "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$base.new"
        mv "$base.new" "$base"
    fi
    rm -rf --one-file-system "$jail"
    cp -a "$base" "$jail"
    local file # how this machine reaches its package mirrors
    for file in /etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates; do
        [ ! -e $file ] || cp -rL --parents --remove-destination $file "$jail"
    done
    printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$jail/usr/sbin/policy-rc.d" # no daemons
}

# inside COMMAND: as root in the clean root. Its mounts end with it.
inside() {
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount --rbind "$0" "$0"; mount -t proc proc "$0/proc"
        mount --rbind /sys "$0/sys"; mount --rbind /dev "$0/dev"; exec chroot "$0" "$@"' "$jail" \
        env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
        ${http_proxy:+"http_proxy=$http_proxy"} ${https_proxy:+"https_proxy=$https_proxy"} \
        bash -euo pipefail -c "$1"
}

# as_user COMMAND: the text of a command that runs it as an ordinary user, in a new folder.
as_user() {
    # shellcheck disable=SC2016
    printf 'setpriv --reuid=65534 --regid=65534 --clear-groups bash -euo pipefail -c %q' \
        'cd "$(mktemp -d)"; export HOME=$PWD; trap "rm -rf $PWD" EXIT; '"$1"
}

# quickstart PREFIX [ARGUMENT...]
quickstart() {
    as_user "$1/bin/trainhost -c $1/share/trainhost/configs/quickstart.ini ${*:2} &&
        test -s runs/quickstart/model.safetensors"
}

whole='--set run.target_accuracy=0.85 --set run.log_every=1ep --set run.threads=1'
brief='--set run.duration=5ba --set eval.batches=1 --set run.threads=1'
apt='apt-get install -y -qq --no-install-recommends >/dev/null'

check_models() {
    build "$TRAINHOST_BUILD"
    local name sizes binary=$TRAINHOST_BUILD/bin/trainhost
    for name in $("$binary" plugins | awk '$1 == "model" && $2 != "torch" { print $2 }'); do
        sizes=()
        [ "$name" != llama ] || sizes=(--set model.hidden_size=16) # a head's width must be even
        "$binary" selftest "model_$name" "${sizes[@]}" | grep -v '^ok'
    done
}

check_clone() {
    "$root/tools/install-deps.sh" build
    git clone -q "file://$root" "$work/clone"
    cmake -S "$work/clone" -B "$work/clone/build" --log-level=NOTICE -DBUILD_TESTING=OFF
    cmake --build "$work/clone/build" --parallel "$(nproc)" >/dev/null
    cmake --install "$work/clone/build" --prefix "$work/prefix" >/dev/null
    rm -rf "$work/clone"
    bash -c "$(quickstart "$work/prefix" "$whole")"
}

# Each package must bring all that its plugins need, so each is installed alone and removed again.
check_debs() {
    "$root/packaging/build.sh"
    fresh_root
    cp -r "$packages" "$jail/packages"
    inside "apt-get update -qq; $apt /packages/trainhost_*.deb dataset-fashion-mnist"
    # shellcheck disable=SC2016
    local usable='list=$(trainhost plugins); if grep unusable: <<<"$list"; then exit 1; fi'
    inside "$usable; trainhost selftest reference; if ldconfig -p | grep -E 'curl|dnnl|mpi'; then exit 1; fi"
    local file name
    for file in "$packages"/trainhost-*.deb; do
        name=$(dpkg-deb --field "$file" Package)
        if [[ $name == *-cuda || $name == *-nccl ]]; then
            echo "$name: not tried; it needs NVIDIA's repository"
            continue
        fi
        inside "$apt /packages/${file##*/}; $usable"
        [ "$name" != trainhost-store-sftp ] || inside 'command -v ssh'
        inside "apt-get purge -y -qq --autoremove $name >/dev/null"
        echo "$name: installs alone, and its plugins load"
    done
    inside "$apt /packages/trainhost-{backend-cpu,dev}_*.deb gcc"
    inside "$(quickstart /usr "$whole")"
    inside "$(as_user 'cc -shared -fPIC /usr/share/trainhost/templates/model_tiny.c -o model_tiny.so -lm
        trainhost selftest ./model_tiny.so')"
    inside "dpkg --purge trainhost trainhost-backend-cpu trainhost-dev; test ! -e /usr/lib/trainhost
        mkdir /opt/trainhost; tar -xf /packages/*.tar.gz -C /opt/trainhost --strip-components=1"
    inside "$(quickstart /opt/trainhost "$brief")"
}

# Defines `docker build` as buildah's, which takes the same arguments.
stand_in_for_docker() {
    command -v buildah >/dev/null || apt-get install -y -qq --no-install-recommends buildah
    fresh_root
    buildah=(buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs)
    local container
    container=$("${buildah[@]}" from scratch)
    "${buildah[@]}" add --quiet "$container" "$jail" /
    "${buildah[@]}" commit --quiet --rm "$container" clean-root >/dev/null
    # shellcheck disable=SC2317
    docker() {
        "${buildah[@]}" "$1" --isolation chroot --layers --pull-never --build-arg BASE=clean-root "${@:2}"
    }
}

# try_image IMAGE COMMAND
try_image() {
    mkdir -p "$work/trial"
    printf 'FROM %s\nRUN %s\n' "$1" "$2" >"$work/trial/Dockerfile"
    docker build --no-cache "$work/trial"
}

check_image_build() (
    [ -S /var/run/docker.sock ] || stand_in_for_docker
    git clone -q "file://$root" "$work/source"
    cd "$work/source"
    docker build -f packaging/Containerfile -t trainhost .
    try_image trainhost 'trainhost train --help && trainhost selftest cpu && trainhost plugins s3'
    docker build -f packaging/Containerfile -t trainhost:mpi --target mpi .
    try_image trainhost:mpi 'mpirun --oversubscribe -n 2 trainhost selftest mpi'
    docker build -f packaging/Containerfile -t trainhost:sagemaker-mpi --target sagemaker-mpi .
    try_image trainhost:sagemaker-mpi '/usr/sbin/sshd -t && python -c "import sagemaker_training.cli.train"'
    try_image trainhost:sagemaker-mpi '/usr/share/trainhost/sagemaker/init.py true'
)

check_readme() {
    fresh_root
    git clone -q "file://$root" "$jail/source"
    inside 'cd /source; tools/quickstart.sh; test -s runs/quickstart/model.safetensors; tools/test.sh'
}

[ $# -gt 0 ] || set -- models clone debs image-build readme
for part; do
    if ! declare -F "check_${part//-/_}" >/dev/null; then
        echo "There is no part \"$part\"; the head of $0 lists them." >&2
        exit 2
    fi
done
for part; do
    printf '\n== %s (%d s)\n' "$part" $SECONDS
    "check_${part//-/_}"
done
printf '\nPassed: %s (%d s)\n' "$*" $SECONDS
