"""Checks and times the cuda backend on a real GPU."""

import argparse
import datetime
import fnmatch
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import bundle
import correctness
import cpu_speed
import gpu_speed
import harness
import pjrt
from machine import Machine
from sections import NOT_RUN, PASSED, Outcome, Runner, Section, Stage

TAIL_LINES = 30  # of a faulty section's log, in the report
EXIT_FAULT, EXIT_USAGE, EXIT_UNFINISHED = 1, 2, 75


def is_picked(name: str, parts: list[str]) -> bool:
    """A part is a section's name, a beginning of it up to a slash, or a glob of either."""
    return any(fnmatch.fnmatchcase(f"{name}/", f"{part.rstrip('/')}/*") for part in parts)


def shortest_parts(wanted: Iterable[str], names: list[str]) -> list[str]:
    """The fewest parts that pick those among all the names."""
    chosen = dict.fromkeys(wanted)

    def shortest(name: str) -> str:
        words = name.split("/")
        beginnings = ("/".join(words[:count]) for count in range(1, len(words) + 1))
        return next(
            part
            for part in beginnings
            if all(other in chosen for other in names if is_picked(other, [part]))
        )

    return list(dict.fromkeys(map(shortest, chosen)))


class Plan:
    """What is picked, in order: correctness, our timings, PyTorch's, the sanitizers, the later
    timings, pjrt."""

    def __init__(self, machine: Machine, arguments: argparse.Namespace) -> None:
        parts = arguments.part or ["*"]
        checks, sanitizers = correctness.checks(machine), correctness.sanitizers(machine)
        on_gpu = gpu_speed.trials(machine, arguments.python, arguments.steps)
        on_cpu = cpu_speed.trials(machine, arguments.python)
        on_pjrt = pjrt.checks(machine)
        self.names = [each.name for group in (checks, on_pjrt, sanitizers) for each in group]
        self.names += [each.name for each in on_gpu] + [each.name for each in on_cpu]
        self.on_gpu = [each for each in on_gpu if is_picked(each.name, parts)]
        self.on_cpu = [each for each in on_cpu if is_picked(each.name, parts)]
        self.on_pjrt = Stage([each for each in on_pjrt if is_picked(each.name, parts)])
        later = [each for each in self.on_gpu if each.workload in gpu_speed.LATER]
        first = [each for each in self.on_gpu if each not in later]
        self.stages = [
            Stage([each for each in checks if is_picked(each.name, parts)], arguments.at_once),
            *gpu_speed.trainhost_stages(first, arguments.at_once),
            cpu_speed.trainhost_stage(self.on_cpu),
            *gpu_speed.pytorch_stages(first, arguments.at_once),
            cpu_speed.pytorch_stage(self.on_cpu),
            Stage([each for each in sanitizers if is_picked(each.name, parts)], arguments.at_once),
            *gpu_speed.trainhost_stages(later, arguments.at_once),
            *gpu_speed.pytorch_stages(later, arguments.at_once),
        ]

    def tables(self) -> list[str]:
        tables = [
            (gpu_speed.HEADER, [each.row() for each in self.on_gpu if each.ours]),
            (cpu_speed.HEADER, [each.row() for each in self.on_cpu if each.ours]),
        ]
        return [harness.table(header, rows) for header, rows in tables if rows]


class Report:
    """It and the file of all logs are written as each section ends, so a kill loses little."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.logs, self.plan = path, path.with_name(f"{path.name}.log"), plan
        self.outcomes: list[Outcome] = []
        path.parent.mkdir(parents=True, exist_ok=True)
        self.logs.write_text("")

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        print(outcome, flush=True)
        with self.logs.open("a") as logs:
            print(f"==== {outcome}\n{outcome.log}", file=logs)
        self.write()

    def write(self, *ending: str) -> None:
        today = datetime.datetime.now(datetime.timezone.utc).date()
        blocks = [f"# trainhost on a GPU, {today}", *ending, *self.plan.tables()]
        blocks.append("\n".join(f"- {outcome}" for outcome in self.outcomes))
        for outcome in (each for each in self.outcomes if each.is_fault):
            lines = [line for line in outcome.log.splitlines() if not is_noise(line)]
            blocks += [f"## {outcome}", "\n".join(["~~~", *lines[-TAIL_LINES:], "~~~"])]
        self.path.write_text("\n\n".join(blocks) + "\n")

    def finish(self) -> int:
        verdicts = [each.verdict for each in self.outcomes]
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts))
        faults = [str(each) for each in self.outcomes if each.is_fault]
        left = [each.section.name for each in self.outcomes if each.is_left]
        verdict = "FAILED" if faults else "UNFINISHED" if left else "PASSED"
        ending = [f"{verdict}: {counts}. The logs are in {self.logs}.", *faults]
        if left:
            following = self.path.with_stem(f"{self.path.stem}-rest")
            parts = shortest_parts(left, self.plan.names) if "backend" not in left else []
            words = [harness.ROOT / "tools/gpu-check.sh", "run", following, *parts]
            ending.append(f"To go on: {shlex.join(map(str, words))}")
        self.write(*ending)
        print("", *self.plan.tables(), "\n".join(ending), sep="\n\n")
        return EXIT_FAULT if faults else EXIT_UNFINISHED if left else 0


def is_noise(line: str) -> bool:
    return line.startswith(("[ RUN      ]", "[       OK ]"))


def run_stages(runner: Runner, machine: Machine, report: Report) -> None:
    machine.unpack_libraries()
    if any(stage.sections for stage in report.plan.stages):
        run_with_cuda(runner, machine, report)
    runner.run_stage(report.plan.on_pjrt)


def run_with_cuda(runner: Runner, machine: Machine, report: Report) -> None:
    found = runner.run_section(Section("backend", 240, machine.find_backend))
    if found.verdict == PASSED:
        for stage in report.plan.stages:
            runner.run_stage(stage)
        return
    sections = (section for stage in report.plan.stages for section in stage.sections)
    for part in dict.fromkeys(section.name.partition("/")[0] for section in sections):
        report.add(Outcome(Section(part, 0, machine.find_backend), NOT_RUN, "it needs the backend"))


def run(arguments: argparse.Namespace) -> int:
    deadline = time.monotonic() + arguments.deadline
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # end what has been started
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        tempfile.tempdir = scratch  # a section that is cut off leaves its files
        machine = Machine(Path(scratch))
        plan = Plan(machine, arguments)
        for part in arguments.part:
            if not any(is_picked(name, [part]) for name in plan.names):
                harness.note("\n  ".join([f"{part} picks none of the sections:", *plan.names]))
                return EXIT_USAGE
        report = Report(arguments.report, plan)
        runner = Runner(Path(scratch), deadline, arguments.limit, report.add)
        try:
            run_stages(runner, machine, report)
        finally:
            runner.close()
        return report.finish()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-check.sh", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    packing = commands.add_parser("bundle", help="pack all that `run` needs for another machine")
    packing.add_argument("file", type=Path, metavar="FILE.tar.gz")
    running = commands.add_parser("run", help="give the verdict")
    add = running.add_argument
    add(
        "report", nargs="?", type=Path, default=Path("gpu-check.md"), help="by default gpu-check.md"
    )
    add("part", nargs="*", help="such as models, speed/lstm or 'speed/*/bf16'; by default all")
    add("--deadline", type=positive, default=480, help="seconds for all; by default 480")
    add("--limit", type=positive, help="seconds for each section, in place of its own")
    add("--steps", type=positive, default=200, help="that are timed on the GPU; by default 200")
    add("--at-once", type=positive, default=harness.CORES, help="processes, each of about 3 GB")
    add("--python", default=sys.executable, help="the one that has PyTorch")
    arguments = parser.parse_args()
    if arguments.command == "bundle":
        bundle.make(arguments.file)
    elif not arguments.report.suffix:
        parser.error(f"name the report before the parts: run report.md {arguments.report}")
    else:
        sys.exit(run(arguments))


if __name__ == "__main__":
    main()
