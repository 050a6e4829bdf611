"""Any failure, in words that an analyst can act on."""

import errno
import os
import re
import traceback
from pathlib import Path

from analysis.errors import StudyError

UNTOUCHED = "The last complete outputs are untouched."
_FULL = "there is no room for it. Free some disk space, and run again."
_DENIED = "permission is denied. Close any program that holds it open, or ask for access."
_NOT_A_FOLDER = "a file stands where a folder is needed. Move it, or choose another name."
_REMEDIES = {
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: _FULL,
    errno.EROFS: "its disk is read-only. Copy the study to a folder that you can write to.",
    errno.ENOENT: "there is no such file or folder.",
    errno.ENOTDIR: _NOT_A_FOLDER,
    errno.EEXIST: _NOT_A_FOLDER,
    errno.EISDIR: "a folder stands where a file is needed. Move it, or choose another name.",
}


def explain(error: Exception) -> str:
    # A traceback can quote a member's record, so it is shown only on request.
    if os.environ.get("RISKREPORT_TRACEBACK"):
        return "".join(traceback.format_exception(error))
    if isinstance(error, StudyError):
        return str(error)
    if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
        return f"There is not enough memory for this study. {UNTOUCHED}"
    if isinstance(error, OSError) and error.errno:
        remedy = _REMEDIES.get(error.errno) or f"{os.strerror(error.errno).lower()}."
        # A run's own staging folder is gone by now, so the folder that held it is named.
        place = re.sub(
            r"(\.riskreport)[/\\]stage-.*", r"\1", str(error.filename2 or error.filename or "A file")
        )
        return f"{place} cannot be used: {remedy} {UNTOUCHED}"
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if "analysis" in frame.filename]
    where = f" in {Path(places[-1].filename).name}, line {places[-1].lineno}" if places else ""
    return (
        f"riskreport stopped on a fault that it has no advice for{where}: {type(error).__name__}: "
        f"{error!s:.300}\n{UNTOUCHED} Set RISKREPORT_TRACEBACK=1 for the details to put in a bug report."
    )
