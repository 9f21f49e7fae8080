name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    container:
      image: debian:12 # the linters' versions decide what passes
      options: --privileged --init # some tests make network namespaces
    timeout-minutes: 90
    steps:
      - name: Install git
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install the CUDA toolkit
        run: tools/install-deps.sh cuda
      # The real data sets are not in the repository, and with CI set their tests would not skip.
      - name: Run .ci/run
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          env -u CI .ci/run
      # A build leaves out what it has no libraries for, so this also fails where it did.
      - name: Build the cuda backend and nccl for all GPUs
        run: |
          cmake -S . -B build -UCMAKE_CUDA_ARCHITECTURES
          cmake --build build --parallel "$(nproc)" --target backend_cuda collective_nccl emulated_nccl
