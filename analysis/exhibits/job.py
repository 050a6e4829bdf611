"""What `riskreport render` tells the documents, which run outside the study on results not yet in place."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analysis.parallel import collect_garbage_rarely

_VARIABLE = "RISKREPORT_JOB"
_current: ContextVar["Job | None"] = ContextVar("job", default=None)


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
    # The document's folder, below which its figures go.
    beside: str = "."
    # The reports that this process has loaded already.
    opened: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """For a document that runs in this process."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def as_environment(self, path: Path) -> dict[str, str]:
        """For one that runs in a kernel."""
        path.write_text(json.dumps(vars(self) | {"opened": {}}), "utf-8")
        return {_VARIABLE: str(path)}


def current_job() -> Job | None:
    if (job := _current.get()) or _VARIABLE not in os.environ:
        return job
    # This is a kernel that `render` started.
    collect_garbage_rarely()
    return Job(**json.loads(Path(os.environ[_VARIABLE]).read_text("utf-8")))
