"""Who may use a server: the token, and the rules that keep other web sites out."""

import hashlib
import hmac
import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from ..errors import ZooError

TOKEN_SETTING = "RCNN_ZOO_TOKEN"


@dataclass(frozen=True)
class Access:
    """The checks on a request's headers.

    Attributes:
        token: What clients must send as a bearer token, if anything.
        is_local: Whether the server listens only on loopback.
        allowed_hosts: Further names under which it is reached, such as a proxy's, as `host_names` returns them.
    """

    token: str | None = field(default=None, repr=False)
    is_local: bool = True
    allowed_hosts: frozenset[str] = frozenset()

    async def check_site(self, request: Request) -> None:
        """Refuse a request that a browser makes for another site's page.

        Such a page may post here, which shows in Origin, or point its own name at loopback, which shows in Host.
        """
        host = request.headers.get("host", "localhost").lower()
        name = _host_name(host)
        if self.is_local and not is_loopback(name) and name not in self.allowed_hosts:
            raise HTTPException(
                403, "The server does not answer under this host name. Start it with --allow-host NAME."
            )
        origin = request.headers.get("origin")
        if origin is None:
            return
        origin_host = origin.lower().partition("://")[2]
        if origin_host != host and _host_name(origin_host) not in self.allowed_hosts:
            raise HTTPException(
                403, "Pages of other sites may not use this server. For a proxy, use --allow-host NAME."
            )

    def check_token(self, offered: str) -> None:
        # Hashes have one length, so the time of the comparison does not tell the token's either.
        digests = (hashlib.sha256(text.encode()).digest() for text in (offered, self.token or ""))
        if self.token and not hmac.compare_digest(*digests):
            message = "The token is missing or wrong. Send it in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def token_from_environment() -> str | None:
    """Return the token, if one is set. An empty one is a secret that failed to load, and must not open the server."""
    token = os.environ.get(TOKEN_SETTING)
    if token is None:
        return None
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise ZooError(
            f"{TOKEN_SETTING} must be one or more ASCII letters, digits or signs, without spaces. "
            "To serve without a token, unset it."
        )
    return token.strip()


def host_names(values: Sequence[str]) -> frozenset[str]:
    """Return the names in the values of --allow-host, without any scheme or port."""
    names = {value: _host_name(value.rpartition("://")[2]) for value in values}
    for value, name in names.items():
        if not name or "*" in name:
            raise ZooError(f"--allow-host {value}: expected one host's name, such as models.example.org.")
    return frozenset(names.values())


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _host_name(host: str) -> str:
    """Return the name in HOST or HOST:PORT, in lower case, or "" if there is none."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
