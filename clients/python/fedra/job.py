"""One run of a script: its output, warnings and progress while it runs, and then its named results or its error."""

from __future__ import annotations

import json
import re
import sys
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedra import command, errors
from fedra.command import Event
from fedra.origin import Origin
from fedra.progress import Progress, printable
from fedra.script import Script
from fedra.typed_json import Entry

_WARNING = re.compile(r"warning: (?:(.+?):(\d+):(\d+): )?(.*)")

# How the library's printed output marks a result that is not exact.
_APPROXIMATE = "approximate: "


@dataclass
class Outcome:
    entries: dict[str, Entry]
    printed: str


class Job:
    def __init__(self, file: str, written: Script | None, shows_progress: bool) -> None:
        """`written` is the script in `file`, if this package wrote it. Its places are then told as Python's."""
        self._file = file
        self._written = written
        self._progress = Progress(shows_progress)
        self._printed: list[str] = []
        self._stderr: list[str] = []
        self._unfinished_log = ""
        self._failed: Event | None = None

    def run(self, verb: str, flags: Sequence[str], folder: str | None) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="fedra-") as temporary:
            outputs = Path(temporary, "outputs.json")
            try:
                status = command.follow([verb, self._file, *flags, f"--outputs={outputs}"], folder, self._on_event)
            finally:
                self._progress.clear()
            if status != 0:
                raise self._error(status)
            entries = json.loads(outputs.read_bytes())["outputs"] if outputs.exists() else []
        printed = "".join(self._printed)
        # A study's printed output is not shown, and its caveats must be.
        for line in dict.fromkeys(printed.splitlines() if self._written else []):
            if line.startswith(_APPROXIMATE):
                print(printable(line), file=sys.stderr)
        return Outcome({entry["name"]: entry for entry in entries}, printed)

    def _on_event(self, event: Event) -> None:
        match event["event"]:
            case "output":
                self._printed.append(event["text"])
                if self._written is None:
                    self._progress.clear()
                    print(event["text"], end="", flush=True)
            case "log":
                *lines, self._unfinished_log = (self._unfinished_log + event["text"]).split("\n")
                for line in lines:
                    self._log(line)
            case "stderr":
                self._stderr.append(event["text"])
                if event["text"].startswith("warning: "):
                    self._log(event["text"].rstrip())
            case "progress":
                self._progress.set_round(event["round"], event["slowest_site"])
            case "job" | "error" if event["failure"]:
                self._failed = event
        self._progress.draw()

    def _log(self, line: str) -> None:
        line = printable(line)
        self._progress.clear()
        self._progress.note_log(line)
        found = _WARNING.fullmatch(line)
        if found is None:
            print(line, file=sys.stderr, flush=True)
            return
        place = found[1] and self._origin({"file": found[1], "line": int(found[2]), "column": int(found[3])})
        origin = place or Origin.of_caller()
        warnings.warn_explicit(found[4], errors.FedraWarning, origin.filename, origin.lineno)

    def _origin(self, location: dict[str, Any] | None) -> Origin | None:
        if location is None or location["file"].startswith("<library>"):
            return None
        if self._written is None:
            return Origin(location["file"], location["line"])
        return self._written.origin(location["line"], location["column"])

    def _error(self, status: int) -> errors.Error:
        if self._failed is None:
            return command.failure(status, printable("".join(self._stderr)))
        first = self._failed["failure"]["diagnostics"][0]
        places = (
            self._origin(location) for location in [first["location"], *(it["location"] for it in first["notes"])]
        )
        origin = next((place for place in places if place), None)
        cause, remedy = printable(first["message"]), first["help"] and printable(first["help"])
        if self._written is None:
            text = self._failed["error"].removeprefix("error: ")
        else:
            text = "\n".join(str(line) for line in (cause, origin, remedy and f"help: {remedy}") if line)
        filename, lineno = (origin.filename, origin.lineno) if origin else (None, None)
        return errors.of_status(status)(text, cause, remedy, filename, lineno)
