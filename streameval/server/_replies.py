"""JSON replies, and the error that becomes one."""

from collections.abc import Mapping

from pydantic_core import to_json
from starlette.responses import Response

JSON = "application/json"


class Refused(Exception):
    """A request that the service turns down, with a sentence that says why."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = dict(headers or {})
        if status in (429, 503):
            self.headers.setdefault("Retry-After", "1")

    def reply(self) -> Response:
        reason = str(self).encode(errors="backslashreplace").decode()
        return json_reply({"error": reason}, self.status, self.headers)


def encode(value: object) -> bytes:
    """JSON on one line. An undefined number is null."""
    return to_json(value, inf_nan_mode="null")


def json_reply(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(value), status, headers, JSON)
