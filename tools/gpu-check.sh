#!/usr/bin/env bash
# Checks and times the cuda backend on a real GPU; docs/gpus.md has the parts.
#
#   tools/gpu-check.sh bundle FILE.tar.gz         packs all that `run` needs for another machine
#   tools/gpu-check.sh run [REPORT.md [PART...]]  in a built checkout, or in the unpacked bundle
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

python=$TRAINHOST_VENV/bin/python
if [ -d "$root/libraries" ]; then # a bundle
    export TRAINHOST_BUILD=$root/build TRAINHOST_DATA=$root/data
    python=python3
fi
command -v "$python" >/dev/null || python=python3
PYTHONPATH=$root/tools/bench${PYTHONPATH:+:$PYTHONPATH} \
    exec "$python" -B "$root/tools/gpu-check/gpu_check.py" "$@"
