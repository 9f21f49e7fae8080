#!/usr/bin/env python3
"""The image's entry point for SageMaker's mpi distribution: `init.py train`.

It runs the training toolkit's command, which passes no signal on. SageMaker's SIGTERM therefore
goes from here straight to this host's ranks, and the container lives until they have saved.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
AWAITED = {signal.SIGTERM, signal.SIGCHLD}
RESUMABLE = 75
LAST_WORDS_SECONDS = 5  # for mpirun to pass on what the ranks said

# mpirun exits 205 when it loses a host, and kills the ranks before they can give a reason.
HOST_LOST = "ExitCode 205\n"
HOST_LOST_REASON = "a host was lost; a job with the same output or checkpoints resumes\n"


def own_ranks() -> list[int]:
    """The living trainhost processes below this one."""
    children: dict[int, list[tuple[int, str]]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            line = (folder / "stat").read_text(errors="replace")
            name, _, rest = line.partition("(")[2].rpartition(")")
            state, parent, *_ = rest.split()
            if state != "Z":
                children.setdefault(int(parent), []).append((int(folder.name), name))
    below = [(os.getpid(), "")]
    for process, _ in below:
        below += children.pop(process, [])
    return [process for process, name in below if name == "trainhost"]


def reap(toolkit: int) -> int | None:
    """The toolkit's exit status, once it has ended. Orphans are reaped too: it waits for orted."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == toolkit:
            status = os.waitstatus_to_exitcode(ended[1])
            return status if status >= 0 else 128 - status
    return None


def stop(toolkit: int) -> int:
    """A worker's toolkit would idle for half a minute or more, so it is not waited for."""
    told: set[int] = set()
    while ranks := own_ranks():
        for rank in set(ranks) - told:
            with suppress(ProcessLookupError):
                os.kill(rank, signal.SIGTERM)
        told.update(ranks)
        time.sleep(0.1)
    deadline = time.monotonic() + (LAST_WORDS_SECONDS if told else 0)
    while (status := reap(toolkit)) is None and time.monotonic() < deadline:
        time.sleep(0.1)
    if status is None:
        os.kill(toolkit, signal.SIGKILL)
    return 0 if status == 0 else RESUMABLE


def explain(status: int) -> int:
    """The toolkit exits 1 whatever mpirun did, and quotes that one's status as the reason."""
    failure = Path(os.environ.get("SAGEMAKER_BASE_DIR") or "/opt/ml", "output/failure")
    if status == 0 or not failure.exists() or HOST_LOST not in failure.read_text(errors="replace"):
        return status
    failure.write_text(HOST_LOST_REASON)
    return RESUMABLE


def main(command: list[str]) -> int:
    if not command:
        sys.exit("usage: init.py train")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orted leaves its parent
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    toolkit = os.posix_spawnp(
        command[0], command, os.environ, setsigmask=(), setsigdef=(signal.SIGPIPE,)
    )
    while signal.sigwait(AWAITED) != signal.SIGTERM:
        if (status := reap(toolkit)) is not None:
            return explain(status)
    return stop(toolkit)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
