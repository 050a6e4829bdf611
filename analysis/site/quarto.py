"""Finds or installs Quarto, and runs it."""

import asyncio
import json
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
    environment: dict[str, str]

    def render(self, project: Path, document: Path, options: list[str], environment: dict[str, str]) -> None:
        run = subprocess.run(
            [self.program, "render", document.as_posix(), *options],
            cwd=project,
            env=os.environ | self.environment | _FIXED | {"QUARTO_PYTHON": sys.executable} | environment,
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
            return Quarto(program, version, {})
        raise StudyError(f"QUARTO_PATH is {given}, which is not a working, recent Quarto. {_REMEDY}")
    if (on_path := shutil.which("quarto")) and (version := _version(on_path)):
        return Quarto(on_path, version, {})
    prefix = user_cache_path("riskreport", ensure_exists=True) / f"quarto-{PINNED}"
    activated = prefix / "activated.json"
    with locked(prefix.with_name("quarto.lock")):
        if not activated.is_file():
            say(f"Installing Quarto {PINNED} from conda-forge into {prefix}. This happens once.")
            try:
                activated.with_suffix(".part").write_text(json.dumps(_install(prefix)), "utf-8")
            except Exception as error:
                raise StudyError(f"Quarto could not be installed: {error!s:.300}\n{_REMEDY}") from None
            activated.with_suffix(".part").replace(activated)
    variables = json.loads(activated.read_text("utf-8"))
    # Appended, so that the analyst's own Python stays first.
    variables["PATH"] = os.pathsep.join([os.environ.get("PATH", ""), variables["PATH"]])
    return Quarto(variables.pop("program"), PINNED, variables)


def _install(prefix: Path) -> dict[str, str]:
    """Returns what the build's activation scripts set, since it runs only with them applied."""
    from rattler import VirtualPackage, install, solve
    from rattler.shell import ActivationVariables, Shell, activate

    async def fetch() -> None:
        found = await solve(["conda-forge"], [f"quarto=={PINNED}"], virtual_packages=VirtualPackage.detect())
        await install(found, target_prefix=prefix, show_progress=False)

    shutil.rmtree(prefix, ignore_errors=True)
    # On its own thread, because a notebook's already has an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, fetch()).result()
    shell, runner, script = Shell.bash, ["bash"], prefix / "activate.sh"
    if os.name == "nt":
        shell, runner, script = Shell.cmd_exe, ["cmd", "/q", "/c"], prefix / "activate.bat"
    report = f'"{sys.executable}" -c "import json, os; print(json.dumps(dict(os.environ)))"'
    script.write_text(f"{activate(prefix, ActivationVariables(), shell).script}\n{report}\n", "utf-8")
    after = json.loads(subprocess.check_output([*runner, script], text=True).splitlines()[-1])
    path = os.pathsep.join(each for each in after["PATH"].split(os.pathsep) if each.startswith(str(prefix)))
    changed = {name: value for name, value in after.items() if os.environ.get(name) != value}
    variables = {name: changed[name] for name in changed if name.startswith(("QUARTO_", "DENO_", "TYPST_"))}
    return variables | {"PATH": path, "program": str(shutil.which("quarto", path=path))}
