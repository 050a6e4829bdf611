"""Finds the libraries somewhere to keep their caches when the account's own folders cannot be written to."""

import os
import tempfile
from pathlib import Path

# numba, matplotlib, Jupyter and Quarto follow these, and so does our own copy of Quarto.
_FOLDERS = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "IPYTHONDIR": "~/.ipython",
}
_USERS = ("numba", "matplotlib", "quarto", "riskreport")


def _usable(folder: Path) -> bool:
    """It can be written to, or made."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return folder.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _spare_folder() -> str:
    spare = Path(tempfile.gettempdir(), f"riskreport-{os.getuid()}")
    spare.mkdir(mode=0o700, exist_ok=True)
    # Caches hold code, so a folder that another user made is not trusted.
    return str(spare) if spare.lstat().st_uid == os.getuid() else tempfile.mkdtemp(prefix="riskreport-")


def find_a_home() -> None:
    if os.name != "posix":
        return
    if not os.path.isdir(os.path.expanduser("~")):  # noqa: PTH111, PTH112  (Path.home raises if there is none)
        os.environ["HOME"] = _spare_folder()
    for name, usual in _FOLDERS.items():
        if not all(_usable(Path(os.environ.get(name) or usual, user).expanduser()) for user in _USERS):
            os.environ[name] = f"{_spare_folder()}/{name.lower()}"
