"""What `riskreport render` tells the documents, which run outside the study on results not yet in place."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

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
    # The mastheads and commentaries.
    slots: dict[str, str] = field(default_factory=dict)
    # Each report's findings, for the overview.
    briefs: dict[str, str] = field(default_factory=dict)

    def as_environment(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(asdict(self)), "utf-8")
        return {_VARIABLE: str(path)}


def current_job() -> Job | None:
    path = os.environ.get(_VARIABLE)
    return Job(**json.loads(Path(path).read_text("utf-8"))) if path else None
