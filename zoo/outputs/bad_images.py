"""Telling a failure that concerns one image from one that would strike every image, such as a full disk."""

import errno
from pathlib import Path

from ..errors import ZooError, first_line

FILE_NAME_ERRORS = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EISDIR)


class BadImageError(ZooError):
    """One image's results cannot be written, and nothing of them is left in the folder."""

    @classmethod
    def of(cls, error: Exception, source: Path | str) -> "BadImageError":
        """Return an error that names the image and the cause."""
        if isinstance(error, ZooError):
            return cls(f"{source}: {str(error).removeprefix(f'{source}: ')}")
        cause = "there is not enough memory" if isinstance(error, MemoryError) else first_line(error)
        return cls(f"{source}: its results cannot be written: {getattr(error, 'strerror', None) or cause}.")


def is_fault_of_image(error: Exception, source: Path | str) -> bool:
    """Return whether other images can still be written. Only an OS error about the output means that they cannot."""
    if not isinstance(error, OSError) or error.errno is None:
        return True
    # A failed copy names both of its files.
    is_of_source = error.filename is not None and str(error.filename) == str(source) and error.filename2 is None
    return is_of_source or error.errno in FILE_NAME_ERRORS
