"""Who may read and who may write: tokens, and the checks that keep foreign web pages out."""

import hmac
import ipaddress
import re
from dataclasses import dataclass, field

from starlette.datastructures import Headers

from streameval.server._replies import Refused

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]{1,5})?")


def is_loopback(host: str) -> bool:
    """No name is looked up: what a name points to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    read_token: str | None = field(repr=False)
    write_token: str | None = field(repr=False)
    allowed_hosts: frozenset[str]
    checks_host: bool

    def check_site(self, method: str, headers: Headers) -> None:
        """Refuse what a browser sends on behalf of another site's page."""
        host = headers.get("host", "").lower()
        name = _host_name(host)
        if self.checks_host and not (is_loopback(name) or name in self.allowed_hosts):
            raise Refused(
                403,
                f"the Host {host[:100]!r} is not one of this service's names. "
                "Use 127.0.0.1, or add the name to allowed_hosts.",
            )
        origin = headers.get("origin")
        if origin is not None:
            authority = origin.lower().partition("://")[2]
            if authority != host and _host_name(authority) not in self.allowed_hosts:
                raise Refused(403, f"a page from the Origin {origin[:100]!r} has no access here.")
        elif headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            follows_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
            if not follows_link:
                raise Refused(403, "a page from another site has no access here.")

    def may_read(self, headers: Headers) -> bool:
        return _presents(headers, self.read_token)

    def check_reader(self, headers: Headers) -> None:
        if not self.may_read(headers):
            raise _needs("read")

    def check_writer(self, headers: Headers) -> None:
        if not _presents(headers, self.write_token):
            raise _needs("write")


def _host_name(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return "" if found is None else found[1] or found[2]


def _presents(headers: Headers, token: str | None) -> bool:
    if token is None:
        return True
    scheme, _, given = headers.get("authorization", "").partition(" ")
    same = hmac.compare_digest(given.strip().encode(), token.encode())
    return same and scheme.lower() == "bearer"


def _needs(kind: str) -> Refused:
    reason = f"this needs the {kind} token. Send it as 'Authorization: Bearer TOKEN'."
    return Refused(401, reason, {"WWW-Authenticate": "Bearer"})
