"""Who may ask: whoever has the token, or where there is none, the programs of this machine and the server's pages."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from picmill.core.errors import UserError
from picmill.serving.limits import Refused

TOKEN_VARIABLE = "PICMILL_TOKEN"


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


class Access:
    def __init__(self, token: str | None) -> None:
        token = (token or "").strip()
        if token and not re.fullmatch(r"[!-~]+", token):
            raise UserError(f"{TOKEN_VARIABLE} can hold only ASCII letters, digits and punctuation, with no spaces.")
        self._digest = _digest(token) if token else None

    @property
    def has_token(self) -> bool:
        return self._digest is not None

    def check_site(self, headers: Mapping[str, str]) -> None:
        """Any site can make a browser post to loopback, or point a name of its own there. None knows the token."""
        if self.has_token:
            return
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not _is_this_machine(host):
            raise Refused(403, f"Address this server as 127.0.0.1 or localhost, or start it with {TOKEN_VARIABLE}.")
        if origin not in (None, f"http://{host}"):
            raise Refused(403, "The pages of other sites cannot use this server.")

    def check_token(self, headers: Mapping[str, str]) -> None:
        if self._digest:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(_digest(given.strip()), self._digest) or scheme.lower() != "bearer":
                raise Refused(401, "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.")


def _digest(token: str) -> bytes:
    """Of one length, so that a comparison's time does not tell the token's."""
    return hashlib.sha256(token.encode()).digest()


@lru_cache(16)
def _is_this_machine(host: str) -> bool:
    """On any port, since a tunnel has its own."""
    name = re.sub(r":\d*$", "", host).strip("[]").lower()
    return name == "localhost" or is_loopback(name)
