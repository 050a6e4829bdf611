"""What `riskreport render` tells the documents, which run outside the study on results not yet in place."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from analysis.parallel import collect_garbage_rarely

_VARIABLE = "RISKREPORT_JOB"


@dataclass(frozen=True)
class Job:
    folder: str
    results: str
    edition: str
    # Nothing is rounded or withheld.
    exact: bool
    # The software to name. It is the recorded software when an edition is being verified.
    versions: dict[str, str]
    # The front page's Markdown, so that its kernel need not load both reports again.
    overview: str = ""

    def as_environment(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(asdict(self)), "utf-8")
        return {_VARIABLE: str(path)}


def current_job() -> Job | None:
    """None unless this is a kernel that `render` started."""
    if _VARIABLE not in os.environ:
        return None
    collect_garbage_rarely()
    return Job(**json.loads(Path(os.environ[_VARIABLE]).read_text("utf-8")))
