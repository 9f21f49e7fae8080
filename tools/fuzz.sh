#!/usr/bin/env bash
# Runs the fuzzers of tests/fuzz under ASan and UBSan, two at a time.
#   tools/fuzz.sh [SECONDS [NAME...]]
# Each explores at random for that time, 5 by default. Without names, all run.
#   tools/fuzz.sh fixed [NAME...]
# Each tries a fixed number of inputs from a fixed seed, so the same code gets the same verdict.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

length=${1:-5}
if [[ ! $length =~ ^([1-9][0-9]*|fixed)$ ]]; then
    echo "usage: $0 [SECONDS|fixed [NAME...]]" >&2
    exit 2
fi
if ! command -v clang >/dev/null; then
    echo "Fuzzing needs clang and libclang-rt-dev." >&2
    exit 2
fi
folder=$TRAINHOST_BUILD/fuzz

# fixed_runs NAME: as many as it makes in about two seconds.
fixed_runs() {
    case $1 in
    exif | npy | sftp_address) echo 600000 ;;
    decode | hf_address | safetensors | text_note) echo 120000 ;;
    avif | azure_texts | bmp | gif | s3_xml | secret | url) echo 50000 ;;
    heif | json_lines | parquet | tiff | tokenizer | tokens) echo 15000 ;;
    aws_profile | csv | idx | sftp_replies) echo 6000 ;;
    run_config) echo 700 ;;
    *) echo 2000 ;;
    esac
}

# libFuzzer learns from the values that the code compares, which include addresses. It also takes a
# folder's files in the file system's order, and frees memory by the clock.
run_fixed() (
    cd "$folder/inputs/$1"
    local seeds=(*) IFS=, same_addresses=(setarch --addr-no-randomize)
    "${same_addresses[@]}" true 2>/dev/null || same_addresses=() # containers may forbid it
    "${same_addresses[@]}" env -i "../../fuzz-bin/$1" -seed=1 -runs="$(fixed_runs "$1")" \
        -purge_allocator_interval=-1 -seed_inputs="${seeds[*]}" "${@:2}"
)

run_at_random() {
    "$folder/fuzz-bin/$1" -max_total_time="$length" "${@:2}" "$folder/inputs/$1"
}

# fuzz NAME
fuzz() {
    local log=$folder/$1.log run=run_at_random
    [ "$length" != fixed ] || run=run_fixed
    if ! "$run" "$1" -timeout=20 -artifact_prefix="$folder/$1-" >"$log" 2>&1; then
        grep -av '^#[0-9]' "$log" | tail -n 60
        echo "$1 failed; give $folder/fuzz-bin/$1 a saved input to see it again"
        return 1
    fi
    printf '%-16s %s\n' "$1" "$(tail -n 1 "$log")"
}

cmake -S "$root" -B "$folder" --log-level=ERROR -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS="-O1 -fsanitize=fuzzer-no-link" -DTRAINHOST_SANITIZE=ON -DTRAINHOST_FUZZ=ON >/dev/null
folder=$(realpath "$folder")
names=("${@:2}")
targets=("${names[@]/#/fuzz_}")
cmake --build "$folder" --parallel "$(nproc)" --target "${targets[@]:-fuzzers}" >"$folder/build.log" ||
    { tail -n 40 "$folder/build.log" && exit 1; }

rm -rf "$folder/inputs"
"$TRAINHOST_VENV/bin/python" -B "$root/tests/fuzz/write_seeds.py" "$folder/inputs"
if [ ${#names[@]} = 0 ]; then
    programs=("$folder"/fuzz-bin/*)
    names=("${programs[@]##*/}")
fi

export -f fuzz fixed_runs run_fixed run_at_random
export folder length
printf '%s\n' "${names[@]}" | xargs -P 2 -I NAME bash -c 'fuzz NAME'
