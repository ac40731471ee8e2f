"""The digest that stands for the secret part of an address.

Anyone could test guesses at a weak password against a plain hash, and a slow hash would only delay that. So the digest
is an HMAC, whose random key stays in the user's cache and never goes with the results.
"""

import hmac
import secrets
import warnings
from functools import cache
from pathlib import Path

from ..files import atomic
from ..hub.cache import cache_folder

KEY_FILE = "addresses.key"
KEY_BYTES = 32
DIGEST_DIGITS = 16  # two of a million addresses share a digest in one list of 37 million


def digest_of(url: str) -> str:
    return hmac.digest(_key(cache_folder() / KEY_FILE), url.encode(), "sha256").hex()[:DIGEST_DIGITS]


@cache
def _key(path: Path) -> bytes:
    """Read the key, or create it. One that cannot be stored lasts as long as the process."""
    from filelock import FileLock

    new_key = secrets.token_bytes(KEY_BYTES)
    try:
        if not _holds_key(path):
            with FileLock(path.with_suffix(".lock")):  # the commands of several cameras may start together
                if not _holds_key(path):
                    with atomic(path) as draft:
                        draft.touch(0o600)
                        draft.write_bytes(new_key)
        return path.read_bytes()
    except OSError as error:
        advice = "Set RCNN_ZOO_CACHE to a folder of your own."
        warnings.warn(f"{path}: {error.strerror}, so addresses get other names in each run. {advice}", stacklevel=1)
        return new_key


def _holds_key(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == KEY_BYTES
