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


def find_a_home() -> None:
    # Path.home raises if there is none.
    folders = {n: Path(os.path.expanduser(os.environ.get(n) or usual)) for n, usual in _FOLDERS.items()}  # noqa: PTH111
    homeless = not Path(os.path.expanduser("~")).is_dir()  # noqa: PTH111
    unusable = [
        name
        for name, folder in folders.items()
        if (homeless and name not in os.environ) or not all(_usable(folder / user) for user in _USERS)
    ]
    if os.name != "posix" or not unusable:
        return
    spare = Path(tempfile.gettempdir(), f"riskreport-{os.getuid()}")
    try:
        spare.mkdir(mode=0o700)
    except FileExistsError:
        # Caches hold code, so a folder that another user made is not trusted.
        if spare.lstat().st_uid != os.getuid():
            spare = Path(tempfile.mkdtemp(prefix="riskreport-"))
    for name in unusable:
        os.environ[name] = str(spare / name.lower())
    if homeless:
        os.environ["HOME"] = str(spare)
