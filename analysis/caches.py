"""Finds the libraries somewhere to keep their caches when the account has no home folder to write to."""

import os
import tempfile
from pathlib import Path

# numba, matplotlib, Jupyter and Quarto follow these, and so does our own copy of Quarto.
_FOLDERS = ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "IPYTHONDIR"]


def find_a_home() -> None:
    home = os.path.expanduser("~")  # noqa: PTH111  (Path.home raises if there is none)
    if os.name != "posix" or (home != "~" and os.access(home, os.W_OK)):
        return
    spare = Path(tempfile.gettempdir(), f"riskreport-{os.getuid()}")
    try:
        spare.mkdir(mode=0o700)
    except FileExistsError:
        # Caches hold code, so a folder that another user made is not trusted.
        if spare.lstat().st_uid != os.getuid():
            spare = Path(tempfile.mkdtemp(prefix="riskreport-"))
    for name in _FOLDERS:
        os.environ.setdefault(name, str(spare / name.lower()))
    if not Path(home).is_dir():
        os.environ["HOME"] = str(spare)
