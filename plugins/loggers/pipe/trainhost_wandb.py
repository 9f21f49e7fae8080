#!/usr/bin/env python3
"""Feeds Weights & Biases from trainhost's `pipe` logger.

The project, the entity, the key and the mode come from the client's own WANDB_* variables.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

try:
    import wandb
except ImportError:
    sys.exit("trainhost-wandb: needs the client of Weights & Biases: pip install wandb")

Event = dict[str, Any]

PROTOCOL_VERSION = 1
MOST_IDS = 10


def read_events(lines: Iterable[bytes]) -> Iterator[Event]:
    """A trainhost that is killed may leave half a line."""
    return (json.loads(line) for line in lines if line.endswith(b"\n"))


def typed(text: str) -> str | float:
    """A number or a truth value as such, so that charts can use it as an axis."""
    with suppress(ValueError):
        value = json.loads(text)
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
    return text


def nested(settings: dict[str, str]) -> dict[str, Any]:
    """The service takes a dot in a key for a level of nesting."""
    config: dict[str, Any] = {}
    for name, text in settings.items():
        *sections, key = name.split(".")
        level = config
        for section in sections:
            level = level.setdefault(section, {})
        level[key] = typed(text)
    return config


def open_run(start: Event, project: str | None, run_id: str) -> wandb.Run:
    return wandb.init(
        project=project,
        id=run_id,
        name=start["name"],
        resume="allow",
        config=nested(start["settings"]),
        allow_val_change=True,
        settings=wandb.Settings(
            # The client would describe this script, and not the training.
            console="off",
            disable_code=True,
            x_disable_meta=True,
            # It would take a random id, and copy the hyperparameters with their secrets.
            sagemaker_disable=True,
        ),
    )


def begin(start: Event, project: str | None, run_id: str) -> wandb.Run:
    """A deleted run's id is refused for good. Every start then tries the same successors."""
    for successor in ("", *(f"-{number}" for number in range(2, MOST_IDS + 1))):
        try:
            return open_run(start, project, run_id + successor)
        except wandb.Error as error:
            if "created and deleted" not in str(error):
                sys.exit(f"trainhost-wandb: {error}\nIf the run was deleted there, give --id.")
    sys.exit(f"trainhost-wandb: the run {run_id} and its successors were deleted; give --id")


def log_metrics(run: wandb.Run, event: Event) -> None:
    row = {key: math.nan if value is None else value for key, value in event.items() if "/" in key}
    run.log(row | {"epoch": event["epoch"]}, step=event["step"])


def log_model(run: wandb.Run, url: str, upload: bool) -> None:
    run.summary["model"] = url
    if upload and Path(url).is_file():
        run.log_artifact(url, name=f"model-{run.id}", type="model")
    elif upload:
        print(f"trainhost-wandb: {url} is not a local file; it is not uploaded", file=sys.stderr)


def forward(events: Iterator[Event], project: str | None, run_id: str | None, upload: bool) -> None:
    start = next(events, {})
    if start.get("event") != "start" or start.get("version") != PROTOCOL_VERSION:
        sys.exit("trainhost-wandb: reads what the `pipe` logger writes; see docs/logging.md")
    run = begin(start, project, run_id or start["run_id"])
    first_new_step = run.step  # a resume repeats the steps after its checkpoint
    outcome = "killed"
    for event in events:
        if event["event"] == "metrics" and event["step"] >= first_new_step:
            log_metrics(run, event)
        elif event["event"] == "end":
            outcome = event["outcome"]
            if "model" in event:
                log_model(run, f"{start['url']}/{event['model']}", upload)
    run.summary["outcome"] = outcome
    run.finish(exit_code=int(outcome in ("failed", "killed")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", help="in place of WANDB_PROJECT")
    parser.add_argument("--id", help="the run's id there, in place of trainhost's")
    parser.add_argument("--model", action="store_true", help="upload the final model, if local")
    arguments = parser.parse_args()
    forward(read_events(sys.stdin.buffer), arguments.project, arguments.id, arguments.model)


if __name__ == "__main__":
    main()
