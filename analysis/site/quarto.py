"""Finds or installs Quarto, and runs it."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from analysis.errors import StudyError
from analysis.progress import say
from analysis.store.workspace import locked

PINNED, OLDEST = "1.9.38", (1, 9)
_REMEDY = "Install Quarto 1.9 or later from quarto.org, and put it on PATH or set QUARTO_PATH."
# A fixed clock, zone and locale give the same bytes on every run.
_FIXED = {"SOURCE_DATE_EPOCH": "0", "TZ": "UTC", "PYTHONUTF8": "1", "NO_COLOR": "1"}


@dataclass(frozen=True)
class Quarto:
    program: str
    version: str

    def render(self, project: Path, document: Path, options: list[str], environment: dict[str, str]) -> None:
        run = subprocess.run(
            [self.program, "render", document.as_posix(), *options],
            cwd=project,
            env=os.environ | _FIXED | {"QUARTO_PYTHON": sys.executable} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if run.returncode:
            log = re.sub(r"\x1b\[[\d;]*m", "", run.stdout.decode(errors="replace"))
            # Our own messages need no traceback round them.
            if ours := re.search(r"^(?:\S+: )*StudyError: (.*)", log, re.MULTILINE):
                raise StudyError(f"{document}: {ours[1]}")
            lines = [line for line in log.splitlines() if line.strip() and not line.rstrip().endswith("Done")]
            raise StudyError(f"Quarto could not render {document}:\n" + "\n".join(lines[-40:]))


def _version(program: str) -> str | None:
    """None unless it works, and is recent enough."""
    with suppress(OSError):
        answer = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
        match = re.fullmatch(r"(\d+)\.(\d+)\S*", answer.strip())
        if match and (int(match[1]), int(match[2])) >= OLDEST:
            return match[0]
    return None


def find_quarto() -> Quarto:
    if given := os.environ.get("QUARTO_PATH"):
        within = shutil.which("quarto", path=os.pathsep.join([given, f"{given}/bin"]))
        if version := _version(program := str(Path(within or given).absolute())):
            return Quarto(program, version)
        raise StudyError(f"QUARTO_PATH is {given}, which is not a working, recent Quarto. {_REMEDY}")
    if (on_path := shutil.which("quarto")) and (version := _version(on_path)):
        return Quarto(on_path, version)
    prefix = user_cache_path("riskreport", ensure_exists=True) / f"quarto-{PINNED}"
    launcher = prefix / ("launch.bat" if os.name == "nt" else "launch.sh")
    with locked(prefix.with_name("quarto.lock")):
        if not launcher.is_file():
            say(f"Installing Quarto {PINNED} from conda-forge into {prefix}. This happens once.")
            try:
                _install(prefix, launcher)
            except Exception as error:
                raise StudyError(f"Quarto could not be installed: {error!s:.300}\n{_REMEDY}") from None
    return Quarto(str(launcher), PINNED)


def _install(prefix: Path, launcher: Path) -> None:
    """That build runs only in its activated environment, so the `launcher` activates it first."""
    from rattler import VirtualPackage, install, solve
    from rattler.shell import ActivationVariables, Shell, activate

    async def fetch() -> None:
        found = await solve(["conda-forge"], [f"quarto=={PINNED}"], virtual_packages=VirtualPackage.detect())
        await install(found, target_prefix=prefix, show_progress=False)

    # On its own thread, because a notebook's already has an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, fetch()).result()
    shell, script = Shell.bash, '#!/usr/bin/env bash\n{}\nexec quarto "$@"\n'
    if os.name == "nt":
        shell, script = Shell.cmd_exe, "@echo off\n{}\nquarto %*\n"
    activation = activate(prefix, ActivationVariables(current_path=[prefix]), shell).script
    (unfinished := launcher.with_suffix(".part")).write_text(script.format(activation), "utf-8")
    unfinished.chmod(0o755)
    unfinished.replace(launcher)
