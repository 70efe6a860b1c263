"""Errors and warnings."""

from collections.abc import Iterator
from contextlib import contextmanager

from astropy.utils.exceptions import AstropyUserWarning

__all__ = [
    "AlignmentError",
    "DownloadError",
    "FormatError",
    "MeasurementError",
    "NoOverlapError",
    "NoWCSError",
    "Zb3dWarning",
    "attribute_errors_to_file",
    "format_error",
]


class Zb3dWarning(AstropyUserWarning):
    """A property of the input data limits the validity of a result."""


class FormatError(ValueError):
    """A file is corrupt, exceeds a size limit, or is not in the expected format."""


class NoWCSError(ValueError):
    """An operation requires a celestial WCS, but the data have none."""


class NoOverlapError(ValueError):
    """The footprints of two pixel grids do not overlap."""


class MeasurementError(ValueError):
    """A measurement is impossible with these data, for example if no galaxy is detected."""


class AlignmentError(ValueError):
    """A segmentation map's RGB image is not aligned with the data that the map is applied to."""


class DownloadError(OSError):
    """A download failed, or the downloaded file failed validation."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        #: The HTTP status code, or None if no complete response was received.
        self.status = status


def format_error(error: BaseException) -> str:
    """Return an exception's message as a single line, without an errno or KeyError's quotes."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error.args[0] if isinstance(error, KeyError) else error).split())


@contextmanager
def attribute_errors_to_file(file: str) -> Iterator[None]:
    """Re-raise a generic `ValueError` as a `FormatError` whose message starts with ``file``."""
    try:
        yield
    except FormatError, NoOverlapError, NoWCSError:
        raise
    except ValueError as error:
        raise FormatError(f"{file}: {format_error(error)}") from None
