"""Runs the sections of a check, each within its own time limit and all within one deadline."""

import contextlib
import os
import shlex
import signal
import subprocess
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PASSED, FAILED, TIMED_OUT, NOT_RUN = "passed", "failed", "timed out", "not run"
AT_DEADLINE = "the deadline came"
LEAST_SECONDS = 2  # with less before the deadline, no section begins

Process = subprocess.Popen[str]


class FailedError(Exception):
    """What the section checks does not hold."""


class NotRunError(Exception):
    """The machine lacks what the section needs."""


def end(process: Process) -> None:
    """With all that it has started: each is the head of its own group."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class Shell:
    """How one section runs its programs. What they say goes to its log."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder  # for the section's own files
        self.log = folder / "log"
        self.log.touch()
        self.processes: list[Process] = []
        self.is_over = False

    def say(self, text: str) -> None:
        with self.log.open("a") as log:
            print(text, file=log)

    def said(self) -> str:
        return self.log.read_text(errors="replace")

    def adopt(self, process: Process) -> Process:
        """It ends when the section's time is up."""
        self.processes.append(process)
        if self.is_over:
            end(process)
        return process

    def start(
        self, command: Sequence[object], environment: Mapping[str, str], piped: bool = True
    ) -> Process:
        words = [str(word) for word in command]
        self.say(f"$ {shlex.join(words)}")
        with self.log.open("a") as log:
            process = subprocess.Popen(
                words,
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if piped else log,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        return self.adopt(process)

    def status_of(self, command: Sequence[object], environment: Mapping[str, str]) -> int:
        process = self.start(command, environment, piped=False)
        process.communicate()
        return process.returncode

    def run(
        self, command: Sequence[object], environment: Mapping[str, str], expected: int = 0
    ) -> None:
        if (status := self.status_of(command, environment)) != expected:
            raise FailedError(f"{Path(str(command[0])).name} ended with status {status}")

    def last_line(self) -> str:
        return self.said().splitlines()[-1]

    def end_all(self) -> None:
        self.is_over = True
        for process in self.processes:
            end(process)


@dataclass(frozen=True)
class Section:
    name: str  # such as speed/mnist/bf16; those of one name are picked together
    limit: float  # seconds
    work: Callable[[Shell], str | None]  # gives a figure or a remark
    step: str = ""  # tells those of one name apart

    @property
    def title(self) -> str:
        return f"{self.name}, {self.step}" if self.step else self.name


@dataclass(frozen=True)
class Stage:
    """A stage begins when the one before has ended. Whatever is timed runs one at a time."""

    sections: list[Section]
    at_once: int = 1


@dataclass(frozen=True)
class Outcome:
    section: Section
    verdict: str
    remark: str = ""
    seconds: float = 0
    log: str = ""

    def __str__(self) -> str:
        took = f" ({self.seconds:.0f} s)" if self.verdict != NOT_RUN else ""
        return f"{self.section.title}: {self.verdict}{took}" + f": {self.remark}" * bool(
            self.remark
        )

    @property
    def is_left(self) -> bool:
        """For another call."""
        return self.remark == AT_DEADLINE

    @property
    def is_fault(self) -> bool:
        return self.verdict in (FAILED, TIMED_OUT) and not self.is_left


def attempt(section: Section, shell: Shell) -> tuple[str, str]:
    try:
        return PASSED, section.work(shell) or ""
    except NotRunError as lack:
        return NOT_RUN, str(lack)
    except FailedError as failure:
        return FAILED, str(failure)
    except Exception as accident:
        shell.say(traceback.format_exc())
        return FAILED, repr(accident)


class Runner:
    def __init__(
        self, scratch: Path, deadline: float, limit: float | None, tell: Callable[[Outcome], None]
    ) -> None:
        """`deadline` is on time.monotonic(). A `limit` takes the place of every section's own."""
        self.scratch, self.deadline, self.limit, self.tell = scratch, deadline, limit, tell
        self.shells: list[Shell] = []
        self.lock = threading.Lock()

    def outcome_of(self, section: Section) -> Outcome:
        start = time.monotonic()
        left, limit = self.deadline - start, self.limit or section.limit
        if left < LEAST_SECONDS:
            return Outcome(section, NOT_RUN, AT_DEADLINE)
        with self.lock:
            self.shells.append(shell := Shell(self.scratch / f"section-{len(self.shells)}"))
        # A process that hangs in the driver may survive its kill, so nothing waits for this thread.
        results: list[tuple[str, str]] = []
        thread = threading.Thread(
            target=lambda: results.append(attempt(section, shell)), daemon=True
        )
        thread.start()
        thread.join(min(limit, left))
        if thread.is_alive():
            shell.end_all()
            verdict, remark = TIMED_OUT, AT_DEADLINE if left < limit else ""
        else:
            verdict, remark = results[0]
        return Outcome(section, verdict, remark, time.monotonic() - start, shell.said())

    def run_section(self, section: Section) -> Outcome:
        outcome = self.outcome_of(section)
        with self.lock:
            self.tell(outcome)
        return outcome

    def run_stage(self, stage: Stage) -> None:
        with ThreadPoolExecutor(stage.at_once) as threads:
            try:
                list(threads.map(self.run_section, stage.sections))
            except BaseException:  # such as Ctrl-C
                self.close()
                raise

    def close(self) -> None:
        self.deadline = 0
        for shell in self.shells:
            shell.end_all()
