"""The exceptions: one for each of the runtime's kinds of error."""


class Error(RuntimeError):
    """What all of pteron's exceptions derive from."""

    __module__ = "pteron"


class FileError(Error, OSError):
    """A file could not be opened or read."""

    __module__ = "pteron"


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist. Callers catch it by either of its bases."""


class InvalidFileError(Error):
    """The program, a data file or a delegate's payload is foreign, truncated or inconsistent."""

    __module__ = "pteron"


class NotFoundError(Error, KeyError):
    """There is no such method, or a weight is in a data file that was not given."""

    __module__ = "pteron"

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return Exception.__str__(self)


class UnsupportedError(Error):
    """The file is valid, but needs an operator, backend or feature that is not here."""

    __module__ = "pteron"


class InvalidInputError(Error, ValueError):
    """The inputs or options do not fit."""

    __module__ = "pteron"


class ExecutionError(Error):
    """An operator or delegate failed. If it is written in Python, `__cause__` is what it raised."""

    __module__ = "pteron"


class LimitError(Error):
    """Memory ran out, or one of the `Limits` was reached."""

    __module__ = "pteron"


class CancelledError(Error):
    """`Method.cancel` or `Model.cancel` stopped the work."""

    __module__ = "pteron"
