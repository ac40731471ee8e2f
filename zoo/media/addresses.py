"""Telling the address of a camera, a stream or an image from a path, and keeping its secrets out of its name."""

import os
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from ..errors import ZooError

CAMERA = "camera"
WEB_SCHEMES = ("http", "https")
RTSP_SCHEMES = ("rtsp", "rtsps")
ADDRESS = re.compile(r"(?P<scheme>camera(?=:)|[a-z][a-z0-9+.-]+(?=://)):(//)?(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
ADDRESS_AS_PATH = re.compile(r"(rtsps?|https?):[/\\]", re.IGNORECASE)  # what `Path` leaves of one
HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(:[0-9]{1,5})?(?=[/?#]|\Z)", re.IGNORECASE)
# Some cameras take their query in the path, as in /user=admin&password=1234.
PARAMETERS = re.compile(r"[?;].*|[^/?;]*=.*", re.DOTALL)
URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"
MAX_STEM = 100  # characters


@dataclass(frozen=True)
class Address:
    """A camera, or a place on the network. Only its `name` may be shown or stored."""

    name: str  # without the user, the password and the query
    scheme: str
    location: str = field(repr=False)  # a camera's device, or the URL without the user and the password
    login: tuple[str, str] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.name

    def url_with_login(self) -> str:
        if self.login is None:
            return self.location
        user, password = (quote(part, safe="", errors="surrogateescape") for part in self.login)
        return self.location.replace("://", f"://{user}:{password}@", 1)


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
    return Address(origin + PARAMETERS.sub("", path), scheme, origin + path, login)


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


def stem_of_address(name: str) -> str:
    """Return a stem for an address's output files: that of the file that it names, or else its host and path."""
    place = unquote(name.rpartition("://")[2].partition("#")[0])
    file = PurePosixPath(place.partition("/")[2])
    stem = file.stem if file.suffix else place
    return re.sub(r"[^A-Za-z0-9.-]+", "_", stem)[:MAX_STEM].strip("._") or "address"
