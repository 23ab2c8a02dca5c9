"""What a user's mistake raises."""

import sys
import traceback
import warnings
from itertools import takewhile


class Error(ValueError):
    """A mistake in what was given to tcgen."""


class NotationError(Error):
    """The text of an expression is malformed, or means nothing."""


class FormatError(Error):
    """A format is malformed, or cannot hold its tensor."""


class ShapeError(Error):
    """Sizes disagree, are unknown, or let a subscript leave its tensor."""


class ArgumentError(Error):
    """An argument is missing, surplus, or of a kind or type that does not fit."""


class IndexingError(Error, IndexError):
    """A subscript or an axis of a tensor is out of range, or is none."""


class FileError(Error):
    """A file cannot be read or written."""


class CompilerError(Error):
    """The C compiler is missing, or failed."""


class PerformanceWarning(UserWarning):
    """The answer is right, but could be had faster."""


def quoted(thing: object, limit: int = 60) -> str:
    """`repr(thing)`, short enough for a message."""
    text = repr(thing)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the line of the user's own code that led here."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = sum(1 for _ in takewhile(lambda module: module.partition(".")[0] == "tcgen", callers))
    warnings.warn(message, category, stacklevel=inside + 1)
