"""Passwords cannot be guessed at speed: after some wrong ones, an account waits."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from forestock.messages import InputError, Text

MOST_FAILURES = 5
MINUTES = 5  # for which a failure counts


class TooManyAttempts(InputError):
    def __init__(self) -> None:
        remedy = Text("Wait {minutes} minutes.", minutes=MINUTES)
        super().__init__(Text("There have been too many wrong passwords for this name."), remedy)


class Attempts:
    def __init__(self) -> None:
        self._lock = Lock()  # one at a time, since checking a password takes much memory by design
        self._failures: list[tuple[float, str]] = []

    @contextmanager
    def trying(self, name: str) -> Iterator[Callable[[], None]]:
        """It counts as a failure, unless the block calls what it is given."""
        name = name.casefold()

        def succeeded() -> None:
            self._failures = [failure for failure in self._failures if failure[1] != name]

        with self._lock:
            self._failures = [failure for failure in self._failures if failure[0] > time.monotonic() - 60 * MINUTES]
            if sum(who == name for _, who in self._failures) >= MOST_FAILURES:
                raise TooManyAttempts
            self._failures.append((time.monotonic(), name))
            yield succeeded
