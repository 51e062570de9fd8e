"""The line of the user's Python that made a step of a study."""

import inspect
import linecache
from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    filename: str
    lineno: int

    @staticmethod
    def of_caller() -> "Origin":
        """The innermost frame that is outside this package."""
        frame = inspect.currentframe()
        while frame is not None and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        return Origin(frame.f_code.co_filename, frame.f_lineno) if frame else Origin("<unknown>", 0)

    def __str__(self) -> str:
        """As a traceback shows a frame, which editors and notebooks turn into a link."""
        source = linecache.getline(self.filename, self.lineno).strip()
        return f'  File "{self.filename}", line {self.lineno}' + (f"\n    {source}" if source else "")
