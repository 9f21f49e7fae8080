"""write_seeds.py FOLDER: writes each fuzzer's first inputs to FOLDER/<name>/."""

import runpy
import sys
import time
from pathlib import Path

time.time = lambda: 1e9  # which gzip and zipfile put into their headers

for script in Path(__file__).parent.glob("*/seeds.py"):
    for name, seeds in runpy.run_path(str(script))["SEEDS"].items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (folder / f"seed-{number}").write_bytes(seed)
