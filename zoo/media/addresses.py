"""Telling the address of a camera, a stream or an image from a path, and keeping its secrets out of its name."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from ..errors import ZooError
from .address_digests import digest_of

CAMERA = "camera"
WEB_SCHEMES = ("http", "https")
RTSP_SCHEMES = ("rtsp", "rtsps")
ADDRESS = re.compile(r"(?P<scheme>camera(?=:)|[a-z][a-z0-9+.-]+(?=://)):(//)?(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
ADDRESS_AS_PATH = re.compile(r"(rtsps?|https?):[/\\]", re.IGNORECASE)  # what `Path` leaves of one
HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?(?=[/?#]|\Z)", re.IGNORECASE)
URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"
MAX_STEM = 100  # characters before the digest


@dataclass(frozen=True)
class Address:
    """A camera, or a place on the network. Only its `name` may be shown or stored."""

    name: str  # as `address_name` describes it
    scheme: str
    location: str = field(repr=False)  # a camera's device, or the URL without the user and the password
    login: tuple[str, str] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.name

    def url_with_login(self) -> str:
        return _with_login(self.location, self.login)


def address_name(address: str) -> str:
    """Return the name that stands for an address in messages, result files and `Result.address`.

    Any part of a URL after its host may be a secret, and so may its login. The name is the scheme, the host and the
    port, then `#` and a digest of the whole URL. The digest depends on a random key in the cache, so it tells nothing
    of the URL, and is the same wherever that key is. A camera such as `camera:0` is its own name.

    Args:
        address: A camera or a URL, as a `Predictor` accepts it. It is not opened.

    Returns:
        A name such as `rtsp://192.168.1.20#5d1c0e7a94b3f268`.

    Raises:
        ZooError: If the text is not an address that can be read.

    Example:
        ```python
        import zoo

        urls = ["https://example.com/1/photo.jpg", "https://example.com/2/photo.jpg"]
        url_of = {zoo.address_name(url): url for url in urls}
        print(len(url_of))
        ```
    """
    if not is_address(address):
        raise ZooError("An address is a str that begins with camera:, http://, https://, rtsp:// or rtsps://.")
    return parse_address(address).name


def is_address(value: object) -> bool:
    """Return whether this is text that begins with `camera:` or `SCHEME://`, or a path that was made of such a URL."""
    if isinstance(value, str) and ADDRESS.match(value):
        return True
    if not isinstance(value, str | os.PathLike):
        return False
    return bool(ADDRESS_AS_PATH.match(os.fsdecode(value))) and not os.path.lexists(value)


def parse_address(value: str | os.PathLike[str]) -> Address:
    """Parse something for which `is_address` holds. No error quotes more of it than its scheme."""
    match = ADDRESS.match(value) if isinstance(value, str) else None
    if match is None:
        raise ZooError("An address needs two slashes after its scheme. In Python, pass it as a str and not as a Path.")
    scheme, rest = match["scheme"].lower(), match["rest"].strip()
    if scheme == CAMERA:
        if not rest:
            raise ZooError("camera: needs a number or a device after it, as in camera:0.")
        return Address(f"{CAMERA}:{rest}", scheme, rest)
    if scheme not in (*WEB_SCHEMES, *RTSP_SCHEMES):
        raise ZooError(f"{scheme}:// cannot be read. An address begins with http://, https://, rtsp:// or rtsps://.")

    user_info, host, path = _split(scheme, rest)
    path = quote(path.partition("#")[0], safe=URL_PUNCTUATION, errors="surrogateescape")
    user, _, password = user_info.partition(":")
    login = (unquote(user), unquote(password)) if user_info else None
    origin = f"{scheme}://{host}"
    digest = digest_of(_with_login(origin + path, login))
    return Address(f"{origin}#{digest}", scheme, origin + path, login)


def _with_login(url: str, login: tuple[str, str] | None) -> str:
    if login is None:
        return url
    user, password = (quote(part, safe="", errors="surrogateescape") for part in login)
    return url.replace("://", f"://{user}:{password}@", 1)


def _split(scheme: str, rest: str) -> tuple[str, str, str]:
    """Return the user info, the host with its port, and what follows.

    People paste passwords without escaping them, so any `@` may end the user info. If that leaves more than one
    reading, a guess could show the password, or send it to the wrong host.
    """
    readings = []
    for start in (0, *(at.end() for at in re.finditer("@", rest))):
        user_info = rest[:start].removesuffix("@")
        is_plausible = ":" in user_info or not re.search("[/?#]", user_info)
        if is_plausible and (host := HOST.match(rest, start)):
            readings.append((user_info, host[0], rest[host.end() :]))
    if len(readings) != 1:
        raise ZooError(
            f"The host of an {scheme}:// address is missing or ambiguous. After the host, write @ as %40. In a "
            "password, write / as %2F, ? as %3F and # as %23."
        )
    return readings[0]


def origin_in(name: str) -> str:
    """Return the scheme, the host and the port in an address's name."""
    return name.partition("#")[0]


def stem_of_address(name: str) -> str:
    """Return a stem for an address's output files: its host, port and digest, or its camera."""
    place, _, digest = name.rpartition("://")[2].partition("#")
    return re.sub(r"[^A-Za-z0-9.-]+", "_", f"{place[:MAX_STEM]}_{digest}").strip("._")
