"""Says what is going on: a spinner on a terminal, plain lines in a log, and nothing inside a document."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

_LOG_EVERY = 10
_state = SimpleNamespace(shown=False, spinner=None, step="", logged_at=0.0)


@contextmanager
def showing() -> Iterator[None]:
    _state.shown = True
    if sys.stderr.isatty():
        from rich.console import Console

        _state.spinner = Console(stderr=True).status("")
        _state.spinner.start()
    try:
        yield
    finally:
        if _state.spinner:
            _state.spinner.stop()
        _state.shown, _state.spinner = False, None


def say(message: str) -> None:
    if _state.shown:
        print(message, flush=True)


def step(name: str) -> None:
    _state.step, _state.logged_at = name, 0
    advance("")


def advance(detail: str) -> None:
    line = f"{_state.step}: {detail}" if detail else _state.step
    if _state.spinner:
        from rich.text import Text

        _state.spinner.update(Text(line))
    elif _state.shown and time.time() - _state.logged_at > _LOG_EVERY:
        _state.logged_at = time.time()
        print(line, file=sys.stderr, flush=True)
