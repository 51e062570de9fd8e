"""The line that shows that a job is running, or whose approval it waits for."""

import re
import sys
import time

_QUIET_SECONDS = 1

# The line of a site that still holds the job up, in the log's report on an approval.
_WAITING_SITE = re.compile(r"  site (.+?): (?!approved$|needs no approval$).*")


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, where a line can be drawn anew."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class Progress:
    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._started = self._quiet_since = time.monotonic()
        self._round = ""
        self._waiting: list[str] = []
        self._drawn = ""

    def set_round(self, number: int, slowest_site: str) -> None:
        self._round = f", round {number}, slowest site {printable(slowest_site)}"

    def note_log(self, line: str) -> None:
        if line.startswith("approval of "):
            self._waiting = []
        elif found := _WAITING_SITE.fullmatch(line):
            self._waiting.append(found[1])

    def draw(self) -> None:
        if not self._is_shown or time.monotonic() - self._quiet_since < _QUIET_SECONDS:
            return
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        state = f", waiting for approval at {', '.join(self._waiting)}" if self._waiting else self._round
        self._write(f"{minutes}:{seconds:02} elapsed{state}")

    def clear(self) -> None:
        """Takes the line away, before other output. It comes back once the job has been quiet for a second."""
        self._quiet_since = time.monotonic()
        if self._drawn:
            self._write("")
            print(end="\r", file=sys.stderr, flush=True)

    def _write(self, text: str) -> None:
        if text != self._drawn:
            print("\r" + text.ljust(len(self._drawn)), end="", file=sys.stderr, flush=True)
            self._drawn = text


def printable(text: str) -> str:
    """Sites choose some of the text that is shown, and none of it may steer the terminal."""
    return "".join(it if it.isprintable() or it in "\n\t" else "\N{REPLACEMENT CHARACTER}" for it in text)
