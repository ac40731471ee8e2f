"""Asking an address what it holds: an image, which is downloaded, or a stream."""

import hashlib
import time
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse, responses
from pathlib import PurePosixPath
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit

from ..errors import ZooError
from ..version import __version__
from .addresses import WEB_SCHEMES, Address
from .images import SUFFIXES

TIMEOUT = 10  # seconds of silence
MAX_DOWNLOAD_SECONDS = 60
MAX_DOWNLOAD_BYTES = 100_000_000
CHUNK_BYTES = 1 << 20
FINGERPRINT_BYTES = 1 << 16
USER_AGENT = f"rcnn-zoo/{__version__}"  # some hosts refuse Python's own
MP4_TYPES = ("video/mp4", "video/quicktime")
PLAYLIST_TAG = b"#EXTM3U"
SAVE_IT_FIRST = "Download it yourself, and pass the file."


class Download(bytes):
    """The content of an image file, with the name of the address that it came from."""

    address: str


@dataclass(frozen=True)
class Stream:
    """An address that holds video, with what its web server said of it, if it has one."""

    address: Address
    is_multipart: bool = False  # Motion JPEG
    has_length: bool = False
    is_unseekable_mp4: bool = False  # from a server without range requests
    fingerprint: str = ""  # of its length and its first bytes, if the length is stated


def open_address(address: Address) -> Download | Stream:
    """Download an address's image, or describe its stream. The server decides, since /video.jpg may be either."""
    if address.scheme not in WEB_SCHEMES:
        return Stream(address)
    request = urllib.request.Request(address.location, headers={"User-Agent": USER_AGENT})
    try:
        with _opener(address).open(request, timeout=TIMEOUT) as response:
            return _download_or_stream(response, address)
    except (OSError, HTTPException, ValueError) as error:
        cause = _cause(error)
    raise ZooError(f"{address}: {cause}")  # out here, it keeps no link to an error that holds the whole URL


def fingerprint_of(content: Download | Stream) -> str:
    """Return a hash by which the content of an address is known again, or "" for a stream of unknown length."""
    return content.fingerprint if isinstance(content, Stream) else hashlib.sha256(content).hexdigest()


def _opener(address: Address) -> urllib.request.OpenerDirector:
    """Return an opener that speaks only HTTP, also after a redirect, and logs in only at the address's own host."""
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if address.login:
        passwords.add_password(None, urljoin(address.location, "/"), *address.login)
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler(),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPHandler(),
        urllib.request.HTTPSHandler(),
        urllib.request.HTTPRedirectHandler(),
        urllib.request.HTTPDigestAuthHandler(passwords),
        urllib.request.HTTPBasicAuthHandler(passwords),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    return opener


def _download_or_stream(response: HTTPResponse, address: Address) -> Download | Stream:
    kind = response.headers.get_content_maintype()
    if response.headers.get_content_type() == "text/html":
        raise ZooError("it is a web page. Give the address of the image or the stream itself.")
    has_image_suffix = PurePosixPath(urlsplit(address.location).path).suffix.lower() in SUFFIXES
    if kind == "image" or (has_image_suffix and kind not in ("video", "multipart")):
        download = Download(_body(response))
        download.address = address.name
        return download
    has_length = response.length is not None
    can_skip = response.headers.get("Accept-Ranges") == "bytes"
    is_unseekable_mp4 = has_length and not can_skip and response.headers.get_content_type() in MP4_TYPES
    is_multipart = kind == "multipart"
    fingerprint = ""
    if has_length and not is_multipart:
        length = f"{response.length} ".encode()
        start = response.read(FINGERPRINT_BYTES)
        # A playlist names its segments relative to its address, so two videos may have the same one.
        place = address.name.encode() if PLAYLIST_TAG in start else b""
        fingerprint = hashlib.sha256(length + start + place).hexdigest()
    return Stream(address, is_multipart, has_length, is_unseekable_mp4, fingerprint)


def _body(response: HTTPResponse) -> bytearray:
    deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
    content = bytearray()
    while True:
        if len(content) + (response.length or 0) > MAX_DOWNLOAD_BYTES:  # `length` is what remains, if that is stated
            raise ZooError(f"the image is over the limit of {MAX_DOWNLOAD_BYTES / 1e6:g} MB. {SAVE_IT_FIRST}")
        if time.monotonic() > deadline:
            raise ZooError(f"the image did not arrive within {MAX_DOWNLOAD_SECONDS} seconds. {SAVE_IT_FIRST}")
        chunk = response.read1(CHUNK_BYTES)
        if not chunk:
            break
        content += chunk
    if response.length:
        raise ZooError("the download was cut short.")
    return content


def _cause(error: Exception) -> str:
    """Describe an error without its own text, which may quote the URL."""
    if isinstance(error, ZooError):
        return str(error)
    if isinstance(error, HTTPError):
        error.close()
        return f"the server answered {error.code} {responses.get(error.code, '')}".rstrip() + "."
    reason = getattr(error, "reason", error)
    if isinstance(reason, TimeoutError):
        return f"nothing arrived for {TIMEOUT} seconds."
    if isinstance(reason, OSError) and reason.strerror:
        return f"{reason.strerror}."
    return f"the server's answer cannot be followed ({type(error).__name__})."
