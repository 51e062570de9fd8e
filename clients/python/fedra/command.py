"""Runs the `fedra` command, which does all the work."""

from __future__ import annotations

import importlib.metadata
import json
import os
import queue
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import IO, Any

from fedra import errors

Event = dict[str, Any]

# How long a cancelled job has to tell its sites or its coordinator, before its process is killed.
_SECONDS_TO_CANCEL = 30

_SECONDS_PER_TICK = 0.2


def binary() -> str:
    """`$FEDRA_BINARY`, or else the command that was installed with this package, or else the one on the PATH."""
    stated = os.environ.get("FEDRA_BINARY")
    if stated:
        return os.path.abspath(shutil.which(stated) or stated)
    try:
        files = importlib.metadata.files("fedra") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    found = next((str(file.locate()) for file in files if file.name == "fedra"), None) or shutil.which("fedra")
    if found is None:
        raise errors.UsageError(
            "the `fedra` command is not installed; install the package with pip, or set FEDRA_BINARY"
        )
    return found


def completed(arguments: Sequence[str], folder: str | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [binary(), *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False
    )


def run(arguments: Sequence[str], folder: str | None = None) -> None:
    """Runs a command that ends soon, and raises its error if it fails."""
    ran = completed(arguments, folder)
    if ran.returncode != 0:
        raise failure(ran.returncode, ran.stderr)


def failure(status: int, text: str) -> errors.Error:
    return errors.of_status(status)(text.strip().removeprefix("error: ") or f"`fedra` ended with status {status}")


def follow(arguments: Sequence[str], folder: str | None, on_event: Callable[[Event], None]) -> int:
    """Runs a job to its end, and returns its exit status. Any exception here, such as an interrupt, cancels it.

    `on_event` gets the command's events, a "stderr" event for each line there, and a "tick" several times a second.
    """
    # In a session of its own the command gets no Ctrl-C but the one from here. A second would cut the cancelling short.
    process = subprocess.Popen(
        [binary(), *arguments, "--json", "--attached"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    try:
        lines: queue.Queue[tuple[bool, str | None]] = queue.Queue()
        for is_event, stream in ((True, process.stdout), (False, process.stderr)):
            threading.Thread(target=_read_lines, args=(stream, is_event, lines), daemon=True).start()
        open_streams = 2
        while open_streams:
            try:
                is_event, line = lines.get(timeout=_SECONDS_PER_TICK)
            except queue.Empty:
                on_event({"event": "tick"})
                continue
            if line is None:
                open_streams -= 1
            elif line.endswith("\n"):
                on_event(json.loads(line) if is_event else {"event": "stderr", "text": line})
        return process.wait()
    finally:
        _cancel(process)


def _read_lines(stream: IO[str], is_event: bool, lines: queue.Queue[tuple[bool, str | None]]) -> None:
    with stream:
        for line in stream:
            lines.put((is_event, line))
    lines.put((is_event, None))


def _cancel(process: subprocess.Popen[str]) -> None:
    """Does nothing to a process that has ended."""
    try:
        process.send_signal(signal.SIGINT)
        process.wait(_SECONDS_TO_CANCEL)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()
        process.wait()
