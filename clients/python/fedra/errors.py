"""The exceptions of a job, with a class for each exit status of the `fedra` command."""


class Error(Exception):
    """A job has failed. `filename` and `lineno` are those of the Python or DML line that asked for the failing step."""

    def __init__(
        self,
        text: str,
        cause: str = "",
        help: str | None = None,
        filename: str | None = None,
        lineno: int | None = None,
    ) -> None:
        super().__init__(text)
        self.cause = cause or text
        self.help = help
        self.filename = filename
        self.lineno = lineno


class ScriptError(Error):
    """The study or its data is at fault, as when a column does not exist."""


class UsageError(Error):
    """A setting or a configuration file is wrong."""


class RefusedError(Error):
    """A site will not release a result, or its steward has not approved the study."""


class UnavailableError(Error):
    """A site or the coordinator is out of reach, has failed or is not trusted."""


class CancelledError(Error):
    """The job was cancelled from elsewhere. An interrupt here raises KeyboardInterrupt, as usual."""


class FedraWarning(UserWarning):
    """A job went on, and has something to say of its results."""


def of_status(status: int) -> type[Error]:
    return {1: ScriptError, 2: UsageError, 3: RefusedError, 4: UnavailableError, 130: CancelledError}.get(status, Error)
