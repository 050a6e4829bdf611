"""Runs one job as a fresh process, and measures it."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("riskreport"))


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} of CPU), {self.gigabytes:.2f} GB"


def run(*command: object) -> Run:
    began = time.perf_counter()
    words = list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        output = job.stdout.read() if job.stdout else ""
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n{output}")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return Run(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, gigabytes, output)


def from_nothing(command: str, folder: Path) -> Run:
    for name in ("_results", "_site", ".riskreport"):
        shutil.rmtree(folder / name, ignore_errors=True)
    return run(COMMAND, command, folder)


def baseline(*arguments: object) -> Run:
    return run(sys.executable, "-m", "benchmarks.baselines", *arguments)


def python(code: str) -> Run:
    return run(sys.executable, "-c", f"import analysis; {code}")
