"""Reads of a monitor: off the event loop, a bounded number at a time."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from streameval.monitor import Monitor
from streameval.monitor.query import Query, Question
from streameval.monitor.rows import Row
from streameval.server.replies import JSON, Refused, encode, json_reply

MOST_READS = 64
ROWS_AT_ONCE = 50_000

T = TypeVar("T")


class Readers:
    """Only the event loop calls this."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(4, "reader")
        self._waiting = 0

    async def run(self, read: Callable[[], T], *, begun: bool = False) -> T:
        """A reply that has `begun` is never turned away for load."""
        if self._waiting >= MOST_READS and not begun:
            raise Refused(503, "too many queries are waiting. Ask again soon.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._pool.submit(read))
        except (ValueError, TypeError) as error:
            raise Refused(400, str(error)) from None
        except OSError as error:
            raise Refused(503, str(error)) from None
        finally:
            self._waiting -= 1

    async def json(self, read: Callable[[], object]) -> Response:
        return await self.run(lambda: json_reply(read()))

    async def rows(self, monitor: Monitor, question: Question) -> Response:
        """A long answer goes out in pieces, so that it fills no memory and holds no lock."""

        def begin() -> tuple[Iterator[Row], bytes, bool]:
            with monitor._reading():
                rest = iter(Query(monitor._engine, monitor._history, question, monitor._cache))
                first = list(islice(rest, ROWS_AT_ONCE))
                return rest, encode(first), len(first) < ROWS_AT_ONCE

        rest, first, complete = await self.run(begin)
        if complete:
            return Response(first, media_type=JSON)

        def more() -> bytes:
            return encode(list(islice(rest, ROWS_AT_ONCE // 10)))[1:-1]

        async def pieces() -> AsyncIterator[bytes]:
            yield first[:-1]
            while piece := await self.run(more, begun=True):
                yield b"," + piece
            yield b"]"

        return StreamingResponse(pieces(), media_type=JSON)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def refuse_unknown(request: Request, known: Collection[str]) -> None:
    """A misspelt filter must not look like an answer."""
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Refused(400, f"there is no parameter {name[:100]!r}. This route takes: {takes}.")


def moment(text: str | None, monitor: Monitor) -> Any:
    """`since` or `until`: epoch seconds, an event number, or ISO 8601."""
    if text is None or monitor.settings.every_events:
        return text
    if re.fullmatch(r"[0-9]{9,18}(\.[0-9]+)?|0", text):
        return float(text)
    # An unescaped + before an offset arrives as a space.
    return re.sub(r"(:[0-9.]+) ([0-9]{2}:?[0-9]{2})$", r"\1+\2", text)


def metric_names(given: list[str] | None) -> str | None:
    return None if given is None else ",".join(given)
