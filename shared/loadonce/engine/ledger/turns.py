"""Lets the workers of one deployment take turns, so that they do not race. No guarantee rests on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from loadonce import clock
from loadonce.errors import LoadonceError
from loadonce.storage.azure import shared_account

_SILENCE_SECONDS = 6.0
"""A holder that has not written for this long counts as dead."""
_WAIT_SECONDS_MAX = 120
_PAUSE_SECONDS_MIN = 0.05
_PAUSE_SECONDS_MAX = 1.0


@contextmanager
def turn(name: str) -> Iterator[None]:
    """Goes on without the turn if there is no shared registry, if that fails, or after a long wait."""
    if not shared_account():
        yield
        return
    lease, ended = _Lease(name), threading.Event()
    with suppress(LoadonceError):
        lease.take()
    renewer = threading.Thread(target=lease.hold, args=(ended,), daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()


class _Lease:
    """Its value is empty while it is free, and new with each renewal, so no two clocks are compared."""

    def __init__(self, name: str) -> None:
        from loadonce.registry.shelves import Shelf

        self._shelf = Shelf("turns", str)
        self._name = name
        self._own = ""
        self._seen = ""

    def take(self) -> None:
        waited = silent = 0.0
        while waited < _WAIT_SECONDS_MAX:
            holder = self._seen
            if self._write(f"{clock.fresh_id()}", ("", holder) if silent >= _SILENCE_SECONDS else ("",)):
                return
            pause = _PAUSE_SECONDS_MIN + clock.jitter(min(waited / 2, _PAUSE_SECONDS_MAX))
            clock.sleep(pause)
            waited, silent = waited + pause, (silent if self._seen == holder else 0) + pause

    def hold(self, ended: threading.Event) -> None:
        while self._own and not ended.wait(_SILENCE_SECONDS / 3):
            with suppress(LoadonceError):
                self._write(f"{clock.fresh_id()}", (self._own,))
        if self._own:
            with suppress(LoadonceError):
                self._write("", (self._own,))

    def _write(self, value: str, expected: tuple[str, ...]) -> bool:
        def changed(holder: str | None) -> str | None:
            self._seen = holder or ""
            return value if self._seen in expected else None

        self._own = self._shelf.change(self._name, changed) or ""
        return bool(self._own)
