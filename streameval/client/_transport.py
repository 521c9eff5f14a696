"""Posts to a monitor's events route over one connection."""

import http.client
import json
import re
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit


class Reply(NamedTuple):
    status: int  # 0 if the service did not answer
    body: dict[str, Any]
    retry_after: float = 0.0

    @property
    def error(self) -> str:
        return str(self.body.get("error") or f"an unexpected reply with status {self.status}")


class Transport:
    def __init__(self, url: str, monitor: str, token: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not _is_host(parts.hostname):
            raise ValueError(f"{url!r} is not a URL such as 'http://127.0.0.1:8080'.")
        if not isinstance(monitor, str) or not monitor:
            raise ValueError(f"{monitor!r} is not the name of a monitor in the service's settings.")
        self._secure = parts.scheme == "https"
        self._address = parts.hostname or "", parts.port or (443 if self._secure else 80)
        prefix = quote(parts.path.rstrip("/"), "/%")
        self._path = f"{prefix}/v1/monitors/{quote(monitor, '')}/events"
        self._timeout = timeout
        self._headers = {"Content-Type": "application/json"}
        if token:
            if not re.fullmatch(r"[!-~]+", token.strip()):
                raise ValueError("the token must be ASCII characters with no spaces.")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._connection: http.client.HTTPConnection | None = None

    def post(self, body: bytes, key: str) -> Reply:
        reused = self._connection is not None
        try:
            return self._exchange(body, key)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if reused:  # the service closes idle connections; the key makes a second try safe
                return self.post(body, key)
            return Reply(0, {"error": f"the service cannot be reached: {error}"})

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def forget(self) -> object:
        """Hand over the connection, unclosed: after a fork it is the parent's."""
        connection, self._connection = self._connection, None
        return connection

    def _exchange(self, body: bytes, key: str) -> Reply:
        if self._connection is None:
            connect = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
            self._connection = connect(*self._address, timeout=self._timeout)
        self._connection.request("POST", self._path, body, self._headers | {"Idempotency-Key": key})
        response = self._connection.getresponse()
        try:
            answer = json.loads(response.read())
        except ValueError:
            answer = None
        wait = response.getheader("Retry-After", "")
        return Reply(
            response.status,
            answer if isinstance(answer, dict) else {},
            float(wait) if wait.isdecimal() else 0.0,
        )


def _is_host(name: str | None) -> bool:
    """One such as "a..b" would otherwise fail only in the sending thread, and end it."""
    try:
        return bool(name and name.encode("idna"))
    except UnicodeError:
        return False
